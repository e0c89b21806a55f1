//! The reader of separated values.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use weir_api::{
    CellReader, Chunk, Context, Cut, Decoder, Diagnostic, Event, Events, Field, Key, Layout, Mark, Options,
    Reader, Record, Result, Row, Slot, Span, Splitter, Supply, Value, unique_names,
};

use super::dialect::{self, Dialect, Scanned};
use super::formula::unguard;
use super::header::{self, Found, Search};
use super::{Family, Separator};
use crate::cells::MAX_COLUMNS;
use crate::text::Text;

/// Reads a header and rows of cells, quoted as in RFC 4180.
///
/// Each file's first rows show whether it has commas, semicolons, tabs or bars between its cells, and
/// whether a title stands above the header; `ssv` has single spaces. Blank rows are skipped. A row with
/// too many or too few cells is rejected, as is one with an unmatched quote unless tabs separate the cells.
///
/// A cell becomes a number only if it is plainly one, and an empty cell is null. A repeated column name
/// gets a number, as in `name_2`.
#[derive(Clone, Options)]
pub struct ReadCsv {
    /// The character between cells, where it should not be found from the file.
    separator: Option<Separator>,
    /// The column names, with commas between them, for input that has no header.
    header: Option<String>,
    /// For input that has no header: names the columns `column_1`, `column_2` and so on.
    no_header: bool,
    /// Skips exactly this many lines, and takes the next row as the header.
    skip: Option<u64>,
    /// A cell that stands for null, such as `NULL`. For `ssv` it is `-`.
    null: Option<String>,
    /// Keeps every cell as text.
    raw: bool,
    #[option(flatten)]
    text: Text,
}

#[derive(Clone)]
pub struct CsvReader {
    options: ReadCsv,
    separators: Vec<u8>,
    /// For `parse`, where the options give the header.
    given: Option<Arc<Header>>,
}

impl CsvReader {
    pub(super) fn new(mut options: ReadCsv, family: Family) -> Self {
        options.null = options.null.or(family.null.filter(|_| !options.raw).map(str::to_owned));
        let separators = options.separator.map_or(family.separators.to_vec(), |Separator(byte)| vec![byte]);
        let given = options.given_names().map(|names| {
            let dialect = Dialect { separator: separators[0], newline: b'\n', width: names.len() };
            Arc::new(Header::new(&options, dialect, &names, names.len(), "", false))
        });
        Self { options, separators, given }
    }

    fn header(&self, found: &Found, input: &[u8]) -> Result<Header> {
        let (options, row) = (&self.options, &found.header);
        let numbered = || options.no_header.then(|| (0..row.cells.len()).map(header::unnamed).collect());
        if let Some(names) = options.given_names().or_else(numbered) {
            return Ok(Header::new(
                options,
                Dialect { width: names.len(), ..found.dialect },
                &names,
                names.len(),
                "",
                false,
            ));
        }
        if row.cells.len() > MAX_COLUMNS {
            return Err(Diagnostic::error(format!(
                "the header has more than the limit of {MAX_COLUMNS} columns"
            ))
            .help("check that this is the right format for the input"));
        }
        let text = String::from_utf8_lossy(&input[row.bytes.clone()]);
        // A writer that quotes what needs no quotes also writes `""` for a missing value.
        let quotes_all = row.all_quoted
            && row
                .cells
                .iter()
                .any(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        Ok(Header::new(
            options,
            found.dialect,
            &row.names(),
            row.extent(),
            text.trim_end_matches(['\r', '\n']),
            quotes_all,
        ))
    }
}

impl ReadCsv {
    fn given_names(&self) -> Option<Vec<String>> {
        self.header.as_ref().map(|names| unique_names(names.split(',').map(|name| name.trim().to_owned())))
    }
}

impl Reader for CsvReader {
    fn splitter(&self) -> Box<dyn Splitter> {
        let to_skip = self.options.skip.unwrap_or(0);
        Box::new(CsvSplitter { reader: self.clone(), to_skip, header: None, quoted: Vec::new() })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<CsvDecoder>::default()
    }

    fn encoding(&self) -> Option<&str> {
        self.options.text.encoding()
    }

    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        let Some(header) = &self.given else { return weir_api::parse_whole(self, text, cx) };
        let (bytes, mut marks) = (text.as_bytes(), Vec::with_capacity(header.keys.len() + 1));
        let row = header.dialect.row(bytes, 0, true, &mut header.dialect.finder(bytes), &mut marks)?;
        header.listed(text, &marks, &row, cx).ok().filter(|_| row.next == text.len())
    }
}

