//! Making a request, and following it to its answer without giving its credentials away.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{self, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response};
use url::Url;
use weir_api::{Codec, CodecDef, Diagnostic, Fault, Options, Result};

use crate::auth::{Auth, Credentials};
use crate::fault::{self, Direction};
use crate::location::{Login, shown};
use crate::{Tls, block_on, http};

const MOST_REDIRECTS: usize = 10;
/// The only headers that another host is sent. Any other may hold a credential.
const HARMLESS: [HeaderName; 7] = [
    header::ACCEPT,
    header::ACCEPT_LANGUAGE,
    header::USER_AGENT,
    header::RANGE,
    header::IF_RANGE,
    header::IF_NONE_MATCH,
    header::IF_MODIFIED_SINCE,
];

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Options)]
pub struct Access {
    #[option(flatten)]
    credentials: Credentials,
    /// How long connecting may take, and how long the server may be silent, before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
}

impl Access {
    /// For a service with a login of its own.
    pub fn new(timeout: Duration, tls: Tls) -> Self {
        Self { credentials: Credentials::default(), timeout, tls }
    }
}

/// How the bodies of requests are compressed, if they are.
pub struct Encoding(Option<&'static CodecDef>);

impl Encoding {
    pub fn new(codec: Option<Codec>) -> Result<Self> {
        match codec.map(|Codec(codec)| codec) {
            Some(codec) if !["gzip", "zstd"].contains(&codec.name) => {
                Err(Diagnostic::error(format!("HTTP has no encoding `{}`", codec.name))
                    .help("use `gzip` or `zstd`"))
            }
            codec => Ok(Self(codec)),
        }
    }

    pub fn apply(&self, request: &mut Request) -> Result<()> {
        if let Some(codec) = self.0 {
            request.body = codec.compress(&request.body, codec.default_level)?;
            request.headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(codec.name));
        }
        Ok(())
    }
}

pub struct Session {
    /// As the user wrote it. Only its host is given the credentials.
    pub request: Request,
    auth: Option<Auth>,
    tls: Tls,
    timeout: Duration,
    way: Direction,
    /// For the user's host, and for all others.
    clients: [OnceLock<Result<Client>>; 2],
}

impl Session {
    pub fn new(request: Request, login: Option<Login>, access: Access, way: Direction) -> Result<Self> {
        let auth = access.credentials.choose(login, request.headers.contains_key(AUTHORIZATION))?;
        Ok(Self { request, auth, tls: access.tls, timeout: access.timeout, way, clients: Default::default() })
    }

    pub fn client(&self, is_foreign: bool) -> Result<&Client> {
        let build =
            || http::client(&if is_foreign { self.tls.anonymous() } else { self.tls.clone() }, self.timeout);
        self.clients[usize::from(is_foreign)].get_or_init(build).as_ref().map_err(Diagnostic::clone)
    }

    /// The step from a host's port 80 to its port 443 stays at home.
    fn is_foreign(url: &Url, home: &Url) -> bool {
        let is_upgrade =
            url.scheme() == "https" && url.host() == home.host() && url.port().or(home.port()).is_none();
        url.origin() != home.origin() && !is_upgrade
    }

    /// Where a redirect or link of `response` leads.
    pub fn follow(response: &Response, target: &str) -> Result<Url> {
        let from = response.url();
        match from.join(target) {
            Ok(url) if url.scheme() == "https" || url.scheme() == from.scheme() => Ok(url),
            Ok(url) => Err(Diagnostic::error(format!(
                "{} leads to {}, and weir does not follow from {} to {}",
                shown(from),
                shown(&url),
                from.scheme(),
                url.scheme()
            ))
            .help("if that is safe, give the second URL")),
            Err(error) => Err(Diagnostic::error(format!("{} leads to no valid URL: {error}", shown(from)))),
        }
    }

    /// Returns a success, or an answer to the request's conditions or range.
    pub fn send(&self, request: Request) -> Result<Response, Fault> {
        self.exchange(request, &self.request.url)
    }

