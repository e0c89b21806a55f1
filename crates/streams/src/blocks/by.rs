//! `by`.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::Duration;

use weir_api::state::{Strings, damaged, hash};
use weir_api::{
    Assignment, Block, Context, Demand, Diagnostic, Drain, Event, Events, Expr, FieldRef, OperatorDef,
    Options, Path, Record, Result, State, Step, decode, encode, group_key,
};

use super::Compiler;
use super::chain::Chain;
use super::keys::Keys;
use super::plain::stateless;
use crate::clock::{Micros, NEVER, SECOND, Timing, micros};
use crate::node::{Node, Occasion, Pace, Prepared, Run, Traits, each, more_if, typed};
use crate::rules::alert;

/// A round of all keys waits this long for each, so that it takes a small share of the time.
const ROUND_PER_KEY: Micros = 2;

pub fn definition() -> OperatorDef {
    OperatorDef::new("by", By::steps).example(
        "by host { enumerate n | select n }",
        "{\"host\":\"a\"}\n{\"host\":\"b\"}\n{\"host\":\"a\"}",
        "{\"host\":\"a\",\"n\":0}\n{\"host\":\"b\",\"n\":0}\n{\"host\":\"a\",\"n\":1}",
    )
}

/// Gives each key a copy of a pipeline, with a state of its own. Results that lack the keys get them.
///
/// A missing key is null, which is a key like any other. Time is the same for all keys, so one that falls silent
/// is noticed. A sink in the block is one sink for all of them.
#[derive(Options)]
struct By {
    /// Fields or `NAME = EXPR`.
    #[option(positional)]
    keys: Vec<Assignment>,
    /// What each key's events go through.
    #[option(positional)]
    block: Block,
    #[option(flatten)]
    limits: Limits,
    #[option(flatten)]
    compiler: Compiler,
}

impl By {
    /// A first stage that can group by itself is far cheaper outside than as a copy for each key.
    fn steps(self) -> Result<Vec<Step>> {
        let Self { mut keys, block, mut limits, mut compiler } = self;
        let (block, ends) = compiler.body(block)?;
        let (mut block, results) = (block.unkeyed(), keys.iter().filter_map(as_given).collect());
        block.take_keys(&mut keys);
        let root: Box<dyn Node> = if keys.is_empty() {
            block
        } else if let Some(first) = block.split_keyed(&mut keys) {
            // The rest hears of a key only when a window closes.
            limits.idle = limits.idle.saturating_add(Duration::from_micros(first.traits().period as u64));
            Box::new(Chain(vec![first, Box::new(Keyed::new(results, block, &limits)?)]))
        } else {
            Box::new(Keyed::new(keys, block, &limits)?)
        };
        Ok(compiler.steps(root, ends))
    }
}

/// The key of a result that already has it.
fn as_given(key: &Assignment) -> Option<Assignment> {
    let value = Expr::field(FieldRef::unwatched(key.target.clone()?), key.span);
    Some(Assignment { target: key.target.clone(), value, is_named: true, span: key.span })
}

/// Follows a stage that makes new events, so that the rest of the block sees the keys in them.
pub struct Rekey;

impl Node for Rekey {
    stateless!();

    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        downstream
    }

    fn push<'a>(&'a self, _: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        for (keyed, packed) in run.keys.iter().rev() {
            for event in events.iter_mut() {
                event.record = keyed.with_keys(event.record, false, packed, run.cx)?;
            }
        }
        Ok(())
    }
}

#[derive(Options)]
pub struct Limits {
    /// On a live input, forgets a key that has had no event for this long. One with an open window, a running timer
    /// or a firing alert is kept.
    #[option(default = "1h")]
    idle: Duration,
    /// The most keys at one time. An event with one more is rejected.
    #[option(default = "2M")]
    max_keys: NonZeroU64,
}

pub struct Keyed {
    keys: Vec<(Path, Expr)>,
    block: Box<dyn Node>,
    traits: Traits,
    /// The block's.
    clocks: Range<usize>,
    idle: Micros,
    most: usize,
    /// The user has named no keys, and these give way to those of a `by` around it.
    pub is_implied: bool,
}

impl Keyed {
    pub fn new(keys: Vec<Assignment>, block: Box<dyn Node>, limits: &Limits) -> Result<Self> {
        let named = |key: Assignment| {
            let unnamed = || Diagnostic::error("this needs a name").at(key.span).help("write `NAME = this`");
            Ok((key.target.ok_or_else(unnamed)?, key.value))
        };
        Ok(Self {
            keys: keys.into_iter().map(named).collect::<Result<_>>()?,
            traits: block.traits(),
            block,
            clocks: 0..0,
            idle: micros(limits.idle),
            most: limits.max_keys.get().min(u32::MAX.into()) as usize,
            is_implied: false,
        })
    }

