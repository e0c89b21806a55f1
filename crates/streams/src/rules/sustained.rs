use std::time::Duration;

use weir_api::{EventTime, Events, Expr, Fields, OperatorDef, Options, Result};

use super::{Arrival, Rule, TimeField};
use crate::clock::{Micros, micros};

pub fn definition() -> OperatorDef {
    OperatorDef::new("sustained", Sustained::steps).example(
        "sustained load > 4 --for 10s",
        "{\"time\":0,\"load\":5}\n{\"time\":5,\"load\":6}\n{\"time\":10,\"load\":7}\n{\"time\":15,\"load\":1}",
        r#"{"time":10,"load":7}"#,
    )
}

/// Keeps each event that meets a condition which every event has met for a while.
#[derive(Options)]
struct Sustained {
    /// An event that does not meet it begins the wait anew.
    #[option(positional)]
    condition: Expr,
    /// How long it must have held.
    #[option(name = "for")]
    length: Duration,
    #[option(flatten)]
    time: TimeField,
}

impl Rule for Sustained {
    /// Since when it holds.
    type State = Option<Micros>;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn reads(&self) -> Option<&Fields> {
        Some(&self.condition.reads)
    }

    fn see<'a>(
        &'a self,
        since: &mut Option<Micros>,
        arrival: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let Arrival { event, time, cx, .. } = arrival;
        *since = self.condition.test(&cx.env(&event)).then(|| since.map_or(time, |since| since.min(time)));
        out.extend(since.filter(|since| time - since >= micros(self.length)).map(|_| event));
        Ok(())
    }
}
