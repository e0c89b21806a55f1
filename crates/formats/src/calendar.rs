//! The pieces of the dates that logs spell in their own ways. Each function takes its piece off the text.

use jiff::civil;

/// From 1 for `Jan`.
pub fn month(text: &mut &str) -> Option<i8> {
    const NAMES: [&[u8; 3]; 12] =
        [b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec"];
    let name = text.as_bytes().first_chunk::<3>()?.map(|letter| letter | 0x20);
    let index = NAMES.iter().position(|known| **known == name)?;
    *text = &text[3..];
    Some(index as i8 + 1)
}

/// A number of `least` to `most` digits, which is at most 9, that no digit follows.
#[inline]
pub fn digits(text: &mut &str, least: usize, most: usize) -> Option<i32> {
    let length = text.bytes().take(most + 1).take_while(u8::is_ascii_digit).count();
    let (number, rest) = (least..=most).contains(&length).then(|| text.split_at(length))?;
    *text = rest;
    Some(number.bytes().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0')))
}

#[inline]
pub fn skip(text: &mut &str, expected: char) -> Option<()> {
    text.strip_prefix(expected).map(|rest| *text = rest)
}

/// The nanoseconds of `.456`, and zero if there is no point.
#[inline]
fn fraction(text: &mut &str) -> Option<i32> {
    let Some(mut rest) = text.strip_prefix('.') else { return Some(0) };
    let number = digits(&mut rest, 1, 9)?;
    let missing = 10 - (text.len() - rest.len()) as u32;
    *text = rest;
    Some(number * 10_i32.pow(missing))
}

/// `11:22:33` or `11:22:33.456`. A leap second counts as the second before it.
pub fn clock(text: &mut &str) -> Option<civil::Time> {
    let hour = digits(text, 1, 2)?;
    let minute = skip(text, ':').and_then(|()| digits(text, 2, 2))?;
    let second = skip(text, ':').and_then(|()| digits(text, 2, 2))?;
    civil::Time::new(hour as i8, minute as i8, if second == 60 { 59 } else { second as i8 }, fraction(text)?)
        .ok()
}
