//! Aggregates that give values back as they came.

use weir_api::state::{damaged, over_budget};
use weir_api::{Aggregate, AggregateDef, Arena, ArenaVec, Result, Room, Stop, Value, decode, encode};

use super::plain;
use crate::support::limits::Allowance;

pub static ALL: &[&AggregateDef] = &[&COLLECT, &FIRST, &LAST];

static COLLECT: AggregateDef = AggregateDef {
    name: "collect",
    doc: "Lists the values that are not null, in the order in which they came.\n\nThe list must fit in the memory budget.",
    params: &["value"],
    build: plain::<Collect>,
    examples: &[("collect([{n: 1}, {}, {n: 1}], item => item.n)", "[1,1]")],
};

static FIRST: AggregateDef = AggregateDef {
    name: "first",
    doc: "Gives the first value that is not null.",
    params: &["value"],
    build: |_| Ok(Box::new(End::First)),
    examples: &[("first([null, 2, 3])", "2")],
};

static LAST: AggregateDef = AggregateDef {
    name: "last",
    doc: "Gives the last value that is not null.",
    params: &["value"],
    build: |_| Ok(Box::new(End::Last)),
    examples: &[("last([1, 2, null])", "2")],
};

/// Appends a packed value, and counts the room that it takes.
pub(super) fn pack(value: Value, packed: &mut Vec<u8>, room: &mut Room) {
    let before = packed.len();
    encode(value, packed);
    room.used += packed.len() - before;
}

pub(super) fn clear(packed: &mut Vec<u8>, room: &mut Room) {
    room.used = room.used.saturating_sub(packed.len());
    packed.clear();
}

/// The one packed value, or null if there is none.
pub(super) fn unpack<'a>(packed: &[u8], arena: &'a Arena) -> Result<Value<'a>> {
    if packed.is_empty() {
        return Ok(Value::Null);
    }
    decode(&mut &*arena.alloc_slice_copy(packed), arena).ok_or_else(damaged)
}

pub(super) fn unpack_list<'a>(packed: &[u8], arena: &'a Arena) -> Result<Value<'a>> {
    let (mut rest, mut items) = (&*arena.alloc_slice_copy(packed), ArenaVec::new_in(arena));
    while !rest.is_empty() {
        items.push(decode(&mut rest, arena).ok_or_else(damaged)?);
    }
    Ok(Value::List(items.into_bump_slice()))
}

#[derive(Default)]
struct Collect;

impl Aggregate for Collect {
    type State = Vec<u8>;

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Allowance::new(arena).admit(value, 1)
    }

    fn add<'a>(&self, packed: &mut Vec<u8>, value: Value<'a>, room: &mut Room, _: &'a Arena) -> Result<()> {
        pack(value, packed, room);
        if packed.len() > room.budget {
            return Err(over_budget(
                "the values of `collect`",
                room.budget,
                "collect fewer, as inside a `window`",
            ));
        }
        Ok(())
    }

    fn result<'a>(&self, packed: Vec<u8>, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        unpack_list(&packed, arena).map(Ok)
    }
}

enum End {
    First,
    Last,
}

impl Aggregate for End {
    type State = Vec<u8>;

    #[inline]
    fn add<'a>(&self, packed: &mut Vec<u8>, value: Value<'a>, room: &mut Room, _: &'a Arena) -> Result<()> {
        if packed.is_empty() || matches!(self, Self::Last) {
            clear(packed, room);
            pack(value, packed, room);
        }
        Ok(())
    }

    fn result<'a>(&self, packed: Vec<u8>, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        unpack(&packed, arena).map(Ok)
    }
}
