//! Arithmetic beyond the operators. Integers are exact to 128 bits, and beyond that give no result.

use std::cmp::Ordering;

use weir_api::{Arena, FunctionDef, Number, Returned, Stop, Time, Value, compare, function, time};

use crate::support::arguments::{Integer, Many, Unopened};
use crate::support::decimal::{Rounding, too_large};
use crate::support::scratch::sort_key;

pub static ALL: &[&FunctionDef] = &[
    &ABS,
    &SIGN,
    &ROUND,
    &FLOOR,
    &CEIL,
    &CLAMP,
    &LEAST,
    &GREATEST,
    &SQRT,
    &POW,
    &EXP,
    &LOG,
    &LOG2,
    &LOG10,
    &BIT_AND,
    &BIT_OR,
    &BIT_XOR,
    &BIT_NOT,
    &SHIFT_LEFT,
    &SHIFT_RIGHT,
];

/// The nanoseconds of a duration, or of text that spells one with a unit.
fn nanos(value: Value) -> Option<i128> {
    match value {
        Value::Duration(duration) => Some(duration.as_nanos()),
        Value::Text(text) => time::parse_duration(text).map(|duration| duration.as_nanos()),
        _ => None,
    }
}

fn duration<'a>(nanos: i128) -> Result<Value<'a>, Stop> {
    time::from_nanos(nanos).map(Value::Duration).ok_or_else(too_large)
}

/// Gives a number or duration without its sign.
#[function(example("abs(-3)", "3"), example("abs(-90s)", r#""90s""#))]
fn abs<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    match value.to_number() {
        Some(Number::Int(int)) => int.checked_abs().map(Number::Int).ok_or_else(too_large).into_value(arena),
        Some(Number::Float(float)) => float.abs().into_value(arena),
        Some(Number::Huge(digits)) => Ok(Value::Number(digits.trim_start_matches('-'))),
        None => duration(nanos(value).ok_or_else(|| Stop::not("a number or a duration", value))?.abs()),
    }
}

/// Gives -1, 0 or 1 for a number or duration below, at or above zero.
#[function(example("sign(-0.5)", "-1"))]
fn sign(value: Value) -> Result<i64, Stop> {
    let amount = value.to_number().or_else(|| nanos(value).map(Number::Int));
    Ok(amount.ok_or_else(|| Stop::not("a number or a duration", value))?.compare(Number::Int(0)) as i64)
}

/// Rounds a number to a count of digits, or a time or duration to a step. Halves go away from zero.
///
/// A negative count rounds to tens, hundreds and so on. With a duration as the step, text and seconds since 1970
/// count as times, and steps are counted from 1970 in UTC; `start_of` follows a calendar.
#[function(
    example("round(2.5)", "3"),
    example("round(1.005, 2)", "1.01"),
    example("round(100s, 1min)", r#""2min""#)
)]
fn round<'a>(
    value: Value<'a>,
    digits_or_step: Option<Value<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    rounded(Rounding::Nearest, value, digits_or_step, arena)
}

/// Rounds down, to a count of digits or a step as `round` does.
#[function(
    example("floor(-1.5)", "-2"),
    example("floor(2026-01-31T12:34:56Z, 5min)", r#""2026-01-31T12:30:00Z""#)
)]
fn floor<'a>(
    value: Value<'a>,
    digits_or_step: Option<Value<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    rounded(Rounding::Down, value, digits_or_step, arena)
}

/// Rounds up, to a count of digits or a step as `round` does.
#[function(example("ceil(1.2)", "2"), example("ceil(1201, -2)", "1300"))]
fn ceil<'a>(
    value: Value<'a>,
    digits_or_step: Option<Value<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    rounded(Rounding::Up, value, digits_or_step, arena)
}

fn rounded<'a>(
    rounding: Rounding,
    value: Value<'a>,
    to: Option<Value<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    let to = to.unwrap_or(Value::Int(0));
    let Some(step) = nanos(to) else {
        let digits = to.to_number().and_then(|digits| digits.to_int()?.try_into().ok());
        let digits = digits.ok_or_else(|| Stop::not("a count of digits or a duration", to))?;
        return rounding.round(value, digits, arena).into_value(arena);
    };
    if step <= 0 {
        return Err(Stop::not("a step above zero", to));
    }
    let stepped = |nanos| rounding.divide(nanos, step) * step;
    if let Some(nanos) = nanos(value) {
        return duration(stepped(nanos));
    }
    let time = value.to_time().ok_or_else(|| Stop::not("a time or a duration", value))?;
    let since_1970 = time::from_nanos(stepped(time.as_nanosecond()));
    since_1970.and_then(|since| Time::from_duration(since).ok()).map(Value::Time).ok_or_else(too_large)
}

