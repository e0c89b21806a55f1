//! The store: `import` and `export`. `docs/store.md` describes its files.

mod catalog;
mod export;
mod import;
mod part;
mod shape;
mod shred;
mod slab;
mod template;

use std::sync::Arc;
use std::time::Duration;

use weir_api::{Destination, OperatorDef, Options, Path, Rotation, Step, Target, Template};

use shred::Shredder;

/// Keeps events in the store, which is in the state folder and needs no set-up.
///
/// `export` gives them back exactly as they went in. A finite run adds all of its events or, if it fails,
/// none; a live one adds them as they come. Any number of runs may import and export at once.
#[derive(Options)]
struct Import {
    /// The time field, by which files are divided and skipped. The default is the first of `ts`,
    /// `timestamp`, `@timestamp` and `time` that holds a time.
    on: Option<Path>,
    /// Deletes the events of this run once they have been stored this long. Otherwise they are kept.
    retain: Option<Duration>,
}

/// Gives the events in the store, in the order in which they were imported.
///
/// A `where` right after it skips the files, row groups and pages that cannot match, and only the columns
/// that are used are read.
#[derive(Options)]
struct Export {}

const EVENTS: &str = "{\"src\":\"10.0.0.1\",\"n\":1.50}\n{\"src\":\"10.0.0.2\"}";

pub fn import() -> OperatorDef {
    OperatorDef::new("import", |Import { on, retain }| {
        let shredder = Arc::new(Shredder::new(on));
        let saver = Box::new(import::Importer { shredder: shredder.clone(), retain });
        let destination =
            Destination { saver, name: Template::fixed("the store"), rotation: Rotation::default() };
        Ok(vec![Step::Write(Box::new(shred::Printer(shredder))), Step::Save(Target::Objects(destination))])
    })
    .example("import --retain 30d", EVENTS, "")
}

pub fn export() -> OperatorDef {
    OperatorDef::new("export", |Export {}| Ok(vec![Step::Load(Box::new(export::Exporter)), Step::Read(None)]))
        .example("export | where src == 10.0.0.1 | summarize n = count()", "", r#"{"n":0}"#)
}
