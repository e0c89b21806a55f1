//! Adding events to the store, and merging small additions.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use weir_api::{
    Context, Diagnostic, Fault, Fields, Mode, Output, Printed, STACK, Saver, Sieve, Supervisor, Time, Wishes,
};

use super::catalog::{Catalog, Listed, Staged, Terms, zone};
use super::export::read_slab;
use super::shred::{Row, Shredder};
use super::slab::{FULL, Slab, spell};
use crate::Attempt;

/// The most files of a slab, and of one that is written only because the input is live.
const FILES: usize = 64;
const FILES_WHILE_LIVE: usize = 2;
/// How many small slabs are merged at once, at least.
const MERGED: usize = 8;

pub struct Importer {
    pub shredder: Arc<Shredder>,
    pub retain: Option<Duration>,
}

impl Saver for Importer {
    fn open(&self, _: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(Import {
            catalog: Catalog::open(Catalog::folder_in(mode.state)?)?,
            shredder: self.shredder.clone(),
            retain: self.retain,
            slab: Slab::default(),
            writing: None,
            staged: Vec::new(),
            hold: None,
            unwarned: Some(mode.run.clone()),
        }))
    }
}

struct Import {
    catalog: Catalog,
    shredder: Arc<Shredder>,
    retain: Option<Duration>,
    slab: Slab,
    /// One slab is written while the next is filled.
    writing: Option<JoinHandle<Attempt<Staged>>>,
    staged: Vec<Staged>,
    hold: Option<File>,
    /// The run, until it has been told that tidying fails.
    unwarned: Option<Arc<dyn Supervisor>>,
}

impl Import {
    /// Waits for the slab that is being written, and begins to write the current one.
    fn pass_on(&mut self, most: usize) -> Attempt<()> {
        if let Some(writing) = self.writing.take() {
            self.staged.push(writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        if self.slab.size > 0 {
            self.hold = Some(self.catalog.hold()?);
            let (slab, shredder, folder) =
                (std::mem::take(&mut self.slab), self.shredder.clone(), self.catalog.incoming()?);
            let write = move || Ok(Staged { size: slab.size, files: slab.write(most, &shredder, &folder)? });
            self.writing = Some(std::thread::Builder::new().stack_size(STACK).spawn(write)?);
        }
        Ok(())
    }

    /// Makes everything so far a part of the store, durably.
    fn settle(&mut self, most: usize) -> Attempt<()> {
        self.pass_on(if self.slab.size > FULL / 8 { FILES } else { most })?;
        self.pass_on(most)?;
        let terms = self.terms();
        self.catalog.commit(std::mem::take(&mut self.staged), &terms, &[])?;
        let compacted = if self.hold.is_some() { self.compact(&terms) } else { Ok(()) };
        self.hold = None;
        // The events are stored, so failing now would only have them sent again.
        if let (Err(failure), Some(run)) = (compacted.and_then(|()| self.catalog.sweep()), &self.unwarned) {
            run.warn(Diagnostic::warning(format!("cannot tidy the store: {failure}")));
            self.unwarned = None;
        }
        Ok(())
    }

    /// The expiry is rounded up, so that slabs of about the same age agree in it.
    fn terms(&self) -> Terms {
        let expires = self.retain.map(|retain| {
            let (now, retain) = (Time::now().as_second() as u64 + 1, retain.as_secs());
            i64::try_from(now.saturating_add(retain).next_multiple_of(retain / 16 + 1)).unwrap_or(i64::MAX)
        });
        Terms { expires, zone: zone(), time_fields: self.shredder.time_fields.iter().map(spell).collect() }
    }

    fn compact(&mut self, terms: &Terms) -> Attempt<()> {
        let last = self.catalog.last(terms, 64)?;
        let mut small = worth_merging(&last);
        let (mut merged, mut printed) = (Slab::default(), Printed::default());
        let everything = Wishes { fields: &Fields::All, sieve: Sieve::All(Vec::new()), threads: 1 };
        let mut rest = small;
        while let Some(slab) = rest.split_off_first() {
            let mut is_whole = true;
            read_slab(slab, &self.catalog.events(), &everything, &mut |mut batch| {
                let (cx, mut events) = (Context::new(usize::MAX), Vec::new());
                batch.events(&mut events, &cx);
                printed.clear();
                self.shredder.shred(&events, &mut printed, &cx.arena);
                add(&printed.bytes, &mut merged);
                is_whole &= cx.notes.borrow().rejections.is_empty();
                is_whole
            });
            // A damaged slab stays as it is, for `export` to report.
            if !is_whole {
                (small, merged) = (worth_merging(rest), Slab::default());
                rest = small;
            }
        }
        if small.is_empty() {
            return Ok(());
        }
        let staged = Staged {
            size: merged.size,
            files: merged.write(FILES, &self.shredder, &self.catalog.incoming()?)?,
        };
        self.catalog.commit(vec![staged], terms, small)
    }
}

/// The longest run at the end that fits in one slab, and in which none is larger than half of the others
/// together. So an event is rewritten only a few times.
fn worth_merging(slabs: &[Listed]) -> &[Listed] {
    let is_worth = |run: &&[Listed]| {
        let sizes = run.iter().map(|slab| slab.size);
        let (largest, total) = (sizes.clone().max().unwrap_or(0), sizes.sum::<usize>());
        run.len() >= MERGED && total <= FULL && 3 * largest <= total
    };
    (0..slabs.len()).map(|start| &slabs[start..]).find(is_worth).unwrap_or_default()
}

fn add(mut rows: &[u8], slab: &mut Slab) {
    std::iter::from_fn(|| Row::take(&mut rows)).for_each(|row| slab.add(&row));
}

impl Write for Import {
    fn write(&mut self, rows: &[u8]) -> io::Result<usize> {
        add(rows, &mut self.slab);
        if self.slab.size >= FULL {
            self.pass_on(FILES).map_err(io::Error::other)?;
        }
        Ok(rows.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Import {
    fn publish(&mut self) -> io::Result<Option<String>> {
        self.settle(FILES_WHILE_LIVE).map(|()| None).map_err(io::Error::other)
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.settle(FILES).map_err(io::Error::other)
    }
}
