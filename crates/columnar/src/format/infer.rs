//! The narrowest type that holds all values of a field.

use foldhash::HashMap;
use weir_api::{Arena, Number, Record, Value};

use super::REST;
use crate::cells::Kind;

/// How many columns a file may have, and how deep they may be nested. What is beyond is kept as JSON.
const MAX_COLUMNS: usize = 2000;
const MAX_DEPTH: usize = 24;
/// A record with more keys is most likely a map.
const MAX_MEMBERS: usize = 500;

#[derive(Default)]
pub struct Type {
    pub form: Form,

    pub has_null: bool,
}

#[derive(Default)]
pub enum Form {
    #[default]
    Unknown,
    Single(Kind),
    /// The range of the integers, and whether there are other numbers.
    Numbers(i128, i128, bool),
    /// Whether one needs nanoseconds, and whether one is too far off for them.
    Times(bool, bool),
    List(Box<Type>),
    Record(Members),
}

#[derive(Default)]
pub struct Members {
    pub types: Vec<(String, Type)>,
    positions: HashMap<String, usize>,
    is_nested: bool,
    /// Some fields found no room.
    pub has_rest: bool,
}

/// How many columns have been made.
#[derive(Default)]
pub struct Tally(usize);

impl Members {
    fn nested() -> Self {
        Self { is_nested: true, ..Self::default() }
    }

    /// Fields mostly come in the same order, so `guess` is tried first.
    #[inline]
    pub fn position(&self, name: &str, guess: usize) -> Option<usize> {
        if self.types.get(guess).is_some_and(|(known, _)| known == name) {
            return Some(guess);
        }
        self.positions.get(name).copied()
    }

    fn place(&mut self, name: &str, guess: usize, columns: &mut Tally) -> Option<usize> {
        let known = self.position(name, guess);
        let is_full = columns.0 >= MAX_COLUMNS || (self.is_nested && self.types.len() >= MAX_MEMBERS);
        if known.is_some() || is_full || name == REST || name.is_empty() {
            self.has_rest |= known.is_none();
            return known;
        }
        columns.0 += 1;
        self.positions.insert(name.to_owned(), self.types.len());
        self.types.push((name.to_owned(), Type::default()));
        Some(self.types.len() - 1)
    }

    pub fn add<'a>(&mut self, record: Record<'a>, depth: usize, columns: &mut Tally, arena: &'a Arena) {
        let mut next = 0;
        record.for_each_field(|field| {
            if let Some(position) = self.place(field.key.name(), next, columns) {
                self.types[position].1.add(field.value, depth + 1, columns, arena);
                next = position + 1;
            }
        });
    }

    pub fn merge(&mut self, other: &Self, columns: &mut Tally) {
        self.has_rest |= other.has_rest;
        for (guess, (name, found)) in other.types.iter().enumerate() {
            if let Some(position) = self.place(name, guess, columns) {
                self.types[position].1.merge(found, columns);
            }
        }
    }
}

impl Type {
    fn add<'a>(&mut self, value: Value<'a>, depth: usize, columns: &mut Tally, arena: &'a Arena) {
        let value = match value {
            Value::Json(text) if text.starts_with('"') => Value::Text(""),
            _ => value.open_deep(arena),
        };
        match (&mut self.form, value) {
            (_, Value::Null) => self.has_null = true,
            (Form::Single(Kind::Json), _) | (Form::Single(Kind::Text), Value::Text(_)) => {}
            (Form::Record(members), Value::Record(record)) => members.add(record, depth, columns, arena),
            (Form::List(item), Value::List(items)) => {
                items.iter().for_each(|value| item.add(*value, depth + 2, columns, arena))
            }
            (Form::Unknown, Value::Record(_) | Value::List(_)) if depth < MAX_DEPTH => {
                self.form = if let Value::List(_) = value {
                    Form::List(Box::default())
                } else {
                    Form::Record(Members::nested())
                };

                self.add(value, depth, columns, arena);
            }
            (form, _) => form.widen(&Form::of(value)),
        }
    }

    fn merge(&mut self, other: &Self, columns: &mut Tally) {
        self.has_null |= other.has_null;
        match (&self.form, &other.form) {
            (Form::Unknown, Form::List(_)) => self.form = Form::List(Box::default()),
            (Form::Unknown, Form::Record(_)) => self.form = Form::Record(Members::nested()),
            _ => {}
        }
        match (&mut self.form, &other.form) {
            (Form::List(item), Form::List(other)) => item.merge(other, columns),
            (Form::Record(members), Form::Record(other)) => members.merge(other, columns),
            (form, other) => form.widen(other),
        }
    }
}

