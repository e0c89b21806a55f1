//! Records: ordered fields that are either listed in memory or still spans of the input.

use std::borrow::Cow;
use std::fmt;

use crate::{Arena, ArenaVec, Layout, Row, Spelling, Value, json};

/// A field name, prepared for lookups and for the JSON writer.
#[derive(Clone, Debug)]
pub struct Key<'a> {
    name: Cow<'a, str>,
    quoted: Cow<'a, str>,
    pub(crate) tag: [u64; 2],
}

impl Key<'static> {
    /// A key for a plan or a layout to keep.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned().into(),
            quoted: json::to_string(Value::Text(name)).into(),
            tag: tag(name),
        }
    }
}

impl<'a> Key<'a> {
    /// A key that lasts for one batch.
    #[inline]
    pub fn in_arena(name: &'a str, arena: &'a Arena) -> &'a Self {
        if json::needs_escape(name.as_bytes()) {
            return Self::escaped(name, arena);
        }
        let length = name.len() + 2;
        let start = arena.alloc_layout(std::alloc::Layout::array::<u8>(length).expect("it fits")).as_ptr();
        // SAFETY: all `length` new bytes are written, and a `str` between two ASCII characters is UTF-8.
        let quoted = unsafe {
            start.write(b'"');
            json::copy(name.as_bytes(), start.add(1));
            start.add(length - 1).write(b'"');
            std::str::from_utf8_unchecked(std::slice::from_raw_parts(start, length))
        };
        Self::spelled(name, quoted, arena)
    }

    #[cold]
    fn escaped(name: &'a str, arena: &'a Arena) -> &'a Self {
        Self::spelled(name, arena.alloc_str(&json::to_string(Value::Text(name))), arena)
    }

    /// A key that is written back as `quoted`, a JSON string that means `name`.
    #[inline(always)]
    pub fn spelled(name: &'a str, quoted: &'a str, arena: &'a Arena) -> &'a Self {
        arena.alloc_with(|| Self { name: name.into(), quoted: quoted.into(), tag: tag(name) })
    }

    pub fn to_static(&self) -> Key<'static> {
        Key { name: self.name().to_owned().into(), quoted: self.quoted().to_owned().into(), tag: self.tag }
    }

    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A cheap hash of the name, whose top bits are the best.
    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        (self.tag[0] ^ self.tag[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// The name as a JSON string.
    #[inline]
    pub fn quoted(&self) -> &str {
        &self.quoted
    }
}

/// A name shorter than 16 bytes is its own tag, with its length on top. A longer one's tag has the top bit set.
#[inline]
fn tag(name: &str) -> [u64; 2] {
    let (bytes, length) = (name.as_bytes(), name.len() as u64);
    match bytes
        .first_chunk()
        .zip(bytes.last_chunk())
        .map(|(first, last)| [first, last].map(|word| u64::from_le_bytes(*word)))
    {
        Some([first, last]) if length < 16 => {
            [first, last.unbounded_shr(8 * (16 - length as u32)) | length << 56]
        }
        Some([first, last]) => [first, last.wrapping_add(length) | 1 << 63],
        None => match bytes.first_chunk().zip(bytes.last_chunk()) {
            Some((first, last)) => [
                u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)),
                length << 56,
            ],
            None => [bytes.iter().fold(0, |packed, &byte| packed << 8 | u64::from(byte)), length << 56],
        },
    }
}

impl PartialEq<Key<'_>> for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Key<'_>) -> bool {
        self.tag == other.tag && (self.tag[1] >> 63 == 0 || self.name() == other.name())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub key: &'a Key<'a>,
    pub value: Value<'a>,
}

impl<'a> Field<'a> {
    pub fn named(name: &'a str, value: Value<'a>, arena: &'a Arena) -> Self {
        Self { key: Key::in_arena(name, arena), value }
    }
}

/// Fields in order. A key may repeat, as JSON allows; the last one is the one that is read.
#[derive(Clone, Copy)]
pub struct Record<'a>(Form<'a>);

#[derive(Clone, Copy)]
#[repr(u8)]
enum Form<'a> {
    Listed(&'a [Field<'a>]),
    Spans(&'a Layout, &'a Row<'a>),
}

impl<'a> Record<'a> {
    pub const EMPTY: Self = Self(Form::Listed(&[]));

