//! Counting matches in order of time. They wait for the watermark, as a session's events do.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_api::state::over_budget;
use weir_api::{Context, Event, Events, Record, Result, Value, group_key};
use weir_streams::{Micros, NEVER, as_value};

use crate::correlation::{Correlation, Counting};
use crate::fields::View;
use crate::operator::hit;
use crate::rulebook::{Heading, Rulebook};

/// What a group or a value is taken to cost beside its bytes.
const OVERHEAD: usize = 128;

/// A correlation's identity, and the values of its group.
type GroupKey = (u64, Vec<u8>);

/// Checkpoints hold it.
#[derive(Default, Serialize, Deserialize)]
pub struct Correlator {
    /// By time and then by arrival: the identities of the rules that an event has matched, and the event.
    waiting: BTreeMap<(Micros, u64), (Vec<u64>, Vec<u8>)>,
    arrived: u64,
    /// The time that counting has come to.
    until: Option<Micros>,
    groups: BTreeMap<GroupKey, Group>,
    /// Each group once, no later than its end.
    alarms: BTreeSet<(Micros, GroupKey)>,
    /// The bytes of the waiting events, and of the groups.
    sizes: [usize; 2],
}

#[derive(Default, Serialize, Deserialize)]
struct Group {
    /// What is counted, by the last time that it was seen. Sliding keeps only as many as it needs.
    seen: BTreeSet<(Micros, Vec<u8>)>,
    times: BTreeMap<Vec<u8>, Micros>,
    /// For a window that is judged when it closes: its start, its number of events, and the last of them.
    window: Option<(Micros, u64, Vec<u8>)>,
    /// For rules in order: the latest time at which a series has begun that has got as far as each.
    begun: Vec<Option<Micros>>,
    /// It is not given out again before this.
    quiet_until: Option<Micros>,
    end: Micros,
    size: usize,
}

/// A rule has matched.
#[derive(Clone, Copy)]
struct Match<'a> {
    event: Event<'a>,
    time: Micros,
    /// If it is a correlation.
    group: Record<'a>,
}

/// The correlator during one call.
pub struct Counter<'a, 'c> {
    pub state: &'c mut Correlator,
    pub book: &'c Rulebook,
    pub view: View<'a, 'c>,
    pub out: &'c mut Events<'a>,
    pub cx: &'a Context,
}

impl Correlator {
    pub fn has_timer(&self) -> bool {
        !self.waiting.is_empty() || !self.alarms.is_empty()
    }
}

impl Group {
    fn note(&mut self, value: Vec<u8>, time: Micros) {
        let last = *self
            .times
            .entry(value.clone())
            .or_insert_with(|| (self.size += OVERHEAD + 2 * value.len(), time).1);
        self.seen.remove(&(last, value.clone()));
        self.times.insert(value.clone(), last.max(time));
        self.seen.insert((last.max(time), value));
    }

    /// Returns the start of the series that this match completes.
    fn slide(
        &mut self,
        rule: &Correlation,
        threshold: u64,
        place: usize,
        value: Vec<u8>,
        time: Micros,
    ) -> Option<Micros> {
        let newest = self.end - rule.span;
        if rule.counting == Counting::RulesInOrder {
            self.begun.resize(rule.fields.len(), None);
            let begun = place
                .checked_sub(1)
                .map_or(Some(time), |before| self.begun[before])
                .filter(|begun| (time - rule.span..=time).contains(begun));
            self.begun[place] = self.begun[place].max(begun);
            return begun.filter(|_| place + 1 == self.begun.len());
        }
        self.note(value, time);
        while let Some((oldest, value)) = self.seen.first()
            && (*oldest < newest - rule.span || self.seen.len() as u64 > threshold)
        {
            self.size -= OVERHEAD + 2 * value.len();
            self.times.remove(value);
            self.seen.pop_first();
        }
        self.seen
            .first()
            .map(|(oldest, _)| *oldest)
            .filter(|oldest| *oldest <= time && self.seen.len() as u64 == threshold)
    }
}

