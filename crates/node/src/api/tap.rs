//! A live view of the events of a stage or of topics, over a WebSocket. It drops events rather than slow the pipeline.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use hyper::header::{HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use weir_api::{
    Context, Diagnostic, Events, Excerpt, Fault, FromWord, Registry, STACK, Secrets, Step, TopicPattern,
    Transform, Value, json,
};
use weir_engine::Tap;
use weir_topic::Watcher;

use super::allowance::Allowance;
use super::answer::{Answer, Failure, JSON, answer};
use super::guard::protocols;
use super::push::plain;
use super::routes::parameter;
use super::{Api, MOST_TAPS, PATIENCE};
use crate::Problem;
use crate::node::Refusal;
use crate::runner::own_fault;
use crate::stack::{Pipeline, with_deep_stack};

/// What may wait for a slow client.
const QUEUED_EVENTS: usize = 1000;
const QUEUED_BYTES: usize = 1 << 20;
/// How often a quiet tap looks whether its pipeline is still there.
const LOOK: Duration = Duration::from_millis(250);
/// In hundredths of one core.
const USUAL_SHARE: u32 = 1;
/// What is charged beside the time in `see`: for reading an event whole, and for sending one.
const READING: Duration = Duration::from_nanos(500);
const SENDING: Duration = Duration::from_micros(2);
/// The least time for which a tap on topics that has spent its allowance reads nothing.
const REST: Duration = Duration::from_millis(500);
const PROTOCOL: &str = "weir";

struct Viewer {
    allowance: Allowance,
    filter: Option<Box<dyn Transform>>,
    queue: mpsc::Sender<String>,
    queued_bytes: AtomicUsize,
    /// The events that there was no room or time for, whether or not the filter would have kept them.
    missed: AtomicU64,
    /// It has missed events without counting them.
    has_skipped: AtomicBool,
}

impl Viewer {
    fn is_full(&self) -> bool {
        self.queue.capacity() == 0 || self.queued_bytes.load(Relaxed) >= QUEUED_BYTES
    }
}

impl Tap for Viewer {
    fn is_ready(&self) -> bool {
        !self.is_full() && self.allowance.wait().is_zero()
    }

    fn miss(&self, count: usize) {
        self.missed.fetch_add(count as u64, Relaxed);
    }

    fn see(&self, events: &Events) {
        let began = Instant::now();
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
        let queued = queued.count();
        self.miss(kept.len() - queued);
        self.allowance.spend(began.elapsed() + READING * events.len() as u32 + SENDING * queued as u32);
    }
}

impl Api {
    pub(super) fn tap_stage(
        &self,
        pipeline: Arc<Pipeline>,
        request: Request<Bytes>,
    ) -> Result<Answer, Failure> {
        let last = pipeline.stages.len() - 1;
        let stage = parameter(request.uri(), "stage").map_or(Some(last), |word| word.parse().ok());
        let stage = stage.filter(|stage| *stage <= last);
        let stage =
            stage.ok_or_else(|| Failure::bad(format!("`stage` must be a number from 0 to {last}")))?;
        let node = self.node.clone();
        self.tap(request, |tap| {
            pipeline.probe.tap(stage, &(tap as Arc<dyn Tap>));
            Ok(move || {
                node.status(&pipeline.name)
                    .is_some_and(|now| Arc::ptr_eq(&now.pipeline.probe, &pipeline.probe))
            })
        })
    }

    /// A thread reads the topics for as long as the client is there.
    pub(super) fn tap_topics(&self, pattern: &str, request: Request<Bytes>) -> Result<Answer, Failure> {
        let pattern = pattern.replace("%2A", "*").replace("%2a", "*");
        plain(pattern.trim_end_matches('*'), "a pattern, before its star,")?;
        let pattern =
            TopicPattern::from_word(&pattern).map_err(|wanted| Failure::bad(format!("expected {wanted}")))?;
        let node = self.node.clone();
        self.tap(request, |tap| {
            let (tap, (begun, has_begun)) = (Arc::downgrade(&tap), std::sync::mpsc::channel());
            let watch = move || {
                let from_now = || Watcher::new(&node.state.folder, pattern.clone(), &node.folder.registry);
                let mut watcher = from_now()?;
                _ = begun.send(());
                while let Some(tap) = tap.upgrade() {
                    let wait = tap.allowance.wait();
                    if !wait.is_zero() {
                        // Even to count events, it would have to read them.
                        std::thread::sleep(wait.max(REST));
                        watcher = from_now()?;
                        tap.has_skipped.store(true, Relaxed);
                    }
                    watcher.show(LOOK, |events| tap.see(events))?;
                }
                Ok::<_, Fault>(())
            };
            let thread = std::thread::Builder::new().stack_size(STACK).spawn(watch)?;
            if has_begun.recv().is_err() {
                return Err(thread
                    .join()
                    .ok()
                    .and_then(Result::err)
                    .map_or_else(own_fault, Fault::into_error));
            }
            Ok(move || !thread.is_finished())
        })
    }

