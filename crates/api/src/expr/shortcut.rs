//! Comparing a field with a constant by looking at the input's text, which is what most filters do.

use std::cmp::Ordering;

use crate::{FieldRef, Record, Spelling, Value, json};

pub struct Shortcut {
    field: FieldRef,
    test: Test,
}

enum Test {
    /// The field is ordered against this number in one of two ways.
    Integer(i64, [Ordering; 2]),
    /// The field is this string, given as JSON with no escapes.
    Is(Box<str>),
}

impl Shortcut {
    pub fn new(field: &FieldRef, constant: Value, wanted: [Ordering; 2]) -> Option<Self> {
        let test = match constant {
            Value::Int(integer) => Test::Integer(integer, wanted),
            Value::Text(text) if wanted == [Ordering::Equal; 2] && !json::needs_escape(text.as_bytes()) => {
                Test::Is(json::to_string(constant).into())
            }
            _ => return None,
        };
        Some(Self { field: field.clone(), test })
    }

    /// `None` if it takes the whole comparison to tell.
    #[inline(always)]
    pub fn test(&self, record: Record) -> Option<bool> {
        match (&self.test, self.field.spelling(record)?) {
            (Test::Integer(right, wanted), left) => {
                let order = left.small_integer()?.cmp(right);
                Some((order == wanted[0]) | (order == wanted[1]))
            }
            // Escapes only make a string longer.
            (Test::Is(quoted), Spelling::Json(text)) if text.starts_with('"') => {
                match text.len().cmp(&quoted.len()) {
                    Ordering::Greater => {
                        (!json::needs_escape(&text.as_bytes()[1..text.len() - 1])).then_some(false)
                    }
                    _ => Some(text == &**quoted),
                }
            }
            _ => None,
        }
    }
}