    fn write_key<'a>(&'a self, event: &Event<'a>, key: &mut Vec<u8>, cx: &'a Context) {
        self.keys.iter().for_each(|(_, value)| group_key(value.eval(&cx.env(event)), key, &cx.arena));
    }

    fn add<'a>(
        &'a self,
        keys: &mut Keys,
        key: &[u8],
        hash: u32,
        event: &Event<'a>,
        cx: &'a Context,
    ) -> Option<usize> {
        if keys.slots.len() >= self.most {
            cx.reject_event(
                event,
                format!("there are {} keys already; raise `--max-keys`, or lower `--idle`", self.most),
            );
            return None;
        }
        // They have been evaluated once, and have earned their warnings.
        let (mut values, notes) = (Vec::new(), cx.notes.take());
        self.keys.iter().for_each(|(_, value)| encode(value.eval(&cx.env(event)), &mut values));
        cx.notes.replace(notes);
        Some(keys.add(key, hash, &values, self.block.start()))
    }

    /// Lets `work` use one key's copy of the block, and moves its results from `own` to `out`.
    #[inline]
    fn visit<'a, T>(
        &'a self,
        keys: &mut Keys,
        (slot, pace): (usize, Pace),
        [own, out]: [&mut Events<'a>; 2],
        run: &mut Run<'a, '_>,
        work: impl FnOnce(&mut State, &mut Events<'a>, &mut Run<'a, '_>) -> Result<T>,
    ) -> Result<T> {
        run.clocks[self.clocks.clone()].iter_mut().for_each(|clock| clock.alarm = NEVER);
        let (depth, outer) = (run.keys.len(), run.pace);
        run.pace = if outer == Pace::Free { pace } else { outer };
        if self.traits.absorbs {
            run.keys.push((self, run.cx.arena.alloc_slice_copy(keys.slots[slot].values())));
        }
        let outcome = work(&mut *keys.slots[slot].state, own, run)?;
        run.keys.truncate(depth);
        run.pace = outer;
        for (alarms, clock) in keys.alarms.iter_mut().zip(&run.clocks[self.clocks.clone()]) {
            alarms.set(slot, clock.alarm);
        }
        for event in own.drain(..) {
            let (is_alert, packed) = (event.schema == alert::SCHEMA, keys.slots[slot].values());
            out.push(Event { record: self.with_keys(event.record, is_alert, packed, run.cx)?, ..event });
        }
        Ok(outcome)
    }

    fn with_keys<'a>(
        &'a self,
        mut record: Record<'a>,
        is_alert: bool,
        packed: &[u8],
        cx: &'a Context,
    ) -> Result<Record<'a>> {
        let arena = &cx.arena;
        if !is_alert && self.keys.iter().all(|(target, _)| target.get(record, arena).is_some()) {
            return Ok(record);
        }
        let mut packed = &*arena.alloc_slice_copy(packed);
        let values = self
            .keys
            .iter()
            .map(|_| decode(&mut packed, arena))
            .collect::<Option<Vec<_>>>()
            .ok_or_else(damaged)?;
        let mut front = Record::EMPTY;
        for ((target, _), &value) in self.keys.iter().zip(&values) {
            // An event that only passes through is not to gain a null.
            if target.get(record, arena).is_none() && (self.traits.absorbs || !value.open(arena).is_null()) {
                let has_root = target.segments().next().is_some_and(|root| record.position(root).is_some());
                let place = if has_root { &mut record } else { &mut front };
                *place = target.set(*place, value, arena);
            }
        }
        let record = if front.is_empty() {
            record
        } else {
            Record::collect(front.fields().chain(record.fields()), arena)
        };
        Ok(if is_alert { alert::with_key(record, &values, arena) } else { record })
    }

    /// Wakes the keys whose time has come, earliest first. One clock's results may move the next.
    #[inline]
    fn ring<'a>(
        &'a self,
        keys: &mut Keys,
        [own, out]: [&mut Events<'a>; 2],
        run: &mut Run<'a, '_>,
    ) -> Result<()> {
        for (index, clock) in self.clocks.clone().enumerate() {
            while let Some((due, slot)) = keys.alarms[index].pop(run.reach(clock)) {
                self.visit(keys, (slot, Pace::Until(clock, due + 1)), [own, out], run, |state, own, run| {
                    self.block.wake(state, Occasion::Alarm, own, run)
                })?;
            }
        }
        Ok(())
    }

    /// The last windows close in order of time too, and not key by key.
    fn close_windows<'a>(
        &'a self,
        keys: &mut Keys,
        [own, out]: [&mut Events<'a>; 2],
        run: &mut Run<'a, '_>,
    ) -> Result<()> {
        let (mut clocks, outer) = (Vec::new(), std::mem::replace(&mut run.pace, Pace::Free));
        self.block.list_windows(&mut clocks);
        for clock in clocks {
            let mark = std::mem::replace(&mut run.clocks[clock].mark, NEVER / 2);
            self.ring(keys, [own, out], run)?;
            run.clocks[clock].mark = mark;
        }
        run.pace = outer;
        Ok(())
    }

    fn set_alarms(&self, keys: &Keys, run: &mut Run) {
        run.clocks[self.clocks.clone()]
            .iter_mut()
            .zip(&keys.alarms)
            .for_each(|(clock, alarms)| clock.alarm = alarms.next());
    }

    /// Gives every key the tick, and forgets those that are idle, after they have given what they hold.
    fn make_round<'a>(
        &'a self,
        keys: &mut Keys,
        [own, out]: [&mut Events<'a>; 2],
        run: &mut Run<'a, '_>,
    ) -> Result<()> {
        let mut kept = vec![true; keys.slots.len()];

        for (slot, is_kept) in kept.iter_mut().enumerate() {
            let seen = &mut keys.slots[slot].seen;
            *seen = if *seen == 0 { run.wall } else { *seen };
            let is_idle = run.wall - *seen >= self.idle && run.pulse.is_live && run.pulse.is_caught_up;
            let mut wake = |occasion| {
                self.visit(keys, (slot, Pace::Held), [own, out], run, |state, own, run| {
                    self.block.wake(state, occasion, own, run)
                })
            };
            let holds = (self.traits.ticks || is_idle) && wake(Occasion::Tick)? == Drain::More;
            *is_kept = holds || !is_idle;
            while !*is_kept && wake(Occasion::End)? == Drain::More {}
        }
        if kept.contains(&false) {
            keys.retain(&kept);
        }
        let pause = if self.traits.ticks { SECOND / 10 } else { self.idle / 8 };
        keys.next_round = run.wall + pause.max(ROUND_PER_KEY * keys.slots.len() as Micros);
        Ok(())
    }
}

