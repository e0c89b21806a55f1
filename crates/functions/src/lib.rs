//! The functions and aggregates of the language.
//!
//! To add a function, write it in its family's module and name it in that module's `ALL`. Its doc comment
//! is its reference text, and its examples run as tests.

mod aggregates;
mod families;
mod support;

use weir_api::{AggregateDef, FunctionDef};

/// Each family's title and members, in the order of the reference.
pub fn families() -> Vec<(&'static str, &'static [&'static FunctionDef])> {
    families::ALL.to_vec()
}

pub fn functions() -> Vec<&'static FunctionDef> {
    families().into_iter().flat_map(|(_, members)| members).copied().collect()
}

pub fn aggregates() -> Vec<&'static AggregateDef> {
    aggregates::ALL.concat()
}