impl Form {
    fn of(value: Value) -> Self {
        match value {
            Value::Bool(_) => Self::Single(Kind::Bool),
            Value::Text(_) => Self::Single(Kind::Text),
            Value::Bytes(_) => Self::Single(Kind::Bytes),
            Value::Ip(_) => Self::Single(Kind::Ip),
            Value::Subnet(_) => Self::Single(Kind::Subnet),
            Value::Time(time) => Self::Times(
                time.subsec_nanosecond() % 1000 != 0,
                i64::try_from(time.as_nanosecond()).is_err(),
            ),
            Value::Duration(duration) => {
                Self::Single(i64::try_from(duration.as_nanos()).map_or(Kind::Text, |_| Kind::Duration))
            }
            _ => match (value, value.to_number()) {
                (_, Some(Number::Int(integer))) => Self::Numbers(integer, integer, false),
                (Value::Float(_), _) => Self::Numbers(0, 0, true),
                (Value::Number(text), Some(Number::Float(float))) if is_same_number(text, float) => {
                    Self::Numbers(0, 0, true)
                }
                _ => Self::Single(Kind::Json),
            },
        }
    }

    /// Takes in a form that is no list or record, or that does not match.
    fn widen(&mut self, other: &Self) {
        let is_text = |form: &Self| {
            matches!(
                form,
                Self::Times(..) | Self::Single(Kind::Text | Kind::Ip | Kind::Subnet | Kind::Duration)
            )
        };
        *self = match (&*self, other) {
            (_, Self::Unknown) => return,
            (Self::Single(kind), Self::Single(same)) if kind == same => return,
            (Self::Unknown, &Self::Single(kind)) => Self::Single(kind),
            (Self::Unknown, &Self::Numbers(least, most, has_float)) => Self::Numbers(least, most, has_float),
            (Self::Unknown, &Self::Times(is_fine, is_far)) => Self::Times(is_fine, is_far),
            (&Self::Numbers(a, b, c), &Self::Numbers(x, y, z)) => Self::Numbers(a.min(x), b.max(y), c | z),
            (&Self::Times(a, b), &Self::Times(x, y)) => Self::Times(a | x, b | y),
            (first, second) if is_text(first) && is_text(second) => Self::Single(Kind::Text),
            _ => Self::Single(Kind::Json),
        };
    }

    /// The kind of its column, where it is not given nested columns.
    pub fn kind(&self) -> Kind {
        const EXACT_IN_FLOAT: i128 = 1 << 53;
        match *self {
            Self::Unknown | Self::Times(true, true) => Kind::Text,
            Self::Single(kind) => kind,
            Self::Numbers(least, most, true) if -EXACT_IN_FLOAT <= least && most <= EXACT_IN_FLOAT => {
                Kind::Float
            }
            Self::Numbers(least, most, false) if i64::try_from(least).and(i64::try_from(most)).is_ok() => {
                Kind::Int
            }
            Self::Numbers(0.., most, false) if u64::try_from(most).is_ok() => Kind::Unsigned,
            Self::Times(true, _) => Kind::Time,
            Self::Times(false, _) => Kind::Microseconds,
            Self::Numbers(..) | Self::List(_) | Self::Record(_) => Kind::Json,
        }
    }
}

/// Whether the float that `text` was read as is written with the same digits.
fn is_same_number(text: &str, float: f64) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    (text.len() <= 16 && float.is_normal())
        || (float.is_finite() && digits(text) == digits(zmij::Buffer::new().format_finite(float)))
}
