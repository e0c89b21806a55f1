//! An event as one line of text: `[HOPS]["SCHEMA"]BODY`.
//!
//! The body is a JSON object, so that the JSON reader can take it. For an event with a type that JSON lacks, it
//! is `=` and the packed record in base64.

use std::io::{self, Write};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_api::{
    Chunk, Context, Decoder, Document, Event, Events, Fields, MAX_RECORD, Origin, Piece, Printed, Record,
    Refused, Result, Setting, Value, Writer, json,
};

/// How many topics one event may go through.
const MAX_HOPS: u8 = 16;

pub struct Printer;

impl Writer for Printer {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, _: &'a Context) {
        let mut packed = Vec::new();
        for event in events {
            if event.hops > 0 {
                json::write(Value::Int(event.hops.into()), &mut out.bytes);
            }
            if !event.schema.is_empty() {
                json::write_string(event.schema, &mut out.bytes);
            }
            if json::keeps_types(Value::Record(event.record)) {
                json::write_record(event.record, &mut out.bytes);
            } else {
                packed.clear();
                weir_api::encode(Value::Record(event.record), &mut packed);
                out.bytes.push(b'=');
                out.bytes.extend_from_slice(json::base64(&packed).as_bytes());
            }
            out.bytes.push(b'\n');
            out.end_record();
        }
    }

    fn document(&self, _: &[u8]) -> Result<Box<dyn Document>> {
        Ok(Box::new(Self))
    }
}

impl Document for Printer {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let (mut refused, mut start) = (Refused::new(), records.start);
        for record in records.clone() {
            let line = &printed.bytes[printed.extent(record..record + 1)];
            let Some(reason) = refusal(line) else { continue };
            out.write_all(&printed.bytes[printed.extent(start..record)])?;
            refused.push((record, reason));
            start = record + 1;
        }
        out.write_all(&printed.bytes[printed.extent(start..records.end)]).map(|()| refused)
    }
}

/// Why no topic takes a line.
#[inline]
pub fn refusal(line: &[u8]) -> Option<String> {
    if hops(line).0 >= MAX_HOPS {
        return Some(format!(
            "the event has been through {MAX_HOPS} topics, which is the limit; look for a cycle"
        ));
    }
    (line.len() > MAX_RECORD)
        .then(|| format!("the event is longer than the limit of {} MiB", MAX_RECORD >> 20))
}

/// The count that a line begins with, and its length.
#[inline]
fn hops(line: &[u8]) -> (u8, usize) {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(hops, length), digit| {
        (hops.saturating_mul(10).saturating_add(digit - b'0'), length + 1)
    })
}

/// A line that is more than a JSON object.
struct Marked<'a> {
    hops: u8,
    schema: &'a str,
    body: Range<usize>,
}

impl<'a> Marked<'a> {
    fn of(text: &'a str, line: Range<usize>, cx: &'a Context) -> Self {
        let (hops, digits) = hops(text[line.clone()].as_bytes());
        let rest = &text[line.start + digits..line.end];
        let quoted = rest.starts_with('"').then(|| json::skip_value(rest.as_bytes()).ok()).flatten();
        let schema = quoted.map_or("", |length| json::unquote(&rest[..length], &cx.arena));
        Self { hops, schema, body: line.start + digits + quoted.unwrap_or(0)..line.end }
    }

    fn event(&self, record: Record<'a>) -> Event<'a> {
        Event { schema: self.schema, hops: self.hops.saturating_add(1), ..Event::new(record) }
    }
}

/// Turns whole lines into events. `decoder` is one of the JSON reader.
pub fn read<'a>(text: &'a str, decoder: &'a mut dyn Decoder, out: &mut Events<'a>, cx: &'a Context) {
    let (mut pieces, mut marked, mut start) = (Vec::<Piece>::new(), Vec::new(), 0);
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        let mut body = std::mem::replace(&mut start, end + 1);
        if text.as_bytes()[body] != b'{' {
            body = marked.push_mut(Marked::of(text, body..end, cx)).body.start;
        }
        match pieces.last_mut() {
            _ if text.as_bytes()[body] == b'=' => {}
            Some(last) if last.bytes.end == body => last.bytes.end = start,
            _ => pieces.push(Piece { bytes: body..start, context: None }),
        }
    }
    let mut objects = Vec::new();
    if !pieces.is_empty() {
        // The decoder wants pieces that last as long as the events. They own nothing, so they need no drop.
        let pieces = cx.arena.alloc_slice_fill_iter(pieces);
        decoder.decode(
            Chunk { text, bytes: text.as_bytes(), pieces, needed: &Fields::All },
            &mut objects,
            cx,
        );
    }
    out.reserve(objects.len());
    let plain = |object: Event<'a>| Event { hops: 1, ..Event::new(object.record) };
    let mut objects = objects.into_iter().peekable();
    for line in marked {
        let is_before = |object: &Event| (object.origin.start as usize) < line.body.start;
        out.extend(std::iter::from_fn(|| objects.next_if(is_before)).map(plain));
        let record = match text[line.body.clone()].strip_prefix('=') {
            Some(packed) => unpack(packed, cx).or_else(|| {
                cx.reject(line.body.clone(), "the packed event is damaged");
                None
            }),
            None => {
                objects.next_if(|next| next.origin.start as usize == line.body.start).map(|next| next.record)
            }
        };
        out.extend(record.map(|record| line.event(record)));
    }
    out.extend(objects.map(plain));
    // The engine does not have this text.
    for rejection in &mut cx.notes.borrow_mut().rejections {
        let Origin { start, end } = std::mem::take(&mut rejection.origin);
        rejection.data.get_or_insert_with(|| text.as_bytes()[start as usize..end as usize].to_vec());
    }
}

fn unpack<'a>(text: &str, cx: &'a Context) -> Option<Record<'a>> {
    let packed = cx.arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = STANDARD.decode_slice(text, packed).ok()?;
    weir_api::decode(&mut &packed[..length], &cx.arena)?.to_record(&cx.arena)
}
