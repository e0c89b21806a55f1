use weir_api::{Event, EventTime, Events, Fields, FromWord, Number, OperatorDef, Options, Result, Value};

use super::{Arrival, Metric, Rule, number_of};

pub fn definition() -> OperatorDef {
    OperatorDef::new("ewma", Ewma::steps).example(
        "ewma load --weight 0.25",
        "{\"load\":1.5}\n{\"load\":5.5}",
        "{\"load\":1.5}\n{\"load\":2.5}",
    )
}

/// Replaces a number with its exponentially weighted moving average, which begins as the first number.
///
/// An event with no number passes unchanged.
#[derive(Options)]
struct Ewma {
    #[option(flatten)]
    metric: Metric,
    /// The share of each new number in the average, above 0 and up to 1.
    weight: Share,
}

#[derive(Clone, Copy)]
struct Share(f64);

impl FromWord for Share {
    const PLACEHOLDER: &'static str = "SHARE";

    fn from_word(word: &str) -> Result<Self, String> {
        let share = Number::parse(word).map(Number::to_f64).filter(|share| *share > 0.0 && *share <= 1.0);
        share.map(Self).ok_or_else(|| "a number above 0 and up to 1".into())
    }
}

impl Rule for Ewma {
    type State = Option<f64>;

    fn time(&self) -> Option<&EventTime> {
        None
    }

    fn reads(&self) -> Option<&Fields> {
        Some(&self.metric.value.reads)
    }

    fn see<'a>(
        &'a self,
        average: &mut Option<f64>,
        arrival: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let (Arrival { mut event, cx, .. }, Share(weight)) = (arrival, self.weight);
        if let Some(number) =
            number_of(&self.metric.value, &arrival).map(Number::to_f64).filter(|number| number.is_finite())
        {
            let next =
                *average.insert(average.map_or(number, |before| (1.0 - weight) * before + weight * number));
            event = Event {
                record: self.metric.target.set(event.record, Value::Float(next), &cx.arena),
                ..event
            };
        }
        out.push(event);
        Ok(())
    }
}
