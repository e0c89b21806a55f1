//! Reading and spelling times and durations.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
pub use jiff::tz::TimeZone;

use crate::{Duration, Time};

const SECOND: i128 = 1_000_000_000;

/// Each unit's length in nanoseconds and its spellings.
const UNITS: [(i128, &[&str]); 8] = [
    (604_800 * SECOND, &["w", "week", "weeks"]),
    (86_400 * SECOND, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hour", "hours"]),
    (60 * SECOND, &["min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms"]),
    (1_000, &["us", "µs"]),
    (1, &["ns"]),
];

static UTC: TimeZone = TimeZone::UTC;
static DEFAULT_ZONE: OnceLock<TimeZone> = OnceLock::new();

/// In microseconds since the epoch. The lowest value stands for the machine's clock.
static FAKE_CLOCK: AtomicI64 = AtomicI64::new(i64::MIN);

/// The time as pipelines see it: the machine's, unless [`set_clock`] has fixed it.
pub fn now() -> Time {
    match FAKE_CLOCK.load(Relaxed) {
        i64::MIN => Time::now(),
        fixed => Time::from_microsecond(fixed).expect("it came from a time"),
    }
}

/// Stops the clock of the whole process at a time, or lets it run again.
pub fn set_clock(fixed: Option<Time>) {
    FAKE_CLOCK.store(fixed.map_or(i64::MIN, Time::as_microsecond), Relaxed);
}

/// The zone of times that name none: the machine's, unless [`set_default_zone`] came first.
pub fn default_zone() -> &'static TimeZone {
    DEFAULT_ZONE.get_or_init(TimeZone::system)
}

pub fn set_default_zone(zone: TimeZone) {
    DEFAULT_ZONE.get_or_init(|| zone);
}

/// Reads an IANA name such as `Europe/Oslo`, or an offset such as `+02:00`.
pub fn parse_zone(name: &str) -> Option<TimeZone> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok()
}

/// Reads a time that starts with its year: ISO 8601, also with slashes or a space before the zone.
pub fn parse_iso(text: &str, zone: &TimeZone) -> Option<Time> {
    let [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'/', _, _, _, _, _, ..] =
        text.as_bytes()
    else {
        return None;
    };
    let resolve = |text: &str| {
        let pieces = Pieces::parse(text).ok()?;
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        match (pieces.to_numeric_offset(), pieces.to_time_zone().ok()?) {
            (Some(offset), _) => offset.to_timestamp(civil).ok(),
            (None, named) => named.as_ref().unwrap_or(zone).to_timestamp(civil).ok(),
        }
    };
    resolve(text).or_else(|| {
        let tidy = text.replacen('/', "-", 2).replace(" UTC", "Z").replace(" GMT", "Z");
        resolve(&tidy.replace(" +", "+").replace(" -", "-"))
    })
}

/// Reads the spellings of a time that have only one meaning. `01/02/2026` is not among them.
pub fn parse(text: &str, zone: &TimeZone) -> Option<Time> {
    const DATES: [&str; 7] =
        ["%d/%b/%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"];
    const CLOCKS: [&str; 6] = ["", ":%T %z", " %T%.f", " %T%.f %z", " %R", " %I:%M:%S %p"];
    let text = text.trim_ascii();
    parse_iso(text, zone).or_else(|| {
        let has_month = text.len() < 48 && text.contains(|letter: char| letter.is_ascii_alphabetic());
        if !has_month || text.bytes().filter(u8::is_ascii_digit).count() < 5 {
            return None;
        }
        let universal = text.strip_suffix(" GMT").or_else(|| text.strip_suffix(" UTC"));
        let (bare, zone) = universal.map_or((text, zone), |bare| (bare, &UTC));
        let spelled = DATES.iter().find_map(|date| {
            let (_, length) = strtime::BrokenDownTime::parse_prefix(date, bare).ok()?;
            let clocks = if length == bare.len() { &CLOCKS[..1] } else { &CLOCKS[1..] };
            clocks.iter().find_map(|clock| parse_with(bare, &[date, *clock].concat(), zone))
        });
        spelled.or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
    })
}

