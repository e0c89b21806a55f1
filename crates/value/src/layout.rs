//! Shapes shared by many records.
//!
//! A reader that knows a record's shape notes only where each value ends: a [`Row`] of marks. The
//! [`Layout`] holds the keys, and says for each how to get from the marks to its value.

use crate::{Field, Key, Record, Value};

/// The text of a batch and the offsets that a reader noted for one record in it.
pub struct Row<'a> {
    pub text: &'a str,
    pub marks: &'a [u32],
    /// Whether the record is JSON with no white space between its tokens.
    pub compact: bool,
}

/// A place in a row: some bytes before or after one of its marks.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub index: u32,
    pub plus: i32,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn between(&self, start: Mark, end: Mark) -> &'a str {
        let [start, end] =
            [start, end].map(|mark| self.marks[mark.index as usize].wrapping_add_signed(mark.plus) as usize);
        let is_boundary =
            |offset: usize| self.text.as_bytes().get(offset).is_none_or(|&byte| byte as i8 >= -0x40);
        let bytes = &self.text.as_bytes()[start..end];
        assert!(is_boundary(start) && is_boundary(end), "marks stand between characters");
        // SAFETY: a part of a `str` between two character boundaries is UTF-8. Slicing the `str` checks
        // the same, but in a call that costs more than the rest of a lookup.
        unsafe { std::str::from_utf8_unchecked(bytes) }
    }
}

/// Gives a cell's text its type.
pub type CellReader = for<'a> fn(&'a str) -> Value<'a>;

/// How to find one field's value.
pub enum Slot {
    Json(Mark, Mark),
    Cell(Mark, Mark, CellReader),
    Nested(Box<Layout>),
}

/// A value as it stands in the input. Looking at that is cheaper than making a [`Value`] of it.
#[derive(Clone, Copy)]
pub enum Spelling<'a> {
    Json(&'a str),
    Cell(&'a str),
}

impl Spelling<'_> {
    /// The number that the value compares as, if it is written as nothing but a few digits.
    #[inline(always)]
    pub fn small_integer(self) -> Option<i64> {
        let (Self::Json(text) | Self::Cell(text)) = self;
        crate::number::small_integer(text)
    }
}

const BUCKETS: usize = 128;
const VACANT: u8 = u8::MAX;
const CROWDED: u8 = u8::MAX - 1;

pub struct Layout {
    fields: Box<[(Key<'static>, Slot)]>,
    /// For each bucket of tags: the index of its only field, `VACANT` or `CROWDED`.
    buckets: [u8; BUCKETS],
    /// Where the record's JSON text starts and ends.
    extent: Option<(Mark, Mark)>,
}

#[inline(always)]
fn bucket(key: &Key) -> usize {
    (key.fingerprint() >> (64 - BUCKETS.ilog2())) as usize
}

impl Layout {
    pub fn new(fields: Vec<(Key<'static>, Slot)>, extent: Option<(Mark, Mark)>) -> Self {
        let mut buckets = [VACANT; BUCKETS];
        for (index, (key, _)) in fields.iter().enumerate() {
            let entry = &mut buckets[bucket(key)];
            *entry = if *entry == VACANT { index.min(CROWDED.into()) as u8 } else { CROWDED };
        }
        Self { fields: fields.into(), buckets, extent }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.fields.len()
    }

    #[inline(always)]
    pub(crate) fn position(&self, key: &Key) -> Option<usize> {
        match self.buckets[bucket(key)] {
            VACANT => None,
            CROWDED => self.search(key),
            index => (self.fields[usize::from(index)].0 == *key).then_some(index.into()),
        }
    }

    /// The record in the field at `index`, if it is one of this shape's own.
    #[inline(always)]
    pub(crate) fn nested(&self, index: usize) -> Option<&Layout> {
        if let Slot::Nested(layout) = &self.fields[index].1 { Some(layout) } else { None }
    }

    #[inline(always)]
    pub(crate) fn spelling<'a>(&self, index: usize, row: &Row<'a>) -> Option<Spelling<'a>> {
        match self.fields[index].1 {
            Slot::Json(start, end) => Some(Spelling::Json(row.between(start, end))),
            Slot::Cell(start, end, _) => Some(Spelling::Cell(row.between(start, end))),
            Slot::Nested(_) => None,
        }
    }

    fn search(&self, key: &Key) -> Option<usize> {
        self.fields.iter().rposition(|(known, _)| known == key)
    }

    #[inline(always)]
    pub(crate) fn field<'a>(&'a self, index: usize, row: &'a Row<'a>) -> Field<'a> {
        let (key, slot) = &self.fields[index];
        let value = match slot {
            Slot::Json(start, end) => Value::Json(row.between(*start, *end)),
            Slot::Cell(start, end, read) => read(row.between(*start, *end)),
            Slot::Nested(layout) => Value::Record(Record::from_row(layout, row)),
        };
        Field { key, value }
    }

    #[inline]
    pub(crate) fn compact_json<'a>(&self, row: &Row<'a>) -> Option<&'a str> {
        let (start, end) = self.extent.filter(|_| row.compact)?;
        Some(row.between(start, end))
    }
}