/// What is known about one file's rows.
struct Header {
    dialect: Dialect,
    keys: Vec<Key<'static>>,
    /// How many columns have names. Unnamed ones after them appear only where they are filled.
    named: usize,
    layout: Layout,
    /// The header's own text, to notice it when it comes again.
    text: String,
    typed: CellReader,
    null: Option<String>,
    /// Whether `""` is the empty string rather than null.
    keeps_empty: bool,
}

impl Header {
    fn new(
        options: &ReadCsv,
        dialect: Dialect,
        names: &[String],
        named: usize,
        text: &str,
        quotes_all: bool,
    ) -> Self {
        let (typed, plain): (CellReader, CellReader) = match (options.raw, quotes_all) {
            (true, _) => (typed::<true>, plain::<true, true>),
            (false, false) => (typed::<false>, plain::<false, true>),
            (false, true) => (typed::<false>, plain::<false, false>),
        };
        let keys: Vec<_> = names.iter().map(|name| Key::new(name)).collect();
        let slot = |index| Slot::Cell(Mark { index, plus: 0 }, Mark { index: index + 1, plus: -1 }, plain);
        let layout = Layout::new(keys[..named].iter().cloned().zip((0..).map(slot)).collect(), None);
        Self {
            dialect,
            keys,
            named,
            layout,
            text: text.to_owned(),
            typed,
            null: options.null.clone(),
            keeps_empty: !quotes_all,
        }
    }

    /// Builds the record of a row that its layout cannot read.
    fn listed<'a>(
        &'a self,
        text: &'a str,
        marks: &[u32],
        row: &Scanned,
        cx: &'a Context,
    ) -> Result<Record<'a>, String> {
        if row.unmatched_quote && !self.dialect.unmatched_quote_is_data() {
            return Err("a cell opens a quote that is not closed at the cell's end".into());
        }
        let count = marks.len() - 1;
        let is_filled = |cell: &str| !matches!(cell, "" | "\"\"");
        if count < self.named || dialect::cells(text, marks).skip(self.keys.len()).any(is_filled) {
            return Err(format!("the row has {count} cell(s), but the header has {}", self.keys.len()));
        }
        let cells = dialect::cells(text, marks).zip(&self.keys).enumerate();
        let fields = cells.filter(|(index, (cell, _))| *index < self.named || is_filled(cell)).map(
            |(_, (cell, key))| {
                let value = match dialect::unquote(cell) {
                    Some(Cow::Borrowed("")) if self.keeps_empty => Value::Text(""),
                    Some(Cow::Borrowed(inside)) => (self.typed)(inside),
                    Some(Cow::Owned(inside)) => (self.typed)(cx.arena.alloc_str(&inside)),
                    None if self.null.as_deref() == Some(cell) => Value::Null,
                    None => (self.typed)(cell),
                };
                Field { key, value }
            },
        );
        Ok(Record::collect(fields, &cx.arena))
    }
}

#[inline(always)]
fn typed<const RAW: bool>(text: &str) -> Value<'_> {
    match text.as_bytes().first() {
        Some(b'\'') => Value::Text(unguard(text)),
        _ if RAW => Value::Text(text),
        None => Value::Null,
        Some(_) => Value::untyped(text),
    }
}

/// Reads a cell that is bare, or quoted with no quotes inside.
fn plain<const RAW: bool, const KEEPS_EMPTY: bool>(cell: &str) -> Value<'_> {
    match cell.as_bytes() {
        b"\"\"" if KEEPS_EMPTY => Value::Text(""),
        [b'"', ..] => typed::<RAW>(&cell[1..cell.len() - 1]),
        _ => typed::<RAW>(cell),
    }
}

struct CsvSplitter {
    reader: CsvReader,
    to_skip: u64,
    header: Option<Arc<Header>>,
    quoted: Vec<(usize, usize)>,
}

