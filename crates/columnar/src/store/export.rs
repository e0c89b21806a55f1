//! Reading the store: each slab's files side by side, so that its events come in their first order.

use std::path::Path;

use weir_api::{
    Ahead, Batch, Context, Diagnostic, Emit, Events, Fault, FieldTest, Inlet, Source, SourceFacts, Time,
    Unreadable, Value, Wishes,
};

use super::catalog::{Catalog, Entry, Listed, zone};
use super::part::{Cursor, Part};
use super::slab::spell;
use super::template::Piece;
use crate::select::may_pass;
use crate::{Failure, diagnose};

/// How many events a worker gets at once, at least.
const BATCH: usize = 512;

pub struct Exporter;

impl Source for Exporter {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let folder = Catalog::folder_in(inlet.state())?;
        if !folder.exists() {
            inlet
                .supervisor()
                .warn(Diagnostic::note(format!("nothing has been imported into {} yet", folder.display())));
            return Ok(());
        }
        let unreadable = diagnose(format!("cannot read the store in {}", folder.display()));
        let (mut catalog, wishes) = (Catalog::open(folder)?, inlet.wishes());
        catalog.sweep().map_err(&unreadable)?;
        let _hold = catalog.hold().map_err(&unreadable)?;
        let (slabs, events) = (catalog.list().map_err(&unreadable)?, catalog.events());
        inlet.expect(0, slabs.iter().flat_map(|slab| &slab.files).map(|file| file.bytes as u64).sum());
        let threads = wishes.threads.min(8);
        Ahead { threads, units: 2 * threads, items: 2 }.run(
            slabs.iter(),
            |slab, emit| {
                read_slab(slab, &events, &wishes, emit);
                Ok(())
            },
            |mut batches| batches.try_for_each(|batch| inlet.give(batch?)),
        )
    }
}

/// A file that cannot be read is one reject, and the others are still read.
pub fn read_slab(slab: &Listed, folder: &Path, wishes: &Wishes, emit: Emit<Box<dyn Batch>>) {
    let (cx, is_same_zone) = (Context::new(usize::MAX), slab.zone == zone());
    let damaged = |entry: &Entry, failure: Failure| {
        let reason = format!(
            "cannot read {}: {failure}; put it back from a backup",
            folder.join(&entry.path).display()
        );
        Box::new(Unreadable(reason))
    };
    let mut cursors = Vec::new();
    for entry in &slab.files {
        let time_field = entry.time_field.as_deref().filter(|_| is_same_zone);
        if may_pass(
            &wishes.sieve,
            entry.schema.as_deref(),
            &|test| is_in_time(test, entry, time_field, &cx),
            &cx,
        ) {
            match Part::open(folder, entry, time_field) {
                Ok(part) => cursors.push(Cursor::new(part, wishes, slab.files.len() > 1)),
                Err(failure) => _ = emit(damaged(entry, failure)),
            }
        }
    }
    let mut pieces = Pieces::default();
    while !cursors.is_empty() {
        // No file has a row before this one that is not at hand.
        let mut until = i64::MAX;
        cursors.retain_mut(|cursor| {
            let last = cursor.last_row().map_err(|failure| emit(damaged(cursor.entry(), failure)));
            last.ok().flatten().inspect(|&last| until = until.min(last)).is_some()
        });
        pieces.0.extend(cursors.iter_mut().filter_map(|cursor| cursor.take(until)));
        let least = if cursors.is_empty() { 1 } else { BATCH };
        if pieces.0.iter().map(Piece::len).sum::<usize>() >= least
            && !emit(Box::new(std::mem::take(&mut pieces)))
        {
            return;
        }
    }
}

fn is_in_time(test: &FieldTest, entry: &Entry, time_field: Option<&str>, cx: &Context) -> bool {
    let time = |nanos: i64| Time::from_nanosecond(nanos.into()).map_or(Value::Null, Value::Time);
    let times = entry.times.filter(|_| test.is_of_times(cx) && time_field == Some(&spell(test.path)));
    times.is_none_or(|(earliest, latest)| test.may_pass_between(time(earliest), time(latest), cx))
}

/// Rows of several files.
#[derive(Default)]
struct Pieces(Vec<Piece>);

impl Batch for Pieces {
    fn size(&self) -> u64 {
        self.0.iter().map(|piece| piece.size).sum()
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        self.0.iter().for_each(|piece| piece.events(out, cx));
        out.sort_by_key(|event| event.order);
    }
}
