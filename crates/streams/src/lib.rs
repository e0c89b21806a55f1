//! Operators with state over time.
//!
//! Each is a tree of [`node::Node`]s that the engine sees as one ordered operator. It takes events one by one, so
//! that results do not depend on where batches end.

mod blocks;
mod clock;
mod node;
mod program;
mod rules;
mod stream;
mod window;

pub use clock::{Clock, FAR, Micros, NEVER, NO_TIME, SECOND, Timing, as_value, micros, time_of};
use weir_api::OperatorDef;

pub fn operators() -> Vec<OperatorDef> {
    vec![
        blocks::by::definition(),
        window::definition(),
        rules::alert::definition(),
        rules::changed::definition(),
        rules::stable::definition(),
        rules::sustained::definition(),
        rules::throttle::definition(),
        rules::derivative::definition(),
        rules::ewma::definition(),
        rules::latest::definition(),
        rules::expire::definition(),
        blocks::catch::definition(),
    ]
}
