//! Nodes that are made of nodes: one after the other, side by side, or off to the side.

use weir_api::state::{self, Strings};
use weir_api::{Assignment, Context, Demand, Drain, Event, Events, Expr, Fields, Result, State};

use super::by::Rekey;
use crate::clock::Timing;
use crate::node::{Node, Occasion, Prepared, Run, Traits, each, more_if, typed};

/// The methods of a node whose state is that of the node in one of its fields.
macro_rules! same_state {
    ($field:tt) => {
        fn enrol(&mut self, timings: &mut Vec<Timing>) {
            self.$field.enrol(timings);
        }

        fn list_windows(&self, clocks: &mut Vec<usize>) -> bool {
            self.$field.list_windows(clocks)
        }

        fn start(&self) -> Box<State> {
            self.$field.start()
        }

        fn save(&self, state: &mut State) -> Result<Vec<u8>> {
            self.$field.save(state)
        }

        fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
            self.$field.restore(saved)
        }

        fn size(&self, state: &mut State) -> usize {
            self.$field.size(state)
        }
    };
}
pub(super) use same_state;

pub struct Chain(pub Vec<Box<dyn Node>>);

impl Chain {
    /// Each node with its state.
    pub fn members<'a, 's>(
        &'a self,
        state: &'s mut State,
    ) -> impl Iterator<Item = (&'a dyn Node, &'s mut State)> {
        let states = typed::<Box<[Box<State>]>>(state);
        self.0.iter().map(|node| &**node).zip(states.iter_mut().map(|state| &mut **state))
    }

    pub fn each_unkeyed(self) -> Self {
        Self(self.0.into_iter().map(Node::unkeyed).collect())
    }
}

impl Node for Chain {
    fn traits(&self) -> Traits {
        self.0.iter().fold(Traits::default(), |traits, node| traits.then(node.traits()))
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.0.iter_mut().rfold(downstream, |downstream, node| node.needs(downstream))
    }

    fn enrol(&mut self, timings: &mut Vec<Timing>) {
        self.0.iter_mut().for_each(|node| node.enrol(timings));
    }

    fn list_windows(&self, clocks: &mut Vec<usize>) -> bool {
        self.0.iter().all(|node| node.list_windows(clocks))
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        let mut nodes = Vec::<Box<dyn Node>>::new();
        for node in self.each_unkeyed().0 {
            if nodes.last().is_some_and(|last| last.traits().absorbs) {
                nodes.push(Box::new(Rekey));
            }
            nodes.push(node);
        }
        Box::new(Self(nodes))
    }

    fn split_keyed(&mut self, keys: &mut Vec<Assignment>) -> Option<Box<dyn Node>> {
        self.0.first_mut()?.take_keys(keys);
        keys.is_empty().then(|| self.0.remove(0))
    }

    fn prepare<'a>(&'a self, events: &[Event<'a>], cx: &'a Context) -> Option<Prepared> {
        self.0.first()?.prepare(events, cx)
    }

    fn start(&self) -> Box<State> {
        Box::new(self.0.iter().map(|node| node.start()).collect::<Box<[_]>>())
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        let mut all = Strings::default();
        for (node, state) in self.members(state) {
            all.push(&node.save(state)?);
        }
        state::save(&all)
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        let all: Strings = state::restore(saved)?;
        if all.len() != self.0.len() {
            return Err(state::damaged());
        }
        let states = self.0.iter().zip(all.iter()).map(|(node, saved)| node.restore(saved));
        Ok(Box::new(states.collect::<Result<Box<[_]>>>()?))
    }

    fn size(&self, state: &mut State) -> usize {
        self.members(state).map(|(node, state)| node.size(state)).sum()
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        self.members(state).try_for_each(|(node, state)| {
            if events.is_empty() { Ok(()) } else { node.push(state, events, run) }
        })
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let (mut holds, mut own) = (false, Vec::new());
        for (node, state) in self.members(state) {
            if !out.is_empty() {
                node.push(state, out, run)?;
            }
            // A node sees the end only when those before it have given all they hold.
            if !(holds && occasion == Occasion::End) {
                holds |= node.wake(state, occasion, &mut own, run)? == Drain::More;
                out.append(&mut own);
            }
        }
        Ok(more_if(holds))
    }
}

pub struct Branch {
    pub condition: Box<Expr>,
    /// Two nodes, of which an event goes through one.
    pub arms: Chain,
}

impl Node for Branch {
    same_state!(arms);

    fn traits(&self) -> Traits {
        self.arms.0[0].traits().beside(self.arms.0[1].traits())
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        let arms: Vec<_> =
            self.arms.0.iter_mut().map(|arm| arm.needs(Demand::every(downstream.fields.clone()))).collect();
        Demand::every(Fields::NONE).reading(arms.iter().map(|arm| &arm.fields).chain([&self.condition.reads]))
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        Box::new(Self { arms: self.arms.each_unkeyed(), ..*self })
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let mut one = Vec::new();
        each(events, |_, event, out| {
            let arm = usize::from(!self.condition.test(&run.cx.env(&event)));
            let (node, state) = self.arms.members(state).nth(arm).expect("there are two arms");
            one.push(event);
            node.push(state, &mut one, run).map(|()| out.append(&mut one))
        })
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let (mut holds, mut own) = (false, Vec::new());
        for (node, state) in self.arms.members(state) {
            if !(holds && occasion == Occasion::End) {
                holds |= node.wake(state, occasion, &mut own, run)? == Drain::More;
                out.append(&mut own);
            }
        }
        Ok(more_if(holds))
    }
}

/// Nothing comes out of the end of its node.
pub struct Fork(pub Box<dyn Node>);

impl Node for Fork {
    same_state!(0);

    fn traits(&self) -> Traits {
        Traits { is_silent: false, absorbs: false, ..self.0.traits() }
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        Demand::every(downstream.fields).reading([&self.0.needs(Demand::default()).fields])
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        Box::new(Self(self.0.unkeyed()))
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        self.0.push(state, &mut events.clone(), run)
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        self.0.wake(state, occasion, out, run)
    }
}

/// A whole block that has sinks in it. The events for those come out of it beside the others.
pub struct Body(pub Box<dyn Node>);

impl Node for Body {
    same_state!(0);

    fn traits(&self) -> Traits {
        self.0.traits()
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.0.needs(downstream)
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        Box::new(Self(self.0.unkeyed()))
    }

    fn split_keyed(&mut self, keys: &mut Vec<Assignment>) -> Option<Box<dyn Node>> {
        self.0.split_keyed(keys)
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let earlier = run.routed.len();
        self.0.push(state, events, run).map(|()| events.extend(run.routed.drain(earlier..)))
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let earlier = run.routed.len();
        self.0.wake(state, occasion, out, run).inspect(|_| out.extend(run.routed.drain(earlier..)))
    }
}
