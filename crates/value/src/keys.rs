//! Values as bytes that can be hashed or ordered without knowing their type.

use std::net::IpAddr;

use crate::compare::evident;
use crate::{Arena, Field, Number, Record, Value};

/// Appends bytes that are the same for values that belong to one group.
///
/// A single value is keyed by its plainest text, so `12`, `12.0` and `"12"` fall together, as do an
/// address and its text, while `"012"` stays apart. The bytes end themselves, so keys can be joined.
#[inline(always)]
pub fn group_key<'a>(value: Value<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    match value {
        Value::Json(quoted) if quoted.starts_with('"') => {
            out.extend_from_slice(crate::json::unquote(quoted, arena).as_bytes())
        }
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        other => group_key_of_other(other, out, arena),
    }
    out.push(0xff);
}

fn group_key_of_other<'a>(value: Value<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    // UTF-8 never holds a byte from 0xf8 up, so these cannot be mistaken for text.
    const NULL: u8 = 0xfe;
    const LIST: u8 = 0xfd;
    const RECORD: u8 = 0xfc;
    match value.open(arena) {
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Number(text) if text.bytes().all(|byte| byte.is_ascii_digit()) => {
            out.extend_from_slice(text.as_bytes());
        }
        Value::Ip(IpAddr::V4(address)) => crate::address::write_dotted(address, out),
        Value::Int(integer) => out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
        Value::Null => out.push(NULL),
        Value::List(items) => {
            out.push(LIST);
            items.iter().for_each(|item| group_key(*item, out, arena));
            out.push(LIST);
            out.push(NULL);
        }
        Value::Record(record) => {
            out.push(RECORD);
            for field in by_name(record, arena) {
                group_key(Value::Text(field.key.name()), out, arena);
                group_key(field.value, out, arena);
            }
            out.push(RECORD);
            out.push(NULL);
        }
        other => {
            let number = other.to_number().map(|number| number.to_int().map_or(number, Number::Int));
            let plain = number.and_then(|number| number.to_value(arena)).or(other.to_ip().map(Value::Ip));
            out.extend_from_slice(plain.unwrap_or(other).display(arena).as_bytes());
        }
    }
}

pub(crate) fn by_name<'a>(record: Record<'a>, arena: &'a Arena) -> &'a [Field<'a>] {
    let mut fields = record.without_repeats(arena).to_vec(0, arena);
    fields.sort_unstable_by_key(|field| field.key.name());
    fields.into_bump_slice()
}

/// Appends bytes whose order is the order of `sort`: booleans, numbers, durations, times, addresses,
/// subnets, text, bytes, lists, records. Null comes last in either direction.
pub fn sort_key<'a>(value: Value<'a>, descending: bool, out: &mut Vec<u8>, arena: &'a Arena) {
    let start = out.len();
    ascending_key(value, out, arena);
    if descending && !value.is_null() {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

fn ascending_key<'a>(value: Value<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    let value = match value.open(arena) {
        Value::Text(text) => evident(text).unwrap_or(Value::Text(text)),
        other => other,
    };
    let mut tagged = |class: u8, bytes: &[u8]| {
        out.push(class);
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Bool(value) => tagged(1, &[value.into()]),
        Value::Int(_) | Value::Float(_) | Value::Number(_) => {
            out.push(2);
            number_key(value.to_number().unwrap_or(Number::Int(0)), out);
        }
        Value::Duration(duration) => tagged(3, &signed(duration.as_nanos() << 32)[..12]),
        Value::Time(time) => tagged(4, &signed(time.as_nanosecond() << 56)[..9]),
        Value::Ip(address) => address_key(5, address, out),
        Value::Subnet(subnet) => {
            address_key(6, subnet.network(), out);
            out.push(subnet.prefix_len());
        }
        Value::Text(text) => text_key(7, text.as_bytes(), out),
        Value::Bytes(bytes) => text_key(8, bytes, out),
        Value::List(items) => {
            out.push(9);
            items.iter().for_each(|item| ascending_key(*item, out, arena));
            out.push(0);
        }
        Value::Record(record) => {
            out.push(10);
            for field in by_name(record, arena) {
                text_key(7, field.key.name().as_bytes(), out);
                ascending_key(field.value, out, arena);
            }
            out.push(0);
        }
        Value::Null | Value::Json(_) => out.push(u8::MAX),
    }
}

fn signed(value: i128) -> [u8; 16] {
    (value as u128 ^ 1 << 127).to_be_bytes()
}

/// The nearest float, then the exact value where floats are too coarse to tell integers apart.
fn number_key(number: Number, out: &mut Vec<u8>) {
    let rounded = number.to_f64() + 0.0;
    let bits = rounded.to_bits();
    out.extend_from_slice(&if rounded < 0.0 { !bits } else { bits | 1 << 63 }.to_be_bytes());
    if rounded.abs() < (1_u64 << 53) as f64 {
        return;
    }
    out.extend_from_slice(&signed(number.to_int().unwrap_or(rounded as i128)));
    let digits = if let Number::Huge(digits) = number { digits } else { "" };
    let start = out.len();
    out.extend_from_slice(&(digits.len() as u32).to_be_bytes());
    out.extend_from_slice(digits.as_bytes());
    if rounded < 0.0 {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

fn address_key(class: u8, address: IpAddr, out: &mut Vec<u8>) {
    match address.to_canonical() {
        IpAddr::V4(address) => out.extend([class, 4].into_iter().chain(address.octets())),
        IpAddr::V6(address) => out.extend([class, 6].into_iter().chain(address.octets())),
    }
}

/// Ends with two zeros; a zero inside is followed by a one, so a prefix sorts first.
fn text_key(class: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(class);
    let mut start = 0;
    for zero in memchr::memchr_iter(0, bytes) {
        out.extend_from_slice(&bytes[start..=zero]);
        out.push(1);
        start = zero + 1;
    }
    out.extend_from_slice(&bytes[start..]);
    out.extend_from_slice(&[0, 0]);
}
