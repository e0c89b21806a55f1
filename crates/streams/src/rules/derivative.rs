use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::{Event, EventTime, Events, Fields, Number, OperatorDef, Options, Result, Value};

use super::{Arrival, Metric, Rule, TimeField, number_of};
use crate::clock::{Micros, micros};

pub fn definition() -> OperatorDef {
    OperatorDef::new("derivative", Derivative::steps).example(
        "derivative bytes --into rate --counter",
        "{\"time\":0,\"bytes\":100}\n{\"time\":4,\"bytes\":110}\n{\"time\":8,\"bytes\":0}",
        r#"{"time":4,"bytes":110,"rate":2.5}"#,
    )
}

/// Replaces a number with how fast it has changed since the event before.
///
/// It drops the first event, one with no number, and one that is no later than the event before.
#[derive(Options)]
struct Derivative {
    #[option(flatten)]
    metric: Metric,
    /// The unit of time.
    #[option(default = "1s")]
    per: Duration,
    /// Also drops an event whose number has fallen, as a counter's does when it begins anew.
    counter: bool,
    #[option(flatten)]
    time: TimeField,
}

/// Counters are too large for a float to tell neighbours apart.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Sample {
    time: Micros,
    whole: Option<i128>,
    real: f64,
}

impl Rule for Derivative {
    type State = Option<Sample>;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn reads(&self) -> Option<&Fields> {
        Some(&self.metric.value.reads)
    }

    fn see<'a>(
        &'a self,
        last: &mut Option<Sample>,
        arrival: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let (Some(number), Arrival { event, time, cx, .. }) =
            (number_of(&self.metric.value, &arrival), arrival)
        else {
            return Ok(());
        };
        let sample = Sample {
            time,
            whole: if let Number::Int(whole) = number { Some(whole) } else { None },
            real: number.to_f64(),
        };
        let Some(before) = last.replace(sample).filter(|before| before.time < time) else { return Ok(()) };
        let exact = sample.whole.zip(before.whole).and_then(|(now, before)| now.checked_sub(before));
        let change = exact.map_or(sample.real - before.real, |change| change as f64);
        let rate = change * micros(self.per) as f64 / (time - before.time) as f64;
        if rate.is_finite() && !(self.counter && change < 0.0) {
            out.push(Event {
                record: self.metric.target.set(event.record, Value::Float(rate), &cx.arena),
                ..event
            });
        }
        Ok(())
    }
}
