//! What reading a stream and reading a list share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use weir_api::{Consuming, Diagnostic, Fault, Inlet, Options, Result, Source, SourceFacts};
use weir_net::Reaching;
use weir_net::fault::Direction;
use weir_net::location::Location;

use super::list::ListReader;
use super::stream::StreamReader;
use super::{Database, Line, either};
use crate::pace::Appetite;

/// Reads a Redis stream in a consumer group, or takes from the left end of a list.
///
/// A stream's entry is acknowledged once its events are safe. Until then a list's items are kept in lists of their
/// own, named `LIST:weir:…`. What a reader held when it was killed goes to the next one.
///
/// Each item is a whole input, JSON unless a format is given. So is an entry's field `data`, if it has no other.
/// Any other entry is a record of texts. `--meta` gives `key`, and an entry's `id`.
#[derive(Options)]
pub struct FromRedis {
    /// `redis://USER:PASSWORD@HOST:PORT/DATABASE`, or `rediss://` for TLS.
    #[option(positional)]
    url: Location,
    /// The stream's key.
    stream: Option<String>,
    /// The list's key.
    list: Option<String>,
    /// The stream's consumer group, whose readers share its entries. By default each pipeline has its own. A new
    /// group begins at the oldest entry.
    group: Option<String>,
    /// Reads only this field of each entry that has it.
    field: Option<String>,
    /// How long after weir is killed what it held is given to another reader.
    #[option(default = "1min")]
    visibility: Duration,
    #[option(flatten)]
    consuming: Consuming,
    #[option(flatten)]
    reaching: Reaching,
}

/// It outlasts connections.
pub struct Reader {
    database: Database,
    pub key: String,
    pub visibility: Duration,
    pub consuming: Consuming,
    /// No other reader has it.
    pub name: String,
    /// How many times it has taken from a list.
    pub takes: AtomicU64,
    pub appetite: Appetite,
    /// Settling does not wait for a read that blocks.
    reading: Line,
    settling: Line,
}

struct Subscription {
    reader: Arc<Reader>,
    is_stream: bool,
    group: Option<String>,
    field: Option<String>,
    location: String,
}

impl FromRedis {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let (key, is_stream) = either(self.stream, self.list)?;
        if !is_stream && (self.group.is_some() || self.field.is_some()) {
            return Err(Diagnostic::error("`--group` and `--field` are for a stream"));
        }
        if self.visibility < Duration::from_secs(1) {
            return Err(Diagnostic::error("`--visibility` must be at least 1s"));
        }
        let database = Database::new(&self.url, self.reaching, Direction::Reading)?;
        let words = [&key].into_iter().chain(&self.group);
        let root = format!("redis://{}/{}", database.server.name, database.number);
        let location = words.fold(root, |all, word| format!("{all} {word}"));
        let (takes, appetite, reading, settling) = Default::default();
        let (visibility, consuming, name) =
            (self.visibility, self.consuming, format!("weir:{:016x}", fastrand::u64(..)));
        let reader = Arc::new(Reader {
            database,
            key,
            visibility,
            consuming,
            name,
            takes,
            appetite,
            reading,
            settling,
        });
        Ok(Box::new(Subscription { reader, is_stream, group: self.group, field: self.field, location }))
    }
}

impl Source for Subscription {
    fn facts(&self) -> SourceFacts {
        self.reader.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.location)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        if !self.is_stream {
            return inlet.consume(&self.location, Arc::new(ListReader(self.reader.clone())));
        }
        let group = self.group.clone().unwrap_or_else(|| inlet.subscriber());
        inlet.consume(
            &self.location,
            Arc::new(StreamReader::join(self.reader.clone(), group, self.field.clone())?),
        )
    }
}

impl Reader {
    pub fn read<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Fault> {
        self.database.ask(&self.reading, command)
    }

    pub fn settle(&self, command: &Cmd) -> Result<(), Fault> {
        self.database.ask(&self.settling, command)
    }

    /// In milliseconds.
    pub fn lease(&self) -> u64 {
        self.visibility.as_millis() as u64
    }
}

/// The keys come next, and then the other arguments.
pub fn script(text: &str, keys: usize) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(text).arg(keys);
    command
}
