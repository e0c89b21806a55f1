//! The driver of a source: it turns objects and connections into lanes of UTF-8.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::plan::{Action, Node, Reading, Segment};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;
use weir_api::{
    Ack, Batch, Content, Diagnostic, Fault, Inlet, Reader, Result, Sieve, Stream, Supervisor, Supply, Wishes,
};

use super::{Block, Intake, Lane, Work, sniff};
use crate::backoff::{Backoff, Overseer};

use crate::run::Shared;

/// Runs a segment's source until it ends, connecting again after a fault that allows it.
pub fn drive_source(shared: &Arc<Shared>, index: usize) {
    let (segment, intake) = (&shared.plan.segments[index], &shared.segments[index].intake);
    let received = if index == 0 { shared.received.clone() } else { Arc::default() };
    let inlet =
        Feeder { shared, segment, intake, received, readers: Mutex::default(), raw_turn: Mutex::default() };
    let mut backoff = Backoff::of_source();
    let outcome = loop {
        match segment.source.run(&inlet) {
            Ok(()) | Err(Fault::Closed) => break Ok(()),
            Err(Fault::Retry { cause, after }) => {
                if let Err(error) = backoff.wait(&cause, after, shared) {
                    break if shared.stopping.get().is_some() { Ok(()) } else { Err(error) };
                }
            }
            Err(fault) => break Err(fault.into_error()),
        }
    };
    if let Err(error) = outcome {
        // If the queue is closed, nothing wanted the rest of the input.
        _ = intake.push(Work::Fail(error.at(shared.plan.stages[segment.stage].span)));
    }
    shared.end_input(index);
}

struct Feeder<'r> {
    shared: &'r Arc<Shared>,
    segment: &'r Segment,
    intake: &'r Intake,
    received: Arc<AtomicU64>,
    /// One reader for each implied format, so that workers keep their decoders from file to file.
    readers: Mutex<Vec<(&'static str, Arc<dyn Reader>)>>,
    /// Held by the peer whose bytes are passed on as they are.
    raw_turn: Mutex<()>,
}

