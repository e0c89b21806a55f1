//! Operators: an immutable plan that all workers share, with whatever changes kept apart as state.

use std::any::Any;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Assignment, Context, Diagnostic, Event, Events, Expr, Fields, Result, Time};

/// What the rest of the pipeline wants from a stage. It may only save work, never change a result.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub fields: Fields,
    /// Only this many of the first events are used.
    pub limit: Option<u64>,
    /// No stage looks at the events' schema, unless an expression does.
    pub ignores_schema: bool,
    /// A later stage may reject an event for its time or key.
    pub may_reject: bool,
}

impl Demand {
    pub fn every(fields: Fields) -> Self {
        Self { fields, ..Self::default() }
    }

    /// For a stage that holds events. They lose their place in the input, so a dead letter has only what was held.
    pub fn held(self) -> Self {
        if self.may_reject { Self { fields: Fields::All, ..self } } else { self }
    }

    /// The demand of a stage that also reads `fields`, and may leave events out.
    pub fn filtered<'f>(self, fields: impl IntoIterator<Item = &'f Fields>) -> Self {
        Self { limit: None, ..self.reading(fields) }
    }

    /// The demand of a stage that also reads `fields`, and gives one event for each that it gets.
    pub fn reading<'f>(mut self, fields: impl IntoIterator<Item = &'f Fields>) -> Self {
        fields.into_iter().for_each(|fields| self.fields.merge(fields));
        self
    }
}

/// An operator with no state. It runs on every core.
pub trait Transform: Send + Sync + 'static {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context);

    /// What this stage needs, given what comes after it.
    fn needs(&self, _downstream: Demand) -> Demand {
        Demand::default()
    }

    /// The condition, if all it does is keep the events that meet one.
    fn condition(&self) -> Option<&Expr> {
        None
    }
}

/// What the planner knows about an [`Operator`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// It gives nothing until its input ends.
    pub needs_end: bool,
    /// Its output ends even if its input does not.
    pub ends_early: bool,
    /// Its input goes into its results, rather than being passed on or filtered.
    pub absorbs: bool,
    /// Its state is stored whatever the source. A run that is stopped leaves it there, unfinished, for the next.
    pub resumes: bool,
    /// It holds nothing between batches that a checkpoint stores or an acknowledgement waits for.
    pub stateless: bool,
    /// It never takes its turn, and so runs on every core.
    pub parallel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// It wants no more input and has no more output.
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drain {
    More,
    Finished,
}

impl Drain {
    /// Fills one batch of the right size for [`Operator::finish`], until `next` gives no more.
    pub fn batch<'a>(
        out: &mut Events<'a>,
        cx: &'a Context,
        mut next: impl FnMut() -> Result<Option<Event<'a>>>,
    ) -> Result<Self> {
        let allowed = cx.arena.allocated_bytes() + (4 << 20);
        while out.len() < 1024 && cx.arena.allocated_bytes() <= allowed {
            let Some(event) = next()? else { return Ok(Self::Finished) };
            out.push(event);
        }
        Ok(Self::More)
    }
}

/// An operator whose state sees the batches in input order.
pub trait Operator: Send + Sync + 'static {
    /// Checkpoints hold it, so a change to its fields needs a new checkpoint version.
    type State: Default + Serialize + DeserializeOwned + Send;

    fn facts(&self) -> Facts {
        Facts::default()
    }

    /// Replaces `events` with the output. What it does before taking its turn runs on every core.
    fn push<'a>(&'a self, turn: Turn<Self::State>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow>;

    /// Called about ten times a second until the input ends. Returns whether it has a timer running. If not,
    /// the next call may wait for more input.
    fn tick<'a>(
        &'a self,
        _state: &mut Self::State,
        _now: Time,
        _out: &mut Events<'a>,
        _cx: &'a Context,
    ) -> bool {
        false
    }

    /// Called when the input has ended, again and again until it is finished.
    fn finish<'a>(
        &'a self,
        _state: &mut Self::State,
        _out: &mut Events<'a>,
        _cx: &'a Context,
    ) -> Result<Drain> {
        Ok(Drain::Finished)
    }

    /// Takes the keys of a `by` around it, if it can group by them itself. Called before the run.
    fn take_keys(&mut self, _keys: &mut Vec<Assignment>) {}

    /// About how many bytes a state takes, if it knows.
    fn size(&self, _state: &Self::State) -> Option<usize> {
        None
    }

    /// What this stage needs, given what comes after it. Called once, before the run.
    fn needs(&mut self, _downstream: Demand) -> Demand {
        Demand::default()
    }
}

/// An operator's state, of a type that only the operator knows.
pub type State = dyn Any + Send;

/// The right to an operator's state, once all earlier batches have had it.
pub struct Turn<'t, S> {
    wait: Box<dyn FnOnce() -> Option<&'t mut State> + 't>,
    state: PhantomData<S>,
}

impl<'t> Turn<'t, ()> {
    /// `wait` gives `None` if the operator is to see no more input.
    pub fn new(wait: impl FnOnce() -> Option<&'t mut State> + 't) -> Self {
        Self { wait: Box::new(wait), state: PhantomData }
    }

    /// For the operator, which knows what its state is.
    pub fn of<S>(self) -> Turn<'t, S> {
        Turn { wait: self.wait, state: PhantomData }
    }
}

impl<'t, S: 'static> Turn<'t, S> {
    /// Waits for the earlier batches. Pass the error on; the engine knows why it refused.
    pub fn take(self) -> Result<&'t mut S> {
        (self.wait)().map(typed).ok_or_else(|| Diagnostic::error("the operator has stopped"))
    }
}

fn typed<S: 'static>(state: &mut State) -> &mut S {
    state.downcast_mut().expect("a state goes only to the operator that made it")
}

/// An [`Operator`] as the engine holds it.
pub trait AnyOperator: Any + Send + Sync {
    fn take_keys(&mut self, _keys: &mut Vec<Assignment>) {}
    fn size(&self, _state: &mut State) -> Option<usize> {
        None
    }
    fn facts(&self) -> Facts;
    fn needs(&mut self, downstream: Demand) -> Demand;
    fn start(&self) -> Box<State>;
    fn save(&self, state: &mut State) -> Result<Vec<u8>>;
    fn restore(&self, saved: &[u8]) -> Result<Box<State>>;
    fn push<'a>(&'a self, turn: Turn<()>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow>;
    fn tick<'a>(&'a self, state: &mut State, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool;
    fn finish<'a>(&'a self, state: &mut State, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain>;
}

impl<O: Operator> AnyOperator for O {
    fn take_keys(&mut self, keys: &mut Vec<Assignment>) {
        Operator::take_keys(self, keys)
    }

    fn size(&self, state: &mut State) -> Option<usize> {
        Operator::size(self, typed(state))
    }

    fn facts(&self) -> Facts {
        Operator::facts(self)
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        Operator::needs(self, downstream)
    }

    fn start(&self) -> Box<State> {
        Box::<O::State>::default()
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        crate::state::save(typed::<O::State>(state))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        Ok(Box::new(crate::state::restore::<O::State>(saved)?))
    }

    fn push<'a>(&'a self, turn: Turn<()>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        Operator::push(self, turn.of(), events, cx)
    }

    fn tick<'a>(&'a self, state: &mut State, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool {
        Operator::tick(self, typed(state), now, out, cx)
    }

    fn finish<'a>(&'a self, state: &mut State, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        Operator::finish(self, typed(state), out, cx)
    }
}
