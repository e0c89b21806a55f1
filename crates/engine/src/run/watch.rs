//! Keeping time for a run's threads, and telling them to stop.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use weir_api::{Diagnostic, Result};

use super::shared::Running;
use super::{Ending, Progress, Shared};
use crate::input::Work;
use crate::probe::Pace;

/// Saving the states of operators is costly, so it is not done at every tick, and less often the larger they are.
fn ticks_per_checkpoint(state_size: u64) -> u64 {
    (state_size / (512 << 10)).clamp(10, 300)
}

/// How long a source may take to hand over what it has received, once the run is told to stop.
const DRAINING: Duration = Duration::from_secs(3);

impl Shared {
    /// Keeps time until every segment has ended.
    pub(super) fn watch(
        &self,
        ended: &mpsc::Receiver<(usize, Result<()>)>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Ending> {
        let (mut left, mut trickle) = (self.segments.len(), Trickle::default());
        let mut ticks = 0;
        loop {
            if let Ok((segment, outcome)) = ended.recv_timeout(self.settings.tick) {
                outcome?;
                self.plan.segments[segment].bridge.iter().for_each(|bridge| bridge.close());
                left -= 1;
            } else {
                self.settings.probe.iter().for_each(|probe| probe.doze(self.settings.tick, || self.pace()));
            }
            // This comes before the end, because the signal may be what ended the program that feeds the pipe.
            if self.settings.interrupt.load(Relaxed) {
                if !self.plan.endless {
                    return Ok(Ending::Interrupted);
                }
                let since = self.stopping.get_or_init(Instant::now);
                self.wake_sleepers();
                if !self.plan.segments[0].source.drains() || since.elapsed() > DRAINING {
                    self.end_input(0);
                }
                if left > 0 && self.settings.stop_within.is_some_and(|limit| since.elapsed() > limit) {
                    return Err(Diagnostic::error("stopped before all was delivered: time ran out"));
                }
            }
            if left == 0 {
                return Ok(Ending::Complete);
            }
            let is_due = ticks == 0 && self.is_unsettled.load(Relaxed);
            ticks =
                if ticks + 1 < ticks_per_checkpoint(self.state_size.load(Relaxed)) { ticks + 1 } else { 0 };
            let is_barrier = self.wants_barriers() && (is_due || self.is_stateless());
            let tick = |running: &Running| {
                running.intake.tick(if is_barrier { Work::Barrier } else { Work::Tick }, self.settings.tick)
            };
            let (is_idle, bytes) =
                (self.segments.iter().map(tick).collect::<Vec<_>>()[0], self.received.load(Relaxed));
            let is_live = self.plan.segments[0].facts.may_trickle
                && trickle.observe(bytes, is_idle, self.settings.tick);
            let was_live = self.is_live.fetch_or(is_live, Relaxed);
            progress(Progress { bytes, total: self.expected.load(Relaxed), is_live: is_live || was_live });
        }
    }

    fn pace(&self) -> Pace {
        let is_pressed = !self.plan.endless
            || (self.wants_barriers() && self.is_unsettled.load(Relaxed))
            || self.settings.interrupt.load(Relaxed)
            || self.segments.iter().any(|running| running.halted.load(Acquire));
        let least = if is_pressed { Pace::Steady } else { Pace::Asleep };
        self.segments.iter().map(|running| *running.pace.lock()).fold(least, Pace::max)
    }
}

/// Tells a pipe that only trickles from one that is being filled as fast as it can be.
#[derive(Default)]
struct Trickle {
    /// When the workers began to wait, and how many bytes had come by then.
    quiet: Option<(Instant, u64)>,
}

impl Trickle {
    const LITTLE: u64 = 256 << 10;

    /// A pipe that has given much gets longer to recover from a stall. Silence before the first byte never counts.
    fn observe(&mut self, bytes: u64, is_idle: bool, tick: Duration) -> bool {
        self.quiet.take_if(|(_, before)| !is_idle || bytes - *before >= Self::LITTLE);
        let patience = tick * if bytes < Self::LITTLE { 9 } else { 100 };
        bytes > 0 && self.quiet.get_or_insert((Instant::now(), bytes)).0.elapsed() >= patience
    }
}
