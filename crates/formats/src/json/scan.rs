//! Checking single values, 32 bytes at a time. `None` means "ask the library", never "invalid".

use wide::u8x32;

#[inline(always)]
pub fn window(bytes: &[u8], at: usize) -> Option<u8x32> {
    bytes.get(at..at + 32)?.first_chunk::<32>().map(|window| u8x32::from(*window))
}

/// A lane is set where the byte is at most `limit`.
#[inline(always)]
fn at_most(window: u8x32, limit: u8) -> u8x32 {
    window.min(u8x32::splat(limit)).simd_eq(window)
}

/// The end of the string whose opening quote is at `at`.
#[inline(always)]
pub fn string(bytes: &[u8], mut at: usize) -> Option<usize> {
    at += 1;
    loop {
        let text = window(bytes, at)?;
        let special =
            text.simd_eq(u8x32::splat(b'"')) | text.simd_eq(u8x32::splat(b'\\')) | at_most(text, 0x1f);
        let found = special.to_bitmask();
        if found == 0 {
            at += 32;
            continue;
        }
        at += found.trailing_zeros() as usize;
        if *bytes.get(at)? == b'"' {
            return Some(at + 1);
        }
        at += escape_length(&bytes[at..])?;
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

/// The end of a run of 1 to 31 digits.
#[inline(always)]
fn digits(bytes: &[u8], at: usize) -> Option<usize> {
    let count = (!at_most(window(bytes, at)? - u8x32::splat(b'0'), 9).to_bitmask()).trailing_zeros() as usize;
    (1..32).contains(&count).then_some(at + count)
}

#[inline(always)]
pub fn number(bytes: &[u8], mut at: usize) -> Option<usize> {
    if *bytes.get(at)? == b'-' {
        at += 1;
    }
    let mut end = digits(bytes, at)?;
    if (bytes[at] == b'0') & (end > at + 1) {
        return None;
    }
    if *bytes.get(end)? == b'.' {
        end = digits(bytes, end + 1)?;
    }
    if *bytes.get(end)? | 0x20 == b'e' {
        end = digits(bytes, end + 1 + usize::from(matches!(bytes.get(end + 1)?, b'+' | b'-')))?;
    }
    Some(end)
}

/// The end of a value that holds no others.
#[inline(always)]
pub fn scalar(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at..)? {
        [b'"', ..] => string(bytes, at),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        _ => number(bytes, at),
    }
}

/// The end of the array or object at `at`. Sets `spaced` if there is white space between its tokens.
#[inline(never)]
pub fn container(bytes: &[u8], mut at: usize, spaced: &mut bool) -> Option<usize> {
    let mut token = |mut at: usize| loop {
        match *bytes.get(at)? {
            b' ' | b'\n' | b'\r' | b'\t' => (*spaced, at) = (true, at + 1),
            byte => return Some((byte, at)),
        }
    };
    // Below a leading one, a bit for each open bracket: set for an object.
    let mut open: u64 = 1;
    loop {
        let mut first;
        (first, at) = token(at)?;
        if open > 1 && open & 1 == 1 {
            let (colon, after) = token(string(bytes, at).filter(|_| first == b'"')?)?;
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
            at = scalar(bytes, at)?;
        }
        loop {
            if open == 1 {
                return Some(at);
            }
            let (next, after) = token(at)?;
            at = after + 1;
            match (next, open & 1) {
                (b',', _) => break,
                (b']', 0) | (b'}', 1) => open >>= 1,
                _ => return None,
            }
        }
    }
}