/// Reads a time by a `strftime` pattern. One with no year gets the year that brings it nearest to now.
pub fn parse_with(text: &str, pattern: &str, zone: &TimeZone) -> Option<Time> {
    let mut parts = strtime::parse(pattern, text).ok()?;
    let resolve = |parts: &strtime::BrokenDownTime| {
        if parts.offset().is_some() || parts.timestamp().is_some() {
            return parts.to_timestamp().ok();
        }
        let named = parts.iana_time_zone().map(parse_zone);
        named.as_ref().map_or(Some(zone), Option::as_ref)?.to_timestamp(parts.to_datetime().ok()?).ok()
    };
    if parts.year().is_some() || parts.timestamp().is_some() {
        return resolve(&parts);
    }
    let now = now();
    let year = zone.to_datetime(now).year();
    let candidates = (year - 1..=year + 1).filter_map(|year| {
        parts.set_year(Some(year)).ok()?;
        resolve(&parts)
    });
    candidates.min_by_key(|time| time.duration_since(now).abs())
}

/// Reads `90s`, `1.5h`, `1h30min` or `2 hours`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim_ascii();
    let (sign, mut rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let mut nanos: i128 = 0;
    loop {
        let (amount, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let after = after.trim_ascii_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let (length, _) = UNITS.iter().find(|(_, names)| names.contains(&unit))?;
        nanos = nanos.checked_add(crate::number::scale(amount, *length)?)?;
        rest = after.trim_ascii_start();
        if rest.is_empty() {
            return from_nanos(sign * nanos);
        }
    }
}

pub fn from_nanos(nanos: i128) -> Option<Duration> {
    Some(Duration::new(i64::try_from(nanos / SECOND).ok()?, (nanos % SECOND) as i32))
}

/// Appends a duration exactly, in one unit: `2h`, `90s`, `1.5ms`.
pub fn write_duration(duration: Duration, out: &mut Vec<u8>) {
    let (seconds, nanos) = (duration.as_secs().unsigned_abs(), duration.subsec_nanos().unsigned_abs());
    let (whole, fraction, unit) = match (seconds, nanos) {
        (1.., 0) if seconds % 86_400 == 0 => (seconds / 86_400, 0, "d"),
        (1.., 0) if seconds % 3_600 == 0 => (seconds / 3_600, 0, "h"),
        (1.., 0) if seconds % 60 == 0 => (seconds / 60, 0, "min"),
        (1.., _) | (0, 0) => (seconds, nanos, "s"),
        (0, 1_000_000..) => ((nanos / 1_000_000).into(), nanos % 1_000_000 * 1_000, "ms"),
        (0, 1_000..) => ((nanos / 1_000).into(), nanos % 1_000 * 1_000_000, "us"),
        (0, _) => (nanos.into(), 0, "ns"),
    };
    out.extend(duration.is_negative().then_some(b'-'));
    out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    write_fraction(fraction, out);
    out.extend(unit.bytes());
}

/// Appends what `Display` gives, at a fraction of its cost.
pub fn write_time(time: Time, out: &mut Vec<u8>) {
    let civil = jiff::tz::Offset::UTC.to_datetime(time);
    if civil.year() < 0 {
        return out.extend_from_slice(time.to_string().as_bytes());
    }
    let mut text = *b"0000-00-00T00:00:00";
    let (century, year) = ((civil.year() / 100) as i8, (civil.year() % 100) as i8);
    let pairs = [
        (0, century),
        (2, year),
        (5, civil.month()),
        (8, civil.day()),
        (11, civil.hour()),
        (14, civil.minute()),
        (17, civil.second()),
    ];
    for (at, pair) in pairs {
        (text[at], text[at + 1]) = (b'0' + pair as u8 / 10, b'0' + pair as u8 % 10);
    }
    out.extend_from_slice(&text);
    write_fraction(civil.subsec_nanosecond() as u32, out);
    out.push(b'Z');
}

/// Appends a point and up to nine digits, unless they are all zero.
fn write_fraction(billionths: u32, out: &mut Vec<u8>) {
    if billionths > 0 {
        // The last eight digits, one in each byte: halved into two lanes, then four, then eight.
        let rest = u64::from(billionths % 100_000_000);
        let fours = (rest / 10_000) | (rest % 10_000) << 32;
        let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
        let twos = hundreds | (fours - 100 * hundreds) << 16;
        let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
        let digits = tens | (twos - 10 * tens) << 8;
        let end = out.len() + 10 - digits.leading_zeros() as usize / 8;
        out.extend_from_slice(&[b'.', b'0' + (billionths / 100_000_000) as u8]);
        out.extend_from_slice(&(digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes());
        out.truncate(end);
    }
}
