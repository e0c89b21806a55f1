//! The syslog writer.

use std::io::Write;

use weir_api::{Arena, Context, Event, Field, Options, Printed, Record, Setting, Time, Value, Writer};

use super::KEYS;
use super::modern::is_name_byte;
use crate::escapes::escape;
use crate::pairs::{Leaves, items, text_or_empty, write_name};

/// The element for fields that syslog has no place for. Its number is the one that RFC 5612 sets aside.
const OTHER_FIELDS: &str = "fields@32473";

/// Writes RFC 5424 syslog from the fields that the reader gives.
///
/// The facility is 1 and the severity 5 unless the event has numbers for them. Times are cut to
/// microseconds, and `_` replaces what a name may not hold. Other fields go into the structured data under
/// `fields@32473`; if the event has no `message`, they are the message instead, as JSON. Line breaks are
/// written as `#012` and `#015`, as rsyslog writes them, unless `--octet-counting` is given.
#[derive(Options)]
pub struct WriteSyslog {
    /// Puts each message's length before it instead of a line break after it, so that its text stays as it is.
    octet_counting: bool,
}

impl Writer for WriteSyslog {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        let (mut message, mut leaves) = (Vec::new(), Leaves::default());
        for event in events {
            message.clear();
            write_message(event.record, &mut leaves, &mut message, &cx.arena);
            if self.octet_counting {
                // Readers take one line break off the end.
                message.extend(message.ends_with(b"\n").then_some(b'\n'));
                write!(out.bytes, "{} ", message.len()).expect("writing to memory");
                out.bytes.extend_from_slice(&message);
            } else {
                write_on_one_line(&message, &mut out.bytes);
                out.bytes.push(b'\n');
            }
            out.end_record();
        }
    }
}

/// Writes a record of syslog's fields as the start of a line that another format goes on with.
pub fn write_header<'a>(record: Record<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    let mut message = Vec::new();
    write_message(record, &mut Leaves::default(), &mut message, arena);
    write_on_one_line(&message, out);
    out.push(b' ');
}

fn write_on_one_line(mut message: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr3(b'\n', b'\r', 0, message) {
        out.extend_from_slice(&message[..at]);
        write!(out, "#{:03o}", message[at]).expect("writing to memory");
        message = &message[at + 1..];
    }
    out.extend_from_slice(message);
}

fn write_message<'a>(record: Record<'a>, leaves: &mut Leaves<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    let values = KEYS.each_ref().map(|key| record.get(key).unwrap_or_default().open(arena));
    let [facility, severity, timestamp, names @ .., data, text] = values;
    let code = |value: Value, limit| value.to_number()?.to_int().filter(|code| (0..limit).contains(code));
    let (facility, severity) = (code(facility, 24), code(severity, 8));
    let time = timestamp.to_time().filter(|time| (0..253_402_300_800).contains(&time.as_second()));
    let is_element =
        |field: Field<'a>| items(&field.value.open(arena)).iter().all(|item| item.to_record(arena).is_some());
    let data = data.to_record(arena).filter(|data| data.fields().all(is_element));

    let has_place = [
        facility.is_some(),
        severity.is_some(),
        time.is_some(),
        true,
        true,
        true,
        true,
        data.is_some(),
        true,
    ];
    let is_other = |field: &Field| match KEYS.iter().position(|key| key == field.key) {
        Some(index) => !has_place[index] && !field.value.is_null(),
        None => true,
    };
    let others =
        Some(Record::collect(record.fields().filter(is_other), arena)).filter(|others| !others.is_empty());
    let (text, others) = match others {
        Some(others) if text.is_null() => (Value::Record(others), None),
        _ => (text, others),
    };

    write!(out, "<{}>1 ", facility.unwrap_or(1) * 8 + severity.unwrap_or(5)).expect("writing to memory");
    let time = time.and_then(|time| Time::from_microsecond(time.as_microsecond()).ok());
    out.extend(time.map_or("-", |time| Value::Time(time).display(arena)).bytes());
    for name in names {
        out.push(b' ');
        let name = Some(text_or_empty(name, arena)).filter(|name| !name.is_empty());
        write_name(name.unwrap_or("-").as_bytes(), |byte| byte > b' ', out);
    }
    out.push(b' ');
    let start = out.len();
    for field in data.unwrap_or(Record::EMPTY).fields() {
        for element in items(&field.value.open(arena)).iter().filter_map(|item| item.to_record(arena)) {
            write_element(field.key.name(), leaves.of(element, arena), out, arena);
        }
    }
    if let Some(others) = others {
        write_element(OTHER_FIELDS, leaves.of(others, arena), out, arena);
    }
    out.extend((out.len() == start).then_some(b'-'));
    if !text.is_null() {
        let text = text.display(arena);
        // Readers take one byte-order mark off.
        out.extend(if text.starts_with('\u{feff}') { " \u{feff}" } else { " " }.bytes());
        out.extend_from_slice(text.as_bytes());
    }
}

fn write_element<'a>(id: &str, parameters: &Leaves<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    out.push(b'[');
    write_name(id.as_bytes(), is_name_byte, out);
    for (name, value) in parameters.pairs() {
        out.push(b' ');
        write_name(name, is_name_byte, out);
        out.extend(b"=\"");
        escape(text_or_empty(value, arena), out, |byte| match byte {
            b'"' => Some("\\\""),
            b'\\' => Some("\\\\"),
            b']' => Some("\\]"),
            _ => None,
        });
        out.push(b'"');
    }
    out.push(b']');
}
