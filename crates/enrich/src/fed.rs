//! Tables that pipelines feed. They are in a database in the state folder, and `enrich` keeps a copy in memory.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard, RwLockWriteGuard};
use rusqlite::{Connection, TransactionBehavior};
use weir_api::{
    Arena, ConnectorDef, Context, Diagnostic, Env, Example, Expr, Fault, Inlet, Labels, Librarian, Limits,
    MAX_RECORD, Message, Options, Part, Reference, References, Refusal, Result, Sink, Source, SourceFacts,
    Target, Value, group_key, json, time,
};

use crate::enrich::{Find, Lookup};
use crate::table::{Rows, Shaping, Table};

const FILE: &str = "tables.sqlite";
/// Each change has a higher `number` than any before it. `expires` is in microseconds since 1970.
/// `pruned` has the highest number of the rows that were deleted for having expired.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE rows (
        number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, key BLOB NOT NULL,
        expires INTEGER NOT NULL, row BLOB NOT NULL, UNIQUE (name, key));
    CREATE INDEX rows_by_expiry ON rows (expires);
    CREATE TABLE pruned AS SELECT 0 AS number"];
const LIMITS: Limits =
    Limits { messages: 20_000, bytes: 4 << 20, age: Duration::from_millis(100), largest: MAX_RECORD };

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "table",
        source: Some(Part::new(|options: FromTable| Ok(Box::new(options) as Box<dyn Source>))),
        target: Some(Part::new(ToTable::build)),
        examples: vec![
            Example {
                pipeline: "to table leases --key ip --ttl 8h",
                input: r#"{"ip":"10.0.0.7","host":"db1"}"#,
                output: "",
            },
            Example { pipeline: "from table none | summarize n = count()", input: "", output: r#"{"n":0}"# },
        ],
        ..ConnectorDef::default()
    }
}

fn open(state: Option<&Path>) -> Result<Connection> {
    let folder =
        state.ok_or_else(|| Diagnostic::error("a table needs a state folder").help("add `--state DIR`"))?;
    weir_database::open(folder, FILE, MIGRATIONS)
}

fn failure(error: rusqlite::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot use {FILE}: {error}"))
}

/// Visits the key, expiry and JSON of each row whose change came after `since`, and returns the last change. From 0
/// on, those that have expired are left out, as they replace nothing.
fn visit<E: From<Diagnostic>>(
    database: &Connection,
    (name, since): (&str, i64),
    mut visit: impl FnMut(&[u8], i64, &[u8]) -> Result<(), E>,
) -> Result<i64, E> {
    let query = "SELECT number, name = ?1 AND (expires > ?3 OR ?2 > 0), key, expires, row FROM rows WHERE number > ?2 ORDER BY number";
    let mut statement = database.prepare_cached(query).map_err(failure)?;
    let (mut rows, mut last) =
        (statement.query((name, since, time::now().as_microsecond())).map_err(failure)?, since);
    while let Some(row) = rows.next().map_err(failure)? {
        let blob = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_blob()?);
        last = row.get(0).map_err(failure)?;
        if row.get(1).map_err(failure)? {
            visit(blob(2).map_err(failure)?, row.get(3).map_err(failure)?, blob(4).map_err(failure)?)?;
        }
    }
    Ok(last)
}

/// Gives the rows that `to table` keeps in the state folder, except those that have expired.
#[derive(Options)]
struct FromTable {
    /// The table's name.
    #[option(positional)]
    name: String,
}

impl Source for FromTable {
    fn table(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (mut lane, mut lines) = (inlet.open(&format!("{}.json", self.name))?, Vec::new());
        visit(&open(inlet.state())?, (&self.name, 0), |_, _, row| {
            lines.extend(row.iter().chain(b"\n"));
            if lines.len() < 256 << 10 {
                Ok(())
            } else {
                lane.send(&std::mem::take(&mut lines), Default::default())
            }
        })?;
        lane.send(&lines, Default::default()).and_then(|()| lane.finish())
    }
}

/// Keeps the latest event of each key in the state folder, for `enrich table NAME` in any pipeline that shares it.
///
/// An event with no key is rejected.
#[derive(Options)]
struct ToTable {
    /// The table's name.
    #[option(positional)]
    name: String,
    /// What the event is found by.
    key: Expr,
    /// For how long after its arrival an event is found. By default, until it is replaced.
    ttl: Option<Duration>,
    #[option(flatten)]
    references: References,
}

struct Feeder {
    name: String,
    key: Expr,
    ttl: Option<Duration>,
    database: Arc<Shelf>,
}

#[derive(Default)]
struct Shelf(Mutex<Option<Connection>>);

impl Reference for Shelf {
    fn update(&self, run: &dyn Librarian) -> Result<()> {
        let mut database = self.0.lock();
        if database.is_none() {
            *database = Some(open(run.state())?);
        }
        Ok(())
    }
}

impl ToTable {
    fn build(self) -> Result<Target> {
        let (Self { name, key, ttl, references }, database) = (self, Arc::<Shelf>::default());
        references.add(database.clone());
        Ok(Target::Messages(Box::new(Feeder { name, key, ttl, database })))
    }
}

