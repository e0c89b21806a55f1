//! Aggregates: functions of a whole group in `summarize`, and of a list anywhere else.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Aggregation, Arena, Argument, Callable, Given, Lambda, Result, Span, Stop, Term, Value, callable, state,
};

pub struct AggregateDef {
    pub name: &'static str,
    pub doc: &'static str,
    /// How its arguments are written. A first one that ends in `?` may be left out, and is then `true`.
    pub params: &'static [&'static str],
    /// Compiles the arguments after the first.
    pub build: fn(&mut Given) -> Result<Box<dyn AnyAggregate>>,
    /// Expressions over lists and their results as JSON. Each one runs as a test.
    pub examples: &'static [(&'static str, &'static str)],
}

/// The memory that aggregates hold beyond the fixed size of their states.
pub struct Room {
    pub used: usize,
    /// A single state that outgrows this must spill to disk or fail. `summarize` sees to their sum.
    pub budget: usize,
}

/// It sees the values of a group in input order, and never a null.
pub trait Aggregate: Send + Sync + 'static {
    /// Checkpoints hold it, so a change to its fields needs a new checkpoint version.
    type State: Default + Serialize + DeserializeOwned + Send;

    /// Does what work it can without the state, on every core. The value may be undecoded JSON.
    fn prepare<'a>(&self, value: Value<'a>, _arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Ok(value)
    }

    /// Takes a prepared value. An error ends the run.
    fn add<'a>(
        &self,
        state: &mut Self::State,
        value: Value<'a>,
        room: &mut Room,
        arena: &'a Arena,
    ) -> Result<()>;

    /// The outer error ends the run; the inner one makes this result null.
    fn result<'a>(&self, state: Self::State, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>>;
}

/// One aggregate's state for every group.
pub type Column = dyn Any + Send;

/// An [`Aggregate`] as `summarize` holds it.
pub trait AnyAggregate: Send + Sync {
    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop>;
    fn state_size(&self) -> usize;
    fn column(&self) -> Box<Column>;
    /// Adds each value that is not null to the group at the same index.
    fn add<'a>(
        &self,
        column: &mut Column,
        groups: &[u32],
        values: &[Value<'a>],
        room: &mut Room,
        arena: &'a Arena,
    ) -> Result<()>;
    /// Gives a group's result and resets its state.
    fn take<'a>(&self, column: &mut Column, group: u32, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>>;
    fn save(&self, column: &Column) -> Result<Vec<u8>>;
    fn restore(&self, saved: &[u8]) -> Result<Box<Column>>;
}

const OWN_COLUMN: &str = "a column goes only to the aggregate that made it";

impl<A: Aggregate> AnyAggregate for A {
    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        if value.is_null() { Ok(Value::Null) } else { Aggregate::prepare(self, value, arena) }
    }

    fn state_size(&self) -> usize {
        size_of::<A::State>()
    }

    fn column(&self) -> Box<Column> {
        Box::<Vec<A::State>>::default()
    }

    fn add<'a>(
        &self,
        column: &mut Column,
        groups: &[u32],
        values: &[Value<'a>],
        room: &mut Room,
        arena: &'a Arena,
    ) -> Result<()> {
        let states: &mut Vec<A::State> = column.downcast_mut().expect(OWN_COLUMN);
        for (&group, &value) in groups.iter().zip(values).filter(|(_, value)| !matches!(value, Value::Null)) {
            if states.len() <= group as usize {
                states.resize_with(group as usize + 1, Default::default);
            }
            Aggregate::add(self, &mut states[group as usize], value, room, arena)?;
        }
        Ok(())
    }

    fn take<'a>(&self, column: &mut Column, group: u32, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        let states: &mut Vec<A::State> = column.downcast_mut().expect(OWN_COLUMN);
        self.result(states.get_mut(group as usize).map(std::mem::take).unwrap_or_default(), arena)
    }

    fn save(&self, column: &Column) -> Result<Vec<u8>> {
        state::save(column.downcast_ref::<Vec<A::State>>().expect(OWN_COLUMN))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<Column>> {
        Ok(Box::new(state::restore::<Vec<A::State>>(saved)?))
    }
}

impl AggregateDef {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.params.join(", "))
    }

    pub(crate) fn list_usage(&self) -> String {
        format!("summarize result = {}`, or on a list as `list.{}()", self.signature(), self.name)
    }

    pub(crate) fn over_group(&self, given: &mut Given, span: Span) -> Result<Aggregation> {
        let is_left_out = given.is_empty() && self.params[0].ends_with('?');
        let argument = if is_left_out { Term::constant(Value::Bool(true), span) } else { given.term()? };
        argument.refuse_secret()?;
        Ok(Aggregation { argument, aggregate: (self.build)(given)?.into() })
    }

    /// A lambda after the list picks what to aggregate from each item.
    pub(crate) fn over_list(&self, given: &mut Given) -> Result<Callable> {
        let list = given.term()?;
        let pick = given.at_lambda().then(|| given.lambda(1)).transpose()?;
        Ok(callable((list, pick, (self.build)(given)?), |(list, pick, aggregate), env| {
            let (items, pick): (&[Value], Option<Lambda>) =
                (Argument::get(list, env)?, Argument::get(pick, env)?);
            let (arena, mut column) = (env.arena(), aggregate.column());
            let values = arena.alloc_slice_fill_iter(items.iter().map(|&item| {
                let value = pick.as_ref().map_or(item, |pick| pick.call([item]));
                aggregate.prepare(value, arena).unwrap_or_else(|stop| list.give_up(stop, env))
            }));
            let (groups, mut room) =
                (arena.alloc_slice_fill_copy(items.len(), 0), Room { used: 0, budget: usize::MAX });
            let added = aggregate.add(&mut *column, groups, values, &mut room, arena);
            added
                .and_then(|()| aggregate.take(&mut *column, 0, arena))
                .map_err(|error| Stop::unusable(error.message()))?
        }))
    }
}
