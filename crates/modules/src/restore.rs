//! Putting back what a trip through another language has changed, though the handler has not: spellings, types
//! that JSON lacks, and the order of keys.

use foldhash::HashMap;
use weir_api::{Arena, ArenaVec, Field, Number, Record, Spelling, Value, json};

/// What a language does to the values that pass through it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habits {
    /// It keeps the order of keys, and tells `1` from `1.0`.
    Faithful,
    /// It has one kind of number, and puts keys that are digits first.
    Script,
    /// It has one kind of number, and keys in no order.
    Unordered,
}

impl Habits {
    /// `result`, with every part that means the same as in `original` taken from there. `None` if all of it does.
    #[inline]
    pub fn changes<'a>(self, original: Value<'a>, result: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        let is_as_spelled = match (original, result) {
            (Value::Json(old), Value::Text(new)) => {
                old.strip_prefix('"').and_then(|old| old.strip_suffix('"')) == Some(new)
                    && !json::needs_escape(new.as_bytes())
            }
            (Value::Json(old), Value::Int(new)) => Spelling::Json(old).small_integer() == Some(new),
            _ => false,
        };
        if is_as_spelled { None } else { self.compare(original, result, arena) }
    }

    fn compare<'a>(self, original: Value<'a>, result: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        let spelling = |value| match value {
            Value::Json(text) => Some(text),
            Value::Record(record) => record.compact_json(),
            _ => None,
        };
        if spelling(result).is_some_and(|text| spelling(original) == Some(text)) {
            return None;
        }
        let is_same = match (original.open(arena), result.open(arena)) {
            (Value::Record(old), Value::Record(new)) => {
                return self.of_record(old, new, arena).map(Value::Record);
            }
            (Value::List(old), Value::List(new)) => return self.of_list(old, new, arena).map(Value::List),
            (Value::Null, Value::Null) => true,
            (Value::Bool(old), Value::Bool(new)) => old == new,
            (Value::Text(old), Value::Text(new)) => old == new,
            (old, new) if old.is_number() => self.is_same_number(old, new),
            (Value::Bool(_), _) | (_, Value::Bool(_)) => false,
            (old, new) => {
                !new.is_number() && old.to_text(arena).is_some_and(|old| new.to_text(arena) == Some(old))
            }
        };
        (!is_same).then_some(result)
    }

    /// For what a handler has returned for `event`, which may be a list of several.
    pub fn restore<'a>(self, event: Record<'a>, result: Value<'a>, arena: &'a Arena) -> Value<'a> {
        let one = |result| self.changes(Value::Record(event), result, arena).unwrap_or(Value::Record(event));
        match result.open(arena) {
            Value::List(items) => Value::List(arena.alloc_slice_fill_iter(items.iter().copied().map(one))),
            result => one(result),
        }
    }

    fn is_same_number(self, old: Value, new: Value) -> bool {
        match (old.to_number(), new.is_number().then(|| new.to_number()).flatten()) {
            // JSON has no spelling for what a float overflows to.
            (Some(Number::Float(old)), None) => old.is_infinite() && new.is_null(),
            (Some(Number::Float(old)), Some(Number::Float(new))) => old == new,
            (Some(Number::Float(old)), Some(new)) => self != Self::Faithful && old == new.to_f64(),
            (Some(_), Some(Number::Float(_))) => false,
            (Some(old), Some(new)) => old.compare(new).is_eq(),
            _ => false,
        }
    }

    fn of_list<'a>(
        self,
        old: &'a [Value<'a>],
        new: &'a [Value<'a>],
        arena: &'a Arena,
    ) -> Option<&'a [Value<'a>]> {
        let mut is_changed = old.len() != new.len();
        let items = arena.alloc_slice_copy(new);
        for (item, old) in items.iter_mut().zip(old) {
            let changed = self.changes(*old, *item, arena);
            is_changed |= changed.is_some();
            *item = changed.unwrap_or(*old);
        }
        is_changed.then_some(&*items)
    }

    fn of_record<'a>(self, old: Record<'a>, new: Record<'a>, arena: &'a Arena) -> Option<Record<'a>> {
        // No other language keeps a key that repeats.
        let old = if new.len() < old.len() { old.without_repeats(arena) } else { old };
        let mut index: Option<HashMap<&str, usize>> = None;
        let mut fields = ArenaVec::with_capacity_in(new.len(), arena);
        let mut places = ArenaVec::with_capacity_in(new.len(), arena);
        let (mut is_changed, mut next, mut has_digits) = (old.len() != new.len(), 0, false);
        new.for_each_field(|field| {
            let expected = (next < old.len()).then(|| old.field(next)).filter(|known| known.key == field.key);
            let place = match expected {
                Some(_) => Some(next),
                None if old.len() <= 64 => old.position(field.key),
                None => {
                    let all =
                        || old.fields().enumerate().map(|(place, field)| (field.key.name(), place)).collect();
                    index.get_or_insert_with(all).get(field.key.name()).copied()
                }
            };
            let known = expected.or_else(|| place.map(|place| old.field(place)));
            let changed =
                known.map_or(Some(field.value), |known| self.changes(known.value, field.value, arena));
            let known = known.unwrap_or(field);
            is_changed |= changed.is_some();
            has_digits |= place.is_some() && field.key.name().bytes().all(|byte| byte.is_ascii_digit());
            next = place.map_or(next, |place| place + 1);
            fields.push(Field { key: known.key, value: changed.unwrap_or(known.value) });
            places.push(place.unwrap_or(usize::MAX));
        });
        if !places.is_sorted() {
            if self == Self::Unordered || (self == Self::Script && has_digits) {
                let mut placed: Vec<_> = places.iter().zip(fields.drain(..)).collect();
                placed.sort_by_key(|(place, _)| **place);
                fields.extend(placed.into_iter().map(|(_, field)| field));
            } else {
                is_changed = true;
            }
        }
        is_changed.then(|| Record::new(fields.into_bump_slice()))
    }
}
