//! Reading and writing numbers in other bases, for people, and as sizes.

use weir_api::{Arena, ArenaString, FunctionDef, Number, Stop, Value, function, parse_quantity};

use crate::support::arguments::Integer;
use crate::support::decimal::{Decimal, Rounding, too_large};
use crate::support::limits::Output;
use crate::support::scratch::formatted;

pub static ALL: &[&FunctionDef] = &[&PARSE_INT, &FORMAT_INT, &FORMAT_NUMBER, &PARSE_BYTES, &FORMAT_BYTES];

const MAX_DIGITS: usize = 30;

/// Reads an integer in a radix from 2 to 36.
///
/// Without a radix it is 10, unless the text starts with `0x`, `0o` or `0b`.
#[function(example(r#"parse_int("0x3E7")"#, "999"), example(r#"parse_int("755", 8)"#, "493"))]
fn parse_int(text: &str, radix: Option<i64>) -> Result<Number<'static>, Stop> {
    let (signed, radix) = (text.trim_ascii(), radix.map(checked_radix).transpose()?);
    let unsigned = signed.strip_prefix(['-', '+']).unwrap_or(signed);
    let marked = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => Some(16),
        [b'0', b'o' | b'O', ..] => Some(8),
        [b'0', b'b' | b'B', ..] => Some(2),
        _ => None,
    };
    let radix = radix.or(marked).unwrap_or(10);
    let digits = if marked == Some(radix) { &unsigned[2..] } else { unsigned };
    let size = u128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    let integer = size.and_then(|size| {
        if signed.starts_with('-') { 0_i128.checked_sub_unsigned(size) } else { size.try_into().ok() }
    });
    integer.map(Number::Int).ok_or_else(|| {
        Stop::not(&format!("an integer of up to 128 bits in radix {radix}"), Value::Text(text))
    })
}

/// Writes an integer in a radix from 2 to 36.
#[function(example("format_int(255, 16)", r#""ff""#))]
fn format_int<'a>(integer: Integer, radix: i64, arena: &'a Arena) -> Result<ArenaString<'a>, Stop> {
    let radix = checked_radix(radix)?;
    let (mut digits, mut rest, mut count) = (['0'; 128], integer.0.unsigned_abs(), 0);
    while rest > 0 {
        digits[count] =
            char::from_digit((rest % u128::from(radix)) as u32, radix).expect("it is below the radix");
        (rest, count) = (rest / u128::from(radix), count + 1);
    }
    let sign = (integer.0 < 0).then_some('-');
    Ok(ArenaString::from_iter_in(sign.into_iter().chain(digits[..count.max(1)].iter().rev().copied()), arena))
}

fn checked_radix(radix: i64) -> Result<u32, Stop> {
    if (2..=36).contains(&radix) {
        Ok(radix as u32)
    } else {
        Err(Stop::not("a radix from 2 to 36", Value::Int(radix)))
    }
}

/// Writes a number with its thousands apart, and rounded or filled to a count of digits after the point.
///
/// The separator is a comma unless given. There are at most 30 digits after the point, and 38 in all.
#[function(
    example("format_number(1234567.891, 2)", r#""1,234,567.89""#),
    example(r#"format_number(1500, 1, "")"#, r#""1500.0""#)
)]
fn format_number<'a>(
    number: Value<'a>,
    digits: Option<usize>,
    separator: Option<&str>,
    arena: &'a Arena,
) -> Result<&'a str, Stop> {
    let decimal = Decimal::of(number, arena)?;
    let places = digits.unwrap_or(decimal.places.clamp(0, MAX_DIGITS as i64) as usize);
    if places > MAX_DIGITS {
        return Err(Stop::unusable(format!("the limit is {MAX_DIGITS} digits after the point")));
    }
    let units = decimal.units(places as i64, Rounding::Nearest).ok_or_else(too_large)?;
    let all = formatted(format_args!("{:01$}", units.unsigned_abs(), places + 1), arena);
    let (whole, fraction) = all.split_at(all.len() - places);
    let mut out = Output::new(all.len() * 2, arena);
    let first = (whole.len() - 1) % 3 + 1;
    out.push(if units < 0 { "-" } else { "" })?;
    out.push(&whole[..first])?;
    for start in (first..whole.len()).step_by(3) {
        out.push(separator.unwrap_or(","))?;
        out.push(&whole[start..start + 3])?;
    }
    out.push(if places > 0 { "." } else { "" })?;
    out.push(fraction)?;
    Ok(out.finish())
}

/// Reads a size such as `512 B`, `1.5MB` or `10 GiB` as a number of bytes.
///
/// k, M, G, T and P are powers of 1000; Ki, Mi, Gi, Ti and Pi are powers of 1024.
#[function(example(r#"parse_bytes("1.5 KiB")"#, "1536"))]
fn parse_bytes(size: &str) -> Result<Number<'static>, Stop> {
    parse_quantity(size.trim_ascii()).map(Number::Int).ok_or_else(|| Stop::not("a size", Value::Text(size)))
}

/// Writes a number of bytes for people to read, in powers of 1024.
#[function(example("format_bytes(1536)", r#""1.5 KiB""#), example("format_bytes(200)", r#""200 B""#))]
fn format_bytes(bytes: Integer, arena: &Arena) -> &str {
    const UNITS: [&str; 5] = ["KiB", "MiB", "GiB", "TiB", "PiB"];
    if bytes.0.unsigned_abs() < 1024 {
        return formatted(format_args!("{} B", bytes.0), arena);
    }
    let (mut amount, mut unit) = (bytes.0 as f64 / 1024.0, 0);
    // From here up, an amount would be written as 1024.0.
    while amount.abs() >= 1023.95 && unit + 1 < UNITS.len() {
        (amount, unit) = (amount / 1024.0, unit + 1);
    }
    formatted(format_args!("{amount:.1} {}", UNITS[unit]), arena)
}
