//! One request and its answer.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use weir_api::{Arena, Fault, Path, Receipt, Secret, Value, json};

use super::{Dialect, Head, Listening, Webhook};
use crate::handover::Queue;

/// What a request counts for apart from its body.
const OVERHEAD: u32 = 512;
/// How long the body of a refused request is still read. Closing sooner could hide the answer from its client.
const LINGER: Duration = Duration::from_secs(1);
const ENCODINGS: [&str; 4] = ["gzip", "x-gzip", "zstd", "identity"];

type Spoken = (Arc<dyn Dialect>, Head);

/// What all requests share.
pub struct Desk {
    token: Option<Secret>,
    path: Option<String>,
    echo: bool,
    dialect: Option<Arc<dyn Dialect>>,
    max_body: u64,
    pub timeout: Duration,
    /// In bytes.
    room: Arc<Semaphore>,
    queue: Arc<Queue>,
}

enum Answer {
    Safe(Receipt),
    Unreadable(String),
    Echo(String),
    Refused(StatusCode, &'static str),
    Unauthorized,
    WrongPath,
    FromBrowser,
    WrongMethod,
    Slow,
    TooLarge,
    UnknownEncoding,
    Busy,
    Unavailable(&'static str),
}

impl Desk {
    pub fn new(webhook: &Webhook, queue: Arc<Queue>) -> Self {
        let Listening { token, max_body, max_pending, timeout, .. } = &webhook.listening;
        let room = Semaphore::new(max_pending.0 as usize + OVERHEAD as usize).into();
        let (path, echo, dialect) = (webhook.path.clone(), webhook.echo, webhook.dialect.clone());
        Self {
            token: token.clone(),
            path,
            echo,
            dialect,
            max_body: max_body.0,
            timeout: *timeout,
            room,
            queue,
        }
    }

    /// A client that `is_surplus` is over the limit on connections.
    pub async fn answer(
        &self,
        mut request: Request<Incoming>,
        peer: Arc<str>,
        is_surplus: bool,
    ) -> Response<Full<Bytes>> {
        let spoken = self.dialect.clone().map(|dialect| (dialect, Head::of(&request)));
        let refusal = self
            .refusal(&request, spoken.as_ref())
            .or(is_surplus.then_some(Answer::Unavailable("there are too many clients")));
        // Reading would tell such a client to send its body.
        let is_held_back = refusal.is_some() && request.headers().contains_key(header::EXPECT);
        let is_pretty =
            request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "pretty=1"));
        let body = request.body_mut();
        let taken = match refusal {
            Some(refusal) => Err(refusal),
            None => timeout(self.timeout, self.take(body)).await.unwrap_or(Err(Answer::Slow)),
        };
        let taken = taken.and_then(|(body, room)| Ok((if self.echo { with_id(&body)? } else { body }, room)));
        let mut closes = is_surplus;
        let answer = match taken {
            Ok((body, room)) => {
                let echo = self.echo.then(|| String::from_utf8_lossy(&body).into_owned());
                let (spoken, limit) = (spoken.clone(), self.max_body);
                let replied = self.queue.post(peer, move || {
                    let _room = room;
                    match spoken {
                        Some((dialect, head)) => dialect.translate(&head, body, limit),
                        None => Ok(body),
                    }
                });
                match timeout(self.timeout, replied).await {
                    Ok(Ok(Ok(Receipt { reason: None, .. }))) if let Some(echo) = echo => {
                        let parsed = is_pretty.then(|| serde_json::from_str::<serde_json::Value>(&echo).ok());
                        Answer::Echo(parsed.flatten().map_or(echo, |event| format!("{event:#}")))
                    }
                    Ok(Ok(Ok(receipt))) => Answer::Safe(receipt),
                    Ok(Ok(Err(Fault::Reject(_)))) => Answer::TooLarge,
                    Ok(Ok(Err(fault))) => Answer::Unreadable(fault.to_string()),
                    Ok(Err(_)) => Answer::Unavailable("the pipeline has stopped"),
                    Err(_) => Answer::Unavailable("the events did not become safe in time"),
                }
            }
            Err(refusal) => {
                let discard = async { while let Some(Ok(_)) = body.frame().await {} };
                closes |= is_held_back || timeout(LINGER, discard).await.is_err();
                refusal
            }
        };
        let mut response = self.spell(answer, spoken.as_ref());
        response
            .headers_mut()
            .extend(closes.then_some((header::CONNECTION, HeaderValue::from_static("close"))));
        response
    }

