//! The database in which a followed pipeline keeps its positions and its operators' states.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, params};
use weir_api::{Diagnostic, Following, Identity, Result, Start, Time, state};

use super::Position;
use crate::{Checkpoint, Plan, Settings};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE run (began INTEGER NOT NULL, pipeline TEXT NOT NULL, is_running INTEGER NOT NULL, checkpoint BLOB);
    CREATE TABLE positions (key TEXT PRIMARY KEY, position BLOB NOT NULL) WITHOUT ROWID"];

/// The new position under each key, or `None` to forget it.
pub type Changes = HashMap<Arc<str>, Option<Position>>;

pub struct Bookmarks {
    database: Connection,
    lock: File,
    pub identity: Identity,
    /// What is noted of a named pipeline once it has begun where `--start` says, if that is yet to come.
    fresh_start: Option<String>,
}

/// What the cursor of the subscriber that runs under this name is stored under.
pub fn named_subscriber(name: &str) -> Identity {
    named("", name)
}

fn named(location: &str, name: &str) -> Identity {
    identity(&format!("{location}\n{name}"), name.to_owned())
}

fn identity(essence: &str, name: String) -> Identity {
    Identity { key: format!("{:032x}", xxhash_rust::xxh3::xxh3_128(essence.as_bytes())), name }
}

/// What earlier runs have left.
#[derive(Default)]
pub struct Stored {
    /// When the first of them began. `None` if there was none.
    pub began: Option<Time>,
    pub positions: Vec<(Arc<str>, Position)>,
    pub checkpoint: Option<Checkpoint>,
    /// The last did not end in good order.
    pub was_killed: bool,
}

impl Bookmarks {
    /// Two runs are of the same pipeline if they follow the same location, write to the same names, and
    /// have the same words after their source. A name stands for all of that but the location of objects.
    pub fn of(plan: &Plan, settings: &Settings) -> Result<Option<(Self, Stored)>> {
        let source = &plan.segments[0].source;
        let followed = source.following();
        let is_wanted = plan.has_state() && (settings.name.is_some() || source.has_waiting_clients());
        let is_kept = plan.segments.len() == 1 && (is_wanted || plan.resumes());
        let own = is_kept.then(|| if settings.name.is_some() { "" } else { &*plan.stages[0].text });
        let place = followed.map(|following| &*following.location).or(source.broker()).or(own);
        let Some((location, state)) = place.zip(settings.state.as_deref()) else { return Ok(None) };
        // Several processes may share a broker's messages, unless operators have state to keep.
        let may_share = followed.is_none() && !plan.has_state();
        let open = |identity, fresh_start| match Self::open(state, identity, fresh_start, followed)? {
            None if !may_share => Err(Diagnostic::error("another process is running the same pipeline")
                .help("stop it, or give this one its own `--state DIR`")),
            opened => Ok(opened),
        };
        if !plan.endless {
            return Ok(None);
        }
        if plan.segments.len() > 1 {
            return Err(Diagnostic::error(
                "a pipeline that reads back what it has written cannot keep positions",
            )
            .help("use `parse FIELD FORMAT` in place of `write … | read …`"));
        }
        if let Some(name) = &settings.name {
            let identity = match plan.topics().subscribes {
                Some(_) => named_subscriber(name),
                None => named(location, name),
            };
            // No one asks for each of its runs, so `--start` holds only for the first.
            let fresh_start = match followed.map_or(Start::Stored, Following::start) {
                Start::Beginning => Some(format!("{name} --start beginning")),
                Start::End => Some(format!("{name} --start end")),
                Start::Stored => None,
            };
            return open(identity, fresh_start);
        }
        let (text, essence) = plan.identity(location);
        open(identity(&essence, plan.secrets.mask(&text)), None)
    }

