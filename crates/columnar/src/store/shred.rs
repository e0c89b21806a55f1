//! Taking an event apart into its shape and its cells, so that both can be stored without any change.

use std::net::IpAddr;
use std::sync::Arc;

use weir_api::{Arena, Context, Event, Path, Printed, Record, Setting, Value, Writer, encode, json};

use crate::cells::{Kind, write_text};

pub struct Shredder {
    /// The fields that may hold an event's time, in the order in which they are tried.
    pub time_fields: Vec<Path>,
}

/// One event, taken apart.
pub struct Row<'r> {
    /// The index of its time field, and its time in nanoseconds.
    pub time: Option<(u8, i64)>,
    pub shape: &'r [u8],
    /// One for each hole of the shape: eight bytes, or a length and that many.
    pub cells: &'r [u8],
}

const NO_TIME: u8 = u8::MAX;

impl<'r> Row<'r> {
    /// Takes a row that [`Shredder::shred`] wrote off the front of `bytes`.
    pub fn take(bytes: &mut &'r [u8]) -> Option<Self> {
        let (field, time) = (*bytes.split_off_first()?, take_word(bytes)?);
        Some(Self {
            time: (field != NO_TIME).then_some((field, time)),
            shape: take_sized(bytes)?,
            cells: take_sized(bytes)?,
        })
    }
}

#[inline]
pub fn take_word(cells: &mut &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(cells.split_off(..8)?.try_into().ok()?))
}

#[inline]
pub fn take_sized<'c>(cells: &mut &'c [u8]) -> Option<&'c [u8]> {
    let length = u32::from_le_bytes(cells.split_off(..4)?.try_into().ok()?);
    cells.split_off(..length as usize)
}

#[inline]
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = u32::try_from(out.len() - start).expect("no event has 4 GiB");
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl Shredder {
    pub fn new(on: Option<Path>) -> Self {
        let usual = || ["ts", "timestamp", "@timestamp", "time"].map(|name| Path::new(&[name])).into();
        Self { time_fields: on.map_or_else(usual, |path| vec![path]) }
    }

    pub fn shred<'a>(&self, events: &[Event<'a>], out: &mut Printed, arena: &'a Arena) {
        let mut cells = Vec::new();
        for event in events {
            let time_in = |path: &Path| {
                i64::try_from(path.get(event.record, arena)?.open(arena).to_time()?.as_nanosecond()).ok()
            };
            let found = (0..).zip(&self.time_fields).find_map(|(field, path)| Some((field, time_in(path)?)));
            let (field, time) = found.unwrap_or((NO_TIME, 0));
            out.bytes.push(field);
            out.bytes.extend_from_slice(&time.to_le_bytes());
            cells.clear();
            sized(&mut out.bytes, |shape| {
                walk(event.record, shape, &mut cells, arena);
                shape.extend_from_slice(event.schema.as_bytes());
            });
            sized(&mut out.bytes, |out| out.extend_from_slice(&cells));
            out.end_record();
        }
    }
}

fn walk<'a>(record: Record<'a>, shape: &mut Vec<u8>, cells: &mut Vec<u8>, arena: &'a Arena) {
    let mut before = b'{';
    record.for_each_field(|field| {
        shape.push(std::mem::replace(&mut before, b','));
        shape.extend_from_slice(field.key.quoted().as_bytes());
        if field.value.is_null() {
            shape.extend_from_slice(b":null");
        } else if let Some(inner) = field.value.to_record(arena) {
            shape.push(b':');
            walk(inner, shape, cells, arena);
        } else {
            shape.extend_from_slice(&[b':', b'"', cell(field.value, cells, arena) as u8, b'"']);
        }
    });
    shape.extend_from_slice(if record.is_empty() { b"{}" } else { b"}" });
}

/// Appends the value as the plainest kind that gives it back with the same type and spelling.
#[inline]
fn cell<'a>(value: Value<'a>, cells: &mut Vec<u8>, arena: &'a Arena) -> Kind {
    let opened = match value {
        Value::Json(text) if !text.starts_with('[') => value.open(arena),
        _ => value,
    };
    if let Some((kind, word)) = word(opened) {
        cells.extend_from_slice(&word.to_le_bytes());
        return kind;
    }
    let kind = match opened {
        Value::Text(text) if !is_spelled_plainly(value, text) || is_untidy_address(text) => Kind::Json,
        Value::Text(_) => Kind::Text,
        Value::Ip(address) if address == address.to_canonical() => Kind::Ip,
        Value::Subnet(_) => Kind::Subnet,
        Value::Bytes(_) => Kind::Bytes,
        _ if json::keeps_types(value) => Kind::Json,
        _ => Kind::Packed,
    };
    sized(cells, |out| match (kind, opened) {
        (Kind::Json, _) => json::write(value, out),
        (Kind::Packed, _) => encode(value, out),
        (_, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
        _ => write_text(opened, out),
    });
    kind
}

#[inline]
fn word(value: Value) -> Option<(Kind, i64)> {
    Some(match value {
        Value::Bool(value) => (Kind::Bool, value.into()),
        Value::Int(value) => (Kind::Int, value),
        Value::Float(value) => (Kind::Float, value.to_bits() as i64),
        Value::Time(time) => (Kind::Time, time.as_nanosecond().try_into().ok()?),
        Value::Duration(duration) => (Kind::Duration, duration.as_nanos().try_into().ok()?),
        Value::Number(text) => match text.parse() {
            Ok(integer) if text != "-0" => (Kind::Int, integer),
            _ => {
                let float: f64 = text.parse().ok()?;
                (zmij::Buffer::new().format(float) == text)
                    .then_some((Kind::Float, float.to_bits() as i64))?
            }
        },
        _ => return None,
    })
}

/// Whether writing the text as JSON gives the escapes that it was read with.
#[inline]
fn is_spelled_plainly(value: Value, text: &str) -> bool {
    let Value::Json(quoted) = value else { return true };
    quoted.len() == text.len() + 2 || json::to_string(Value::Text(text)) == quoted
}

/// Such text is kept apart, so that a search for an address need look for only one spelling in a column.
#[inline]
fn is_untidy_address(text: &str) -> bool {
    let is_tidy_or_none = |&byte: &u8| !(byte.is_ascii_hexdigit() || byte == b':' || byte == b'.');
    let bare = text.trim_ascii();
    if bare.len() > 45
        || bare.as_bytes().iter().any(is_tidy_or_none)
        || (bare.len() == text.len() && !bare.contains(':'))
    {
        return false;
    }
    bare.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().to_string() != text)
}

pub struct Printer(pub Arc<Shredder>);

impl Writer for Printer {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        self.0.shred(events, out, &cx.arena);
    }

    fn is_binary(&self) -> bool {
        true
    }
}