/// Keeps a number, time or duration within two bounds.
#[function(example("clamp(140, 0, 100)", "100"))]
fn clamp<'a>(value: Value<'a>, low: Value<'a>, high: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let order = |left: Value, right: Value| match compare(left, right) {
        Some(order) => Ok(order),
        None if right.is_null() => Err(Stop::Null),
        None => Err(Stop::not(&format!("comparable with {}", right.excerpt()), left)),
    };
    if order(low, high)?.is_gt() {
        return Err(Stop::unusable("the lower bound is above the upper one"));
    }
    match (order(value, low)?, order(value, high)?, value) {
        (Ordering::Less, ..) => Ok(low),
        (_, Ordering::Greater, _) => Ok(high),
        (.., Value::Text(_)) if low.is_number() => value.to_number().into_value(arena),
        _ => Ok(value),
    }
}

/// Gives the argument that `sort` would put first. Nulls are skipped.
#[function(example("least(3, null, 1.5)", "1.5"))]
fn least<'a>(values: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Option<Value<'a>> {
    values.values().min_by_key(|&value| sort_key(value, false, arena))
}

/// Gives the argument that `sort … desc` would put first. Nulls are skipped.
#[function(example("greatest(90s, 2min)", r#""2min""#))]
fn greatest<'a>(values: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Option<Value<'a>> {
    values.values().min_by_key(|&value| sort_key(value, true, arena))
}

/// Gives the square root.
#[function(example("sqrt(6.25)", "2.5"))]
fn sqrt(number: f64) -> f64 {
    number.sqrt()
}

/// Raises a number to a power.
///
/// Powers of integers are exact, and limited to 128 bits.
#[function(example("pow(2, 64)", "18446744073709551616"), example("pow(2, -1)", "0.5"))]
fn pow<'a>(base: Number<'a>, exponent: Number<'a>) -> Result<Number<'a>, Stop> {
    match (base, exponent) {
        (Number::Int(base), Number::Int(exponent @ 0..)) => {
            // Only -1, 0 and 1 have powers this high, and for them it only counts whether the exponent is odd.
            let exponent = exponent.min(128 + exponent % 2) as u32;
            base.checked_pow(exponent).map(Number::Int).ok_or_else(too_large)
        }
        (Number::Huge(_), _) | (_, Number::Huge(_)) => Err(too_large()),
        _ => Ok(Number::Float(base.to_f64().powf(exponent.to_f64()))),
    }
}

/// Raises e to a power.
#[function(example("exp(0)", "1.0"))]
fn exp(number: f64) -> f64 {
    number.exp()
}

/// Gives the logarithm to a base, which is e unless given.
#[function(example("log(1)", "0.0"), example("log(64, 4)", "3.0"))]
fn log(number: f64, base: Option<f64>) -> Result<f64, Stop> {
    match base {
        None => Ok(number.ln()),
        Some(10.0) => Ok(number.log10()),
        Some(base) if base > 0.0 => Ok(number.log2() / base.log2()),
        Some(_) => Err(Stop::unusable("the base of a logarithm must be above zero")),
    }
}

/// Gives the logarithm to the base 2.
#[function(example("log2(1024)", "10.0"))]
fn log2(number: f64) -> f64 {
    number.log2()
}

/// Gives the logarithm to the base 10.
#[function(example("log10(1000)", "3.0"))]
fn log10(number: f64) -> f64 {
    number.log10()
}

/// Keeps the bits that are set in both integers.
#[function(example("bit_and(0x12, 0x02)", "2"))]
fn bit_and(left: Integer, right: Integer) -> Number<'static> {
    Number::Int(left.0 & right.0)
}

/// Keeps the bits that are set in either integer.
#[function(example("bit_or(0x10, 0x02)", "18"))]
fn bit_or(left: Integer, right: Integer) -> Number<'static> {
    Number::Int(left.0 | right.0)
}

/// Keeps the bits that are set in exactly one of two integers.
#[function(example("bit_xor(6, 3)", "5"))]
fn bit_xor(left: Integer, right: Integer) -> Number<'static> {
    Number::Int(left.0 ^ right.0)
}

/// Flips every bit of an integer, in two's complement.
#[function(example("bit_and(0xff, bit_not(0x0f))", "240"))]
fn bit_not(integer: Integer) -> Number<'static> {
    Number::Int(!integer.0)
}

/// Moves an integer's bits to the left.
///
/// No bit is lost: the result is limited to 128 bits.
#[function(example("shift_left(1, 10)", "1024"))]
fn shift_left(integer: Integer, bits: usize) -> Result<Number<'static>, Stop> {
    let shifted = if bits < 128 { integer.0 << bits } else { 0 };
    if shifted >> bits.min(127) == integer.0 { Ok(Number::Int(shifted)) } else { Err(too_large()) }
}

/// Moves an integer's bits to the right, keeping its sign.
#[function(example("shift_right(165, 3)", "20"))]
fn shift_right(integer: Integer, bits: usize) -> Number<'static> {
    Number::Int(integer.0 >> bits.min(127))
}
