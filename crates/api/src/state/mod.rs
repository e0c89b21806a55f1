//! What operators keep between batches: compact, measurable, and able to go into a checkpoint.

mod key_set;
mod sorter;
mod spool;

pub use key_set::{KeySet, Strings, hash};
pub use sorter::Sorter;
pub use spool::Spool;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Diagnostic, Result};

pub fn save(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(state)
        .map_err(|error| Diagnostic::error(format!("cannot save an operator's state: {error}")))
}

pub fn restore<S: DeserializeOwned>(saved: &[u8]) -> Result<S> {
    postcard::from_bytes(saved).map_err(|_| damaged())
}

pub fn damaged() -> Diagnostic {
    Diagnostic::error("an operator's stored state is damaged")
}

/// The refusal of something that must stay in memory and no longer fits.
pub fn over_budget(what: &str, budget: usize, remedy: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{what} no longer fit in the memory budget of {:.1} MiB",
        budget as f64 / 1_048_576.0
    ))
    .help(format!("raise the budget with `--memory`, or {remedy}"))
}
