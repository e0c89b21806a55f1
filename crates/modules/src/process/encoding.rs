//! How events and answers are spelled in the body of a message.

use weir_api::{Arena, Record, Value, json};

use super::marshal;
use crate::restore::Habits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// A line for each.
    Json(Habits),
    /// Events come as one list. Each answer follows its length, in four bytes with the lowest first.
    Marshal,
}

impl Encoding {
    pub fn encode<'a>(self, events: impl ExactSizeIterator<Item = Value<'a>>, arena: &'a Arena) -> Vec<u8> {
        let mut body = Vec::with_capacity(512 * events.len());
        match self {
            Self::Marshal => marshal::write(events, arena, &mut body),
            Self::Json(_) => events.for_each(|event| {
                json::write(event, &mut body);
                body.push(b'\n');
            }),
        }
        body
    }

    pub fn split(self, mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || match self {
            Self::Json(_) => body.split_off(..=memchr::memchr(b'\n', body)?),
            Self::Marshal => {
                let length = u32::from_le_bytes(body.split_off(..4)?.try_into().ok()?);
                body.split_off(..length as usize)
            }
        })
    }

    /// With the event that it answers, what has not changed is restored. The error is a report, which is the
    /// module's own if it has answered with a string.
    pub fn decode<'a>(
        self,
        answer: &'a [u8],
        event: Option<Record<'a>>,
        arena: &'a Arena,
    ) -> Result<Value<'a>, String> {
        let value = match self {
            Self::Marshal => marshal::read(answer, event, arena)?,
            Self::Json(_) => {
                let text = std::str::from_utf8(answer).map_err(|_| "its answer is not UTF-8")?;
                json::parse(text).map_err(|invalid| format!("its answer cannot be read: {invalid}"))?
            }
        };
        match (value.open(arena), self, event) {
            (Value::Text(report), ..) => Err(report.to_owned()),
            (answer, Self::Json(habits), Some(event)) => Ok(habits.restore(event, answer, arena)),
            (answer, ..) => Ok(answer),
        }
    }
}
