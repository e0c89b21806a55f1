//! Logs that are JSON. The JSON reader finds and checks their records, and a [`Dialect`] refines them.

pub mod azure_flow;
pub mod cloudtrail;
pub mod suricata;
pub mod zeek;

use std::sync::Arc;

use jiter::{Jiter, Peek};
use weir_api::{
    Arena, ArenaString, Chunk, Context, Decoder, Event, Events, Field, Fields, Key, Path, Reader, Record,
    Result, Splitter, Value, json,
};

use crate::json::ReadJson;
use crate::text::Text;

#[derive(Clone, Copy)]
struct Dialect {
    /// The key of the array that the records may be wrapped in.
    wrapper: Option<&'static str>,
    /// The fields that `refine` looks at, or `None` for all of them.
    reads: Option<fn() -> Vec<&'static str>>,
    refine: for<'a> fn(&mut Events<'a>, Chunk<'a>, &'a Context),
}

impl Dialect {
    fn reader(self, text: Text) -> Result<Arc<dyn Reader>> {
        let paths = self.reads.map(|names| names().into_iter().map(|name| Path::new(&[name])).collect());
        let reads = paths.map_or(Fields::All, Fields::Only);
        Ok(Arc::new(LogReader { json: ReadJson::for_format(self.wrapper, text), dialect: self, reads }))
    }
}

struct LogReader {
    json: ReadJson,
    dialect: Dialect,
    reads: Fields,
}

impl Reader for LogReader {
    fn splitter(&self) -> Box<dyn Splitter> {
        self.json.splitter()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        let (dialect, reads) = (self.dialect, self.reads.clone());
        Box::new(LogDecoder { json: self.json.decoder(), dialect, reads, needed: Fields::All })
    }

    fn encoding(&self) -> Option<&str> {
        self.json.encoding()
    }

    fn footer(&self, end: &[u8]) -> usize {
        self.json.footer(end)
    }

    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        let record = self.json.parse(text, cx)?;
        let is_wrapped = self.dialect.wrapper.is_some_and(|key| record.get_named(key).is_some());
        let is_rebuilt = self.dialect.reads.is_none();
        if is_wrapped || is_rebuilt { weir_api::parse_whole(self, text, cx) } else { Some(record) }
    }
}

struct LogDecoder {
    json: Box<dyn Decoder>,
    dialect: Dialect,
    reads: Fields,
    /// What the dialect and the pipeline need between them.
    needed: Fields,
}

impl Decoder for LogDecoder {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let Self { json, dialect, reads, needed } = self;
        needed.clone_from(chunk.needed);
        needed.merge(reads);
        let mut earlier = if out.is_empty() { Vec::new() } else { std::mem::take(out) };
        json.decode(Chunk { needed, ..chunk }, out, cx);
        (dialect.refine)(out, chunk, cx);
        if !earlier.is_empty() {
            earlier.append(out);
            *out = earlier;
        }
    }
}

fn text_at<'a>(record: Record<'a>, key: &Key, arena: &'a Arena) -> Option<&'a str> {
    match record.get(key)?.open(arena) {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

/// Gives each event the schema `FAMILY.KIND`, or `FAMILY` if it has no kind.
fn name_events<'a>(
    events: &mut [Event<'a>],
    family: &'static str,
    cx: &'a Context,
    kind: impl Fn(Record<'a>) -> Option<&'a str>,
) {
    for event in events.iter_mut().take_while(|_| cx.wants_schema) {
        event.schema = kind(event.record).map_or(family, |kind| {
            let mut name = ArenaString::with_capacity_in(family.len() + 1 + kind.len(), &cx.arena);
            name.push_str(family);
            name.push('.');
            name.push_str(kind);
            name.into_bump_str()
        });
    }
}

/// As much of a file's first record as its first bytes hold, and whether it is wrapped under `wrapper`.
fn first_record<'a>(head: &'a [u8], wrapper: Option<&str>, arena: &'a Arena) -> (Record<'a>, bool) {
    let wrapped = wrapper.and_then(|wrapper| {
        let mut parser = Jiter::new(head);
        let is_wrapper = parser.next_object().ok()? == Some(wrapper);
        (is_wrapper && parser.next_array().ok()? == Some(Peek::Object)).then_some(parser)
    });
    let (is_wrapped, mut parser) = (wrapped.is_some(), wrapped.unwrap_or_else(|| Jiter::new(head)));
    let mut is_first = true;
    let members = std::iter::from_fn(|| {
        let name = if std::mem::take(&mut is_first) { parser.next_object() } else { parser.next_key() };
        let name = arena.alloc_str(name.ok()??);
        let start = parser.current_index();
        parser.next_skip().ok()?;
        let value = json::parse(std::str::from_utf8(&head[start..parser.current_index()]).ok()?).ok()?;
        Some(Field::named(name, value, arena))
    });
    (Record::collect(Vec::from_iter(members), arena), is_wrapped)
}
