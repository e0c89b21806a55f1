//! Zeek's column types.

use weir_api::{Duration, Time, Value, is_plain_number, json};

/// The numbers are in order: each holds the values of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    /// Not declared, or known only from nulls.
    Unknown,
    Count,
    Int,
    Double,
    Bool,
    Time,
    Interval,
    Addr,
    Subnet,
    String,
}

const NAMES: [(&str, Scalar); 10] = [
    ("string", Scalar::String),
    ("count", Scalar::Count),
    ("port", Scalar::Count),
    ("int", Scalar::Int),
    ("double", Scalar::Double),
    ("bool", Scalar::Bool),
    ("time", Scalar::Time),
    ("interval", Scalar::Interval),
    ("addr", Scalar::Addr),
    ("subnet", Scalar::Subnet),
];

impl Scalar {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, scalar)| *scalar == self).unwrap_or(&NAMES[0]).0
    }

    /// The type of an opened value.
    pub fn of(value: Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Bool,
            Value::Int(0..) => Self::Count,
            Value::Number(text) if text.parse::<u64>().is_ok() => Self::Count,
            Value::Int(_) => Self::Int,
            Value::Number(text) if text.parse::<i64>().is_ok() => Self::Int,
            Value::Float(_) | Value::Number(_) => Self::Double,
            Value::Time(_) => Self::Time,
            Value::Duration(_) => Self::Interval,
            Value::Ip(_) => Self::Addr,
            Value::Subnet(_) => Self::Subnet,
            _ => Self::String,
        }
    }

    /// The type that holds the values of both.
    pub fn join(self, other: Self) -> Option<Self> {
        let (low, high) = (self.min(other), self.max(other));
        (low == high || low == Self::Unknown || high <= Self::Double).then_some(high)
    }

    /// Reads a cell whose escapes are decoded. Filling `slot` in each arm is far cheaper than returning a value.
    #[inline(always)]
    pub fn read<'a>(self, cell: &'a str, slot: &mut Value<'a>) -> Option<()> {
        match self {
            Self::String => *slot = Value::Text(cell),
            Self::Count if is_whole(cell) => *slot = Value::Number(cell),
            Self::Bool if matches!(cell, "T" | "F") => *slot = Value::Bool(cell == "T"),
            Self::Time => *slot = Value::Time(Time::from_duration(seconds(cell)?).ok()?),
            Self::Interval => *slot = Value::Duration(seconds(cell)?),
            Self::Addr => *slot = Value::Ip(weir_api::parse_address(cell)?),
            _ => self.read_rare(cell, slot)?,
        }
        Some(())
    }

    #[inline(never)]
    fn read_rare<'a>(self, cell: &'a str, slot: &mut Value<'a>) -> Option<()> {
        *slot = match self {
            Self::Unknown => Value::untyped(cell),
            Self::Int if is_whole(cell.strip_prefix('-').unwrap_or(cell)) => Value::Number(cell),
            Self::Double if is_plain_number(cell) => Value::Number(cell),
            Self::Double => {
                cell.parse::<f64>().ok()?;
                if json::parse(cell).is_ok() { Value::Number(cell) } else { Value::Text(cell) }
            }
            Self::Subnet => Value::Subnet(cell.parse().ok()?),
            _ => return None,
        };
        Some(())
    }
}

#[inline(always)]
fn is_whole(digits: &str) -> bool {
    match digits.as_bytes() {
        [b'1'..=b'9', rest @ ..] => rest.iter().all(u8::is_ascii_digit),
        other => other == b"0",
    }
}

/// Quick for the six decimals that Zeek writes.
#[inline]
fn seconds(cell: &str) -> Option<Duration> {
    let number = |digits: &[u8]| {
        let digit = |byte: &u8| byte.is_ascii_digit().then(|| i64::from(byte - b'0'));
        digits.iter().try_fold(0, |number, byte| Some(number * 10 + digit(byte)?))
    };
    let plain = || {
        let (whole, [b'.', micros @ ..]) = cell.as_bytes().split_last_chunk::<7>()? else { return None };
        let whole = number((whole.len() <= 11).then_some(whole)?)?;
        Some(Duration::new(whole, number(micros)? as i32 * 1000))
    };
    plain().or_else(|| weir_api::time::from_nanos(Value::Text(cell).scaled(1_000_000_000)?))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub scalar: Scalar,
    pub is_list: bool,
}

impl Kind {
    pub const UNKNOWN: Self = Self { scalar: Scalar::Unknown, is_list: false };

    /// A type that has no equal here, such as `enum` or `func`, is a string.
    pub fn named(name: &str) -> Self {
        let item = name.strip_suffix(']').and_then(|name| name.split_once('[')).map(|(_, item)| item);
        let known = NAMES.iter().find(|(known, _)| *known == item.unwrap_or(name));
        Self { scalar: known.map_or(Scalar::String, |(_, scalar)| *scalar), is_list: item.is_some() }
    }

    pub fn name(self) -> String {
        if self.is_list { format!("vector[{}]", self.scalar.name()) } else { self.scalar.name().to_owned() }
    }

    /// The type that holds the values of both.
    pub fn join(self, other: Self) -> Option<Self> {
        let agree = self.is_list == other.is_list || self == Self::UNKNOWN || other == Self::UNKNOWN;
        let scalar = self.scalar.join(other.scalar).filter(|_| agree)?;
        Some(Self { scalar, is_list: self.is_list || other.is_list })
    }
}