impl<'a, 'c> Counter<'a, 'c> {
    /// Takes an event that rules have matched which feed correlations.
    pub fn add(&mut self, event: &Event<'a>, time: Micros, rules: &[&'c Heading]) -> Result<()> {
        let spans =
            rules.iter().flat_map(|rule| &rule.feeds).map(|(fed, _)| self.book.correlations[*fed].span);
        if self.state.until.is_some_and(|until| time < until - spans.max().unwrap_or(0)) {
            self.cx.reject_event(event, "the event is too late for its correlation; raise `--lateness`");
            return Ok(());
        }
        let (state, mut packed) = (&mut *self.state, Vec::new());
        event.pack(&mut packed);
        (state.sizes[0], state.arrived) = (state.sizes[0] + packed.len() + OVERHEAD, state.arrived + 1);
        state
            .waiting
            .insert((time, state.arrived), (rules.iter().map(|rule| rule.identity).collect(), packed));
        while self.state.sizes[0] > self.cx.budget / 2
            && let Some(((oldest, _), _)) = self.state.waiting.first_key_value()
        {
            self.advance(oldest + 1, usize::MAX)?;
        }
        Ok(())
    }

    /// Counts what has happened before this time, but stops once there are `most` results. Returns whether it is done.
    pub fn advance(&mut self, until: Micros, most: usize) -> Result<bool> {
        let allowed = self.cx.arena.allocated_bytes() + most.saturating_mul(4096).min(isize::MAX as usize);
        while self.out.len() < most && self.cx.arena.allocated_bytes() <= allowed {
            let event = self.state.waiting.first_key_value().map_or(NEVER, |((time, _), _)| *time);
            let alarm = self.state.alarms.first().map_or(NEVER, |(time, _)| *time);
            if event.min(alarm) >= until {
                return Ok(true);
            }
            self.state.until = self.state.until.max(Some(event.min(alarm)));
            if event <= alarm { self.count_first() } else { self.ring_first() }?;
            if self.state.sizes[1] > self.cx.budget / 2 {
                return Err(over_budget(
                    "the groups of the correlations",
                    self.cx.budget,
                    "narrow their rules, or shorten their timespans",
                ));
            }
        }
        Ok(false)
    }

    fn count_first(&mut self) -> Result<()> {
        let Some(((time, _), (rules, packed))) = self.state.waiting.pop_first() else { return Ok(()) };
        self.state.sizes[0] -= packed.len() + OVERHEAD;
        let matched = Match { event: Event::unpack(&packed, &self.cx.arena)?, time, group: Record::EMPTY };
        self.view.show(matched.event.record);
        let feeds =
            rules.iter().filter_map(|identity| self.book.feeder(*identity)).flat_map(|rule| &rule.feeds);
        self.feed(feeds.copied().collect(), matched);
        Ok(())
    }

    /// One event takes a correlation only one step further, so later places come first.
    fn feed(&mut self, mut feeds: Vec<(usize, usize)>, matched: Match<'a>) {
        feeds.sort_unstable_by_key(|&(fed, place)| (fed, std::cmp::Reverse(place)));
        let mut counted = Vec::new();
        for (fed, place) in feeds {
            let (rule, arena) = (&self.book.correlations[fed], &self.cx.arena);
            let Some((group, values)) = self.fields(rule, place, matched) else { continue };
            let (mut key, mut value) = (Vec::new(), Vec::new());
            group.fields().for_each(|field| group_key(field.value, &mut key, arena));
            match rule.counting {
                Counting::Events if counted.contains(&(fed, key.clone())) => continue,
                Counting::Events => {
                    counted.push((fed, key.clone()));
                    self.state.arrived += 1;
                    value.extend(self.state.arrived.to_be_bytes());
                }
                Counting::Values => values.iter().for_each(|one| group_key(*one, &mut value, arena)),
                Counting::Rules | Counting::RulesInOrder => value.extend((place as u32).to_be_bytes()),
            }
            self.count((fed, place), key, value, Match { group, ..matched });
        }
    }

    /// The group, and the values that are counted. An event that lacks one of them is in no group.
    fn fields(
        &self,
        rule: &Correlation,
        place: usize,
        matched: Match<'a>,
    ) -> Option<(Record<'a>, Vec<Value<'a>>)> {
        let arena = &self.cx.arena;
        let value = |(index, field): (usize, &usize)| {
            let inherited = rule.group_by.get(index).and_then(|name| matched.group.get_named(name));
            self.view.value(*field).or(inherited).filter(|value| !value.is_null())
        };
        let mut values = rule.fields[place].iter().enumerate().map(value).collect::<Option<Vec<_>>>()?;
        let names = rule.group_by.iter().map(|name| &*arena.alloc_str(name));
        Some((Record::from_pairs(names.zip(values.drain(..rule.group_by.len())), arena), values))
    }

    fn count(&mut self, (fed, place): (usize, usize), key: Vec<u8>, value: Vec<u8>, matched: Match<'a>) {
        let (rule, time) = (&self.book.correlations[fed], matched.time);
        let (Correlator { groups, alarms, sizes, .. }, key) =
            (&mut *self.state, (self.book.heading_of_correlation(fed).identity, key));
        let group = groups.entry(key).or_insert_with_key(|key| {
            alarms.insert((time + rule.span, key.clone()));
            sizes[1] += 2 * (OVERHEAD + key.1.len());
            Group { end: time + rule.span, size: 2 * (OVERHEAD + key.1.len()), ..Group::default() }
        });
        sizes[1] -= group.size;
        let Some(threshold) = rule.threshold() else {
            let (start, count, last) = group.window.get_or_insert((time, 0, Vec::new()));
            group.size -= last.len();
            last.clear();
            Event {
                record: Record::from_pairs(
                    [("event", Value::Record(matched.event.record)), ("group", Value::Record(matched.group))],
                    &self.cx.arena,
                ),
                ..matched.event
            }
            .pack(last);
            (*start, *count, group.size) = (time.min(*start), *count + 1, group.size + last.len());
            if rule.counting != Counting::Events {
                group.note(value, time);
            }
            sizes[1] += group.size;
            return;
        };
        group.end = group.end.max(time + rule.span);
        let (start, end) = (group.slide(rule, threshold, place, value, time), group.end - rule.span);
        sizes[1] += group.size;
        if let Some(start) = start {
            let is_news = group.quiet_until.is_none_or(|quiet| end > quiet);
            group.quiet_until = if is_news { Some(end + rule.span) } else { group.quiet_until };
            self.fire(fed, Match { time: end, ..matched }, (start, threshold), is_news);
        }
    }

    fn ring_first(&mut self) -> Result<()> {
        let Some((time, key)) = self.state.alarms.pop_first() else { return Ok(()) };
        if let Some(end) = self.state.groups.get(&key).map(|group| group.end).filter(|end| *end > time) {
            self.state.alarms.insert((end, key));
            return Ok(());
        }
        let group = self.state.groups.remove(&key).unwrap_or_default();
        self.state.sizes[1] -= group.size;
        let fed = (0..self.book.correlations.len())
            .find(|&fed| self.book.heading_of_correlation(fed).identity == key.0);
        let Some(((start, events, last), fed)) = group.window.zip(fed) else { return Ok(()) };
        let count = if group.times.is_empty() { events } else { group.times.len() as u64 };
        if self.book.correlations[fed].holds(count) {
            let (both, arena) = (Event::unpack(&last, &self.cx.arena)?, &self.cx.arena);
            let [record, group] = ["event", "group"].map(|name| {
                both.record.get_named(name).and_then(|part| part.to_record(arena)).unwrap_or(Record::EMPTY)
            });
            self.view.show(record);
            self.fire(fed, Match { event: Event { record, ..both }, time, group }, (start, count), true);
        }
        Ok(())
    }

    /// A correlation that goes on holding is no news, but still counts for those that it feeds.
    fn fire(&mut self, index: usize, matched: Match<'a>, (start, count): (Micros, u64), is_news: bool) {
        let (heading, arena) = (self.book.heading_of_correlation(index), &self.cx.arena);
        if is_news && heading.is_shown {
            let details = [
                ("group", Value::Record(matched.group)),
                ("count", Value::from(count)),
                ("window_start", as_value(start)),
                ("window_end", as_value(matched.time)),
            ];
            self.out.push(hit(heading, &matched.event, Some(Record::from_pairs(details, arena)), arena));
        }
        let counts =
            |(fed, _): &&(usize, usize)| is_news || self.book.correlations[*fed].counting != Counting::Events;
        self.feed(heading.feeds.iter().filter(counts).copied().collect(), matched);
    }
}
