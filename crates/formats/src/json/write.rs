//! The JSON writer.

use weir_api::{Arena, Context, Event, Options, Printed, Setting, Value, Writer, json};

/// Writes one JSON object on each line. A terminal gets colour unless `NO_COLOR` is set.
///
/// Times, durations, addresses and subnets become strings, and bytes become base64.
#[derive(Options)]
pub struct WriteJson {
    /// Indents each event over several lines.
    pretty: bool,
}

impl Writer for WriteJson {
    fn ignores_schema(&self) -> bool {
        true
    }

    fn media_type(&self) -> &'static str {
        "application/x-ndjson"
    }

    fn print<'a>(&self, events: &[Event<'a>], setting: &Setting, out: &mut Printed, cx: &'a Context) {
        let style = Style { pretty: self.pretty, colour: setting.colour, arena: &cx.arena };
        for event in events {
            if style.pretty || style.colour {
                style.write(Value::Record(event.record), 0, &mut out.bytes);
            } else {
                json::write_record(event.record, &mut out.bytes);
            }
            out.bytes.push(b'\n');
            out.end_record();
        }
    }
}

struct Style<'a> {
    pretty: bool,
    colour: bool,
    arena: &'a Arena,
}

impl<'a> Style<'a> {
    fn write(&self, value: Value<'a>, depth: usize, out: &mut Vec<u8>) {
        match value.open(self.arena) {
            Value::Record(record) => self.members(b"{}", record.fields(), depth, out, |field, out| {
                self.paint("1;34", out, |out| out.extend_from_slice(field.key.quoted().as_bytes()));
                out.extend_from_slice(if self.pretty { b": " } else { b":" });
                self.write(field.value, depth + 1, out);
            }),
            Value::List(items) => {
                self.members(b"[]", items.iter(), depth, out, |item, out| self.write(*item, depth + 1, out))
            }
            Value::Null => self.paint("90", out, |out| json::write(value, out)),
            Value::Text(_) => self.paint("32", out, |out| json::write(value, out)),
            _ => self.paint("33", out, |out| json::write(value, out)),
        }
    }

    fn members<T>(
        &self,
        brackets: &[u8; 2],
        members: impl ExactSizeIterator<Item = T>,
        depth: usize,
        out: &mut Vec<u8>,
        write: impl Fn(T, &mut Vec<u8>),
    ) {
        let count = members.len();
        let new_line = |depth: usize, out: &mut Vec<u8>| {
            if self.pretty && count > 0 {
                out.push(b'\n');
                out.resize(out.len() + 2 * depth, b' ');
            }
        };
        out.push(brackets[0]);
        for (index, member) in members.enumerate() {
            new_line(depth + 1, out);
            write(member, out);
            out.extend((index + 1 < count).then_some(b','));
        }
        new_line(depth, out);
        out.push(brackets[1]);
    }

    fn paint(&self, code: &str, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if !self.colour {
            return write(out);
        }
        out.extend(["\x1b[", code, "m"].iter().flat_map(|part| part.bytes()));
        write(out);
        out.extend_from_slice(b"\x1b[0m");
    }
}
