//! The list of the store's files. Only what it lists is part of the store, so one transaction adds or
//! replaces any number of them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::{Connection, TransactionBehavior, params};
use tempfile::TempPath;
use weir_api::{Diagnostic, Result, Time};

use crate::Attempt;

const NAME: &str = "catalog.db";
const MIGRATIONS: &[&str] = &["
    CREATE TABLE slabs (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        size INTEGER NOT NULL,
        expires INTEGER,
        zone TEXT NOT NULL,
        time_fields TEXT NOT NULL
    );
    CREATE TABLE files (
        path TEXT PRIMARY KEY,
        slab INTEGER, -- null once the file only waits to be deleted
        schema TEXT,
        time_field TEXT,
        earliest INTEGER,
        latest INTEGER,
        bytes INTEGER NOT NULL,
        checksum INTEGER NOT NULL
    );
    CREATE INDEX files_by_slab ON files (slab);
    CREATE INDEX slabs_by_expiry ON slabs (expires)"];

pub struct Catalog {
    folder: PathBuf,
    database: Connection,
}

/// One file.
#[derive(Clone)]
pub struct Entry {
    /// Within the folder of the events.
    pub path: String,
    /// `None` if its events differ in this.
    pub schema: Option<String>,
    pub time_field: Option<String>,
    pub times: Option<(i64, i64)>,
    pub bytes: i64,
    pub checksum: u32,
}

/// How a slab was imported. Only slabs that agree in this are merged.
#[derive(Clone, PartialEq, Eq)]
pub struct Terms {
    /// In seconds since 1970.
    pub expires: Option<i64>,
    /// The zone of times that name none.
    pub zone: String,
    pub time_fields: String,
}

pub struct Listed {
    pub position: i64,
    pub size: usize,
    pub zone: String,
    pub files: Vec<Entry>,
}

/// A slab whose files are written, but not yet part of the store.
pub struct Staged {
    pub size: usize,
    pub files: Vec<(TempPath, Entry)>,
}

impl Entry {
    pub fn name(schema: Option<&str>, period: &str) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
        let kind = match schema.map(|schema| schema.trim_start_matches('.')) {
            None => "mixed".to_owned(),
            Some("") => "events".to_owned(),
            Some(schema) => utf8_percent_encode(schema, ESCAPED).flat_map(str::chars).take(100).collect(),
        };
        let period = if period.is_empty() { "undated" } else { period };
        format!(
            "{kind}/{period}/{}-{:016x}.parquet",
            Time::now().strftime("%Y%m%dT%H%M%SZ"),
            fastrand::u64(..)
        )
    }
}

pub fn zone() -> String {
    let zone = weir_api::time::default_zone();
    format!("{} {}", zone.iana_name().unwrap_or_default(), zone.to_offset(Time::UNIX_EPOCH))
}

impl Catalog {
    pub fn folder_in(state: Option<&Path>) -> Result<PathBuf> {
        Ok(state.ok_or_else(|| Diagnostic::error("the store needs a state folder"))?.join("store"))
    }

    pub fn open(folder: PathBuf) -> Result<Self> {
        if folder.join("events").exists() && !folder.join(NAME).exists() {
            return Err(Diagnostic::error(format!("the store in {} has lost its {NAME}", folder.display()))
                .help("put it back from a backup, or move the store away; its files are plain Parquet"));
        }
        Ok(Self { database: weir_database::open(&folder, NAME, MIGRATIONS)?, folder })
    }

    pub fn events(&self) -> PathBuf {
        self.folder.join("events")
    }

    /// Where files are written. It is emptied when no one holds the store.
    pub fn incoming(&self) -> Attempt<PathBuf> {
        let incoming = self.folder.join("incoming");
        Ok(fs::create_dir_all(&incoming).map(|()| incoming)?)
    }

    fn lock_file(&self) -> Attempt<File> {
        Ok(File::options().create(true).append(true).open(self.folder.join("in-use"))?)
    }

    /// No file is deleted until the result is dropped.
    pub fn hold(&self) -> Attempt<File> {
        let lock = self.lock_file()?;
        Ok(lock.lock_shared().map(|()| lock)?)
    }

