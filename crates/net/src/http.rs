//! The one HTTP client.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, Response, redirect, retry};
use weir_api::{Diagnostic, Result};

use crate::{Tls, block_on, fault};

pub const FORM: &str = "application/x-www-form-urlencoded";

/// Makes one attempt and follows no redirect. It obeys `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
///
/// `timeout` bounds connecting and each wait for the server, but not a whole transfer.
pub fn client(tls: &Tls, timeout: Duration) -> Result<Client> {
    let mut config = tls.client()?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Client::builder()
        .tls_backend_preconfigured(config)
        .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(timeout)
        .read_timeout(timeout)
        .build()
        .map_err(|error| Diagnostic::error(format!("cannot set up HTTP: {}", fault::describe(&error))))
}

/// Reads a body until it ends or has passed `limit` bytes.
pub fn start_of_body(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    block_on(async {
        let mut body = Vec::new();
        while body.len() <= limit
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    })
}

pub fn date(value: &HeaderValue) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value.as_bytes()).ok()
}

/// A header that holds a credential.
pub fn sensitive(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Diagnostic::error("a token cannot hold a line break or another control character"))?;
    value.set_sensitive(true);
    Ok(value)
}