impl Feeder {
    fn store(&self, database: &mut Connection, messages: &[Message]) -> rusqlite::Result<()> {
        let now = time::now().as_microsecond();
        let life = self.ttl.and_then(|ttl| ttl.as_micros().try_into().ok()).unwrap_or(i64::MAX);
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.prepare_cached("UPDATE pruned SET number = max(number, (SELECT coalesce(max(+number), 0) FROM rows WHERE expires <= ?))")?.execute([now])?;
        transaction.prepare_cached("DELETE FROM rows WHERE expires <= ?")?.execute([now])?;
        let mut insert =
            transaction.prepare_cached("INSERT OR REPLACE INTO rows VALUES (NULL, ?, ?, ?, ?)")?;
        for message in messages {
            insert.execute((&self.name, message.label(0), now.saturating_add(life), message.body))?;
        }
        drop(insert);
        transaction.commit()
    }
}

impl Sink for Feeder {
    fn limits(&self) -> Limits {
        LIMITS
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        match media_type {
            "application/x-ndjson" => Ok(()),
            _ => Err(Diagnostic::error("a table takes only JSON").help("leave out `write`")),
        }
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        match self.key.open(event) {
            Value::Null | Value::List(_) | Value::Record(_) => {
                Err("the key is missing, or not a single value".into())
            }
            key => {
                labels.push_with(|out| (group_key(key, out, event.arena()), out.pop(), ()).2);
                Ok(())
            }
        }
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut database = self.database.0.lock();
        let stored = self.store(database.as_mut().ok_or(Fault::Closed)?, messages);
        stored.map(|()| Vec::new()).map_err(|error| Fault::retry(failure(error).message()))
    }
}

/// Before each batch it takes over what has changed, so it has every row that was stored by then.
pub struct Mirror {
    name: String,
    shaping: Shaping,
    database: Shelf,
    copy: RwLock<Replica>,
}

#[derive(Default)]
struct Replica {
    table: Table,
    /// The last change that it has.
    until: i64,
    /// How many more rows it takes before it is made anew, without those that are replaced or expired.
    room: usize,
}

impl Mirror {
    pub fn new(name: String, shaping: Shaping) -> Self {
        Self { name, shaping, database: Shelf::default(), copy: RwLock::default() }
    }

    fn catch_up(&self, copy: &mut Replica, budget: usize) -> Result<()> {
        let (database, mut arena) = (self.database.0.lock(), Arena::new());
        let Some(database) = database.as_ref() else { return Ok(()) };
        let snapshot = database.unchecked_transaction().map_err(failure)?;
        let pruned: i64 =
            snapshot.query_row("SELECT number FROM pruned", [], |row| row.get(0)).map_err(failure)?;
        // A row that it has not seen may have replaced one that it has.
        let is_new = copy.room == 0 || copy.until < pruned;
        if is_new {
            *copy = Replica { table: Table::new(self.shaping.is_by_suffix, true), ..Replica::default() };
        }
        copy.until = visit(&snapshot, (&self.name, copy.until), |key, expires, row| {
            let mut rows = Rows::default();
            let (key, row) =
                std::str::from_utf8(key).ok().zip(std::str::from_utf8(row).ok()).ok_or_else(damaged)?;
            let row = json::parse(row).ok().and_then(|row| row.to_record(&arena)).ok_or_else(damaged)?;
            self.shaping.pack(Value::Text(key), row, &mut rows, &arena);
            arena.reset();
            copy.room = copy.room.saturating_sub(1);
            copy.table.add(&rows, expires, budget)
        })?
        .max(pruned);
        if is_new {
            copy.room = copy.table.len().max(10_000);
        }
        Ok(())
    }
}

fn damaged() -> Diagnostic {
    Diagnostic::error(format!("a row in {FILE} is damaged"))
}

impl Reference for Mirror {
    fn update(&self, run: &dyn Librarian) -> Result<()> {
        // A test has no state folder, and finds the table empty.
        if run.state().is_some() {
            self.database.update(run)?;
        }
        self.catch_up(&mut self.copy.write(), run.budget())
    }
}

impl Lookup for Mirror {
    fn with<'a>(&self, cx: &'a Context, work: &mut dyn FnMut(Find<'_, 'a>)) -> Result<()> {
        let (copy, mut scratch) = (self.copy.upgradable_read(), Vec::new());
        let last = self.database.0.lock().as_ref().map(|database| {
            database
                .prepare_cached("SELECT max(number) FROM rows")?
                .query_row([], |row| row.get::<_, Option<i64>>(0))
        });
        let copy = if last.transpose().map_err(failure)?.flatten() > Some(copy.until) {
            let mut copy = RwLockUpgradableReadGuard::upgrade(copy);
            self.catch_up(&mut copy, cx.budget)?;
            RwLockWriteGuard::downgrade(copy)
        } else {
            RwLockUpgradableReadGuard::downgrade(copy)
        };
        let now = time::now().as_microsecond();
        work(&mut |key| Ok(copy.table.find(key, now, &mut scratch, &cx.arena)));
        Ok(())
    }
}
