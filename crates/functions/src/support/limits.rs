//! The bounds that keep an event from blowing a result up.

use weir_api::{Arena, ArenaString, ArenaVec, MAX_DEPTH, Stop, Value};

pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_ITEMS: usize = 1_000_000;

/// What a value counts for, apart from its text.
const VALUE_BYTES: usize = 16;

pub fn check_bytes(size: usize) -> Result<usize, Stop> {
    if size <= MAX_BYTES { Ok(size) } else { Err(too_large()) }
}

fn too_large() -> Stop {
    Stop::unusable(format!("the result is larger than the limit of {} MiB", MAX_BYTES >> 20))
}

pub fn too_many() -> Stop {
    Stop::unusable(format!("the result has more than the limit of {MAX_ITEMS} items"))
}

/// Gathers at most [`MAX_ITEMS`] items.
pub fn gather<T>(items: impl Iterator<Item = T>, arena: &Arena) -> Result<ArenaVec<'_, T>, Stop> {
    let items = ArenaVec::from_iter_in(items.take(MAX_ITEMS + 1), arena);
    if items.len() <= MAX_ITEMS { Ok(items) } else { Err(too_many()) }
}

/// A string that refuses to grow beyond [`MAX_BYTES`].
pub struct Output<'a>(ArenaString<'a>);

impl<'a> Output<'a> {
    pub fn new(capacity: usize, arena: &'a Arena) -> Self {
        Self(ArenaString::with_capacity_in(capacity.min(MAX_BYTES), arena))
    }

    #[inline]
    pub fn push(&mut self, text: &str) -> Result<(), Stop> {
        check_bytes(self.0.len() + text.len())?;
        self.0.push_str(text);
        Ok(())
    }

    pub fn finish(self) -> &'a str {
        self.0.into_bump_str()
    }
}

/// Measures the values that go into one result. Values share memory, so a small arena can hold a
/// result that is huge once written; this counts each use, and stops as soon as the limit is passed.
pub struct Allowance<'a> {
    bytes_left: usize,
    arena: &'a Arena,
}

impl<'a> Allowance<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { bytes_left: MAX_BYTES, arena }
    }

    /// Admits a value that will stand inside `levels` lists or records.
    pub fn admit(&mut self, value: Value<'a>, levels: usize) -> Result<Value<'a>, Stop> {
        let length = match value {
            Value::Json(text) if !text.starts_with(['[', '{']) => text.len(),
            Value::Json(text) if levels + openers(text) <= MAX_DEPTH => text.len(),
            Value::Json(_) => return self.admit(value.open(self.arena), levels).map(|_| value),
            Value::List(_) | Value::Record(_) if levels >= MAX_DEPTH => {
                let reason = format!("the result is nested deeper than the limit of {MAX_DEPTH} levels");
                return Err(Stop::unusable(reason));
            }
            Value::List(items) => {
                items.iter().try_for_each(|&item| self.admit(item, levels + 1).map(drop))?;
                0
            }
            Value::Record(record) => record.fields().try_fold(0, |length, field| {
                self.admit(field.value, levels + 1).map(|_| length + field.key.name().len())
            })?,
            Value::Text(text) | Value::Number(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        self.bytes_left = self.bytes_left.checked_sub(length + VALUE_BYTES).ok_or_else(too_large)?;
        Ok(value)
    }
}

/// A bound on how deeply JSON nests.
fn openers(json: &str) -> usize {
    memchr::memchr2_iter(b'[', b'{', json.as_bytes()).take(MAX_DEPTH + 1).count()
}
