//! Reading the store: each slab's files side by side, so that its events come in their first order.

use std::path::Path;

use weir_api::{
    Ahead, Batch, Context, Diagnostic, Emit, Events, Fault, FieldTest, Inlet, Source, SourceFacts, Time,
    Value, Wishes,
};

use super::catalog::{Catalog, Entry, Listed, zone};
use super::part::{Cursor, Part};
use super::slab::spell;
use super::template::Piece;
use crate::select::may_pass;
use crate::{Attempt, diagnose};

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
        inlet.expect(slabs.iter().flat_map(|slab| &slab.files).map(|file| file.bytes as u64).sum());
        let threads = wishes.threads.min(8);
        Ahead { threads, units: 2 * threads, items: 2 }.run(
            slabs.iter(),
            |slab, emit| {
                read_slab(slab, &events, &wishes, emit).map_err(|failure| unreadable(failure).into())
            },
            |mut batches| batches.try_for_each(|batch| inlet.give(Box::new(batch?))),
        )
    }
}

pub fn read_slab(slab: &Listed, folder: &Path, wishes: &Wishes, emit: Emit<Pieces>) -> Attempt<()> {
    let (cx, is_same_zone) = (Context::new(usize::MAX), slab.zone == zone());
    let mut cursors = Vec::new();
    for entry in &slab.files {
        let time_field = entry.time_field.as_deref().filter(|_| is_same_zone);
        if may_pass(
            &wishes.sieve,
            entry.schema.as_deref(),
            &|test| is_in_time(test, entry, time_field, &cx),
            &cx,
        ) {
            let part = Part::open(folder, entry, time_field).map_err(about(entry))?;
            cursors.push(Cursor::new(part, wishes, slab.files.len() > 1));
        }
    }
    let mut pieces = Pieces::default();
    loop {
        let mut last_rows = Vec::new();
        for cursor in &mut cursors {
            last_rows.push(cursor.last_row().map_err(about(cursor.entry()))?);
        }
        // No file has a row before this one that is not at hand.
        let Some(&until) = last_rows.iter().flatten().min() else { break };
        pieces.0.extend(cursors.iter_mut().filter_map(|cursor| cursor.take(until)));
        if pieces.0.iter().map(Piece::len).sum::<usize>() >= BATCH && !emit(std::mem::take(&mut pieces)) {
            return Ok(());
        }
    }
    if !pieces.0.is_empty() {
        emit(pieces);
    }
    Ok(())
}

fn about(entry: &Entry) -> impl Fn(crate::Failure) -> crate::Failure {
    move |failure| format!("{}: {failure}", entry.path).into()
}

fn is_in_time(test: &FieldTest, entry: &Entry, time_field: Option<&str>, cx: &Context) -> bool {
    let time = |nanos: i64| Time::from_nanosecond(nanos.into()).map_or(Value::Null, Value::Time);
    let times = entry.times.filter(|_| test.is_of_times(cx) && time_field == Some(&spell(test.path)));
    times.is_none_or(|(earliest, latest)| test.may_pass_between(time(earliest), time(latest), cx))
}

/// Rows of several files.
#[derive(Default)]
pub struct Pieces(Vec<Piece>);

impl Batch for Pieces {
    fn size(&self) -> u64 {
        self.0.iter().map(|piece| piece.size).sum()
    }

    fn events<'a>(&'a self, out: &mut Events<'a>, cx: &'a Context) {
        self.0.iter().for_each(|piece| piece.events(out, cx));
        out.sort_by_key(|event| event.order);
    }
}