    #[inline]
    pub fn new(fields: &'a [Field<'a>]) -> Self {
        Self(Form::Listed(fields))
    }

    /// A record whose values are found in `row` only when they are asked for.
    #[inline]
    pub fn from_row(layout: &'a Layout, row: &'a Row<'a>) -> Self {
        Self(Form::Spans(layout, row))
    }

    pub fn from_pairs(pairs: impl IntoIterator<Item = (&'a str, Value<'a>)>, arena: &'a Arena) -> Self {
        Self::collect(pairs.into_iter().map(|(name, value)| Field::named(name, value, arena)), arena)
    }

    pub fn collect(fields: impl IntoIterator<Item = Field<'a>>, arena: &'a Arena) -> Self {
        Self::new(ArenaVec::from_iter_in(fields, arena).into_bump_slice())
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Listed(fields) => fields.len(),
            Form::Spans(layout, _) => layout.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn position(self, key: &Key) -> Option<usize> {
        match self.0 {
            Form::Listed(fields) => fields.iter().rposition(|field| field.key == key),
            Form::Spans(layout, _) => layout.position(key),
        }
    }

    #[inline(always)]
    pub fn field(self, index: usize) -> Field<'a> {
        match self.0 {
            Form::Listed(fields) => fields[index],
            Form::Spans(layout, row) => layout.field(index, row),
        }
    }

    #[inline(always)]
    pub fn get(self, key: &Key) -> Option<Value<'a>> {
        match self.0 {
            Form::Listed(fields) => fields.iter().rfind(|field| field.key == key).map(|field| field.value),
            Form::Spans(layout, row) => layout.position(key).map(|index| layout.field(index, row).value),
        }
    }

    /// The record under `key`.
    #[inline(always)]
    pub fn get_record(self, key: &Key, arena: &'a Arena) -> Option<Self> {
        let index = self.position(key)?;
        match self.0 {
            Form::Spans(layout, row) if let Some(nested) = layout.nested(index) => {
                Some(Self::from_row(nested, row))
            }
            _ => self.open_field(index, arena),
        }
    }

    fn open_field(self, index: usize, arena: &'a Arena) -> Option<Self> {
        self.field(index).value.to_record(arena)
    }

    /// How the value under these nested keys is spelled. `None` if it is missing or no longer part of the input.
    #[inline(always)]
    pub(crate) fn spelling<'k>(
        self,
        mut keys: impl Iterator<Item = &'k Key<'static>>,
    ) -> Option<Spelling<'a>> {
        let Form::Spans(mut layout, row) = self.0 else { return None };
        let mut index = layout.position(keys.next()?)?;
        for key in keys {
            layout = layout.nested(index)?;
            index = layout.position(key)?;
        }
        layout.spelling(index, row)
    }

    /// Looks up a name that is known only at run time.
    pub fn get_named(self, name: &str) -> Option<Value<'a>> {
        self.get(&Key { name: name.into(), quoted: "".into(), tag: tag(name) })
    }

    #[inline]
    pub fn fields(self) -> impl ExactSizeIterator<Item = Field<'a>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(move |index| self.field(index))
    }

    /// Like going through [`Self::fields`], but it looks at the record's form only once.
    #[inline(always)]
    pub fn for_each_field(self, mut visit: impl FnMut(Field<'a>)) {
        match self.0 {
            Form::Listed(fields) => fields.iter().for_each(
                #[inline(always)]
                |field| visit(*field),
            ),
            Form::Spans(layout, row) => (0..layout.len()).for_each(
                #[inline(always)]
                |index| visit(layout.field(index, row)),
            ),
        }
    }

    /// A copy of the fields to edit, with room for `spare` more.
    #[inline]
    pub fn to_vec(self, spare: usize, arena: &'a Arena) -> ArenaVec<'a, Field<'a>> {
        let mut copy = ArenaVec::with_capacity_in(self.len() + spare, arena);
        match self.0 {
            Form::Listed(fields) => copy.extend_from_slice_copy(fields),
            Form::Spans(..) => self.for_each_field(|field| copy.push(field)),
        }
        copy
    }

    /// The record with each key once, in the place where it first stood and with its last value.
    pub fn without_repeats(self, arena: &'a Arena) -> Self {
        if self.is_plainly_distinct() {
            return self;
        }
        let mut fields = self.to_vec(0, arena);
        let mut order = ArenaVec::from_iter_in(0..fields.len(), arena);
        order.sort_unstable_by_key(|&index| (fields[index].key.tag, fields[index].key.name(), index));
        let repeated = arena.alloc_slice_fill_copy(fields.len(), false);
        for run in order.chunk_by(|&left, &right| self.field(left).key == self.field(right).key) {
            fields[run[0]].value = fields[run[run.len() - 1]].value;
            run[1..].iter().for_each(|&index| repeated[index] = true);
        }
        let mut repeated = repeated.iter();
        fields.retain(|_| repeated.next() == Some(&false));
        Self::new(fields.into_bump_slice())
    }

    /// The fields, if they are in memory.
    #[inline(always)]
    pub(crate) fn listed(self) -> Option<&'a [Field<'a>]> {
        if let Form::Listed(fields) = self.0 { Some(fields) } else { None }
    }

    /// Whether the record is small and no key repeats. Keys are compared only where their hashes meet.
    fn is_plainly_distinct(self) -> bool {
        let Some(fields) = self.listed() else { return false };
        let mut seen = [0_u64; 4];
        fields.len() <= 64
            && fields.iter().enumerate().all(|(index, field)| {
                let hash = field.key.fingerprint() >> 56;
                let (word, bit) = (&mut seen[hash as usize / 64], 1 << (hash % 64));
                let is_new = *word & bit == 0;
                *word |= bit;
                is_new || fields[..index].iter().all(|earlier| earlier.key != field.key)
            })
    }

    /// The record's own text, if it was read from JSON with no white space between tokens.
    #[inline]
    pub fn compact_json(self) -> Option<&'a str> {
        match self.0 {
            Form::Listed(_) => None,
            Form::Spans(layout, row) => layout.compact_json(row),
        }
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&json::to_string(Value::Record(*self)))
    }
}
