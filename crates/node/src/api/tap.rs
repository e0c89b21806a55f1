//! A live view of one stage's events, over a WebSocket. It drops events rather than slow the pipeline.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use weir_api::{Context, Events, Excerpt, Registry, Secrets, Step, Transform, Value, json};
use weir_engine::Tap;

use super::answer::{Answer, Failure};
use super::routes::parameter;
use super::{Api, MOST_TAPS, PATIENCE};
use crate::Problem;
use crate::stack::{Pipeline, with_deep_stack};

/// What may wait for a slow client.
const QUEUED_EVENTS: usize = 1000;
const QUEUED_BYTES: usize = 1 << 20;
/// How often a quiet tap looks whether its pipeline is still there.
const LOOK: Duration = Duration::from_millis(250);

struct Viewer {
    filter: Option<Box<dyn Transform>>,
    queue: mpsc::Sender<String>,
    queued_bytes: AtomicUsize,
    /// The events that there was no room for, whether or not the filter would have kept them.
    missed: AtomicU64,
}

impl Viewer {
    fn is_full(&self) -> bool {
        self.queue.capacity() == 0 || self.queued_bytes.load(Relaxed) >= QUEUED_BYTES
    }
}

impl Tap for Viewer {
    fn see(&self, events: &Events) {
        if self.is_full() {
            self.missed.fetch_add(events.len() as u64, Relaxed);
            return;
        }
        // With a context of its own, the filter's warnings are not the pipeline's.
        let cx = Context::new(usize::MAX);
        let mut kept = events.clone();
        self.filter.iter().for_each(|filter| filter.apply(&mut kept, &cx));
        let queued = kept.iter().take_while(|_| !self.is_full()).take_while(|event| {
            let Ok(place) = self.queue.try_reserve() else { return false };
            let message = format!("{{\"event\":{}}}", json::to_string(Value::Record(event.record)));
            self.queued_bytes.fetch_add(message.len(), Relaxed);
            place.send(message);
            true
        });
        self.missed.fetch_add((kept.len() - queued.count()) as u64, Relaxed);
    }
}

impl Api {
    pub(super) fn tap(
        &self,
        pipeline: Arc<Pipeline>,
        mut request: Request<String>,
    ) -> Result<Answer, Failure> {
        let bad = |message: String| Failure::new(StatusCode::BAD_REQUEST, message);
        let last = pipeline.stages.len() - 1;
        let stage = parameter(request.uri(), "stage").map_or(Some(last), |word| word.parse().ok());
        let stage = stage.filter(|stage| *stage <= last);
        let stage = stage.ok_or_else(|| bad(format!("`stage` must be a number from 0 to {last}")))?;
        let filter = parameter(request.uri(), "where").map(|text| compile(&text, &self.node.folder.registry));
        let filter =
            filter.transpose().map_err(|problems| bad("`where` is not valid".into()).because(problems))?;
        let answer = create_response_with_body(&request, Default::default)
            .map_err(|_| bad("a tap is a WebSocket, so connect with a client for those".into()))?;
        let place = self.taps.clone().try_acquire_owned().map_err(|_| {
            Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {MOST_TAPS} taps at once; close one"),
            )
        })?;
        let (queue, queued) = mpsc::channel(QUEUED_EVENTS);
        let viewer = Arc::new(Viewer { filter, queue, queued_bytes: 0.into(), missed: 0.into() });
        pipeline.probe.tap(stage, &(viewer.clone() as Arc<dyn Tap>));
        let node = self.node.clone();
        let is_current =
            move || node.status(&pipeline.name).is_some_and(|now| Arc::ptr_eq(&now.pipeline, &pipeline));
        let sending = send(hyper::upgrade::on(&mut request), viewer, queued, is_current);
        tokio::spawn(async {
            sending.await;
            drop(place);
        });
        Ok(answer)
    }
}

fn compile(condition: &str, registry: &Registry) -> Result<Box<dyn Transform>, Vec<Problem>> {
    let (text, secrets) = (format!("where {condition}"), Secrets::default());
    let compiled = with_deep_stack(|| {
        let mut stages = weir_api::compile(&text, registry, &secrets)?.block.0;
        match (stages.pop().map(|stage| stage.step), stages.is_empty()) {
            (Some(Step::Transform(filter)), true) => Ok(filter),
            _ => Err(weir_api::Diagnostic::error("it must be one condition, with no `|`")),
        }
    });
    compiled.flatten().map_err(|error| {
        vec![Problem::new(&error, &[Excerpt { path: None, text: &secrets.blank(&text), start: 0 }], &secrets)]
    })
}

/// Goes on until the client leaves or stops reading, or the pipeline is changed or removed.
async fn send(
    upgrade: OnUpgrade,
    viewer: Arc<Viewer>,
    mut queued: mpsc::Receiver<String>,
    is_current: impl Fn() -> bool,
) -> Option<()> {
    let limits = WebSocketConfig::default().max_message_size(Some(1 << 10)).max_frame_size(Some(1 << 10));
    let connection = TokioIo::new(upgrade.await.ok()?);
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Server, Some(limits)).await;
    loop {
        let next = match select(socket.next(), pin!(timeout(LOOK, queued.recv()))).await {
            Either::Left((heard, _)) => heard?.ok().map(|_| None)?,
            Either::Right((next, _)) => next.ok().flatten(),
        };
        let message = match next {
            Some(event) => {
                viewer.queued_bytes.fetch_sub(event.len(), Relaxed);
                event
            }
            None if !is_current() => {
                return timeout(PATIENCE, socket.close(None)).await.ok()?.ok();
            }
            None => continue,
        };
        let missed = Some(viewer.missed.swap(0, Relaxed)).filter(|count| *count > 0);
        for message in [message].into_iter().chain(missed.map(|count| format!("{{\"missed\":{count}}}"))) {
            timeout(PATIENCE, socket.send(Message::text(message))).await.ok()?.ok()?;
        }
    }
}
