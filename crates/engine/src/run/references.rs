//! Loading what stages need beside their events, and keeping it current.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use weir_api::{
    Diagnostic, Fault, Inlet, Librarian, Reader, Reference, Registry, Result, Secrets, Source, SourceFacts,
    Span, Step,
};

use super::{Ending, Shared};
use crate::{Plan, Settings};

const TICKS_PER_UPDATE: u32 = 5;

pub struct Library {
    /// Each belongs to its stage, and is gone with that if the plan has been split.
    references: Vec<(Weak<dyn Reference>, Span)>,
    registry: Arc<Registry>,
    secrets: Arc<Secrets>,
    settings: Settings,
}

impl Library {
    pub fn open(plan: &Plan, run: &Settings) -> Result<Self> {
        let settings = Settings {
            threads: run.threads,
            budget: run.budget,
            state: run.state.clone(),
            tick: run.tick,
            retry_delay: run.retry_delay,
            reporter: run.reporter.clone(),
            interrupt: run.interrupt.clone(),
            ..Settings::default()
        };
        let (registry, secrets) = (plan.registry.clone(), plan.secrets.clone());
        let library = Self { references: plan.references.clone(), registry, secrets, settings };
        let failure = library.update().find_map(Result::err);
        failure.map_or(Ok(library), Err)
    }

    fn update(&self) -> impl Iterator<Item = Result<()>> {
        let alive =
            self.references.iter().filter_map(|(reference, span)| Some((reference.upgrade()?, *span)));
        alive.map(|(reference, span)| reference.update(self).map_err(|error| error.at(span)))
    }

    pub fn keep_current(self, shared: &Arc<Shared>) -> Result<()> {
        let facts = shared.plan.segments[0].facts;
        if self.references.is_empty() || !(facts.endless || facts.may_trickle) {
            return Ok(());
        }
        let shared = Arc::downgrade(shared);
        let work = move || {
            let mut told = Vec::new();
            while let Some(run) = shared.upgrade().filter(|run| !run.is_stopping()) {
                let is_live = run.is_live.load(Relaxed);
                drop(run);
                let errors = Vec::from_iter(
                    is_live.then(|| self.update()).into_iter().flatten().filter_map(Result::err),
                );
                for error in errors.iter().filter(|error| !told.iter().any(|told| told == error.message())) {
                    self.warn(Diagnostic::warning(format!(
                        "{}; going on with what was read before",
                        error.message()
                    )));
                }
                told = errors.iter().map(|error| error.message().to_owned()).collect::<Vec<_>>();
                std::thread::sleep(self.settings.tick * TICKS_PER_UPDATE);
            }
        };
        super::spawn(work).map(drop)
    }
}

impl Librarian for Library {
    fn read(&self, source: Arc<dyn Source>, format: Option<Arc<dyn Reader>>, taker: Step) -> Result<()> {
        let steps = [Step::Load(Box::new(Lent(source))), Step::Read(format), taker, Step::Discard];
        let plan = Plan::of_steps(steps, self.registry.clone(), self.secrets.clone())?;
        let report = super::run(plan, self.settings.clone(), |_| {});
        match (report.ending?, report.rejected) {
            (Ending::Interrupted, _) => Err(Diagnostic::error("stopped before the table was read")),
            (Ending::Complete, 0) => Ok(()),
            (Ending::Complete, count) => {
                Err(Diagnostic::error(format!("{count} of the table's rows cannot be read")))
            }
        }
    }

    fn warn(&self, warning: Diagnostic) {
        (self.settings.reporter)(warning);
    }

    fn state(&self) -> Option<&Path> {
        self.settings.state.as_deref()
    }

    fn budget(&self) -> usize {
        self.settings.budget
    }
}

/// A finite source that serves several runs.
struct Lent(Arc<dyn Source>);

impl Source for Lent {
    fn facts(&self) -> SourceFacts {
        self.0.facts()
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        self.0.run(inlet)
    }
}
