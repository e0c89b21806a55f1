//! Sums and means.

use serde::{Deserialize, Serialize};
use weir_api::{Aggregate, AggregateDef, Arena, Number, Result, Returned, Room, Stop, Value, time};

use super::plain;
use crate::support::decimal::{Rounding, too_large};

pub static ALL: &[&AggregateDef] = &[&SUM, &MEAN];

static SUM: AggregateDef = AggregateDef {
    name: "sum",
    doc: "Adds up numbers or durations.\n\nIntegers are exact to 128 bits; a sum beyond that is null. Among numbers, a \
          duration counts as its seconds. With no values the sum is null.",
    params: &["value"],
    build: plain::<Sum>,
    examples: &[(r#"sum([30, "12", null])"#, "42"), ("sum([90s, 30s])", r#""2min""#)],
};

static MEAN: AggregateDef = AggregateDef {
    name: "mean",
    doc: "Gives the average of numbers or durations.",
    params: &["value"],
    build: plain::<Mean>,
    examples: &[("mean([1, 2, 6])", "3.0"), ("mean([1s, 2s])", r#""1.5s""#)],
};

/// Gives an `Int`, a `Float` or a `Duration`, or a `Number` for what is too large for those.
#[inline]
pub(super) fn amount<'a>(value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let value = value.open(arena);
    let amount = match (value.to_number(), value) {
        (Some(number), _) => number.to_value(arena).or_else(|| value.to_text(arena).map(Value::Number)),
        (None, _) => value.to_duration().map(Value::Duration),
    };
    amount.ok_or_else(|| Stop::not("a number or a duration", value))
}

#[derive(Default)]
struct Sum;

impl Aggregate for Sum {
    type State = Total;

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        amount(value, arena)
    }

    #[inline]
    fn add<'a>(&self, total: &mut Total, value: Value<'a>, _: &mut Room, _: &'a Arena) -> Result<()> {
        total.add(value);
        Ok(())
    }

    fn result<'a>(&self, total: Total, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        Ok(total.value(arena))
    }
}

#[derive(Default)]
struct Mean;

impl Aggregate for Mean {
    type State = (Total, u64);

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        amount(value, arena)
    }

    #[inline]
    fn add<'a>(
        &self,
        (total, count): &mut Self::State,
        value: Value<'a>,
        _: &mut Room,
        _: &'a Arena,
    ) -> Result<()> {
        total.add(value);
        *count += 1;
        Ok(())
    }

    fn result<'a>(&self, (total, count): Self::State, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        let mean = match total {
            Total::Empty | Total::TooLarge => total,
            Total::Nanos(Wide(nanos)) => Total::Nanos(Wide(Rounding::Nearest.divide(nanos, count.into()))),
            Total::Int(_) | Total::Float(..) => {
                let (sum, error) = total.floats();
                Total::Float((sum + error) / count as f64, 0.0)
            }
        };
        Ok(mean.value(arena))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Total {
    #[default]
    Empty,
    Int(Wide),
    /// The rounded sum, and what rounding has lost from it.
    Float(f64, f64),
    Nanos(Wide),
    TooLarge,
}

/// An `i128` that needs less alignment, which makes a total a quarter smaller.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(8))]
struct Wide(i128);

const _: () = assert!(size_of::<Total>() == 24);

impl Total {
    #[inline(always)]
    fn add(&mut self, amount: Value) {
        *self = match (*self, amount) {
            (Self::Int(Wide(sum)), Value::Int(int)) => Self::exact(Self::Int, sum, int.into()),
            (Self::Float(sum, error), Value::Float(float)) => Self::compensated((sum, error), (float, 0.0)),
            (total, _) => total.plus(Self::of(amount)),
        };
    }

    fn of(amount: Value) -> Self {
        match (amount, amount.to_number()) {
            (Value::Duration(duration), _) => Self::Nanos(Wide(duration.as_nanos())),
            (_, Some(Number::Int(int))) => Self::Int(Wide(int)),
            (Value::Float(float), _) => Self::Float(float, 0.0),
            _ => Self::TooLarge,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Empty, _) => other,
            (Self::TooLarge, _) | (_, Self::TooLarge) => Self::TooLarge,
            (Self::Int(Wide(left)), Self::Int(Wide(right))) => Self::exact(Self::Int, left, right),
            (Self::Nanos(Wide(left)), Self::Nanos(Wide(right))) => Self::exact(Self::Nanos, left, right),
            _ => Self::compensated(self.floats(), other.floats()),
        }
    }

    #[inline]
    fn exact(kind: impl Fn(Wide) -> Self, left: i128, right: i128) -> Self {
        left.checked_add(right).map_or(Self::TooLarge, |sum| kind(Wide(sum)))
    }

    /// Knuth's two-sum, which finds the exact error of an addition without a branch.
    #[inline]
    fn compensated((left, left_error): (f64, f64), (right, right_error): (f64, f64)) -> Self {
        let sum = left + right;
        let from_right = sum - left;
        let lost = (left - (sum - from_right)) + (right - from_right);
        Self::Float(sum, left_error + right_error + lost)
    }

    /// The nearest float, and the rest.
    fn floats(self) -> (f64, f64) {
        match self {
            Self::Int(Wide(int)) => match i32::try_from(int) {
                Ok(small) => (small.into(), 0.0),
                Err(_) => (int as f64, (int - int as f64 as i128) as f64),
            },
            Self::Float(sum, error) => (sum, error),
            Self::Nanos(Wide(nanos)) => (nanos as f64 / 1e9, 0.0),
            Self::Empty | Self::TooLarge => (0.0, 0.0),
        }
    }

    fn value(self, arena: &Arena) -> Result<Value<'_>, Stop> {
        match self {
            Self::Empty => Ok(Value::Null),
            Self::Int(Wide(int)) => Number::Int(int).into_value(arena),
            Self::Float(sum, error) => Number::Float(sum + error).to_value(arena).ok_or_else(too_large),
            Self::Nanos(Wide(nanos)) => time::from_nanos(nanos).map(Value::Duration).ok_or_else(too_large),
            Self::TooLarge => Err(too_large()),
        }
    }
}
