//! The aggregates. Each parses in `prepare`, which runs on every core, and does the least it can in `add`.

mod counts;
mod distinct;
mod extremes;
mod kept;
mod quantiles;
mod scale;
mod spill;
mod spread;
mod totals;

use weir_api::{Aggregate, AggregateDef, AnyAggregate, Given, Result};

pub static ALL: &[&[&AggregateDef]] =
    &[counts::ALL, totals::ALL, extremes::ALL, spread::ALL, quantiles::ALL, distinct::ALL, kept::ALL];

/// Builds an aggregate that takes nothing but its value.
fn plain<A: Aggregate + Default>(_: &mut Given) -> Result<Box<dyn AnyAggregate>> {
    Ok(Box::<A>::default())
}

const PREPARED: &str = "`add` gets only what `prepare` gave";
