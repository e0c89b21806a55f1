//! Posting batches of events.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use weir_api::{
    Batching, Codec, Diagnostic, Fault, Framing, Jobs, Limits, Message, Options, Payload, Refusal, Result,
    Sink, Target, bodies,
};
use weir_net::fault::Direction;
use weir_net::http;

use super::calls::{AllowedHost, Caller};
use super::items::Words;
use weir_net::{Access, Encoding, Session};

const LIMITS: Limits =
    Limits { messages: 1000, bytes: 1 << 20, age: Duration::from_secs(1), largest: usize::MAX };
pub const JSON_LINES: &str = "application/x-ndjson";

/// Sends events in batches, each the body of one request.
///
/// A batch leaves when it has 1000 events or 1 MiB, or after a second. It is a whole document in its format,
/// so each has its own CSV header. One request is made at a time, which keeps the order.
///
/// A status from 200 to 299 accepts the batch. After 400, 409, 413 or 422 it is halved until the events that
/// the server refuses stand alone, and those are rejected. After anything else, 401, 403 and 404 included, it
/// is held and sent again, no sooner than `Retry-After` says, so events may repeat.
///
/// If the method, the URL or an item has `${…}` from the event, or with `--body`, each event gets a request of its
/// own. A value in the URL is percent-encoded, unless it is the start of the URL. Where the event has chosen the URL
/// or method, a 403, 404 or the like rejects it.
#[derive(Options)]
pub struct ToHttp {
    /// The method is POST unless one is given. An item is `Header:value`, or `parameter==value` for the query.
    #[option(positional)]
    request: Words,
    /// Sends each batch as one JSON array, rather than as JSON lines.
    array: bool,
    /// Compresses each body with `gzip` or `zstd`, and says so in `Content-Encoding`.
    compress: Option<Codec>,
    #[option(flatten)]
    payload: Payload,
    /// A host that an event may choose, and that is then sent the credentials. With no port, any port will do.
    allow_host: Option<Vec<AllowedHost>>,
    #[option(flatten)]
    jobs: Jobs,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    access: Access,
}

impl ToHttp {
    pub fn build(mut self, schemes: &'static [&'static str]) -> Result<Target> {
        if self.request.has_body() {
            return Err(Diagnostic::error("the body is the events, so it takes no `member=value` items")
                .help("add fields with `set`, or write `parameter==value` for the query"));
        }
        self.request.method.get_or_insert(Method::POST);
        let Self { payload: Payload { body }, allow_host, jobs, .. } = self;
        if !self.request.filled.is_empty() || body.is_some() {
            if self.array || self.compress.is_some() {
                return Err(Diagnostic::error(
                    "`--array` and `--compress` are for batches, but each event has its own request",
                ));
            }
            let caller = Caller::new(self.request, schemes, self.access, body, allow_host, jobs)?;
            return Ok(Target::Messages(Box::new(caller)));
        }
        if jobs.limits().messages > 1 {
            return Err(
                Diagnostic::error("`--jobs` is for a request for each event").help("add `--body ${this}`")
            );
        }
        Ok(Target::Messages(Box::new(Poster {
            session: self.request.session(schemes, self.access, Direction::Writing)?,
            limits: self.batching.over(LIMITS)?,
            array: self.array,
            encoding: Encoding::new(self.compress)?,
            media_type: OnceLock::new(),
        })))
    }
}

struct Poster {
    session: Session,
    limits: Limits,
    array: bool,
    encoding: Encoding,
    media_type: OnceLock<&'static str>,
}

impl Sink for Poster {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn framing(&self) -> Framing {
        if self.array { Framing::Events } else { Framing::Documents }
    }

    fn name(&self) -> &str {
        self.session.request.url.path()
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        if self.array && media_type != JSON_LINES {
            return Err(
                Diagnostic::error("`--array` is only for JSON").help("leave it out, or add `write json`")
            );
        }
        let is_one_value = media_type == JSON_LINES && (self.array || self.limits.messages == 1);
        self.media_type.get_or_init(|| if is_one_value { "application/json" } else { media_type });
        self.session.client(false).map(drop)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut request = self.session.request.clone();
        request.body = bodies(messages).join(&b',');
        if self.array {
            request.body = [b"[", &*request.body, b"]"].concat();
        }
        self.encoding.apply(&mut request)?;
        let media_type = self.media_type.get().ok_or(Fault::Closed)?;
        request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        // The status has accepted the events. The answer is read only so that the connection can be used again.
        _ = http::start_of_body(&mut self.session.send(request)?, 1 << 20);
        Ok(Vec::new())
    }
}
