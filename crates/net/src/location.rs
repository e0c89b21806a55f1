//! URLs as the user writes them.

use percent_encoding::percent_decode_str;
use url::Url;
use weir_api::ast::Arg;
use weir_api::{Diagnostic, FromArg, Result, Scope, Takes};

/// A user and a password.
pub type Login = (String, String);

/// A URL whose scheme may be left out. Its credentials are kept out of messages.
#[derive(Clone)]
pub struct Location(pub String);

impl FromArg for Location {
    const TAKES: Takes = Takes::Word("URL");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        String::from_arg(arg, scope).map(|word| Self::new(word, scope))
    }
}

impl Location {
    pub fn new(word: String, scope: &Scope) -> Self {
        scope.conceal_url(&with_scheme(&word, ""));
        Self(word)
    }

    /// The first of the schemes stands in for a missing one. The login is taken out of the URL.
    pub fn parse(&self, schemes: &[&str]) -> Result<(Url, Option<Login>)> {
        let mut url = Url::parse(&with_scheme(&self.0, schemes[0])).map_err(|error| {
            Diagnostic::error(format!("this is not a URL: {error}"))
                .help(format!("write it as {}://HOST/PATH, and percent-encode a password", schemes[0]))
        })?;
        if !schemes.contains(&url.scheme()) || !url.has_host() {
            return Err(Diagnostic::error(format!(
                "expected a URL that begins with {}://",
                schemes.join(":// or ")
            )));
        }
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        url.set_username("").and_then(|()| url.set_password(None)).expect("the URL has a host");
        Ok((url, login))
    }
}

/// `:8080/x` is a port of this machine.
fn with_scheme(word: &str, scheme: &str) -> String {
    match word.split_once("://") {
        Some((given, _)) if given.bytes().all(|byte| byte.is_ascii_alphanumeric()) => word.to_owned(),
        _ => format!("{scheme}://{}{word}", if word.starts_with(':') { "localhost" } else { "" }),
    }
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// How messages name a URL, and what implies its format.
pub fn shown(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}
