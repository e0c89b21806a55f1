//! What a stage's work has cost. Only a run with a probe measures it.

use std::time::Duration;

/// One item's way through one stage.
pub(crate) struct Lap {
    pub stage: usize,
    pub took: Duration,
    /// What the stage read or printed.
    pub bytes: usize,
    pub had_events: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub bytes: u64,
    /// All of its time, also that for ticks and barriers.
    pub busy: Duration,
    /// How many batches of events took up to each of [`Self::BOUNDS`] and more than the one before. The
    /// last took longer still.
    pub batches: [u64; Self::BOUNDS.len() + 1],
    /// What those took together.
    pub latency: Duration,
}

impl Costs {
    pub const BOUNDS: [Duration; 6] = [
        Duration::from_micros(100),
        Duration::from_millis(1),
        Duration::from_millis(10),
        Duration::from_millis(100),
        Duration::from_secs(1),
        Duration::from_secs(10),
    ];

    pub(crate) fn add(&mut self, lap: &Lap) {
        self.bytes += lap.bytes as u64;
        self.busy += lap.took;
        if lap.had_events {
            self.batches[Self::BOUNDS.partition_point(|bound| *bound < lap.took)] += 1;
            self.latency += lap.took;
        }
    }
}
