//! From rows to events.

use std::borrow::Cow;

use weir_api::{
    CellReader, Chunk, Context, Decoder, Event, Events, Field, Fields, Key, Layout, Mark, Record, Row, Slot,
    Span, Value,
};

use super::bulk::Bulk;
use super::dialect::{self, Dialect, Quotes};
use super::formula::unguard;

/// How cells get their types.
#[derive(Clone, Default)]
pub struct Typing {
    pub raw: bool,
    pub null: Option<String>,
    /// The file quotes every cell, so `""` is null rather than the empty string.
    pub quotes_all: bool,
    /// The header has a space after each separator, so such a space is not content.
    pub is_spaced: bool,
}

/// What is known about one file's rows.
pub struct Header {
    pub dialect: Dialect,
    keys: Vec<Key<'static>>,
    /// How many columns have names. Unnamed ones after them appear only where they are filled.
    named: usize,
    /// Reads a row of the right width with no quotes inside its cells, if the typing allows.
    layout: Option<Layout>,
    /// The header's own text, to notice it when it comes again.
    text: String,
    typing: Typing,
}

impl Header {
    pub fn new(dialect: Dialect, names: &[String], named: usize, text: &str, typing: Typing) -> Self {
        let [inner, last]: [CellReader; 2] = match (typing.raw, typing.quotes_all) {
            (true, _) => [plain::<true, true, false>, plain::<true, true, true>],
            (false, false) => [plain::<false, true, false>, plain::<false, true, true>],
            (false, true) => [plain::<false, false, false>, plain::<false, false, true>],
        };
        let keys: Vec<_> = names.iter().map(|name| Key::new(name)).collect();
        let slot = |index: u32| {
            let read = if index as usize + 1 == keys.len() { last } else { inner };
            Slot::Cell(Mark { index, plus: 0 }, Mark { index: index + 1, plus: -1 }, read)
        };
        let is_simple = typing.null.is_none() && !typing.is_spaced && named == keys.len();
        let layout =
            is_simple.then(|| Layout::new(keys.iter().cloned().zip((0..).map(slot)).collect(), None));
        Self {
            dialect: Dialect { width: keys.len(), ..dialect },
            keys,
            named,
            layout,
            text: text.to_owned(),
            typing,
        }
    }

    /// Builds the record of a row that the layout cannot read.
    pub fn listed<'a>(
        &'a self,
        text: &'a str,
        marks: &[u32],
        quotes: Quotes,
        needed: &Fields,
        cx: &'a Context,
    ) -> Result<Record<'a>, String> {
        if quotes == Quotes::Unmatched && !self.dialect.unmatched_quote_is_data() {
            return Err("a cell opens a quote that is not closed at the cell's end".into());
        }
        let count = marks.len() - 1;
        let cell = |index| match dialect::cell(text, marks, index) {
            cell if self.typing.is_spaced && index > 0 => cell.strip_prefix(' ').unwrap_or(cell),
            cell => cell,
        };
        let is_filled = |index: usize| !matches!(cell(index), "" | "\"\"");
        if count < self.named || (self.keys.len()..count).any(is_filled) {
            return Err(format!("the row has {count} cell(s), but the header has {}", self.keys.len()));
        }
        let typed = if self.typing.raw { typed::<true> } else { typed::<false> };
        let mut fields = weir_api::ArenaVec::with_capacity_in(self.named, &cx.arena);
        for (index, key) in self.keys.iter().enumerate().take(count) {
            if needed.includes(key) && (index < self.named || is_filled(index)) {
                let value = match dialect::unquote(cell(index)) {
                    Some(Cow::Borrowed("")) if !self.typing.quotes_all => Value::Text(""),
                    Some(Cow::Borrowed(inside)) => typed(inside),
                    Some(Cow::Owned(inside)) => typed(cx.arena.alloc_str(&inside)),
                    None if self.typing.null.as_deref() == Some(cell(index)) => Value::Null,
                    None => typed(cell(index)),
                };
                fields.push(Field { key, value });
            }
        }
        Ok(Record::new(fields.into_bump_slice()))
    }

    /// Whether a row is blank, or is the header over again.
    #[inline(always)]
    fn skips(&self, row: &[u8], cx: &Context) -> bool {
        let is_padding = |&byte: &u8| {
            byte == self.dialect.separator || byte == b' ' || (byte == b'"' && self.typing.quotes_all)
        };
        if row.iter().all(is_padding) {
            return true;
        }
        let row =
            if row[0] == 0xef { row.strip_prefix(crate::text::BYTE_ORDER_MARK).unwrap_or(row) } else { row };
        let repeats = row == self.text.as_bytes() && self.keys.len() > 1;
        if repeats {
            cx.warn(Span::default(), "header", || "skipped a row that repeats the header".into());
        }
        repeats
    }

    #[inline(always)]
    fn emit<'a>(
        &'a self,
        chunk: &Chunk<'a>,
        marks: &'a [u32],
        quotes: Quotes,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) {
        let (text, start) = (chunk.text, marks[0] as usize);
        let row = dialect::without_returns(&text.as_bytes()[start..marks[marks.len() - 1] as usize - 1]);
        if self.skips(row, cx) {
            return;
        }
        let record = match &self.layout {
            Some(layout) if marks.len() == self.keys.len() + 1 && quotes == Quotes::Plain => {
                Record::from_row(layout, cx.arena.alloc(Row { text, marks, compact: false }))
            }
            _ => match self.listed(text, marks, quotes, chunk.needed, cx) {
                Ok(record) => record,
                Err(reason) => return cx.reject(start..start + row.len(), reason),
            },
        };
        out.push(Event::read(record, start..start + row.len()));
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
fn plain<const RAW: bool, const KEEPS_EMPTY: bool, const ENDS_ROW: bool>(cell: &str) -> Value<'_> {
    let cell = if ENDS_ROW { &cell[..dialect::without_returns(cell.as_bytes()).len()] } else { cell };
    match cell.as_bytes() {
        b"\"\"" if KEEPS_EMPTY => Value::Text(""),
        [b'"', ..] => typed::<RAW>(&cell[1..cell.len() - 1]),
        _ => typed::<RAW>(cell),
    }
}

/// One for each piece of a chunk.
#[derive(Default)]
pub struct CsvDecoder(Vec<Bulk>);

impl Decoder for CsvDecoder {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let pieces: Vec<_> = chunk
            .pieces
            .iter()
            .filter_map(|piece| Some((piece.context::<Header>()?, piece.bytes.clone())))
            .collect();
        self.0.resize_with(self.0.len().max(pieces.len()), Bulk::default);
        for ((header, piece), bulk) in pieces.into_iter().zip(&mut self.0) {
            let bytes = &chunk.text.as_bytes()[..piece.end];
            if bulk.scan(header.dialect, bytes, piece.start) {
                let mut pairs = bulk.pairs.as_slice();
                for marks in bulk.rows() {
                    let inside = pairs.iter().take_while(|&&pair| pair < marks[marks.len() - 1]).count();
                    pairs = &pairs[inside..];
                    header.emit(
                        &chunk,
                        marks,
                        if inside == 0 { Quotes::Plain } else { Quotes::Doubled },
                        out,
                        cx,
                    );
                }
                continue;
            }
            let (mut start, mut marks) = (piece.start, Vec::new());
            while start < bytes.len() {
                let quotes =
                    header.dialect.row(bytes, start, true, &mut marks).expect("a piece holds whole rows");
                start = marks[marks.len() - 1] as usize;
                header.emit(&chunk, cx.arena.alloc_slice_copy(&marks), quotes, out, cx);
            }
        }
    }
}
