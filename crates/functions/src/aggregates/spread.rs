//! Variance and standard deviation, by Welford's method.

use serde::{Deserialize, Serialize};
use weir_api::{Aggregate, AggregateDef, Arena, Result, Returned, Room, Stop, Value};

use super::scale::Scale;

pub static ALL: &[&AggregateDef] = &[&STDDEV, &VARIANCE];

static STDDEV: AggregateDef = AggregateDef {
    name: "stddev",
    doc: "Gives the sample standard deviation of numbers or durations.\n\nWith fewer than two values it is null.",
    params: &["value"],
    build: |_| Ok(Box::new(Spread::Deviation)),
    examples: &[("stddev([2, 4, 6])", "2.0")],
};

static VARIANCE: AggregateDef = AggregateDef {
    name: "variance",
    doc: "Gives the sample variance of numbers.\n\nA duration counts as its seconds. With fewer than two values it is null.",
    params: &["value"],
    build: |_| Ok(Box::new(Spread::Variance)),
    examples: &[("variance([2, 4, 6])", "4.0")],
};

enum Spread {
    Deviation,
    Variance,
}

#[derive(Default, Serialize, Deserialize)]
struct Moments {
    count: u64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
    scale: Scale,
}

impl Aggregate for Spread {
    type State = Moments;

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Scale::prepare(value, arena)
    }

    #[inline]
    fn add<'a>(&self, moments: &mut Moments, value: Value<'a>, _: &mut Room, _: &'a Arena) -> Result<()> {
        let value = moments.scale.measure(value);
        let distance = value - moments.mean;
        moments.count += 1;
        moments.mean += distance / moments.count as f64;
        moments.squares += distance * (value - moments.mean);
        Ok(())
    }

    fn result<'a>(&self, moments: Moments, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        let variance = moments.squares / (moments.count as f64 - 1.0);
        Ok(match self {
            _ if moments.count < 2 => Ok(Value::Null),
            Self::Deviation => moments.scale.value(variance.sqrt(), arena),
            Self::Variance => variance.into_value(arena),
        })
    }
}
