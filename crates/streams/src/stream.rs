//! A tree of nodes as the engine sees it: one ordered operator.

use weir_api::{
    AnyOperator, Context, Demand, Diagnostic, Drain, Events, Facts, Flow, Result, State, Step, Time, Turn,
    time,
};

use crate::clock::NEVER;
use crate::node::{Node, Occasion, typed};
use crate::program::{Instance, Program};

/// Of what it stores in a checkpoint.
const VERSION: u8 = 1;

pub struct Stream(pub Program);

struct Held {
    instance: Instance,
    /// What a tick could not report.
    failure: Option<Diagnostic>,
}

pub fn step(root: impl Node + 'static) -> Step {
    boxed_step(Box::new(root))
}

pub fn boxed_step(root: Box<dyn Node>) -> Step {
    Step::Ordered(Box::new(Stream(Program::new(root))))
}

impl AnyOperator for Stream {
    fn facts(&self) -> Facts {
        let traits = self.0.root.traits();
        Facts { needs_end: traits.needs_end, absorbs: traits.absorbs, resumes: true, ..Facts::default() }
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        // A block's own sinks get whole events. A clock goes by the schema.
        let downstream = if self.0.root.traits().routes { Demand::default() } else { downstream };
        Demand {
            may_reject: true,
            ..Demand::every(self.0.root.needs(Demand::every(downstream.fields)).fields)
        }
    }

    fn start(&self) -> Box<State> {
        Box::new(Held { instance: self.0.start(), failure: None })
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        let held = typed::<Held>(state);
        held.failure.take().map_or(Ok(()), Err)?;
        let mut saved = self.0.save(&mut held.instance)?;
        saved.push(VERSION);
        Ok(saved)
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        match saved {
            [saved @ .., VERSION] => Ok(Box::new(Held { instance: self.0.restore(saved)?, failure: None })),
            _ => Err(Diagnostic::error("an operator's stored state needs a newer weir")),
        }
    }

    fn push<'a>(&'a self, turn: Turn<()>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let prepared = self.0.root.prepare(events, cx);
        let Held { instance, failure } = turn.of::<Held>().take()?;
        failure.take().map_or(Ok(()), Err)?;
        let mut run = self.0.run(&mut instance.clocks, cx.pulse.get(), time::now().as_microsecond(), cx);
        run.prepared = prepared;
        self.0.root.push(&mut *instance.state, events, &mut run).map(|()| Flow::Continue)
    }

    fn tick<'a>(&'a self, state: &mut State, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool {
        let (Held { instance, failure }, pulse, wall) = (typed(state), cx.pulse.get(), now.as_microsecond());
        for (clock, timing) in instance.clocks.iter_mut().zip(&self.0.timings) {
            clock.tick(*timing, &pulse, wall);
        }
        let (mut run, mut part) = (self.0.run(&mut instance.clocks, pulse, wall, cx), Vec::new());
        let outcome = self.0.root.wake(&mut *instance.state, Occasion::Tick, &mut part, &mut run);
        out.append(&mut part);
        *failure = failure.take().or(outcome.as_ref().err().cloned());
        let is_waiting = outcome.is_ok_and(|drain| drain == Drain::More);
        if !is_waiting && instance.clocks.iter().all(|clock| clock.alarm == NEVER) {
            instance.clocks.iter_mut().for_each(crate::clock::Clock::rest);
            return false;
        }
        true
    }

    fn finish<'a>(&'a self, state: &mut State, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        let Held { instance, failure } = typed(state);
        failure.take().map_or(Ok(()), Err)?;
        let (mut run, mut part) = (self.0.run(&mut instance.clocks, cx.pulse.get(), 0, cx), Vec::new());
        let drain = self.0.root.wake(&mut *instance.state, Occasion::End, &mut part, &mut run)?;
        out.append(&mut part);
        Ok(drain)
    }
}
