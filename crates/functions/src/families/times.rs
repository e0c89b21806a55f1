//! Reading, writing and taking apart times.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::fmt::StdFmtWrite;
use jiff::fmt::strtime::{self, BrokenDownTime};
use weir_api::time::{self, TimeZone};
use weir_api::{
    Arena, ArenaString, Argument, Diagnostic, Duration, Env, FunctionDef, FunctionParam, Given, Literal,
    Number, Prepare, Result, Stop, Term, Time, Value, function,
};

use crate::support::arguments::{choice, required};

pub static ALL: &[&FunctionDef] = &[
    &NOW,
    &PARSE_TIME,
    &FORMAT_TIME,
    &FROM_EPOCH,
    &TO_EPOCH,
    &TO_SECONDS,
    &START_OF,
    &YEAR,
    &MONTH,
    &DAY,
    &HOUR,
    &MINUTE,
    &SECOND,
    &WEEKDAY,
    &DAY_OF_YEAR,
];

/// Gives the time on the machine's clock.
#[function(volatile, example("now() > 2020-01-01", "true"))]
fn now() -> Time {
    weir_api::time::now()
}

/// Reads a time by a `strftime` pattern.
///
/// Text that names no zone is read in `zone`, or else in the machine's. A zone is a name such as `Europe/Oslo`
/// or an offset such as `+02:00`. A time with no year gets the year that brings it nearest to now.
#[function(example(
    r#"parse_time("01/31/26 13:00", "%m/%d/%y %H:%M", "Europe/Oslo")"#,
    r#""2026-01-31T12:00:00Z""#
))]
fn parse_time(text: &str, pattern: &TimePattern, zone: Option<Zone>) -> Result<Time, Stop> {
    let zone = zone.as_ref().map_or_else(|| time::default_zone(), |zone| &*zone.0);
    time::parse_with(text, &pattern.0, zone)
        .ok_or_else(|| Stop::not(&format!("a time of the form `{}`", pattern.0), Value::Text(text)))
}

/// Writes a time by a `strftime` pattern, in UTC unless a zone is given.
#[function(example(
    r#"format_time(2026-01-31T12:00:00Z, "%d %b %Y %H:%M %Z", "Asia/Tokyo")"#,
    r#""31 Jan 2026 21:00 JST""#
))]
fn format_time<'a>(
    time: Time,
    pattern: &TimePattern,
    zone: Option<Zone>,
    arena: &'a Arena,
) -> Result<ArenaString<'a>, Stop> {
    let zoned = time.to_zoned_datetime(zone.map_or(TimeZone::UTC, |zone| zone.0.into_owned()));
    let mut out = ArenaString::with_capacity_in(32, arena);
    let written = BrokenDownTime::from(&zoned).format(&pattern.0, StdFmtWrite(&mut out));
    written.map(|()| out).map_err(|error| Stop::unusable(format!("cannot write {time}: {error}")))
}

/// Converts a count of seconds, or of another unit, since 1970 to a time.
#[function(example(r#"from_epoch(1769860800250, "ms")"#, r#""2026-01-31T12:00:00.25Z""#))]
fn from_epoch(count: Value, unit: Option<&Unit>) -> Result<Time, Stop> {
    let nanos = count.scaled(nanos_in(unit));
    let time = nanos.and_then(|nanos| Time::from_duration(time::from_nanos(nanos)?).ok());
    time.ok_or_else(|| Stop::not("a time in this unit", count))
}

/// Counts the whole seconds, or other units, from 1970 to a time.
#[function(
    example("to_epoch(2026-01-31T12:00:00.25Z)", "1769860800"),
    example(r#"to_epoch(2026-01-31T12:00:00.25Z, "ms")"#, "1769860800250")
)]
fn to_epoch(time: Time, unit: Option<&Unit>) -> Number<'static> {
    Number::Int(time.as_nanosecond().div_euclid(nanos_in(unit)))
}

choice!(Unit { Seconds = "s", Millis = "ms", Micros = "us", Nanos = "ns" });

fn nanos_in(unit: Option<&Unit>) -> i128 {
    match unit {
        None | Some(Unit::Seconds) => 1_000_000_000,
        Some(Unit::Millis) => 1_000_000,
        Some(Unit::Micros) => 1_000,
        Some(Unit::Nanos) => 1,
    }
}

/// Counts the seconds in a duration, with any fraction.
///
/// For another unit, divide: `elapsed / 1ms`.
#[function(example("to_seconds(2min)", "120"), example("to_seconds(250ms)", "0.25"))]
pub(super) fn to_seconds(duration: Duration) -> Number<'static> {
    match duration.subsec_nanos() {
        0 => Number::Int(duration.as_secs().into()),
        _ if duration.as_nanos().abs() < 1 << 53 => Number::Float(duration.as_nanos() as f64 / 1e9),
        _ => Number::Float(duration.as_secs_f64()),
    }
}

