//! Where rows and cells end. A quote is special only at the start of a cell.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// `\n`, or `\r` in a file that has no other line breaks.
    pub newline: u8,
    /// How many cells the header has; zero while that is not known.
    pub width: usize,
    /// The header begins with a quoted cell, so whoever wrote the file knew about quotes.
    pub means_quotes: bool,
}

/// The most unusual use of quotes in a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quotes {
    Plain,
    Doubled,
    Unmatched,
}

impl Dialect {
    /// Tab-separated files are mostly written with no thought for quotes.
    pub fn unmatched_quote_is_data(self) -> bool {
        self.separator == b'\t'
    }

    /// Scans the row at `start` into `marks`: where each cell starts, and one past the row's line break.
    /// `None` if more bytes are needed.
    pub fn row(self, bytes: &[u8], start: usize, ended: bool, marks: &mut Vec<u32>) -> Option<Quotes> {
        let (mut at, mut quotes) = (start, Quotes::Plain);
        marks.clear();
        loop {
            marks.push(at as u32);
            if bytes.get(at) == Some(&b'"') {
                let (after, kind) = self.quote(bytes, at, ended)?;
                (at, quotes) = (after, quotes.max(kind));
            }
            let length = bytes[at..].iter().position(|&byte| byte == self.separator || byte == self.newline);
            at += length.or(ended.then_some(bytes.len() - at))? + 1;
            if bytes.get(at - 1) != Some(&self.separator) {
                marks.push(at as u32);
                return Some(quotes);
            }
        }
    }

    /// Where the last whole row ends. It seldom needs more than the last rows, so it is cheap enough to
    /// run in series.
    pub fn last_row_end(self, bytes: &[u8]) -> Option<usize> {
        let mut limit = bytes.len().saturating_sub(256);
        loop {
            let start = self.sure_opening(bytes, limit).unwrap_or(0);
            match self.last_row_end_after(bytes, start) {
                None if start > 0 => limit = start.saturating_sub(bytes.len() - start),
                end => return end,
            }
        }
    }

    /// The last quote before `limit` that opens a cell whatever came before it: one at the start of a cell
    /// that could not close another. An earlier quote that is still open there has no partner.
    fn sure_opening(self, bytes: &[u8], limit: usize) -> Option<usize> {
        let is_boundary = |byte: u8| byte == self.separator || byte == self.newline;
        let could_close = |next: &u8| is_boundary(*next) || matches!(next, b'"' | b'\r');
        let is_sure =
            |&at: &usize| at > 0 && is_boundary(bytes[at - 1]) && !bytes.get(at + 1).is_none_or(could_close);
        memchr::memrchr_iter(b'"', &bytes[..limit]).find(is_sure)
    }

    /// `start` is outside quotes.
    fn last_row_end_after(self, bytes: &[u8], start: usize) -> Option<usize> {
        let (mut outside, mut at, mut end) = (start, start, None);
        let last_in = |stretch: std::ops::Range<usize>| {
            memchr::memrchr(self.newline, &bytes[stretch.clone()]).map(|at| stretch.start + at + 1)
        };
        while let Some(open) = memchr::memchr(b'"', &bytes[at..]).map(|found| at + found) {
            at = open + 1;
            if open == 0 || bytes[open - 1] == self.separator || bytes[open - 1] == self.newline {
                end = last_in(outside..open).or(end);
                let Some((after, _)) = self.quote(bytes, open, false) else { return end };
                (outside, at) = (after, after);
            }
        }
        last_in(outside..bytes.len()).or(end)
    }

    /// Returns the offset after the partner of the quote at `open`, or after that quote if it has none.
    /// `None` if more bytes are needed.
    fn quote(self, bytes: &[u8], open: usize, ended: bool) -> Option<(usize, Quotes)> {
        let (mut at, mut kind) = (open + 1, Quotes::Plain);
        let closing = loop {
            let Some(found) = memchr::memchr(b'"', &bytes[at..]) else { break ended.then_some(None) };
            at += found + 1;
            match bytes[at..].iter().find(|&&byte| byte != b'\r' || byte == self.newline) {
                Some(b'"') if bytes[at] == b'"' => (at, kind) = (at + 1, Quotes::Doubled),
                Some(&next) => {
                    break Some((next == self.newline || bytes[at] == self.separator).then_some(at));
                }
                None => break ended.then_some(Some(at)),
            }
        };
        let is_data = self.unmatched_quote_is_data()
            && closing != Some(None)
            && self.splits_whole_rows(bytes, open, closing.flatten().unwrap_or(bytes.len()), ended)?;
        Some(
            if is_data { None } else { closing? }
                .map_or((open + 1, Quotes::Unmatched), |after| (after, kind)),
        )
    }

    /// Whether pairing two quotes would merge cells of lines that are whole rows as they stand.
    fn splits_whole_rows(self, bytes: &[u8], open: usize, close: usize, ended: bool) -> Option<bool> {
        let inside = &bytes[open..close];
        if self.means_quotes
            || self.width < 2
            || memchr::memchr2(self.separator, self.newline, inside).is_none()
        {
            return Some(false);
        }
        // No search goes beyond a row's width, or a very long line would be searched for each of its quotes.
        let boundaries = |text| memchr::memchr2_iter(self.separator, self.newline, text);
        let before = boundaries(&bytes[..open]).rev().take(self.width);
        let mut cells = before.take_while(|&at| bytes[at] == self.separator).count();
        let mut after = boundaries(&bytes[open..]).map(|at| bytes[open + at]);
        for _ in 0..1 + usize::from(inside.contains(&self.newline)) {
            while cells < self.width && after.next().or(ended.then_some(self.newline))? == self.separator {
                cells += 1;
            }
            if std::mem::take(&mut cells) + 1 != self.width {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// The carriage return of a line break is not content.
#[inline(always)]
pub fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}

/// One of the cells that a row's marks stand for, quotes and all.
#[inline]
pub fn cell<'t>(text: &'t str, marks: &[u32], index: usize) -> &'t str {
    let cell = &text[marks[index] as usize..marks[index + 1] as usize - 1];
    if index + 2 == marks.len() { &cell[..without_returns(cell.as_bytes()).len()] } else { cell }
}

/// What is inside a well-quoted cell.
pub fn unquote(cell: &str) -> Option<Cow<'_, str>> {
    let inside = cell.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.as_bytes().contains(&b'"') {
        return Some(inside.into());
    }
    let (mut text, mut parts) = (String::with_capacity(inside.len()), inside.split_inclusive('"'));
    while let Some(part) = parts.next() {
        text.push_str(part);
        if part.ends_with('"') && parts.next()? != "\"" {
            return None;
        }
    }
    Some(text.into())
}
