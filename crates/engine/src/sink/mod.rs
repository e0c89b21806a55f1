//! The drivers of sinks. Events are printed on every core, then written in order.

mod courier;
mod messages;
mod objects;
mod stream;

use std::ops::Range;

use messages::Outbox;
use objects::Objects;
pub use objects::Opening;
use weir_api::state::Strings;
use weir_api::{Destination, Diagnostic, Event, Events, Framing, Printed, Refused, Result, Setting, Target};

use crate::flow::{Moment, Pass};
use crate::plan::SinkPlan;
use crate::probe::Pace;
use crate::run::Shared;

/// How many events are printed at once.
const SLICE: usize = 2048;
/// How much a worker prints before it waits for its turn. One event may grow into very many.
const PRINTED_AHEAD: usize = 8 << 20;

/// A worker's buffers for printing.
#[derive(Default)]
pub struct Scratch(Vec<Printed>);

/// A sink's state, behind its gate.
pub struct SinkState {
    phase: Phase,
    objects: Objects,
    is_whole: bool,
    outbox: Outbox,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// Everything is written, but not yet committed.
    Sealed,
    /// Its reader has gone away, which is no failure.
    Closed,
    Failed,
}

/// Why writing stopped.
pub enum Halt {
    Closed,
    Failed(Diagnostic),
}

impl From<Diagnostic> for Halt {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error)
    }
}

impl SinkState {
    /// Opens an output whose name is fixed, so that a run that cannot write it fails before it reads.
    pub fn open(stage: usize, plan: &SinkPlan, opening: Opening) -> Result<Self> {
        let mut objects = Objects::new(opening);
        if let Target::Objects(destination) = &plan.target {
            objects.open_fixed(plan, destination)?;
        }
        if let Target::Messages(sink) = &plan.target {
            messages::open(&**sink, plan)?;
        }
        Ok(Self { phase: Phase::Open, objects, is_whole: plan.is_whole(), outbox: Outbox::new(stage) })
    }

