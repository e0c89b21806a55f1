//! Watching a pipeline while it runs: its counts, whether it moves, and its events.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};
use weir_api::Events;

use crate::Plan;
use crate::costs::{Costs, Lap};
use crate::counts::Tally;

/// A run that has had no input for long lets up to this many ticks go by.
const LONGEST_DOZE: u32 = 50;

/// After an item that took this long, the run ticks again and so reports that it moves.
const SLOW: Duration = Duration::from_millis(500);

/// How an idle run must tick.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    /// Nothing is due before there is more input.
    #[default]
    Asleep,
    /// Something is due that may be a little late.
    Dozing,
    Steady,
}

/// Workers call it side by side, so it sees batches in any order, and must never wait.
pub trait Tap: Send + Sync {
    /// Whether it would look at a batch now. Only then are the batch's events read whole.
    fn is_ready(&self) -> bool;

    fn see(&self, events: &Events);

    /// Counts events that have passed while it was not ready.
    fn miss(&self, count: usize);
}

/// One may serve several runs of a pipeline, and then adds their counts up.
pub struct Probe {
    work: Mutex<Work>,
    stirring: Condvar,
    taps: RwLock<Vec<(usize, Weak<dyn Tap>)>>,
    is_tapped: AtomicBool,
    /// The stage that each item is in, and since when.
    stays: Mutex<Vec<(usize, Instant)>>,
}

struct Work {
    tallies: Vec<Tally>,
    costs: Vec<Costs>,
    /// How many workers hold an item.
    busy: usize,
    /// When an item was last finished, or taken after a rest.
    moved: Instant,
    /// When there last was anything but a tick.
    stirred: Instant,
}

/// A worker has an item until it drops this.
pub(crate) struct Busy<'p>(&'p Probe);

/// An item is in a stage until its worker drops this.
pub(crate) struct Stay<'p>(&'p Probe, (usize, Instant));

impl Probe {
    pub fn new(plan: &Plan) -> Self {
        Self::of_stages(plan.stages.len())
    }

    fn of_stages(count: usize) -> Self {
        let now = Instant::now();
        let work = Work {
            tallies: vec![Tally::default(); count],
            costs: vec![Costs::default(); count],
            busy: 0,
            moved: now,
            stirred: now,
        };
        Self {
            work: Mutex::new(work),
            stirring: Condvar::new(),
            taps: RwLock::default(),
            is_tapped: false.into(),
            stays: Mutex::default(),
        }
    }

    /// A run with a probe dozes while it is idle. Call this after interrupting it, so that it notices at once.
    pub fn wake(&self) {
        self.stir(&mut self.work.lock());
    }

    fn stir(&self, work: &mut Work) {
        work.stirred = Instant::now();
        self.stirring.notify_all();
    }

    /// Waits for a tenth of the time for which there has been no input, unless some comes. So whatever is due
    /// some time after an event is late by no more than a tenth of that. With nothing due, it waits until it is woken.
    pub(crate) fn doze(&self, tick: Duration, pace: impl FnOnce() -> Pace) {
        let mut work = self.work.lock();
        let interval = (work.stirred.elapsed() / 10).min(tick * LONGEST_DOZE);
        if work.busy == 0 && interval > tick {
            match pace() {
                Pace::Asleep => self.stirring.wait(&mut work),
                Pace::Dozing => _ = self.stirring.wait_for(&mut work, interval - tick),
                Pace::Steady => {}
            }
        }
    }

    /// In the order of [`Plan::stages`].
    pub fn tallies(&self) -> Vec<Tally> {
        self.work.lock().tallies.clone()
    }

    /// In the same order.
    pub fn costs(&self) -> Vec<Costs> {
        self.work.lock().costs.clone()
    }

    /// For how long there has been work, and none of it was finished.
    pub fn stalled_for(&self) -> Duration {
        let work = self.work.lock();
        if work.busy == 0 { Duration::ZERO } else { work.moved.elapsed() }
    }

    /// For how long the oldest item that is in the stage, or waits for its turn there, has done so.
    pub fn lag(&self, stage: usize) -> Duration {
        let stays = self.stays.lock();
        stays
            .iter()
            .filter(|(own, _)| *own == stage)
            .map(|(_, since)| since.elapsed())
            .max()
            .unwrap_or_default()
    }

    pub(crate) fn enter(&self, stage: usize, now: Instant) -> Stay<'_> {
        self.stays.lock().push((stage, now));
        Stay(self, (stage, now))
    }

    /// Shows the tap what leaves a stage, or what enters it if nothing can leave, until the tap is dropped.
    pub fn tap(&self, stage: usize, tap: &Arc<dyn Tap>) {
        let mut taps = self.taps.write();
        taps.retain(|(_, tap)| tap.strong_count() > 0);
        taps.push((stage, Arc::downgrade(tap)));
        self.is_tapped.store(true, Relaxed);
    }

    pub(crate) fn has_ready_tap(&self) -> bool {
        self.is_tapped.load(Relaxed)
            && self.taps.read().iter().filter_map(|(_, tap)| tap.upgrade()).any(|tap| tap.is_ready())
    }

    pub(crate) fn show(&self, stage: usize, events: &Events, are_whole: bool) {
        if events.is_empty() || !self.is_tapped.load(Relaxed) {
            return;
        }
        let taps = self.taps.read();
        self.is_tapped.store(taps.iter().any(|(_, tap)| tap.strong_count() > 0), Relaxed);
        let here = taps.iter().filter(|(tapped, _)| *tapped == stage);
        for tap in here.filter_map(|(_, tap)| tap.upgrade()) {
            if are_whole && tap.is_ready() { tap.see(events) } else { tap.miss(events.len()) }
        }
    }

    pub(crate) fn busy(&self, is_tick: bool) -> Busy<'_> {
        let mut work = self.work.lock();
        if !is_tick {
            self.stir(&mut work);
        }
        if work.busy == 0 {
            work.moved = Instant::now();
        }
        work.busy += 1;
        Busy(self)
    }

    pub(crate) fn count(&self, more: &[(usize, Tally)], laps: &[Lap]) {
        let mut work = self.work.lock();
        more.iter().for_each(|&(stage, tally)| work.tallies[stage] += tally);
        laps.iter().for_each(|lap| work.costs[lap.stage].add(lap));
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut work = self.0.work.lock();
        if work.moved.elapsed() > SLOW {
            self.0.stir(&mut work);
        }
        (work.busy, work.moved) = (work.busy - 1, Instant::now());
    }
}

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        let mut stays = self.0.stays.lock();
        if let Some(index) = stays.iter().position(|stay| *stay == self.1) {
            stays.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_ends_a_doze_and_a_tick_does_not() {
        let probe = Probe::of_stages(0);
        let before = probe.work.lock().stirred;
        drop(probe.busy(true));
        assert_eq!(probe.work.lock().stirred, before);
        let mut work = probe.work.lock();
        std::thread::scope(|scope| {
            scope.spawn(|| drop(probe.busy(false)));
            assert!(!probe.stirring.wait_for(&mut work, Duration::from_secs(30)).timed_out());
            drop(work);
        });
    }
}