    /// `None` if another process has them.
    fn open(
        state: &Path,
        identity: Identity,
        fresh_start: Option<String>,
        following: Option<&Following>,
    ) -> Result<Option<(Self, Stored)>> {
        let (folder, name) = (state.join("follow"), identity.key.clone());
        let database = weir_database::open(&folder, &format!("{name}.db"), MIGRATIONS)?;
        let lock = File::create(folder.join(format!("{name}.lock")))?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        // A short log is soon written over, and so needs no more room when the disk is full.
        database.pragma_update(None, "wal_autocheckpoint", 64).map_err(failed)?;
        let mut bookmarks = Self { database, lock, identity, fresh_start };
        let stored = bookmarks.load(following).map_err(|error| {
            Diagnostic::error(format!("cannot read the positions in {}/{name}.db: {error}", folder.display()))
                .help("`--start beginning` or `--start end` begins without them")
        })?;
        Ok(Some((bookmarks, stored)))
    }

    fn load(&mut self, following: Option<&Following>) -> Result<Stored, Box<dyn std::error::Error>> {
        let (change, shown) = (self.database.transaction()?, &self.identity.name);
        let was_killed =
            change.query_row("SELECT count(*) FROM run WHERE is_running", [], |row| row.get(0))?;
        change.execute("UPDATE run SET is_running = true", [])?;
        if change.query_row("SELECT count(*) FROM run WHERE pipeline = ?1", [&self.fresh_start], |row| {
            row.get(0)
        })? {
            self.fresh_start = None;
            following.into_iter().for_each(Following::resume);
        } else if following.is_none_or(|following| following.start() == Start::Stored) {
            change.execute("UPDATE run SET pipeline = ?1", [shown])?;
        } else {
            change.execute_batch("DELETE FROM run; DELETE FROM positions")?;
        }
        let run = change.query_row("SELECT began, checkpoint FROM run", [], |row| {
            <(i64, Option<Vec<u8>>)>::try_from(row)
        });
        let (began, checkpoint) = rusqlite::OptionalExtension::optional(run)?.unzip();
        if began.is_none() {
            change.execute(
                "INSERT INTO run VALUES (?1, ?2, true, NULL)",
                params![Time::now().as_microsecond(), shown],
            )?;
        }
        let mut positions = Vec::new();
        for row in change
            .prepare("SELECT key, position FROM positions")?
            .query_map([], |row| <(Arc<str>, Vec<u8>)>::try_from(row))?
        {
            let (key, position) = row?;
            positions.push((key, state::restore(&position).map_err(|_| "a position is damaged")?));
        }
        change.commit()?;
        // A node may hold hundreds of these open, and most are idle.
        self.database.execute_batch("PRAGMA shrink_memory")?;
        let checkpoint = checkpoint.flatten().as_deref().map(Checkpoint::from_bytes).transpose();
        let checkpoint = checkpoint.map_err(|error| error.message().to_owned())?;
        Ok(Stored {
            began: began.map(Time::from_microsecond).transpose()?,
            positions,
            checkpoint,
            was_killed,
        })
    }

    /// Notes that the outputs are open, and the source is about to start.
    pub fn begin(&mut self) -> Result<()> {
        let Some(note) = self.fresh_start.take() else { return Ok(()) };
        self.database.execute("UPDATE run SET pipeline = ?1", [note]).map(drop).map_err(failed)
    }

    /// Stores both in one step, durably.
    pub fn store(&mut self, checkpoint: &Checkpoint, changes: &Changes) -> Result<()> {
        let change = self.database.transaction().map_err(failed)?;
        change.execute("UPDATE run SET checkpoint = ?1", [checkpoint.to_bytes()?]).map_err(failed)?;
        for (key, position) in changes {
            match position.as_ref().map(state::save).transpose()? {
                Some(position) => change
                    .prepare_cached("INSERT OR REPLACE INTO positions VALUES (?1, ?2)")
                    .and_then(|mut insert| insert.execute(params![key, position])),
                None => change.execute("DELETE FROM positions WHERE key = ?1", [key]),
            }
            .map_err(failed)?;
        }
        change.commit().map_err(failed)
    }

    /// Lets the next run begin, though a thread of this one may linger.
    pub fn unlock(&self) {
        _ = self.lock.unlock();
    }

    /// Notes that the run has left its outputs whole.
    pub fn close(&mut self) -> Result<()> {
        self.database.execute("UPDATE run SET is_running = false", []).map(drop).map_err(failed)
    }
}

fn failed(error: rusqlite::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot store the positions: {error}"))
}
