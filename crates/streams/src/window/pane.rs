//! What the kinds of window share: the open windows, and running the block on them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_api::{
    Assignment, Context, Demand, Drain, Event, EventTime, Events, Field, Key, Record, Result, State, state,
};

use crate::clock::{Clock, FAR, Micros, NEVER, NO_TIME, Timing, as_value, time_of};
use crate::node::{Node, Occasion, Prepared, Run, Traits, each, more_if, typed};
use crate::program::{Instance, Program};

static BOUNDS: LazyLock<[Key; 2]> = LazyLock::new(|| ["window_start", "window_end"].map(Key::new));

pub struct Frame {
    pub block: Program,
    pub traits: Traits,
    pub fields: EventTime,
    /// In time or in events.
    pub size: i64,
    pub step: i64,
    pub lateness: Micros,
    pub is_lateness_given: bool,
    /// The route of late events.
    pub late: Option<u8>,
    pub clock: usize,
    /// The fields that an event needs while it waits for its window.
    pub kept: weir_api::Fields,
    /// The block neither gives an event out nor rejects one, so it may be cut down to those.
    pub only_absorbs: bool,
}

pub struct Pane {
    instance: Instance,
    pub bounds: [Option<Micros>; 2],
}

/// The open windows of one key, by where they begin.
#[derive(Default)]
pub struct Panes(pub BTreeMap<i64, Pane>);

/// The panes during one call. A block that gives nothing before its end gets a batch's events at once.
pub struct Desk<'a, 'd> {
    pub frame: &'a Frame,
    pub panes: &'d mut Panes,
    pub cx: &'a Context,
    /// What is due after this waits for its turn among the keys of a `by`.
    pub last: Micros,
    gathers: bool,
    gathered: BTreeMap<i64, Events<'a>>,
}

impl Frame {
    pub fn lateness(&self, clock: &Clock) -> Micros {
        if self.is_lateness_given { self.lateness } else { self.lateness.max(clock.delay) }
    }
}

impl<'a> Desk<'a, '_> {
    /// Gives an event to the pane that begins at `start`, which is opened if need be.
    #[inline]
    pub fn add(
        &mut self,
        start: i64,
        event: Event<'a>,
        bound: impl FnOnce(&mut [Option<Micros>; 2]),
        out: &mut Events<'a>,
    ) -> Result<()> {
        let open = || Pane { instance: self.frame.block.start(), bounds: [None; 2] };
        let pane = self.panes.0.entry(start).or_insert_with(open);
        bound(&mut pane.bounds);
        if self.gathers {
            self.gathered.entry(start).or_default().push(event);
            return Ok(());
        }
        let mut own = vec![event];
        self.frame.block.push(&mut pane.instance, &mut own, self.cx)?;
        give(own, pane.bounds, out, self.cx);
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        for (start, mut events) in std::mem::take(&mut self.gathered) {
            let pane = self.panes.0.get_mut(&start).expect("a pane is closed only after this");
            self.frame.block.push(&mut pane.instance, &mut events, self.cx)?;
        }
        Ok(())
    }

    #[inline]
    pub fn first(&self) -> Option<i64> {
        self.panes.0.first_key_value().map(|(start, _)| *start)
    }

    pub fn close_first(&mut self, out: &mut Events<'a>) -> Result<()> {
        self.deliver()?;
        let (Some((_, pane)), mut own) = (self.panes.0.pop_first(), Vec::new()) else { return Ok(()) };
        self.frame.block.finish(pane.instance, &mut own, self.cx)?;
        give(own, pane.bounds, out, self.cx);
        Ok(())
    }

    /// About how many bytes each pane takes, in order.
    pub fn sizes(&mut self) -> Result<Vec<usize>> {
        self.deliver()?;
        Ok(self.panes.sizes(self.frame).collect())
    }

    pub fn refuse_late(&self, event: Event<'a>, out: &mut Events<'a>) {
        match self.frame.late {
            Some(route) => out.push(Event { route, ..event }),
            None => self.cx.reject_event(
                &event,
                "the event's window has closed; raise `--lateness`, or take it with `--late { … }`",
            ),
        }
    }
}

impl Panes {
    fn sizes(&mut self, frame: &Frame) -> impl Iterator<Item = usize> {
        self.0.values_mut().map(|pane| 512 + frame.block.root.size(&mut *pane.instance.state))
    }
}

fn give<'a>(results: Events<'a>, bounds: [Option<Micros>; 2], out: &mut Events<'a>, cx: &'a Context) {
    let bounds = bounds.map(|bound| bound.map(as_value).unwrap_or_default());
    let with_bounds = |event: Event<'a>| {
        let mut fields = event.record.to_vec(2, &cx.arena);
        for (key, value) in BOUNDS.iter().zip(bounds) {
            match event.record.position(key) {
                Some(index) => fields[index].value = value,
                None => fields.push(Field { key, value }),
            }
        }
        Event { record: Record::new(fields.into_bump_slice()), ..event }
    };
    out.extend(results.into_iter().map(with_bounds));
}

/// Which windows there are, and when they close.
pub trait Kind: Send + Sync + 'static {
    type State: Default + Serialize + DeserializeOwned + Send;

    const GOES_BY_TIME: bool = true;
    /// Whether the windows are the same for all keys.
    const IS_ALIGNED: bool = false;

    /// `time` is there if it goes by time, and [`close`](Self::close) has then been called for it.
    fn add<'a>(
        state: &mut Self::State,
        desk: &mut Desk<'a, '_>,
        event: Event<'a>,
        time: Option<Micros>,
        out: &mut Events<'a>,
    ) -> Result<()>;

    /// No event from before `until` is to come.
    fn close<'a>(
        _state: &mut Self::State,
        _desk: &mut Desk<'a, '_>,
        _until: Micros,
        _out: &mut Events<'a>,
    ) -> Result<()> {
        Ok(())
    }

    /// The least `until` that gives it something to do.
    fn due(_state: &Self::State, _desk: &Desk) -> Option<Micros> {
        None
    }

    /// At the end of the input, before the open panes are closed.
    fn finish<'a>(_state: &mut Self::State, _desk: &mut Desk<'a, '_>, _out: &mut Events<'a>) -> Result<()> {
        Ok(())
    }
}

