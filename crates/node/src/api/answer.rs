//! The API's answers.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use crate::Problem;
use crate::node::Refusal;

pub type Answer = Response<UnsyncBoxBody<Bytes, std::io::Error>>;

pub const JSON: &str = "application/json";

/// A request that was not carried out.
pub struct Failure {
    status: StatusCode,
    message: String,
    problems: Vec<Problem>,
}

/// Answers hold users' text and events, so a browser must neither keep nor run them.
pub fn answer(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync());
    *answer.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    answer.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    answer
}

pub fn json(status: StatusCode, body: &Value) -> Answer {
    answer(status, JSON, format!("{body}\n"))
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), problems: Vec::new() }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn because(self, problems: Vec<Problem>) -> Self {
        Self { problems, ..self }
    }

    pub fn into_answer(self) -> Answer {
        let mut answer = json(self.status, &json!({"error": self.message, "problems": self.problems}));
        if self.status == StatusCode::UNAUTHORIZED {
            answer.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        answer
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unknown => {
                Self::new(StatusCode::NOT_FOUND, "there is no such pipeline; /api/v1/pipelines lists them")
            }
            Refusal::Invalid(problems) => {
                let message = "nothing was changed, because the stack would not be valid";
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, message).because(problems)
            }
            Refusal::Failed(error) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.message()),
            Refusal::Stopping => Self::new(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping"),
        }
    }
}
