//! Named objects that can be listed, such as files and blobs. The engine reads and follows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::{Diagnostic, Fault, FromWord, Options, Result, SourceFacts, Stream, Supervisor, Time};

pub struct Object {
    /// Stays the same when it is renamed.
    pub key: Arc<str>,
    pub name: Arc<str>,
    /// The name that it had before it was rotated or compressed, or else its own.
    pub series: Arc<str>,
    /// The user has not named it. It is listed because it may hold the rest of one that they have.
    pub is_extra: bool,
    pub size: u64,
    /// Changes whenever its bytes do.
    pub version: Box<str>,
    pub modified: Time,
}

pub trait Loader: Sync {
    /// The objects, in the order in which they are to be read.
    fn list(&self, run: &Arc<dyn Supervisor>) -> Result<Vec<Object>, Fault>;

    /// The bytes from `offset` to the end as it is now, or `None` if the object is gone. A
    /// [`Fault::Reject`] says that only this object cannot be read.
    fn open(&self, object: &Object, offset: u64, run: &Arc<dyn Supervisor>) -> Result<Option<Stream>, Fault>;

    /// Whether no writer is in the middle of a record.
    fn is_complete(&self, object: &Object) -> bool;

    /// How many objects are worth fetching at once.
    fn in_flight(&self) -> usize;

    /// Whether its objects are cheap to read, and may be renamed, copied and rotated.
    fn is_local(&self) -> bool {
        false
    }

    /// Names an object that an earlier run has read, so that it is listed under whatever name it has now.
    fn remember(&self, _key: &Arc<str>, _series: &Arc<str>) {}
}

#[derive(Options)]
pub struct Follow {
    /// Goes on for ever, and reads what is new or has grown. The same pipeline, run again, goes on where
    /// it stopped.
    #[option(short = 'f')]
    follow: bool,
    /// The pause between two looks for news: 250ms for files and 10s for buckets, by default.
    interval: Option<Duration>,
    /// Where following begins: at the `stored` positions (the default), at the `beginning` of all, or at the
    /// `end` of what is there now.
    start: Option<Start>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
    Stored,
}

impl FromWord for Start {
    const PLACEHOLDER: &'static str = "PLACE";

    fn from_word(word: &str) -> Result<Self, String> {
        match word {
            "beginning" => Ok(Self::Beginning),
            "end" => Ok(Self::End),
            "stored" => Ok(Self::Stored),
            _ => Err("`beginning`, `end` or `stored`".into()),
        }
    }
}

/// How a source is followed.
pub struct Following {
    /// What is followed, spelled the same wherever the pipeline is run.
    pub location: String,
    pub interval: Duration,
    start: Start,
    is_resumed: AtomicBool,
}

impl Following {
    pub const FACTS: SourceFacts = SourceFacts { endless: true, may_trickle: false, replayable: false };

    pub fn new(location: String, interval: Duration, start: Start) -> Self {
        Self { location, interval, start, is_resumed: false.into() }
    }

    pub fn start(&self) -> Start {
        if self.is_resumed.load(Relaxed) { Start::Stored } else { self.start }
    }

    /// Says that an earlier run has begun where the user asked, so this one goes on from there.
    pub fn resume(&self) {
        self.is_resumed.store(true, Relaxed);
    }
}

impl Follow {
    pub fn of(&self, location: String, usual_interval: Duration) -> Result<Option<Following>> {
        if !self.follow && (self.interval.is_some() || self.start.is_some()) {
            return Err(
                Diagnostic::error("`--interval` and `--start` say how to follow").help("add `--follow`")
            );
        }
        let (interval, start) =
            (self.interval.unwrap_or(usual_interval), self.start.unwrap_or(Start::Stored));
        Ok(self.follow.then(|| Following::new(location, interval, start)))
    }
}

/// Splits a path where the number of a series goes: before up to two endings, as in `.json.gz`.
pub fn split_endings(path: &str) -> (&str, &str) {
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let is_ending = |text: &str| text.len() <= 8 && text[1..].starts_with(char::is_alphabetic);
    let strip = |stem: &str| {
        stem.rfind('.').filter(|&dot| dot > start && is_ending(&stem[dot..])).unwrap_or(stem.len())
    };
    path.split_at(strip(&path[..strip(path)]))
}
