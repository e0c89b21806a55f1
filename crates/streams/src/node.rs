//! A stage inside a block. Like an operator it is a plan, with its state kept apart: one for each key or window.

use weir_api::{Assignment, Context, Demand, Drain, Event, Events, Pulse, Result, State};

use crate::blocks::by::Keyed;
use crate::clock::{Clock, Micros, Timing, UNKNOWN};

pub trait Node: Send + Sync {
    fn traits(&self) -> Traits;

    fn needs(&mut self, downstream: Demand) -> Demand;

    /// Takes a clock for each operator in it that goes by time. It may be called again, for another list.
    fn enrol(&mut self, _timings: &mut Vec<Timing>) {}

    /// Lists the clocks of the windows that can be closed by time alone when the input ends. Returns whether those
    /// behind it can too, which is not so if it gives something only then.
    fn list_windows(&self, _clocks: &mut Vec<usize>) -> bool {
        let traits = self.traits();
        !traits.absorbs && !traits.needs_end
    }

    /// Takes the keys if it can group by them itself, with the same results as a copy for each key.
    fn take_keys(&mut self, _keys: &mut Vec<Assignment>) {}

    /// Gives up its first stage, if that takes the keys.
    fn split_keyed(&mut self, _keys: &mut Vec<Assignment>) -> Option<Box<dyn Node>> {
        None
    }

    /// It is about to be given the events of one key only.
    fn unkeyed(self: Box<Self>) -> Box<dyn Node>;

    fn start(&self) -> Box<State>;

    fn save(&self, state: &mut State) -> Result<Vec<u8>>;

    fn restore(&self, saved: &[u8]) -> Result<Box<State>>;

    /// About how many bytes a state takes.
    fn size(&self, _state: &mut State) -> usize {
        64
    }

    /// What the outermost node can work out on every core, for its [`push`](Self::push).
    fn prepare<'a>(&'a self, _events: &[Event<'a>], _cx: &'a Context) -> Option<Prepared> {
        None
    }

    /// Replaces `events` with the output. It sets the alarm of each clock that it has used.
    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()>;

    /// Adds to `out`, which is empty, and sets all of its alarms. For [`Occasion::End`] and [`Occasion::Tick`],
    /// [`Drain::More`] says that it still holds something that must not be forgotten.
    fn wake<'a>(
        &'a self,
        _state: &mut State,
        _occasion: Occasion,
        _out: &mut Events<'a>,
        _run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        Ok(Drain::Finished)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A clock has passed its alarm.
    Alarm,
    /// The wall clock has moved.
    Tick,
    End,
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// Something in it gives nothing until its input ends.
    pub needs_end: bool,
    /// All of it gives nothing until then.
    pub is_silent: bool,
    pub absorbs: bool,
    /// It has a way to a sink.
    pub routes: bool,
    /// It has an operator that may go by the wall clock.
    pub ticks: bool,
    /// How long it may take to give a result for an event, if it is a window of time.
    pub period: Micros,
}

impl Traits {
    pub fn beside(self, other: Self) -> Self {
        Self {
            needs_end: self.needs_end || other.needs_end,
            is_silent: self.is_silent && other.is_silent,
            absorbs: self.absorbs || other.absorbs,
            routes: self.routes || other.routes,
            ticks: self.ticks || other.ticks,
            period: self.period.max(other.period),
        }
    }

    pub fn then(self, next: Self) -> Self {
        Self { is_silent: self.is_silent || (next.is_silent && !self.routes), ..self.beside(next) }
    }
}

pub enum Prepared {
    Times(Vec<Option<Micros>>),
    Keys(weir_api::state::Strings, Vec<u32>),
}

/// What time may set off. A `by` goes through its keys' alarms one by one, earliest first, so that no key's results
/// move a later clock past those that another key has still to give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Free,
    /// Nothing: a key is being given an event or a tick.
    Held,
    /// What is due on this clock before this time.
    Until(usize, Micros),
}

/// What the nodes share during one call.
pub struct Run<'a, 'r> {
    pub cx: &'a Context,
    pub clocks: &'r mut [Clock],
    pub timings: &'a [Timing],
    pub pulse: Pulse,
    pub wall: Micros,
    pub prepared: Option<Prepared>,
    pub pace: Pace,
    /// Each `by` around the node, with the packed values of the key that has its turn.
    pub keys: Vec<(&'a Keyed, &'a [u8])>,
    /// Events on their way to a sink. They pass by the rest of their block.
    pub routed: Events<'a>,
}

impl Run<'_, '_> {
    /// The time up to which a clock's alarms have their turn.
    #[inline]
    pub fn reach(&self, clock: usize) -> Micros {
        match self.pace {
            Pace::Free => self.clocks[clock].mark,
            Pace::Until(own, time) if own == clock => time,
            _ => UNKNOWN,
        }
    }

    #[inline]
    pub fn observe(&mut self, clock: usize, time: Micros, event: &Event) -> Micros {
        self.clocks[clock].observe(time, event, self.timings[clock], &self.pulse, self.wall)
    }
}

pub fn typed<S: 'static>(state: &mut State) -> &mut S {
    state.downcast_mut().expect("a state goes only to the node that made it")
}

pub fn more_if(holds: bool) -> Drain {
    if holds { Drain::More } else { Drain::Finished }
}

/// Replaces the events with what `handle` adds for each, which it gets with its index. What comes of an event
/// takes its place among the branches of an `if`.
#[inline]
pub fn each<'a>(
    events: &mut Events<'a>,
    mut handle: impl FnMut(usize, Event<'a>, &mut Events<'a>) -> Result<()>,
) -> Result<()> {
    let mut handle = |index, event: Event<'a>, out: &mut Events<'a>| {
        let start = out.len();
        handle(index, event, out)?;
        out[start..].iter_mut().for_each(|made| made.order = event.order);
        Ok(())
    };
    match events[..] {
        [only] => {
            events.clear();
            handle(0, only, events)
        }
        _ => std::mem::take(events)
            .into_iter()
            .enumerate()
            .try_for_each(|(index, event)| handle(index, event, events)),
    }
}
