//! One QuickJS runtime with a module's code in it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rquickjs::qjs::{self, JSValue};
use rquickjs::{Context, Function, Runtime};
use serde_json::json;
use weir_api::{Arena, Value};

use super::bridge::Bridge;
use super::host::{Host, Imports, evaluate};
use super::limits::{Breach, Heap, Limits};
use super::raw::{Held, Js, Raw, Thrown, tag};
use crate::module::Module;
use crate::runner::Failure;

const STACK: usize = 4 << 20;
/// How often a wait looks at the limits.
const LOOK: Duration = Duration::from_millis(50);

const SANDBOX: &str = concat!(
    "(function (native) { 'use strict'; const contract = {}, bytes = {}, builtins = {}, exports = {};",
    "(function (exports) {",
    include_str!("../../shims/contract.js"),
    "})(contract); (function (exports) {",
    include_str!("../../shims/bytes.js"),
    "})(bytes); (function (exports) {",
    include_str!("../../shims/builtins.js"),
    "})(builtins);",
    include_str!("../../shims/sandbox.js"),
    "return exports; })"
);

/// Its fields are dropped in this order.
pub struct Engine {
    /// What `sandbox.js` exports, and after loading also what `contract.js` binds.
    pub api: Held,
    _context: Context,
    runtime: Runtime,
    pub bridge: Box<Bridge>,
    module: Arc<Module>,
}

// SAFETY: all that shares its reference counts is inside it, and each visit tells the runtime which stack it is on.
unsafe impl Send for Engine {}

impl Engine {
    pub fn load(module: &Arc<Module>) -> Result<Self, Failure> {
        let limits = Rc::new(Limits::new(module.manifest.memory, module.manifest.timeout));
        let engine = limits.lifted(|| Self::new(module, &limits));
        let engine = engine.map_err(|error| module.explain(&format!("cannot set JavaScript up: {error}")))?;
        let (manifest, settings) = (&module.manifest, &module.settings);
        let given = json!({
            "entry": manifest.entry.display().to_string(),
            "folder": manifest.folder.display().to_string(),
            "name": manifest.name,
            "environment": settings.environment,
        });
        engine.run(&Arena::new(), || {
            let import =
                |json: serde_json::Value| engine.bridge.import(engine.parse(json.to_string().as_bytes())?);
            engine.call("load", &[import(given)?.value, import(json!(settings.config))?.value]).map(drop)
        })?;
        Ok(engine)
    }

