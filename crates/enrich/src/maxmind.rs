//! MaxMind databases. A record is decoded once, and then kept as JSON.

use std::fmt;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use maxminddb::{MaxMindDbError, Reader};
use parking_lot::{Mutex, RwLock};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use weir_api::{
    Arena, Context, Diagnostic, Edition, Librarian, Path, Reference, Result, Source, Value, json,
};

use crate::enrich::{Find, Lookup, pick};
use crate::table::Shaping;

/// How many bytes of records are kept.
const MOST_KEPT: usize = 128 << 20;

pub struct MaxMind {
    source: Arc<dyn Source>,
    select: Option<Vec<Path>>,
    used: OnceLock<Vec<Path>>,
    edition: Mutex<Edition>,
    database: RwLock<Option<Arc<Database>>>,
}

struct Database {
    reader: Reader<Vec<u8>>,
    /// By their place in the file, with their size in all.
    records: RwLock<(HashMap<usize, Box<str>>, usize)>,
}

impl MaxMind {
    pub fn new(source: Arc<dyn Source>, Shaping { select, .. }: Shaping) -> Self {
        Self { source, select, used: OnceLock::new(), edition: Mutex::default(), database: RwLock::default() }
    }

    fn find<'a>(
        &self,
        database: &Database,
        key: Value<'a>,
        arena: &'a Arena,
    ) -> Result<Option<&'a str>, MaxMindDbError> {
        let Database { reader, records } = database;
        let address = key.to_ip().filter(|address| address.is_ipv4() || reader.metadata().ip_version == 6);
        let Some(found) = address.map(|address| reader.lookup(address)).transpose()? else { return Ok(None) };
        let Some(place) = found.offset() else { return Ok(None) };
        if let Some(record) = records.read().0.get(&place) {
            return Ok(Some(arena.alloc_str(record)));
        }
        let Some(Printed(mut text)) = found.decode()? else { return Ok(None) };
        for fields in self.select.iter().chain(self.used.get()) {
            let scratch = Arena::new();
            let picked = Value::Json(&text).to_record(&scratch).map(|record| pick(record, fields, &scratch));
            text = picked.map(|record| json::to_string(Value::Record(record))).unwrap_or(text);
        }
        let (record, (records, size)) = (&*arena.alloc_str(&text), &mut *records.write());
        if *size > MOST_KEPT {
            (*records, *size) = Default::default();
        }
        *size += text.len() + 64;
        records.insert(place, text.into());
        Ok(Some(record))
    }
}

impl Reference for MaxMind {
    fn update(&self, _: &dyn Librarian) -> Result<()> {
        let Some(files) = self.source.files().transpose()? else { return Ok(()) };
        let open = || {
            let path = &files.paths[0];
            let unreadable =
                |error| Diagnostic::error(format!("{} is no MaxMind database: {error}", path.display()));
            Reader::open_readfile(path).map_err(unreadable)
        };
        if let Some(reader) = self.edition.lock().renew(&files, open)? {
            let _old =
                self.database.write().replace(Arc::new(Database { reader, records: RwLock::default() }));
        }
        Ok(())
    }
}

impl Lookup for MaxMind {
    fn with<'a>(&self, cx: &'a Context, work: &mut dyn FnMut(Find<'_, 'a>)) -> Result<()> {
        let database =
            self.database.read().clone().ok_or_else(|| Diagnostic::error("the database is not open"))?;
        work(&mut |key| {
            self.find(&database, key, &cx.arena).map_err(|error| format!("the database is damaged: {error}"))
        });
        Ok(())
    }

    fn narrow(&self, fields: Vec<Path>) {
        self.used.get_or_init(|| fields);
    }
}

/// A value of the database, as JSON.
struct Printed(String);

impl<'de> Deserialize<'de> for Printed {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Printer).map(Self)
    }
}

struct Printer;

macro_rules! visit {
    ($($method:ident: $type:ty => $print:expr;)*) => {$(
        fn $method<E>(self, value: $type) -> Result<String, E> {
            let print: fn($type) -> String = $print;
            Ok(print(value))
        }
    )*};
}

fn float(value: f64) -> String {
    json::to_string(if value.is_finite() { Value::Float(value) } else { Value::Null })
}

impl<'de> Visitor<'de> for Printer {
    type Value = String;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    visit! {
        visit_bool: bool => |value| value.to_string();
        visit_i64: i64 => |value| value.to_string();
        visit_u64: u64 => |value| value.to_string();
        visit_u128: u128 => |value| value.to_string();
        visit_f32: f32 => |value| float(value.to_string().parse().unwrap_or(f64::NAN));
        visit_f64: f64 => float;
        visit_str: &str => |value| json::to_string(Value::Text(value));
        visit_bytes: &[u8] => |value| json::to_string(Value::Bytes(value));
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<String, A::Error> {
        let items =
            std::iter::from_fn(|| list.next_element().transpose()).map(|item| item.map(|Printed(text)| text));
        Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
        let print =
            |(key, Printed(value)): (&str, _)| format!("{}:{value}", json::to_string(Value::Text(key)));
        let fields = std::iter::from_fn(|| map.next_entry().transpose()).map(|field| field.map(print));
        Ok(format!("{{{}}}", fields.collect::<Result<Vec<_>, _>>()?.join(",")))
    }
}
