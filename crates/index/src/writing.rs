//! The `index` operator. Workers print each event as a change, and its output applies those in order.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use weir_api::{
    Assignment, Context, Destination, Event, EventTime, Fault, Mode, OperatorDef, Options, Output, Printed,
    Rotation, Saver, Setting, Step, Target, Template, Value, Writer, group_key, time,
};

/// How many bytes of changes may wait for the next sync.
const MOST_PENDING: usize = 4 << 20;
const USUAL_KEYS: [&str; 2] = ["host", "service"];
const NEVER: i64 = i64::MAX;

pub fn definition() -> OperatorDef {
    OperatorDef::new("index", |options: Index| {
        let (saver, name) = (Box::new(Indexer), Template::fixed("the index"));
        let destination = Destination { saver, name, rotation: Rotation::default() };
        Ok(vec![Step::Write(Box::new(Changes::new(options))), Step::Save(Target::Objects(destination))])
    })
    .example("index host --ttl 5min", r#"{"host":"a","state":"ok"}"#, "")
}

/// Keeps the latest event of each key in the state folder, for `from index`, the node's API and Riemann's queries.
///
/// The last to arrive wins, and one with the `state` `expired` deletes its key. An event stands for its `ttl`, which
/// is a duration or a number of seconds, from its own time or else from its arrival.
#[derive(Options)]
struct Index {
    /// Fields or `NAME = EXPR`. By default, `host` and `service`. Keys of different names never meet.
    #[option(positional)]
    keys: Option<Vec<Assignment>>,
    /// For an event with no `ttl` of its own. Otherwise that stays until it is replaced or deleted.
    ttl: Option<Duration>,
}

/// Prints an event as its expiry, the lengths of its key and of itself, and those two.
struct Changes {
    options: Index,
    /// What each key begins with.
    names: Vec<u8>,
    time: EventTime,
}

impl Changes {
    fn new(options: Index) -> Self {
        let name = |key: &Assignment| key.target.as_ref().map(|path| path.dotted().name().to_owned());
        let names = match &options.keys {
            Some(keys) => keys.iter().map(|key| name(key).unwrap_or_default()).collect(),
            None => Vec::from(USUAL_KEYS.map(str::to_owned)),
        };
        Self { options, names: format!("{}\0", names.join(",")).into(), time: EventTime::default() }
    }

    fn expiry<'a>(&self, event: &Event<'a>, now: i64, cx: &'a Context) -> i64 {
        let field = |name| event.record.get_named(name).map(|value| value.open(&cx.arena));
        if matches!(field("state"), Some(Value::Text("expired"))) {
            return i64::MIN;
        }
        let own = field("ttl").and_then(Value::to_duration).filter(|ttl| ttl.is_positive());
        own.map(|ttl| ttl.unsigned_abs()).or(self.options.ttl).map_or(NEVER, |ttl| {
            // A time in the future would keep a dead key alive.
            let time =
                self.time.of(event.record, &cx.arena).map_or(now, |time| time.as_microsecond().min(now));
            time.saturating_add(ttl.as_micros().try_into().unwrap_or(NEVER))
        })
    }
}

impl Writer for Changes {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        let (now, mut key, mut packed) = (time::now().as_microsecond(), Vec::new(), Vec::new());
        for event in events {
            key.clone_from(&self.names);
            let mut add = |value| group_key(value, &mut key, &cx.arena);
            match &self.options.keys {
                Some(keys) => keys.iter().for_each(|part| add(part.value.open(&cx.env(event)))),
                None => USUAL_KEYS
                    .iter()
                    .for_each(|name| add(event.record.get_named(name).unwrap_or_default().open(&cx.arena))),
            }
            packed.clear();
            event.pack(&mut packed);
            let head = [self.expiry(event, now, cx), key.len() as i64, packed.len() as i64];
            for part in [head.map(i64::to_le_bytes).as_flattened(), &key, &packed] {
                out.bytes.extend_from_slice(part);
            }
            out.end_record();
        }
    }

    fn is_binary(&self) -> bool {
        true
    }
}

struct Change<'c> {
    key: &'c [u8],
    expires: i64,
    event: &'c [u8],
}

impl<'c> Change<'c> {
    fn take(printed: &mut &'c [u8]) -> Option<Self> {
        let (head, rest) = printed.split_at_checked(24)?;
        let [expires, key, event] = [0, 1, 2].map(|word| i64::from_le_bytes(head.as_chunks().0[word]));
        let (key, rest) = rest.split_at_checked(key as usize)?;
        let (event, rest) = rest.split_at_checked(event as usize)?;
        *printed = rest;
        Some(Self { key, expires, event })
    }
}

struct Indexer;

impl Saver for Indexer {
    fn open(&self, _: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(Entries {
            database: crate::open(crate::state_folder(mode.state)?)?,
            pending: Vec::new(),
        }))
    }
}

struct Entries {
    database: Connection,
    pending: Vec<u8>,
}

impl Entries {
    /// Stores the last pending change of each key, and prunes what has expired.
    fn apply(&mut self) -> rusqlite::Result<()> {
        let (mut rest, mut places, mut changes) = (&*self.pending, HashMap::new(), Vec::new());
        while let Some(change) = Change::take(&mut rest) {
            match *places.entry(change.key).or_insert(changes.len()) {
                place if place < changes.len() => changes[place] = change,
                _ => changes.push(change),
            }
        }
        let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for Change { key, expires, event } in changes {
            transaction
                .prepare_cached(
                    "INSERT INTO entries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires = ?2, event = ?3",
                )?
                .execute((key, (expires != NEVER).then_some(expires), event))?;
        }
        transaction
            .prepare_cached("DELETE FROM entries WHERE expires < ?")?
            .execute([time::now().as_microsecond()])?;
        transaction.commit()?;
        let applied = self.pending.len() - rest.len();
        self.pending.drain(..applied);
        Ok(())
    }
}

impl Write for Entries {
    fn write(&mut self, printed: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(printed);
        if self.pending.len() >= MOST_PENDING {
            self.flush()?;
        }
        Ok(printed.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.apply().map_err(io::Error::other) }
    }
}

impl Output for Entries {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}
