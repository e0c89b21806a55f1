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

    /// Reads a cell whose escapes are decoded.
    #[inline(always)]
    pub fn read(self, cell: &str) -> Option<Value<'_>> {
        let is_whole = |digits: &str| {
            matches!(digits.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
                && digits.bytes().all(|byte| byte.is_ascii_digit())
        };
        match self {
            Self::String => Some(Value::Text(cell)),
            Self::Unknown => Some(Value::untyped(cell)),
            Self::Count => is_whole(cell).then_some(Value::Number(cell)),
            Self::Int => is_whole(cell.strip_prefix('-').unwrap_or(cell)).then_some(Value::Number(cell)),
            Self::Double if is_plain_number(cell) => Some(Value::Number(cell)),
            Self::Double => {
                cell.parse::<f64>().ok()?;
                Some(if json::parse(cell).is_ok() { Value::Number(cell) } else { Value::Text(cell) })
            }
            Self::Bool => matches!(cell, "T" | "F").then_some(Value::Bool(cell == "T")),
            Self::Time => Time::from_duration(seconds(cell)?).ok().map(Value::Time),
            Self::Interval => seconds(cell).map(Value::Duration),
            Self::Addr => weir_api::parse_address(cell).map(Value::Ip),
            Self::Subnet => cell.parse().ok().map(Value::Subnet),
        }
    }
}

/// Quick for the six decimals that Zeek writes.
fn seconds(cell: &str) -> Option<Duration> {
    let plain = || {
        let (mut digits, mut point) = (0_i64, None);
        for (at, byte) in cell.bytes().enumerate().take(18) {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                b'.' if point.is_none() => point = Some(at),
                _ => return None,
            }
        }
        (cell.len() <= 18 && point? + 7 == cell.len()).then(|| Duration::from_micros(digits))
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
