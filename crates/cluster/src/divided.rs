//! An operator with a state for each share, so that a share's state can move without the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_api::{
    AnyOperator, Context, Demand, Drain, Events, Facts, Flow, Pulse, Result, State, Time, Turn, state,
};

use crate::holding::Holding;

/// What a checkpoint holds for such an operator. An event's `part` is its share.
pub type Saved = BTreeMap<u16, Vec<u8>>;

type States = BTreeMap<u16, Box<State>>;

pub struct Divided {
    pub inner: Box<dyn AnyOperator>,
    pub holding: Arc<Holding>,
}

fn states(state: &mut State) -> &mut States {
    state.downcast_mut().expect("a state goes only to the operator that made it")
}

impl Divided {
    /// Time waits for a silent lane for as long as another node may need to take it over.
    fn steady(&self, cx: &Context) {
        let (holds_time, pause) = (self.holding.holds_time(), self.holding.patience());
        cx.pulse.update(|pulse| Pulse { holds_time: holds_time || pulse.holds_time, pause, ..pulse });
    }

    fn of<'s>(&self, states: &'s mut States, share: u16) -> &'s mut State {
        &mut **states.entry(share).or_insert_with(|| self.inner.start())
    }
}

/// Lets `work` add one share's events to `out`.
fn add<'a, T>(share: u16, out: &mut Events<'a>, work: impl FnOnce(&mut Events<'a>) -> T) -> T {
    let mut own = Vec::new();
    let outcome = work(&mut own);
    own.iter_mut().for_each(|event| event.part = share);
    out.append(&mut own);
    outcome
}

impl AnyOperator for Divided {
    fn facts(&self) -> Facts {
        self.inner.facts()
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.inner.needs(downstream)
    }

    fn start(&self) -> Box<State> {
        Box::new(States::new())
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        let saved = states(state).iter_mut().map(|(share, own)| Ok((*share, self.inner.save(&mut **own)?)));
        state::save(&saved.collect::<Result<Saved>>()?)
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        let each = state::restore::<Saved>(saved)?.into_iter();
        Ok(Box::new(
            each.map(|(share, own)| Ok((share, self.inner.restore(&own)?))).collect::<Result<States>>()?,
        ))
    }

    fn push<'a>(&'a self, turn: Turn<()>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        self.steady(cx);
        let (turn, share) = (turn.of::<States>(), events.first().map_or(0, |event| event.part));
        if events.iter().all(|event| event.part == share) {
            let flow = self.inner.push(Turn::new(|| Some(self.of(turn.take().ok()?, share))), events, cx);
            events.iter_mut().for_each(|event| event.part = share);
            return flow;
        }
        // An earlier operator's timers have rung for several shares.
        let (states, mut flow) = (turn.take()?, Flow::Continue);
        for run in std::mem::take(events).chunk_by(|one, next| one.part == next.part) {
            let state = self.of(states, run[0].part);
            flow = add(run[0].part, events, |own| {
                own.extend_from_slice(run);
                self.inner.push(Turn::new(|| Some(state)), own, cx)
            })?;
        }
        Ok(flow)
    }

    fn tick<'a>(&'a self, state: &mut State, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool {
        self.steady(cx);
        states(state).iter_mut().fold(false, |has_timer, (share, state)| {
            add(*share, out, |own| self.inner.tick(&mut **state, now, own, cx)) || has_timer
        })
    }

    fn finish<'a>(&'a self, state: &mut State, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        let Some(mut first) = states(state).first_entry() else { return Ok(Drain::Finished) };
        let share = *first.key();
        if add(share, out, |own| self.inner.finish(&mut **first.get_mut(), own, cx))? == Drain::Finished {
            first.remove();
        }
        Ok(Drain::More)
    }
}
