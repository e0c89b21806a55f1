//! Connectors: where bytes come from and where they go.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{
    AnyConsumer, Batch, Diagnostic, Following, Level, Loader, Result, Sink, Template, TopicPattern, Wishes,
};

/// Why one attempt failed.
#[derive(Debug)]
pub enum Fault {
    /// The engine tries again, after backing off for at least `after`.
    Retry { cause: String, after: Option<Duration> },
    /// A sink has waited a moment for a peer to come or to catch up. The engine calls it again at once,
    /// and does not give up.
    Waiting(String),
    /// The peer has taken this message and failed at it. As a [`Refusal`](crate::Refusal), it is sent again
    /// until it has had [`Sink::attempts`], and then rejected.
    Failed(String),
    /// This data will never be accepted.
    Reject(String),
    /// The pipeline cannot work.
    Fatal(Diagnostic),
    /// The run wants no more input.
    Closed,
}

impl Fault {
    pub fn retry(cause: impl Into<String>) -> Self {
        Self::Retry { cause: cause.into(), after: None }
    }

    /// For where there is no trying again and nothing to reject.
    pub fn into_error(self) -> Diagnostic {
        match self {
            Self::Fatal(error) => error,
            other => Diagnostic::error(other.to_string()),
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Retry { cause, .. } | Self::Waiting(cause) | Self::Failed(cause) | Self::Reject(cause) => {
                cause
            }
            Self::Fatal(error) => error.message(),
            Self::Closed => "the run has stopped",
        })
    }
}

/// A [`Stream`] fails with a fault by wrapping it in [`io::Error::other`].
impl std::error::Error for Fault {}

impl From<Diagnostic> for Fault {
    fn from(error: Diagnostic) -> Self {
        Self::Fatal(error)
    }
}

pub trait Source: Send + Sync {
    fn facts(&self) -> SourceFacts;

    /// Feeds `inlet` for the life of one connection, on a thread of its own. `Ok` ends the input.
    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault>;

    /// What it would read now, if that is local files.
    fn files(&self) -> Option<Result<crate::Listing>> {
        None
    }

    /// The name of the table that it reads, if that is one which pipelines feed.
    fn table(&self) -> Option<&str> {
        None
    }

    /// How [`Inlet::fetch`] goes on after it has read what there is, if it does.
    fn following(&self) -> Option<&Following> {
        None
    }

    /// Whether it notices [`Supervisor::is_stopping`], hands over what has reached this machine, and ends.
    /// It then gets a moment for that.
    fn drains(&self) -> bool {
        false
    }

    fn subscribes(&self) -> Option<&TopicPattern> {
        None
    }

    /// For a source that calls [`Inlet::consume`]: what it reads, spelled the same from run to run and with no
    /// secret. Operators' states are stored under it, so that messages can be acknowledged as the run goes.
    fn broker(&self) -> Option<&str> {
        None
    }