impl Feeder<'_> {
    fn reader(&self, head: &[u8], name: Option<&str>) -> Result<Option<Arc<dyn Reader>>> {
        let registry = &self.shared.plan.registry;
        let format = match &self.segment.reading {
            Reading::Raw => return Ok(None),
            Reading::Given(reader) => return Ok(Some(reader.clone())),
            Reading::Implied => sniff::format(head, name, registry),
        };
        let Some((format, part)) = format.and_then(|format| Some((format.name, format.reader.as_ref()?)))
        else {
            return Err(
                Diagnostic::error("its name implies no format that can be read").help("add `read FORMAT`")
            );
        };
        let mut readers = self.readers.lock();
        Ok(Some(match readers.iter().find(|(known, _)| *known == format) {
            Some((_, reader)) => reader.clone(),
            None => readers.push_mut((format, part.with_defaults(registry)?)).1.clone(),
        }))
    }

    /// The encoding of text that begins with `head`, and the length of its byte-order mark.
    fn encoding(&self, head: &[u8]) -> Result<(&'static Encoding, usize)> {
        let label = match &self.segment.reading {
            Reading::Raw => return Ok((UTF_8, 0)),
            Reading::Given(reader) if reader.is_binary() => return Ok((UTF_8, 0)),
            Reading::Given(reader) => reader.encoding(),
            Reading::Implied => None,
        };
        let known = Encoding::for_bom(head).or_else(|| Some((Encoding::for_label(label?.as_bytes())?, 0)));
        known.map_or_else(|| sniff::check_is_text(head).map(|()| (UTF_8, 0)), Ok)
    }

    /// Whether waiting for a full block could hold back what has already come.
    fn may_pause(&self) -> bool {
        self.segment.facts.may_trickle || self.segment.facts.endless || !self.segment.facts.replayable
    }

    fn sniffed_codec(&self, head: &[u8], name: Option<&str>) -> Option<&'static weir_api::CodecDef> {
        let is_open = self.segment.codecs.is_empty() && !matches!(self.segment.reading, Reading::Raw);
        sniff::codec(head, name, &self.shared.plan.registry).filter(|_| is_open)
    }

    /// Lets the workers read a plain file themselves. Any other is given back as a stream.
    fn divide(&self, name: Option<&str>, mut file: File) -> Result<Prepared> {
        let (start, end) = (file.stream_position()?, file.metadata()?.len());
        let mut head = vec![0; end.saturating_sub(start).min(sniff::HEAD as u64) as usize];
        file.read_exact_at(&mut head, start)?;
        if self.segment.codecs.is_empty()
            && self.sniffed_codec(&head, name).is_none()
            && let (encoding, mark) = self.encoding(&head)?
            && encoding == UTF_8
        {
            let bytes = start + mark as u64..end.max(start);
            let lane = Lane::new(shown(name), self.reader(&head[mark..], name)?, bytes.start);
            return Ok(Prepared::Divided(Work::Part { lane, file: Arc::new(file), bytes, last: true }));
        }
        self.unwrap(name, Box::new(file.take(end.saturating_sub(start))))
    }

    /// Takes a stream's compression and encoding off.
    fn unwrap(&self, name: Option<&str>, stream: Stream) -> Result<Prepared> {
        let peek = |stream| {
            sniff::peek(stream, self.may_pause(), self.shared.plan.registry.codecs).map_err(unreadable)
        };
        let (mut head, mut stream) = peek(Box::new(Counted(stream, self.received.clone())))?;
        for codec in self.sniffed_codec(&head, name).iter().chain(&self.segment.codecs) {
            if !head.is_empty() {
                (head, stream) = peek((codec.decoder)(BufReader::with_capacity(128 << 10, stream))?)?;
            }
        }
        let (encoding, mut mark) = self.encoding(&head)?;
        io::copy(&mut stream.by_ref().take(mark as u64), &mut io::sink())?;
        if encoding != UTF_8 {
            (head, stream) =
                peek(Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream)))?;
            mark = 0;
        }
        Ok(Prepared::Stream(Lane::new(shown(name), self.reader(&head[mark..], name)?, mark as u64), stream))
    }

    /// Reads a whole file of a format that needs one.
    fn scan(&self, lane: &Lane, file: File) -> Result<(), Fault> {
        let scanner = lane.reader.as_ref().and_then(|reader| reader.scanner()).expect("the lane is scanned");
        scanner.scan(file, &self.wishes(), &mut |batch| self.give(batch)).map_err(|fault| match fault {
            Fault::Fatal(error) => error.about(&lane.name).into(),
            other => other,
        })
    }

    fn pump_peer(&self, peer: &str, stream: Stream, may_pause: bool) -> Result<(), Fault> {
        let Prepared::Stream(lane, stream) = self.unwrap(None, stream).map_err(|error| error.about(peer))?
        else {
            unreachable!("only a file is divided");
        };
        let lane = lane.of_peer(peer);
        let _turn = lane.reader.is_none().then(|| self.raw_turn.lock());
        let outcome = self.pump(&lane, stream, may_pause);
        if outcome.is_err() && !lane.is_scanned() {
            lane.break_off();
            let (block, ack) = (Block::default(), Ack::default());
            self.intake.push(Work::Bytes { lane, block, supply: Supply::Ended, ack })?;
        }
        outcome
    }

    fn pump(&self, lane: &Arc<Lane>, mut stream: Stream, may_pause: bool) -> Result<(), Fault> {
        if lane.is_scanned() {
            let mut file = tempfile::tempfile()
                .map_err(|error| Diagnostic::from(error).about("cannot make a temporary file"))?;
            let length =
                io::copy(&mut stream, &mut file).map_err(|error| unreadable(error).about(&lane.name))?;
            // Its batches are counted instead.
            _ = self.received.try_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_sub(length)));
            return self.scan(lane, file);
        }
        loop {
            let mut block = self.intake.spare_block();
            let (room, mut length) = (block.room(self.shared.settings.chunk), 0);
            let ending = loop {
                match stream.read(&mut room[length..]) {
                    Ok(0) => break Ok(Supply::Ended),
                    Ok(count) => length += count,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) => break Err(unreadable(error).about(&lane.name)),
                }
                if may_pause || length == room.len() {
                    break Ok(Supply::Flowing);
                }
            };
            block.bytes.end += length;
            let supply = *ending.as_ref().unwrap_or(&Supply::Flowing);
            self.intake.push(Work::Bytes { lane: lane.clone(), block, supply, ack: Ack::default() })?;
            if ending? == Supply::Ended {
                return Ok(());
            }
            lane.check_is_readable()?;
        }
    }
}

enum Prepared {
    Divided(Work),
    Stream(Arc<Lane>, Stream),
}

