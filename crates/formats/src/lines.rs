//! Plain lines of text.

use std::sync::LazyLock;

use regex::Regex;
use weir_api::{
    Arena, Context, Diagnostic, Event, Example, Field, Fields, FormatDef, Key, Options, Part, Printed,
    Record, Setting, Value, Writer,
};

use crate::linewise::{self, LineFormat, Reason};
use crate::text::Text;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "lines",
        reader: Some(Part::new(|options: ReadLines| match (&options.start, &options.continuation) {
            (Some(_), Some(_)) => Err(Diagnostic::error("give `--start` or `--continuation`, not both")),
            _ => linewise::reader(options.clone(), options.text),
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
/// As in every format of lines, a carriage return alone ends a line if the input's first MiB has no line feed.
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

impl LineFormat for ReadLines {
    const VERBATIM: bool = true;

    fn schema(&self) -> &str {
        ""
    }

    fn skips(&self, line: &str) -> bool {
        self.skip_empty && line.is_empty()
    }

    fn joins(&self) -> bool {
        self.start.is_some() || self.continuation.is_some()
    }

    fn continues(&self, line: &str) -> bool {
        self.start.as_ref().is_some_and(|start| !start.is_match(line))
            || self.continuation.as_ref().is_some_and(|continuation| continuation.is_match(line))
    }

    #[inline]
    fn read<'a>(&'a self, line: &'a str, _: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        static LINE: LazyLock<Key> = LazyLock::new(|| Key::new("line"));
        Ok(Record::new(arena.alloc([Field { key: &LINE, value: Value::Text(line) }])))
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
