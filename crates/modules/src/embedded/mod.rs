//! JavaScript inside weir's own process, on QuickJS.

mod bridge;
mod engine;
mod host;
mod lazy;
mod limits;
mod raw;

use std::sync::Arc;

use engine::Engine;
use foldhash::{HashMap, HashSet};
use lazy::Lazy;
use limits::Breach;
use raw::{Held, Js};
use rquickjs::qjs;
use weir_api::{Arena, Event, Record, Value, json};

use crate::module::Module;
use crate::restore::Habits;
use crate::runner::{Answer, Failure, InstanceId, Runner, Stopping};

pub struct Embedded {
    module: Arc<Module>,
    engine: Engine,
    exports: Vec<String>,
    is_set_up: bool,
    /// The engine is to be replaced before its next call.
    is_spoilt: bool,
    /// The instances that the engine has.
    made: HashSet<InstanceId>,
    /// The states of those that it has not made yet.
    waiting: HashMap<InstanceId, String>,
}

/// Lends a value to a visit.
///
/// # Safety
///
/// The value must outlive the visit.
unsafe fn lend(value: Value) -> Value<'static> {
    // SAFETY: the bridge keeps nothing beyond a visit.
    unsafe { std::mem::transmute::<Value<'_>, Value<'static>>(value) }
}

impl Engine {
    /// The handler and its context.
    fn open(&self, instance: Option<InstanceId>, state: Option<&String>) -> Js<[Held; 2]> {
        let raw = self.bridge.raw;
        let state = state.map_or(Ok(Value::Null), |state| self.parse(state.as_bytes()))?;
        let id = raw.number(instance.unwrap_or_default() as f64)?;
        let opened = self.call("open", &[id.value, self.bridge.import(state)?.value])?;
        Ok([raw.member(opened.value, "handler")?, raw.member(opened.value, "context")?])
    }

    fn answer(&self, [handler, context]: &[Held; 2], event: Record<'static>) -> Js<Value<'static>> {
        let bridge = &*self.bridge;
        let given = bridge.import(Value::Record(event))?;
        let arguments = [given.value, context.value, context.value];
        let result = self.settle(bridge.raw.call(handler.value, qjs::JS_UNDEFINED, &arguments)?)?;
        let is_given = Lazy::of(bridge, result.value).zip(Lazy::of(bridge, given.value));
        let is_given = is_given.is_some_and(|(result, given)| std::ptr::eq(result, given));
        Ok(match bridge.export(result.value, 0)? {
            None | Some(Value::Text("") | Value::Int(0)) => Value::Null,
            Some(answer) if is_given => answer,
            Some(answer) => Habits::Script.restore(event, answer, bridge.arena()),
        })
    }

    fn state(&self, instance: InstanceId) -> Result<Option<String>, Failure> {
        self.run(&Arena::new(), || {
            self.bridge.limits.lifted(|| {
                let id = self.bridge.raw.number(instance as f64)?;
                let state = self.bridge.raw.invoke(self.api.value, "stateOf", &[id.value])?;
                Ok(self.bridge.export(state.value, 0)?.map(json::to_string))
            })
        })
    }
}

impl Embedded {
    pub fn load(module: Arc<Module>) -> Result<Self, Failure> {
        let engine = Engine::load(&module)?;
        let exports = engine.run(&Arena::new(), || {
            let names = engine.bridge.raw.member(engine.api.value, "exports")?;
            Ok(engine
                .bridge
                .raw
                .text(names.value, engine.bridge.arena())?
                .split(',')
                .map(str::to_owned)
                .collect())
        })?;
        let (made, waiting) = Default::default();
        Ok(Self { module, engine, exports, is_set_up: false, is_spoilt: false, made, waiting })
    }

    fn run<T>(&mut self, work: impl FnOnce(&Engine) -> Js<T>) -> Result<T, Failure> {
        let (engine, arena) = (&self.engine, Arena::new());
        engine.bridge.visit(&arena, || {
            let outcome = engine.attempt(|| work(engine));
            self.is_spoilt = outcome.is_err() && engine.is_spoilt();
            engine.report_measures().and(outcome)
        })
    }

