//! One batch's way through the nodes of a plan.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use weir_api::{
    Context, Diagnostic, Drain, Events, Expr, Flow, Rejection, Result, State, Time, Turn, Warning,
};

use crate::costs::Lap;
use crate::counts::Tally;
use crate::gate::Ticket;
use crate::plan::{Action, Node, Ordered};
use crate::probe::Pace;
use crate::run::Shared;
use crate::sink::Scratch;

/// What an item is, apart from its events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Data,
    Tick(Time),
    /// Also a tick.
    Barrier(Time),
    End,
}

/// An ordered operator's state, behind its gate.
pub struct Held {
    pub state: Box<State>,
    pub phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// It stopped before its input ended.
    Done,
    Finished,
    Failed,
}

/// What the ledger must know about one item.
#[derive(Default)]
pub struct Outcome {
    pub tallies: Vec<(usize, Tally)>,
    pub laps: Vec<Lap>,
    pub rejections: Vec<(usize, Rejection)>,
    pub warnings: Vec<Warning>,
    pub failure: Option<Diagnostic>,
    /// At a barrier: each ordered operator's name and state.
    pub states: Vec<(String, Vec<u8>)>,
    /// At a barrier: sinks hold events from this moment on, which are not safe yet.
    pub held_since: Option<Instant>,
    /// What the stages' timers need.
    pub pace: Pace,
    /// A timer has given events, so the stored state is out of date.
    pub has_rung: bool,
    /// A stage still has work to do before the run may end.
    pub unfinished: bool,
    /// An operator has taken all the input that anything wants.
    pub stopped: bool,
    /// A sink still has somewhere to write.
    pub is_wanted: bool,
}

pub struct Pass<'a> {
    pub shared: &'a Shared,
    pub ticket: Ticket<'a>,
    pub moment: Moment,
    pub cx: &'a Context,
    pub scratch: &'a mut Scratch,
    /// The batch, where the bytes are not read as events.
    pub raw: &'a [u8],
    /// How many bytes the sink at hand has printed of it.
    pub printed: usize,
    /// Whether taps may look at its events.
    pub is_shown: bool,
    pub outcome: Outcome,
}

/// The order tag of events that an operator gives of its own accord. They rejoin after all others.
const LAST: u32 = u32::MAX;

impl<'a> Pass<'a> {
    pub fn new(
        shared: &'a Shared,
        ticket: Ticket<'a>,
        moment: Moment,
        cx: &'a Context,
        scratch: &'a mut Scratch,
    ) -> Self {
        let is_shown = shared.settings.probe.as_ref().is_some_and(|probe| probe.has_ready_tap());
        Self {
            shared,
            ticket,
            moment,
            cx,
            scratch,
            raw: &[],
            printed: 0,
            is_shown,
            outcome: Outcome::default(),
        }
    }

    pub fn count_reading(&mut self, stage: usize, events: usize) {
        let rejected = self.cx.notes.borrow().rejections.len();
        self.count(stage, events + rejected, events);
    }

    /// Also takes over what the stage has noted.
    fn count(&mut self, stage: usize, received: usize, sent: usize) {
        let notes = &mut *self.cx.notes.borrow_mut();
        let tally =
            Tally { received: received as u64, sent: sent as u64, rejected: notes.rejections.len() as u64 };
        self.outcome.tallies.push((stage, tally));
        self.outcome.rejections.extend(notes.rejections.drain(..).map(|rejection| (stage, rejection)));
        self.outcome.warnings.append(&mut notes.warnings);
    }

    /// `None` unless a probe wants to know how long stages take.
    pub fn begin_lap(&self) -> Option<Instant> {
        self.shared.settings.probe.is_some().then(Instant::now)
    }

    /// Follows the count of its stage.
    pub fn end_lap(&mut self, began: Option<Instant>, bytes: usize) {
        if let Some((began, &(stage, tally))) = began.zip(self.outcome.tallies.last()) {
            let had_events = tally.received + tally.sent > 0;
            self.outcome.laps.push(Lap { stage, took: began.elapsed(), bytes, had_events });
        }
    }

    /// Lets the taps on a stage see these events.
    pub fn show(&self, stage: usize, events: &Events) {
        self.shared.settings.probe.iter().for_each(|probe| probe.show(stage, events, self.is_shown));
    }

    pub fn fail(&mut self, error: Diagnostic, stage: usize) {
        self.outcome.failure.get_or_insert_with(|| error.at(self.shared.plan.stages[stage].span));
    }

    /// `ending` says that no events follow these. Returns the same of the output, or `None` if the run is over.
    pub fn nodes(&mut self, nodes: &'a [Node], events: &mut Events<'a>, mut ending: bool) -> Option<bool> {
        for node in nodes {
            let (received, is_end) = (events.len(), matches!(node.action, Action::Sink(_) | Action::Discard));
            if is_end {
                self.show(node.stage, events);
            }
            let (began, probe) = (self.begin_lap(), self.shared.settings.probe.as_ref());
            let _stay = probe.zip(began).map(|(probe, began)| probe.enter(node.stage, began));
            let sent = match &node.action {
                Action::Transform(transform) => {
                    transform.apply(events, self.cx);
                    events.len()
                }
                Action::Ordered(ordered) => {
                    ending = self.ordered(node.stage, ordered, events, ending)?;
                    events.len()
                }
                Action::Branch { condition, then, otherwise } => {
                    ending = self.branch(condition, [then, otherwise], events, ending)?;
                    received
                }
                Action::Fork(nodes) => {
                    self.nodes(nodes, &mut events.clone(), ending)?;
                    received
                }
                Action::Discard => {
                    events.clear();
                    self.outcome.is_wanted |= !self.shared.has_sinks;
                    0
                }
                Action::Sink(sink) => self.sink(node.stage, sink, events, ending)?,
            };
            self.count(node.stage, received, sent);
            let printed = std::mem::take(&mut self.printed);
            self.end_lap(began, printed);
            self.show(node.stage, events);
        }
        Some(ending)
    }

