//! Reading and writing as the engine does.

use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde_json::Value as Json;
use weir_api::{Context, Event, Fields, Printed, Reader, Registry, Secrets, Setting, Step, Value, json};

pub use crate::feed::feed;

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry {
    operators: weir_operators::operators(),
    formats: weir_formats::formats(),
    ..Registry::default()
});

/// The first step of an operator. The error is the diagnostic's message.
pub fn step(operator: &str) -> Result<Step, String> {
    let compiled = weir_api::compile(operator, &REGISTRY, &Secrets::default());
    Ok(compiled.map_err(|error| error.message().to_owned())?.block.0.remove(0).step)
}

pub fn reader(format: &str) -> Arc<dyn Reader> {
    match step(&format!("read {format}")) {
        Ok(Step::Read(Some(reader))) => reader,
        other => panic!("{format} gives no reader: {:?}", other.err()),
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub events: Vec<Json>,
    pub schemas: Vec<String>,
    /// The text of each rejected record, and the reason.
    pub rejects: Vec<(String, String)>,
}

impl Outcome {
    pub fn add(&mut self, events: &[Event]) {
        for event in events {
            let text = json::to_string(Value::Record(event.record));
            self.events.push(serde_json::from_str(&text).unwrap_or(Json::String(text)));
            self.schemas.push(event.schema.to_owned());
        }
    }

    pub fn rejected(&self) -> Vec<&str> {
        self.rejects.iter().map(|(text, _)| text.trim_ascii_end()).collect()
    }
}

pub fn read_with(reader: &dyn Reader, input: &[u8], needed: &Fields, size: impl FnMut() -> usize) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.rejects = feed(reader, input, needed, size, |events, _| outcome.add(events)).unwrap();
    outcome
}

pub fn read(format: &str, input: impl AsRef<[u8]>) -> Outcome {
    read_with(&*reader(format), input.as_ref(), &Fields::All, || 256 << 10)
}

/// The events of an input that has no bad record.
#[track_caller]
pub fn events(format: &str, input: impl AsRef<[u8]>) -> Vec<Json> {
    let outcome = read(format, input);
    assert_eq!(outcome.rejects, []);
    outcome.events
}

#[track_caller]
pub fn event(format: &str, input: impl AsRef<[u8]>) -> Json {
    let [only] = events(format, input).try_into().expect("there is one event");
    only
}

/// What `parse` makes of a field.
pub fn parse(format: &str, text: &str) -> Option<Json> {
    let (reader, cx) = (reader(format), Context::new(usize::MAX));
    let record = reader.parse(text, &cx)?;
    Some(serde_json::from_str(&json::to_string(Value::Record(record))).unwrap())
}

/// Reads in one format and writes in another, in batches of about `block` bytes.
pub fn convert_in_blocks(from: &str, to: &str, input: &[u8], block: usize) -> String {
    let Ok(Step::Write(writer)) = step(&format!("write {to}")) else { panic!("{to} gives no writer") };
    let (mut document, mut out) = (writer.document(&[]).unwrap(), Vec::new());
    feed(
        &*reader(from),
        input,
        &Fields::All,
        || block,
        |events, cx| {
            let mut printed = Printed::default();
            writer.print(events, &Setting::default(), &mut printed, cx);
            assert_eq!(document.add(&printed, 0..events.len(), &mut out).unwrap(), []);
        },
    )
    .unwrap();
    document.flush(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn convert(from: &str, to: &str, input: impl AsRef<[u8]>) -> String {
    convert_in_blocks(from, to, input.as_ref(), 256 << 10)
}

pub fn write(format: &str, event: &Json) -> String {
    convert("json", format, event.to_string())
}

/// Checks the members that `expected` has.
#[track_caller]
pub fn assert_has(event: &Json, expected: Json) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(event.get(name), Some(value), "`{name}` of {event}");
    }
}

/// Each file in a folder of the third-party corpus, unpacked, with the count that the corpus lists for it.
/// There are none unless `WEIR_CORPUS` names the corpus.
pub fn corpus(folder: &str) -> Vec<(String, Vec<u8>, usize)> {
    let Some(root) = std::env::var_os("WEIR_CORPUS").map(PathBuf::from) else { return Vec::new() };
    let sources = std::fs::read_to_string(root.join("SOURCES.md")).unwrap();
    let files = Vec::from_iter(sources.lines().filter_map(|row| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let name = cells.get(1)?.trim_matches('`').strip_prefix(folder)?.strip_prefix('/')?;
        let mut bytes = std::fs::read(root.join(folder).join(name)).unwrap();
        if name.ends_with(".gz") {
            let packed = std::mem::take(&mut bytes);
            flate2::read::MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        }
        (!name.contains("expected")).then(|| (name.to_owned(), bytes, cells[4].parse().unwrap()))
    }));
    assert!(!files.is_empty(), "the corpus has no folder {folder}");
    files
}

/// Checks that each file has its count, of which only the listed numbers are rejects.
pub fn check_corpus(folder: &str, format: &str, foreign_lines: &[(&str, usize)]) {
    for (name, bytes, count) in corpus(folder) {
        let foreign = foreign_lines.iter().find(|(known, _)| *known == name).map_or(0, |(_, lines)| *lines);
        let Outcome { events, rejects, .. } = read(format, bytes);
        assert_eq!(
            (events.len(), rejects.len()),
            (count - foreign, foreign),
            "{name}: {:?}",
            rejects.first()
        );
    }
}
