//! Columns with dotted names as nested records.

use foldhash::HashMap;
use weir_api::{Arena, Field, Fields, Key, Path, Record, Value};

/// Where each of a row's values goes in its record.
#[derive(Default)]
pub struct Nesting(Vec<(Key<'static>, Node)>);

enum Node {
    Column(usize),
    Group(Nesting),
}

impl Nesting {
    /// The names must differ. Beside a column `a`, one named `a.b` keeps its dot.
    pub fn new(names: &[String]) -> Self {
        Self::of(names.iter().map(String::as_str).zip(0..).collect(), 1)
    }

    fn of(columns: Vec<(&str, usize)>, depth: usize) -> Self {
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
        let node = |(name, index, members): (&str, usize, Vec<_>)| {
            let node = if members.is_empty() {
                Node::Column(index)
            } else {
                Node::Group(Self::of(members, depth + 1))
            };
            (Key::new(name), node)
        };
        Self(groups.into_iter().map(node).collect())
    }

    pub fn record<'a>(&'a self, values: &[Value<'a>], needed: &Fields, arena: &'a Arena) -> Record<'a> {
        let field = |(key, node): &'a (Key, Node)| {
            let value = match node {
                Node::Column(index) => values[*index],
                Node::Group(group) => Value::Record(group.record(values, &Fields::All, arena)),
            };
            Field { key, value }
        };
        match needed {
            Fields::All => Record::new(arena.alloc_slice_fill_iter(self.0.iter().map(field))),
            Fields::Only(_) => {
                Record::collect(self.0.iter().filter(|(key, _)| needed.includes(key)).map(field), arena)
            }
        }
    }
}