    /// Like [`send`](Self::send), for a request whose host the user has allowed the credentials.
    pub fn send_as_own(&self, request: Request) -> Result<Response, Fault> {
        let home = request.url.clone();
        self.exchange(request, &home)
    }

    fn exchange(&self, mut request: Request, home: &Url) -> Result<Response, Fault> {
        let mut may_renew = true;
        for _ in 0..=MOST_REDIRECTS {
            let is_foreign = Self::is_foreign(&request.url, home);
            if is_foreign && (!request.body.is_empty() || self.way == Direction::Calling) {
                let cause = format!(
                    "{} leads to {}, and a body is not sent to another host",
                    shown(home),
                    shown(&request.url)
                );
                return Err(match self.way {
                    Direction::Calling => Fault::Reject(cause),
                    _ => Diagnostic::error(cause).help("if that host is right, give its URL").into(),
                });
            }
            let (client, headers) = (self.client(is_foreign)?, self.headers(&request, is_foreign)?);
            let authorization = headers.get(AUTHORIZATION).cloned();
            let mut builder = client.request(request.method.clone(), request.url.clone()).headers(headers);
            if !request.body.is_empty() {
                builder = builder.body(request.body.clone());
            } else if matches!(request.method, Method::POST | Method::PUT | Method::PATCH) {
                builder = builder.header(header::CONTENT_LENGTH, 0);
            }
            let response = block_on(async { builder.send().await })
                .map_err(|error| fault::of_transport(shown(&request.url), &error))?;
            let target =
                response.headers().get(LOCATION).map(|target| String::from_utf8_lossy(target.as_bytes()));
            match (response.status().as_u16(), target, self.way) {
                (200..=299, ..) | (304, _, Direction::Reading) => return Ok(response),
                (416, ..) if request.headers.contains_key(header::IF_RANGE) => return Ok(response),
                (401, ..) if may_renew && !is_foreign && self.auth.as_ref().is_some_and(Auth::forget) => {
                    may_renew = false
                }
                (307 | 308, Some(target), _) => request.url = Self::follow(&response, &target)?,
                // These turn a POST into a GET, which would deliver nothing.
                (status @ 301..=303, Some(target), Direction::Reading) => {
                    request.url = Self::follow(&response, &target)?;
                    if request.method == Method::POST || (status == 303 && request.method != Method::HEAD) {
                        request.headers.remove(header::CONTENT_TYPE);
                        (request.method, request.body) = (Method::GET, Vec::new());
                    }
                }
                _ => return Err(fault_of(response, authorization.as_ref(), self.way)),
            }
        }
        let error = format!("{} redirects more than {MOST_REDIRECTS} times", shown(home));
        if self.way == Direction::Calling {
            return Err(Fault::Reject(error));
        }
        Err(Diagnostic::error(error).help("check the URL; the server may want a login").into())
    }

    fn headers(&self, request: &Request, is_foreign: bool) -> Result<HeaderMap, Fault> {
        let kept = request.headers.iter().filter(|(name, _)| !is_foreign || HARMLESS.contains(name));
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(auth) = self.auth.as_ref().filter(|_| !is_foreign) {
            headers.insert(AUTHORIZATION, auth.header(self.client(false)?, self.way)?);
        }
        Ok(headers)
    }
}

/// The server may quote `authorization`, in a spelling that the pipeline's secrets do not cover.
pub fn fault_of(mut response: Response, authorization: Option<&HeaderValue>, way: Direction) -> Fault {
    let body = http::start_of_body(&mut response, 16 << 10).unwrap_or_default();
    let mut said = String::from_utf8_lossy(&body).into_owned();
    if let Some(token) = authorization.and_then(|header| header.to_str().ok()?.split_whitespace().next_back())
    {
        said = said.replace(token, "***");
    }
    let status = response.status();
    if let Some(target) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        said = format!("it points to {}", String::from_utf8_lossy(target.as_bytes()));
    }
    fault::of_status(shown(response.url()), status, response.headers(), &said, way)
}