    /// Whether peers wait for each [`Inlet::confirm`]. A pipeline that could keep them waiting is refused.
    fn has_waiting_clients(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SourceFacts {
    pub endless: bool,
    /// It is finite as far as is known, but is treated as live if it only trickles.
    pub may_trickle: bool,
    /// The user can read the same input again, so its rejects need not be stored.
    pub replayable: bool,
}

pub type Stream = Box<dyn Read + Send>;

pub enum Content {
    /// A regular file, read from where it stands. Workers read its parts side by side.
    File(File),
    Stream(Stream),
    /// With its media type, which implies the format where neither its name nor its bytes do.
    Typed(Stream, String),
}

/// The engine's side of a source. Its calls block while the pipeline is behind.
pub trait Inlet: Sync {
    /// Reads one whole object as a lane. Its name and first bytes imply its codec, encoding and format.
    fn pour(&self, name: Option<&str>, content: Content) -> Result<(), Fault>;

    /// Reads what one of many peers sends as a lane, which is JSON unless a format is given. A fault ends only
    /// this lane, and its unfinished record is rejected. Bytes that are not read as events are taken from one
    /// peer at a time.
    fn serve(&self, peer: &str, stream: Stream) -> Result<(), Fault>;

    /// Like [`serve`](Self::serve), for a message that is a whole input.
    fn serve_whole(&self, peer: &str, message: Vec<u8>) -> Result<(), Fault>;

    /// Like [`serve_whole`](Self::serve_whole) for each of many small messages, which have their senders, but faster.
    /// It goes on after one that fails, and returns the last fault.
    fn serve_burst(&self, listener: &str, messages: &crate::Messages) -> Result<(), Fault>;

    /// Like [`serve_whole`](Self::serve_whole), for a peer that is to hear what became of its message. One that
    /// has more than `limit` bytes once it is decompressed fails with [`Fault::Reject`], and none of it is read.
    fn submit(&self, peer: &str, message: Vec<u8>, limit: u64) -> Result<Arc<Mutex<Receipt>>, Fault>;

    /// Settles `ack` as soon as all that was submitted before it is safe, without waiting for a tick.
    fn confirm(&self, ack: Ack) -> Result<(), Fault>;

    /// Opens a lane for UTF-8 bytes that arrive bit by bit: a connection or a partition.
    fn open(&self, name: &str) -> Result<Box<dyn Lane + '_>, Fault>;

    /// Reads all of a loader's objects, or follows them.
    fn fetch(&self, loader: &dyn Loader) -> Result<(), Fault>;

    /// Reads objects that messages have pointed to. One that is gone or damaged counts as a reject.
    fn fetch_named(&self, loader: &dyn Loader) -> Result<(), Fault>;

    /// Reads a broker's messages until the consumer has no more or fails, and settles each once it is safe.
    /// `name` is for dead letters.
    fn consume(&self, name: &str, consumer: Arc<dyn AnyConsumer>) -> Result<(), Fault>;

    /// Whether what is read is acknowledged within moments. If not, that waits for an upload or the run's end.
    fn acknowledges_soon(&self) -> bool;

    /// Whether nothing is acknowledged before the run's end.
    fn acknowledges_at_end(&self) -> bool;

    /// Takes events that the source has decoded itself.
    fn give(&self, batch: Box<dyn Batch>) -> Result<(), Fault>;

    /// Like [`give`](Self::give), for events that bring a lane up to `position`. No checkpoint divides them.
    fn give_until(&self, batch: Box<dyn Batch>, lane: &str, position: u64, ack: Ack) -> Result<(), Fault>;

    /// What the run's positions are stored under, if they are stored.
    fn identity(&self) -> Option<Identity>;

    /// What a broker is to call this pipeline unless the user names a group: the same from run to run and on
    /// every machine, and not that of another pipeline.
    fn subscriber(&self) -> String;

    fn wishes(&self) -> Wishes<'_>;

    /// The state folder.
    fn state(&self) -> Option<&Path>;

    /// How many bytes of the lane the restored checkpoint covers. The source resumes after them.
    fn position(&self, name: &str) -> u64;

    /// Announces the objects that are about to be poured, and their bytes.
    fn expect(&self, objects: usize, bytes: u64);

    fn supervisor(&self) -> Arc<dyn Supervisor>;
}

/// What reading made of one message. It is complete once the message is confirmed.
#[derive(Clone, Default)]
pub struct Receipt {
    pub events: u64,
    pub rejected: u64,
    /// Its bytes were passed on, and not read as events.
    pub is_raw: bool,
    /// Where the first reject is, and why.
    pub reason: Option<String>,
}

/// Tells a pipeline from others, from run to run.
#[derive(Clone)]
pub struct Identity {
    /// Hexadecimal digits.
    pub key: String,
    /// For messages.
    pub name: String,
}

/// Something that waits for long, and must be woken to see that the run is stopping.
pub trait Sleeper: Send + Sync {
    fn wake(&self);
}

/// The run, for a source's streams and threads, which outlive a borrow of the [`Inlet`].
pub trait Supervisor: Send + Sync {
    fn warn(&self, warning: Diagnostic);

    /// Adds an entry to the log.
    fn log(&self, level: Level, entry: &str);

    /// Whether the run has been told to stop, or is over.
    fn is_stopping(&self) -> bool;

    /// Wakes it when the run begins to stop, or at once if it already has.
    fn wake_at_stop(&self, sleeper: Weak<dyn Sleeper>);

    /// Waits after this many failures in a row, or returns a fault if there is to be no other attempt.
    /// An output that does its own waiting passes [`Fault::Waiting`], and only learns whether to go on.
    fn back_off(&self, failures: u32, fault: Fault) -> Result<(), Fault>;
}

impl dyn Supervisor {
    /// Fails with [`Fault::Closed`] if the run stops first.
    pub fn sleep_until(&self, until: Instant) -> Result<(), Fault> {
        while !self.is_stopping() {
            let Some(left) = until.checked_duration_since(Instant::now()) else { return Ok(()) };
            std::thread::sleep(left.min(Duration::from_millis(100)));
        }
        Err(Fault::Closed)
    }

    /// Repeats a step in the middle of a source's work, where starting over would repeat events.
    pub fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut failures = 0;
        loop {
            failures += 1;
            match attempt() {
                Err(fault) => self.back_off(failures, fault)?,
                done => return done,
            }
        }
    }
}

/// Bytes whose order is kept. Dropping a lane abandons its last, unfinished record.
pub trait Lane: Send {
    fn send(&mut self, bytes: &[u8], ack: Ack) -> Result<(), Fault>;

