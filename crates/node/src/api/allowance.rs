//! How much time a tap may take from the pipelines.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What a tap may spend at once, after a rest.
const BURST: Duration = Duration::from_millis(20);

pub struct Allowance {
    /// In hundredths of one core.
    share: u32,
    /// When all that it has spent is paid for.
    paid: Mutex<Instant>,
}

impl Allowance {
    pub fn new(share: u32) -> Self {
        Self { share, paid: Mutex::new(Instant::now()) }
    }

    fn time_to_earn(&self, work: Duration) -> Duration {
        work * 100 / self.share
    }

    /// How long it must wait before it spends more. The whole of a core is no limit.
    pub fn wait(&self) -> Duration {
        let debt = self.paid.lock().saturating_duration_since(Instant::now());
        if self.share >= 100 { Duration::ZERO } else { debt.saturating_sub(self.time_to_earn(BURST)) }
    }

    pub fn spend(&self, work: Duration) {
        let mut paid = self.paid.lock();
        *paid = (*paid).max(Instant::now()) + self.time_to_earn(work);
    }
}
