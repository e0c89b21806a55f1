//! Equality and order between opened values. `docs/language.md` has the table that this implements.

use std::cmp::Ordering;
use std::mem::discriminant;

use crate::number::small_integer;
use crate::{Arena, Value, is_plain_number, time};

/// `None` if either side is null or the two have no common type.
#[inline(always)]
pub fn compare(left: Value, right: Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(text), Value::Int(right)) if let Some(left) = small_integer(text) => {
            Some(left.cmp(&right))
        }
        _ => compare_coerced(left, right),
    }
}

fn compare_coerced(left: Value, right: Value) -> Option<Ordering> {
    use Value as V;
    match (left, right) {
        (V::Text(left_text), V::Text(right_text)) => match (evident(left_text), evident(right_text)) {
            (Some(left), Some(right)) if discriminant(&left) == discriminant(&right) => compare(left, right),
            _ => Some(left_text.cmp(right_text)),
        },
        (V::Time(_), _) | (_, V::Time(_)) => Some(left.to_time()?.cmp(&right.to_time()?)),
        (V::Duration(_), _) | (_, V::Duration(_)) => Some(left.to_duration()?.cmp(&right.to_duration()?)),
        (V::Ip(_), _) | (_, V::Ip(_)) => Some(left.to_ip()?.cmp(&right.to_ip()?)),
        (V::Subnet(_), _) | (_, V::Subnet(_)) => Some(left.to_subnet()?.cmp(&right.to_subnet()?)),
        (V::Bool(_), _) | (_, V::Bool(_)) => Some(left.to_bool()?.cmp(&right.to_bool()?)),
        (V::Bytes(left), V::Bytes(right)) => Some(left.cmp(right)),
        (V::Bytes(left), V::Text(right)) => Some(left.cmp(right.as_bytes())),
        (V::Text(left), V::Bytes(right)) => Some(left.as_bytes().cmp(right)),
        _ => Some(left.to_number()?.compare(right.to_number()?)),
    }
}

/// Two strings are equal only if they are the same text. The order of a record's keys does not count.
#[inline(always)]
pub fn equal<'a>(left: Value<'a>, right: Value<'a>, arena: &'a Arena) -> bool {
    use Value as V;
    match (left, right) {
        (V::Text(left), V::Text(right)) => left == right,
        (V::Null, other) | (other, V::Null) => matches!(other, V::Null),
        (V::List(_), V::List(_)) | (V::Record(_), V::Record(_)) => equal_members(left, right, arena),
        _ => compare(left, right) == Some(Ordering::Equal),
    }
}

fn equal_members<'a>(left: Value<'a>, right: Value<'a>, arena: &'a Arena) -> bool {
    let same = |left: Value<'a>, right: Value<'a>| equal(left.open(arena), right.open(arena), arena);
    match (left, right) {
        (Value::List(left), Value::List(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(*left, *right))
        }
        (Value::Record(left), Value::Record(right)) => {
            let (left, right) = (crate::keys::by_name(left, arena), crate::keys::by_name(right, arena));
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| left.key == right.key && same(left.value, right.value))
        }
        _ => false,
    }
}

/// The number, time or address that text plainly spells. It decides only how the text is ordered.
#[inline]
pub(crate) fn evident(text: &str) -> Option<Value<'_>> {
    let first = *text.as_bytes().first()?;
    if text.len() > 64 || !(first.is_ascii_hexdigit() || first == b'-' || first == b':') {
        None
    } else if is_plain_number(text) {
        Some(Value::Number(text))
    } else if let Some(time) = time::parse_iso(text, time::default_zone()) {
        Some(Value::Time(time))
    } else {
        Value::Text(text).to_ip().map(Value::Ip)
    }
}
