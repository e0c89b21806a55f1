//! Finding the separator and the header in a file's first rows.

use std::ops::Range;

use weir_api::{is_plain_number, unique_names};

use super::dialect::{self, Dialect};
use super::formula::unguard;

const SAMPLE_ROWS: usize = 24;
const SAMPLE_BYTES: usize = 1 << 20;

pub struct Found {
    pub dialect: Dialect,
    /// The rows above the header that hold any text.
    pub titles: Vec<String>,
    pub header: SampleRow,
}

#[derive(Clone)]
pub struct SampleRow {
    /// Where it is in the input, with its line break.
    pub bytes: Range<usize>,
    pub cells: Vec<String>,
    pub all_quoted: bool,
    /// A space follows every separator.
    pub is_spaced: bool,
    after_blank: bool,
}

impl SampleRow {
    /// The number of cells up to the last that is filled.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn names(&self) -> Vec<String> {
        let name =
            |(index, cell): (usize, &String)| if cell.is_empty() { unnamed(index) } else { cell.clone() };
        unique_names(self.cells.iter().enumerate().map(name))
    }
}

pub fn unnamed(index: usize) -> String {
    format!("column_{}", index + 1)
}

pub enum Search {
    Found(Found),
    /// The input holds only blank rows.
    Blank,
    NeedsMore,
}

/// Looks at the first rows of `input`. With `titles`, the header need not be the first of them.
pub fn search(input: &[u8], separators: &[u8], ended: bool, titles: bool) -> Search {
    // A quote with no partner must not keep the search waiting for the end of a large file.
    let enough = input.get(..4 * SAMPLE_BYTES).and_then(|start| memchr::memrchr2(b'\n', b'\r', start));
    let (input, ended) = enough.map_or((input, ended), |last| (&input[..=last], true));
    let first_break = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
    let newline = match input[first_break..].iter().find(|&&byte| byte != b'\r') {
        None if !ended => return Search::NeedsMore,
        Some(b'\n') | None => b'\n',
        Some(_) => b'\r',
    };
    let (separators, start) = match &input[..first_break] {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator @ 1..0x80] => {
            (std::slice::from_ref(separator), first_break)
        }
        _ => (separators, 0),
    };
    let mut best: Option<((usize, usize), Found)> = None;
    for (rank, &separator) in separators.iter().enumerate() {
        let dialect = Dialect { separator, newline, width: 0, means_quotes: false };
        let Some(rows) = sample(input, start, dialect, ended) else { return Search::NeedsMore };
        let Some(first) = rows.first() else { return Search::Blank };
        let header = if titles { header_index(&rows) } else { 0 };
        let (width, table) = (rows[header].cells.len(), &rows[header..]);
        let agreeing = table.iter().filter(|row| row.cells.len() == width).count();
        // Another separator than the usual one must split the header and most rows alike.
        let is_credible = width > 1 && agreeing * 2 > table.len() && (header == 0 || agreeing > 1);
        let score = if is_credible { (agreeing, width) } else { (usize::from(width > 1), 0) };
        if rank == 0 || (is_credible && best.as_ref().is_some_and(|(best, _)| score > *best)) {
            let text =
                |row: &SampleRow| String::from_utf8_lossy(input[row.bytes.clone()].trim_ascii()).into_owned();
            let (titles, header) =
                (rows[..header].iter().map(text).collect(), table.first().unwrap_or(first).clone());
            let means_quotes = input[header.bytes.start] == b'"' && !header.cells[0].starts_with('"');
            best =
                Some((score, Found { dialect: Dialect { width, means_quotes, ..dialect }, titles, header }));
        }
    }
    best.map_or(Search::Blank, |(_, found)| Search::Found(found))
}

/// The first rows that are not blank. `None` if more bytes are needed.
fn sample(input: &[u8], mut at: usize, dialect: Dialect, ended: bool) -> Option<Vec<SampleRow>> {
    let (mut rows, mut marks, mut after_blank) = (Vec::new(), Vec::new(), false);
    while rows.len() < SAMPLE_ROWS && !(ended && at == input.len()) && (rows.is_empty() || at < SAMPLE_BYTES)
    {
        dialect.row(input, at, ended, &mut marks)?;
        let next = input.len().min(marks[marks.len() - 1] as usize);
        let raw = marks
            .windows(2)
            .map(|pair| String::from_utf8_lossy(&input[pair[0] as usize..pair[1] as usize - 1]));
        let text =
            |cell: &str| unguard(dialect::unquote(cell.trim()).as_deref().unwrap_or(cell).trim()).to_owned();
        let cells = raw.clone().map(|cell| text(&cell)).collect();
        let all_quoted = raw.clone().all(|cell| cell.starts_with('"'));
        let is_spaced = raw.len() > 1 && raw.skip(1).all(|cell| cell.starts_with(' '));
        let row = SampleRow { bytes: at..next, cells, all_quoted, is_spaced, after_blank };
        after_blank = row.extent() == 0;
        rows.extend((!after_blank).then_some(row));
        at = next;
    }
    Some(rows)
}

/// A title is much narrower than the table, or is set off from it by a blank row. Where the row after
/// the titles does not look like a header, there are none.
fn header_index(rows: &[SampleRow]) -> usize {
    let count = |width: usize| rows.iter().filter(|row| row.cells.len() == width).count();
    let widths = rows.iter().map(|row| row.cells.len()).filter(|&width| width > 1);
    let Some(width) = widths.max_by_key(|&width| (count(width), width)) else { return 0 };
    let extent = rows.iter().filter(|row| row.cells.len() == width).map(SampleRow::extent).max().unwrap_or(0);
    let is_narrow = |row: &SampleRow| row.extent() <= (extent / 2).max(1) && row.extent() < extent;
    let Some(index) = rows.iter().position(|row| row.cells.len() == width && !is_narrow(row)) else {
        return 0;
    };
    let is_wordy = !rows[index].cells.iter().any(|cell| is_plain_number(cell));
    let is_set_off =
        rows[index].after_blank && (is_wordy || rows[0].cells.len() != width || rows[0].extent() == 1);
    if is_set_off || (is_wordy && rows[..index].iter().all(is_narrow)) { index } else { 0 }
}
