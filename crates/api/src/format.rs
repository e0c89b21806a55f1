//! Formats and codecs. Reading is two steps, so that the costly one runs on every core.

use std::any::Any;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::{Context, Event, Events, Fault, Fields, Labels, Record, Result, Sieve};

/// The longest record that is read, in bytes.
pub const MAX_RECORD: usize = 64 << 20;

/// A format's plan for reading. It does no I/O.
pub trait Reader: Send + Sync {
    fn splitter(&self) -> Box<dyn Splitter>;

    fn decoder(&self) -> Box<dyn Decoder>;

    /// The label of the input's encoding, for input with no byte-order mark. `None` is UTF-8.
    fn encoding(&self) -> Option<&str>;

    /// A binary format gets its input as it is, in [`Chunk::bytes`], and no text.
    fn is_binary(&self) -> bool {
        false
    }

    /// How many of these last bytes of an object only close it, and so move when records are added.
    fn footer(&self, _end: &[u8]) -> usize {
        0
    }

    /// A format that cannot be read from front to back gets each object as a file.
    fn scanner(&self) -> Option<&dyn Scanner> {
        None
    }

    /// Reads the one record that a field holds, for `parse`.
    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        parse_whole(self, text, cx)
    }
}

pub trait Scanner {
    /// Gives the events of one file, in order.
    fn scan(
        &self,
        file: File,
        wishes: &Wishes,
        give: &mut dyn FnMut(Box<dyn Batch>) -> Result<(), Fault>,
    ) -> Result<(), Fault>;
}

/// What the pipeline wants of its input. Heeding it may only save work.
pub struct Wishes<'p> {
    pub fields: &'p Fields,
    pub sieve: Sieve<'p>,
    pub threads: usize,
}

/// Records that need no cutting, and that a worker turns into events.
pub trait Batch: Send {
    /// About how many bytes of the input it stands for.
    fn size(&self) -> u64;

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context);
}

/// Input that cannot be read at all, which counts as one reject with this reason.
pub struct Unreadable(pub String);

impl Batch for Unreadable {
    fn size(&self) -> u64 {
        0
    }

    fn events<'a>(&'a mut self, _: &mut Events<'a>, cx: &'a Context) {
        cx.reject(0..0, &self.0);
    }
}

/// Reads `text` as a whole input, which must hold exactly one record.
pub fn parse_whole<'a>(reader: &(impl Reader + ?Sized), text: &str, cx: &'a Context) -> Option<Record<'a>> {
    read_whole(reader, text, cx).ok()
}

/// Like [`parse_whole`]. The error is the reason, if the reader has rejected something.
pub fn read_whole<'a>(
    reader: &(impl Reader + ?Sized),
    text: &str,
    cx: &'a Context,
) -> Result<Record<'a>, Option<String>> {
    let scratch = Context::new(cx.budget);
    let (mut splitter, mut pieces, mut start) = (reader.splitter(), Vec::new(), 0);
    while start < text.len() {
        let cut = splitter.split(&text.as_bytes()[start..], Supply::Ended, &scratch);
        let cut = cut.ok().flatten().ok_or(None)?;
        pieces.push(Piece { bytes: start..start + cut.length, context: cut.context });
        start += cut.length;
    }
    let (mut decoder, mut events, mut packed) = (reader.decoder(), Vec::new(), Vec::new());
    decoder.decode(
        Chunk { text, bytes: text.as_bytes(), pieces: &pieces, needed: &Fields::All },
        &mut events,
        &scratch,
    );
    if let Some(rejection) = scratch.notes.take().rejections.into_iter().next() {
        return Err(Some(rejection.reason));
    }
    let [event] = events.as_slice() else { return Err(None) };
    event.pack(&mut packed);
    Event::unpack(&packed, &cx.arena).map(|event| event.record).map_err(|_| None)
}

/// Whether more bytes will follow those that a splitter is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Flowing,
    /// More may come, but none has for this long.
    Paused(Duration),
    Ended,
}

/// Finds where records end. There is one for each lane, and only one worker at a time calls it.
pub trait Splitter: Send {
    /// Cuts whole records off the front of `input`, or returns `None` to wait for more. It is called
    /// again with what is left. Once the supply has ended it must cut, even if nothing is left.
    ///
    /// What is read must not depend on where the input was broken between calls.
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>>;