impl Node for Keyed {
    fn traits(&self) -> Traits {
        Traits { ticks: true, ..self.traits }
    }

    fn needs(&mut self, downstream: Demand) -> Demand {
        self.block
            .needs(Demand::every(downstream.fields))
            .filtered(self.keys.iter().map(|(_, value)| &value.reads))
    }

    fn enrol(&mut self, timings: &mut Vec<Timing>) {
        let first = timings.len();
        self.block.enrol(timings);
        self.clocks = first..timings.len();
    }

    fn list_windows(&self, clocks: &mut Vec<usize>) -> bool {
        self.block.list_windows(clocks)
    }

    fn unkeyed(self: Box<Self>) -> Box<dyn Node> {
        if self.is_implied { self.block } else { self }
    }

    fn start(&self) -> Box<State> {
        Box::new(Keys::new(self.clocks.len()))
    }

    fn save(&self, state: &mut State) -> Result<Vec<u8>> {
        typed::<Keys>(state).save(&*self.block)
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<State>> {
        Ok(Box::new(Keys::restore(saved, &*self.block, self.clocks.len())?))
    }

    fn size(&self, state: &mut State) -> usize {
        typed::<Keys>(state).slots.iter_mut().map(|slot| 128 + self.block.size(&mut *slot.state)).sum()
    }

    fn prepare<'a>(&'a self, events: &[Event<'a>], cx: &'a Context) -> Option<Prepared> {
        let mut keys = Strings::with_capacity(events.len());
        let hashes =
            events.iter().map(|event| hash(keys.push_with(|key| self.write_key(event, key, cx)))).collect();
        Some(Prepared::Keys(keys, hashes))
    }

    fn push<'a>(&'a self, state: &mut State, events: &mut Events<'a>, run: &mut Run<'a, '_>) -> Result<()> {
        let (keys, mut own) = (typed::<Keys>(state), Vec::new());
        let Some(Prepared::Keys(names, hashes)) =
            run.prepared.take().or_else(|| self.prepare(events, run.cx))
        else {
            unreachable!("it has prepared keys")
        };
        each(events, |index, event, out| {
            let (key, hash) = (names.get(index), hashes[index]);
            let Some(slot) = keys.find(key, hash).or_else(|| self.add(keys, key, hash, &event, run.cx))
            else {
                return Ok(());
            };
            keys.slots[slot].seen = run.wall;
            own.push(event);
            self.visit(keys, (slot, Pace::Held), [&mut own, out], run, |state, own, run| {
                self.block.push(state, own, run)
            })?;
            self.ring(keys, [&mut own, out], run)
        })?;

        self.set_alarms(keys, run);
        Ok(())
    }

    fn wake<'a>(
        &'a self,
        state: &mut State,
        occasion: Occasion,
        out: &mut Events<'a>,
        run: &mut Run<'a, '_>,
    ) -> Result<Drain> {
        let (keys, mut own) = (typed::<Keys>(state), Vec::new());
        self.ring(keys, [&mut own, out], run)?;
        if occasion == Occasion::End {
            self.close_windows(keys, [&mut own, out], run)?;
        }
        if occasion == Occasion::Tick && run.wall >= keys.next_round {
            self.make_round(keys, [&mut own, out], run)?;
        }
        while occasion == Occasion::End && keys.finished < keys.slots.len() && out.len() < 1024 {
            let slot = keys.finished;
            let drain = self.visit(keys, (slot, Pace::Held), [&mut own, out], run, |state, own, run| {
                self.block.wake(state, occasion, own, run)
            })?;
            keys.finished += usize::from(drain == Drain::Finished);
        }
        self.set_alarms(keys, run);
        Ok(more_if(if occasion == Occasion::End {
            keys.finished < keys.slots.len()
        } else {
            !keys.slots.is_empty()
        }))
    }
}
