//! What goes into the `Authorization` header.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::{Url, form_urlencoded};
use weir_api::{Diagnostic, Fault, Options, Result, Secret};

use crate::fault::{self, Direction};
use crate::http::{FORM, sensitive};
use crate::location::{Location, Login, shown};
use crate::{block_on, http, session};

const LONGEST_ANSWER: usize = 1 << 20;

#[derive(Clone, Default, Options)]
pub struct Credentials {
    /// `USER:PASSWORD` for basic authentication. They may also stand in the URL.
    #[option(short = 'a')]
    auth: Option<Secret>,
    /// A bearer token.
    bearer: Option<Secret>,
    /// The token endpoint for OAuth2 client credentials. A token is kept until shortly before it expires, or
    /// until the server refuses it.
    oauth_url: Option<Location>,
    /// The OAuth2 client's id.
    client_id: Option<String>,
    /// The OAuth2 client's secret.
    client_secret: Option<Secret>,
    /// The OAuth2 scopes, with spaces between them.
    scope: Option<String>,
}

pub enum Auth {
    Fixed(HeaderValue),
    OAuth(Box<OAuth>),
}

pub struct OAuth {
    url: Url,
    client: HeaderValue,
    form: String,
    /// With the time at which to replace it.
    token: Mutex<Option<(HeaderValue, Option<Instant>)>>,
}

impl Credentials {
    pub fn choose(self, login: Option<Login>, has_header: bool) -> Result<Option<Auth>> {
        let mut given = Vec::new();
        given.extend(login.map(|(user, password)| basic(&format!("{user}:{password}"))).map(Auth::Fixed));
        if let Some(pair) = self.auth {
            if !pair.expose().contains(':') {
                return Err(
                    Diagnostic::error("`--auth` takes `USER:PASSWORD`").help("for a token, use `--bearer`")
                );
            }
            given.push(Auth::Fixed(basic(pair.expose())));
        }
        given.extend(self.bearer.map(|token| bearer(token.expose())).transpose()?.map(Auth::Fixed));
        match (self.oauth_url, self.client_id, self.client_secret) {
            (None, None, None) if self.scope.is_none() => {}
            (Some(location), Some(id), Some(secret)) => {
                let encode =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let scope = self.scope.map(|scope| format!("&scope={}", encode(&scope))).unwrap_or_default();
                given.push(Auth::OAuth(Box::new(OAuth {
                    url: location.parse(&["https", "http"])?.0,
                    client: basic(&format!("{}:{}", encode(&id), encode(secret.expose()))),
                    form: format!("grant_type=client_credentials{scope}"),
                    token: Mutex::default(),
                })));
            }
            _ => {
                return Err(Diagnostic::error(
                    "OAuth2 needs `--oauth-url`, `--client-id` and `--client-secret`",
                ));
            }
        }
        if given.len() + usize::from(has_header) > 1 {
            return Err(Diagnostic::error("the request has more than one kind of credentials")
                .help("keep one of them"));
        }
        Ok(given.pop())
    }
}

fn basic(pair: &str) -> HeaderValue {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(pair))).expect("base64 fits in a header")
}

fn bearer(token: &str) -> Result<HeaderValue> {
    sensitive(format!("Bearer {token}"))
}

impl Auth {
    pub fn header(&self, client: &Client, way: Direction) -> Result<HeaderValue, Fault> {
        let oauth = match self {
            Self::Fixed(header) => return Ok(header.clone()),
            Self::OAuth(oauth) => oauth,
        };
        let mut token = oauth.token.lock();
        let kept = token.take().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until));
        let fetch = || {
            oauth.fetch(client).map_err(|fault| match fault {
                // The data is not at fault, and the secret may yet be put right at the server.
                Fault::Fatal(error) if way != Direction::Reading => Fault::retry(error.message()),
                other => other,
            })
        };
        Ok(token.insert(kept.map_or_else(fetch, Ok)?).0.clone())
    }

    /// Forgets a token that the server has refused. Returns whether there was one.
    pub fn forget(&self) -> bool {
        matches!(self, Self::OAuth(oauth) if oauth.token.lock().take().is_some())
    }
}

impl OAuth {
    fn fetch(&self, client: &Client) -> Result<(HeaderValue, Option<Instant>), Fault> {
        let (peer, asked) = (shown(&self.url), Instant::now());
        let request =
            client.post(self.url.clone()).header(AUTHORIZATION, &self.client).body(self.form.clone());
        let request = request.header(CONTENT_TYPE, FORM).header(ACCEPT, "application/json");
        let broken = |error: reqwest::Error| fault::of_transport(peer, &error);
        let mut response = block_on(async { request.send().await }).map_err(broken)?;
        if !response.status().is_success() {
            let is_refusal = matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED);
            return Err(match session::fault_of(response, Some(&self.client), Direction::Reading) {
                Fault::Fatal(error) if is_refusal => {
                    let error = error.about("the client credentials were refused");
                    error.help("check `--client-id`, `--client-secret` and `--scope`").into()
                }
                other => other,
            });
        }
        let body = http::start_of_body(&mut response, LONGEST_ANSWER).map_err(broken)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = answer["access_token"].as_str().ok_or_else(|| {
            Diagnostic::error(format!("{peer} gave no `access_token`"))
                .help("check that this is the token endpoint")
        })?;
        // Some servers write the number as a string.
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let until = seconds.and_then(|seconds| asked.checked_add(Duration::from_secs(seconds) / 10 * 9));
        Ok((bearer(token)?, until))
    }
}
