//! Parquet, and the store that is made of it.

mod cells;
mod format;
mod select;
mod store;
mod table;
mod values;

use weir_api::{Diagnostic, FormatDef, OperatorDef};

pub fn formats() -> Vec<FormatDef> {
    vec![format::definition()]
}

pub fn operators() -> Vec<OperatorDef> {
    vec![store::import(), store::export()]
}

/// An error of one of the libraries, or of the system.
type Failure = Box<dyn std::error::Error + Send + Sync>;

type Attempt<T> = Result<T, Failure>;

fn diagnose(what: impl std::fmt::Display) -> impl Fn(Failure) -> Diagnostic {
    move |failure| Diagnostic::error(format!("{what}: {failure}"))
}
