//! What strings, bytes and lists have in common.

use std::ops::Range;

use weir_api::{Arena, ArenaString, FunctionDef, Stop, Value, function};

pub static ALL: &[&FunctionDef] = &[&LENGTH, &BYTE_LENGTH, &IS_EMPTY, &SLICE, &REVERSE];

/// Counts the characters of a string, the items of a list, the keys of a record, or bytes.
#[function(example(r#"length("café")"#, "4"), example("length([80, 443])", "2"))]
fn length<'a>(value: Value<'a>, arena: &'a Arena) -> Option<usize> {
    Some(match value {
        Value::List(items) => items.len(),
        Value::Record(record) => record.without_repeats(arena).len(),
        Value::Bytes(bytes) => bytes.len(),
        other => other.to_text(arena)?.chars().count(),
    })
}

/// Counts the bytes that a string takes in UTF-8.
#[function(example(r#"byte_length("café")"#, "5"))]
fn byte_length(data: &[u8]) -> usize {
    data.len()
}

/// Tells whether a value is null, or a string, list, record or bytes with nothing in it.
#[function(example(r#"is_empty("")"#, "true"), example("is_empty(0)", "false"))]
pub(super) fn is_empty(value: Value) -> bool {
    match value {
        Value::Record(record) => record.is_empty(),
        other => matches!(other, Value::Null | Value::Text("") | Value::List([]) | Value::Bytes([])),
    }
}

/// Takes the part of a string, list or bytes from `start` up to, but not including, `end`.
///
/// Positions count from 0, or from the end if negative, and stop at the ends. In a string they count characters.
#[function(example(r#"slice("CVE-2026-1234", 4, 8)"#, r#""2026""#), example("slice([1, 2, 3], -2)", "[2,3]"))]
fn slice<'a>(value: Value<'a>, start: i64, end: Option<i64>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    Ok(match value {
        Value::List(items) => Value::List(&items[within(items.len(), start, end)]),
        Value::Bytes(bytes) => Value::Bytes(&bytes[within(bytes.len(), start, end)]),
        other => {
            let text = text_of(other, arena)?;
            let part = within(text.chars().count(), start, end);
            let rest = &text[byte_offset(text, part.start)..];
            Value::Text(&rest[..byte_offset(rest, part.len())])
        }
    })
}

fn within(length: usize, start: i64, end: Option<i64>) -> Range<usize> {
    let place = |index: i64| {
        let distance = usize::try_from(index.unsigned_abs()).unwrap_or(usize::MAX).min(length);
        if index < 0 { length - distance } else { distance }
    };
    place(start)..end.map_or(length, place).max(place(start))
}

/// How many bytes the first `count` characters take.
pub(super) fn byte_offset(text: &str, count: usize) -> usize {
    match text.as_bytes().get(..count) {
        None => text.len(),
        Some(start) if start.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset),
    }
}

/// Puts the characters of a string, the items of a list, or bytes in the opposite order.
#[function(example(r#"reverse("live")"#, r#""evil""#), example("reverse([1, 2])", "[2,1]"))]
fn reverse<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    Ok(match value {
        Value::List(items) => Value::List(arena.alloc_slice_fill_iter(items.iter().rev().copied())),
        Value::Bytes(bytes) => Value::Bytes(arena.alloc_slice_fill_iter(bytes.iter().rev().copied())),
        other => Value::Text(
            ArenaString::from_iter_in(text_of(other, arena)?.chars().rev(), arena).into_bump_str(),
        ),
    })
}

fn text_of<'a>(value: Value<'a>, arena: &'a Arena) -> Result<&'a str, Stop> {
    value.to_text(arena).ok_or_else(|| Stop::not("a string or a list", value))
}
