//! Checking single values. `None` means "ask the library", never "invalid".
//!
//! Where each value starts depends on where the one before it ended, and vector instructions are slow
//! to answer. So they run over the whole text first, and finding an end is then a look at a few bits.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::blocks::{BLOCK, LEVEL, each_block};

/// A bit for each byte of a text.
#[derive(Default)]
pub struct Index {
    /// Set for quotes, backslashes and control characters.
    specials: Vec<[u8; 8]>,
    non_digits: Vec<[u8; 8]>,
}

impl Index {
    pub fn of<'a>(&'a mut self, bytes: &'a [u8]) -> Scanner<'a> {
        let words = bytes.len() / BLOCK + 2;
        self.specials.resize(words, [0; 8]);
        self.non_digits.resize(words, [0; 8]);
        let (specials, non_digits) = (&mut self.specials[..words], &mut self.non_digits[..words]);
        dispatch!(*LEVEL, simd => each_block(simd, bytes, 0, #[inline(always)] |offset, block| {
            let special = block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_lt(0x20);
            specials[offset / BLOCK] = special.to_bitmask().to_le_bytes();
            non_digits[offset / BLOCK] = (!(block - b'0').simd_lt(10).to_bitmask()).to_le_bytes();
        }));
        Scanner { bytes, specials: self.specials.as_flattened(), non_digits: self.non_digits.as_flattened() }
    }
}

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    /// The indexed text, or a first part of it.
    pub bytes: &'a [u8],
    specials: &'a [u8],
    non_digits: &'a [u8],
}

/// How much text must be left for an object to be matched.
pub const WINDOW: usize = 98;
/// How many of the bits that [`bits`] returns can be relied on.
const REACH: usize = 56;

#[inline(always)]
fn bits(map: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*map.get(at / 8..at / 8 + 8)?.first_chunk()?) >> (at % 8))
}

impl Scanner<'_> {
    #[inline(always)]
    pub fn byte(self, at: usize) -> Option<u8> {
        self.bytes.get(at).copied()
    }

    /// The end of a short plain string or a whole number that stands `offset` bytes into `window`, which is
    /// the text from `at` on.
    #[inline(always)]
    pub fn short_value(self, window: &[u8; WINDOW], at: usize, offset: usize) -> Option<usize> {
        if offset > 32 {
            return None;
        }
        let first = window[offset];
        if first == b'"' {
            let end = offset + 1 + bits(self.specials, at + offset + 1)?.trailing_zeros() as usize;
            // With no bit in reach, this is some later byte, and what is before it has not been seen.
            return (window[end] == b'"' && end <= offset + REACH).then_some(at + end + 1);
        }
        let count = bits(self.non_digits, at + offset)?.trailing_zeros() as usize;
        let is_whole = (1..REACH).contains(&count)
            && matches!(window[offset + count], b',' | b'}')
            && (first != b'0' || count == 1);
        is_whole.then_some(at + offset + count)
    }

    /// The end of the string whose opening quote is at `at`.
    #[inline(always)]
    fn string(self, mut at: usize) -> Option<usize> {
        at += 1;
        loop {
            let found = bits(self.specials, at)?;
            if found == 0 {
                at += REACH;
                continue;
            }
            at += found.trailing_zeros() as usize;
            if self.byte(at)? == b'"' {
                return Some(at + 1);
            }
            at += escape_length(&self.bytes[at..])?;
        }
    }

    /// The end of a run of digits that is neither empty nor very long.
    #[inline(always)]
    fn digits(self, at: usize) -> Option<usize> {
        let count = bits(self.non_digits, at)?.trailing_zeros() as usize;
        (1..REACH).contains(&count).then_some(at + count)
    }

    #[inline(always)]
    fn unsigned(self, at: usize) -> Option<usize> {
        let mut end = self.digits(at)?;
        if (self.byte(at)? == b'0') & (end > at + 1) {
            return None;
        }
        if self.byte(end)? == b'.' {
            end = self.digits(end + 1)?;
        }
        if self.byte(end)? | 0x20 == b'e' {
            end = self.digits(end + 1 + usize::from(matches!(self.byte(end + 1)?, b'+' | b'-')))?;
        }
        Some(end)
    }

    /// The end of a value that holds no others.
    #[inline(always)]
    pub fn scalar(self, at: usize) -> Option<usize> {
        match self.byte(at)? {
            b'"' => self.string(at),
            b'0'..=b'9' => self.unsigned(at),
            b'-' => self.unsigned(at + 1),
            _ => {
                // Whether a flag is true or false cannot be predicted, so this does not branch on it.
                let word: &[u8; 5] = self.bytes.get(at..)?.first_chunk()?;
                let is_false = word == b"false";
                (is_false | word.starts_with(b"true") | word.starts_with(b"null"))
                    .then_some(at + 4 + usize::from(is_false))
            }
        }
    }

    /// The end of the array or object at `at`. Sets `spaced` if there is white space between its tokens.
    #[inline(always)]
    pub fn container(self, mut at: usize, spaced: &mut bool) -> Option<usize> {
        let mut token = |mut at: usize| loop {
            match self.byte(at)? {
                byte @ b'!'.. => return Some((byte, at)),
                b' ' | b'\n' | b'\r' | b'\t' => (*spaced, at) = (true, at + 1),
                _ => return None,
            }
        };
        // Below a leading one, a bit for each open bracket: set for an object.
        let mut open: u64 = 1;
        loop {
            let mut first;
            (first, at) = token(at)?;
            if open > 1 && open & 1 == 1 {
                let (colon, after) = token(self.string(at).filter(|_| first == b'"')?)?;
                (first, at) = token(after + 1).filter(|_| colon == b':')?;
            }
            if matches!(first, b'[' | b'{') {
                let (inside, start) = token(at + 1)?;
                at = start;
                // Each closing bracket's code is two more than its opening one's.
                if inside != first + 2 {
                    open = open.checked_mul(2)? | u64::from(first == b'{');
                    continue;
                }
                at += 1;
            } else {
                at = self.scalar(at)?;
            }
            while open > 1 {
                let (next, after) = token(at)?;
                at = after + 1;
                match (next, open & 1) {
                    (b',', _) => break,
                    (b']', 0) | (b'}', 1) => open >>= 1,
                    _ => return None,
                }
            }
            if open == 1 {
                return Some(at);
            }
        }
    }
}

#[inline]
fn escape_length(bytes: &[u8]) -> Option<usize> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    match bytes {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        _ => match unit(0)? {
            0xd800..0xdc00 => (0xdc00..0xe000).contains(&unit(6)?).then_some(12),
            0xdc00..0xe000 => None,
            _ => Some(6),
        },
    }
}