impl Splitter for CsvSplitter {
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>> {
        let ended = supply == Supply::Ended;
        let all = ended.then_some(input.len());
        if let Some(header) = &self.header {
            let length = all.or_else(|| header.dialect.last_row_end(input, &mut self.quoted));
            return Ok(length.map(|length| Cut { length, context: Some(header.clone()) }));
        }
        let ignored = |length| Cut { length, context: None };
        if self.to_skip > 0 {
            let line = memchr::memchr(b'\n', input).map(|newline| newline + 1).or(all);
            self.to_skip -= u64::from(line.is_some());
            return Ok(line.map(ignored));
        }
        let options = &self.reader.options;
        let has_header = options.header.is_none() && !options.no_header;
        // A live input cannot be made to wait for a full sample; its whole lines so far must do.
        let paused = memchr::memrchr(b'\n', input)
            .filter(|_| matches!(supply, Supply::Paused(_)))
            .map(|newline| &input[..=newline]);
        let sample = paused.unwrap_or(input);
        let found = match header::search(
            sample,
            &self.reader.separators,
            ended || paused.is_some(),
            has_header && options.skip.is_none(),
        ) {
            Search::NeedsMore => return Ok(None),
            Search::Blank => return Ok(Some(ignored(sample.len()))),
            Search::Found(found)
                if paused.is_some() && found.dialect.width == 1 && found.header.bytes.end == sample.len() =>
            {
                return Ok(None);
            }
            Search::Found(found) => found,
        };
        if let Some(title) = found.titles.first() {
            let (count, title) = (found.titles.len(), Value::Text(title).excerpt());
            cx.warn(Span::default(), "title", || {
                format!("skipped {count} title row(s) above the header, beginning with {title}; `--skip N` says how many there are")
            });
        }
        self.header = Some(Arc::new(self.reader.header(&found, input)?));
        match if has_header { found.header.bytes.end } else { found.header.bytes.start } {
            0 => self.split(input, supply, cx),
            length => Ok(Some(ignored(length))),
        }
    }
}

#[derive(Default)]
struct CsvDecoder {
    marks: Vec<u32>,
    /// The events whose records wait for the marks to stand still: each one's index, piece and marks.
    plain: Vec<(usize, usize, Range<usize>)>,
}

impl Decoder for CsvDecoder {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let (Self { marks, plain }, text) = (self, chunk.text);
        let headers: Vec<Option<&Header>> = chunk.pieces.iter().map(|piece| piece.context()).collect();
        marks.clear();
        for (index, piece) in chunk.pieces.iter().enumerate() {
            let Some(header) = headers[index] else { continue };
            let (dialect, bytes, mut start) =
                (header.dialect, &text.as_bytes()[..piece.bytes.end], piece.bytes.start);
            let is_simple = header.null.is_none() && header.named == dialect.width;
            let mut finder = dialect.finder(bytes);
            finder.seek(start);
            while start < bytes.len() {
                let first = marks.len();
                let row =
                    dialect.row(bytes, start, true, &mut finder, marks).expect("a piece holds whole rows");
                let (count, extent) = (marks.len() - first - 1, start..marks[marks.len() - 1] as usize - 1);
                start = row.next;
                if header.skips(&text[extent.clone()], count, cx) {
                    marks.truncate(first);
                } else if is_simple && count == dialect.width && !row.irregular {
                    plain.push((out.len(), index, first..marks.len()));
                    out.push(Event::read(Record::EMPTY, extent));
                } else {
                    match header.listed(text, &marks[first..], &row, cx) {
                        Ok(record) => out.push(Event::read(record, extent)),
                        Err(reason) => cx.reject(extent, reason),
                    }
                    marks.truncate(first);
                }
            }
        }
        let marks: &'a [u32] = marks;
        for (event, piece, range) in plain.drain(..) {
            let layout = &headers[piece].expect("it had rows").layout;
            out[event].record =
                Record::from_row(layout, cx.arena.alloc(Row { text, marks: &marks[range], compact: false }));
        }
    }
}

impl Header {
    /// Whether a row of `count` cells is blank, or is the header over again.
    #[inline(always)]
    fn skips(&self, row: &str, count: usize, cx: &Context) -> bool {
        let is_padding =
            |byte: u8| byte == self.dialect.separator || byte == b' ' || (byte == b'"' && !self.keeps_empty);
        if row.bytes().all(is_padding) {
            return true;
        }
        let repeats = count > 1 && row.trim_start_matches('\u{feff}') == self.text;
        if repeats {
            cx.warn(Span::default(), "header", || "skipped a row that repeats the header".into());
        }
        repeats
    }
}