    /// Bytes after which a new splitter would be as this one is. Without them, reading can be taken up again
    /// only by going through the input from its start.
    fn lead_in(&self) -> Option<Vec<u8>> {
        None
    }

    /// What to do when `input` is [`MAX_RECORD`] long and holds no whole record.
    fn overflow(&self, _input: &[u8]) -> Overflow {
        Overflow { skip_line: true, hint: None }
    }
}

pub struct Overflow {
    /// Whether reading can go on after the next line break. If not, the run fails.
    pub skip_line: bool,
    pub hint: Option<&'static str>,
}

pub struct Cut {
    /// Never inside a character, and zero only at the end of the supply.
    pub length: usize,
    /// What the decoder must know about these records, such as their header.
    pub context: Option<Arc<dyn Any + Send + Sync>>,
}

pub struct Piece {
    pub bytes: Range<usize>,
    pub context: Option<Arc<dyn Any + Send + Sync>>,
}

impl Piece {
    pub fn context<T: 'static>(&self) -> Option<&T> {
        self.context.as_deref()?.downcast_ref()
    }
}

/// What one splitter cut for one batch.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a str,
    /// The same as `text`, unless the format is binary.
    pub bytes: &'a [u8],
    pub pieces: &'a [Piece],
    pub needed: &'a Fields,
}

/// Turns whole records into events. Each worker has its own.
pub trait Decoder: Send {
    /// Checks all of the text, needed or not, and rejects each bad record alone.
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context);
}

/// A format's plan for writing.
pub trait Writer: Send + Sync {
    /// Prints each event as one record. Runs on every core.
    fn print<'a>(&self, events: &[Event<'a>], setting: &Setting, out: &mut Printed, cx: &'a Context);

    /// Begins one output. `existing` is the start of the text that it is appended to.
    fn document(&self, _existing: &[u8]) -> Result<Box<dyn Document>> {
        Ok(Box::new(Plain))
    }

    /// Whether it prints the same whatever an event's schema is.
    fn ignores_schema(&self) -> bool {
        false
    }

    /// What HTTP calls its output.
    fn media_type(&self) -> &'static str {
        if self.is_binary() { "application/octet-stream" } else { "text/plain; charset=utf-8" }
    }

    /// Whether its output is something other than lines of text.
    fn is_binary(&self) -> bool {
        false
    }

    /// Whether an output can be read only once it is finished.
    fn is_whole(&self) -> bool {
        false
    }
}

/// Where printed text is going.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub colour: bool,
}

#[derive(Default)]
pub struct Printed {
    pub bytes: Vec<u8>,
    /// Where each record ends in `bytes`.
    pub ends: Vec<usize>,
    /// Whatever else the format's [`Document`] needs.
    pub detail: Option<Box<dyn Any + Send + Sync>>,
    /// What a message sink has added to each record.
    pub labels: Labels,
}

impl Printed {
    #[inline]
    pub fn end_record(&mut self) {
        self.ends.push(self.bytes.len());
    }

    /// Where the given records lie in `bytes`.
    #[inline]
    pub fn extent(&self, records: Range<usize>) -> Range<usize> {
        let start_of = |record: usize| record.checked_sub(1).map_or(0, |before| self.ends[before]);
        start_of(records.start)..start_of(records.end)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.detail = None;
        self.labels.clear();
    }
}

/// Records that cannot be written, each with the reason.
pub type Refused = Vec<(usize, String)>;

/// Puts printed records, which it gets in order, into one output.
pub trait Document: Send {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused>;

    /// Writes everything that it holds back. More records may still follow.
    fn flush(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// Writes the last of it.
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.flush(out)
    }

    /// Gives up what memory it can, because many other outputs are in use.
    fn rest(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Plain;

impl Document for Plain {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        out.write_all(&printed.bytes[printed.extent(records)]).map(|()| Vec::new())
    }
}

/// Compresses one member into memory.
pub trait Compressor: Send {
    fn input(&mut self) -> &mut dyn Write;

    /// What is compressed so far. The caller empties it.
    fn output(&mut self) -> &mut Vec<u8>;

    /// Ends the member and returns the rest of it.
    fn finish(self: Box<Self>) -> io::Result<Vec<u8>>;
}
