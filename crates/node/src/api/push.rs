//! Adding a request's events to a topic. Each request is a short run of `publish`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;
use hyper::{Request, StatusCode};
use parking_lot::Mutex;
use serde_json::json;
use weir_api::{Diagnostic, Fault, Inlet, Receipt, Source, SourceFacts};
use weir_engine::{Ending, Plan, Report, Settings};

use super::answer::{Answer, Failure, json};
use super::body::too_large;
use super::routes::parameter;
use super::{Api, PATIENCE};
use crate::Level;
use crate::node::Refusal;
use crate::stack::with_deep_stack;

/// Before and after decompression.
pub const LARGEST_PUSH: usize = 16 << 20;

/// What came of reading a body.
type Fate = Result<Arc<Mutex<Receipt>>, Fault>;

#[derive(Clone)]
struct Body {
    bytes: Bytes,
    fate: Arc<Mutex<Option<Fate>>>,
}

impl Source for Body {
    /// The client is told of a bad body and still has it, so there are no dead letters.
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let fate = inlet.submit("the body", self.bytes.to_vec(), LARGEST_PUSH as u64);
        *self.fate.lock() = Some(fate);
        Ok(())
    }
}

/// Lets through only what means nothing else in a pipeline's text or in a URL.
pub fn plain<'w>(word: &'w str, what: &str) -> Result<&'w str, Failure> {
    match word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        true => Ok(word),
        false => Err(Failure::bad(format!("{what} may hold only ASCII letters, digits, `.`, `_` and `-`"))),
    }
}

impl Api {
    pub(super) fn push(&self, topic: &str, request: &Request<Bytes>) -> Result<Answer, Failure> {
        let mut publish = format!("publish \"{}\"", plain(topic, "the topic's name")?);
        for name in ["max-size", "max-age"] {
            if let Some(limit) = parameter(request.uri(), name) {
                publish += &format!(" --{name}={}", plain(&limit, name)?);
            }
        }
        let pushed = with_deep_stack(|| {
            let publishing = self.plan(&publish)?;
            // The whole body is read once for nothing, so that a bad one adds no event.
            self.pour(self.plan("discard")?, request.body())?;
            self.pour(publishing, request.body())
        });
        Ok(json(StatusCode::OK, &json!({"accepted": pushed.map_err(Refusal::Failed)??})))
    }

    fn plan(&self, sink: &str) -> Result<Plan, Failure> {
        Plan::new(&format!("read json | {sink}"), self.node.folder.registry.clone(), Arc::default())
            .map_err(|error| Failure::bad(error.message()))
    }

    /// Returns how many events the plan's sink has safe.
    fn pour(&self, mut plan: Plan, bytes: &Bytes) -> Result<u64, Failure> {
        let body = Body { bytes: bytes.clone(), fate: Arc::default() };
        plan.replace_source(Box::new(body.clone()), true);
        let report = self.run(plan);
        let fate = body.fate.lock().take();
        let receipt = match fate {
            Some(Ok(receipt)) => Some(receipt.lock().clone()),
            None | Some(Err(Fault::Closed)) => None,
            Some(Err(Fault::Reject(_))) => return Err(too_large(LARGEST_PUSH)),
            Some(Err(fault)) => return Err(Failure::bad(fault.to_string())),
        };
        match (report.ending, receipt) {
            (_, Some(Receipt { reason: Some(reason), .. })) => Err(Failure::bad(reason)),
            (Ok(Ending::Complete), Some(receipt)) if report.rejected == 0 => Ok(receipt.events),
            (Ok(Ending::Complete), _) => Err(Refusal::Failed(Diagnostic::error(
                "the topic has not taken every event; the node's log says why",
            ))
            .into()),
            (Ok(Ending::Interrupted), _) => Err(Failure::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the events were not safe within 10 seconds, as when the topic or the disk is full; send them again",
            )),
            (Err(error), _) => Err(Refusal::Failed(error).into()),
        }
    }

    fn run(&self, plan: Plan) -> Report {
        let log = self.node.log;
        let settings = Settings {
            threads: 1,
            rejects: None,
            interrupt: Arc::default(),
            reporter: Arc::new(move |warning| {
                log.report(Level::Warning, None, &warning.about("push").into())
            }),
            ..self.node.settings.clone()
        };
        let (interrupt, began) = (settings.interrupt.clone(), Instant::now());
        weir_engine::run(plan, settings, |_| interrupt.store(began.elapsed() > PATIENCE, Relaxed))
    }
}
