//! The SQLite databases in the state folder. Each carries a version, and is safe to share between processes.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ffi};
use weir_api::{Diagnostic, Result};

/// Opens a database, and makes it and its folder if need be. Its version is the number of `migrations`
/// that it has been through, so a released one is never edited: a change is a new one at the end.
pub fn open(folder: &Path, name: &str, migrations: &[&str]) -> Result<Connection> {
    let path = folder.join(name);
    let prepare = || -> Result<Connection, Box<dyn std::error::Error>> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // SQLite does not wait for another process while it changes the journal mode.
        let turn = File::open(folder)?;
        turn.lock()?;
        let database = Connection::open(&path)?;
        drop_lookaside(&database);
        database.busy_timeout(Duration::from_secs(60))?;
        let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let due = migrations
            .get(version as usize..)
            .ok_or(format!("it has version {version}, which needs a newer weir"))?;
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
        for (version, migration) in (version + 1..).zip(due) {
            database
                .execute_batch(&format!("BEGIN; {migration}; PRAGMA user_version = {version}; COMMIT;"))?;
        }
        Ok(database)
    };
    prepare().map_err(|error| {
        Diagnostic::error(format!("cannot open {}: {error}", path.display()))
            .help("`--state DIR` chooses another state folder")
    })
}

/// Each connection would keep a pool for small allocations resident, and a node has one for each subscriber.
fn drop_lookaside(database: &Connection) {
    let none = std::ptr::null_mut::<std::ffi::c_void>();
    // SAFETY: the handle is open, and this option takes a pointer and two integers. If it fails, the pool stays.
    unsafe { ffi::sqlite3_db_config(database.handle(), ffi::SQLITE_DBCONFIG_LOOKASIDE, none, 0_i32, 0_i32) };
}
