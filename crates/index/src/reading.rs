//! Reading the index, from any process.

use std::path::Path;

use weir_api::{
    Batch, ConnectorDef, Context, Diagnostic, Event, Events, Example, Fault, Inlet, Options, Part, Source,
    SourceFacts, time,
};

/// About how many bytes of events a page has.
const PAGE: usize = 256 << 10;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "index",
        source: Some(Part::new(|options: FromIndex| Ok(Box::new(options) as Box<dyn Source>))),
        examples: vec![Example {
            pipeline: r#"from index | where state == "critical" | summarize n = count()"#,
            input: "",
            output: r#"{"n":0}"#,
        }],
        ..ConnectorDef::default()
    }
}

/// Gives the events that `index` keeps in the state folder, except those that are past their `ttl`.
#[derive(Options)]
struct FromIndex {}

impl Source for FromIndex {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        read(crate::state_folder(inlet.state())?, |page| inlet.give(Box::new(page)))
    }
}

/// Some of the index's events.
#[derive(Default)]
pub struct Page {
    packed: Vec<Vec<u8>>,
    size: usize,
}

impl Page {
    pub fn unpack<'a>(&self, out: &mut Events<'a>, cx: &'a Context) {
        for packed in &self.packed {
            match Event::unpack(packed, &cx.arena) {
                Ok(event) => out.push(event),
                Err(_) => cx.reject(0..0, "an entry of the index is damaged"),
            }
        }
    }
}

impl Batch for Page {
    fn size(&self) -> u64 {
        self.size as u64
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        self.unpack(out, cx);
    }
}

/// Visits the events that stand at this moment, in the order in which their keys first came.
pub fn read<E: From<Diagnostic>>(
    state: &Path,
    mut visit: impl FnMut(Page) -> Result<(), E>,
) -> Result<(), E> {
    if !state.join(crate::FILE).exists() {
        return Ok(());
    }
    let unreadable = |error: rusqlite::Error| Diagnostic::error(format!("cannot read the index: {error}"));
    let (database, mut page) = (crate::open(state)?, Page::default());
    let mut standing = database
        .prepare("SELECT event FROM entries NOT INDEXED WHERE expires IS NULL OR expires >= ? ORDER BY rowid")
        .map_err(unreadable)?;
    for packed in standing.query_map([time::now().as_microsecond()], |row| row.get(0)).map_err(unreadable)? {
        page.size += page.packed.push_mut(packed.map_err(unreadable)?).len();
        if page.size >= PAGE {
            visit(std::mem::take(&mut page))?;
        }
    }
    visit(page)
}
