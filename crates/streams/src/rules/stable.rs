use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::state::{Strings, over_budget};
use weir_api::{Context, Event, EventTime, Events, OperatorDef, Options, Result};

use super::{Arrival, Rule, TimeField, Watched};
use crate::clock::{Micros, micros};

pub fn definition() -> OperatorDef {
    OperatorDef::new("stable", Stable::steps).example(
        "stable state --for 10s",
        "{\"time\":0,\"state\":\"ok\"}\n{\"time\":5,\"state\":\"bad\"}\n{\"time\":15,\"state\":\"bad\"}",
        "{\"time\":5,\"state\":\"bad\"}\n{\"time\":15,\"state\":\"bad\"}",
    )
}

/// Keeps the events of a value that lasts, and drops those of one that flaps.
///
/// Events are held until their value has stood for the duration, and are then given in order.
#[derive(Options)]
struct Stable {
    #[option(flatten)]
    value: Watched,
    /// How long the value must stand.
    #[option(name = "for")]
    length: Duration,
    #[option(flatten)]
    time: TimeField,
}

#[derive(Default, Serialize, Deserialize)]
struct Streak {
    value: Vec<u8>,
    /// Until the value has stood: the time of its first event, and when it is due.
    trial: Option<(Micros, Micros)>,
    held: Strings,
}

impl Rule for Stable {
    type State = Streak;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn see<'a>(&'a self, streak: &mut Streak, arrival: Arrival<'a>, out: &mut Events<'a>) -> Result<()> {
        let (Arrival { event, time, now, cx }, length) = (arrival, micros(self.length));
        if self.value.update(&mut streak.value, &arrival) {
            (streak.trial, streak.held) = (Some((time, now + length)), Strings::default());
        }
        if streak.trial.is_some_and(|(since, _)| time - since < length) {
            streak.held.push_with(|packed| event.pack(packed));
            let is_full = streak.held.size() > cx.budget;
            return if is_full {
                Err(over_budget("the held events", cx.budget, "shorten `--for`"))
            } else {
                Ok(())
            };
        }
        self.ring(streak, now, out, cx).map(|()| out.push(event))
    }

    fn due(&self, streak: &Streak) -> Option<Micros> {
        streak.trial.map(|(_, due)| due)
    }

    fn ring<'a>(
        &'a self,
        streak: &mut Streak,
        _: Micros,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        streak.trial = None;
        std::mem::take(&mut streak.held)
            .iter()
            .try_for_each(|packed| Event::unpack(packed, &cx.arena).map(|event| out.push(event)))
    }
}