    fn new(module: &Arc<Module>, limits: &Rc<Limits>) -> rquickjs::Result<Self> {
        let runtime = Runtime::new_with_alloc(Heap(limits.clone()))?;
        let host =
            Rc::new(Host { module: module.clone(), limits: limits.clone(), client: Default::default() });
        let watched = limits.clone();
        runtime.set_max_stack_size(STACK);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.is_breached())));
        runtime.set_loader(Imports(host.clone()), Imports(host.clone()));
        let context = Context::full(&runtime)?;
        let raw = Raw(context.as_raw().as_ptr());
        let bridge =
            Box::new(Bridge::new(raw, limits.clone()).map_err(|Thrown| rquickjs::Error::Allocation)?);
        let api = context.with(|ctx| {
            let sandbox: Function = evaluate(ctx.clone(), SANDBOX.into(), "weir".into())?.get()?;
            let api: rquickjs::Value = sandbox.call((host.natives(&ctx)?,))?;
            rquickjs::Result::Ok(raw.share(api.as_raw()))
        })?;
        Ok(Self { api, _context: context, runtime, bridge, module: module.clone() })
    }

    /// JSON that weir has not checked.
    pub fn parse(&self, text: &[u8]) -> Js<Value<'static>> {
        let text = crate::runner::text(text, self.bridge.arena());
        weir_api::json::parse(text).map_err(|invalid| self.bridge.raw.throw(&invalid.to_string()))
    }

    /// Makes a visit for one call.
    pub fn run<T>(&self, arena: &Arena, work: impl FnOnce() -> Js<T>) -> Result<T, Failure> {
        self.bridge.visit(arena, || {
            let outcome = self.attempt(work);
            self.report_measures().and(outcome)
        })
    }

    /// Makes one call under the limits, during a visit.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Js<T>) -> Result<T, Failure> {
        self.bridge.renew();
        match work() {
            // The code may have caught the error of an allocation, and gone on without what it needed.
            Ok(_) if self.bridge.limits.breach.get() == Some(Breach::Memory) => {
                Err(self.module.explain(&self.module.out_of_memory()).into())
            }
            outcome => outcome.map_err(|Thrown| self.failure()),
        }
    }

    fn failure(&self) -> Failure {
        let (raw, limits) = (self.bridge.raw, &self.bridge.limits);
        let (error, breach) = (raw.catch(), limits.breach.get());
        self.bridge.renew();
        let described = || {
            let report =
                raw.text(raw.invoke(self.api.value, "describe", &[error.value])?.value, self.bridge.arena())?;
            let is_outage =
                self.bridge.export(raw.invoke(self.api.value, "isOutage", &[error.value])?.value, 0)?;
            Ok((report, matches!(is_outage, Some(Value::Bool(true)))))
        };
        // What the module has left in the heap must not keep its error from being read.
        let lenient = || if breach == Some(Breach::Memory) { limits.lifted(described) } else { described() };
        let (report, is_outage) = lenient().unwrap_or_else(|Thrown| {
            raw.catch();
            ("it threw something that cannot be shown", false)
        });
        let trace = report.split_once('\n').map_or("", |(_, trace)| trace);
        let reason = match breach {
            None => self.module.explain(report),
            Some(Breach::Memory) => self.module.explain(&format!("{}\n{trace}", self.module.out_of_memory())),
            Some(_) => self.module.explain(&format!("{}\n{trace}", self.module.timed_out())),
        };
        limits.breach.set(breach);
        Failure { reason, is_outage }
    }

    /// Calls a function of the sandbox, and waits for its result.
    pub fn call(&self, name: &str, arguments: &[JSValue]) -> Js<Held> {
        self.settle(self.bridge.raw.invoke(self.api.value, name, arguments)?)
    }

    /// Runs the jobs that a call has left, and timers for as long as its result is a promise that is pending.
    pub fn settle(&self, result: Held) -> Js<Held> {
        let (raw, limits) = (self.bridge.raw, &self.bridge.limits);
        let check = || if limits.is_breached() { Err(raw.throw("interrupted")) } else { Ok(()) };
        loop {
            while raw.run_job()? {
                // A promise that a breach has rejected knows where that happened.
                check().or_else(|Thrown| raw.outcome(&result).and(Err(Thrown)))?;
            }
            if let Some(outcome) = raw.outcome(&result)? {
                return Ok(outcome);
            }
            check()?;
            let wait = raw.invoke(self.api.value, "runTimer", &[])?;
            if tag(wait.value) == qjs::JS_TAG_UNDEFINED {
                return Err(raw.throw("its promise waits for nothing that could settle it"));
            }
            let millis = self
                .bridge
                .export(wait.value, 0)?
                .and_then(Value::to_number)
                .map_or(0.0, |wait| wait.to_f64());
            std::thread::sleep(Duration::from_millis(millis as u64).min(LOOK));
        }
    }

    pub fn report_measures(&self) -> Result<(), Failure> {
        let breach = self.bridge.limits.breach.get();
        let drained = self.attempt(|| {
            let drained =
                self.bridge.limits.lifted(|| self.bridge.raw.invoke(self.api.value, "drain", &[]))?;
            self.bridge.export(drained.value, 0)
        });
        self.bridge.limits.breach.set(breach);
        let Some(measures) = drained? else { return Ok(()) };
        let measures = serde_json::from_str(&weir_api::json::to_string(measures));
        self.module.measure(
            measures.map_err(|error| self.module.explain(&format!("a metric is not valid: {error}")))?,
        )
    }

    /// Whether the last call has breached a limit, and left work or garbage that later ones would be blamed for.
    pub fn is_spoilt(&self) -> bool {
        let (limits, raw) = (&self.bridge.limits, self.bridge.raw);
        match limits.breach.take() {
            None | Some(Breach::Stop) => false,
            Some(_) if raw.has_jobs() => true,
            Some(Breach::Time) => {
                let has_timers = self.attempt(|| self.bridge.export(self.call("hasTimers", &[])?.value, 0));
                !matches!(has_timers, Ok(Some(Value::Bool(false))))
            }
            Some(Breach::Memory) => {
                self.runtime.run_gc();
                limits.used.get() > limits.memory / 2
            }
        }
    }
}
