//! The least and the greatest value.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use weir_api::{Aggregate, AggregateDef, Arena, Result, Room, Stop, Value};

use super::kept::{clear, pack, unpack};
use crate::support::scratch::sort_key;

pub static ALL: &[&AggregateDef] = &[&MIN, &MAX];

static MIN: AggregateDef = AggregateDef {
    name: "min",
    doc: "Gives the value that `sort` would put first, as it was written.",
    params: &["value"],
    build: |_| Ok(Box::new(Extreme(Ordering::Less))),
    examples: &[(r#"min([10, "9", 9.50])"#, r#""9""#)],
};

static MAX: AggregateDef = AggregateDef {
    name: "max",
    doc: "Gives the value that `sort … desc` would put first, as it was written.",
    params: &["value"],
    build: |_| Ok(Box::new(Extreme(Ordering::Greater))),
    examples: &[("max([10.0.0.9, 10.0.0.10])", r#""10.0.0.10""#)],
};

/// How a value must compare with the best so far to take its place.
struct Extreme(Ordering);

#[derive(Default, Serialize, Deserialize)]
enum Best {
    #[default]
    Nothing,
    Int(i64),
    /// The sort key, then the packed value.
    Other {
        bytes: Vec<u8>,
        key_length: usize,
    },
}

impl Aggregate for Extreme {
    type State = Best;

    /// Gives an `Int` where that keeps the spelling, and otherwise a list of the sort key and the value.
    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        let opened = value.open(arena);
        let int = match opened {
            Value::Int(int) => Some(int),
            Value::Number(text) if text != "-0" => text.parse().ok(),
            _ => None,
        };
        Ok(int.map_or_else(
            || Value::List(arena.alloc([Value::Bytes(sort_key(opened, false, arena)), value])),
            Value::Int,
        ))
    }

    #[inline]
    fn add<'a>(&self, best: &mut Best, value: Value<'a>, room: &mut Room, arena: &'a Arena) -> Result<()> {
        match (&mut *best, value) {
            (Best::Int(best), Value::Int(int)) => *best = if int.cmp(best) == self.0 { int } else { *best },
            (Best::Nothing, Value::Int(int)) => *best = Best::Int(int),
            _ => self.add_by_key(best, value, room, arena),
        }
        Ok(())
    }

    fn result<'a>(&self, best: Best, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        Ok(Ok(match best {
            Best::Nothing => Value::Null,
            Best::Int(int) => Value::Int(int),
            Best::Other { bytes, key_length } => unpack(&bytes[key_length..], arena)?,
        }))
    }
}

impl Extreme {
    fn add_by_key<'a>(&self, best: &mut Best, prepared: Value<'a>, room: &mut Room, arena: &'a Arena) {
        let (key, value) = match prepared {
            Value::List(&[Value::Bytes(key), value]) => (key, value),
            int => (sort_key(int, false, arena), int),
        };
        let mut bytes = match best {
            Best::Nothing => Vec::new(),
            Best::Int(int) if key.cmp(sort_key(Value::Int(*int), false, arena)) == self.0 => Vec::new(),
            Best::Other { bytes, key_length } if key.cmp(&bytes[..*key_length]) == self.0 => {
                std::mem::take(bytes)
            }
            _ => return,
        };
        clear(&mut bytes, room);
        if let Value::Int(int) = value {
            *best = Best::Int(int);
            return;
        }
        bytes.extend_from_slice(key);
        room.used += key.len();
        pack(value, &mut bytes, room);
        *best = Best::Other { bytes, key_length: key.len() };
    }
}
