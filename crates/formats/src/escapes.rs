//! Backslash escapes. Each format says which ones it has.

use weir_api::{Arena, ArenaString, ArenaVec};

/// Decodes in one pass. `meaning` gets what follows a backslash, and gives the byte that it stands for and
/// how many bytes that took; any other backslash stays. Bytes that do not make UTF-8 come out as `\xNN`.
#[inline]
pub fn unescape<'a>(
    text: &'a str,
    arena: &'a Arena,
    meaning: impl Fn(&[u8]) -> Option<(u8, usize)>,
) -> &'a str {
    if memchr::memchr(b'\\', text.as_bytes()).is_none() {
        return text;
    }
    let (mut rest, mut bytes) = (text.as_bytes(), ArenaVec::with_capacity_in(text.len(), arena));
    while let Some(at) = memchr::memchr(b'\\', rest) {
        let (byte, length) = meaning(&rest[at + 1..]).unwrap_or((b'\\', 0));
        bytes.extend_from_slice_copy(&rest[..at]);
        bytes.push(byte);
        rest = &rest[at + 1 + length..];
    }
    bytes.extend_from_slice_copy(rest);
    let bytes = bytes.into_bump_slice();
    std::str::from_utf8(bytes).unwrap_or_else(|_| spell_invalid(bytes, arena))
}

#[cold]
fn spell_invalid<'a>(bytes: &[u8], arena: &'a Arena) -> &'a str {
    let mut text = ArenaString::new_in(arena);
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.into_bump_str()
}

/// The meaning of a backslash before one of `bytes`, which is that byte.
#[inline]
pub fn literal(after: &[u8], bytes: &[u8]) -> Option<(u8, usize)> {
    after.first().filter(|byte| bytes.contains(byte)).map(|&byte| (byte, 1))
}

/// The meaning of `\n` and `\r`.
pub fn line_break(after: &[u8]) -> Option<(u8, usize)> {
    match after.first()? {
        b'n' => Some((b'\n', 1)),
        b'r' => Some((b'\r', 1)),
        _ => None,
    }
}

/// The meaning of `\xNN`.
pub fn hex(after: &[u8]) -> Option<(u8, usize)> {
    let [b'x', high, low, ..] = *after else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    Some(((digit(high)? << 4 | digit(low)?) as u8, 3))
}

pub fn write_hex(byte: u8, out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend([b'\\', b'x', digit(byte >> 4), digit(byte & 15)]);
}

/// Splits at the first `end` that no backslash escapes, and leaves it out.
#[inline]
pub fn split_unescaped(text: &str, end: u8) -> Option<(&str, &str)> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(end, b'\\', text.as_bytes().get(at..)?)?;
        if text.as_bytes()[at] == end {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}

/// Writes `text`, with each byte that has a `spelling` replaced by it.
#[inline]
pub fn escape(text: &str, out: &mut Vec<u8>, spelling: impl Fn(u8) -> Option<&'static str>) {
    let mut start = 0;
    for (at, byte) in text.bytes().enumerate() {
        if let Some(spelled) = spelling(byte) {
            out.extend_from_slice(&text.as_bytes()[start..at]);
            out.extend_from_slice(spelled.as_bytes());
            start = at + 1;
        }
    }
    out.extend_from_slice(&text.as_bytes()[start..]);
}
