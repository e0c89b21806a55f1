//! MaxMind databases. A record is decoded once, and then kept as JSON.

use std::fmt;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use maxminddb::{MaxMindDbError, Reader};
use parking_lot::{Mutex, RwLock};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use weir_api::{
    Arena, Context, Diagnostic, Edition, FieldRef, Librarian, Path, Reference, Result, Source, Value, json,
};

use crate::enrich::{Find, Lookup, pick};
use crate::table::Shaping;

/// How many bytes of records are kept.
const MOST_KEPT: usize = 128 << 20;

pub struct MaxMind {
    source: Arc<dyn Source>,
    select: Option<Vec<FieldRef>>,
    used: OnceLock<Vec<FieldRef>>,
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
        self.used.get_or_init(|| fields.into_iter().map(FieldRef::unwatched).collect());
    }
}

/// A value of the database, as JSON.
struct Printed(String);

impl<'de> Deserialize<'de> for Printed {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let mut out = Vec::with_capacity(2048);
        value.deserialize_any(Printer(&mut out))?;
        String::from_utf8(out).map(Self).map_err(Error::custom)
    }
}

struct Printer<'o>(&'o mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Printer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl Printer<'_> {
    fn print<E>(self, value: Value) -> Result<(), E> {
        json::write(value, self.0);
        Ok(())
    }

    fn close<E>(self, bracket: u8) -> Result<(), E> {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
        Ok(())
    }
}

impl<'de> Visitor<'de> for Printer<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.print(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.print(Value::Int(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        match value.try_into() {
            Ok(small) => self.visit_i64(small),
            Err(_) => self.visit_u128(value.into()),
        }
    }

    fn visit_u128<E>(self, value: u128) -> Result<(), E> {
        self.print(Value::Number(&value.to_string()))
    }

    /// With the digits that it has as a short float.
    fn visit_f32<E: Error>(self, value: f32) -> Result<(), E> {
        self.visit_f64(value.to_string().parse().unwrap_or(f64::NAN))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.print(if value.is_finite() { Value::Float(value) } else { Value::Null })
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.print(Value::Text(value))
    }

    fn visit_bytes<E>(self, value: &[u8]) -> Result<(), E> {
        self.print(Value::Bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while list.next_element_seed(Printer(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = map.next_key()? {
            json::write_string(key, self.0);
            self.0.push(b':');
            map.next_value_seed(Printer(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}')
    }
}
