//! Events, and what a worker lends to the parts that handle one batch.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use crate::{Arena, Env, Record, Span, Value, json};

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub record: Record<'a>,
    /// The event's kind, such as `zeek.conn`; empty if it has none.
    pub schema: &'a str,
    pub origin: Origin,
    /// The engine's own: it puts the branches of an `if` back in order. Events made from this one keep it.
    pub order: u32,
    /// How many topics it has come through. Events made from this one keep it.
    pub hops: u8,
    /// If it is not 0, the event is on its way to a sink that was written inside an operator's block.
    pub route: u8,
    /// Which of its batch's lanes it is from, where a batch has several, such as the partitions of a topic.
    pub part: u16,
}

pub type Events<'a> = Vec<Event<'a>>;

impl<'a> Event<'a> {
    /// An event that no stretch of the input stands for.
    pub fn new(record: Record<'a>) -> Self {
        Self::read(record, 0..0)
    }

    /// An event read from these bytes of the batch's text.
    #[inline]
    pub fn read(record: Record<'a>, bytes: Range<usize>) -> Self {
        Self { record, schema: "", origin: bytes.into(), order: 0, hops: 0, route: 0, part: 0 }
    }

    /// Appends a copy that outlives the batch.
    pub fn pack(&self, out: &mut Vec<u8>) {
        crate::encode(Value::Text(self.schema), out);
        crate::encode(Value::Record(self.record), out);
    }

    /// Copies a packed event into the arena.
    pub fn unpack(packed: &[u8], arena: &'a Arena) -> crate::Result<Self> {
        let mut bytes = &*arena.alloc_slice_copy(packed);
        match (
            crate::decode(&mut bytes, arena),
            crate::decode(&mut bytes, arena).map(|value| value.open(arena)),
        ) {
            (Some(Value::Text(schema)), Some(Value::Record(record))) => {
                Ok(Self { schema, ..Self::new(record) })
            }
            _ => Err(crate::state::damaged()),
        }
    }
}

/// Where in its batch's text an event was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub start: u32,
    pub end: u32,
}

impl From<Range<usize>> for Origin {
    #[inline]
    fn from(bytes: Range<usize>) -> Self {
        Self { start: bytes.start as u32, end: bytes.end as u32 }
    }
}

pub struct Context {
    pub arena: Arena,
    /// How many bytes one operator may hold in memory.
    pub budget: usize,
    /// If not, a reader need not work out each event's schema.
    pub wants_schema: bool,
    pub notes: RefCell<Notes>,
    pub pulse: Cell<Pulse>,
    /// The batch's messages in order, if their broker gives each the same place whenever it is read.
    pub provenance: RefCell<Vec<Provenance>>,
}

/// Where a message lies in its broker, from which the events that come of it get their origin ids.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    /// Where it ends in the batch's text.
    pub end: u32,
    /// Tells its partition from every other, on any machine.
    pub partition: u64,
    pub offset: u64,
    /// When it was written, in milliseconds.
    pub time: i64,
    /// How many ids have been made from it.
    pub issued: u32,
}

/// How the input stands, for operators that must know how far its time has come.
#[derive(Clone, Copy, Default)]
pub struct Pulse {
    /// Tells the batch's lane from others.
    pub lane: u64,
    /// Lanes that may begin earlier are still to come, so time must not move.
    pub holds_time: bool,
    /// Events come as they happen, so silence means that time passes.
    pub is_live: bool,
    /// And they come from several lanes at once, and not from the future.
    pub is_endless: bool,
    /// At a tick: the source works, and has nothing to give.
    pub is_caught_up: bool,
    /// How long the source waits between two looks for news.
    pub pause: std::time::Duration,
}

/// What went wrong in one batch without stopping the run.
#[derive(Default)]
pub struct Notes {
    pub warnings: Vec<Warning>,
    pub rejections: Vec<Rejection>,
}

#[derive(Clone)]
pub struct Warning {
    pub span: Span,
    /// Warnings of one span and topic are counted together.
    pub topic: &'static str,
    pub count: u64,
    /// Describes the first case.
    pub message: String,
}

pub struct Rejection {
    pub origin: Origin,
    /// The record, where the batch's text does not hold it.
    pub data: Option<Vec<u8>>,
    pub reason: String,
}

impl Context {
    pub fn new(budget: usize) -> Self {
        Self {
            arena: Arena::new(),
            budget,
            wants_schema: true,
            notes: RefCell::default(),
            pulse: Cell::default(),
            provenance: RefCell::default(),
        }
    }

    #[inline]
    pub fn env<'a>(&'a self, event: &Event<'a>) -> Env<'a> {
        Env { record: event.record, schema: event.schema, route: event.route, locals: None, cx: self }
    }

    #[cold]
    pub fn warn(&self, span: Span, topic: &'static str, message: impl FnOnce() -> String) {
        let warnings = &mut self.notes.borrow_mut().warnings;
        match warnings.iter_mut().find(|known| known.span == span && known.topic == topic) {
            Some(known) => known.count += 1,
            None => warnings.push(Warning { span, topic, count: 1, message: message() }),
        }
    }

    /// Sets these bytes of the batch's text aside as a dead letter.
    #[cold]
    pub fn reject(&self, bytes: Range<usize>, reason: impl Into<String>) {
        self.notes.borrow_mut().rejections.push(Rejection {
            origin: bytes.into(),
            data: None,
            reason: reason.into(),
        });
    }

    /// Sets an event aside as a dead letter. The caller takes it out of the batch.
    #[cold]
    pub fn reject_event(&self, event: &Event, reason: impl Into<String>) {
        let data = (event.origin.end == 0).then(|| json::to_string(Value::Record(event.record)).into_bytes());
        self.notes.borrow_mut().rejections.push(Rejection {
            origin: event.origin,
            data,
            reason: reason.into(),
        });
    }
}
