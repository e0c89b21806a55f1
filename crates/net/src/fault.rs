//! What a failed attempt means: the one map from transport errors and HTTP statuses to faults.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use rustls::AlertDescription as Alert;
use weir_api::{Diagnostic, Fault, redact};

/// How many characters of a server's answer a message quotes.
const EXCERPT: usize = 300;
pub const CHECK_CREDENTIALS: &str = "check the credentials, and what they are allowed to do";

/// Which way the data goes. A sink holds its data through a fault that ends a source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Reading,
    Writing,
    /// Writing to where an event has chosen, so that a wrong place is that event's fault.
    Calling,
}

/// An error and all that caused it.
pub fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        // Its `source` would pass over the error that it wraps.
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// For an exchange with `peer` that broke off or never began. Only a refused handshake is final.
pub fn of_transport(peer: &str, error: &(dyn Error + 'static)) -> Fault {
    if let Some(refusal) = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        let help = match refusal {
            rustls::Error::InvalidCertificate(_) => {
                Some("check the host's name, and name the certificate or its authority with `--cacert FILE`")
            }
            rustls::Error::AlertReceived(Alert::InternalError) | rustls::Error::DecryptError => None,
            rustls::Error::InvalidMessage(_) => Some("check that the peer speaks TLS on this port"),
            _ => {
                Some("if the peer wants a client certificate, give one that it trusts with `--certfile FILE`")
            }
        };
        if let Some(help) = help {
            return Diagnostic::error(redact(&format!("{peer}: TLS failed: {refusal}"))).help(help).into();
        }
    }
    Fault::retry(redact(&format!("{peer}: {}", describe(error))))
}

/// The innermost cause, in plain words.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let kind =
        causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>()).last().map(io::Error::kind);
    let is_late = causes(error).filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_timeout);
    match kind {
        _ if is_late => "timed out".to_owned(),
        Some(ErrorKind::TimedOut | ErrorKind::WouldBlock) => "timed out".to_owned(),
        Some(ErrorKind::ConnectionRefused) => "connection refused (is the server running there?)".to_owned(),
        Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => {
            "the connection was cut".to_owned()
        }
        _ => causes(error).last().unwrap_or(error).to_string(),
    }
}

/// For an answer from `peer` that is no success. `body` is the start of what it said.
pub fn of_status(peer: &str, status: StatusCode, headers: &HeaderMap, body: &str, way: Direction) -> Fault {
    let said = excerpt(body);
    let cause = redact(&format!("{peer} answered {status}{}{said}", if said.is_empty() { "" } else { ": " }));
    let help = match status.as_u16() {
        408 | 425 | 429 | 500 | 502..=504 | 506.. => {
            return Fault::Retry { cause, after: retry_after(headers) };
        }
        400 | 409 | 413 | 422 if way != Direction::Reading => return Fault::Reject(cause),
        300..400 | 402..=406 | 408.. if way == Direction::Calling => return Fault::Reject(cause),
        401 | 403 => CHECK_CREDENTIALS,
        407 => "check the credentials of the proxy",
        300..400 | 404 | 410 => "check the URL",
        _ => "check the method, the headers and the body",
    };
    match of_setup(cause, help, way) {
        Fault::Retry { cause, .. } => Fault::Retry { cause, after: retry_after(headers) },
        fault => fault,
    }
}

/// For what only the user can put right. A sink holds its data until they have.
pub fn of_setup(cause: String, help: &str, way: Direction) -> Fault {
    match way {
        Direction::Reading => Diagnostic::error(cause).help(help).into(),
        Direction::Writing | Direction::Calling => Fault::retry(format!("{cause} ({help})")),
    }
}

/// What a peer said, on one short line that cannot steer a terminal.
pub fn excerpt(said: &str) -> String {
    let words = said.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let mut line = String::new();
    // Whole words only, since half of a secret would no longer be recognised and masked.
    for word in words.filter(|word| !word.is_empty()) {
        if line.len() + word.len() > EXCERPT {
            let kept = word[..word.floor_char_boundary(EXCERPT.saturating_sub(line.len()))].rfind([',', '<']);
            return line + &word[..kept.unwrap_or(0)] + "…";
        }
        line.extend([word, " "]);
    }
    line.trim_end().to_owned()
}

/// It is given in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?;
    value
        .to_str()
        .ok()?
        .trim()
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| crate::http::date(value)?.duration_since(jiff::Timestamp::now()).try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meaning(status: u16, way: Direction) -> &'static str {
        match of_status("peer", status.try_into().unwrap(), &HeaderMap::new(), "", way) {
            Fault::Retry { .. } => "retry",
            Fault::Reject(_) => "reject",
            _ => "fail",
        }
    }

    #[test]
    fn a_sink_discards_only_what_the_server_says_is_bad() {
        let statuses = [301, 400, 401, 403, 404, 413, 415, 429, 501, 503];
        assert_eq!(
            statuses.map(|status| meaning(status, Direction::Writing)).join(" "),
            "retry reject retry retry retry reject retry retry retry retry"
        );
        assert_eq!(
            statuses.map(|status| meaning(status, Direction::Reading)).join(" "),
            "fail fail fail fail fail fail fail retry fail retry"
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let after = |value: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        let soon = jiff::Timestamp::now() + Duration::from_secs(100);
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&soon).unwrap();
        assert!((90..=100).contains(&after(&date).unwrap().as_secs()));
        assert_eq!(after("7"), Some(Duration::from_secs(7)));
        assert_eq!([after("Sun, 06 Nov 1994 08:49:37 GMT"), after("soon")], [None, None]);
    }
}
