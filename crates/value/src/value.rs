//! The value type and its conversions.

use std::fmt::Write;
use std::net::IpAddr;

use crate::{Arena, ArenaString, Duration, IpNet, Number, Record, Time, json, time};

/// A value that borrows from the input text or from an [`Arena`].
///
/// Records and lists hold values as they were read, so a member may still be [`Value::Json`]. Move
/// such a value as it is, which keeps its spelling; call [`Value::open`] before looking inside it.
#[derive(Clone, Copy, Debug, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// Always finite.
    Float(f64),
    /// A number of any size in JSON's syntax, as it was spelled.
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Time(Time),
    Duration(Duration),
    Ip(IpAddr),
    Subnet(IpNet),
    List(&'a [Value<'a>]),
    Record(Record<'a>),
    /// Valid JSON that nobody has needed to decode, with no white space around it.
    Json(&'a str),
}

const _: () = assert!(size_of::<Value>() == 24);

impl<'a> Value<'a> {
    /// Decodes one level of [`Value::Json`]. Any other value is returned as it is.
    #[inline(always)]
    pub fn open(self, arena: &'a Arena) -> Self {
        match self {
            Self::Json(text) => json::open(text, arena),
            other => other,
        }
    }

    /// For one who will look at every level. Opening them one by one takes time with the square of the depth.
    #[inline]
    pub fn open_deep(self, arena: &'a Arena) -> Self {
        match self {
            Self::Json(text) if text.starts_with(['{', '[']) => json::open_deep(text, arena),
            other => other.open(arena),
        }
    }

    /// Types a cell of a format that has no types: a number if it is plainly one, else text.
    #[inline]
    pub fn untyped(cell: &'a str) -> Self {
        if crate::is_plain_number(cell) { Self::Number(cell) } else { Self::Text(cell) }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null | Self::Json("null"))
    }

    /// The name of an opened value's type, as users see it.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::Float(_) | Self::Number(_) => "number",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Time(_) => "time",
            Self::Duration(_) => "duration",
            Self::Ip(_) => "ip",
            Self::Subnet(_) => "subnet",
            Self::List(_) => "list",
            Self::Record(_) => "record",
            Self::Json(text) => json::open(text, &Arena::new()).type_name(),
        }
    }

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_) | Self::Number(_))
    }

    pub fn to_bool(self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(value),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn to_number(self) -> Option<Number<'a>> {
        match self {
            Self::Int(value) => Some(Number::Int(value.into())),
            Self::Float(value) => Some(Number::Float(value)),
            Self::Number(text) | Self::Text(text) => Number::parse(text),
            _ => None,
        }
    }

    /// A number stands for seconds since 1970.
    pub fn to_time(self) -> Option<Time> {
        match self {
            Self::Time(time) => Some(time),
            Self::Text(text) => time::parse(text, time::default_zone()).or_else(|| self.to_epoch()),
            Self::Duration(_) => None,
            _ => self.to_epoch(),
        }
    }

    fn to_epoch(self) -> Option<Time> {
        Time::from_duration(self.to_seconds()?).ok()
    }

    /// A number stands for seconds.
    pub fn to_duration(self) -> Option<Duration> {
        match self {
            Self::Duration(duration) => Some(duration),
            Self::Text(text) => time::parse_duration(text).or_else(|| self.to_seconds()),
            _ => self.to_seconds(),
        }
    }

    fn to_seconds(self) -> Option<Duration> {
        time::from_nanos(self.scaled(1_000_000_000)?)
    }

    /// The number times `factor`, rounded to an integer. Decimal digits count exactly as written.
    pub fn scaled(self, factor: i128) -> Option<i128> {
        match self {
            Self::Int(value) => i128::from(value).checked_mul(factor),
            Self::Float(value) => crate::number::scale(zmij::Buffer::new().format(value), factor),
            Self::Number(text) | Self::Text(text) => crate::number::scale(text.trim(), factor),
            _ => None,
        }
    }

    /// An IPv4 address written in IPv6 form counts as the IPv4 address.
    #[inline]
    pub fn to_ip(self) -> Option<IpAddr> {
        match self {
            Self::Ip(address) => Some(address.to_canonical()),
            Self::Text(text) => crate::parse_address(text.trim_ascii()).map(|address| address.to_canonical()),
            _ => None,
        }
    }

    pub fn to_subnet(self) -> Option<IpNet> {
        match self {
            Self::Subnet(subnet) => Some(subnet),
            Self::Text(text) => text.trim_ascii().parse().ok().map(|subnet: IpNet| subnet.trunc()),
            _ => None,
        }
    }

    /// Opens the value only if it is a record.
    #[inline(always)]
    pub fn to_record(self, arena: &'a Arena) -> Option<Record<'a>> {
        match self {
            Self::Record(record) => Some(record),
            Self::Json(text) if text.starts_with('{') => Some(json::open_object(text, arena)),
            _ => None,
        }
    }

    /// The text of an opened value that is not null, a list or a record.
    #[inline]
    pub fn to_text(self, arena: &'a Arena) -> Option<&'a str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            Self::Null | Self::List(_) | Self::Record(_) | Self::Json(_) => None,
            _ => Some(self.display(arena)),
        }
    }

    /// The text of any value: a string as it is, and null, a list or a record as JSON.
    pub fn display(self, arena: &'a Arena) -> &'a str {
        let mut text = ArenaString::new_in(arena);
        let written = match self.open(arena) {
            Self::Text(text) | Self::Number(text) => return text,
            Self::Int(value) => text.write_str(itoa::Buffer::new().format(value)),
            Self::Bytes(bytes) => text.write_str(&json::base64(bytes)),
            plain @ (Self::Time(_) | Self::Duration(_) | Self::Ip(_)) => {
                text.write_str(json::to_string(plain).trim_matches('"'))
            }
            Self::Subnet(subnet) => write!(text, "{subnet}"),
            _ => text.write_str(&json::to_string(self)),
        };
        written.expect("writing to memory cannot fail");
        text.into_bump_str()
    }

    /// The value as JSON, cut to a length that fits in a message.
    pub fn excerpt(self) -> String {
        let mut text = json::to_string(self);
        if text.len() > 80 {
            text.truncate(text.floor_char_boundary(79));
            text.push('…');
        }
        text
    }
}

impl From<u64> for Value<'_> {
    /// For counts, which never come near the top bit.
    fn from(count: u64) -> Self {
        i64::try_from(count).map_or(Self::Float(count as f64), Self::Int)
    }
}