pub struct Windows<K>(pub Frame, pub K);

#[derive(Serialize, Deserialize)]
struct SavedPane {
    start: i64,
    bounds: [Option<Micros>; 2],
    instance: Vec<u8>,
}

impl<K: Kind> Windows<K> {
    fn desk<'a, 'd>(&'a self, panes: &'d mut Panes, gathers: bool, cx: &'a Context) -> Desk<'a, 'd> {
        Desk {
            frame: &self.0,
            panes,
            cx,
            last: NEVER,
            gathers: gathers && self.0.traits.is_silent,
            gathered: BTreeMap::new(),
        }
    }

    fn set_alarm(&self, state: &K::State, desk: &Desk, run: &mut Run) {
        if let Some(due) = K::due(state, desk) {
            let clock = &mut run.clocks[self.0.clock];
            clock.alarm = due + self.0.lateness(clock) - 1;
        } else if K::GOES_BY_TIME {
            run.clocks[self.0.clock].alarm = NEVER;
        }
    }

    #[inline]
    fn close<'a>(
        &self,
        state: &mut K::State,
        desk: &mut Desk<'a, '_>,
        run: &Run,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let clock = &run.clocks[self.0.clock];
        let lateness = self.0.lateness(clock);
        desk.last = run.reach(self.0.clock) - lateness;
        K::close(state, desk, clock.mark - lateness, out)
    }
}

impl<K: Kind> Node for Windows<K> {
    fn traits(&self) -> Traits {
        let routes = self.0.traits.routes || self.0.late.is_some();
        Traits {
            absorbs: true,

            routes,
            period: if K::GOES_BY_TIME { self.0.size } else { 0 },
            ..Traits::default()
        }
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        let wanted = self.0.block.root.needs(Demand::every(downstream.fields));
        if self.0.only_absorbs {
            self.0.kept = wanted.fields.clone();
        }
        if self.0.late.is_some() { Demand::default() } else { wanted.filtered([&self.0.fields.reads()]) }
    }

    fn enrol(&mut self, timings: &mut Vec<Timing>) {
        self.0.clock = timings.len();
        timings.extend(
            K::GOES_BY_TIME
                .then(|| Timing { lateness: self.0.lateness, far: FAR.max(self.0.step.saturating_mul(2)) }),
        );
    }

    fn list_windows(&self, clocks: &mut Vec<usize>) -> bool {
        clocks.extend(K::GOES_BY_TIME.then_some(self.0.clock));
        K::GOES_BY_TIME
    }

    fn take_keys(&mut self, keys: &mut Vec<Assignment>) {
        if K::IS_ALIGNED && self.0.late.is_none() {
            self.0.block.root.take_keys(keys);
        }
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        self
    }

    fn start(&self) -> Box<State> {
        Box::<(K::State, Panes)>::default()
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        let (state, panes) = typed::<(K::State, Panes)>(state);
        let save = |(&start, pane): (&i64, &mut Pane)| {
            Ok(SavedPane { start, bounds: pane.bounds, instance: self.0.block.save(&mut pane.instance)? })
        };
        state::save(&(state, panes.0.iter_mut().map(save).collect::<Result<Vec<_>>>()?))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        let (state, panes): (K::State, Vec<SavedPane>) = state::restore(saved)?;
        let restore = |SavedPane { start, bounds, instance }| {
            Ok((start, Pane { instance: self.0.block.restore(&instance)?, bounds }))
        };
        Ok(Box::new((state, Panes(panes.into_iter().map(restore).collect::<Result<_>>()?))))
    }

    fn size(&self, state: &mut State) -> usize {
        typed::<(K::State, Panes)>(state).1.sizes(&self.0).sum()
    }

    fn prepare<'a>(&'a self, events: &[Event<'a>], cx: &'a Context) -> Option<Prepared> {
        Some(Prepared::Times(events.iter().map(|event| time_of(&self.0.fields, event, cx)).collect()))
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let ((state, panes), prepared) = (typed::<(K::State, Panes)>(state), run.prepared.take());
        let mut desk = self.desk(panes, events.len() > 1, run.cx);

        each(events, |index, event, out| {
            let time = match &prepared {
                Some(Prepared::Times(times)) => times[index],
                _ => time_of(&self.0.fields, &event, run.cx),
            };
            if K::GOES_BY_TIME {
                let Some(time) = time else {
                    run.cx.reject_event(&event, NO_TIME);
                    return Ok(());
                };
                run.observe(self.0.clock, time, &event);
                self.close(state, &mut desk, run, out)?;
            }
            K::add(state, &mut desk, event, time, out)
        })?;
        self.set_alarm(state, &desk, run);
        desk.deliver()
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let (state, panes) = typed::<(K::State, Panes)>(state);
        let mut desk = self.desk(panes, false, run.cx);
        if occasion == Occasion::End {
            K::finish(state, &mut desk, out)?;
            while desk.first().is_some() && out.len() < 1024 {
                desk.close_first(out)?;
            }
            return Ok(more_if(desk.first().is_some()));
        }
        if K::GOES_BY_TIME {
            self.close(state, &mut desk, run, out)?;
        }
        self.set_alarm(state, &desk, run);
        Ok(more_if(K::due(state, &desk).is_some()))
    }
}