    /// Makes the output final. Every sink of the run has been sealed.
    pub fn commit(&mut self) -> Result<()> {
        match self.objects.commit() {
            Err(Halt::Failed(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Undoes what is not published. What is published gets the rest of its records first.
    pub fn abandon(&mut self, plan: &SinkPlan, shared: &Shared) {
        if self.phase == Phase::Open && shared.is_live.load(std::sync::atomic::Ordering::Relaxed) {
            // The run has already failed, and its first error is the one to report.
            let sealed = if self.is_whole { self.objects.seal(shared) } else { Ok(()) };
            _ = sealed.and_then(|()| self.objects.publish(false, shared));
            if let Target::Messages(sink) = &plan.target {
                _ = self.outbox.clerk(plan, &**sink, shared).finish();
            }
        }
        self.objects.undo();
    }
}

impl<'a> Pass<'a> {
    /// Takes all the events, and returns how many were written. `None` if the run is over.
    pub fn sink(
        &mut self,
        stage: usize,
        plan: &'a SinkPlan,
        events: &mut Events<'a>,
        ending: bool,
    ) -> Option<usize> {
        let (names, terminal) = match &plan.target {
            Target::Objects(destination) => {
                (self.names(destination, events), plan.codec.is_none() && destination.saver.is_terminal())
            }
            Target::Messages(_) => (None, false),
        };
        let (cx, setting) = (self.cx, Setting { colour: terminal && self.shared.settings.colour });
        let print = |slice: &[Event<'a>], printed: &mut Printed| {
            printed.clear();
            printed.bytes.shrink_to(PRINTED_AHEAD);
            plan.writer.iter().for_each(|writer| writer.print(slice, &setting, printed, cx));
            if let Target::Messages(sink) = &plan.target
                && sink.framing() == Framing::Events
            {
                for event in slice {
                    let outcome = sink.label(&cx.env(event), &mut printed.labels);
                    printed.labels.end_event(outcome);
                }
            }
        };
        let mut buffers = std::mem::take(&mut self.scratch.0);
        let (mut ahead, mut size) = (0, 0);
        for slice in events.chunks(SLICE) {
            buffers.resize_with(buffers.len().max(ahead + 1), Printed::default);
            print(slice, &mut buffers[ahead]);
            (size, ahead) = (size + buffers[ahead].bytes.len(), ahead + 1);
            if size > PRINTED_AHEAD {
                break;
            }
        }

        let mut state = self.shared.sink(stage).enter(self.ticket)?;
        if terminal && !(events.is_empty() && self.raw.is_empty()) {
            (self.shared.settings.yield_terminal)();
        }
        let (mut written, mut bytes) = (0, self.raw.len());
        let mut write = |state: &mut SinkState| {
            for (index, slice) in events.chunks(SLICE).enumerate() {
                let printed = &mut buffers[if index < ahead { index } else { 0 }];
                if index >= ahead {
                    print(slice, printed);
                }
                bytes += printed.bytes.len();
                let mut refused = Refused::new();
                match &plan.target {
                    Target::Messages(sink) => {
                        refused = state.outbox.clerk(plan, &**sink, self.shared).add(printed)?
                    }
                    Target::Objects(destination) => {
                        for (name, records) in runs(destination, names.as_ref(), index * SLICE, slice.len()) {
                            refused.extend(state.objects.add(
                                plan,
                                destination,
                                name,
                                printed,
                                records,
                                self.shared,
                            )?);
                        }
                        written += slice.len() - refused.len();
                    }
                }
                refused.into_iter().for_each(|(record, reason)| cx.reject_event(&slice[record], reason));
            }
            self.keep_up(state, plan, ending)
        };
        if state.phase == Phase::Open {
            match write(&mut state) {
                Ok(()) => {}
                Err(Halt::Closed) => state.phase = Phase::Closed,
                Err(Halt::Failed(error)) => {
                    state.phase = Phase::Failed;
                    self.fail(error, stage);
                }
            }
        }
        written += std::mem::take(&mut state.outbox.sent);
        cx.notes.borrow_mut().rejections.append(&mut state.outbox.rejections);
        self.outcome.is_wanted |= state.phase != Phase::Closed;
        self.outcome.unfinished |= matches!(state.phase, Phase::Open | Phase::Failed);
        if state.is_whole && matches!(self.moment, Moment::Barrier(_)) {
            self.outcome.held_since = self.outcome.held_since.into_iter().chain(state.objects.oldest()).min();
        }
        if state.outbox.has_timer() || state.objects.has_timer(plan) {
            self.outcome.pace = self.outcome.pace.max(Pace::Dozing);
        }
        drop(state);
        (self.scratch.0, self.printed) = (buffers, bytes);
        events.clear();
        Some(written)
    }

    /// Does what the item asks for apart from its events.
    fn keep_up(&self, state: &mut SinkState, plan: &SinkPlan, ending: bool) -> Result<(), Halt> {
        if let Target::Messages(sink) = &plan.target {
            let mut clerk = state.outbox.clerk(plan, &**sink, self.shared);
            clerk.look()?;
            clerk.add_raw(self.raw)?;
            if ending {
                clerk.finish()?;
            } else if matches!(self.moment, Moment::Barrier(_)) || clerk.is_due() {
                clerk.flush()?;
            }
        }
        let objects = &mut state.objects;
        objects.add_raw(plan, self.raw, self.shared)?;
        if ending {
            objects.seal(self.shared)?;
            state.phase = Phase::Sealed;
        } else if let (Moment::Tick(_) | Moment::Barrier(_), Target::Objects(destination)) =
            (self.moment, &plan.target)
        {
            objects.retire_old(destination, self.shared)?;
            if self.is_live() && !state.is_whole {
                objects.publish(matches!(self.moment, Moment::Barrier(_)), self.shared)?;
            }
        }
        Ok(())
    }

    /// Each event's output, if the events choose it. One that names none is rejected.
    fn names(&self, destination: &'a Destination, events: &mut Events<'a>) -> Option<Strings> {
        if destination.name.as_fixed().is_some() {
            return None;
        }
        let (mut names, mut name) = (Strings::with_capacity(events.len()), String::new());
        events.retain(|event| {
            name.clear();
            let filled = destination.name.fill_path(&self.cx.env(event), &mut name);
            match &filled {
                Ok(()) => names.push(name.as_bytes()),
                Err(reason) => self.cx.reject_event(event, reason),
            }
            filled.is_ok()
        });
        Some(names)
    }
}

/// Groups `count` events from `first` on into runs that go to the same output.
fn runs<'n>(
    destination: &'n Destination,
    names: Option<&'n Strings>,
    first: usize,
    count: usize,
) -> impl Iterator<Item = (&'n str, Range<usize>)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (name, end) = match names {
            _ if start == count => return None,
            None => (destination.name.as_fixed()?, count),
            Some(names) => {
                let name = names.get(first + start);
                (
                    std::str::from_utf8(name).ok()?,
                    (start + 1..count).find(|&next| names.get(first + next) != name).unwrap_or(count),
                )
            }
        };
        Some((name, std::mem::replace(&mut start, end)..end))
    })
}
