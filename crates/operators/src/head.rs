use weir_api::{Context, Demand, Events, Facts, Flow, Operator, OperatorDef, Options, Result, Turn};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Head>("head").example("head 1", "{\"n\":1}\n{\"n\":2}", r#"{"n":1}"#)
}

/// Keeps the first events, then stops reading unless a sink before it wants more.
#[derive(Options)]
struct Head {
    /// How many.
    #[option(positional, default = "10")]
    count: u64,
}

impl Operator for Head {
    /// How many have passed.
    type State = u64;

    fn facts(&self) -> Facts {
        Facts { ends_early: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<u64>, events: &mut Events<'a>, _: &'a Context) -> Result<Flow> {
        let passed = turn.take()?;
        events.truncate(usize::try_from(self.count.saturating_sub(*passed)).unwrap_or(usize::MAX));
        *passed += events.len() as u64;
        Ok(if *passed >= self.count { Flow::Done } else { Flow::Continue })
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        Demand {
            limit: Some(downstream.limit.map_or(self.count, |limit| limit.min(self.count))),
            ..downstream
        }
    }
}
