//! Different values. Two are the same if `summarize … by` would put them in one group.

use weir_api::state::{KeySet, hash, over_budget};
use weir_api::{Aggregate, AggregateDef, Arena, Result, Room, Stop, Value, group_key};

use super::kept::{pack, unpack_list};
use super::spill::Spill;
use super::{PREPARED, plain};
use crate::support::limits::Allowance;
use crate::support::scratch::written;

pub static ALL: &[&AggregateDef] = &[&COUNT_DISTINCT, &DISTINCT];

static COUNT_DISTINCT: AggregateDef = AggregateDef {
    name: "count_distinct",
    doc: "Counts the different values exactly, on disk if need be.\n\nValues are the same if `by` would group them, as \
          it does `12`, `12.0` and `\"12\"`.",
    params: &["value"],
    build: plain::<CountDistinct>,
    examples: &[(r#"count_distinct([80, "80", 443, null])"#, "2")],
};

static DISTINCT: AggregateDef = AggregateDef {
    name: "distinct",
    doc: "Lists the different values, each as and where it first came.\n\nThe list must fit in the memory budget.",
    params: &["value"],
    build: plain::<Distinct>,
    examples: &[(r#"distinct([443, 80, "443"])"#, "[443,80]")],
};

/// The value's group key, followed by the hash of that.
fn hashed_key<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    Value::Bytes(written(arena, |out| {
        group_key(value, out, arena);
        out.extend_from_slice(&hash(out).to_ne_bytes());
    }))
}

/// Whether the key is new.
#[inline]
fn insert(seen: &mut KeySet, hashed_key: Value, room: &mut Room) -> bool {
    let Value::Bytes(bytes) = hashed_key else { unreachable!("{PREPARED}") };
    let (key, hash) = bytes.split_last_chunk().expect(PREPARED);
    let before = seen.size();
    let (_, is_new) = seen.insert(key, u32::from_ne_bytes(*hash));
    room.used += seen.size() - before;
    is_new
}

#[derive(Default)]
struct CountDistinct;

impl Aggregate for CountDistinct {
    /// The keys since the last spill, and those before it, among which some may repeat.
    type State = (KeySet, Spill);

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Ok(hashed_key(value, arena))
    }

    #[inline]
    fn add<'a>(
        &self,
        (seen, spill): &mut Self::State,
        key: Value<'a>,
        room: &mut Room,
        _: &'a Arena,
    ) -> Result<()> {
        if insert(seen, key, room) && spill.is_due(seen.size(), room) {
            let full = std::mem::take(seen);
            spill.absorb(full.keys().iter(), full.size(), room)?;
        }
        Ok(())
    }

    fn result<'a>(&self, (seen, spill): Self::State, _: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        let Some(mut sorter) = spill.finish(seen.keys().iter())? else {
            return Ok(Ok(Value::from(seen.keys().len() as u64)));
        };
        // No group key is empty, so the first one differs from this.
        let (mut previous, mut count) = (Vec::new(), 0_u64);
        while let Some((key, _)) = sorter.pop()? {
            if key != previous {
                key.clone_into(&mut previous);
                count += 1;
            }
        }
        Ok(Ok(count.into()))
    }
}

#[derive(Default)]
struct Distinct;

impl Aggregate for Distinct {
    /// The keys, and the packed values.
    type State = (KeySet, Vec<u8>);

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        let value = Allowance::new(arena).admit(value, 1)?;
        Ok(Value::List(arena.alloc([hashed_key(value, arena), value])))
    }

    fn add<'a>(
        &self,
        (seen, packed): &mut Self::State,
        prepared: Value<'a>,
        room: &mut Room,
        _: &'a Arena,
    ) -> Result<()> {
        let Value::List(&[key, value]) = prepared else { unreachable!("{PREPARED}") };
        if insert(seen, key, room) {
            pack(value, packed, room);
        }
        if seen.size() + packed.len() > room.budget {
            return Err(over_budget(
                "the values of `distinct`",
                room.budget,
                "count them with `count_distinct`",
            ));
        }
        Ok(())
    }

    fn result<'a>(&self, (_, packed): Self::State, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        unpack_list(&packed, arena).map(Ok)
    }
}
