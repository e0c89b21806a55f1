//! Finding the field that a rule means, in raw and in normalised events.

use std::sync::LazyLock;

use foldhash::HashMap;
use weir_api::{Arena, ArenaVec, Key, Path, Record, Value};

use crate::pattern::fold;

/// Each line has names that rules use, and then where else events have that field.
const SYNONYMS: &str = include_str!("synonyms.txt");

/// Where the fields of a Windows event may be.
const WINDOWS: [&str; 3] = ["EventData", "System", "winlog.event_data"];

/// Where `normalize` keeps the original event, by the field that marks its result.
static ORIGINALS: LazyLock<[(Key, Vec<Path>); 2]> = LazyLock::new(|| {
    let paths = |names: &str| names.split(' ').flat_map(path).collect();
    [
        (Key::new("ecs"), paths("zeek suricata azure aws.vpcflow aws.cloudtrail syslog cef access packet")),
        (Key::new("class_uid"), paths("unmapped")),
    ]
});

pub type FieldId = usize;
/// All values of the event, for keywords.
pub const EVERYTHING: FieldId = 0;

fn path(name: &str) -> Option<Path> {
    let segments = Vec::from_iter(name.split('.'));
    (segments.len() <= Path::MAX_SEGMENTS).then(|| Path::new(&segments))
}

/// The user's names for fields.
pub type Mapping = HashMap<String, Vec<String>>;

/// The fields that rules use, each with the places that are tried in turn.
pub struct Names {
    mapping: Mapping,
    ids: HashMap<String, FieldId>,
    places: Vec<Vec<Path>>,
}

impl Names {
    pub fn new(mapping: Mapping) -> Self {
        Self { mapping, ids: HashMap::default(), places: vec![Vec::new()] }
    }

    pub fn id(&mut self, name: &str) -> Result<FieldId, String> {
        if let Some(id) = self.ids.get(name) {
            return Ok(*id);
        }
        let own = name.replace("\\[", "[").replace("\\]", "]");
        let lines = SYNONYMS.lines().filter_map(|line| line.split_once(": "));
        let synonyms = lines
            .filter(|(names, _)| names.split(' ').any(|known| known == own))
            .flat_map(|(_, places)| places.split(' '));
        let mapped = self.mapping.get(&own).into_iter().flatten().map(String::as_str);
        let names = Vec::from_iter([&*own].into_iter().chain(synonyms.filter(|place| *place != own)));
        let of_windows = names
            .iter()
            .filter(|name| name.starts_with(char::is_uppercase))
            .flat_map(|name| WINDOWS.map(|part| format!("{part}.{name}")));
        let places = mapped
            .chain(names.iter().copied())
            .map(path)
            .chain(of_windows.map(|place| path(&place)))
            .collect::<Option<_>>();
        self.places.push(places.ok_or("a field's name has too many parts")?);
        Ok(*self.ids.entry(name.to_owned()).or_insert(self.places.len() - 1))
    }
}

/// A single value.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    pub value: Value<'a>,
    pub text: &'a str,
    pub folded: &'a str,
}

impl Leaf<'_> {
    #[inline]
    pub fn spelled(&self, is_cased: bool) -> &str {
        if is_cased { self.text } else { self.folded }
    }
}

/// One event after another, with each field worked out at most once.
pub struct View<'a, 'n> {
    names: &'n Names,
    arena: &'a Arena,
    record: Record<'a>,
    original: Option<Record<'a>>,
    /// Counts the events.
    turn: u32,
    known: Vec<(u32, &'a [Leaf<'a>])>,
}

impl<'a, 'n> View<'a, 'n> {
    pub fn new(names: &'n Names, arena: &'a Arena) -> Self {
        Self {
            names,
            arena,
            record: Record::EMPTY,
            original: None,
            turn: 0,
            known: vec![(0, &[]); names.places.len()],
        }
    }

    #[inline]
    pub fn show(&mut self, record: Record<'a>) {
        let places = ORIGINALS
            .iter()
            .filter(|(mark, _)| record.position(mark).is_some())
            .flat_map(|(_, places)| places);
        self.original =
            places.filter_map(|place| place.get(record, self.arena)?.to_record(self.arena)).next();
        (self.record, self.turn) = (record, self.turn + 1);
    }

    /// A record is passed over for a single value in a later place, and so is null.
    pub fn value(&self, field: FieldId) -> Option<Value<'a>> {
        let mut passed_over = None;
        for record in self.original.into_iter().chain([self.record]) {
            for place in &self.names.places[field] {
                match self.at(place, record).map(|value| value.open(self.arena)) {
                    Some(value @ (Value::Null | Value::Record(_))) => {
                        passed_over = passed_over.or(Some(value))
                    }
                    Some(value) => return Some(value),
                    None => {}
                }
            }
        }
        passed_over
    }

    pub fn is_record(&self, field: FieldId) -> bool {
        matches!(self.value(field), Some(Value::Record(_)))
    }

    /// Where a path meets a list, it goes on in each item.
    #[inline]
    fn at(&self, place: &Path, record: Record<'a>) -> Option<Value<'a>> {
        place.get(record, self.arena).or_else(|| {
            let mut keys = place.segments();
            let first = record.get(keys.next().filter(|_| keys.len() > 0)?)?;
            keys.try_fold(first, |value, key| self.member(value, key))
        })
    }

    fn member(&self, value: Value<'a>, key: &Key) -> Option<Value<'a>> {
        match value.open(self.arena) {
            Value::Record(record) => record.get(key),
            Value::List(items) => {
                let members = ArenaVec::from_iter_in(
                    items.iter().filter_map(|item| self.member(*item, key)),
                    self.arena,
                );
                (!members.is_empty()).then(|| Value::List(members.into_bump_slice()))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn leaves(&mut self, field: FieldId) -> &'a [Leaf<'a>] {
        if self.known[field].0 != self.turn {
            let value =
                if field == EVERYTHING { Some(Value::Record(self.record)) } else { self.value(field) };
            let leaves = match value {
                None | Some(Value::Null) => &[][..],
                Some(value @ (Value::List(_) | Value::Record(_))) => {
                    let mut leaves = ArenaVec::new_in(self.arena);
                    self.gather(value, field == EVERYTHING, &mut leaves);
                    leaves.into_bump_slice()
                }
                Some(value) => std::slice::from_ref(self.arena.alloc(self.leaf(value))),
            };
            self.known[field] = (self.turn, leaves);
        }
        self.known[field].1
    }

    fn gather(&self, value: Value<'a>, enters_records: bool, leaves: &mut ArenaVec<'a, Leaf<'a>>) {
        match value.open(self.arena) {
            Value::List(items) => items.iter().for_each(|item| self.gather(*item, enters_records, leaves)),
            Value::Record(record) if enters_records => {
                record.for_each_field(|field| self.gather(field.value, true, leaves))
            }
            Value::Null | Value::Record(_) => {}
            value => leaves.push(self.leaf(value)),
        }
    }

    /// A number has its plainest spelling.
    #[inline]
    fn leaf(&self, value: Value<'a>) -> Leaf<'a> {
        let text = match value {
            Value::Text(text) => text,
            Value::Number(digits) if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits,
            other => {
                let number =
                    other.to_number().map(|number| number.to_int().map_or(number, weir_api::Number::Int));
                number.and_then(|number| number.to_value(self.arena)).unwrap_or(other).display(self.arena)
            }
        };
        Leaf { value, text, folded: fold(text, self.arena) }
    }
}
