//! A tree of nodes with clocks of its own: all of an operator, or the block of one window.

use serde::{Deserialize, Serialize};
use weir_api::{Context, Drain, Events, Pulse, Result, State, state};

use crate::clock::{Clock, Micros, Timing};
use crate::node::{Node, Occasion, Pace, Run};

pub struct Program {
    pub root: Box<dyn Node>,
    pub timings: Vec<Timing>,
}

pub struct Instance {
    pub state: Box<State>,
    pub clocks: Vec<Clock>,
}

#[derive(Serialize, Deserialize)]
struct Saved<C> {
    state: Vec<u8>,
    clocks: C,
}

impl Program {
    pub fn new(mut root: Box<dyn Node>) -> Self {
        let mut timings = Vec::new();
        root.enrol(&mut timings);
        Self { root, timings }
    }

    pub fn start(&self) -> Instance {
        Instance { state: self.root.start(), clocks: self.timings.iter().map(|_| Clock::default()).collect() }
    }

    pub fn save(&self, instance: &mut Instance) -> Result<Vec<u8>> {
        state::save(&Saved { state: self.root.save(&mut *instance.state)?, clocks: &instance.clocks })
    }

    pub fn restore(&self, saved: &[u8]) -> Result<Instance> {
        let Saved::<Vec<Clock>> { state, clocks } = state::restore(saved)?;
        if clocks.len() != self.timings.len() {
            return Err(state::damaged());
        }
        Ok(Instance { state: self.root.restore(&state)?, clocks })
    }

    pub fn run<'a, 'r>(
        &'a self,
        clocks: &'r mut [Clock],
        pulse: Pulse,
        wall: Micros,
        cx: &'a Context,
    ) -> Run<'a, 'r> {
        Run {
            cx,
            clocks,
            timings: &self.timings,
            pulse,
            wall,
            prepared: None,
            pace: Pace::Free,
            keys: Vec::new(),
            routed: Vec::new(),
        }
    }

    /// For a block that runs as if on a finite input.
    pub fn push<'a>(
        &'a self,
        instance: &mut Instance,
        events: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        self.root.push(
            &mut *instance.state,
            events,
            &mut self.run(&mut instance.clocks, Pulse::default(), 0, cx),
        )
    }

    /// Adds all that such a block still holds.
    pub fn finish<'a>(&'a self, mut instance: Instance, out: &mut Events<'a>, cx: &'a Context) -> Result<()> {
        let (mut run, mut part) = (self.run(&mut instance.clocks, Pulse::default(), 0, cx), Vec::new());
        loop {
            let drain = self.root.wake(&mut *instance.state, Occasion::End, &mut part, &mut run)?;
            out.append(&mut part);
            if drain == Drain::Finished {
                return Ok(());
            }
        }
    }
}
