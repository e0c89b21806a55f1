//! How far a reader has come in each shard, kept in the state folder.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::Connection;
use weir_api::{Diagnostic, Result};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE readers (reader TEXT PRIMARY KEY, since INTEGER) WITHOUT ROWID;
    CREATE TABLE shards (reader TEXT, shard TEXT, sequence TEXT NOT NULL, PRIMARY KEY (reader, shard)) WITHOUT ROWID"];

#[derive(Default)]
pub struct Progress {
    /// The Unix time in milliseconds at which a shard with no checkpoint begins, if not at its oldest record.
    pub since: Option<i64>,
    /// The last sequence number of each shard.
    pub sequences: BTreeMap<String, String>,
}

pub struct Checkpoints {
    database: Connection,
    reader: String,
}

impl Checkpoints {
    pub fn open(state: &Path, reader: String) -> Result<Self> {
        Ok(Self { database: weir_database::open(state, "kinesis.db", MIGRATIONS)?, reader })
    }

    pub fn load(&mut self) -> Result<Progress> {
        self.transact(|database, reader| {
            let since = "SELECT max(since) FROM readers WHERE reader = ?";
            let mut shards = database.prepare("SELECT shard, sequence FROM shards WHERE reader = ?")?;
            let sequences = shards.query_map([reader], |row| row.try_into())?.collect::<Result<_, _>>()?;
            Ok(Progress { since: database.query_row(since, [reader], |row| row.get(0))?, sequences })
        })
    }

    pub fn start_over(&mut self, since: Option<i64>) -> Result<()> {
        self.transact(|database, reader| {
            database.execute("DELETE FROM shards WHERE reader = ?", [reader])?;
            database.execute("REPLACE INTO readers VALUES (?, ?)", (reader, since)).map(drop)
        })
    }

    /// No checkpoint moves backwards. Sequence numbers are too long to be compared as numbers.
    pub fn store(&mut self, sequences: &BTreeMap<&str, &str>) -> Result<()> {
        let advance = "INSERT INTO shards VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET sequence = ?3
            WHERE (length(?3), ?3) > (length(sequence), sequence)";
        self.transact(|database, reader| {
            let mut advance = database.prepare_cached(advance)?;
            sequences
                .iter()
                .try_for_each(|(shard, sequence)| advance.execute((reader, shard, sequence)).map(drop))
        })
    }

    pub fn forget(&mut self, shard: &str) -> Result<()> {
        self.transact(|database, reader| {
            database.execute("DELETE FROM shards WHERE reader = ? AND shard = ?", (reader, shard)).map(drop)
        })
    }

    fn transact<T>(&mut self, work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T>) -> Result<T> {
        let outcome = self.database.transaction().and_then(|transaction| {
            let outcome = work(&transaction, &self.reader)?;
            transaction.commit().map(|()| outcome)
        });
        outcome
            .map_err(|error| Diagnostic::error(format!("cannot use the checkpoints in kinesis.db: {error}")))
    }
}
