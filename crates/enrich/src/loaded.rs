//! A table that is read from a connector, and replaced whole.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use weir_api::{
    Context, Diagnostic, Edition, Events, Flow, Librarian, Operator, Path, Reader, Record, Reference, Result,
    Source, Step, Turn,
};

use crate::enrich::{Find, Lookup};
use crate::table::{Rows, Shaping, Table};

/// The column that the user has named, and the one that is named as their key is.
type Columns = (Option<Path>, Option<Path>);

pub struct Loaded {
    source: Arc<dyn Source>,
    format: Option<Arc<dyn Reader>>,
    columns: Columns,
    shaping: Arc<Shaping>,
    refresh: Duration,
    table: RwLock<Arc<Table>>,
    /// Of its files, and when it was last tried.
    last: Mutex<(Edition, Option<Instant>)>,
}

impl Loaded {
    pub fn new(
        source: Arc<dyn Source>,
        format: Option<Arc<dyn Reader>>,
        columns: Columns,
        shaping: Shaping,
        refresh: Duration,
    ) -> Self {
        Self {
            source,
            format,
            columns,
            shaping: shaping.into(),
            refresh,
            table: RwLock::default(),
            last: Mutex::default(),
        }
    }

    /// As a download that has failed leaves its file.
    fn is_blank(&self) -> bool {
        let is_blank = |path: &std::path::PathBuf| path.metadata().is_ok_and(|file| file.len() == 0);
        self.source.files().and_then(Result::ok).is_some_and(|files| files.paths.iter().all(is_blank))
    }

    fn read(&self, run: &dyn Librarian) -> Result<Table> {
        let filled = Arc::new(Mutex::new((Table::new(self.shaping.is_by_suffix, false), 0)));
        let (columns, shaping) = (self.columns.clone(), self.shaping.clone());
        let filler = Filler { filled: filled.clone(), columns, column: OnceLock::new(), shaping };
        run.read(self.source.clone(), self.format.clone(), Step::ordered(filler))?;
        match std::mem::take(&mut *filled.lock()) {
            (table, 1..) if table.len() == 0 => Err(Diagnostic::error("no row of the table has a key")
                .help("name the field that holds the keys with `--column`")),
            (table, 0) if table.len() == 0 && self.table.read().len() > 0 && self.is_blank() => {
                Err(Diagnostic::error("the table's file is empty"))
            }
            (table, keyless) => {
                if table.len() == 0 {
                    run.warn(Diagnostic::warning("the table has no rows"));
                }
                if keyless > 0 {
                    run.warn(Diagnostic::warning(format!(
                        "{keyless} of the table's rows have no key, and match nothing"
                    )));
                }
                Ok(table)
            }
        }
    }
}

impl Reference for Loaded {
    fn update(&self, run: &dyn Librarian) -> Result<()> {
        let (edition, tried) = &mut *self.last.lock();
        let table = match (self.source.files(), *tried) {
            (_, Some(_)) if !self.source.facts().replayable => None,
            (Some(files), _) => {
                edition.renew(&files?, || (tried.replace(Instant::now()), self.read(run)).1)?
            }
            (None, Some(last)) if last.elapsed() < self.refresh => None,
            (None, _) => Some((tried.replace(Instant::now()), self.read(run)?).1),
        };
        // Freeing the old one takes a while, so it is done outside the lock.
        let _old = table.map(|table| std::mem::replace(&mut *self.table.write(), table.into()));
        Ok(())
    }
}

impl Lookup for Loaded {
    fn with<'a>(&self, cx: &'a Context, work: &mut dyn FnMut(Find<'_, 'a>)) -> Result<()> {
        let (table, mut scratch) = (self.table.read().clone(), Vec::new());
        work(&mut |key| Ok(table.find(key, 0, &mut scratch, &cx.arena)));
        Ok(())
    }
}

struct Filler {
    /// With the number of rows that had no key.
    filled: Arc<Mutex<(Table, usize)>>,
    columns: Columns,
    /// The first row decides it.
    column: OnceLock<Path>,
    shaping: Arc<Shaping>,
}

impl Filler {
    /// The header of a spreadsheet may have another letter case than the user remembers.
    fn choose<'a>(&self, first: Record<'a>, cx: &'a Context) -> Path {
        let (named, namesake) = &self.columns;
        let names = || first.fields().map(|field| field.key.name());
        let found = |path: &Path| match path.get(first, &cx.arena) {
            Some(_) => Some(path.clone()),
            None => names()
                .find(|name| name.trim().eq_ignore_ascii_case(path.dotted().name()))
                .map(|name| Path::new(&[name])),
        };
        match named {
            Some(named) => found(named).unwrap_or_else(|| named.clone()),
            None => namesake
                .as_ref()
                .and_then(found)
                .unwrap_or_else(|| Path::new(&[names().next().unwrap_or_default()])),
        }
    }
}

impl Operator for Filler {
    type State = ();

    fn push<'a>(&'a self, turn: Turn<()>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let pack = |column: &Path| {
            let (mut rows, arena) = (Rows::default(), &cx.arena);
            let key = |record| column.get(record, arena).unwrap_or_default();
            let keyless = events
                .iter()
                .filter(|event| !self.shaping.pack(key(event.record), event.record, &mut rows, arena))
                .count();
            (rows, keyless)
        };
        let early = self.column.get().map(pack);
        turn.take()?;
        let (rows, keyless) =
            early.unwrap_or_else(|| pack(self.column.get_or_init(|| self.choose(events[0].record, cx))));
        let filled = &mut *self.filled.lock();
        filled.1 += keyless;
        events.clear();
        filled.0.add(&rows, 0, cx.budget).map(|()| Flow::Continue)
    }
}
