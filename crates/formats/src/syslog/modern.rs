//! RFC 5424.

use weir_api::{Arena, Record, Value, time};

use super::{Dates, Message};
use crate::escapes::{self, split_unescaped, unescape};
use crate::pairs::Pairs;

/// Reads what follows the priority. Structured data that is missing or broken is left in the text.
pub fn read<'a>(line: &'a str, dates: &Dates, arena: &'a Arena) -> Option<Message<'a>> {
    let mut rest = line.strip_prefix("1 ")?;
    let mut word = || {
        let length = rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len());
        let word = &rest[..length];
        rest = rest.get(length + 1..).unwrap_or_default();
        (!word.is_empty()).then_some(Some(word).filter(|word| *word != "-"))
    };
    let timestamp = match word()? {
        Some(text) => Some(time::parse_iso(text, dates.zone())?),
        None => None,
    };
    let (hostname, app_name, process_id, message_id) = (word()?, word()?, word()?, word()?);
    let parsed = match rest.strip_prefix('-') {
        Some(after) => Some((None, after)),
        None => elements(rest, arena).map(|(data, after)| (Some(data), after)),
    };
    let (structured_data, text) = match parsed {
        Some((data, "")) => (data, None),
        Some((data, after)) if after.starts_with(' ') => (data, Some(&after[1..])),
        Some((Some(data), after)) if !after.starts_with('[') => (Some(data), Some(after)),
        _ => (None, Some(rest).filter(|rest| !rest.is_empty())),
    };
    let text = text.map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
    Some(Message {
        priority: None,
        timestamp,
        hostname,
        app_name,
        process_id,
        message_id,
        structured_data,
        text,
    })
}

/// Whether the name of an element or a parameter may hold this byte.
pub fn is_name_byte(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'=' | b']' | b'"')
}

fn name(text: &str) -> Option<(&str, &str)> {
    Some(text.split_at(text.bytes().position(|byte| !is_name_byte(byte)).filter(|&length| length > 0)?))
}

fn elements<'a>(mut rest: &'a str, arena: &'a Arena) -> Option<(Record<'a>, &'a str)> {
    let mut elements = Pairs::new(2, arena);
    while let Some(inside) = rest.strip_prefix('[') {
        let (id, mut inside) = name(inside)?;
        let mut parameters = Pairs::new(4, arena);
        while let Some(parameter) = inside.strip_prefix(' ') {
            let (name, after) = name(parameter)?;
            let (value, after) = split_unescaped(after.strip_prefix("=\"")?, b'"')?;
            parameters
                .push(name, Value::Text(unescape(value, arena, |after| escapes::literal(after, b"\"\\]"))));
            inside = after;
        }
        rest = inside.strip_prefix(']')?;
        elements.push(id, Value::Record(parameters.finish()));
    }
    (!elements.is_empty()).then(|| (elements.finish(), rest))
}