fn shown(name: Option<&str>) -> &str {
    name.unwrap_or("standard input")
}

fn unreadable(error: io::Error) -> Diagnostic {
    let error = match error.downcast::<Fault>() {
        Ok(fault) => return fault.into_error(),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::UnexpectedEof => Diagnostic::error("the compressed data is cut off")
            .help("fetch it again, or wait until it is fully written"),
        _ if error.raw_os_error().is_some() => error.into(),
        _ => Diagnostic::error(format!("the compressed data is damaged or of another codec: {error}")),
    }
}

impl Inlet for Feeder<'_> {
    fn pour(&self, name: Option<&str>, content: Content) -> Result<(), Fault> {
        let prepared = match content {
            Content::File(file) => self.divide(name, file),
            Content::Stream(stream) => self.unwrap(name, stream),
        };
        match prepared.map_err(|error| error.about(shown(name)))? {
            Prepared::Divided(Work::Part { lane, file, .. }) if lane.is_scanned() => {
                self.scan(&lane, Arc::into_inner(file).expect("the file is not shared yet"))
            }
            Prepared::Divided(work) => self.intake.push(work),
            Prepared::Stream(lane, stream) => self.pump(&lane, stream, self.may_pause()),
        }
    }

    fn give(&self, batch: Box<dyn Batch>) -> Result<(), Fault> {
        self.received.fetch_add(batch.size(), Relaxed);
        self.intake.push(Work::Batch(batch))
    }

    fn wishes(&self) -> Wishes<'_> {
        fn sieve(node: &Node) -> Option<Sieve<'_>> {
            let Action::Transform(transform) = &node.action else { return None };
            Some(transform.condition()?.sieve())
        }
        let settings = &self.shared.settings;
        let filters = self.segment.nodes.iter().map_while(sieve).filter(|_| settings.pushdown);
        Wishes {
            fields: &self.segment.needed,
            sieve: Sieve::All(filters.collect()),
            threads: settings.threads,
        }
    }

    fn state(&self) -> Option<&Path> {
        self.shared.settings.state.as_deref()
    }

    fn serve(&self, peer: &str, stream: Stream) -> Result<(), Fault> {
        self.pump_peer(peer, stream, true)
    }

    fn serve_whole(&self, peer: &str, message: Vec<u8>) -> Result<(), Fault> {
        self.pump_peer(peer, Box::new(io::Cursor::new(message)), false)
    }

    fn open(&self, name: &str) -> Result<Box<dyn weir_api::Lane + '_>, Fault> {
        Ok(Box::new(OpenLane {
            feeder: self,
            lane: Lane::new(name, self.reader(&[], None)?, self.position(name)),
        }))
    }

    fn position(&self, name: &str) -> u64 {
        self.shared.positions.lock().get(name).copied().unwrap_or(0)
    }

    fn expect(&self, bytes: u64) {
        self.shared.expected.fetch_add(bytes, Relaxed);
    }

    fn supervisor(&self) -> Arc<dyn Supervisor> {
        Arc::new(Overseer(self.shared.clone()))
    }
}

struct OpenLane<'f> {
    feeder: &'f Feeder<'f>,
    lane: Arc<Lane>,
}

impl OpenLane<'_> {
    fn push(&self, bytes: &[u8], supply: Supply, ack: Ack) -> Result<(), Fault> {
        let mut block = self.feeder.intake.spare_block();
        block.room(bytes.len()).copy_from_slice(bytes);
        block.bytes.end += bytes.len();
        self.feeder.received.fetch_add(bytes.len() as u64, Relaxed);
        self.feeder.intake.push(Work::Bytes { lane: self.lane.clone(), block, supply, ack })
    }
}

impl weir_api::Lane for OpenLane<'_> {
    fn send(&mut self, mut bytes: &[u8], ack: Ack) -> Result<(), Fault> {
        let shared = self.feeder.shared;
        shared.owes_acks.fetch_or(ack.is_awaited(), Relaxed);
        while bytes.len() > shared.settings.chunk {
            let (first, rest) = bytes.split_at(shared.settings.chunk);
            self.push(first, Supply::Flowing, Ack::default())?;
            bytes = rest;
        }
        self.push(bytes, Supply::Flowing, ack)
    }

    fn finish(self: Box<Self>) -> Result<(), Fault> {
        self.push(&[], Supply::Ended, Ack::default())
    }
}

struct Counted(Stream, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
