use std::num::NonZeroU64;

use weir_api::{Context, Demand, Events, Flow, Operator, OperatorDef, Options, Result, Turn};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Sample>("sample").example(
        "sample 2",
        "{\"n\":1}\n{\"n\":2}\n{\"n\":3}",
        "{\"n\":1}\n{\"n\":3}",
    )
}

/// Keeps one event in every N, beginning with the first. For a random share, use `where random() < 0.1`.
#[derive(Options)]
struct Sample {
    /// The distance between the events that are kept.
    #[option(positional)]
    every: NonZeroU64,
}

impl Operator for Sample {
    /// How many have come.
    type State = u64;

    fn push<'a>(&'a self, turn: Turn<u64>, events: &mut Events<'a>, _: &'a Context) -> Result<Flow> {
        let seen = turn.take()?;
        events.retain(|_| std::mem::replace(seen, *seen + 1) % self.every == 0);
        Ok(Flow::Continue)
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        Demand::every(downstream.fields)
    }
}
