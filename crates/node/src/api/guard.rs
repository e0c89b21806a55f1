//! Who may call the API. It can read files and run pipelines, so no other site's page may reach it either.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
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
        let message = "send the token from the node's state folder, as `Authorization: Bearer TOKEN`";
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

    /// A link or a browser's WebSocket cannot set a header, so what only reads may have it in the query.
    fn has_token<B>(&self, request: &Request<B>) -> bool {
        let given = match header(request, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim().to_owned()),
            _ => parameter(request.uri(), "token").filter(|_| request.method() == Method::GET),
        };
        given.is_some_and(|given| given.as_bytes().ct_eq(self.token.as_bytes()).into())
    }
}
