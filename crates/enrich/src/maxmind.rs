//! MaxMind databases. A record is decoded once, and then kept as JSON.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use maxminddb::{MaxMindDbError, Reader};
use parking_lot::{Mutex, RwLock};
use weir_api::{
    Arena, Context, Diagnostic, Edition, FieldRef, Librarian, Path, Reference, Result, Source, Value, json,
};

use crate::enrich::{Find, Lookup, pick};
use crate::maxmind_json::{self, Wanted};
use crate::table::Shaping;

/// How many bytes of records are kept.
const MOST_KEPT: usize = 128 << 20;

pub struct MaxMind {
    source: Arc<dyn Source>,
    select: Option<Vec<FieldRef>>,
    used: OnceLock<Vec<FieldRef>>,
    wanted: OnceLock<Option<Arc<Wanted>>>,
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
        Self {
            source,
            select,
            used: OnceLock::new(),
            wanted: OnceLock::new(),
            edition: Mutex::default(),
            database: RwLock::default(),
        }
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
        let wanted = self.wanted.get_or_init(|| Wanted::of(self.select.as_ref().or(self.used.get())?).into());
        let Some(mut text) = maxmind_json::print(&found, wanted.clone())? else { return Ok(None) };
        for fields in self.select.iter().chain(self.used.get()) {
            let picked = Value::Json(&text).to_record(arena).map(|record| pick(record, fields, arena));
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
