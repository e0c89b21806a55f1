//! `to module`.

use std::time::Duration;

use weir_api::{
    Batching, Diagnostic, Fault, Limits, MAX_RECORD, Message, Options, Refusal, Result, Sink, Target, bodies,
};

use crate::module::Loaded;
use crate::runner::Failure;

/// Gives batches of events to a function of your own, in JavaScript, Python or any other language.
///
/// The events are accepted when the module's `write` returns. If it throws, the batch is halved until the event at
/// fault is found, and that is rejected after three attempts. A network error, or any that is marked `retry`, holds
/// the events until it has passed. A module that has only a `handler` gets one event at a time.
#[derive(Options)]
pub struct ToModule {
    #[option(flatten)]
    loaded: Loaded,
    #[option(flatten)]
    batching: Batching,
}

struct Output {
    loaded: Loaded,
    limits: Limits,
}

impl ToModule {
    pub fn build(self) -> Result<Target> {
        let Self { loaded, batching } = self;
        loaded.require("a sink", &["write", "handler"])?;
        let usual =
            Limits { messages: 500, bytes: 1 << 20, age: Duration::from_millis(200), largest: MAX_RECORD };
        let limits =
            if loaded.exports("write") { batching.over(usual)? } else { Limits { messages: 1, ..usual } };
        Ok(Target::Messages(Box::new(Output { loaded, limits })))
    }
}

impl Sink for Output {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        if !media_type.contains("json") {
            return Err(
                Diagnostic::error("a module takes events, in no other format").help("leave `write` out")
            );
        }
        match self.loaded.with(|runner| runner.set_up()) {
            // It is set up again before the first batch.
            Err(Failure { is_outage: true, .. }) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn attempts(&self) -> u64 {
        3
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let written = self.loaded.with(|runner| runner.set_up().map(|()| runner.write(&bodies(messages))));
        match written {
            Ok(Ok(())) => Ok(Vec::new()),
            Err(Failure { reason, is_outage: true }) | Ok(Err(Failure { reason, is_outage: true })) => {
                Err(Fault::retry(reason))
            }
            Err(failure) => Err(Fault::Fatal(failure.into())),
            Ok(Err(Failure { reason, .. })) if messages.len() > 1 => Err(Fault::Reject(reason)),
            Ok(Err(Failure { reason, .. })) => Ok(vec![Refusal { index: 0, fault: Fault::Failed(reason) }]),
        }
    }

    fn finish(&self) -> Result<(), Fault> {
        self.loaded.with(|runner| runner.tear_down()).map_err(|failure| Fault::Fatal(failure.into()))
    }
}
