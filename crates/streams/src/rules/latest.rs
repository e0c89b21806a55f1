use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::state::over_budget;
use weir_api::{
    Block, Context, Diagnostic, Event, EventTime, Events, Expr, OperatorDef, Options, Result, Step, group_key,
};

use super::expire::life_of;
use super::{Arrival, Rule, TimeField, pack_into};
use crate::blocks::Compiler;
use crate::clock::{Micros, NEVER, micros};
use crate::node::Traits;
use crate::program::Program;

/// What an entry takes beside its key and event.
const OVERHEAD: usize = 128;

pub fn definition() -> OperatorDef {
    OperatorDef::new("latest", Latest::steps)
        .example(
            "latest host",
            "{\"time\":2,\"host\":\"a\"}\n{\"time\":1,\"host\":\"b\"}\n{\"time\":1,\"host\":\"a\"}",
            "{\"time\":2,\"host\":\"a\"}\n{\"time\":1,\"host\":\"b\"}",
        )
        .example(
            "latest host --each { summarize total = sum(load) }",
            "{\"time\":1,\"host\":\"a\",\"load\":1}\n{\"time\":2,\"host\":\"b\",\"load\":2}\n{\"time\":3,\"host\":\"a\",\"load\":5}",
            "{\"total\":1}\n{\"total\":3}\n{\"total\":7}",
        )
}

/// Holds the newest event of each key, and gives them all: at intervals, after each event, or when the input ends.
///
/// They come in the order in which their keys were first seen. An event is let go once it has outlived its `ttl`, or
/// when its key gets one whose `state` is `expired`. All must fit in the memory budget.
#[derive(Options)]
struct Latest {
    /// What makes events replace each other.
    #[option(positional)]
    keys: Vec<Expr>,
    /// A pipeline that is run on them each time, as on an input that ends.
    #[option(positional)]
    block: Option<Block>,
    /// Gives them this often, by the events' time and aligned to 1970.
    every: Option<Duration>,
    /// Gives them after each event, which suits few keys.
    each: bool,
    /// For an event with no `ttl` of its own. By default it is held until it is replaced.
    ttl: Option<Duration>,
    #[option(flatten)]
    time: TimeField,
    #[option(flatten)]
    compiler: Compiler,
}

struct Holder {
    keys: Vec<Expr>,
    block: Program,
    every: Option<Micros>,
    each: bool,
    ttl: Option<Micros>,
    time: EventTime,
}

impl Latest {
    fn steps(self) -> Result<Vec<Step>> {
        let Self { keys, block, every, each, ttl, time, mut compiler } = self;
        if each && every.is_some() {
            return Err(Diagnostic::error("`--each` and `--every` both say when").help("keep one of them"));
        }
        let (root, ends) = compiler.body(block.unwrap_or_default())?;
        let holder = Holder {
            keys,
            block: Program::new(root),
            every: every.map(micros),
            each,
            ttl: ttl.map(micros),
            time: time.0,
        };
        Ok(compiler.steps(Box::new(holder.node()), ends))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Table {
    entries: BTreeMap<Vec<u8>, Entry>,
    size: usize,
    /// How many keys there have been.
    keys: u64,
    /// The next time at which to give them.
    next: Option<Micros>,
    /// The time of the last event, if they have not been given since.
    news: Option<Micros>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    rank: u64,
    time: Micros,
    until: Micros,
    event: Vec<u8>,
}

impl Holder {
    fn give<'a>(
        &'a self,
        table: &mut Table,
        now: Micros,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        table.entries.retain(|_, entry| entry.until >= now);
        table.size = table.entries.iter().map(|(key, entry)| key.len() + entry.event.len() + OVERHEAD).sum();
        table.news = None;
        let mut entries: Vec<_> = table.entries.values().collect();
        entries.sort_unstable_by_key(|entry| entry.rank);
        let mut events =
            entries.iter().map(|entry| Event::unpack(&entry.event, &cx.arena)).collect::<Result<Vec<_>>>()?;
        if events.is_empty() {
            return Ok(());
        }
        let mut instance = self.block.start();
        self.block.push(&mut instance, &mut events, cx)?;
        out.append(&mut events);
        self.block.finish(instance, out, cx)
    }

    fn next_after(&self, now: Micros) -> Option<Micros> {
        self.every.map(|every| (now.div_euclid(every) + 1) * every)
    }
}

impl Rule for Holder {
    type State = Table;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time)
    }

    fn traits(&self) -> Traits {
        let needs_end = !self.each && self.every.is_none();
        Traits { needs_end, absorbs: true, routes: self.block.root.traits().routes, ..Traits::default() }
    }

    fn see<'a>(
        &'a self,
        table: &mut Table,
        Arrival { event, time, now, cx }: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let mut key = Vec::new();
        self.keys.iter().for_each(|expr| group_key(expr.eval(&cx.env(&event)), &mut key, &cx.arena));
        let entry = table.entries.entry(key).or_insert_with_key(|key| {
            (table.keys, table.size) = (table.keys + 1, table.size + key.len() + OVERHEAD);
            Entry { rank: table.keys, time, until: NEVER, event: Vec::new() }
        });
        // An event from the far future would never be replaced.
        if time >= entry.time || entry.time - now > super::BELIEVABLE {
            table.size -= entry.event.len();
            pack_into(&event, &mut entry.event);
            table.size += entry.event.len();
            entry.time = time;
            entry.until = match life_of(&event, cx).or(self.ttl) {
                Some(0) => Micros::MIN,
                life => life.map_or(NEVER, |life| time + life),
            };
        }
        if table.size > cx.budget {
            return Err(over_budget(
                "the latest events",
                cx.budget,
                "let old ones go with `--ttl` and `--every`",
            ));
        }
        (table.news, table.next) = (Some(now), table.next.into_iter().chain(self.next_after(now)).min());
        if self.each { self.give(table, now, out, cx) } else { Ok(()) }
    }

    fn due(&self, table: &Table) -> Option<Micros> {
        table.next.map(|next| next - 1)
    }

    fn ring<'a>(
        &'a self,
        table: &mut Table,
        now: Micros,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        self.give(table, table.next.unwrap_or(now), out, cx)?;
        table.next = self.next_after(now).filter(|_| !table.entries.is_empty());
        Ok(())
    }

    fn finish<'a>(&'a self, table: &mut Table, out: &mut Events<'a>, cx: &'a Context) -> Result<()> {
        table.news.map_or(Ok(()), |now| self.give(table, now, out, cx))
    }
}
