//! `from module`.

use std::sync::Arc;

use weir_api::{
    Batch, Context, Event, Events, Fault, Inlet, Options, Record, Rejection, Result, Source, SourceFacts,
    json,
};

use crate::module::{Loaded, Module};
use crate::runner::{Failure, Stopping, spread};

/// Takes the events that a function of your own yields, in JavaScript, Python or any other language.
///
/// The module's `read` is a generator of events, or of lists of them. Nothing is acknowledged to it, so what is on
/// its way when weir is killed is lost. If it throws, the run fails; one whose manifest says `endless: true` is
/// started again.
#[derive(Options)]
pub struct FromModule {
    #[option(flatten)]
    loaded: Loaded,
}

impl FromModule {
    pub fn build(self) -> Result<Box<dyn Source>> {
        self.loaded.require("a source", &["read"])?;
        Ok(Box::new(self))
    }
}

impl Source for FromModule {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: self.loaded.module.manifest.endless, may_trickle: true, replayable: false }
    }

    /// It needs a moment for its `teardown`.
    fn drains(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (supervisor, module) = (inlet.supervisor(), &self.loaded.module);
        let is_stopping: Stopping = Arc::new(move || supervisor.is_stopping());
        let outcome = self.loaded.with(|runner| {
            runner.set_up()?;
            let mut given = Ok(());
            while given.is_ok()
                && !is_stopping()
                && let Some(json) = runner.read(is_stopping.clone())?
            {
                given = inlet.give(Box::new(Yielded { json, module: module.clone() }));
            }
            runner.tear_down().map(|()| given)
        });
        self.loaded.unload();
        outcome.unwrap_or_else(|failure: Failure| {
            Err(if module.manifest.endless {
                Fault::retry(failure.reason)
            } else {
                Fault::Fatal(failure.into())
            })
        })
    }
}

struct Yielded {
    json: String,
    module: Arc<Module>,
}

impl Batch for Yielded {
    fn size(&self) -> u64 {
        self.json.len() as u64
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        let parsed = json::parse(&self.json).map_err(|invalid| invalid.to_string());
        if let Err(reason) =
            parsed.and_then(|value| spread(value, &Event::new(Record::EMPTY), &cx.arena, out))
        {
            let (data, reason) = (Some(self.json.clone().into_bytes()), self.module.explain(&reason));
            cx.notes.borrow_mut().rejections.push(Rejection { origin: Default::default(), data, reason });
        }
    }
}
