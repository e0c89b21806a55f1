//! Columns with dotted names as nested records.

use foldhash::HashMap;
use weir_api::{Arena, Field, Fields, Key, Path, Record, Value};

/// Where each of a row's values goes in its record.
///
/// A reader fills one run of fields in place: the record's own, then those of each group inside it in turn.
#[derive(Default)]
pub struct Nesting {
    keys: Vec<Key<'static>>,
    /// Each column's field.
    places: Vec<usize>,
    top: Group,
}

#[derive(Default)]
struct Group {
    /// How many fields are its own.
    width: usize,
    /// Those of them that are records, by their index.
    inner: Vec<(usize, Group)>,
}

impl Nesting {
    /// The names must differ. Beside a column `a`, one named `a.b` keeps its dot.
    pub fn new(names: &[String]) -> Self {
        let mut nesting = Self { places: vec![0; names.len()], ..Self::default() };
        nesting.top = nesting.add(names.iter().map(String::as_str).zip(0..).collect(), 1);
        nesting
    }

    fn add(&mut self, columns: Vec<(&str, usize)>, depth: usize) -> Group {
        let whole: foldhash::HashSet<&str> = columns.iter().map(|(name, _)| *name).collect();
        let (mut places, mut groups) = (HashMap::default(), Vec::new());
        for (name, index) in columns {
            let nests = |(outer, inner): &(&str, &str)| {
                depth < Path::MAX_SEGMENTS && !outer.is_empty() && !inner.is_empty() && !whole.contains(outer)
            };
            match name.split_once('.').filter(nests) {
                Some((outer, inner)) => {
                    let place = *places.entry(outer).or_insert(groups.len());
                    groups.extend((place == groups.len()).then(|| (outer, index, Vec::new())));
                    groups[place].2.push((inner, index));
                }
                None => groups.push((name, index, Vec::new())),
            }
        }
        let (start, mut group) = (self.keys.len(), Group { width: groups.len(), inner: Vec::new() });
        self.keys.extend(groups.iter().map(|(name, ..)| Key::new(name)));
        for (place, (_, column, members)) in groups.into_iter().enumerate() {
            match members.is_empty() {
                true => self.places[column] = start + place,
                false => group.inner.push((place, self.add(members, depth + 1))),
            }
        }
        group
    }

    /// The fields to fill, all null.
    #[inline]
    pub fn blank<'a>(&'a self, arena: &'a Arena) -> &'a mut [Field<'a>] {
        arena.alloc_slice_fill_with(self.keys.len(), |at| Field { key: &self.keys[at], value: Value::Null })
    }

    /// Where in those each column is.
    #[inline]
    pub fn places(&self) -> &[usize] {
        &self.places
    }

    #[inline]
    pub fn record<'a>(
        &self,
        mut filled: &'a mut [Field<'a>],
        needed: &Fields,
        arena: &'a Arena,
    ) -> Record<'a> {
        let whole = self.top.take(&mut filled);
        match needed {
            Fields::All => Record::new(whole),
            Fields::Only(_) => {
                Record::collect(whole.iter().copied().filter(|field| needed.includes(field.key)), arena)
            }
        }
    }
}

impl Group {
    fn take<'a>(&self, rest: &mut &'a mut [Field<'a>]) -> &'a [Field<'a>] {
        let own = rest.split_off_mut(..self.width).expect("they are the fields of this nesting");
        for (place, group) in &self.inner {
            own[*place].value = Value::Record(Record::new(group.take(rest)));
        }
        own
    }
}
