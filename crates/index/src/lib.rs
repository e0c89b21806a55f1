//! The index: the latest event of each key, in a database in the state folder.

mod reading;
mod writing;

use std::path::Path;

pub use reading::{Page, read};
use rusqlite::Connection;
use weir_api::{ConnectorDef, Diagnostic, OperatorDef, Result};

const FILE: &str = "index.sqlite";
/// `expires` is in microseconds since 1970, and `event` is packed.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE entries (key BLOB PRIMARY KEY, expires INTEGER, event BLOB NOT NULL);
    CREATE INDEX entries_by_expiry ON entries (expires) WHERE expires IS NOT NULL"];

pub fn operators() -> Vec<OperatorDef> {
    vec![writing::definition()]
}

pub fn connectors() -> Vec<ConnectorDef> {
    vec![reading::definition()]
}

fn open(state: &Path) -> Result<Connection> {
    weir_database::open(state, FILE, MIGRATIONS)
}

fn state_folder(state: Option<&Path>) -> Result<&Path> {
    state.ok_or_else(|| Diagnostic::error("the index needs a state folder").help("add `--state DIR`"))
}
