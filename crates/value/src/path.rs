//! Field paths. Where the nested `a.b` does not exist, a key spelled `"a.b"` stands in for it.

use std::fmt;

use crate::{Arena, Field, Key, Record, Spelling, Value};

#[derive(Clone, Debug)]
pub struct Path {
    /// `spellings[i][n]` is the key that joins segments `i..=i + n` with dots.
    spellings: Box<[Box<[Key<'static>]>]>,
}

/// What becomes of a field that a path has found.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Replace(Value<'a>),
    Remove,
    Rename(&'a Path),
}

impl Path {
    /// The most segments that a path may have.
    pub const MAX_SEGMENTS: usize = 32;

    /// # Panics
    /// If there are no segments.
    pub fn new(segments: &[impl AsRef<str>]) -> Self {
        assert!(!segments.is_empty(), "a path has at least one segment");
        let names: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let from = |start| (start..names.len()).map(|end| Key::new(&names[start..=end].join("."))).collect();
        Self { spellings: (0..names.len()).map(from).collect() }
    }

    pub fn segments(&self) -> impl ExactSizeIterator<Item = &Key<'static>> + DoubleEndedIterator {
        self.spellings.iter().map(|keys| &keys[0])
    }

    /// The top-level keys under which the field may be found.
    pub fn roots(&self) -> &[Key<'static>] {
        &self.spellings[0]
    }

    /// The whole path as one dotted key.
    pub fn dotted(&self) -> &Key<'static> {
        &self.spellings[0][self.spellings.len() - 1]
    }

    #[inline(always)]
    pub fn get<'a>(&self, record: Record<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        match &*self.spellings {
            [only] => record.get(&only[0]),
            [first, second] => {
                match record.get_record(&first[0], arena).and_then(|inner| inner.get(&second[0])) {
                    None => record.get(&first[1]),
                    found => found,
                }
            }
            _ => self.get_from(0, record, arena),
        }
    }

    /// A shortcut for the commonest case. Where it gives `None`, ask [`Self::get`].
    #[inline(always)]
    pub fn spelling<'a>(&self, record: Record<'a>) -> Option<Spelling<'a>> {
        record.spelling(self.segments())
    }

    fn get_from<'a>(&self, depth: usize, record: Record<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        let (whole, prefixes) = self.spellings[depth].split_last()?;
        for (skipped, key) in prefixes.iter().enumerate() {
            if let Some(inner) = record.get_record(key, arena)
                && let Some(found) = self.get_from(depth + skipped + 1, inner, arena)
            {
                return Some(found);
            }
        }
        record.get(whole)
    }

    /// Replaces the field where it stands, or adds it last. A value that is in the way of nesting is
    /// kept, and the rest of the path becomes a dotted key beside it.
    pub fn set<'a>(&'a self, record: Record<'a>, value: Value<'a>, arena: &'a Arena) -> Record<'a> {
        self.edit(0, record, Edit::Replace(value), arena).unwrap_or_else(|| self.add(0, record, value, arena))
    }

    /// `None` if the field does not exist.
    pub fn remove<'a>(&'a self, record: Record<'a>, arena: &'a Arena) -> Option<Record<'a>> {
        self.edit(0, record, Edit::Remove, arena)
    }

    /// Gives the field the name `new` without moving it, if both paths lead into the same record.
    pub fn rename_in_place<'a>(
        &'a self,
        record: Record<'a>,
        new: &'a Self,
        arena: &'a Arena,
    ) -> Option<Record<'a>> {
        self.edit(0, record, Edit::Rename(new), arena)
    }

    fn edit<'a>(
        &'a self,
        depth: usize,
        record: Record<'a>,
        edit: Edit<'a>,
        arena: &'a Arena,
    ) -> Option<Record<'a>> {
        let (whole, prefixes) = self.spellings[depth].split_last()?;
        for (skipped, key) in prefixes.iter().enumerate() {
            if let Some(inner) = record.get_record(key, arena)
                && let Some(inner) = self.edit(depth + skipped + 1, inner, edit, arena)
            {
                return Some(replace(record, key, Value::Record(inner), arena));
            }
        }
        let index = record.position(whole)?;
        let key = match edit {
            Edit::Replace(value) => return Some(replace(record, whole, value, arena)),
            Edit::Remove => None,
            Edit::Rename(new) => {
                let parents = self.spellings.len() - 1;
                let same = |count| self.segments().take(count).eq(new.segments().take(count));
                let siblings = new.spellings.len() == parents + 1 && same(parents);
                let in_reach = siblings || (new.spellings.len() == depth + 1 && same(depth));
                Some(new.spellings.get(depth)?.last().filter(|_| in_reach)?)
            }
        };
        let mut fields = record.to_vec(0, arena);
        if let Some(key) = key {
            fields[index].key = key;
        }
        fields.retain(|field| field.key != whole);
        Some(Record::new(fields.into_bump_slice()))
    }

    fn add<'a>(&'a self, depth: usize, record: Record<'a>, value: Value<'a>, arena: &'a Arena) -> Record<'a> {
        let keys = &self.spellings[depth];
        let nested = |inner| Value::Record(self.add(depth + 1, inner, value, arena));
        let field = match keys.len() {
            1 => Field { key: &keys[0], value },
            count => match record.get(&keys[0]).map(|value| value.open(arena)) {
                None => Field { key: &keys[0], value: nested(Record::EMPTY) },
                Some(Value::Null) => return replace(record, &keys[0], nested(Record::EMPTY), arena),
                Some(Value::Record(inner)) => return replace(record, &keys[0], nested(inner), arena),
                Some(_) => Field { key: &keys[count - 1], value },
            },
        };
        let mut fields = record.to_vec(1, arena);
        fields.push(field);
        Record::new(fields.into_bump_slice())
    }
}

/// Sets every field named `key`, so that no repeat of it keeps the old value.
fn replace<'a>(record: Record<'a>, key: &Key, value: Value<'a>, arena: &'a Arena) -> Record<'a> {
    let mut fields = record.to_vec(0, arena);
    fields.iter_mut().filter(|field| field.key == key).for_each(|field| field.value = value);
    Record::new(fields.into_bump_slice())
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.dotted().name())
    }
}