    /// `attach` makes events reach the tap, and returns a test of whether more can come.
    fn tap<F: Fn() -> bool + Send + 'static>(
        &self,
        mut request: Request<Bytes>,
        attach: impl FnOnce(Arc<Viewer>) -> Result<F, Diagnostic>,
    ) -> Result<Answer, Failure> {
        let filter = parameter(request.uri(), "where").map(|text| compile(&text, &self.node.folder.registry));
        let filter =
            filter.transpose().map_err(|problems| Failure::bad("`where` is not valid").because(problems))?;
        let share = parameter(request.uri(), "share").map_or(Some(USUAL_SHARE), |word| word.parse().ok());
        let share = share.filter(|share| (1..=100).contains(share));
        let share = share.ok_or_else(|| Failure::bad("`share` must be a number from 1 to 100"))?;
        let mut answer = create_response_with_body(&request, || answer(StatusCode::OK, JSON, "").into_body())
            .map_err(|_| Failure::bad("a tap is a WebSocket, so connect with a client for those"))?;
        if protocols(&request).any(|offered| offered == PROTOCOL) {
            answer.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
        }
        let place = self.taps.clone().try_acquire_owned().map_err(|_| {
            Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {MOST_TAPS} taps at once; close one"),
            )
        })?;
        let (queue, queued) = mpsc::channel(QUEUED_EVENTS);
        let viewer = Arc::new(Viewer {
            allowance: Allowance::new(share),
            filter,
            queue,
            queued_bytes: 0.into(),
            missed: 0.into(),
            has_skipped: false.into(),
        });
        let is_current = attach(viewer.clone()).map_err(Refusal::Failed)?;
        let sending = send(hyper::upgrade::on(&mut request), viewer, queued, is_current);
        tokio::spawn(async {
            sending.await;
            drop(place);
        });
        Ok(answer)
    }
}

pub(super) fn compile(condition: &str, registry: &Registry) -> Result<Box<dyn Transform>, Vec<Problem>> {
    let (text, secrets) = (format!("where {condition}"), Secrets::default());
    let compiled = with_deep_stack(|| {
        let mut stages = weir_api::compile(&text, registry, &secrets)?.block.0;
        match (stages.pop().map(|stage| stage.step), stages.is_empty()) {
            (Some(Step::Transform(filter)), true) => Ok(filter),
            _ => Err(Diagnostic::error("it must be one condition, with no `|`")),
        }
    });
    compiled.flatten().map_err(|error| {
        vec![Problem::new(&error, &[Excerpt { path: None, text: &secrets.blank(&text), start: 0 }], &secrets)]
    })
}

/// Goes on until the client leaves or stops reading, or no more events can come.
async fn send(
    upgrade: OnUpgrade,
    viewer: Arc<Viewer>,
    mut queued: mpsc::Receiver<String>,
    is_current: impl Fn() -> bool,
) -> Option<()> {
    let limits = WebSocketConfig::default().max_message_size(Some(1 << 10)).max_frame_size(Some(1 << 10));
    let connection = TokioIo::new(upgrade.await.ok()?);
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Server, Some(limits)).await;
    let mut events = Vec::new();
    loop {
        let has_news =
            match select(socket.next(), pin!(timeout(LOOK, queued.recv_many(&mut events, QUEUED_EVENTS))))
                .await
            {
                Either::Left((heard, _)) => heard?.ok().map(|_| false)?,
                Either::Right((count, _)) => count.is_ok(),
            };
        if !has_news && !is_current() {
            return timeout(PATIENCE, socket.close(None)).await.ok()?.ok();
        }
        viewer.queued_bytes.fetch_sub(events.iter().map(String::len).sum(), Relaxed);
        let missed = Some(viewer.missed.swap(0, Relaxed)).filter(|count| *count > 0);
        events.extend(missed.map(|count| format!("{{\"missed\":{count}}}")));
        events.extend(viewer.has_skipped.swap(false, Relaxed).then(|| "{\"missed\":null}".to_owned()));
        for message in events.drain(..) {
            timeout(PATIENCE, socket.feed(Message::text(message))).await.ok()?.ok()?;
        }
        timeout(PATIENCE, socket.flush()).await.ok()?.ok()?;
    }
}
