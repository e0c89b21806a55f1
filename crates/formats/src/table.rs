//! Aligned columns, for people.

use std::io::{self, Write};
use std::iter::repeat_n;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;
use weir_api::{
    Context, Document, Event, Example, FormatDef, Options, Part, Printed, Refused, Result, Setting, Writer,
    is_plain_number,
};

use crate::cells::{Cells, Columns, MAX_COLUMNS};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// A longer cell is printed whole, but does not widen its column.
const MAX_WIDTH: usize = 120;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "table",
        writer: Some(Part::new(|options: WriteTable| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![Example {
            pipeline: "write table",
            input: "{\"host\":\"db1\",\"n\":7}\n{\"host\":\"gateway\",\"n\":120}",
            output: "host       n\n───────  ───\ndb1        7\ngateway  120",
        }],
        ..FormatDef::default()
    }
}

/// Writes aligned columns for people to read, with a new heading every 1,000 rows.
///
/// Nested fields get dotted names, null is blank, and control characters are shown as escapes.
#[derive(Options)]
struct WriteTable {}

fn visible(text: &str) -> String {
    let shown =
        |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() };
    // Only these bytes begin a control character.
    let may_hide = text.bytes().fold(false, |any, byte| any | matches!(byte, ..0x20 | 0x7f | 0xc2));
    if may_hide { text.chars().map(shown).collect() } else { text.to_owned() }
}

/// Of text that is visible.
fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

impl Writer for WriteTable {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        Cells::print(events, b' ', out, &cx.arena, |value, out| {
            if !value.is_null() {
                out.extend_from_slice(value.display(&cx.arena).as_bytes());
            }
        });
    }

    fn document(&self, _: &[u8]) -> Result<Box<dyn Document>> {
        Ok(Box::<Table>::default())
    }
}

#[derive(Default)]
struct Table {
    columns: Columns,
    /// The rows that wait to be aligned, and about how many bytes they take.
    rows: Vec<Vec<String>>,
    size: usize,
    /// For each column under the heading printed last: its width, and whether it holds only numbers.
    heading: Vec<(usize, bool)>,
    rows_under_heading: usize,
    has_printed: bool,
}

impl Document for Table {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let (cells, mut refused) = (Cells::of(printed), Vec::new());
        for row in records {
            if self.rows.len() + self.rows_under_heading >= PAGE_ROWS || self.size > PAGE_BYTES {
                self.flush(out)?;
                *self = Self { has_printed: true, ..Self::default() };
            }
            let Ok(placed) = self.columns.place(cells.names(row)) else {
                refused.push((
                    row,
                    format!("the table would have more than the limit of {MAX_COLUMNS} columns"),
                ));
                continue;
            };
            let text = |index: u32| {
                visible(str::from_utf8(cells.cell(printed, row, index as usize)).unwrap_or_default())
            };
            let placing = self.columns.placing(placed);
            self.rows.push(placing.cells.iter().map(|cell| cell.map(text).unwrap_or_default()).collect());
            self.size += printed.extent(row..row + 1).len() + placing.cells.len() * size_of::<String>();
        }
        Ok(refused)
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = self.columns.names().map(visible).collect();
        let mut heading = self.heading.clone();
        heading.extend(names[heading.len()..].iter().map(|name| (name.width(), true)));
        for row in &self.rows {
            for ((width, numeric), cell) in heading.iter_mut().zip(row) {
                *width = width_of(cell).min(MAX_WIDTH).max(*width);
                *numeric &= cell.is_empty() || is_plain_number(cell);
            }
        }
        let mut text = String::new();
        if heading != self.heading {
            text.extend(self.has_printed.then_some('\n'));
            align(&names, &heading, &mut text);
            align(
                &heading.iter().map(|(width, _)| "─".repeat(*width)).collect::<Vec<_>>(),
                &heading,
                &mut text,
            );
        }
        self.rows_under_heading += self.rows.len();
        self.rows.drain(..).for_each(|row| align(&row, &heading, &mut text));
        (self.heading, self.has_printed) = (heading, true);
        out.write_all(text.as_bytes())
    }
}

fn align(cells: &[String], heading: &[(usize, bool)], out: &mut String) {
    let start = out.len();
    for (cell, &(width, numeric)) in cells.iter().zip(heading) {
        let padding = width.saturating_sub(width_of(cell));
        out.extend(repeat_n(' ', if numeric { padding } else { 0 }));
        out.push_str(cell);
        out.extend(repeat_n(' ', if numeric { 2 } else { padding + 2 }));
    }
    out.truncate(start + out[start..].trim_end_matches(' ').len());
    out.push('\n');
}