    /// Ends the lane, so that a last record with no line break is read too.
    fn finish(self: Box<Self>) -> Result<(), Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every sink has accepted what came of the bytes, and their rejects are stored.
    Delivered,
    SendAgain,
}

/// Tells a source what became of some bytes. Dropping it means [`Outcome::SendAgain`].
#[derive(Default)]
pub struct Ack(Option<Box<dyn FnOnce(Outcome) + Send>>);

impl Ack {
    pub fn new(settle: impl FnOnce(Outcome) + Send + 'static) -> Self {
        Self(Some(Box::new(settle)))
    }

    pub fn is_awaited(&self) -> bool {
        self.0.is_some()
    }

    pub fn deliver(mut self) {
        self.0.take().into_iter().for_each(|settle| settle(Outcome::Delivered));
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|settle| settle(Outcome::SendAgain));
    }
}

pub enum Target {
    /// Named byte objects, which are safe once they are synced or committed.
    Objects(Destination),
    /// Messages, which are safe once they are sent.
    Messages(Box<dyn Sink>),
}

pub struct Destination {
    pub saver: Box<dyn Saver>,
    /// The object's name, which may be filled from each event. It implies codec and format.
    pub name: Template,
    pub rotation: Rotation,
}

/// When one object is closed and the next is begun.
#[derive(Clone, Copy, Default)]
pub struct Rotation {
    pub size: Option<u64>,
    pub age: Option<Duration>,
}

impl Rotation {
    pub fn is_set(self) -> bool {
        self.size.is_some() || self.age.is_some()
    }
}

#[derive(Clone, Copy)]
pub struct Mode<'r> {
    /// The state folder.
    pub state: Option<&'r Path>,
    /// For an output that must try a step again by itself.
    pub run: &'r Arc<dyn Supervisor>,
    /// The run is endless or resumed: nothing that is there may be replaced.
    pub appends: bool,
    /// This is one of a series, and needs a name that is not taken.
    pub rotates: bool,
}

pub trait Saver: Send + Sync {
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Output>, Fault>;

    fn is_terminal(&self) -> bool {
        false
    }

    /// Whether nothing of an object is seen, or safe, before it is committed.
    fn is_whole(&self) -> bool {
        false
    }

    /// Whether its objects are reached over a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether its objects are topics.
    fn is_topic(&self) -> bool {
        false
    }

    fn topic_key(&self) -> Option<crate::TopicKey> {
        None
    }
}

/// One object being written. Dropping it undoes what has not been published.
pub trait Output: Write + Send {
    /// The content that this output is appended to, and its last byte.
    fn existing(&mut self) -> io::Result<Option<(Stream, u8)>> {
        Ok(None)
    }

    /// Removes what a killed run left unfinished at the end of that content: a part of a line if it `is_text`,
    /// and otherwise all of it, to another name. Returns a note for the user.
    fn mend(&mut self, _is_text: bool) -> io::Result<Option<String>> {
        Ok(None)
    }

    /// Whether it has been moved or deleted, as by `logrotate`, so that an endless run is to begin a new one.
    fn is_displaced(&self) -> bool {
        false
    }

    /// Lets others see what is written, now and from now on. May return a note for the user.
    fn publish(&mut self) -> io::Result<Option<String>> {
        self.flush().map(|()| None)
    }

    /// Makes what is written survive a crash.
    fn sync(&mut self) -> io::Result<()> {
        self.flush()
    }

    /// Gives up handles and buffers until the next write.
    fn rest(&mut self) -> io::Result<()> {
        self.flush()
    }

    fn commit(self: Box<Self>) -> io::Result<()>;
}
