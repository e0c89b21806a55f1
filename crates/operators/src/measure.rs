use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::state::{KeySet, hash};
use weir_api::{
    Context, Demand, Drain, Event, Events, Facts, Fields, Flow, Operator, OperatorDef, Options, Record,
    Result, Time, Turn, Value,
};

pub fn definition() -> OperatorDef {
    OperatorDef::ordered::<Measure>("measure").example(
        "measure",
        "{\"a\":1}\n{\"b\":2}",
        r#"{"schema":null,"events":2}"#,
    )
}

/// Replaces the events with a count of each kind.
#[derive(Options)]
struct Measure {
    /// Reports this often by the clock, with a `time` field, rather than once at the end.
    interval: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
struct Counts {
    schemas: KeySet,
    events: Vec<u64>,
    /// When the interval began, in milliseconds since 1970.
    since: Option<i64>,
}

impl Measure {
    fn report<'a>(&self, counts: &mut Counts, now: Time, out: &mut Events<'a>, cx: &'a Context) {
        let Counts { mut schemas, mut events, .. } = std::mem::take(counts);
        if events.is_empty() {
            schemas.insert(b"", hash(b""));
            events.push(0);
        }
        for (schema, events) in schemas.keys().iter().zip(events) {
            let schema = if schema.is_empty() {
                Value::Null
            } else {
                Value::Text(cx.arena.alloc_str(&String::from_utf8_lossy(schema)))
            };
            let time = self.interval.map(|_| ("time", Value::Time(now)));
            out.push(Event::new(Record::from_pairs(
                time.into_iter().chain([("schema", schema), ("events", events.into())]),
                &cx.arena,
            )));
        }
    }
}

impl Operator for Measure {
    type State = Counts;

    fn facts(&self) -> Facts {
        Facts { needs_end: self.interval.is_none(), absorbs: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<Counts>, events: &mut Events<'a>, _: &'a Context) -> Result<Flow> {
        let counts = turn.take()?;
        for run in events.chunk_by(|left, right| left.schema == right.schema) {
            let schema = run[0].schema.as_bytes();
            let (index, is_new) = counts.schemas.insert(schema, hash(schema));
            counts.events.extend(is_new.then_some(0));
            counts.events[index as usize] += run.len() as u64;
        }
        events.clear();
        Ok(Flow::Continue)
    }

    fn tick<'a>(&'a self, counts: &mut Counts, now: Time, out: &mut Events<'a>, cx: &'a Context) -> bool {
        let elapsed = now.as_millisecond() - *counts.since.get_or_insert(now.as_millisecond());
        if self.interval.is_some_and(|interval| elapsed.unsigned_abs() as u128 >= interval.as_millis()) {
            self.report(counts, now, out, cx);
            counts.since = Some(now.as_millisecond());
        }
        self.interval.is_some()
    }

    fn finish<'a>(&'a self, counts: &mut Counts, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        self.report(counts, weir_api::time::now(), out, cx);
        Ok(Drain::Finished)
    }

    fn needs(&mut self, _: Demand) -> Demand {
        Demand::every(Fields::NONE)
    }
}
