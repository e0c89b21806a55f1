//! Who may call the API. It can read files and run pipelines, so no other site's page may reach it either.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use hyper::http::uri::Authority;
use hyper::{Method, Request, StatusCode};
use subtle::ConstantTimeEq;

use super::answer::Failure;
use super::routes::parameter;

pub struct Guard {
    token: String,
    is_loopback: bool,
}

/// One that is not ASCII is empty, and so matches nothing.
fn header<B>(request: &Request<B>, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Unlike a query, this is in no proxy's log.
fn token_among_protocols<B>(request: &Request<B>) -> Option<String> {
    let digits = protocols(request).find_map(|protocol| protocol.strip_prefix("token."))?;
    String::from_utf8(hex::decode(digits).ok()?).ok()
}

/// Those that a WebSocket's client offers.
pub fn protocols<B>(request: &Request<B>) -> impl Iterator<Item = &str> {
    header(request, SEC_WEBSOCKET_PROTOCOL).unwrap_or_default().split(',').map(str::trim)
}

impl Guard {
    pub fn new(token: &str, is_loopback: bool) -> Self {
        Self { token: token.to_owned(), is_loopback }
    }

    /// What `is_open` needs no token. Where other machines can call it, they may do so by any name.
    pub fn admit<B>(&self, request: &Request<B>, is_open: bool, names: &[String]) -> Result<(), Failure> {
        let host = header(request, HOST).unwrap_or_default();
        if (self.is_loopback || !is_open) && !self.is_own(host, names) {
            let message = "the Host header is not this node's; list its names under `hosts` in weir.yaml";
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        let is_same = |origin: &str| matches!(origin.split_once("://"), Some(("http" | "https", from)) if from.eq_ignore_ascii_case(host));
        if !header(request, ORIGIN).is_none_or(is_same) {
            return Err(Failure::new(StatusCode::FORBIDDEN, "pages of other origins may not call the API"));
        }
        if is_open || self.has_token(request) {
            return Ok(());
        }
        let message =
            "send the node's token, from its state folder or weir.yaml, as `Authorization: Bearer TOKEN`";
        Err(Failure::new(StatusCode::UNAUTHORIZED, message))
    }

    /// A name could be a stranger's that resolves to this machine. An address cannot.
    fn is_own(&self, host: &str, names: &[String]) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || names.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// A link or a browser's WebSocket cannot set that header, so what only reads may have it elsewhere.
    fn has_token<B>(&self, request: &Request<B>) -> bool {
        let given = match header(request, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim().to_owned()),
            _ if request.method() != Method::GET => None,
            _ => parameter(request.uri(), "token").or_else(|| token_among_protocols(request)),
        };
        given.is_some_and(|given| given.as_bytes().ct_eq(self.token.as_bytes()).into())
    }
}
