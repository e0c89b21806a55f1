//! Asking for a value's type, and changing it.

use std::net::IpAddr;

use weir_api::{Arena, Duration, FunctionDef, Number, Returned, Stop, Time, Value, function, json};

use super::times::Zone;
use crate::support::arguments::{Many, Unopened};
use crate::support::decimal::Rounding;
use crate::support::limits::Allowance;
use crate::support::scratch::{text_or_bytes, written};

pub static ALL: &[&FunctionDef] = &[
    &TYPE_OF,
    &IS_NULL,
    &COALESCE,
    &STRING,
    &NUMBER,
    &INT,
    &FLOAT,
    &BOOL,
    &TIME,
    &DURATION,
    &IP,
    &PARSE_JSON,
    &TO_JSON,
];

/// Names a value's type: null, bool, number, string, bytes, time, duration, ip, subnet, list or record.
#[function(example("type_of(10.0.0.1)", r#""ip""#), example(r#"type_of("10.0.0.1")"#, r#""string""#))]
fn type_of(value: Value) -> &'static str {
    value.type_name()
}

/// Tells whether a value is null or missing. `has` tells those two apart.
#[function(example("is_null(null)", "true"), example(r#"is_null("")"#, "false"))]
fn is_null(value: Unopened) -> bool {
    value.0.is_null()
}

/// Gives the first value that is not null.
#[function(example(r#"coalesce(null, "", "unknown")"#, r#""""#))]
fn coalesce<'a>(values: Many<'a, Unopened<'a>>) -> Option<Value<'a>> {
    values.values().find(|value| !value.is_null())
}

/// Converts a value to a string.
///
/// Lists and records become JSON, and bytes become Base64. Null stays null.
#[function(example("string(443)", r#""443""#), example("string(90s)", r#""90s""#))]
fn string<'a>(value: Unopened<'a>, arena: &'a Arena) -> Option<&'a str> {
    (!value.0.is_null()).then(|| value.0.display(arena))
}

/// Converts a value to a number, which is an integer if it is written as one.
///
/// True is 1 and false is 0. A duration gives its seconds, and a time its seconds since 1970.
#[function(example(r#"number("0042")"#, "42"), example("number(1500ms)", "1.5"))]
fn number<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    match value {
        Value::Bool(value) => Ok(Value::Int(value.into())),
        Value::Duration(duration) => super::times::to_seconds(duration).into_value(arena),
        Value::Time(time) => number(Value::Duration(time.as_duration()), arena),
        _ if value.is_number() => Ok(value),
        _ => value.to_number().ok_or_else(|| Stop::not("a number", value)).into_value(arena),
    }
}

/// Converts a value as `number` does, and drops any fraction.
#[function(example(r#"int("42")"#, "42"), example("int(-2.7)", "-2"))]
fn int<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Number<'a>, Stop> {
    let exact = match value {
        Value::Time(time) => Value::Int(time.as_second()),
        Value::Duration(duration) => Value::Int(duration.as_secs()),
        Value::Text(_) => value,
        _ => number(value, arena)?,
    };
    Rounding::TowardZero.round(exact, 0, arena)
}

/// Converts a value as `number` does, to the nearest 64-bit floating-point number.
#[function(example(r#"float("3")"#, "3.0"))]
fn float<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Option<f64>, Stop> {
    Ok(number(value, arena)?.to_number().map(Number::to_f64))
}

/// Converts a value to true or false.
///
/// It reads true and false, t and f, yes and no, y and n, and on and off, in any case. A number is true unless it is 0.
#[function(example(r#"bool("Yes")"#, "true"), example("bool(0)", "false"))]
fn bool_(value: Value) -> Result<bool, Stop> {
    let is_among = |words: [&str; 5]| matches!(value, Value::Text(text) if words.iter().any(|word| word.eq_ignore_ascii_case(text.trim_ascii())));
    match value {
        Value::Bool(value) => Ok(value),
        _ if is_among(["true", "t", "yes", "y", "on"]) => Ok(true),
        _ if is_among(["false", "f", "no", "n", "off"]) => Ok(false),
        _ => value
            .to_number()
            .map(|number| number.to_f64() != 0.0)
            .ok_or_else(|| Stop::not("true or false", value)),
    }
}

/// Converts text in a common spelling, or seconds since 1970, to a time.
///
/// Text that names no zone is read in `zone`, or else in the machine's. For other spellings use `parse_time`.
#[function(
    example(r#"time("31/Jan/2026:13:00:00 +0100")"#, r#""2026-01-31T12:00:00Z""#),
    example(r#"time("2026-07-01 12:00", "Europe/Oslo")"#, r#""2026-07-01T10:00:00Z""#)
)]
fn time(value: Value, zone: Option<Zone>) -> Result<Time, Stop> {
    let in_zone = if let (Value::Text(text), Some(zone)) = (value, zone) {
        weir_api::time::parse(text, &zone.0)
    } else {
        None
    };
    in_zone.or_else(|| value.to_time()).ok_or_else(|| Stop::not("a time", value))
}

/// Converts text such as `1h30min`, or a number of seconds, to a duration.
///
/// For a number in another unit, multiply: `latency * 1ms`.
#[function(example(r#"duration("1h30min")"#, r#""90min""#), example("duration(0.25)", r#""250ms""#))]
fn duration(value: Duration) -> Duration {
    value
}

/// Converts text to an address.
///
/// An IPv4 address in IPv6 form becomes the IPv4 address.
#[function(example(r#"ip("::ffff:10.0.0.1")"#, r#""10.0.0.1""#))]
fn ip(value: IpAddr) -> IpAddr {
    value
}

/// Reads a string as JSON.
///
/// The result is limited to 64 MiB.
#[function(example(r#"parse_json('{"ports": [22, 443]}').ports"#, "[22,443]"))]
fn parse_json<'a>(text: &'a str, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let unusable = |invalid| Stop::unusable(format!("{invalid}: {}", Value::Text(text).excerpt()));
    Allowance::new(arena).admit(json::parse(text).map_err(unusable)?, 0)
}

/// Writes a value as JSON on one line.
#[function(example("to_json({port: 22})", r#""{\"port\":22}""#))]
fn to_json<'a>(value: Unopened<'a>, arena: &'a Arena) -> Value<'a> {
    text_or_bytes(written(arena, |out| json::write(value.0, out)))
}
