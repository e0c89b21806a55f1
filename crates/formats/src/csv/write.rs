//! The writer of separated values.

use std::io::{self, BufRead, Write};
use std::ops::Range;

use weir_api::state::Spool;
use weir_api::{
    Context, Diagnostic, Document, Event, Options, Printed, Refused, Result, Setting, Value, Writer,
};

use super::formula::needs_guard;
use super::header::{self, Search};
use super::{Family, Separator};
use crate::cells::{Cells, Columns, MAX_COLUMNS};

/// Writes a header and a row for each event, quoted as in RFC 4180.
///
/// Nested fields get dotted names and lists are written as JSON. Null and a missing field both give an
/// empty cell, or `-` in `ssv`. Text that a spreadsheet would run as a formula gets an apostrophe before
/// it, which weir's reader takes off again.
///
/// A finite run waits for its last event, so that every field has a column. A live one fixes the columns
/// at its first events, and `--append` takes them from the file; an event with another field is then rejected.
#[derive(Options)]
pub struct WriteCsv {
    /// The character between cells.
    separator: Option<Separator>,
    /// Leaves the header out.
    no_header: bool,
    /// What to write for null.
    null: Option<String>,
}

#[derive(Clone)]
pub struct CsvWriter {
    separator: u8,
    null: String,
    has_header: bool,
    /// For each byte, whether a cell that holds it is quoted.
    special: [bool; 256],
}

impl CsvWriter {
    pub(super) fn new(options: WriteCsv, family: Family) -> Self {
        let separator = options.separator.map_or(family.separators[0], |Separator(byte)| byte);
        let mut special = [false; 256];
        // A reader may take any of these for the separator, and a spreadsheet would then find a formula in
        // the middle of a cell.
        b"\"\r\n,;\t|".iter().chain([&separator]).for_each(|&byte| special[usize::from(byte)] = true);
        let null = options.null.unwrap_or_else(|| family.null.unwrap_or_default().to_owned());
        Self { separator, null, has_header: !options.no_header, special }
    }

    #[inline]
    fn write_text(&self, text: &str, quoted: bool, out: &mut Vec<u8>) {
        let is_special = text.bytes().fold(quoted, |found, byte| found | self.special[usize::from(byte)]);
        let guard = needs_guard(text).then_some(b'\'');
        if !is_special && !text.is_empty() && text != self.null {
            out.extend(guard);
            return out.extend_from_slice(text.as_bytes());
        }
        out.push(b'"');
        out.extend(guard);
        for part in text.split_inclusive('"') {
            out.extend_from_slice(part.as_bytes());
            out.extend(part.ends_with('"').then_some(b'"'));
        }
        out.push(b'"');
    }

    /// Writes a row that has `count` cells as one of `width`. A blank one gets `""`, so that readers keep it.
    fn write_row(&self, row: &[u8], count: usize, width: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(if count == 0 { self.null.as_bytes() } else { row });
        for _ in count.max(1)..width {
            out.push(self.separator);
            out.extend(self.null.bytes());
        }
        if out[start..].iter().all(|&byte| byte == self.separator || byte == b' ') {
            let first = out[start..]
                .iter()
                .position(|&byte| byte == self.separator)
                .map_or(out.len(), |end| start + end);
            out.insert(first, b'"');
            out.insert(start, b'"');
        }
        out.push(b'\n');
    }
}

impl Writer for CsvWriter {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        Cells::print(events, self.separator, out, &cx.arena, |value, out| match value {
            Value::Null => out.extend(self.null.bytes()),
            Value::Text(text) => self.write_text(text, false, out),
            Value::Json(_) => {
                self.write_text(cx.arena.alloc_str(&weir_api::json::to_string(value)), false, out)
            }
            _ => self.write_text(value.display(&cx.arena), false, out),
        });
    }

    fn document(&self, existing: &[u8]) -> Result<Box<dyn Document>> {
        let mut columns = Columns::default();
        let separators = [self.separator, b',', b';', b'\t'];
        if let (true, Search::Found(found)) =
            (self.has_header, header::search(existing, &separators, true, true))
        {
            if found.dialect.separator != self.separator {
                let theirs = char::from(found.dialect.separator).escape_default();
                return Err(Diagnostic::error(format!("the file has `{theirs}` between its cells"))
                    .help(format!("append to it with `write csv --separator \"{theirs}\"`")));
            }
            found.header.names().iter().for_each(|name| _ = columns.add(name));
            columns.fixed = true;
        }
        Ok(Box::new(Sheet {
            writer: self.clone(),
            columns,
            spool: Spool::default(),
            is_empty: true,
            has_breaks: false,
        }))
    }
}

