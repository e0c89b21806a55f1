//! The state of a run: its queues, its gates, and whether it is stopping.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Instant;

use parking_lot::Mutex;
use weir_api::{Diagnostic, Result, Sleeper};

use crate::backoff::SinkOverseer;
use crate::flow::{Held, Phase};
use crate::follow::{Bookmarks, Stored};
use crate::gate::Gate;
use crate::input::{Farewell, Intake, Work};
use crate::ledger::Ledger;
use crate::plan::Action;
use crate::probe::Pace;
use crate::rejects::DeadLetters;
use crate::sink::{Opening, SinkState};
use crate::{Plan, Settings};

/// What all threads of a run share.
pub(crate) struct Shared {
    pub itself: Weak<Shared>,
    pub plan: Plan,
    pub settings: Settings,
    pub segments: Vec<Running>,
    /// By stage.
    gates: Vec<StageGate>,
    pub has_sinks: bool,
    has_state: bool,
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
    /// The bytes of the operators' states in the last checkpoint.
    pub state_size: AtomicU64,

    /// The workers have ended, and the outputs are being committed.
    pub is_committing: AtomicBool,
    /// It is dropped last, which tells [`super::Remains`] that the rest is gone.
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

impl Shared {
    pub(super) fn new(
        plan: Plan,
        mut settings: Settings,
        endings: mpsc::Sender<(usize, Result<()>)>,
        overseer: Arc<SinkOverseer>,
    ) -> Result<Self> {
        let (bookmarks, mut stored) = match &settings.shelf {
            Some(shelf) => (None, Some(shelf.lock().open(plan.source().following()))),
            None if settings.is_trial => (None, None),
            None => Bookmarks::of(&plan, &settings)?.unzip(),
        };
        settings.restore = settings.restore.or(stored.as_mut().and_then(|stored| stored.checkpoint.take()));
        let was_killed = settings.was_killed || stored.as_ref().is_some_and(|stored| stored.was_killed);
        let opening = Opening {
            // An endless run ends a member ten times a second.
            threads: if plan.endless { 0 } else { settings.threads.min(4) },
            is_endless: plan.endless,
            was_killed,
            state: settings.state.clone(),
            run: overseer,
        };
        let mut gates: Vec<_> = plan.stages.iter().map(|_| StageGate::None).collect();
        let mut saved: Vec<_> = settings.restore.iter().flat_map(|checkpoint| &checkpoint.states).collect();
        let must_fit = settings.restore.is_some() && settings.name.is_none();
        let mismatch = || Diagnostic::error("the checkpoint is of another pipeline");
        for node in plan.nodes() {
            let stage = &plan.stages[node.stage];
            gates[node.stage] = match &node.action {
                Action::Ordered(ordered) => {
                    let is_own = |key: &str| node.action.has_state() && key == stage.state_key(&settings);
                    let state = match saved.iter().position(|(key, _)| is_own(key)) {
                        Some(index) if index == 0 || !must_fit => {
                            ordered.operator.restore(&saved.remove(index).1)?
                        }
                        _ if must_fit && node.action.has_state() => return Err(mismatch()),
                        _ => ordered.operator.start(),
                    };
                    StageGate::Operator(Gate::new(Held { state, phase: Phase::Running }).into())
                }
                Action::Sink(sink) => StageGate::Sink(
                    Gate::new(
                        SinkState::open(node.stage, sink, opening.clone())
                            .map_err(|error| error.at(stage.span))?,
                    )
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
            let is_stored = !settings.is_trial && (!segment.facts.replayable || settings.name.is_some());
            let letters = DeadLetters::new(
                settings.rejects.as_deref(),
                settings.state.as_deref().filter(|_| is_stored),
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
            itself: Weak::new(),
            segments: running.collect::<Result<_>>()?,
            has_sinks: gates.iter().any(|gate| matches!(gate, StageGate::Sink(_))),
            has_state: plan.has_state(),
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
            state_size: 0.into(),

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
        self.settings.checkpoints.is_some() || self.settings.shelf.is_some() || self.bookmarks.is_some()
    }

    /// Whether a later run takes up the operators' states where this one is stopped.
    pub fn will_resume(&self) -> bool {
        self.stopping.get().is_some() && self.keeps_checkpoints() && self.wants_barriers()
    }

    pub(super) fn is_stateless(&self) -> bool {
        !self.has_state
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

    pub(super) fn halt(&self, segment: usize) {
        self.segments[segment].halted.store(true, Release);
        self.segments[segment].intake.abandon();
        self.wake_sleepers();
    }
}
