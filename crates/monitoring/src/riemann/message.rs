//! Riemann's `Msg`, and the events in it.

use prost::encoding::{self, double, float, int64, sint64};
use weir_api::{Env, EventTime, Number, Time, Value};

use crate::lines::Lines;
use crate::protobuf::{
    Malformed, WRONG_TYPE, Wire, fields, pair, put_bytes, put_message, put_pair, repeated, unzigzag,
};
use crate::usual::attributes;

const TEXTS: [(u32, &str); 4] = [(4, "host"), (3, "service"), (2, "state"), (5, "description")];

/// Adds the events of a request, or none if it fails. Returns its query, if it has one.
pub fn read<'m>(request: &'m [u8], now: Time, out: &mut Lines) -> Result<Option<&'m [u8]>, Malformed> {
    let start = out.0.len();
    let outcome = fields(request).try_fold(None, |query, field| match field? {
        (4 | 6, event) => read_event(event.bytes()?, now, out).map(|()| query),
        (5, query) => Ok(Some(pair(query.bytes()?)?[0])),
        _ => Ok(query),
    });
    outcome.inspect_err(|_| out.0.truncate(start))
}

fn read_event(event: &[u8], now: Time, out: &mut Lines) -> Result<(), Malformed> {
    let mut last = [None; 16];
    for field in fields(event) {
        let (number, value) = field?;
        last.get_mut(number as usize).into_iter().for_each(|last| *last = Some(value));
    }
    out.raw("{").key("time").time(match (last[10], last[1]) {
        (Some(Wire::Varint(micros)), _) => i128::from(micros as i64) * 1_000,
        (None, Some(Wire::Varint(seconds))) => i128::from(seconds as i64) * 1_000_000_000,
        (None, None) => now.as_nanosecond(),
        _ => return Err(WRONG_TYPE),
    })?;
    for (number, name) in TEXTS {
        if let Some(text) = last[number as usize] {
            out.key(name).text(text.bytes()?);
        }
    }
    for (name, number) in [("metric", last[13].or(last[14]).or(last[15])), ("ttl", last[8])] {
        match number {
            Some(Wire::Varint(bits)) => out.key(name).value(Value::Int(unzigzag(bits))),
            Some(Wire::Fixed64(bits)) => out.key(name).float(f64::from_bits(bits)),
            Some(Wire::Fixed32(bits)) => out.key(name).short_float(f32::from_bits(bits)),
            Some(Wire::Bytes(_)) => return Err(WRONG_TYPE),
            None => {}
        }
    }
    if last[7].is_some() {
        out.key("tags").raw("[");
        repeated(event, 7).try_for_each(|tag| tag.map(|tag| out.next().text(tag)))?;
        out.raw("]");
    }
    if last[9].is_some() {
        out.key("attributes").raw("{");
        repeated(event, 9)
            .try_for_each(|attribute| pair(attribute?).map(|[key, value]| out.key(key).text(value)))?;
        out.raw("}");
    }
    out.end_event()
}

/// Adds an event to a message. What Riemann has no field for becomes an attribute.
pub fn put_event(event: &Env, time: &EventTime, out: &mut Vec<u8>) {
    let (arena, time) = (event.arena(), time.find(event.record, event.arena()));
    put_message(6, out, |out| {
        if let Some((_, time)) = time {
            int64::encode(1, &time.as_second(), out);
            int64::encode(10, &time.as_microsecond(), out);
        }
        for own in event.record.without_repeats(arena).fields() {
            match (own.key.name(), own.value.open(arena)) {
                (_, Value::Null) | ("attributes", Value::Record(_)) => {}
                (name, _) if time.is_some_and(|(field, _)| field.dotted().name() == name) => {}
                (name, text) if let Some((number, _)) = TEXTS.iter().find(|(_, known)| *known == name) => {
                    put_bytes(*number, text.display(arena).as_bytes(), out)
                }
                ("tags", Value::List(tags)) => {
                    tags.iter().for_each(|tag| put_bytes(7, tag.display(arena).as_bytes(), out))
                }
                ("ttl", ttl) if let Some(ttl) = ttl.to_duration() => {
                    float::encode(8, &ttl.as_secs_f32(), out)
                }
                ("metric", metric) if let Ok(number) = metric.display(arena).parse::<f64>() => {
                    match metric.to_number() {
                        Some(Number::Int(whole)) if let Ok(whole) = whole.try_into() => {
                            sint64::encode(13, &whole, out)
                        }
                        _ => double::encode(14, &number, out),
                    }
                    // Old clients know no other.
                    float::encode(15, &(number as f32), out);
                }
                (name, other) => put_pair(9, name, other.display(arena), out),
            }
        }
        attributes(event).for_each(|(name, value)| put_pair(9, name, value, out));
    });
}

/// Adds a message with its length before it.
pub fn put_frame(parts: &[&[u8]], out: &mut Vec<u8>) {
    out.extend((parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_be_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Adds a framed answer, with the events that a query has found or with the reason for a failure.
pub fn put_answer(outcome: Result<&[u8], &str>, out: &mut Vec<u8>) {
    let mut head = Vec::new();
    encoding::bool::encode(2, &outcome.is_ok(), &mut head);
    outcome.err().into_iter().for_each(|reason| put_bytes(3, reason.as_bytes(), &mut head));
    put_frame(&[&head, outcome.unwrap_or_default()], out);
}

/// The inner error is the server's.
pub fn read_answer(answer: &[u8]) -> Result<Result<(), String>, Malformed> {
    let (mut is_ok, mut reason) = (None, &[][..]);
    for field in fields(answer) {
        match field? {
            (2, Wire::Varint(truth)) => is_ok = Some(truth != 0),
            (3, text) => reason = text.bytes()?,
            _ => {}
        }
    }
    let is_ok = is_ok.ok_or("it says neither yes nor no")?;
    Ok(if is_ok { Ok(()) } else { Err(String::from_utf8_lossy(reason).into()) })
}
