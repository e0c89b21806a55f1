//! Starting a plan's threads, keeping time for them, and ending the run.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{Diagnostic, Result, STACK, Sleeper};

use crate::backoff::SinkOverseer;
use crate::counts::{Role, Tally};
use crate::flow::{Held, Phase};
use crate::follow::{Bookmarks, Stored};
use crate::gate::Gate;
use crate::input::{Farewell, Intake, Work, drive_source};
use crate::ledger::Ledger;
use crate::plan::Action;
use crate::probe::Pace;
use crate::rejects::DeadLetters;
use crate::sink::{Opening, SinkState};
use crate::worker::Worker;
use crate::{Plan, Settings, StageCounts};

/// Saving the states of operators is costly, so it is not done at every tick.
const TICKS_PER_CHECKPOINT: u32 = 10;

/// How long a source may take to hand over what it has received, once the run is told to stop.
const DRAINING: Duration = Duration::from_secs(3);

/// The message of a run that fails because nothing in its input was of use.
pub const ALL_REJECTED: &str = "every record was rejected";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// A finite run was abandoned, and replaced nothing.
    Interrupted,
}

pub struct Report {
    pub ending: Result<Ending>,
    pub stages: Vec<StageCounts>,
    pub rejected: u64,
    /// Where the rejects are stored.
    pub rejects: Option<PathBuf>,
    /// How many bytes the source gave.
    pub bytes: u64,
    pub remains: Remains,
}

/// The threads of a run that is over, which may still hold its sockets and locks.
pub struct Remains(mpsc::Receiver<(usize, Result<()>)>);

