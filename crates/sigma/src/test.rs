//! What a rule asks of an event.

use std::cmp::Ordering;

use regex::Regex;
use weir_api::time::TimeZone;
use weir_api::{IpNet, Number, Time};

use crate::fields::{FieldId, Leaf, View};
use crate::pattern::Pattern;

pub enum Test {
    /// With `all` it is their number, and with `or` it is 1.
    AtLeast(usize, Vec<Test>),
    Not(Box<Test>),
    Exists(FieldId),
    /// The field is missing, null or an empty list.
    Null(FieldId),
    /// One of the field's values passes.
    Value(FieldId, Check),
}

pub enum Check {
    Text {
        pattern: Pattern,
        is_cased: bool,
    },
    /// With the folded texts of which every match has one.
    Regex(Regex, Option<Vec<String>>),
    Subnet(IpNet),
    /// The value, or a part of its time, compares so to the number.
    Compare {
        part: Option<TimePart>,
        holds: fn(Ordering) -> bool,
        number: Number<'static>,
    },
    /// The value's text stands in this relation to that of another field.
    Other {
        field: FieldId,
        holds: fn(&str, &str) -> bool,
        is_cased: bool,
    },
}

pub type TimePart = fn(jiff::civil::DateTime) -> i16;

/// A folded text that a field has, or that is all of it.
pub struct Clue<'t> {
    pub field: FieldId,
    pub text: &'t str,
    pub is_whole: bool,
}

impl Test {
    pub fn all(tests: Vec<Self>) -> Self {
        Self::at_least(tests.len(), tests)
    }

    pub fn any(tests: Vec<Self>) -> Self {
        Self::at_least(1, tests)
    }

    pub fn at_least(count: usize, mut tests: Vec<Self>) -> Self {
        if count == 1 && tests.len() == 1 { tests.remove(0) } else { Self::AtLeast(count, tests) }
    }

    pub fn passes(&self, view: &mut View) -> bool {
        match self {
            Self::AtLeast(count, tests) if *count == tests.len() => {
                tests.iter().all(|test| test.passes(view))
            }
            Self::AtLeast(count, tests) => {
                tests.iter().filter(|test| test.passes(view)).take(*count).count() == *count
            }
            Self::Not(test) => !test.passes(view),
            Self::Exists(field) => view.value(*field).is_some(),
            Self::Null(field) => view.leaves(*field).is_empty() && !view.is_record(*field),
            Self::Value(field, check) => view.leaves(*field).iter().any(|leaf| check.passes(leaf, view)),
        }
    }

    /// Clues of which every event that passes has one, chosen to be rare.
    pub fn clues(&self) -> Option<Vec<Clue<'_>>> {
        match self {
            Self::AtLeast(0, _) => None,
            Self::AtLeast(count, tests) if *count == tests.len() => {
                let rarity = |clues: &Vec<Clue>| {
                    clues.iter().map(|clue| clue.text.len() + usize::from(clue.is_whole)).min()
                };
                tests.iter().filter_map(Self::clues).max_by_key(rarity)
            }
            Self::AtLeast(_, tests) => Some(
                tests.iter().map(Self::clues).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect(),
            ),
            Self::Value(field, Check::Text { pattern, .. })
                if pattern.is_whole() || !pattern.longest.is_empty() =>
            {
                Some(vec![Clue { field: *field, text: &pattern.longest, is_whole: pattern.is_whole() }])
            }
            Self::Value(field, Check::Regex(_, texts)) => Some(
                texts.as_ref()?.iter().map(|text| Clue { field: *field, text, is_whole: false }).collect(),
            ),
            _ => None,
        }
    }
}

impl Check {
    #[inline]
    fn passes(&self, leaf: &Leaf, view: &mut View) -> bool {
        match self {
            Self::Text { pattern, is_cased } => pattern.matches(leaf.spelled(*is_cased)),
            Self::Regex(regex, _) => regex.is_match(leaf.text),
            Self::Subnet(subnet) => leaf.value.to_ip().is_some_and(|address| subnet.contains(&address)),
            Self::Compare { part, holds, number } => {
                let own = match part {
                    Some(part) => leaf
                        .value
                        .to_time()
                        .map(|time: Time| Number::Int(part(TimeZone::UTC.to_datetime(time)).into())),
                    None => leaf
                        .value
                        .to_number()
                        .or_else(|| Some(Number::Float(leaf.value.to_duration()?.as_secs_f64()))),
                };
                own.is_some_and(|own| holds(own.compare(*number)))
            }
            Self::Other { field, holds, is_cased } => view
                .leaves(*field)
                .iter()
                .any(|other| holds(leaf.spelled(*is_cased), other.spelled(*is_cased))),
        }
    }
}
