//! Plain lines of text.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use weir_api::{
    Chunk, Context, Cut, Decoder, Diagnostic, Event, Events, Example, Field, FormatDef, Key, Options, Part,
    Printed, Reader, Record, Result, Setting, Splitter, Supply, Value, Writer,
};

use crate::text::Text;

/// How long a live input must be quiet before a joined record counts as complete.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

pub fn definition() -> FormatDef {
    FormatDef {
        name: "lines",
        reader: Some(Part::new(|options: ReadLines| match (&options.start, &options.continuation) {
            (Some(_), Some(_)) => Err(Diagnostic::error("give `--start` or `--continuation`, not both")),
            _ => Ok(Arc::new(options) as Arc<dyn Reader>),
        })),
        writer: Some(Part::new(|options: WriteLines| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read lines -s",
                input: "one\n\ntwo",
                output: "{\"line\":\"one\"}\n{\"line\":\"two\"}",
            },
            Example {
                pipeline: r#"read lines --start "^\d""#,
                input: "12:00 failed\n  at main\n12:01 done",
                output: "{\"line\":\"12:00 failed\\n  at main\"}\n{\"line\":\"12:01 done\"}",
            },
            Example { pipeline: "write lines", input: r#"{"host":"db1","load":0.5}"#, output: "db1 0.5" },
        ],
        ..FormatDef::default()
    }
}

/// Reads each line as `{"line": …}`, without its line break.
///
/// `--start` and `--continuation` join the lines of a stack trace or the like into one event. On a live
/// input, the last of these is complete after a second of silence.
#[derive(Clone, Options)]
struct ReadLines {
    /// Leaves out empty lines.
    #[option(short = 's')]
    skip_empty: bool,
    /// A line that matches begins an event, and any other is joined to the one before.
    start: Option<Regex>,
    /// A line that matches is joined to the one before.
    continuation: Option<Regex>,
    #[option(flatten)]
    text: Text,
}

impl ReadLines {
    fn joins(&self) -> bool {
        self.start.is_some() || self.continuation.is_some()
    }

    fn begins_event(&self, line: &str) -> bool {
        let line = line.strip_suffix('\r').unwrap_or(line);
        self.start.as_ref().is_none_or(|start| start.is_match(line))
            && !self.continuation.as_ref().is_some_and(|continuation| continuation.is_match(line))
    }

    fn emit<'a>(&self, text: &'a str, bytes: Range<usize>, out: &mut Events<'a>, cx: &'a Context) {
        static LINE: LazyLock<Key> = LazyLock::new(|| Key::new("line"));
        let mut line = &text[bytes.clone()];
        line = line.strip_suffix('\r').unwrap_or(line);
        if self.joins() && line.contains('\r') {
            line = cx.arena.alloc_str(&line.replace("\r\n", "\n"));
        }
        if !(self.skip_empty && line.is_empty()) {
            out.push(Event::read(
                Record::new(cx.arena.alloc([Field { key: &LINE, value: Value::Text(line) }])),
                bytes,
            ));
        }
    }
}

impl Reader for ReadLines {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(self.clone())
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(self.clone())
    }

    fn encoding(&self) -> Option<&str> {
        self.text.encoding()
    }
}

impl Splitter for ReadLines {
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>> {
        crate::text::note_lone_returns(input, supply, cx);
        let line_starts = memchr::memrchr_iter(b'\n', input).map(|newline| newline + 1);
        let length = match supply {
            Supply::Ended => Some(input.len()),
            _ if !self.joins() || matches!(supply, Supply::Paused(quiet) if quiet >= JOIN_TIMEOUT) => {
                line_starts.clone().next()
            }
            _ => {
                let mut lines = line_starts.clone().skip(1).zip(line_starts);
                let begins = |&(start, end): &(usize, usize)| {
                    self.begins_event(&String::from_utf8_lossy(&input[start..end - 1]))
                };
                lines.find(begins).map(|(start, _)| start)
            }
        };
        Ok(length.map(|length| Cut { length, context: None }))
    }
}

impl Decoder for ReadLines {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        for Range { start, end } in
            chunk.pieces.iter().map(|piece| piece.bytes.clone()).filter(|bytes| !bytes.is_empty())
        {
            let end = end - usize::from(chunk.text[..end].ends_with('\n'));
            let line_ends =
                memchr::memchr_iter(b'\n', &chunk.text.as_bytes()[start..end]).map(|newline| start + newline);
            let (mut event, mut line) = (start, start);
            for line_end in line_ends.chain([end]) {
                if line > event && self.begins_event(&chunk.text[line..line_end]) {
                    self.emit(chunk.text, event..line - 1, out, cx);
                    event = line;
                }
                line = line_end + 1;
            }
            self.emit(chunk.text, event..end, out, cx);
        }
    }
}

/// Writes each event's values on one line, with spaces between them and without their names.
///
/// Nulls are left out, and lists and records are written as JSON.
#[derive(Options)]
struct WriteLines {}

impl Writer for WriteLines {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        for event in events {
            for (index, field) in event.record.fields().filter(|field| !field.value.is_null()).enumerate() {
                out.bytes.extend((index > 0).then_some(b' '));
                out.bytes.extend_from_slice(field.value.display(&cx.arena).as_bytes());
            }
            out.bytes.push(b'\n');
            out.end_record();
        }
    }
}
