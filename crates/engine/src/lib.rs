//! The planner and the drivers. It is handed a registry, and knows no part by name.
//!
//! One worker carries a chunk all the way, from reading it to writing what came of it. Whatever must
//! happen in input order happens behind a [`gate::Gate`], which every item passes in turn.

mod backoff;
mod checkpoint;
mod clock;
mod costs;
mod counts;
mod flow;
mod follow;
mod gate;
mod input;
mod ledger;
mod plan;
mod probe;
mod rejects;
mod run;
mod settings;
mod sink;
mod worker;

pub use backoff::retry_delay;
pub use checkpoint::Checkpoint;
pub use clock::Clock;
pub use costs::Costs;
pub use counts::{StageCounts, Tally};
pub use follow::{Shelf, named_subscriber};
pub use plan::{Outlet, Plan, SinkFacts, StageInfo};
pub use probe::{Probe, Tap};
pub use run::{ALL_REJECTED, Ending, Progress, Remains, Report, run};
pub use settings::{CheckpointStore, Reporter, Settings};
