//! Putting stored events together again.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::ScalarBuffer;
use weir_api::{Arena, ArenaVec, Context, Event, Events, Field, Key, Record, Value};

use super::shape::{Content, Member, Shape};
use super::shred::{take_sized, take_word};
use crate::cells::Kind;
use crate::values::{from_bytes, from_word, values};

/// A shape, and where in one file its values are.
pub struct Template {
    slots: Vec<(Key<'static>, Slot)>,
    schema: String,
}

enum Slot {
    Null,
    Column(usize),
    Rest(Kind),
    Record(Vec<(Key<'static>, Slot)>),
}

impl Template {
    /// `column_of` gives nothing if the file has no such column, and else its place among those that are read.
    pub fn new(shape: Shape, column_of: impl Fn(&str, Kind) -> Option<Option<usize>>) -> Self {
        let slot = |hole: usize| {
            let hole = &shape.holes[hole];
            match hole.name.as_deref().and_then(|name| column_of(name, hole.kind)) {
                None => Slot::Rest(hole.kind),

                Some(place) => place.map_or(Slot::Null, Slot::Column),
            }
        };
        Self { slots: slots(shape.members, &slot), schema: shape.schema }
    }
}

fn slots(members: Vec<Member>, fill: &impl Fn(usize) -> Slot) -> Vec<(Key<'static>, Slot)> {
    let slot = |content| match content {
        Content::Null => Slot::Null,
        Content::Hole(hole) => fill(hole),
        Content::Record(members) => Slot::Record(slots(members, fill)),
    };
    members.into_iter().map(|member| (member.key, slot(member.content))).collect()
}

/// Some rows of one file.
pub struct Piece {
    pub templates: Arc<[Arc<Template>]>,
    /// Each row's template.
    pub uses: ScalarBuffer<u32>,
    /// Each row's number in its slab. It is empty if the slab has only this file.
    pub numbers: ScalarBuffer<i64>,
    pub rest: BinaryArray,
    pub columns: Vec<(ArrayRef, Kind)>,
    /// How many bytes of the file it stands for.
    pub size: u64,
}

impl Piece {
    pub fn len(&self) -> usize {
        self.uses.len()
    }

    pub fn split_front(&mut self, count: usize) -> Self {
        let slice = |start: usize, length: usize| Self {
            templates: self.templates.clone(),
            uses: self.uses.slice(start, length),
            numbers: self.numbers.slice(start, length),
            rest: self.rest.slice(start, length),
            columns: self.columns.iter().map(|(array, kind)| (array.slice(start, length), *kind)).collect(),
            size: self.size * length as u64 / self.len() as u64,
        };
        let (front, back) = (slice(0, count), slice(count, self.len() - count));
        *self = back;
        front
    }

    pub fn events<'a>(&'a self, out: &mut Events<'a>, cx: &'a Context) {
        let arena = &cx.arena;
        let columns = arena.alloc_slice_fill_iter(
            self.columns.iter().map(|(array, kind)| values(array, Some(*kind), arena)),
        );
        for (row, &used) in self.uses.iter().enumerate() {
            let (template, order) =
                (&self.templates[used as usize], self.numbers.get(row).map_or(0, |&number| number as u32));
            match record(&template.slots, columns, row, &mut self.rest.value(row), arena) {
                Some(record) => out.push(Event { schema: &template.schema, order, ..Event::new(record) }),
                None => cx.reject(0..0, "a stored event is damaged"),
            }
        }
    }
}

fn record<'a>(
    slots: &'a [(Key<'static>, Slot)],
    columns: &[&'a [Value<'a>]],
    row: usize,
    rest: &mut &'a [u8],
    arena: &'a Arena,
) -> Option<Record<'a>> {
    let mut fields = ArenaVec::with_capacity_in(slots.len(), arena);
    for (key, slot) in slots {
        let value = match *slot {
            Slot::Null => Value::Null,
            Slot::Column(column) => columns[column][row],
            Slot::Rest(kind) if kind.is_word() => from_word(take_word(rest)?, kind)?,
            Slot::Rest(kind) => from_bytes(take_sized(rest)?, kind, arena)?,
            Slot::Record(ref slots) => Value::Record(record(slots, columns, row, rest, arena)?),
        };
        fields.push(Field { key, value });
    }
    Some(Record::new(fields.into_bump_slice()))
}