struct Sheet {
    writer: CsvWriter,
    columns: Columns,
    /// Until the columns are fixed: each row's length and number of cells, then its text.
    spool: Spool,
    is_empty: bool,
    /// A cell of tab-separated text spans lines.
    has_breaks: bool,
}

impl Document for Sheet {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let (cells, mut refused) = (Cells::of(printed), Vec::new());
        let (mut last, mut arranged, mut text) = (None, Vec::new(), Vec::new());
        for row in records {
            let known = last.filter(|(shape, _)| *shape == cells.shape(row)).map(|(_, placed)| Ok(placed));
            let placed = match known.unwrap_or_else(|| self.columns.place(cells.names(row))) {
                Ok(placed) => placed,
                Err(name) if self.columns.fixed => {
                    refused.push((row, format!("the header is already written, and has no column `{name}`")));
                    continue;
                }
                Err(name) => {
                    refused
                        .push((row, format!("a column for `{name}` would pass the limit of {MAX_COLUMNS}")));
                    continue;
                }
            };
            last = Some((cells.shape(row), placed));
            let placing = self.columns.placing(placed);
            let line = if placing.in_order {
                &printed.bytes[printed.extent(row..row + 1)]
            } else {
                arranged.clear();
                for cell in &placing.cells {
                    match cell {
                        Some(index) => arranged.extend_from_slice(cells.cell(printed, row, *index as usize)),
                        None => arranged.extend(self.writer.null.bytes()),
                    }
                    arranged.push(self.writer.separator);
                }
                &arranged
            };
            let line = &line[..line.len() - 1];
            if self.columns.fixed {
                self.writer.write_row(line, placing.cells.len(), self.columns.len(), &mut text);
            } else {
                self.spool.buffer.extend(
                    [line.len(), placing.cells.len()].map(|size| (size as u32).to_le_bytes()).as_flattened(),
                );
                self.spool.buffer.extend_from_slice(line);
                self.is_empty = false;
                self.has_breaks |= self.writer.separator == b'\t' && line.contains(&b'\n');
            }
        }
        self.spool.settle()?;
        out.write_all(&text).map(|()| refused)
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::replace(&mut self.is_empty, true) {
            return Ok(());
        }
        self.columns.fixed = true;
        let (mut text, mut line) = (Vec::new(), Vec::new());
        if self.writer.has_header && self.columns.len() > 0 {
            for name in self.columns.names() {
                // A quoted first name tells the reader that such lines are not rows of their own.
                self.writer.write_text(
                    name,
                    self.has_breaks && text.is_empty() && self.columns.len() > 1,
                    &mut text,
                );
                text.push(self.writer.separator);
            }
            text.pop();
            text.push(b'\n');
        }
        let mut spooled = std::mem::take(&mut self.spool).into_reader()?;
        while !spooled.fill_buf()?.is_empty() {
            let mut sizes = [[0; 4]; 2];
            spooled.read_exact(sizes.as_flattened_mut())?;
            let [length, count] = sizes.map(|size| u32::from_le_bytes(size) as usize);
            line.resize(length, 0);
            spooled.read_exact(&mut line)?;
            self.writer.write_row(&line, count, self.columns.len(), &mut text);
            if text.len() > 256 << 10 {
                out.write_all(&text)?;
                text.clear();
            }
        }
        out.write_all(&text)
    }

    fn rest(&mut self) -> io::Result<()> {
        self.spool.rest()
    }
}
