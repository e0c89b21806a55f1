//! The driver of a source: it turns objects and connections into lanes of UTF-8.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use weir_api::{
    Ack, AnyConsumer, Batch, Content, Diagnostic, Fault, Identity, Inlet, Loader, Reader, Receipt, Result,
    Sieve, Stream, Supervisor, Supply, Wishes,
};

use super::{Block, Intake, Lane, Work, fetch_all, unreadable};
use crate::backoff::{Backoff, Overseer};
use crate::plan::{Action, Node, Segment};
use crate::run::Shared;

/// Runs a segment's source until it ends, connecting again after a fault that allows it.
pub fn drive_source(shared: &Arc<Shared>, index: usize) {
    let (segment, intake) = (&shared.plan.segments[index], &shared.segments[index].intake);
    let received = if index == 0 { shared.received.clone() } else { Arc::default() };
    let inlet = Feeder {
        shared,
        segment,
        intake,
        received,
        readers: Mutex::default(),
        raw_turn: Mutex::default(),
        awaited: 0.into(),
    };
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

pub struct Feeder<'r> {
    pub shared: &'r Arc<Shared>,
    pub segment: &'r Segment,
    pub intake: &'r Intake,
    pub received: Arc<AtomicU64>,
    /// One reader for each implied format, so that workers keep their decoders from file to file.
    pub readers: Mutex<Vec<(&'static str, Arc<dyn Reader>)>>,
    /// Held by the peer whose bytes are passed on as they are.
    raw_turn: Mutex<()>,
    /// How many of the announced objects are still to be poured.
    awaited: AtomicUsize,
}

impl Feeder<'_> {
    /// Whether waiting for a full block could hold back what has already come.
    fn may_pause(&self) -> bool {
        self.segment.facts.may_trickle || self.segment.facts.endless || !self.segment.facts.replayable
    }

    /// Reads a whole file of a format that needs one.
    fn scan(&self, lane: &Lane, file: File) -> Result<(), Fault> {
        let scanner = lane.reader.as_ref().and_then(|reader| reader.scanner()).expect("the lane is scanned");
        scanner.scan(file, &self.wishes(), &mut |batch| self.give(batch)).map_err(|fault| match fault {
            Fault::Fatal(error) => error.about(&lane.name).into(),
            other => other,
        })
    }

    /// Copies the stream to a file first.
    pub fn scan_stream(&self, lane: &Lane, mut stream: Stream) -> Result<(), Fault> {
        let mut file = tempfile::tempfile()
            .map_err(|error| Diagnostic::from(error).about("cannot make a temporary file"))?;
        let length = io::copy(&mut stream, &mut file).map_err(|error| unreadable(error).about(&lane.name))?;
        // Its batches are counted instead.
        _ = self.received.try_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_sub(length)));
        self.scan(lane, file)
    }

    /// Counts an object that cannot be read as one reject.
    pub fn reject(&self, reason: String) -> Result<(), Fault> {
        self.give(Box::new(weir_api::Unreadable(reason)))
    }

    pub fn lane_of(&self, name: Option<&str>, stream: Stream) -> Result<(Arc<Lane>, Stream)> {
        let found = self.unwrap(name, stream, self.may_pause())?;
        Ok((Lane::new(shown(name), found.reader, found.offset), found.stream))
    }

    fn pump_peer(&self, peer: &str, stream: Stream, may_pause: bool) -> Result<(), Fault> {
        let (lane, stream) = self.lane_of(None, stream).map_err(|error| error.about(peer))?;
        self.pump_lane_of_peer(
            if may_pause { lane.of_peer(peer) } else { lane.of_sender(peer) },
            stream,
            may_pause,
        )
    }

    pub fn pump_lane_of_peer(&self, lane: Arc<Lane>, stream: Stream, may_pause: bool) -> Result<(), Fault> {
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
            return self.scan_stream(lane, stream);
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

fn shown(name: Option<&str>) -> &str {
    name.unwrap_or("standard input")
}

impl Inlet for Feeder<'_> {
    fn pour(&self, name: Option<&str>, content: Content) -> Result<(), Fault> {
        if let Ok(awaited) = self.awaited.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)) {
            self.intake.hold_time(awaited > 1);
        }
        let about = |error: Diagnostic| error.about(shown(name));
        let stream = match content {
            Content::Stream(stream) => stream,
            Content::Typed(stream, media_type) => {
                let found = self.unwrap(name, stream, self.may_pause()).map_err(about)?;
                let format = found.format.map(|implied| {
                    super::sniff::by_media_type(implied, name, &media_type, &self.shared.plan.registry)
                });
                let lane = Lane::new(shown(name), self.reader(format).map_err(about)?, found.offset);
                return self.pump(&lane, found.stream, self.may_pause());
            }
            Content::File(mut file) => match self.plain_part(name, &file).map_err(about)? {
                None => {
                    let length = file
                        .metadata()
                        .and_then(|found| Ok(found.len().saturating_sub(file.stream_position()?)));
                    Box::new(file.take(length.map_err(|error| about(error.into()))?))
                }
                Some((bytes, format)) => {
                    let lane = Lane::new(shown(name), self.reader(format).map_err(about)?, bytes.start);
                    return match lane.is_scanned() {
                        true => self.scan(&lane, file),
                        false => {
                            self.intake.push(Work::Part { lane, file: Arc::new(file), bytes, last: true })
                        }
                    };
                }
            },
        };
        let (lane, stream) = self.lane_of(name, stream).map_err(about)?;
        self.pump(&lane, stream, self.may_pause())
    }

    fn fetch(&self, loader: &dyn Loader) -> Result<(), Fault> {
        if let Some(following) = self.segment.source.following() {
            return crate::follow::follow(
                self,
                loader,
                following,
                std::mem::take(&mut self.shared.stored.lock()),
            );
        }
        let run = self.supervisor();
        let objects = loader.list(&run)?;
        self.expect(objects.len(), objects.iter().map(|object| object.size).sum());
        let mut names = objects.iter().map(|object| &*object.name);
        fetch_all(loader, &objects.iter().map(|object| (object, 0)).collect::<Vec<_>>(), &run, |opened| {
            let name = names.next().expect("each is fetched once");
            let gone = || Diagnostic::error(format!("{name} was deleted before it was read"));
            match opened {
                Err(Fault::Reject(reason)) => self.reject(reason),
                opened => self.pour(Some(name), Content::Stream(opened?.ok_or_else(gone)?)),
            }
        })
    }

    fn fetch_named(&self, loader: &dyn Loader) -> Result<(), Fault> {
        self.salvage_all(loader)
    }

    fn consume(&self, name: &str, consumer: Arc<dyn AnyConsumer>) -> Result<(), Fault> {
        self.consume_all(name, consumer)
    }

    fn acknowledges_soon(&self) -> bool {
        let is_whole = |node: &Node| matches!(&node.action, Action::Sink(sink) if sink.is_whole());
        !self.acknowledges_at_end() && !self.shared.plan.nodes().into_iter().any(is_whole)
    }

    fn acknowledges_at_end(&self) -> bool {
        self.shared.owes_acks.store(true, Relaxed);
        !self.shared.wants_barriers()
    }

    fn give(&self, batch: Box<dyn Batch>) -> Result<(), Fault> {
        self.received.fetch_add(batch.size(), Relaxed);
        self.intake.push(Work::Batch(batch))
    }

    fn give_until(&self, batch: Box<dyn Batch>, lane: &str, position: u64, ack: Ack) -> Result<(), Fault> {
        self.shared.owes_acks.fetch_or(ack.is_awaited(), Relaxed);
        self.received.fetch_add(batch.size(), Relaxed);
        self.intake.push(Work::Placed(batch, (lane.to_owned(), position), ack))
    }

    fn identity(&self) -> Option<Identity> {
        Some(self.shared.bookmarks.as_ref()?.lock().identity.clone())
    }

    fn subscriber(&self) -> String {
        match &self.shared.settings.name {
            Some(name) => format!("weir-{name}"),
            None => {
                let (_, identity) =
                    self.shared.plan.identity(self.segment.source.broker().unwrap_or_default());
                format!("weir-{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()))
            }
        }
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

    fn serve_burst(&self, listener: &str, messages: &weir_api::Messages) -> Result<(), Fault> {
        let lane =
            Lane::of_messages(listener, self.reader(self.implied_format(&[], None))?).of_sender(listener);
        if lane.reader.is_some()
            && !lane.is_scanned()
            && messages.bodies.iter().all(|body| self.is_plain(body))
        {
            return self.hand_over(messages, &lane, Ack::default());
        }
        let each = messages.senders.iter().zip(messages.bodies.iter());
        let outcomes =
            each.map(|(peer, body)| self.serve_whole(&String::from_utf8_lossy(peer), body.to_vec()));
        outcomes.filter(Result::is_err).last().unwrap_or(Ok(()))
    }

    fn submit(&self, peer: &str, message: Vec<u8>, limit: u64) -> Result<Arc<Mutex<Receipt>>, Fault> {
        self.shared.owes_acks.store(true, Relaxed);
        let mut whole = Vec::with_capacity(message.len());
        let found = self.unwrap(None, Box::new(io::Cursor::new(message)), false)?;
        if found.stream.take(limit + 1).read_to_end(&mut whole).map_err(unreadable)? as u64 > limit {
            return Err(Fault::Reject(format!("it has more than {limit} bytes once it is decompressed")));
        }
        let lane = Lane::new(peer, found.reader, found.offset).of_sender(peer);
        let receipt = lane.receipt.get_or_init(Arc::default).clone();
        self.pump_lane_of_peer(lane, Box::new(io::Cursor::new(whole)), false).map(|()| receipt)
    }

    fn confirm(&self, ack: Ack) -> Result<(), Fault> {
        self.intake.push(Work::Confirm(ack))
    }

    fn open(&self, name: &str) -> Result<Box<dyn weir_api::Lane + '_>, Fault> {
        Ok(Box::new(OpenLane {
            feeder: self,
            lane: Lane::new(name, self.reader(self.implied_format(&[], None))?, self.position(name)),
        }))
    }

    fn position(&self, name: &str) -> u64 {
        self.shared.positions.lock().get(name).copied().unwrap_or(0)
    }

    fn expect(&self, objects: usize, bytes: u64) {
        self.awaited.store(objects, Relaxed);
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
