use std::num::NonZeroU64;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::{Context, EventTime, Events, Fields, OperatorDef, Options, Result};

use super::{Arrival, BELIEVABLE, Rule, TimeField};
use crate::clock::{Micros, micros};

pub fn definition() -> OperatorDef {
    OperatorDef::new("throttle", Throttle::steps).example(
        "throttle 1 --per 10s",
        "{\"time\":3}\n{\"time\":12}\n{\"time\":13}",
        "{\"time\":3}\n{\"time\":13}",
    )
}

/// Keeps only so many events in each period. The first event after a period begins the next.
#[derive(Options)]
struct Throttle {
    /// How many.
    #[option(positional)]
    count: NonZeroU64,
    /// The length of a period.
    per: Duration,
    #[option(flatten)]
    time: TimeField,
}

#[derive(Default, Serialize, Deserialize)]
struct Period {
    start: Micros,
    passed: u64,
    /// Until then, its key must be kept.
    due: Option<Micros>,
}

impl Rule for Throttle {
    type State = Period;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn reads(&self) -> Option<&Fields> {
        Some(const { &Fields::NONE })
    }

    fn see<'a>(
        &'a self,
        period: &mut Period,
        Arrival { event, time, now, .. }: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let length = micros(self.per);
        // A period that a far-future time has begun would never end.
        if period.passed == 0 || !(period.start - BELIEVABLE..period.start + length).contains(&time) {
            *period = Period { start: time, passed: 0, due: Some(now + length) };
        }
        if period.passed < self.count.get() {
            period.passed += 1;
            out.push(event);
        }
        Ok(())
    }

    fn due(&self, period: &Period) -> Option<Micros> {
        period.due
    }

    fn ring<'a>(&'a self, period: &mut Period, _: Micros, _: &mut Events<'a>, _: &'a Context) -> Result<()> {
        period.due = None;
        Ok(())
    }
}
