//! The thread that keeps one pipeline running. Others only leave it wishes, so no one waits for a pipeline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_api::{Diagnostic, Result, STACK};
use weir_cluster::{Membership, Role, Tenure};
use weir_engine::{Ending, Probe, Settings, StageInfo};

use crate::stack::Pipeline;
use crate::state::RunMark;
use crate::{Level, Log, Problem};

/// A pipeline that has work and finishes none of it for this many ticks is stalled.
const STALLED_TICKS: u32 = 30;
/// A run that has lasted this long was a working one, so its failure begins a new series.
const WORKING: Duration = Duration::from_secs(30);
/// How long the threads of a run get to let go of their sockets and locks.
const LETTING_GO: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Running,
    Stalled,
    /// It waits to be started again, or to be resumed.
    Failed,
    Finished,
    Stopping,
    Paused,
}

impl Phase {
    pub const ALL: [Self; 7] = [
        Self::Starting,
        Self::Running,
        Self::Stalled,
        Self::Failed,
        Self::Finished,
        Self::Stopping,
        Self::Paused,
    ];

    pub fn name(self) -> &'static str {
        ["starting", "running", "stalled", "failed", "finished", "stopping", "paused"][self as usize]
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::Running | Self::Finished | Self::Paused)
    }
}

#[derive(Clone)]
pub struct Status {
    pub pipeline: Arc<Pipeline>,
    pub phase: Phase,
    pub failures: u64,
    /// Why it last failed.
    pub error: Option<Problem>,
    pub warning: Option<Problem>,
    /// How much its source has given.
    pub bytes: u64,
}

impl Status {
    fn new(pipeline: Arc<Pipeline>) -> Self {
        Self { pipeline, phase: Phase::Starting, failures: 0, error: None, warning: None, bytes: 0 }
    }
}

pub struct Runner {
    name: String,
    control: Mutex<Control>,
    changed: Condvar,
    log: Log,
    /// How many runs have failed while they were being stopped.
    pub bad_stops: AtomicU64,
}

struct Control {
    status: Status,
    is_paused: bool,
    is_retired: bool,
    /// The thread is gone.
    has_ended: bool,
    /// Set, and replaced, whenever the wishes change. It stops the run that was begun for the old ones.
    outdated: Arc<AtomicBool>,
}

pub fn own_fault() -> Diagnostic {
    Diagnostic::error("weir has hit a fault of its own").help("please report the message above")
}

impl Runner {
    pub fn start(
        pipeline: Arc<Pipeline>,
        is_paused: bool,
        settings: &Settings,
        log: Log,
    ) -> Result<Arc<Self>> {
        let name = pipeline.name.clone();
        let settings = Settings { name: Some(name.clone()), topics: None, ..settings.clone() };
        let status = Status::new(pipeline);
        let control =
            Control { status, is_paused, is_retired: false, has_ended: false, outdated: Arc::default() };
        let runner = Arc::new(Self {
            name,
            control: control.into(),
            changed: Condvar::new(),
            log,
            bad_stops: 0.into(),
        });
        let own = runner.clone();
        let started =
            std::thread::Builder::new().stack_size(STACK).spawn(move || own.keep_running(&settings));
        started.map(|_| runner).map_err(|error| Diagnostic::from(error).about("cannot start a thread"))
    }

    /// `None` once it is retired.
    pub fn status(&self) -> Option<Status> {
        let control = self.control.lock();
        (!control.is_retired).then(|| control.status.clone())
    }

    pub fn has_ended(&self) -> bool {
        self.control.lock().has_ended
    }

    /// Takes the text of a pipeline that does what the present one does, with no stop. Returns whether it is one.
    pub fn goes_on_as(&self, pipeline: &Pipeline) -> bool {
        let mut control = self.control.lock();
        let is_same = !control.is_retired && control.status.pipeline.does_the_same_as(pipeline);
        if is_same {
            control.status.pipeline = Arc::new(pipeline.in_place_of(&control.status.pipeline));
        }
        is_same
    }

    /// Runs another pipeline once the present one has stopped. Returns false if it is too late for that.
    pub fn replace(&self, pipeline: Arc<Pipeline>, is_paused: bool) -> bool {
        self.wish(|control| {
            control.status = Status { phase: control.status.phase, ..Status::new(pipeline) };
            (control.is_retired, control.is_paused) = (false, is_paused);
        })
    }

    /// Resuming also starts one that has finished or failed, at once.
    pub fn set_paused(&self, is_paused: bool) {
        let control = self.control.lock();
        let is_over = matches!(control.status.phase, Phase::Finished | Phase::Failed);
        if control.is_paused != is_paused || is_over {
            drop(control);
            self.wish(|control| control.is_paused = is_paused);
        }
    }

    pub fn retire(&self) {
        self.wish(|control| control.is_retired = true);
    }

