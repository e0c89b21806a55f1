//! How much the connectors send and ask for at once, and how long they wait.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use weir_api::{Limits, MAX_RECORD, Messages};

pub const LIMITS: Limits =
    Limits { messages: 2000, bytes: 4 << 20, age: Duration::from_millis(100), largest: MAX_RECORD };

/// How long a source waits for a message before it looks whether the run goes on.
pub const MOMENT: Duration = Duration::from_millis(500);

/// How many messages to ask for, so that an answer has about a mebibyte.
#[derive(Default)]
pub struct Appetite(AtomicUsize);

impl Appetite {
    pub fn count(&self) -> usize {
        self.0.load(Relaxed).max(8)
    }

    pub fn learn(&self, Messages { bodies, .. }: &Messages) {
        let fitting = (bodies.len() << 20) / bodies.size().max(1);
        self.0.store(fitting.min(4 * bodies.len()).min(1000), Relaxed);
    }
}
