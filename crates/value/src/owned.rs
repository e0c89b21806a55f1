//! Values that outlive their batch: packed into bytes for state, or held as constants by a plan.

use std::net::IpAddr;

use crate::{Arena, ArenaVec, Duration, Field, IpNet, Key, Record, Time, Value, json, time};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const NUMBER: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const TIME: u8 = 8;
const DURATION: u8 = 9;
const IPV4: u8 = 10;
const IPV6: u8 = 11;
const SUBNET: u8 = 12;
const LIST: u8 = 13;
const RECORD: u8 = 14;
const JSON: u8 = 15;

/// Appends a packed copy of the value that keeps its type and spelling.
///
/// Checkpoints and topics hold these bytes, so a change here needs a new version of both.
pub fn encode(value: Value, out: &mut Vec<u8>) {
    let mut fixed = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(value) => out.push(if value { TRUE } else { FALSE }),
        Value::Int(value) => fixed(INT, &value.to_le_bytes()),
        Value::Float(value) => fixed(FLOAT, &value.to_le_bytes()),
        Value::Time(time) => fixed(TIME, &time.as_nanosecond().to_le_bytes()),
        Value::Duration(duration) => fixed(DURATION, &duration.as_nanos().to_le_bytes()),
        Value::Ip(IpAddr::V4(address)) => fixed(IPV4, &address.octets()),
        Value::Ip(IpAddr::V6(address)) => fixed(IPV6, &address.octets()),
        Value::Subnet(subnet) => {
            fixed(SUBNET, &[subnet.prefix_len()]);
            encode(Value::Ip(subnet.addr()), out);
        }
        Value::Number(text) => sized(NUMBER, text.as_bytes(), out),
        Value::Text(text) => sized(TEXT, text.as_bytes(), out),
        Value::Bytes(bytes) => sized(BYTES, bytes, out),
        Value::Json(text) => sized(JSON, text.as_bytes(), out),
        Value::List(items) => {
            header(LIST, items.len(), out);
            items.iter().for_each(|item| encode(*item, out));
        }
        Value::Record(record) => match record.compact_json() {
            Some(text) => sized(JSON, text.as_bytes(), out),
            None => {
                header(RECORD, record.len(), out);
                for field in record.fields() {
                    sized(JSON, field.key.quoted().as_bytes(), out);
                    encode(field.value, out);
                }
            }
        },
    }
}

fn header(tag: u8, mut length: usize, out: &mut Vec<u8>) {
    out.push(tag);
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

fn sized(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    header(tag, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Takes one packed value off the front of `input`. `None` means that the bytes are damaged.
pub fn decode<'a>(input: &mut &'a [u8], arena: &'a Arena) -> Option<Value<'a>> {
    Some(match *input.split_off_first()? {
        NULL => Value::Null,
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        INT => Value::Int(i64::from_le_bytes(array(input)?)),
        FLOAT => Value::Float(f64::from_le_bytes(array(input)?)),
        TIME => Value::Time(Time::from_duration(duration(input)?).ok()?),
        DURATION => Value::Duration(duration(input)?),
        IPV4 => Value::Ip(array::<4>(input)?.into()),
        IPV6 => Value::Ip(array::<16>(input)?.into()),
        SUBNET => match (*input.split_off_first()?, decode(input, arena)?) {
            (prefix, Value::Ip(address)) => Value::Subnet(IpNet::new(address, prefix).ok()?),
            _ => return None,
        },
        NUMBER => Value::Number(text(input)?),
        TEXT => Value::Text(text(input)?),
        JSON => Value::Json(text(input)?),
        BYTES => Value::Bytes(bytes(input)?),
        LIST => {
            let count = length(input)?;
            let mut items = ArenaVec::with_capacity_in(count.min(input.len()), arena);
            for _ in 0..count {
                items.push(decode(input, arena)?);
            }
            Value::List(items.into_bump_slice())
        }
        RECORD => {
            let count = length(input)?;
            let mut fields = ArenaVec::with_capacity_in(count.min(input.len()), arena);
            for _ in 0..count {
                let Value::Json(quoted) = decode(input, arena)? else { return None };
                let key = Key::spelled(json::unquote(quoted, arena), quoted, arena);
                fields.push(Field { key, value: decode(input, arena)? });
            }
            Value::Record(Record::new(fields.into_bump_slice()))
        }
        _ => return None,
    })
}

fn array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

fn duration(input: &mut &[u8]) -> Option<Duration> {
    time::from_nanos(i128::from_le_bytes(array(input)?))
}

fn length(input: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}

fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(input)?;
    input.split_off(..length)
}

fn text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    simdutf8::basic::from_utf8(bytes(input)?).ok()
}

/// A value that owns its memory and can be lent to any batch at no cost.
pub struct Constant {
    /// Borrows from `_arena`; the `'static` never leaves this type.
    value: Value<'static>,
    _arena: Arena,
}

// SAFETY: the arena is never touched again after `new`, and a `Value` is plain shared data.
unsafe impl Sync for Constant {}

impl Constant {
    pub fn new(value: Value) -> Self {
        let mut packed = Vec::new();
        encode(value, &mut packed);
        let arena = Arena::new();
        let copy = decode(&mut &*arena.alloc_slice_copy(&packed), &arena).unwrap_or_default().open(&arena);
        // SAFETY: `copy` points only into the arena's heap chunks, which stay where they are when the
        // arena moves and live as long as `self`. `get` ties the lifetime to `self` again.
        let value = unsafe { std::mem::transmute::<Value<'_>, Value<'static>>(copy) };
        Self { value, _arena: arena }
    }

    #[inline]
    pub fn get(&self) -> Value<'_> {
        self.value
    }
}