    /// Returns whether the thread has ended in time.
    pub fn wait_for_end(&self, until: Instant) -> bool {
        !self
            .changed
            .wait_while_until(&mut self.control.lock(), |control| !control.has_ended, until)
            .timed_out()
    }

    fn wish(&self, change: impl FnOnce(&mut Control)) -> bool {
        let mut control = self.control.lock();
        std::mem::take(&mut control.outdated).store(true, Relaxed);
        control.status.pipeline.probe.wake();
        change(&mut control);
        control.status.phase = match control.status.phase {
            Phase::Running | Phase::Stalled | Phase::Stopping => Phase::Stopping,
            _ if control.is_paused => Phase::Stopping,
            _ => Phase::Starting,
        };
        self.changed.notify_all();
        !control.has_ended
    }

    fn keep_running(self: &Arc<Self>, settings: &Settings) {
        loop {
            let mut control = self.control.lock();
            if control.is_retired {
                control.has_ended = true;
                self.changed.notify_all();
                return;
            }
            if control.is_paused {
                control.status.phase = Phase::Paused;
            }
            let (probe, outdated) = (control.status.pipeline.probe.clone(), control.outdated.clone());
            let is_paused = control.is_paused;
            drop(control);
            let term = Arc::new(Term { runner: self.clone(), probe, outdated });
            // A pipeline that has finished stays in its group, or the next node would run it too.
            let mut membership = None;
            if is_paused {
                term.say(Level::Info, "paused")
            } else {
                term.run_until_done(settings, &mut membership)
            }
            self.changed.wait_while(&mut self.control.lock(), |_| !term.is_outdated());
        }
    }
}

/// The time for which the wishes stay the same.
struct Term {
    runner: Arc<Runner>,
    probe: Arc<Probe>,
    outdated: Arc<AtomicBool>,
}

impl Term {
    fn is_outdated(&self) -> bool {
        self.outdated.load(Relaxed)
    }

    /// The status may be that of a later term, and is then left alone.
    fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> Option<T> {
        let mut control = self.runner.control.lock();
        (!self.is_outdated()).then(|| change(&mut control.status))
    }

    fn say(&self, level: Level, message: &str) {
        self.runner.log.say(level, Some(&self.runner.name), message);
    }

    fn report(&self, level: Level, problem: &Problem) {
        self.runner.log.report(level, Some(&self.runner.name), problem);
    }

