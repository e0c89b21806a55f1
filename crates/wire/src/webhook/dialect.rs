//! Protocols on top of HTTP, whose bodies are translated into events.

use hyper::{Request, StatusCode, header};
use weir_api::Fault;

/// What a request says of its body. The headers are in lower case, and empty if they are missing.
#[derive(Clone)]
pub struct Head {
    pub path: String,
    pub content_type: String,
    pub content_encoding: String,
}

impl Head {
    pub(super) fn of<B>(request: &Request<B>) -> Self {
        let text = |name| {
            let values = request.headers().get_all(name).iter();
            let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
            values.collect::<Vec<_>>().join(",")
        };
        let path = request.uri().path().to_owned();
        Self {
            path,
            content_type: text(header::CONTENT_TYPE),
            content_encoding: text(header::CONTENT_ENCODING),
        }
    }

    /// The content type without its parameters.
    pub fn media_type(&self) -> &str {
        self.content_type.split(';').next().unwrap_or_default().trim()
    }
}

pub trait Dialect: Send + Sync {
    /// Why the request is not taken, if its head tells.
    fn refusal(&self, head: &Head) -> Option<(StatusCode, &'static str)>;

    /// Returns JSON lines. A body that comes to more than `limit` bytes fails with [`Fault::Reject`].
    fn translate(&self, head: &Head, body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Fault>;

    /// The status once the events are safe.
    fn success(&self) -> StatusCode {
        StatusCode::OK
    }

    /// The media type and body of an answer. `failure` is the reason, unless the events are safe.
    fn spell(&self, _head: &Head, failure: Option<&str>) -> (&'static str, Vec<u8>) {
        ("text/plain; charset=utf-8", failure.map(|reason| format!("{reason}\n")).unwrap_or_default().into())
    }
}
