//! What CEF and LEEF share: a header of cells between pipes, which may stand behind a syslog header.

use std::sync::LazyLock;

use weir_api::{Arena, ArenaVec, Field, Fields, Key, Options, Record, Value};

use crate::escapes::{self, escape, split_unescaped, unescape};
use crate::pairs::{Leaves, Typing, text_or_empty};
use crate::scan;
use crate::syslog::{self, Dates, Message};

static SYSLOG: LazyLock<Key> = LazyLock::new(|| Key::new("syslog"));

#[derive(Clone, Default, Options)]
pub struct Reading {
    #[option(flatten)]
    pub typing: Typing,
    #[option(flatten)]
    dates: Dates,
}

pub struct Header<'a> {
    /// What stands before the marker.
    pub prefix: &'a str,
    pub version: &'a str,
    /// What follows the version's pipe.
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    /// Finds the first `MARKER:VERSION|`.
    pub fn find(line: &'a str, marker: &str) -> Option<Self> {
        scan::positions(line, b':').find_map(|colon| {
            let prefix = line[..colon].strip_suffix(marker)?;
            Self::at_version(prefix, line[colon + 1..].trim_ascii_start())
        })
    }

    pub fn at_version(prefix: &'a str, text: &'a str) -> Option<Self> {
        let length = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
        let (version, rest) = text.split_at(length);
        Some(Self { prefix, version, rest: rest.strip_prefix('|').filter(|_| length > 0)? })
    }

    /// Takes the next cells. The last one needs no pipe after it.
    pub fn cells<const N: usize>(&mut self, arena: &'a Arena) -> Option<[Value<'a>; N]> {
        let (mut cells, backslash) = ([Value::Null; N], memchr::memchr(b'\\', self.rest.as_bytes()));
        let (whole, mut pipes) = (self.rest, scan::positions(self.rest, b'|'));
        for (index, cell) in cells.iter_mut().enumerate() {
            if let Some(pipe) = pipes.next().filter(|&pipe| backslash.is_none_or(|at| at > pipe)) {
                (*cell, self.rest) =
                    (Value::Text(&whole[whole.len() - self.rest.len()..pipe]), &whole[pipe + 1..]);
                continue;
            }
            let last = (index + 1 == N && !self.rest.is_empty()).then_some((self.rest, ""));
            let (text, rest) = split_unescaped(self.rest, b'|').or(last)?;
            *cell = Value::Text(unescape(text, arena, |after| escapes::literal(after, b"|\\")));
            self.rest = rest;
        }
        Some(cells)
    }

    /// Ends the record with what the syslog header says, if there is one.
    pub fn finish(
        &self,
        mut fields: ArenaVec<'a, Field<'a>>,
        reading: &Reading,
        needed: &Fields,
    ) -> Record<'a> {
        if !self.prefix.trim_ascii().is_empty() && needed.includes(&SYSLOG) {
            let arena = fields.bump();
            let message =
                Message::read(self.prefix, &reading.dates, arena).unwrap_or(Message::unknown(self.prefix));
            let said = message.record(arena).fields().filter_map(|field| match field.value {
                Value::Null | Value::Text("") => None,
                Value::Text(text) => Some(Field { value: Value::Text(text.trim_ascii_end()), ..field }),
                _ => Some(field),
            });
            fields.push(Field { key: &SYSLOG, value: Value::Record(Record::collect(said, arena)) });
        }
        Record::new(fields.into_bump_slice())
    }
}

/// Writes the event's syslog header if it has one, and sorts its other fields. `keys` are those of the
/// header's cells, which are returned, and last that of the pairs. These and all other fields go to `pairs`.
pub fn begin_line<'a, const N: usize>(
    record: Record<'a>,
    keys: &[Key; N],
    pairs: &mut Leaves<'a>,
    out: &mut Vec<u8>,
    arena: &'a Arena,
) -> [Option<&'a str>; N] {
    let nested = |key| record.get(key).and_then(|value| value.to_record(arena));
    let (header, own) = (nested(&SYSLOG), nested(&keys[N - 1]));
    header.into_iter().for_each(|header| syslog::write_header(header, out, arena));
    let is_placed = |key: &Key| {
        keys[..N - 1].iter().any(|known| known == key)
            || (own.is_some() && *key == keys[N - 1])
            || (header.is_some() && *key == *SYSLOG)
    };
    let others = Record::collect(record.fields().filter(|field| !is_placed(field.key)), arena);
    pairs.of(own.unwrap_or(Record::EMPTY), arena).add(others, arena);
    std::array::from_fn(|index| {
        let value = record.get(&keys[index]).filter(|value| index + 1 < N && !value.is_null());
        value.map(|value| text_or_empty(value, arena))
    })
}

/// Writes each cell with a pipe after it.
pub fn write_cells(cells: &[&str], out: &mut Vec<u8>) {
    for cell in cells {
        escape(cell, out, |byte| match byte {
            b'|' => Some("\\|"),
            b'\\' => Some("\\\\"),
            b'\n' | b'\r' => Some(" "),
            _ => None,
        });
        out.push(b'|');
    }
}

/// What names an event that has no name of its own.
pub fn default_name(schema: &str) -> &str {
    if schema.is_empty() { "event" } else { schema }
}