/// Gives the first moment of the day, week, month or year of a time, in UTC unless a zone is given.
///
/// A week starts on Monday.
#[function(example(
    r#"start_of(2026-01-31T12:00:00Z, "month", "Europe/Oslo")"#,
    r#""2025-12-31T23:00:00Z""#
))]
fn start_of(time: Time, period: &Period, zone: Option<Zone>) -> Result<Time, Stop> {
    let zone = zone.map_or(Cow::Owned(TimeZone::UTC), |zone| zone.0);
    let date = zone.to_datetime(time).date();
    let first = match period {
        Period::Day => Ok(date),
        Period::Week => {
            date.checked_sub(Duration::from_hours(24 * i64::from(date.weekday().to_monday_zero_offset())))
        }
        Period::Month => Ok(date.first_of_month()),
        Period::Year => Ok(date.first_of_year()),
    };
    let start = first.and_then(|first| zone.to_timestamp(first.into()));
    start.map_err(|_| Stop::unusable("the result is before the earliest time"))
}

choice!(Period { Day = "day", Week = "week", Month = "month", Year = "year" });

/// Gives the year of a time, in UTC unless a zone is given.
#[function(example("year(2026-01-31T12:34:56Z)", "2026"))]
fn year(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).year().into()
}

/// Gives the month of a time, from 1 to 12, in UTC unless a zone is given.
#[function(example("month(2026-01-31T12:34:56Z)", "1"))]
fn month(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).month().into()
}

/// Gives the day of the month, from 1 to 31, in UTC unless a zone is given.
#[function(example("day(2026-01-31T12:34:56Z)", "31"))]
fn day(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).day().into()
}

/// Gives the hour of a time, from 0 to 23, in UTC unless a zone is given.
#[function(example(r#"hour(2026-01-31T12:34:56Z, "America/New_York")"#, "7"))]
fn hour(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).hour().into()
}

/// Gives the minute of a time, from 0 to 59, in UTC unless a zone is given.
#[function(example("minute(2026-01-31T12:34:56Z)", "34"))]
fn minute(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).minute().into()
}

/// Gives the whole second of a time, from 0 to 59, in UTC unless a zone is given.
#[function(example("second(2026-01-31T12:34:56Z)", "56"))]
fn second(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).second().into()
}

/// Gives the day of the week, from 1 for Monday to 7 for Sunday, in UTC unless a zone is given.
#[function(example("weekday(2026-01-31T12:34:56Z)", "6"))]
fn weekday(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).weekday().to_monday_one_offset().into()
}

/// Gives the day of the year, from 1 to 366, in UTC unless a zone is given.
#[function(example("day_of_year(2026-02-01T00:00:00Z)", "32"))]
fn day_of_year(time: Time, zone: Option<Zone>) -> i64 {
    civil(time, zone).day_of_year().into()
}

fn civil(time: Time, zone: Option<Zone>) -> DateTime {
    zone.map_or_else(|| TimeZone::UTC.to_datetime(time), |zone| zone.0.to_datetime(time))
}

/// A `strftime` pattern whose directives all exist.
struct TimePattern(String);

impl Prepare for TimePattern {
    const KIND: &'static str = "time pattern";

    fn prepare(literal: Literal) -> Result<Self, String> {
        let Literal::Value(Value::Text(pattern)) = literal else {
            return Err(r#"a time pattern is a string such as "%Y-%m-%d %H:%M:%S""#.to_owned());
        };
        let trial = strtime::format(pattern, &Time::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC));
        trial
            .map(|_| Self(pattern.to_owned()))
            .map_err(|error| format!("the time pattern is invalid: {error}"))
    }
}

/// A time zone. It is looked up once if it is constant, and may also come from the event.
pub(super) struct Zone<'a>(pub Cow<'a, TimeZone>);

const A_ZONE: &str = r#"a time zone such as "Europe/Oslo" or "+02:00""#;

fn zone_named(name: Value) -> Option<TimeZone> {
    if let Value::Text(name) = name { time::parse_zone(name) } else { None }
}

impl<'a> Argument<'a> for Zone<'a> {
    type Plan = (Term, Option<TimeZone>);

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, "time zone")
    }

    fn plan(given: &mut Given) -> Result<Self::Plan> {
        let term = given.term()?;
        let unknown =
            |name: Value| Diagnostic::error(format!("{} is not {A_ZONE}", name.excerpt())).at(term.span);
        let constant =
            term.as_constant().map(|name| zone_named(name).ok_or_else(|| unknown(name))).transpose()?;
        Ok((term, constant))
    }

    #[inline]
    fn get((term, constant): &'a Self::Plan, env: &Env<'a>) -> Result<Self, Stop> {
        if let Some(zone) = constant {
            return Ok(Self(Cow::Borrowed(zone)));
        }
        let name = term.open(env);
        zone_named(name).map(|zone| Self(Cow::Owned(zone))).ok_or_else(|| Stop::not(A_ZONE, name))
    }
}
