//! The functions and aggregates, tested through the language.

mod aggregates;
mod cases;
mod harness;
mod properties;
mod reference;
