//! Sigma rules and their correlations.
//!
//! Each rule becomes a [`test::Test`]. The texts that it cannot match without go into one index for all rules, so an
//! event is tested only against the few that it could match.

mod compile;
mod correlation;
mod correlator;
mod fields;
mod index;
mod operator;
mod pattern;
mod required;
mod rulebook;
mod sources;
mod test;

pub fn operators() -> Vec<weir_api::OperatorDef> {
    vec![operator::definition()]
}
