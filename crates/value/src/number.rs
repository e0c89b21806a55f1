//! Numbers as arithmetic and comparisons see them.

use std::cmp::Ordering;

use crate::{Arena, Value};

#[derive(Clone, Copy, Debug)]
pub enum Number<'a> {
    Int(i128),
    Float(f64),
    /// An integer beyond 128 bits, with no leading zeros or plus sign. It compares exactly.
    Huge(&'a str),
}

impl<'a> Number<'a> {
    /// Reads a decimal number, with any sign, leading zeros, exponent and surrounding spaces.
    #[inline(always)]
    pub fn parse(text: &'a str) -> Option<Self> {
        small_integer(text)
            .map(|value| Self::Int(value.into()))
            .or_else(|| Self::parse_rest(text.trim_ascii()))
    }

    fn parse_rest(text: &'a str) -> Option<Self> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !digits.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return None;
        }
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            match text.parse() {
                Ok(value) => return Some(Self::Int(value)),
                Err(_) if !digits.starts_with('0') => return Some(Self::Huge(text.trim_start_matches('+'))),
                Err(_) => {}
            }
        }
        text.parse().ok().map(Self::Float)
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => i64::try_from(value).map_or_else(|_| value as f64, |small| small as f64),
            Self::Float(value) => value,
            Self::Huge(text) => text.parse().unwrap_or(f64::INFINITY),
        }
    }

    /// The exact integer, if the number is one and fits.
    #[inline]
    pub fn to_int(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < i128::MAX as f64 => {
                Some(value as i128)
            }
            _ => None,
        }
    }

    /// `None` for a float that JSON cannot hold.
    #[inline]
    pub fn to_value(self, arena: &'a Arena) -> Option<Value<'a>> {
        match self {
            Self::Int(value) => Some(match i64::try_from(value) {
                Ok(small) => Value::Int(small),
                Err(_) => Value::Number(arena.alloc_str(itoa::Buffer::new().format(value))),
            }),
            Self::Float(value) => value.is_finite().then_some(Value::Float(value)),
            Self::Huge(text) => Some(Value::Number(text)),
        }
    }

    /// Orders exactly, even where converting an integer to a float would round it.
    #[inline]
    pub fn compare(self, other: Number<'_>) -> Ordering {
        if let (Number::Int(left), Number::Int(right)) = (self, other) {
            return left.cmp(&right);
        }
        let rounded = self.to_f64().partial_cmp(&other.to_f64()).unwrap_or(Ordering::Equal);
        rounded.then_with(|| match (self, other) {
            (Number::Huge(left), Number::Huge(right)) => {
                let magnitude = (left.len(), left).cmp(&(right.len(), right));
                if left.starts_with('-') { magnitude.reverse() } else { magnitude }
            }
            _ => self.to_int().zip(other.to_int()).map_or(Ordering::Equal, |(left, right)| left.cmp(&right)),
        })
    }
}

/// The value of up to 18 digits.
#[inline(always)]
pub(crate) fn small_integer(text: &str) -> Option<i64> {
    let add = |sum: i64, byte: u8| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0'));
    if (1..=18).contains(&text.len()) { text.bytes().try_fold(0, add) } else { None }
}

/// Whether text is a decimal number that needs no guessing: no plus sign, leading zero or exponent,
/// and at most the 20 digits of a 64-bit integer before the point.
#[inline(always)]
pub fn is_plain_number(text: &str) -> bool {
    let unsigned = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if !(1..=20).contains(&whole) || (whole > 1 && unsigned[0] == b'0') {
        return false;
    }
    match &unsigned[whole..] {
        [] => text != "-0",
        [b'.', fraction @ ..] => !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// Multiplies a decimal by `factor` without going through a float, unless it has an exponent.
pub(crate) fn scale(text: &str, factor: i128) -> Option<i128> {
    let number = Number::parse(text)?;
    if let Number::Int(value) = number {
        return value.checked_mul(factor);
    }
    let exact = text.split_once('.').filter(|_| !text.contains(['e', 'E'])).and_then(|(whole, fraction)| {
        let fraction = &fraction[..fraction.len().min(18)];
        let unit = 10_i128.pow(fraction.len() as u32);
        let part = (fraction.parse::<i128>().ok()?.checked_mul(factor)? + unit / 2) / unit;
        let sign = if whole.starts_with('-') { -1 } else { 1 };
        whole.parse::<i128>().ok()?.checked_mul(factor)?.checked_add(sign * part)
    });
    exact.or_else(|| Number::Float((number.to_f64() * factor as f64).round()).to_int())
}

/// Reads a count or size such as `500`, `2k`, `1.5GB` or `10Mi`.
pub fn parse_quantity(text: &str) -> Option<i128> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.strip_suffix('B').unwrap_or(unit).as_bytes() {
        [] => return digits.trim_end().parse().ok(),
        [prefix, binary @ ..] if matches!(binary, [] | [b'i']) => {
            let power =
                b"KMGTP".iter().position(|known| known == prefix || (*known, *prefix) == (b'K', b'k'))?;
            if binary.is_empty() { 1000_i128 } else { 1024 }.pow(power as u32 + 1)
        }
        _ => return None,
    };
    scale(digits.trim_end(), factor)
}