    /// What can be told from the head alone.
    fn refusal(&self, request: &Request<Incoming>, spoken: Option<&Spoken>) -> Option<Answer> {
        let is_known = |value: &HeaderValue| {
            ENCODINGS.iter().any(|known| value.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
        };
        Some(match &self.token {
            Some(token) if !shows(request, token.expose().as_bytes()) => Answer::Unauthorized,
            // Any page that the user opens could otherwise post to this machine.
            None if request.headers().contains_key(header::ORIGIN) => Answer::FromBrowser,
            _ if self
                .path
                .as_ref()
                .is_some_and(|path| path.trim_matches('/') != request.uri().path().trim_matches('/')) =>
            {
                Answer::WrongPath
            }
            _ if !matches!(*request.method(), Method::POST | Method::PUT) => Answer::WrongMethod,
            _ if let Some((status, reason)) = spoken.and_then(|(dialect, head)| dialect.refusal(head)) => {
                Answer::Refused(status, reason)
            }
            _ if spoken.is_none()
                && !request.headers().get_all(header::CONTENT_ENCODING).iter().all(is_known) =>
            {
                Answer::UnknownEncoding
            }
            _ if request.body().size_hint().lower() > self.max_body => Answer::TooLarge,
            _ => return None,
        })
    }

    /// Room is claimed as the bytes come, so that a client cannot hold it by announcing them.
    async fn take(&self, incoming: &mut Incoming) -> Result<(Vec<u8>, OwnedSemaphorePermit), Answer> {
        let claim = |bytes: u32| self.room.clone().try_acquire_many_owned(bytes).map_err(|_| Answer::Busy);
        let (mut body, mut room) = (Vec::new(), claim(OVERHEAD)?);
        while let Some(frame) = incoming.frame().await {
            let frame =
                frame.map_err(|_| Answer::Unreadable("the body is cut off or badly framed".into()))?;
            let Some(bytes) = frame.data_ref() else { continue };
            if (body.len() + bytes.len()) as u64 > self.max_body {
                return Err(Answer::TooLarge);
            }
            room.merge(claim(bytes.len() as u32)?);
            body.extend_from_slice(bytes);
        }
        Ok((body, room))
    }

    fn spell(&self, answer: Answer, spoken: Option<&Spoken>) -> Response<Full<Bytes>> {
        let own = |body: String| ("application/json", format!("{body}\n").into_bytes());
        let error = |status: StatusCode, reason: &str| match spoken {
            Some((dialect, head)) => (status, dialect.spell(head, Some(reason))),
            None => (status, own(json!({ "error": reason }).to_string())),
        };
        // Some senders drop what is refused with any status below 500.
        let answer = match answer {
            Answer::Busy if spoken.is_some() => Answer::Unavailable("the pipeline is behind"),
            Answer::Slow if spoken.is_some() => Answer::Unavailable("the body did not arrive in time"),
            answer => answer,
        };
        let extra: Option<(HeaderName, _)> = match answer {
            Answer::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Answer::WrongMethod => Some((header::ALLOW, "POST, PUT")),
            Answer::Busy | Answer::Unavailable(_) => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let (status, (media_type, body)) = match answer {
            Answer::Safe(Receipt { reason, .. }) if let Some((dialect, head)) = spoken => match reason {
                None => (dialect.success(), dialect.spell(head, None)),
                Some(reason) => error(StatusCode::BAD_REQUEST, &reason),
            },
            Answer::Safe(Receipt { reason: None, .. }) => {
                (StatusCode::OK, own(json!({ "ok": true }).to_string()))
            }
            Answer::Echo(event) => (StatusCode::OK, own(event)),
            Answer::Refused(status, reason) => error(status, reason),
            Answer::WrongPath => error(StatusCode::NOT_FOUND, "there is no webhook at this path"),
            Answer::Safe(Receipt { reason, events, rejected, .. }) => (
                StatusCode::BAD_REQUEST,
                own(json!({ "error": reason, "accepted": events, "rejected": rejected }).to_string()),
            ),
            Answer::Unreadable(reason) => error(StatusCode::BAD_REQUEST, &reason),
            Answer::Unauthorized => error(
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong; send `Authorization: Bearer TOKEN`",
            ),
            Answer::FromBrowser => error(
                StatusCode::FORBIDDEN,
                "a request with an Origin is taken only by a webhook that has a `--token`",
            ),
            Answer::WrongMethod => error(StatusCode::METHOD_NOT_ALLOWED, "send events with POST or PUT"),
            Answer::Slow => error(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"),
            Answer::TooLarge if spoken.is_some() => error(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!(
                    "the body is above the limit of {} bytes, or its events are above 64 MiB; send less at once",
                    self.max_body
                ),
            ),
            Answer::TooLarge => error(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!(
                    "the body is above the limit of {} bytes, compressed or not; send less at once",
                    self.max_body
                ),
            ),
            Answer::UnknownEncoding => error(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the Content-Encoding is unknown; use gzip, zstd or none",
            ),
            Answer::Busy => {
                error(StatusCode::TOO_MANY_REQUESTS, "the pipeline is behind; send this again later")
            }
            Answer::Unavailable(cause) => {
                error(StatusCode::SERVICE_UNAVAILABLE, &format!("{cause}; send this again"))
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let headers = extra.into_iter().chain([(header::CONTENT_TYPE, media_type)]);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// The one object that a body holds, with an `id` of 32 random bytes in the place of any that it had.
fn with_id(body: &[u8]) -> Result<Vec<u8>, Answer> {
    let text = std::str::from_utf8(body).map_err(|_| Answer::Unreadable("the body is not UTF-8".into()))?;
    let arena = Arena::new();
    let value = json::parse(text.trim_start_matches('\u{feff}').trim())
        .map_err(|error| Answer::Unreadable(error.to_string()))?;
    let record = value
        .to_record(&arena)
        .ok_or_else(|| Answer::Unreadable("the body must be one JSON object".into()))?;
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|_| Answer::Unavailable("there are no random numbers"))?;
    let (field, id, mut event) = (Path::new(&["id"]), BASE64_URL_SAFE.encode(random), Vec::new());
    json::write_record(field.set(record, Value::Text(&id), &arena), &mut event);
    Ok(event)
}

fn shows(request: &Request<Incoming>, token: &[u8]) -> bool {
    let is_right = |given: &[u8]| bool::from(given.ct_eq(token));
    let header =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    header.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case(b"bearer ") && is_right(given.trim_ascii())
    }) || parameters
        .find_map(|parameter| parameter.strip_prefix("token="))
        .is_some_and(|given| is_right(&percent_encoding::percent_decode_str(given).collect::<Vec<_>>()))
}