impl Remains {
    /// Returns whether they have let go of everything in time.
    pub fn wait(&self, patience: Duration) -> bool {
        let until = Instant::now() + patience;
        loop {
            if let Err(reason) = self.0.recv_timeout(until.saturating_duration_since(Instant::now())) {
                return reason == mpsc::RecvTimeoutError::Disconnected;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub bytes: u64,
    /// Zero if it is not known.
    pub total: u64,
    pub is_live: bool,
}

/// What all threads of a run share.
pub(crate) struct Shared {
    pub plan: Plan,
    pub settings: Settings,
    pub segments: Vec<Running>,
    /// By stage.
    gates: Vec<StageGate>,
    pub has_sinks: bool,
    /// The input trickles, so sinks show what they have at every tick.
    pub is_live: AtomicBool,
    /// A source waits to hear that its events are safe.
    pub owes_acks: AtomicBool,
    /// When an endless run was told to stop.
    pub stopping: OnceLock<Instant>,
    pub sleepers: Mutex<Vec<Weak<dyn Sleeper>>>,
    pub keepers: Mutex<Vec<Farewell>>,
    pub received: Arc<AtomicU64>,
    pub expected: AtomicU64,
    /// The lanes' positions at the last barrier.
    pub positions: Mutex<BTreeMap<String, u64>>,
    /// Where a followed source's positions are kept, and what it takes over from earlier runs.
    pub bookmarks: Option<Mutex<Bookmarks>>,
    pub stored: Mutex<Stored>,
    /// A barrier would have something to settle.
    pub is_unsettled: AtomicBool,
    /// The workers have ended, and the outputs are being committed.
    pub is_committing: AtomicBool,
    /// It is dropped last, which tells [`Remains`] that the rest is gone.
    endings: mpsc::Sender<(usize, Result<()>)>,
}

pub(crate) struct Running {
    pub intake: Intake,
    /// Whether reading has failed.
    pub cutting: Gate<bool>,
    pub ledger: Gate<Ledger>,
    pub halted: AtomicBool,
    /// What its last item asked for.
    pub pace: Mutex<Pace>,
}

enum StageGate {
    None,
    Operator(Box<Gate<Held>>),
    Sink(Box<Gate<SinkState>>),
}

/// Runs a plan to its end. `progress` is called at every tick.
pub fn run(mut plan: Plan, settings: Settings, progress: impl FnMut(Progress)) -> Report {
    if settings.pushdown {
        plan.push_down();
    }
    let (endings, ended) = mpsc::channel();
    let overseer = Arc::new(SinkOverseer::default());
    let shared = match Shared::new(plan, settings, endings, overseer.clone()) {
        Ok(shared) => Arc::new(shared),
        Err(error) => {
            return Report {
                ending: Err(error),
                stages: Vec::new(),
                rejected: 0,
                rejects: None,
                bytes: 0,
                remains: Remains(ended),
            };
        }
    };
    overseer.0.get_or_init(|| Arc::downgrade(&shared));
    let ending = start(&shared).and_then(|()| shared.watch(&ended, progress));
    shared.conclude(ending, Remains(ended))
}

/// The threads are not joined, because a source may be stuck in a read that no one needs any more.
fn start(shared: &Arc<Shared>) -> Result<()> {
    for segment in 0..shared.segments.len() {
        for thread in 0..=shared.settings.threads {
            let shared = shared.clone();
            let work = move || {
                let work = || {
                    if thread == 0 {
                        drive_source(&shared, segment)
                    } else {
                        Worker::new(&shared, segment).run()
                    }
                };
                if catch_unwind(AssertUnwindSafe(work)).is_err() {
                    shared.finish(
                        segment,
                        Err(Diagnostic::error("weir has hit a fault of its own")
                            .help("please report the message above")),
                    );
                }
            };
            std::thread::Builder::new()
                .stack_size(STACK)
                .spawn(work)
                .map_err(|error| Diagnostic::from(error).about("cannot start a thread"))?;
        }
    }
    Ok(())
}

impl Shared {
    fn new(
        plan: Plan,
        mut settings: Settings,
        endings: mpsc::Sender<(usize, Result<()>)>,
        overseer: Arc<SinkOverseer>,
    ) -> Result<Self> {
        let (bookmarks, mut stored) = Bookmarks::of(&plan, &settings)?.unzip();
        settings.restore = settings.restore.or(stored.as_mut().and_then(|stored| stored.checkpoint.take()));
        let was_killed = settings.was_killed || stored.as_ref().is_some_and(|stored| stored.was_killed);
        let opening =
            Opening { is_endless: plan.endless, was_killed, state: settings.state.clone(), run: overseer };
        let mut gates: Vec<_> = plan.stages.iter().map(|_| StageGate::None).collect();
        let mut saved: Vec<_> = settings.restore.iter().flat_map(|checkpoint| &checkpoint.states).collect();
        let must_fit = settings.restore.is_some() && settings.name.is_none();
        let mismatch = || Diagnostic::error("the checkpoint is of another pipeline");
        for node in plan.nodes() {
            let stage = &plan.stages[node.stage];
            gates[node.stage] = match &node.action {
                Action::Ordered(ordered) => {
                    let state = match saved.iter().position(|(key, _)| key == stage.state_key(&settings)) {
                        Some(index) if index == 0 || !must_fit => {
                            ordered.operator.restore(&saved.remove(index).1)?
                        }
                        _ if must_fit => return Err(mismatch()),
                        _ => ordered.operator.start(),
                    };
                    StageGate::Operator(Gate::new(Held { state, phase: Phase::Running }).into())
                }
                Action::Sink(sink) => StageGate::Sink(
                    Gate::new(SinkState::open(sink, opening.clone()).map_err(|error| error.at(stage.span))?)
                        .into(),
                ),
                _ => StageGate::None,
            };
        }
        if must_fit && !saved.is_empty() {
            return Err(mismatch());
        }
        for (text, _) in saved {
            let warning =
                format!("the state of `{text}` is dropped, because the pipeline no longer has that");
            (settings.reporter)(Diagnostic::warning(plan.secrets.mask(&warning)));
        }
        let running = plan.segments.iter().map(|segment| {
            let letters = DeadLetters::new(
                settings.rejects.as_deref(),
                settings.state.as_deref().filter(|_| !segment.facts.replayable || settings.name.is_some()),
                settings.name.clone(),
            )?;
            Ok(Running {
                intake: Intake::new(settings.chunk, 2 * settings.threads + 6),
                cutting: Gate::new(false),
                ledger: Gate::new(Ledger::new(plan.stages.len(), letters, settings.restore.as_ref())),
                halted: AtomicBool::new(false),
                pace: Mutex::new(Pace::Steady),
            })
        });
        Ok(Self {
            segments: running.collect::<Result<_>>()?,
            has_sinks: gates.iter().any(|gate| matches!(gate, StageGate::Sink(_))),
            gates,
            is_live: plan.segments[0].facts.endless.into(),
            owes_acks: false.into(),
            stopping: OnceLock::new(),
            sleepers: Mutex::default(),
            keepers: Mutex::default(),
            received: Arc::default(),
            expected: 0.into(),
            positions: Mutex::new(
                settings.restore.as_ref().map(|checkpoint| checkpoint.positions.clone()).unwrap_or_default(),
            ),
            bookmarks: bookmarks.map(Mutex::new),
            stored: Mutex::new(stored.unwrap_or_default()),
            is_unsettled: false.into(),
            is_committing: false.into(),
            endings,
            plan,
            settings,
        })
    }

    pub fn operator(&self, stage: usize) -> &Gate<Held> {
        let StageGate::Operator(gate) = &self.gates[stage] else {
            unreachable!("every ordered operator has a gate")
        };
        gate
    }

    pub fn sink(&self, stage: usize) -> &Gate<SinkState> {
        let StageGate::Sink(gate) = &self.gates[stage] else { unreachable!("every sink has a gate") };
        gate
    }

    pub fn warn(&self, warning: Diagnostic) {
        (self.settings.reporter)(warning);
    }

    pub fn is_halted(&self) -> bool {
        self.segments.iter().all(|running| running.halted.load(Acquire))
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get().is_some() || self.is_halted()
    }

    /// Does nothing unless the run is stopping.
    pub fn wake_sleepers(&self) {
        let due = self.is_stopping().then(|| std::mem::take(&mut *self.sleepers.lock()));
        due.iter().flatten().filter_map(Weak::upgrade).for_each(|sleeper| sleeper.wake());
    }

    pub fn keeps_checkpoints(&self) -> bool {
        self.settings.checkpoints.is_some() || self.bookmarks.is_some()
    }

    fn is_stateless(&self) -> bool {
        self.gates.iter().all(|gate| !matches!(gate, StageGate::Operator(_)))
    }

    fn pace(&self) -> Pace {
        let is_pressed = !self.plan.endless
            || (self.wants_barriers() && self.is_unsettled.load(Relaxed))
            || self.settings.interrupt.load(Relaxed)
            || self.segments.iter().any(|running| running.halted.load(Acquire));
        let least = if is_pressed { Pace::Steady } else { Pace::Asleep };
        self.segments.iter().map(|running| *running.pace.lock()).fold(least, Pace::max)
    }

    /// Whether the run settles what it has done as it goes, rather than at its end.
    pub fn wants_barriers(&self) -> bool {
        self.plan.endless
            && self.segments.len() == 1
            && (self.keeps_checkpoints() || (self.owes_acks.load(Relaxed) && self.is_stateless()))
    }

    /// Ends a segment's input in good order. A last barrier keeps the stored state level with what is acknowledged.
    pub fn end_input(&self, segment: usize) {
        self.segments[segment].intake.close(self.wants_barriers().then_some(Work::Barrier));
    }

    /// Stops the source of the segment that `stage` is in.
    pub fn stop_input(&self, stage: usize) {
        let segment = self.plan.segments.iter().rposition(|segment| segment.stage <= stage).unwrap_or(0);
        self.segments[segment].intake.abandon();
    }

    pub fn finish(&self, segment: usize, outcome: Result<()>) {
        self.halt(segment);
        // No one listens once the run has ended for another reason.
        _ = self.endings.send((segment, outcome));
    }

    fn halt(&self, segment: usize) {
        self.segments[segment].halted.store(true, Release);
        self.segments[segment].intake.abandon();
        self.wake_sleepers();
    }

    /// Keeps time until every segment has ended.
    fn watch(
        &self,
        ended: &mpsc::Receiver<(usize, Result<()>)>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Ending> {
        let (mut left, mut trickle) = (self.segments.len(), Trickle::default());
        let mut ticks = (0..TICKS_PER_CHECKPOINT).cycle();
        loop {
            if let Ok((segment, outcome)) = ended.recv_timeout(self.settings.tick) {
                outcome?;
                self.plan.segments[segment].bridge.iter().for_each(|bridge| bridge.close());
                left -= 1;
            } else {
                self.settings.probe.iter().for_each(|probe| probe.doze(self.settings.tick, || self.pace()));
            }
            // This comes before the end, because the signal may be what ended the program that feeds the pipe.
            if self.settings.interrupt.load(Relaxed) {
                if !self.plan.endless {
                    return Ok(Ending::Interrupted);
                }
                let since = self.stopping.get_or_init(Instant::now);
                self.wake_sleepers();
                if !self.plan.segments[0].source.drains() || since.elapsed() > DRAINING {
                    self.end_input(0);
                }
                if left > 0 && self.settings.stop_within.is_some_and(|limit| since.elapsed() > limit) {
                    return Err(Diagnostic::error("stopped before all was delivered: time ran out"));
                }
            }
            if left == 0 {
                return Ok(Ending::Complete);
            }
            let is_due = ticks.next() == Some(0) && self.is_unsettled.load(Relaxed);
            let is_barrier = self.wants_barriers() && (is_due || self.is_stateless());
            let tick = |running: &Running| {
                running.intake.tick(if is_barrier { Work::Barrier } else { Work::Tick }, self.settings.tick)
            };
            let (is_idle, bytes) =
                (self.segments.iter().map(tick).collect::<Vec<_>>()[0], self.received.load(Relaxed));
            let is_live = self.plan.segments[0].facts.may_trickle
                && trickle.observe(bytes, is_idle, self.settings.tick);
            let was_live = self.is_live.fetch_or(is_live, Relaxed);
            progress(Progress { bytes, total: self.expected.load(Relaxed), is_live: is_live || was_live });
        }
    }

    /// Commits the outputs and answers the source if all went well, and otherwise undoes what it can.
    fn conclude(&self, mut ending: Result<Ending>, remains: Remains) -> Report {
        (0..self.segments.len()).for_each(|segment| self.halt(segment));
        let mut ledgers: Vec<_> = self.segments.iter().filter_map(|running| running.ledger.seize()).collect();
        let mut tallies = vec![Tally::default(); self.plan.stages.len()];
        for ledger in &mut ledgers {
            tallies.iter_mut().zip(&ledger.tallies).for_each(|(total, tally)| *total += *tally);
            ledger.show_warnings(true, self);
        }
        let rejected: u64 = ledgers.iter().map(|ledger| ledger.letters.count).sum();
        let written: u64 = self
            .plan
            .stages
            .iter()
            .zip(&tallies)
            .filter(|(stage, _)| stage.role == Role::Writes)
            .map(|(_, tally)| tally.sent)
            .sum();
        let read = tallies[self.plan.segments[0].stage];
        if matches!(ending, Ok(Ending::Complete)) {
            self.plan
                .watches
                .iter()
                .filter_map(|watch| watch.take_warning(true))
                .for_each(|warning| self.warn(warning));
            let is_service = self.plan.endless && self.settings.name.is_some();
            if !is_service && rejected > 0 && (read.sent == 0 || (rejected >= read.received && written == 0))
            {
                let error = Diagnostic::error(ALL_REJECTED);
                ending = Err(if read.sent == 0 {
                    error.help("if the input is in another format, name it with `read FORMAT`")
                } else {
                    error
                });
            } else if let Err(error) = ledgers.iter_mut().try_for_each(|ledger| ledger.letters.sync()) {
                ending = Err(error);
            }
        }
        for node in self.plan.nodes() {
            let Action::Sink(plan) = &node.action else { continue };
            let (stage, gate) = (&self.plan.stages[node.stage], self.sink(node.stage));
            match (gate.seize(), &ending) {
                (Some(mut sink), Ok(Ending::Complete)) => {
                    self.is_committing.store(true, Relaxed);
                    ending = sink.commit().map(|()| Ending::Complete).map_err(|error| error.at(stage.span))
                }
                (Some(mut sink), _) => sink.abandon(plan, self),
                (None, _) => ending = ending.and(Ok(Ending::Interrupted)),
            }
        }
        let is_complete = matches!(ending, Ok(Ending::Complete));
        let closed = ledgers.iter_mut().try_for_each(|ledger| ledger.close(is_complete, self));
        let closed = closed.and(
            self.bookmarks.iter().filter(|_| is_complete).try_for_each(|bookmarks| bookmarks.lock().close()),
        );
        self.bookmarks.iter().for_each(|bookmarks| bookmarks.lock().unlock());
        ending = ending.and_then(|ending| closed.map(|()| ending));
        let stages = self.plan.stages.iter().zip(tallies).map(|(stage, tally)| {
            tally.explain(&self.plan.secrets.mask(&stage.text), stage.role, is_complete)
        });
        let rejects = ledgers.iter().find_map(|ledger| ledger.letters.path()).map(PathBuf::from);
        Report {
            ending,
            stages: stages.collect(),
            rejected,
            rejects,
            bytes: self.received.load(Relaxed),
            remains,
        }
    }
}

/// Tells a pipe that only trickles from one that is being filled as fast as it can be.
#[derive(Default)]
struct Trickle {
    /// When the workers began to wait, and how many bytes had come by then.
    quiet: Option<(Instant, u64)>,
}

impl Trickle {
    const LITTLE: u64 = 256 << 10;

    /// A pipe that has given much gets longer to recover from a stall. Silence before the first byte never counts.
    fn observe(&mut self, bytes: u64, is_idle: bool, tick: Duration) -> bool {
        self.quiet.take_if(|(_, before)| !is_idle || bytes - *before >= Self::LITTLE);
        let patience = tick * if bytes < Self::LITTLE { 9 } else { 100 };
        bytes > 0 && self.quiet.get_or_insert((Instant::now(), bytes)).0.elapsed() >= patience
    }
}
