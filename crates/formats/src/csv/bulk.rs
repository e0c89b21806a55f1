//! Finding all cells of many rows at once, by counting quotes.
//!
//! Counting is right only while every quote opens a cell, closes one or is doubled inside one. That is
//! checked on the way, and text with any other quote is left to the exact scan in `dialect`.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::dialect::Dialect;
use crate::blocks::{LEVEL, each_block};

/// For one block, a bit for each byte that is such a thing outside quotes.
struct Found {
    separators: u64,
    newlines: u64,
    /// The second quote of each doubled pair.
    pairs: u64,
}

/// Returns whether all quotes were regular, and whether the text ends inside a pair of them.
#[inline(always)]
fn count_quotes<S: Simd>(
    simd: S,
    dialect: Dialect,
    bytes: &[u8],
    mut visit: impl FnMut(usize, Found),
) -> (bool, bool) {
    // What the block before hands on: all bits if it ended inside quotes, and one if its last byte was a
    // boundary, a closing quote, or a carriage return after a closing quote.
    let (mut was_inside, mut after_boundary, mut after_close, mut after_return, mut irregular) =
        (0, 1, 0, 0, 0);
    let may_hide_boundaries = if dialect.unmatched_quote_is_data() { 0 } else { u64::MAX };
    each_block(
        simd,
        bytes,
        dialect.newline,
        #[inline(always)]
        |offset, block| {
            let (separators, newlines) =
                (block.simd_eq(dialect.separator).to_bitmask(), block.simd_eq(dialect.newline).to_bitmask());
            let (quotes, returns) =
                (block.simd_eq(b'"').to_bitmask(), block.simd_eq(b'\r').to_bitmask() & !newlines);
            let inside =
                [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |parity, shift| parity ^ parity << shift)
                    ^ was_inside;
            let (boundaries, opens, closes) = (separators | newlines, quotes & inside, quotes & !inside);
            let follows_close = closes << 1 | after_close;
            let closing_returns = follows_close & returns;
            irregular |= opens & !(boundaries << 1 | after_boundary | follows_close)
                | follows_close & !(boundaries | quotes | returns)
                | (closing_returns << 1 | after_return) & !newlines
                | boundaries & inside & !may_hide_boundaries;
            let real = if bytes.len() - offset < 64 { (1 << (bytes.len() - offset)) - 1 } else { u64::MAX };
            visit(
                offset,
                Found {
                    separators: separators & !inside,
                    newlines: newlines & !inside & real,
                    pairs: opens & follows_close,
                },
            );
            (was_inside, after_boundary) = ((inside as i64 >> 63) as u64, boundaries >> 63);
            (after_close, after_return) = (closes >> 63, closing_returns >> 63);
        },
    );
    (irregular == 0, was_inside != 0)
}

/// The cells of whole rows.
#[derive(Default)]
pub struct Bulk {
    /// Where the first cell starts, and then the offset after each separator and line break.
    marks: Vec<u32>,
    /// For each row, the index of the mark that ends it.
    row_ends: Vec<u32>,
    /// Where doubled quotes are.
    pub pairs: Vec<u32>,
    rows: usize,
}

impl Bulk {
    /// Scans `bytes` from `start` on. Returns false if a quote is irregular or the last row has no line break.
    pub fn scan(&mut self, dialect: Dialect, bytes: &[u8], start: usize) -> bool {
        let Self { marks, row_ends, pairs, rows: row_count } = self;
        let (mut cells, mut rows) = (1, 0);
        pairs.clear();
        marks.resize(marks.len().max(1), 0);
        marks[0] = start as u32;
        let (is_regular, is_open) = dispatch!(*LEVEL, simd => count_quotes(simd, dialect, &bytes[start..], #[inline(always)] |offset, found| {
            let (base, boundaries) = ((start + offset + 1) as u32, found.separators | found.newlines);
            let mark_of = |bit: u32| cells as u32 + (boundaries & !(u64::MAX.unbounded_shl(bit))).count_ones();
            rows += write_bits::<2>(found.newlines, row_ends, rows, mark_of);
            cells += write_bits::<8>(boundaries, marks, cells, |bit| base + bit);
            if found.pairs != 0 {
                let count = pairs.len();
                let added = write_bits::<2>(found.pairs, pairs, count, |bit| base + bit - 1);
                pairs.truncate(count + added);
            }
        }));
        *row_count = rows;
        is_regular && !is_open && bytes.last() == Some(&dialect.newline)
    }

    /// Each row's marks. The last of them is one past the row's line break.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        let mut first = 0;
        self.row_ends[..self.rows]
            .iter()
            .map(move |&last| &self.marks[std::mem::replace(&mut first, last as usize)..=last as usize])
    }
}

/// Writes an entry for each set bit from `at` on, and returns how many. It writes `N` at a time, needed
/// or not, because a loop that ends after the last bit would be mispredicted on most blocks.
#[inline(always)]
fn write_bits<const N: usize>(
    mut bits: u64,
    out: &mut Vec<u32>,
    at: usize,
    entry: impl Fn(u32) -> u32,
) -> usize {
    if out.len() < at + 64 {
        out.resize(at + 64 * N, 0);
    }
    let count = bits.count_ones() as usize;
    for group in out[at..at + 64].as_chunks_mut::<N>().0 {
        for slot in group {
            *slot = entry(bits.trailing_zeros());
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}