    fn branch(
        &mut self,
        condition: &'a Expr,
        branches: [&'a [Node]; 2],
        events: &mut Events<'a>,
        ending: bool,
    ) -> Option<bool> {
        let (mut orders, mut parts) = (Vec::with_capacity(events.len()), [Vec::new(), Vec::new()]);
        for mut event in events.drain(..) {
            orders.push(std::mem::replace(&mut event.order, orders.len() as u32));
            parts[usize::from(!condition.test(&self.cx.env(&event)))].push(event);
        }
        // The second branch sees the end only when the first has given all it holds.
        let ending = branches
            .into_iter()
            .zip(&mut parts)
            .try_fold(ending, |ending, (nodes, part)| self.nodes(nodes, part, ending))?;
        let [mut first, mut second] = parts.map(|part| part.into_iter().peekable());
        while let Some(mut event) = first
            .next_if(|next| second.peek().is_none_or(|other| next.order <= other.order))
            .or_else(|| second.next())
        {
            event.order = orders.get(event.order as usize).copied().unwrap_or(LAST);
            events.push(event);
        }
        Some(ending)
    }

    fn ordered(
        &mut self,
        stage: usize,
        plan: &'a Ordered,
        events: &mut Events<'a>,
        ending: bool,
    ) -> Option<bool> {
        let (gate, ticket) = (self.shared.operator(stage), self.ticket);
        let mut inside = None;
        let flow = if events.is_empty() {
            Ok(Flow::Continue)
        } else {
            let slot = &mut inside;
            let turn = Turn::new(move || {
                let held = &mut **slot.insert(gate.enter(ticket)?);
                (held.phase == Phase::Running).then_some(&mut *held.state)
            });
            plan.operator.push(turn, events, self.cx)
        };
        let mut held = inside.or_else(|| gate.enter(ticket))?;
        let was_done = held.phase == Phase::Done;
        if held.phase != Phase::Running {
            events.clear();
        } else {
            held.phase = flow
                .and_then(|flow| self.advance(plan, &mut *held.state, flow, events, ending))
                .unwrap_or_else(|error| {
                    self.fail(error, stage);
                    events.clear();
                    Phase::Failed
                });
        }
        let is_stored = self.shared.keeps_checkpoints() && !plan.operator.facts().stateless;
        if matches!(self.moment, Moment::Barrier(_)) && is_stored {
            match plan.operator.save(&mut *held.state) {
                Ok(state) => self.outcome.states.push((
                    self.shared.plan.stages[stage].state_key(&self.shared.settings).to_owned(),
                    state,
                )),
                Err(error) => self.fail(error, stage),
            }
        }
        let phase = held.phase;
        drop(held);
        if phase == Phase::Done && plan.stops_input {
            self.stop(stage, events, was_done);
        }
        let has_ended = phase == Phase::Finished || (phase == Phase::Done && (ending || plan.may_end_early));
        self.outcome.unfinished |= !has_ended;
        Some(has_ended)
    }

    /// Gives an operator the tick or the end that comes with its batch.
    fn advance(
        &mut self,
        plan: &'a Ordered,
        state: &mut State,
        flow: Flow,
        events: &mut Events<'a>,
        ending: bool,
    ) -> Result<Phase> {
        let pushed = events.len();
        let phase = match (flow, self.moment) {
            (Flow::Done, _) => Phase::Done,
            _ if ending && plan.operator.facts().resumes && self.shared.will_resume() => Phase::Finished,
            _ if ending => match plan.operator.finish(state, events, self.cx)? {
                Drain::More => Phase::Running,
                Drain::Finished => Phase::Finished,
            },
            (_, Moment::Tick(now) | Moment::Barrier(now)) => {
                let now = self.shared.settings.clock.as_ref().map_or(now, |_| weir_api::time::now());
                if plan.operator.tick(state, now, events, self.cx) {
                    self.outcome.pace = Pace::Steady;
                }
                self.outcome.has_rung |= events.len() > pushed;
                Phase::Running
            }
            _ => Phase::Running,
        };
        events[pushed..].iter_mut().for_each(|event| event.order = LAST);
        Ok(phase)
    }

    /// Forgets what came of input beyond the last event wanted, which other workers may have run ahead into.
    fn stop(&mut self, stage: usize, events: &Events, was_done: bool) {
        let outcome = &mut self.outcome;
        if was_done {
            *outcome = Outcome::default();
            self.cx.notes.take();
        } else if let Some(end) =
            events.last().map_or(Some(0), |last| Some(last.origin.end).filter(|&end| end > 0))
        {
            for (rejecter, _) in
                outcome.rejections.extract_if(.., |(_, rejection)| rejection.origin.start >= end)
            {
                if let Some((_, tally)) = outcome.tallies.iter_mut().find(|(counted, _)| *counted == rejecter)
                {
                    (tally.received, tally.rejected) = (tally.received - 1, tally.rejected - 1);
                }
            }
        }
        (outcome.stopped, outcome.unfinished) = (true, false);
        self.shared.stop_input(stage);
    }

    pub fn is_live(&self) -> bool {
        self.shared.is_live.load(Relaxed)
    }
}
