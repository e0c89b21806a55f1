//! Waiting between attempts, for every driver.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use weir_api::{Diagnostic, Fault, Level, Result, Sleeper, Supervisor};

use crate::Settings;
use crate::run::Shared;

/// A finite run gives up after this many attempts in a row; an endless one only when it is stopped.
const ATTEMPTS: u32 = 8;
const LONGEST: Duration = Duration::from_secs(30);
/// The most that a peer can ask weir to wait.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);
/// For how many first delays a run that is told to stop still tries to deliver what it holds.
const GRACE: u32 = 25;

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    last_attempt: Option<Instant>,
    /// A source has nothing to deliver, so it gives up as soon as the run is told to stop.
    is_source: bool,
}

impl Backoff {
    pub fn of_source() -> Self {
        Self { is_source: true, ..Self::default() }
    }

    /// Sleeps before the next attempt: twice as long each time, with jitter, and at least `after`.
    pub fn wait(&mut self, cause: &str, after: Option<Duration>, shared: &Shared) -> Result<()> {
        // An attempt that lasted was a working connection, so its end begins a new series.
        let lasted = shared.plan.endless && self.last_attempt.is_some_and(|start| start.elapsed() > LONGEST);
        self.failures = if lasted { 1 } else { self.failures + 1 };
        self.sleep(cause, after, shared)?;
        self.last_attempt = Some(Instant::now());
        Ok(())
    }

    /// Keeps a finite run from giving up, because the attempts are getting somewhere.
    pub fn forgive(&mut self) {
        self.failures = self.failures.min(ATTEMPTS / 2);
    }

    fn sleep(&self, cause: &str, after: Option<Duration>, shared: &Shared) -> Result<()> {
        let failures = self.failures;
        if self.is_source {
            shared.segments[0].intake.note_failure();
        }
        if failures >= ATTEMPTS && !shared.plan.endless {
            return Err(Diagnostic::error(format!("gave up after {ATTEMPTS} attempts: {cause}")));
        }
        match failures {
            1 => shared.warn(Diagnostic::warning(format!("{cause}; trying again"))),
            _ if failures.is_multiple_of(16) => {
                shared.warn(Diagnostic::warning(format!("{cause}; still trying after {failures} attempts")))
            }
            _ => {}
        }
        let asked = after.unwrap_or_default().min(LONGEST_ASKED);
        let until = Instant::now() + retry_delay(&shared.settings, failures).max(asked);
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if self.is_source && shared.stopping.get().is_some() {
                return Err(Fault::Closed.into_error());
            }
            check_is_running(cause, shared)?;
            std::thread::sleep(left.min(shared.settings.tick));
        }
        Ok(())
    }
}

fn first_delay(settings: &Settings) -> Duration {
    settings.retry_delay.unwrap_or(settings.tick * 2)
}

/// How long to wait after this many failures in a row: twice as long each time, with jitter.
pub fn retry_delay(settings: &Settings, failures: u32) -> Duration {
    let ceiling = first_delay(settings).saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Fails once nothing may be tried any more.
pub fn check_is_running(cause: &str, shared: &Shared) -> Result<()> {
    let is_overdue =
        shared.stopping.get().is_some_and(|since| since.elapsed() > first_delay(&shared.settings) * GRACE);
    match (shared.is_halted() && !shared.is_committing.load(Relaxed)) || is_overdue {
        true => Err(Diagnostic::error(format!("stopped before all was delivered: {cause}"))),
        false => Ok(()),
    }
}

/// The run, as a source sees it.
pub struct Overseer(pub Arc<Shared>);

impl Supervisor for Overseer {
    fn warn(&self, warning: Diagnostic) {
        self.0.warn(warning);
    }

    fn log(&self, level: Level, entry: &str) {
        (self.0.settings.logger)(level, entry);
    }

    fn is_stopping(&self) -> bool {
        self.0.is_stopping()
    }

    fn wake_at_stop(&self, sleeper: Weak<dyn Sleeper>) {
        let mut sleepers = self.0.sleepers.lock();
        sleepers.retain(|sleeper| sleeper.strong_count() > 0);
        sleepers.push(sleeper);
        drop(sleepers);
        self.0.wake_sleepers();
    }

    fn back_off(&self, failures: u32, fault: Fault) -> Result<(), Fault> {
        let Fault::Retry { cause, after } = fault else { return Err(fault) };
        Backoff { failures, ..Backoff::of_source() }
            .sleep(&cause, after, &self.0)
            .map_err(|error| if self.is_stopping() { Fault::Closed } else { error.into() })
    }
}

/// The run, as an output sees it. Outputs are opened before there is one.
#[derive(Default)]
pub struct SinkOverseer(pub OnceLock<Weak<Shared>>);

impl SinkOverseer {
    fn shared(&self) -> Option<Arc<Shared>> {
        self.0.get()?.upgrade()
    }
}

impl Supervisor for SinkOverseer {
    fn warn(&self, warning: Diagnostic) {
        self.shared().map(Overseer).into_iter().for_each(|run| run.warn(warning.clone()));
    }

    fn log(&self, level: Level, entry: &str) {
        self.shared().map(Overseer).into_iter().for_each(|run| run.log(level, entry));
    }

    fn is_stopping(&self) -> bool {
        self.shared().map(Overseer).is_none_or(|run| run.is_stopping())
    }

    fn wake_at_stop(&self, sleeper: Weak<dyn Sleeper>) {
        match self.shared() {
            Some(shared) => Overseer(shared).wake_at_stop(sleeper),
            None => sleeper.upgrade().iter().for_each(|sleeper| sleeper.wake()),
        }
    }

    fn back_off(&self, failures: u32, fault: Fault) -> Result<(), Fault> {
        match (fault, self.shared()) {
            (Fault::Retry { cause, after }, Some(shared)) => {
                Ok(Backoff { failures, ..Backoff::default() }.sleep(&cause, after, &shared)?)
            }
            (Fault::Waiting(cause), Some(shared)) => Ok(check_is_running(&cause, &shared)?),
            (fault, _) => Err(fault),
        }
    }
}
