//! Connectors: where bytes come from and where they go.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::{Batch, Diagnostic, Result, Template, Wishes};

/// Why one attempt failed.
#[derive(Debug)]
pub enum Fault {
    /// The engine tries again, after backing off for at least `after`.
    Retry { cause: String, after: Option<Duration> },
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
            Self::Retry { cause, .. } | Self::Reject(cause) => cause,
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
}

/// The engine's side of a source. Its calls block while the pipeline is behind.
pub trait Inlet: Sync {
    /// Reads one whole object as a lane. Its name and first bytes imply its codec, encoding and format.
    fn pour(&self, name: Option<&str>, content: Content) -> Result<(), Fault>;

    /// Opens a lane for UTF-8 bytes that arrive bit by bit: a connection or a partition.
    fn open(&self, name: &str) -> Result<Box<dyn Lane + '_>, Fault>;

    /// Takes events that the source has decoded itself.
    fn give(&self, batch: Box<dyn Batch>) -> Result<(), Fault>;

    fn wishes(&self) -> Wishes<'_>;

    /// The state folder.
    fn state(&self) -> Option<&Path>;

    /// How many bytes of the lane the restored checkpoint covers. The source resumes after them.
    fn position(&self, name: &str) -> u64;

    /// Announces this many more bytes, for the progress bar.
    fn expect(&self, bytes: u64);

    fn supervisor(&self) -> Arc<dyn Supervisor>;
}

/// The run, for a source's streams and threads, which outlive a borrow of the [`Inlet`].
pub trait Supervisor: Send + Sync {
    fn warn(&self, warning: Diagnostic);

    /// Whether the run has been told to stop, or is over.
    fn is_stopping(&self) -> bool;

    /// Waits after this many failures in a row, or returns a fault if there is to be no other attempt.
    fn back_off(&self, failures: u32, fault: Fault) -> Result<(), Fault>;
}

impl dyn Supervisor {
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
    /// One message for each event, safe once it is sent.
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
}

/// One object being written. Dropping it undoes what has not been published.
pub trait Output: Write + Send {
    /// The content that this output is appended to, and its last byte.
    fn existing(&mut self) -> io::Result<Option<(Stream, u8)>> {
        Ok(None)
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

pub trait Sink: Send + Sync {
    fn limits(&self) -> Limits;

    /// Makes one attempt. Messages that are not listed as refused have been accepted.
    fn send(&self, messages: &[&[u8]]) -> Result<Vec<Refusal>, Fault>;
}

/// The most that one call to [`Sink::send`] may carry.
#[derive(Clone, Copy)]
pub struct Limits {
    pub messages: usize,
    pub bytes: usize,
}

pub struct Refusal {
    pub index: usize,
    pub fault: Fault,
}
