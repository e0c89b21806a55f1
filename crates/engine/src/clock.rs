//! A clock that a test moves, in step with a run.

use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;

use weir_api::time::{now, set_clock};
use weir_api::{Batch, Context, Diagnostic, Events, Fault, Time};

use crate::input::{Intake, Work};
use crate::run::Shared;

/// A pause is ticked through in the first of these steps that makes no more than [`MOST_TICKS`].
const STEPS: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_secs(1), Duration::from_mins(1), Duration::from_hours(1)];
const MOST_TICKS: u32 = 10_000;

/// It moves the clock of the whole process, which must have been set, and serves one run.
#[derive(Default)]
pub struct Clock(OnceLock<Weak<Shared>>);

impl Clock {
    pub(crate) fn attach(&self, shared: &Arc<Shared>) {
        self.0.get_or_init(|| Arc::downgrade(shared));
    }

    /// For the run's source. What it has given is worked on at the present time. Then there are ticks from that
    /// time to `until`, both included.
    pub fn run_until(&self, until: Time) -> Result<(), Fault> {
        let shared = self.0.get().and_then(Weak::upgrade).ok_or(Fault::Closed)?;
        let [segment] = &shared.segments[..] else {
            return Err(Diagnostic::error(
                "time cannot pass in a pipeline that reads back what it has written",
            )
            .help("use `parse FIELD FORMAT` in place of `write … | read …`")
            .into());
        };
        let least = until.duration_since(now()).unsigned_abs() / MOST_TICKS;
        let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or(least);
        loop {
            segment.intake.push(Work::Tick)?;
            settle(&segment.intake)?;
            if now() >= until {
                return Ok(());
            }
            set_clock(Some(now().checked_add(step).map_or(until, |next| next.min(until))));
        }
    }
}

/// Waits until all that is queued has passed the ledger. Fails if that has ended the input.
fn settle(intake: &Intake) -> Result<(), Fault> {
    let (_held, released) = mpsc::channel();
    intake.push(Work::Batch(Box::new(Marker { _held })))?;
    _ = released.recv();
    intake.push(Work::Changes(Default::default()))
}

/// An empty batch, which its worker drops once it has carried it all the way.
struct Marker {
    _held: mpsc::Sender<()>,
}

impl Batch for Marker {
    fn size(&self) -> u64 {
        0
    }

    fn events<'a>(&'a mut self, _: &mut Events<'a>, _: &'a Context) {}
}