    /// Every slab that has not expired, in order.
    pub fn list(&self) -> Attempt<Vec<Listed>> {
        self.query("expires IS NULL OR expires > ?1", params![Time::now().as_second()])
    }

    /// The last `most` slabs of these terms, in order.
    pub fn last(&self, terms: &Terms, most: u32) -> Attempt<Vec<Listed>> {
        let among =
            "position IN (SELECT position FROM slabs WHERE expires IS ?1 AND zone = ?2 AND time_fields = ?3
            ORDER BY position DESC LIMIT ?4)";
        self.query(among, params![terms.expires, terms.zone, terms.time_fields, most])
    }

    fn query(&self, condition: &str, values: impl rusqlite::Params) -> Attempt<Vec<Listed>> {
        let mut query = self.database.prepare_cached(&format!(
            "SELECT position, size, zone, path, schema, time_field, earliest, latest, bytes, checksum
            FROM slabs JOIN files ON slab = position WHERE {condition} ORDER BY position"
        ))?;
        let (mut rows, mut slabs) = (query.query(values)?, Vec::<Listed>::new());
        while let Some(row) = rows.next()? {
            let (position, size, zone, path, schema, time_field, earliest, latest, bytes, checksum) =
                row.try_into()?;
            let entry =
                Entry { path, schema, time_field, times: Option::zip(earliest, latest), bytes, checksum };
            match slabs.last_mut() {
                Some(slab) if slab.position == position => slab.files.push(entry),
                _ => slabs.push(Listed { position, size: <i64>::try_into(size)?, zone, files: vec![entry] }),
            }
        }
        Ok(slabs)
    }

    /// Adds slabs at the end, or one in place of `replaced`. If another run has replaced any of those
    /// meanwhile, nothing changes.
    pub fn commit(&mut self, slabs: Vec<Staged>, terms: &Terms, replaced: &[Listed]) -> Attempt<()> {
        let (events, mut folders) = (self.events(), BTreeSet::new());
        let change = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for old in replaced {
            for file in &old.files {
                if change
                    .execute("UPDATE files SET slab = NULL WHERE path = ?1 AND slab NOT NULL", [&file.path])?
                    == 0
                {
                    return Ok(());
                }
            }
            change.execute("DELETE FROM slabs WHERE position = ?1", [old.position])?;
        }
        for slab in slabs {
            let position = replaced.first().map(|old| old.position);
            let values =
                params![position, i64::try_from(slab.size)?, terms.expires, terms.zone, terms.time_fields];
            change.execute("INSERT INTO slabs VALUES (?1, ?2, ?3, ?4, ?5)", values)?;
            let position = change.last_insert_rowid();
            for (staged, Entry { path, schema, time_field, times, bytes, checksum }) in slab.files {
                let (target, (earliest, latest)) = (events.join(&path), times.unzip());
                let values = params![path, position, schema, time_field, earliest, latest, bytes, checksum];
                change.execute("INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)", values)?;
                let folder = target.parent().expect("a file is in a folder");
                folders
                    .extend(folder.ancestors().take(if folder.exists() { 1 } else { 4 }).map(Path::to_owned));
                fs::create_dir_all(folder)?;
                staged.persist_noclobber(&target)?;
            }
        }
        folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(change.commit()?)
    }

    /// Deletes what has expired, been replaced or been abandoned, unless someone holds the store.
    pub fn sweep(&mut self) -> Attempt<()> {
        let lock = self.lock_file()?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        let (events, now) = (self.events(), [Time::now().as_second()]);
        let change = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        change.execute(
            "UPDATE files SET slab = NULL WHERE slab IN (SELECT position FROM slabs WHERE expires <= ?1)",
            now,
        )?;
        change.execute("DELETE FROM slabs WHERE expires <= ?1", now)?;
        change.commit()?;
        let mut retired = self.database.prepare_cached("SELECT path FROM files WHERE slab IS NULL")?;
        for path in retired.query_map([], |row| row.get::<_, String>(0))? {
            let path = events.join(path?);
            fs::remove_file(&path)
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
            // A folder that is not empty stays.
            _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
        }
        self.database.execute("DELETE FROM files WHERE slab IS NULL", [])?;
        Ok(fs::read_dir(self.incoming()?)?.try_for_each(|entry| fs::remove_file(entry?.path()))?)
    }
}
