use std::collections::VecDeque;

use weir_api::state::over_budget;
use weir_api::{
    Context, Demand, Drain, Event, Events, Facts, Flow, Operator, OperatorDef, Options, Result, Turn,
};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Tail>("tail").example("tail 1", "{\"n\":1}\n{\"n\":2}", r#"{"n":2}"#)
}

/// Keeps the last events.
#[derive(Options)]
struct Tail {
    /// How many. They must fit in the memory budget.
    #[option(positional, default = "10")]
    count: u64,
}

impl Operator for Tail {
    /// The latest events, packed, and how many bytes they take.
    type State = (VecDeque<Vec<u8>>, usize);

    fn facts(&self) -> Facts {
        Facts { needs_end: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<Self::State>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let count = usize::try_from(self.count).unwrap_or(usize::MAX);
        let pack = |event: Event| {
            let mut packed = Vec::new();
            event.pack(&mut packed);
            packed
        };
        let skipped = events.len().saturating_sub(count);
        let arrivals: Vec<_> = events.drain(..).skip(skipped).map(pack).collect();
        let (latest, size) = turn.take()?;
        let cost = |packed: &Vec<u8>| packed.capacity() + size_of_val(packed);
        *size += arrivals.iter().map(cost).sum::<usize>();
        latest.extend(arrivals);
        *size -=
            latest.drain(..latest.len().saturating_sub(count)).map(|packed| cost(&packed)).sum::<usize>();
        if *size > cx.budget {
            Err(over_budget("the last events", cx.budget, "keep fewer"))
        } else {
            Ok(Flow::Continue)
        }
    }

    fn finish<'a>(
        &'a self,
        (latest, _): &mut Self::State,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<Drain> {
        Drain::batch(out, cx, || {
            latest.pop_front().map(|packed| Event::unpack(&packed, &cx.arena)).transpose()
        })
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        Demand::every(downstream.held().fields)
    }
}
