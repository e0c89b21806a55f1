//! The reader of separated values.

use std::sync::Arc;

use weir_api::{
    Context, Cut, Decoder, Diagnostic, Fields, Options, Reader, Record, Result, Span, Splitter, Supply,
    Value, unique_names,
};

use super::decode::{CsvDecoder, Header, Typing};
use super::dialect::Dialect;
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
/// gets a number, as in `name_2`. If the header has a space after each separator, cells lose that space too.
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
            let dialect =
                Dialect { separator: separators[0], newline: b'\n', width: names.len(), means_quotes: false };
            Arc::new(Header::new(dialect, &names, names.len(), "", options.typing()))
        });
        Self { options, separators, given }
    }

    fn header(&self, found: &Found, input: &[u8]) -> Result<Header> {
        let (options, row) = (&self.options, &found.header);
        let numbered = || options.no_header.then(|| (0..row.cells.len()).map(header::unnamed).collect());
        if let Some(names) = options.given_names().or_else(numbered) {
            return Ok(Header::new(found.dialect, &names, names.len(), "", options.typing()));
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
        let typing = Typing { quotes_all, is_spaced: row.is_spaced, ..options.typing() };
        Ok(Header::new(
            found.dialect,
            &row.names(),
            row.extent(),
            text.trim_end_matches(['\r', '\n']),
            typing,
        ))
    }
}

impl ReadCsv {
    fn typing(&self) -> Typing {
        Typing { raw: self.raw, null: self.null.clone(), ..Typing::default() }
    }

    fn given_names(&self) -> Option<Vec<String>> {
        self.header.as_ref().map(|names| unique_names(names.split(',').map(|name| name.trim().to_owned())))
    }
}

impl Reader for CsvReader {
    fn splitter(&self) -> Box<dyn Splitter> {
        let to_skip = self.options.skip.unwrap_or(0);
        Box::new(CsvSplitter { reader: self.clone(), to_skip, header: None })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<CsvDecoder>::default()
    }

    fn encoding(&self) -> Option<&str> {
        self.options.text.encoding()
    }

    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        let Some(header) = &self.given else { return weir_api::parse_whole(self, text, cx) };
        let mut marks = Vec::with_capacity(header.dialect.width + 1);
        let quotes = header.dialect.row(text.as_bytes(), 0, true, &mut marks)?;
        header
            .listed(text, &marks, quotes, &Fields::All, cx)
            .ok()
            .filter(|_| marks[marks.len() - 1] as usize >= text.len())
    }
}

struct CsvSplitter {
    reader: CsvReader,
    to_skip: u64,
    header: Option<Arc<Header>>,
}

impl Splitter for CsvSplitter {
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>> {
        let ended = supply == Supply::Ended;
        let all = ended.then_some(input.len());
        if let Some(header) = &self.header {
            let length = all.or_else(|| header.dialect.last_row_end(input));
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
