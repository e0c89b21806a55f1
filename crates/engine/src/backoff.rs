//! Waiting between attempts, for every driver.

use std::time::{Duration, Instant};

use weir_api::{Diagnostic, Result};

use crate::run::Shared;

/// A finite run gives up after this many attempts in a row; an endless one never does.
const ATTEMPTS: u32 = 8;
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    last_attempt: Option<Instant>,
}

impl Backoff {
    /// Sleeps before the next attempt: twice as long each time, with jitter, and at least `after`.
    pub fn wait(&mut self, cause: &str, after: Option<Duration>, shared: &Shared) -> Result<()> {
        // An attempt that lasted was a working connection, so its end begins a new series.
        let lasted = shared.plan.endless && self.last_attempt.is_some_and(|start| start.elapsed() > LONGEST);
        self.failures = if lasted { 1 } else { self.failures + 1 };
        if self.failures >= ATTEMPTS && !shared.plan.endless {
            return Err(Diagnostic::error(format!("gave up after {ATTEMPTS} attempts: {cause}")));
        }
        if self.failures == 1 {
            shared.warn(Diagnostic::warning(format!("{cause}; trying again")));
        }
        let ceiling = (shared.settings.tick * (1 << self.failures.min(16))).min(LONGEST);
        let until =
            Instant::now() + ceiling.mul_f64(0.5 + fastrand::f64() / 2.0).max(after.unwrap_or_default());
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if shared.is_halted() {
                return Err(Diagnostic::error(format!("stopped while trying again: {cause}")));
            }
            std::thread::sleep(left.min(shared.settings.tick));
        }
        self.last_attempt = Some(Instant::now());
        Ok(())
    }
}
