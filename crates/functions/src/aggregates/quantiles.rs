//! Exact quantiles.

use serde::{Deserialize, Serialize};
use weir_api::state::{Sorter, damaged};
use weir_api::{Aggregate, AggregateDef, Arena, Literal, Prepare, Result, Room, Stop, Value};

use super::scale::Scale;
use super::spill::Spill;

pub static ALL: &[&AggregateDef] = &[&MEDIAN, &QUANTILE];

static MEDIAN: AggregateDef = AggregateDef {
    name: "median",
    doc: "Gives the middle of numbers or durations, as `quantile(value, 0.5)` does.",
    params: &["value"],
    build: |_| Ok(Box::new(Quantile(0.5))),
    examples: &[("median([1, 9, 2, 4])", "3.0")],
};

static QUANTILE: AggregateDef = AggregateDef {
    name: "quantile",
    doc: "Gives the number or duration below which a share `q`, from 0 to 1, of the values lie.\n\nIt is not an \
          estimate: every value is kept as a 64-bit float, on disk if need be. Between two values it interpolates linearly.",
    params: &["value", "q"],
    build: |given| Ok(Box::new(given.prepared::<Quantile>()?)),
    examples: &[("quantile([10, 20, 30], 0.75)", "25.0"), ("quantile([1s, 3s], 0.5)", r#""2s""#)],
};

struct Quantile(f64);

impl Prepare for Quantile {
    const KIND: &'static str = "share";

    fn prepare(literal: Literal) -> Result<Self, String> {
        let share = if let Literal::Value(value) = literal { value.to_number() } else { None };
        let share = share.map(|share| share.to_f64()).filter(|share| (0.0..=1.0).contains(share));
        share
            .map(Self)
            .ok_or_else(|| "expected a number from 0 to 1, such as 0.95 for the 95th percentile".to_owned())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Sample {
    /// The values that have not spilled, each as its [`rank`].
    held: Vec<u64>,
    spill: Spill,
    count: u64,
    scale: Scale,
}

const SIGN: u64 = 1 << 63;

/// An integer that orders as the float does.
fn rank(value: f64) -> u64 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | SIGN }
}

fn from_rank(rank: u64) -> f64 {
    f64::from_bits(if rank & SIGN == 0 { !rank } else { rank & !SIGN })
}

impl Aggregate for Quantile {
    type State = Sample;

    fn prepare<'a>(&self, value: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Scale::prepare(value, arena)
    }

    #[inline]
    fn add<'a>(&self, sample: &mut Sample, value: Value<'a>, room: &mut Room, _: &'a Arena) -> Result<()> {
        sample.held.push(rank(sample.scale.measure(value)));
        sample.count += 1;
        room.used += size_of::<u64>();
        let size = size_of_val(sample.held.as_slice());
        if sample.spill.is_due(size, room) {
            sample.spill.absorb(
                std::mem::take(&mut sample.held).into_iter().map(u64::to_be_bytes),
                size,
                room,
            )?;
        }
        Ok(())
    }

    fn result<'a>(&self, mut sample: Sample, arena: &'a Arena) -> Result<Result<Value<'a>, Stop>> {
        let Some(last) = sample.count.checked_sub(1) else { return Ok(Ok(Value::Null)) };
        let position = self.0 * last as f64;
        let (low, high) = match sample.spill.finish(sample.held.iter().map(|rank| rank.to_be_bytes()))? {
            Some(mut sorter) => {
                (0..position as u64).try_for_each(|_| sorter.pop().map(drop))?;
                (next_rank(&mut sorter)?.ok_or_else(damaged)?, next_rank(&mut sorter)?)
            }
            None => {
                let (_, low, above) = sample.held.select_nth_unstable(position as usize);
                (*low, above.iter().copied().min())
            }
        };
        let quantile = between(from_rank(low), from_rank(high.unwrap_or(low)), position.fract());
        Ok(sample.scale.value(quantile, arena))
    }
}

fn next_rank(sorter: &mut Sorter) -> Result<Option<u64>> {
    Ok(sorter.pop()?.and_then(|(key, _)| key.try_into().ok()).map(u64::from_be_bytes))
}

fn between(low: f64, high: f64, share: f64) -> f64 {
    let gap = high - low;
    if gap.is_finite() { low + gap * share } else { low * (1.0 - share) + high * share }
}
