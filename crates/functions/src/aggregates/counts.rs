//! Counting values, and conditions that hold.

use weir_api::{Aggregate, AggregateDef, Arena, Result, Room, Stop, Value};

use super::plain;

pub static ALL: &[&AggregateDef] = &[&COUNT, &COUNT_IF, &ANY, &EVERY];

static COUNT: AggregateDef = AggregateDef {
    name: "count",
    doc: "Counts the events, or the values that are not null.",
    params: &["value?"],
    build: plain::<Count>,
    examples: &[("count([1, null, 3])", "2")],
};

static COUNT_IF: AggregateDef = AggregateDef {
    name: "count_if",
    doc: "Counts how often a condition is true.",
    params: &["condition"],
    build: |_| Ok(Box::new(Tally { wanted: true, verdict: Value::from })),
    examples: &[("count_if([200, 404, 503], status => status >= 400)", "2")],
};

static ANY: AggregateDef = AggregateDef {
    name: "any",
    doc: "Tells whether a condition is ever true.\n\nWith no values it is false.",
    params: &["condition"],
    build: |_| Ok(Box::new(Tally { wanted: true, verdict: |count| Value::Bool(count > 0) })),
    examples: &[("any([22, 8080], port => port < 1024)", "true")],
};

static EVERY: AggregateDef = AggregateDef {
    name: "all",
    doc: "Tells whether a condition is never false.\n\nNulls are skipped, and with no values it is true.",
    params: &["condition"],
    build: |_| Ok(Box::new(Tally { wanted: false, verdict: |count| Value::Bool(count == 0) })),
    examples: &[("all([22, 8080], port => port < 1024)", "false")],
};

#[derive(Default)]
struct Count;

impl Aggregate for Count {
    type State = u64;

    #[inline]
    fn add<'a>(&self, count: &mut u64, _: Value<'a>, _: &mut Room, _: &'a Arena) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn result<'a>(&self, count: u64, _: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        Ok(Ok(count.into()))
    }
}

/// Counts the conditions that are `wanted`, and draws its result from that count.
struct Tally {
    wanted: bool,
    verdict: fn(u64) -> Value<'static>,
}

impl Aggregate for Tally {
    type State = u64;

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        let holds = value.open(arena).to_bool().ok_or_else(|| Stop::not("true or false", value))?;
        Ok(if holds == self.wanted { Value::Bool(true) } else { Value::Null })
    }

    #[inline]
    fn add<'a>(&self, count: &mut u64, value: Value<'a>, room: &mut Room, arena: &'a Arena) -> Result<()> {
        Count.add(count, value, room, arena)
    }

    fn result<'a>(&self, count: u64, _: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        Ok(Ok((self.verdict)(count)))
    }
}
