//! An event's shape: its keys, with the kind of each value in the value's place.
//!
//! It is a JSON object such as `{"id":{"port":"i"},"x":null}`, followed by the event's schema. Each string
//! in it is a hole. A hole's value is in the column of its dotted name and kind, unless the file has no
//! such column or an earlier hole has taken it. Then it is next in `#rest`.

use foldhash::{HashSet, HashSetExt};
use weir_api::{Arena, Fields, Key, Record, Value, json};

use crate::Attempt;
use crate::cells::Kind;

/// A longer name gets no column.
const LONGEST_NAME: usize = 256;

pub struct Shape {
    pub members: Vec<Member>,
    /// In the order of the event's text.
    pub holes: Vec<Hole>,
    pub schema: String,
}

pub struct Member {
    pub key: Key<'static>,
    pub content: Content,
}

pub enum Content {
    Null,
    /// Its place among the holes.
    Hole(usize),
    Record(Vec<Member>),
}

pub struct Hole {
    pub kind: Kind,
    /// The name of the column that it may have.
    pub name: Option<String>,
}

impl Shape {
    pub fn parse(text: &[u8]) -> Attempt<Self> {
        Self::of(text, true)
    }

    /// For writing, which needs no members.
    pub fn parse_holes(text: &[u8]) -> Attempt<Self> {
        Self::of(text, false)
    }

    fn of(text: &[u8], with_members: bool) -> Attempt<Self> {
        let (text, arena) = (std::str::from_utf8(text)?, Arena::with_capacity(16 * text.len()));
        let (record, length) =
            json::read_object(text, &Fields::All, &arena).map_err(|invalid| invalid.to_string())?;
        let mut found = Found {
            holes: Vec::with_capacity(record.len()),
            taken: HashSet::with_capacity(record.len()),
            with_members,
        };
        let members = members(record, Some(""), &mut found, &arena)?;
        Ok(Self { members, holes: found.holes, schema: text[length..].to_owned() })
    }
}

struct Found<'a> {
    holes: Vec<Hole>,
    taken: HashSet<(&'a str, Kind)>,
    with_members: bool,
}

fn members<'a>(
    record: Record<'a>,
    prefix: Option<&'a str>,
    found: &mut Found<'a>,
    arena: &'a Arena,
) -> Attempt<Vec<Member>> {
    let join = |start: &str, end: &'a str| {
        if start.is_empty() { end } else { arena.alloc_str(&[start, end].concat()) }
    };
    let mut all = Vec::new();
    for field in record.fields() {
        let own = field.key.name();
        let name =
            prefix.filter(|prefix| prefix.len() + own.len() <= LONGEST_NAME).map(|prefix| join(prefix, own));
        let content = match field.value.open(arena) {
            Value::Record(inner) => {
                Content::Record(members(inner, name.map(|name| join(name, ".")), found, arena)?)
            }
            Value::Text(letter) => {
                let kind = Kind::from_letter(letter).ok_or("a kind of value is unknown")?;
                let name = name.filter(|name| found.taken.insert((name, kind))).map(str::to_owned);
                found.holes.push(Hole { kind, name });
                Content::Hole(found.holes.len() - 1)
            }
            _ => Content::Null,
        };
        all.extend(found.with_members.then(|| Member { key: field.key.to_static(), content }));
    }
    Ok(all)
}
