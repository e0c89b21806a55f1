//! Warnings that others can cause at any rate, and that must not flood the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_api::{Diagnostic, Fault, Supervisor};

const PERIOD: Duration = Duration::from_secs(60);
const COMPLAINTS_PER_PERIOD: u32 = 10;

/// What single peers did wrong.
pub struct Complaints {
    supervisor: Arc<dyn Supervisor>,
    period: Mutex<(Instant, u32)>,
}

impl Complaints {
    pub fn new(supervisor: Arc<dyn Supervisor>) -> Self {
        Self { supervisor, period: Mutex::new((Instant::now(), 0)) }
    }

    pub fn tell(&self, fault: Fault) {
        if matches!(fault, Fault::Closed) || self.supervisor.is_stopping() {
            return;
        }
        let mut period = self.period.lock();
        *period = if period.0.elapsed() > PERIOD { (Instant::now(), 1) } else { (period.0, period.1 + 1) };
        let warning = Diagnostic::warning(fault.to_string());
        match period.1 {
            ..COMPLAINTS_PER_PERIOD => self.supervisor.warn(warning),
            COMPLAINTS_PER_PERIOD => {
                self.supervisor.warn(warning.help("further faults of peers are not shown for up to a minute"))
            }
            _ => {}
        }
    }
}

/// What the kernel threw away because weir did not read it in time.
pub struct Drops {
    supervisor: Arc<dyn Supervisor>,
    /// Such as `packets on eth0`.
    subject: String,
    told: (u64, Option<Instant>),
}

impl Drops {
    pub fn new(supervisor: Arc<dyn Supervisor>, subject: String) -> Self {
        Self { supervisor, subject, told: (0, None) }
    }

    pub fn has_told(&self, total: u64) -> bool {
        total <= self.told.0
    }

    /// Tells of a total that has grown: at once the first time and the last, and otherwise once a period.
    pub fn observe(&mut self, total: u64, is_last: bool) {
        if !self.has_told(total) && (is_last || self.told.1.is_none_or(|when| when.elapsed() > PERIOD)) {
            self.told = (total, Some(Instant::now()));
            self.supervisor.warn(
                Diagnostic::warning(format!("the kernel has dropped {total} {}", self.subject)).help(
                    "the pipeline is slower than the traffic; a larger `--buffer-size` helps with bursts",
                ),
            );
        }
    }
}
