//! `module`, as an operator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use weir_api::{Context, Events, Facts, Flow, Operator, OperatorDef, Options, Result, Step, Turn};

use crate::module::Loaded;
use crate::runner::{InstanceId, spread};

pub fn definition() -> OperatorDef {
    OperatorDef::new("module", |ModuleOptions { loaded }| {
        loaded.require("an operator", &["handler", "create"])?;
        let (has_factory, parallel) = (loaded.exports("create"), loaded.module.manifest.parallel);
        let facts = Facts { stateless: !has_factory, parallel: parallel && !has_factory, ..Facts::default() };
        Ok(vec![Step::ordered(Call { shared: Arc::new(Shared { loaded, in_use: Mutex::new(()) }), facts })])
    })
    .example(
        "module keep-if-greater-than threshold=5",
        "{\"metric\":3}\n{\"metric\":8.50}",
        r#"{"metric":8.50}"#,
    )
}

/// Passes each event to a function of your own, in JavaScript, Python or any other language.
///
/// The function returns an event, null to drop it, or a list for several. What it does not touch comes out as it
/// went in. If it throws, or passes its limit of time or memory, that event alone is rejected. `weir module new`
/// makes a module, and docs/modules.md has the whole contract.
#[derive(Options)]
struct ModuleOptions {
    #[option(flatten)]
    loaded: Loaded,
}

struct Call {
    shared: Arc<Shared>,
    facts: Facts,
}

struct Shared {
    loaded: Loaded,
    /// Held while the one copy of a module that is not parallel is at work, as all its states share it.
    in_use: Mutex<()>,
}

/// A handler that the module's factory has made. A checkpoint holds its `context.state`, as JSON.
#[derive(Default)]
struct Instance {
    /// From a checkpoint, until the first event comes.
    restored: Option<String>,
    live: Option<(Arc<Shared>, InstanceId)>,
}

impl Operator for Call {
    type State = Instance;

    fn facts(&self) -> Facts {
        self.facts
    }

    /// The rest is in the module's memory, which has a limit of its own.
    fn size(&self, instance: &Instance) -> Option<usize> {
        Some(size_of::<Instance>() + instance.restored.as_ref().map_or(0, String::len))
    }

    fn push<'a>(&'a self, turn: Turn<Instance>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let state = (!self.facts.parallel).then(|| turn.take()).transpose()?;
        let _in_use = state.is_some().then(|| self.shared.in_use.lock());
        let (mut answers, loaded) = (Vec::with_capacity(events.len()), &self.shared.loaded);
        loaded.with(|runner| {
            let instance = state.filter(|_| !self.facts.stateless).map(|instance| {
                let (_, id) =
                    instance.live.get_or_insert_with(|| (self.shared.clone(), NEXT.fetch_add(1, Relaxed)));
                instance.restored.take().into_iter().for_each(|state| runner.restore(*id, state));
                *id
            });
            runner.handle(instance, events, &cx.arena, &mut answers)
        })?;
        let given = std::mem::replace(events, Vec::with_capacity(answers.len()));
        for (event, answer) in given.iter().zip(answers) {
            let spread = answer.and_then(|answer| {
                spread(answer, event, &cx.arena, events).map_err(|reason| loaded.module.explain(&reason))
            });
            spread.unwrap_or_else(|reason| cx.reject_event(event, reason));
        }
        Ok(Flow::Continue)
    }
}

impl Serialize for Instance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some((shared, id)) = &self.live else { return self.restored.serialize(serializer) };
        let _in_use = shared.in_use.lock();
        let saved = shared.loaded.with(|runner| runner.save(*id)).map_err(|failure| {
            // The format of checkpoints has no room for a reason.
            shared.loaded.module.log(&failure.reason);
            serde::ser::Error::custom(failure.reason)
        })?;
        saved.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Instance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { restored: Option::deserialize(deserializer)?, live: None })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some((shared, id)) = &self.live {
            let _in_use = shared.in_use.lock();
            shared.loaded.each_idle(|runner| runner.release(*id));
        }
    }
}
