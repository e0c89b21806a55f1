//! Where rows and cells end. A quote is special only at the start of a cell.

use std::borrow::Cow;

use crate::finder::Finder;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// `\n`, or `\r` in a file that has no other line breaks.
    pub newline: u8,
    /// How many cells the header has; zero while that is not known.
    pub width: usize,
}

enum Quote {
    ClosedAt { offset: usize, has_pairs: bool },
    Unmatched,
}

/// A row whose cells are noted as marks: where each starts, and one past the end of the last.
pub struct Scanned {
    /// Where the next row starts.
    pub next: usize,
    /// A cell holds doubled quotes, or starts with a quote that is data.
    pub irregular: bool,
    pub unmatched_quote: bool,
}

impl Dialect {
    pub fn finder(self, bytes: &[u8]) -> Finder<'_, 3> {
        Finder::new(bytes, [self.separator, self.newline, b'"'])
    }

    /// Tab-separated files are mostly written with no thought for quotes.
    pub fn unmatched_quote_is_data(self) -> bool {
        self.separator == b'\t'
    }

    /// Scans the row at `start`, where `finder` stands. `None` if more bytes are needed.
    #[inline(always)]
    pub fn row(
        self,
        bytes: &[u8],
        start: usize,
        ended: bool,
        finder: &mut Finder<3>,
        marks: &mut Vec<u32>,
    ) -> Option<Scanned> {
        let (mut cell, mut irregular, mut unmatched_quote) = (start, false, false);
        marks.push(cell as u32);
        let end = loop {
            let Some(at) = finder.next() else { break ended.then_some(bytes.len())? };
            if bytes[at] == self.separator {
                cell = at + 1;
                marks.push(cell as u32);
            } else if bytes[at] == self.newline {
                break at;
            } else if at == cell {
                match self.quote(bytes, at, ended, finder)? {
                    Quote::ClosedAt { has_pairs, .. } => irregular |= has_pairs,
                    Quote::Unmatched => (irregular, unmatched_quote) = (true, true),
                }
            }
        };
        let returns = bytes[cell..end].iter().rev().take_while(|&&byte| byte == b'\r').count();
        marks.push((end - returns + 1) as u32);
        Some(Scanned { next: bytes.len().min(end + 1), irregular, unmatched_quote })
    }

    /// Where the last whole row ends. It looks only at quotes, which makes it cheap enough to run in series.
    pub fn last_row_end(self, bytes: &[u8], quoted: &mut Vec<(usize, usize)>) -> Option<usize> {
        let (mut finder, mut limit) = (Finder::new(bytes, [b'"']), bytes.len());
        quoted.clear();
        while let Some(at) = finder.next() {
            if at == 0 || bytes[at - 1] == self.separator || bytes[at - 1] == self.newline {
                match self.quote(bytes, at, false, &mut finder) {
                    Some(Quote::ClosedAt { offset, .. }) => quoted.push((at, offset)),
                    Some(Quote::Unmatched) => {}
                    None => {
                        limit = at;
                        break;
                    }
                }
            }
        }
        quoted.iter().rev().chain(&[(0, 0)]).find_map(|&(open, close)| {
            let outside = &bytes[close..std::mem::replace(&mut limit, open)];
            memchr::memrchr(self.newline, outside).map(|at| close + at + 1)
        })
    }

    /// Finds the partner of the quote at `open`, and leaves `finder` after it. `None` if more bytes are needed.
    #[inline(always)]
    fn quote<const N: usize>(
        self,
        bytes: &[u8],
        open: usize,
        ended: bool,
        finder: &mut Finder<N>,
    ) -> Option<Quote> {
        let mut has_pairs = false;
        let closing = loop {
            let Some(at) = finder.find(|&at| bytes[at] == b'"') else { break ended.then_some(None) };
            match bytes[at + 1..].iter().find(|&&byte| byte != b'\r' || byte == self.newline) {
                Some(b'"') if bytes[at + 1] == b'"' => (has_pairs, _) = (true, finder.next()),
                Some(&next) => {
                    break Some((next == self.newline || bytes[at + 1] == self.separator).then_some(at));
                }
                None => break ended.then_some(Some(at)),
            }
        };
        let is_data = self.unmatched_quote_is_data()
            && closing != Some(None)
            && self.splits_whole_rows(bytes, open, closing.flatten().unwrap_or(bytes.len()), ended)?;
        match if is_data { None } else { closing? } {
            Some(offset) => Some(Quote::ClosedAt { offset, has_pairs }),
            None => {
                finder.seek(open + 1);
                Some(Quote::Unmatched)
            }
        }
    }

    /// Whether pairing two quotes would merge cells of lines that are whole rows as they stand.
    fn splits_whole_rows(self, bytes: &[u8], open: usize, close: usize, ended: bool) -> Option<bool> {
        let inside = &bytes[open..close];
        if self.width < 2 || memchr::memchr2(self.separator, self.newline, inside).is_none() {
            return Some(false);
        }
        let mut start = memchr::memrchr(self.newline, &bytes[..open]).map_or(0, |at| at + 1);
        for _ in 0..1 + usize::from(inside.contains(&self.newline)) {
            let rest = &bytes[start.min(bytes.len())..];
            let line = &rest[..memchr::memchr(self.newline, rest).or(ended.then_some(rest.len()))?];
            if memchr::memchr_iter(self.separator, line).count() + 1 != self.width {
                return Some(false);
            }
            start += line.len() + 1;
        }
        Some(true)
    }
}

/// The cells that a row's marks stand for, quotes and all.
pub fn cells<'t>(
    text: &'t str,
    marks: &[u32],
) -> impl ExactSizeIterator<Item = &'t str> + DoubleEndedIterator {
    marks.windows(2).map(move |pair| &text[pair[0] as usize..pair[1] as usize - 1])
}

/// What is inside a well-quoted cell.
pub fn unquote(cell: &str) -> Option<Cow<'_, str>> {
    let inside = cell.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.contains('"') {
        return Some(inside.into());
    }
    inside.split("\"\"").all(|part| !part.contains('"')).then(|| inside.replace("\"\"", "\"").into())
}
