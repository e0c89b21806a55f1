//! An event's shape: its keys, with the kind of each value in the value's place.
//!
//! It is a JSON object such as `{"id":{"port":"i"},"x":null}`, followed by the event's schema. Each string
//! in it is a hole. A hole's value is in the column of its dotted name and kind, unless the file has no
//! such column or an earlier hole has taken it. Then it is next in `#rest`.

use foldhash::HashSet;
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
        let (text, arena) = (std::str::from_utf8(text)?, Arena::new());
        let (record, length) =
            json::read_object(text, &Fields::All, &arena).map_err(|invalid| invalid.to_string())?;
        let mut holes = Vec::new();
        let members = members(record, Some(""), &mut holes, &arena)?;
        let mut taken = HashSet::default();
        for hole in &mut holes {
            hole.name.take_if(|name| !taken.insert((name.clone(), hole.kind)));
        }
        Ok(Self { members, holes, schema: text[length..].to_owned() })
    }
}

fn members<'a>(
    record: Record<'a>,
    prefix: Option<&str>,
    holes: &mut Vec<Hole>,
    arena: &'a Arena,
) -> Attempt<Vec<Member>> {
    let member = |field: weir_api::Field<'a>| {
        let own = field.key.name();
        let name = prefix
            .filter(|prefix| prefix.len() + own.len() <= LONGEST_NAME)
            .map(|prefix| [prefix, own].concat());
        let content = match field.value.open(arena) {
            Value::Record(inner) => {
                Content::Record(members(inner, name.map(|name| name + ".").as_deref(), holes, arena)?)
            }
            Value::Text(letter) => {
                holes.push(Hole {
                    kind: Kind::from_letter(letter).ok_or("a kind of value is unknown")?,
                    name,
                });
                Content::Hole(holes.len() - 1)
            }
            _ => Content::Null,
        };
        Ok(Member { key: field.key.to_static(), content })
    };
    record.fields().map(member).collect()
}
