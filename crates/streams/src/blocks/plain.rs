//! The nodes of operators that know nothing of blocks, and of sinks.

use weir_api::{
    AnyOperator, Assignment, Demand, Drain, Events, Flow, Result, State, Time, Transform, Turn, state,
};

use crate::node::{Node, Occasion, Run, Traits, more_if, typed};

/// The methods of a node with no state.
macro_rules! stateless {
    () => {
        fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
            self
        }

        fn start(&self) -> Box<State> {
            Box::new(())
        }

        fn save(&self, _: &mut State) -> Result<Vec<u8>> {
            Ok(Vec::new())
        }

        fn restore(&self, _: &[u8]) -> Result<Box<State>> {
            Ok(self.start())
        }
    };
}

pub(super) use stateless;

pub struct Stateless(pub Box<dyn Transform>);

impl Node for Stateless {
    stateless!();

    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.0.needs(downstream)
    }

    fn push<'a>(&'a self, _: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        self.0.apply(events, run.cx);
        Ok(())
    }
}

/// With no number, events are dropped.
pub struct Route(pub Option<u8>);

impl Node for Route {
    stateless!();

    fn traits(&self) -> Traits {
        Traits { routes: self.0.is_some(), ..Traits::default() }
    }

    fn needs(&mut self, _: Demand) -> Demand {
        Demand::default()
    }

    fn push<'a>(&'a self, _: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let routed = events.drain(..).filter_map(|event| Some(weir_api::Event { route: self.0?, ..event }));
        run.routed.extend(routed);
        Ok(())
    }
}

pub struct Foreign(pub Box<dyn AnyOperator>);

struct Held {
    /// `None` once it is done.
    state: Option<Box<State>>,
    received: usize,
}

/// What an event is taken to cost an operator that holds its input and does not say.
const EVENT_SIZE: usize = 512;

impl Node for Foreign {
    fn traits(&self) -> Traits {
        let facts = self.0.facts();
        let ticks = !facts.needs_end;
        Traits {
            period: 0,

            needs_end: facts.needs_end,
            is_silent: facts.needs_end,
            absorbs: facts.absorbs,
            routes: false,
            ticks,
        }
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.0.needs(downstream)
    }

    fn take_keys(&mut self, keys: &mut Vec<Assignment>) {
        self.0.take_keys(keys);
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        self
    }

    fn start(&self) -> Box<State> {
        Box::new(Held { state: Some(self.0.start()), received: 0 })
    }

    fn save(&self, held: &mut State) -> Result<Vec<u8>> {
        let Held { state, received } = typed(held);
        state::save(&(state.as_deref_mut().map(|state| self.0.save(state)).transpose()?, received))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        let (saved, received): (Option<Vec<u8>>, _) = state::restore(saved)?;
        Ok(Box::new(Held { state: saved.map(|saved| self.0.restore(&saved)).transpose()?, received }))
    }

    fn size(&self, held: &mut State) -> usize {
        let Held { state, received } = typed(held);
        state.as_deref_mut().map_or(0, |state| self.0.size(state).unwrap_or(*received * EVENT_SIZE))
    }

    fn push<'a>(&'a self, held: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let held = typed::<Held>(held);
        let Some(state) = held.state.as_deref_mut() else {
            events.clear();
            return Ok(());
        };
        held.received += events.len();
        if self.0.push(Turn::new(move || Some(state)), events, run.cx)? == Flow::Done {
            held.state = None;
        }
        Ok(())
    }

    fn wake<'a>(
        &'a self,
        held: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let held = typed::<Held>(held);
        match (held.state.as_deref_mut(), occasion) {
            (Some(state), Occasion::Tick) => {
                let now = Time::from_microsecond(run.wall).unwrap_or_default();
                Ok(more_if(self.0.tick(state, now, out, run.cx) || self.0.facts().needs_end))
            }
            (Some(state), Occasion::End) => {
                let drain = self.0.finish(state, out, run.cx)?;
                held.state.take_if(|_| drain == Drain::Finished);
                Ok(drain)
            }
            _ => Ok(Drain::Finished),
        }
    }
}
