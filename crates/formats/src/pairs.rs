//! Building records from names and values, and taking them apart again for writing.

use foldhash::HashMap;
use weir_api::{Arena, ArenaVec, Field, Key, Options, Record, Value};

use crate::cells;

/// How the values of a format without types are read.
#[derive(Clone, Copy, Default, Options)]
pub struct Typing {
    /// Keeps every value as text. Otherwise one that is plainly a number becomes a number.
    raw: bool,
}

impl Typing {
    #[inline]
    pub fn value(self, text: &str) -> Value<'_> {
        if self.raw { Value::Text(text) } else { Value::untyped(text) }
    }
}

/// The fields that a format always has, with room for `spare` more.
#[inline]
pub fn fixed<'a, const N: usize>(
    keys: &'a [Key<'a>; N],
    values: [Value<'a>; N],
    spare: usize,
    arena: &'a Arena,
) -> ArenaVec<'a, Field<'a>> {
    let mut fields = ArenaVec::with_capacity_in(N + spare, arena);
    fields.extend_from_slice_copy(&std::array::from_fn::<_, N, _>(|at| Field {
        key: &keys[at],
        value: values[at],
    }));
    fields
}

/// A record whose names come from the input. A name that repeats gets the list of its values.
pub struct Pairs<'a> {
    fields: ArenaVec<'a, Field<'a>>,
    /// One bit for each hash of a name so far.
    seen: [u64; 8],
    may_repeat: bool,
}

impl<'a> Pairs<'a> {
    /// Beyond this many fields, repeats are looked for once at the end.
    const FEW: usize = 128;

    #[inline]
    pub fn new(expected: usize, arena: &'a Arena) -> Self {
        Self { fields: ArenaVec::with_capacity_in(expected, arena), seen: [0; 8], may_repeat: false }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    #[inline]
    pub fn push(&mut self, name: &'a str, value: Value<'a>) {
        let field = Field::named(name, value, self.fields.bump());
        let hash = field.key.fingerprint();
        let (word, bit) = (&mut self.seen[(hash >> 61) as usize], 1 << (hash >> 55 & 63));
        if *word & bit != 0 && !self.may_repeat {
            self.may_repeat =
                self.fields.len() > Self::FEW || self.fields.iter().any(|known| known.key == field.key);
        }
        *word |= bit;
        self.fields.push(field);
    }

    #[inline]
    pub fn finish(self) -> Record<'a> {
        let arena = self.fields.bump();
        let fields = self.fields.into_bump_slice();
        if self.may_repeat { gather(fields, arena) } else { Record::new(fields) }
    }
}

fn gather<'a>(fields: &[Field<'a>], arena: &'a Arena) -> Record<'a> {
    let (mut places, mut groups) = (HashMap::default(), ArenaVec::new_in(arena));
    for field in fields {
        let place = *places.entry(field.key.name()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((field.key, ArenaVec::new_in(arena)));
        }
        groups[place].1.push(field.value);
    }
    let field = |(key, values): (_, ArenaVec<'a, _>)| match values.into_bump_slice() {
        [only] => Field { key, value: *only },
        several => Field { key, value: Value::List(several) },
    };
    Record::collect(groups.into_iter().map(field), arena)
}

/// The values of a record that are not records with fields, each under its dotted name.
#[derive(Default)]
pub struct Leaves<'a> {
    prefix: Vec<u8>,
    /// Each is followed by [`cells::END`].
    pub names: Vec<u8>,
    /// Opened.
    pub values: Vec<Value<'a>>,
}

impl<'a> Leaves<'a> {
    pub fn of(&mut self, record: Record<'a>, arena: &'a Arena) -> &mut Self {
        self.names.clear();
        self.values.clear();
        self.add(record, arena)
    }

    pub fn add(&mut self, record: Record<'a>, arena: &'a Arena) -> &mut Self {
        let Self { prefix, names, values } = self;
        cells::flatten(record, prefix, names, arena, &mut |value| values.push(value.open(arena)));
        self
    }

    /// Each name with its value, and once for each item of a list, which is how [`Pairs`] reads one.
    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], Value<'a>)> + Clone {
        let named = self.names.split(|&byte| byte == cells::END).zip(&self.values);
        named.flat_map(|(name, value)| items(value).iter().map(move |item| (name, *item)))
    }
}

/// The items of an opened list that has any, or else the value itself.
pub fn items<'v, 'a>(value: &'v Value<'a>) -> &'v [Value<'a>] {
    match value {
        Value::List(items) if !items.is_empty() => items,
        single => std::slice::from_ref(single),
    }
}

/// The text that stands for a value where null has no spelling.
pub fn text_or_empty<'a>(value: Value<'a>, arena: &'a Arena) -> &'a str {
    if value.is_null() { "" } else { value.display(arena) }
}

/// Writes a name with `_` for each byte that is not allowed in it.
pub fn write_name(name: &[u8], is_allowed: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    out.extend(name.iter().map(|&byte| if is_allowed(byte) { byte } else { b'_' }));
    out.extend(name.is_empty().then_some(b'_'));
}
