//! Numbers and durations as floats, for the statistics that take either.

use serde::{Deserialize, Serialize};
use weir_api::{Arena, Duration, Returned, Stop, Value};

use super::PREPARED;
use super::totals::amount;
use crate::support::decimal::too_large;

/// Whether a statistic is a duration. It is, until a plain number comes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Scale {
    #[default]
    Seconds,
    Plain,
}

impl Scale {
    /// Gives a `Float` or a `Duration`.
    pub fn prepare<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        let amount = amount(value, arena)?;
        match amount.to_number().map(|number| number.to_f64()) {
            Some(float) if float.is_finite() => Ok(Value::Float(float)),
            Some(_) => Err(Stop::not("within the range of a float", value)),
            None => Ok(amount),
        }
    }

    #[inline]
    pub fn measure(&mut self, prepared: Value) -> f64 {
        match prepared {
            Value::Float(float) => {
                *self = Self::Plain;
                float
            }
            Value::Duration(duration) => duration.as_secs_f64(),
            _ => unreachable!("{PREPARED}"),
        }
    }

    pub fn value(self, statistic: f64, arena: &Arena) -> Result<Value<'_>, Stop> {
        match self {
            Self::Seconds => {
                Duration::try_from_secs_f64(statistic).map(Value::Duration).map_err(|_| too_large())
            }
            Self::Plain => statistic.into_value(arena),
        }
    }
}