    fn run_until_done(self: &Arc<Self>, settings: &Settings, membership: &mut Option<Membership>) {
        let mut failures = 0;
        while self.update(|status| status.phase = Phase::Starting).is_some() {
            let started = Instant::now();
            let mut would_repeat = false;
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.run_own_part(settings, membership, &mut would_repeat)));
            let Err(problem) = outcome.unwrap_or_else(|_| Err(Box::new(own_fault().into()))) else {
                let has_finished = self.update(|status| status.phase = Phase::Finished).is_some();
                return self.say(Level::Info, if has_finished { "finished" } else { "stopped" });
            };
            self.report(Level::Error, &problem);
            let noted = self.update(|status| {
                (status.phase, status.failures, status.error) =
                    (Phase::Failed, status.failures + 1, Some(*problem));
            });
            if noted.is_none() {
                self.runner.bad_stops.fetch_add(1, Relaxed);
                return;
            }
            if would_repeat {
                let reason =
                    "another run would repeat its events or rejects, so it waits to be changed or resumed";
                return self.say(Level::Warning, reason);
            }
            failures = if started.elapsed() > WORKING { 1 } else { failures + 1 };
            let delay = weir_engine::retry_delay(settings, failures);
            self.say(Level::Info, &format!("starting again in {delay:.1?}"));
            self.runner.changed.wait_while_for(
                &mut self.runner.control.lock(),
                |_| !self.is_outdated(),
                delay,
            );
        }
    }

    /// Where nodes share the pipeline, it runs once for each set of shares that its group gives this one.
    fn run_own_part(
        self: &Arc<Self>,
        settings: &Settings,
        membership: &mut Option<Membership>,
        would_repeat: &mut bool,
    ) -> Result<(), Box<Problem>> {
        let shared = self.update(|status| status.pipeline.shared.clone()).flatten();
        let Some((cluster, role)) = shared.filter(|(_, role)| *role != Role::Everywhere) else {
            return self.run(settings, None, would_repeat);
        };
        let membership = match membership {
            Some(membership) => membership,
            None => {
                let term = self.clone();
                let reporter = Arc::new(move |said: Diagnostic| term.warn(&said, said.clone().into()));
                let joined =
                    Membership::join(&cluster, &self.runner.name, role, self.probe.clone(), reporter);
                membership.insert(joined.map_err(|error| Box::new(error.into()))?)
            }
        };
        while !self.is_outdated() {
            let Some(tenure) = membership.tenure(settings.tick) else {
                self.enter(Phase::Running);
                continue;
            };
            match role {
                Role::Alone => self.say(Level::Info, "this node runs it"),
                _ => self.say(Level::Info, &format!("this node has the shares {:?}", tenure.shares())),
            }
            self.run(settings, Some(&tenure), would_repeat)?;
            if !tenure.is_over().load(Relaxed) {
                break;
            }
        }
        Ok(())
    }

    /// A finite pipeline has no positions, so another run `would_repeat` whatever this one has written.
    fn run(
        self: &Arc<Self>,
        settings: &Settings,
        tenure: Option<&Tenure>,
        would_repeat: &mut bool,
    ) -> Result<(), Box<Problem>> {
        let Some(pipeline) = self.update(|status| status.pipeline.clone()) else { return Ok(()) };
        let (mut plan, locator) = pipeline.plan()?;
        let (locator, patience) = (Arc::new(locator), settings.tick * STALLED_TICKS);
        let (is_finite, are_sinks): (_, Vec<_>) =
            (!plan.is_endless(), plan.stages().iter().map(StageInfo::is_sink).collect());
        let (term, locating, logging) = (self.clone(), locator.clone(), self.clone());
        let is_strict = self.runner.log.is_strict(&self.runner.name);
        let state =
            settings.state.as_deref().filter(|_| !is_finite && (tenure.is_some() || !plan.is_following()));
        let mark = state.map(|state| RunMark::of(state, &self.runner.name));
        let was_killed = mark.as_ref().is_some_and(RunMark::is_set);
        if let Some(Err(error)) = mark.as_ref().map(RunMark::set) {
            self.report(Level::Warning, &error.into());
        }
        let mut settings = Settings {
            was_killed,
            shown_rejects: if is_strict { u64::MAX } else { settings.shown_rejects },
            logger: Arc::new(move |level, entry| logging.say(level, entry)),
            interrupt: self.outdated.clone(),
            probe: Some(self.probe.clone()),
            reporter: Arc::new(move |diagnostic| term.warn(&diagnostic, locating.problem(&diagnostic))),
            ..settings.clone()
        };
        if let Some((cluster, _)) = &pipeline.shared {
            let problem = |error| Box::new(locator.problem(&error));
            cluster.route(&mut plan, &pipeline.name, &[]).map_err(problem)?;
            if let Some(tenure) = tenure {
                tenure.equip(&mut plan, &mut settings, &pipeline.registry).map_err(problem)?;
            }
        }
        let interrupt = settings.interrupt.clone();
        self.probe.wake();
        let mut counted = 0;
        let mut count = |bytes: u64| {
            let more = bytes.saturating_sub(counted);
            counted += more;
            self.update(|status| status.bytes += more);
        };
        let report = weir_engine::run(plan, settings, |progress| {
            interrupt.fetch_or(self.is_outdated(), Relaxed);
            count(progress.bytes);
            self.enter(if self.probe.stalled_for() > patience { Phase::Stalled } else { Phase::Running });
        });
        count(report.bytes);
        if report.ending.is_ok() || (report.bytes == 0 && !was_killed) {
            mark.iter().for_each(RunMark::clear);
        }
        let has_written =
            report.stages.iter().zip(are_sinks).any(|(stage, is_sink)| is_sink && stage.sent > 0);
        *would_repeat = is_finite && (has_written || report.rejected > 0);
        if report.rejected > 0 {
            let place = report.rejects.map(|path| format!("; see {}", path.display())).unwrap_or_default();
            self.say(Level::Warning, &format!("records rejected in this run: {}{place}", report.rejected));
        }
        if !report.remains.wait(LETTING_GO) {
            self.say(
                Level::Warning,
                "a read or write is still under way, and keeps its thread until it returns",
            );
        }
        match report.ending {
            Ok(Ending::Complete) => Ok(()),
            Ok(Ending::Interrupted) if interrupt.load(Relaxed) => Ok(()),
            Ok(Ending::Interrupted) => Err(Box::new(Diagnostic::error("a sink could not be closed").into())),
            Err(error) => Err(Box::new(locator.problem(&error))),
        }
    }

    fn warn(&self, diagnostic: &Diagnostic, problem: Problem) {
        if diagnostic.is_note() {
            return self.report(Level::Info, &problem);
        }
        let is_failure = self.runner.log.is_strict(&self.runner.name) && problem.place.is_none();
        self.report(if is_failure { Level::Error } else { Level::Warning }, &problem);
        self.update(|status| status.warning = Some(problem));
    }

    /// Notes that the run is under way, and whether it moves.
    fn enter(&self, phase: Phase) {
        match (self.update(|status| std::mem::replace(&mut status.phase, phase)), phase) {
            (Some(Phase::Starting), _) => self.say(Level::Info, "started"),
            (Some(Phase::Running), Phase::Stalled) => {
                self.say(Level::Warning, "stalled, and holding its source back")
            }
            (Some(Phase::Stalled), Phase::Running) => self.say(Level::Info, "moving again"),
            _ => {}
        }
    }
}