    /// The instances' states go over to the new engine.
    fn replace_engine(&mut self) -> Result<(), Failure> {
        for &instance in &self.made {
            self.waiting.extend(self.engine.state(instance)?.map(|state| (instance, state)));
        }
        self.engine = Engine::load(&self.module)?;
        self.made.clear();
        (self.is_set_up, self.is_spoilt) = (false, false);
        Ok(())
    }
}

impl Runner for Embedded {
    fn exports(&self) -> &[String] {
        &self.exports
    }

    fn set_up(&mut self) -> Result<(), Failure> {
        if self.is_spoilt {
            self.replace_engine()?;
        }
        if !self.is_set_up {
            self.run(|engine| engine.call("start", &[]).map(drop))?;
            self.is_set_up = true;
        }
        Ok(())
    }

    fn handle<'a>(
        &mut self,
        instance: Option<InstanceId>,
        events: &[Event<'a>],
        arena: &'a Arena,
        answers: &mut Vec<Answer<'a>>,
    ) -> Result<(), Failure> {
        while answers.len() < events.len() {
            self.set_up()?;
            let engine = &self.engine;
            engine.bridge.visit(arena, || {
                let state = instance.and_then(|id| self.waiting.get(&id));
                let handler = engine.attempt(|| {
                    engine.call("runDueTimers", &[])?;
                    engine.open(instance, state)
                })?;
                if let Some(id) = instance.filter(|id| self.made.insert(*id)) {
                    self.waiting.remove(&id);
                }
                for event in &events[answers.len()..] {
                    // SAFETY: the events outlive the visit, and an answer borrows only from them and the arena.
                    let Value::Record(record) = (unsafe { lend(Value::Record(event.record)) }) else {
                        continue;
                    };
                    let answer = engine.attempt(|| engine.answer(&handler, record));
                    self.is_spoilt = answer.is_err() && engine.is_spoilt();
                    answers.push(answer.map_err(|failure| failure.reason));
                    if self.is_spoilt {
                        break;
                    }
                }
                engine.report_measures()
            })?;
        }
        Ok(())
    }

    fn write(&mut self, events: &[&[u8]]) -> Result<(), Failure> {
        self.run(|engine| {
            engine.call("runDueTimers", &[])?;
            let events = events.iter().map(|event| engine.parse(event)).collect::<Js<Vec<_>>>()?;
            engine.call("write", &[engine.bridge.import_list(events.into_iter())?.value]).map(drop)
        })
    }

    fn read(&mut self, is_stopping: Stopping) -> Result<Option<String>, Failure> {
        self.engine.bridge.limits.stopping.replace(Some(is_stopping));
        let yielded = self.run(|engine| match engine.call("read", &[]) {
            Err(_) if engine.bridge.limits.breach.get() == Some(Breach::Stop) => {
                engine.bridge.raw.catch();
                Ok(None)
            }
            yielded => Ok(engine.bridge.export(yielded?.value, 0)?.map(json::to_string)),
        });
        self.engine.bridge.limits.stopping.take();
        yielded
    }

    fn tear_down(&mut self) -> Result<(), Failure> {
        if !std::mem::take(&mut self.is_set_up) || self.is_spoilt {
            return Ok(());
        }
        self.run(|engine| engine.call("teardown", &[]).map(drop))
    }

    fn restore(&mut self, instance: InstanceId, state: String) {
        self.waiting.insert(instance, state);
    }

    fn save(&mut self, instance: InstanceId) -> Result<Option<String>, Failure> {
        if self.made.contains(&instance) {
            self.engine.state(instance)
        } else {
            Ok(self.waiting.get(&instance).cloned())
        }
    }

    fn release(&mut self, instance: InstanceId) {
        self.waiting.remove(&instance);
        if self.made.remove(&instance) {
            let engine = &self.engine;
            // It only takes an entry out of a map.
            _ = engine.run(&Arena::new(), || {
                engine
                    .bridge
                    .raw
                    .invoke(engine.api.value, "release", &[engine.bridge.raw.number(instance as f64)?.value])
                    .map(drop)
            });
        }
    }
}
