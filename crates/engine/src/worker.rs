//! A worker: it takes an item, and carries it through every gate.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use weir_api::{
    Ack, Arena, Chunk, Context, Decoder, Diagnostic, Piece, Pulse, Reader, Result, Span, Supply, Time,
};

use crate::flow::{Moment, Pass};
use crate::follow::Changes;
use crate::gate::Ticket;
use crate::input::{Block, Cutout, Lane, Text, Work};
use crate::ledger::Entry;
use crate::run::Shared;
use crate::sink::Scratch;

pub struct Worker<'r> {
    shared: &'r Shared,
    segment: usize,
    cx: Context,
    block: Block,
    decoders: Vec<(Arc<dyn Reader>, Box<dyn Decoder>)>,
    scratch: Scratch,
    /// How many events the last batch had.
    batch: usize,
}

/// Bytes of a lane, which are in the worker's block.
struct Arrival {
    lane: Arc<Lane>,
    supply: Supply,
    ack: Ack,
}

impl<'r> Worker<'r> {
    pub fn new(shared: &'r Shared, segment: usize) -> Self {
        let cx = Context {
            wants_schema: shared.plan.segments[segment].wants_schema,
            ..Context::new(shared.settings.budget)
        };
        Self {
            shared,
            segment,
            cx,
            block: Block::default(),
            decoders: Vec::new(),
            scratch: Scratch::default(),
            batch: 0,
        }
    }

    pub fn run(mut self) {
        let running = &self.shared.segments[self.segment];
        loop {
            let (number, work, pulse) = running.intake.take();
            self.cx.pulse.set(self.complete(pulse, &work));
            let is_tick = matches!(work, Work::Tick | Work::Barrier);
            let _busy = self.shared.settings.probe.as_ref().map(|probe| probe.busy(is_tick));
            if self.carry(Ticket { number, halted: &running.halted }, work).is_none() {
                return;
            }
            self.cx.provenance.get_mut().clear();
            self.cx.arena.reset();
            if self.cx.arena.allocated_bytes() > 32 << 20 {
                self.cx.arena = Arena::new();
            }
        }
    }

    fn complete(&self, pulse: Pulse, work: &Work) -> Pulse {
        let (source, is_test) = (&self.shared.plan.segments[0], self.shared.settings.clock.is_some());
        let lane = match work {
            Work::Part { lane, .. } | Work::Bytes { lane, .. } | Work::Messages { lane, .. } if !is_test => {
                lane.id
            }
            Work::Placed(_, (lane, _), _) => Lane::id_of(lane),
            _ => 0,
        };
        Pulse {
            lane,
            is_live: is_test || self.shared.is_live.load(Relaxed),
            is_endless: source.facts.endless,
            is_caught_up: is_test || pulse.is_caught_up,
            pause: source.source.following().map(|following| following.interval).unwrap_or_default(),
            ..pulse
        }
    }

    /// Brings the item's bytes into the block.
    fn load(&mut self, work: Work) -> Result<Option<Arrival>> {
        match work {
            Work::Part { lane, file, bytes, last } => {
                let length = (bytes.end - bytes.start) as usize;
                file.read_exact_at(self.block.room(length), bytes.start).map_err(|error| {
                    match error.kind() {
                        std::io::ErrorKind::UnexpectedEof => {
                            Diagnostic::error("it shrank while it was read").about(&lane.name)
                        }
                        _ => Diagnostic::from(error).about(&lane.name),
                    }
                })?;
                self.block.bytes.end += length;
                self.shared.received.fetch_add(length as u64, Relaxed);
                Ok(Some(Arrival {
                    lane,
                    supply: if last { Supply::Ended } else { Supply::Flowing },
                    ack: Ack::default(),
                }))
            }
            Work::Bytes { lane, block, supply, ack } => {
                self.shared.segments[self.segment].intake.recycle(std::mem::replace(&mut self.block, block));
                Ok(Some(Arrival { lane, supply, ack }))
            }
            Work::Fail(error) => Err(error),
            Work::Messages { .. } | Work::Batch(_) | Work::Placed(..) | Work::Changes(_) => Ok(None),
            Work::HoldTime(_) | Work::Tick | Work::Barrier | Work::Confirm(_) | Work::End => Ok(None),
        }
    }

    /// `None` when the run is over.
    fn carry(&mut self, ticket: Ticket, work: Work) -> Option<()> {
        let (segment, running) =
            (&self.shared.plan.segments[self.segment], &self.shared.segments[self.segment]);
        let probe = self.shared.settings.probe.as_deref();
        let moment = match work {
            Work::Tick => Moment::Tick(Time::now()),
            Work::Barrier => Moment::Barrier(Time::now()),
            Work::Confirm(_) if self.shared.wants_barriers() => Moment::Barrier(Time::now()),
            Work::End => Moment::End,
            _ => Moment::Data,
        };
        let (mut changes, mut place, mut own_ack) = (Changes::new(), None, None);
        let (mut parcel, mut precut) = (None, None);
        let (arrival, batch) = match work {
            Work::Messages { lane, block, parcel: given, ack } => {
                running.intake.recycle(std::mem::replace(&mut self.block, block));
                precut = Some((parcel.insert(given).cut(&lane, &self.block, ack, &self.cx), lane));
                (Ok(None), None)
            }
            Work::Changes(given) => {
                changes = given;
                (Ok(None), None)
            }
            Work::Batch(batch) => (Ok(None), Some(batch)),
            Work::Placed(batch, after, ack) => {
                (place, own_ack) = (Some(after), Some(ack));
                (Ok(None), Some(batch))
            }
            Work::Confirm(ack) => {
                own_ack = Some(ack);
                (Ok(None), None)
            }
            work => (self.load(work), None),
        };
        let mut has_failed = running.cutting.enter(ticket)?;
        let (cutout, lane) = match arrival {
            Ok(Some(Arrival { lane, supply, ack })) if !*has_failed => {
                (lane.cut(&mut self.block, supply, ack, &self.cx), Some((lane, supply)))
            }
            _ if let Some((cutout, lane)) = precut.filter(|_| !*has_failed) => {
                (cutout, Some((lane, Supply::Flowing)))
            }
            other => (Cutout { failure: other.err(), ..Cutout::default() }, None),
        };
        let Cutout { bytes, mut pieces, offset, mut acks, failure, position } = cutout;
        changes.extend(position.map(|(key, position)| (key, Some(position))));
        // What follows a failure must neither reach a sink nor look like the end of the input.
        *has_failed |= failure.is_some();
        let moment = if *has_failed { Moment::Data } else { moment };
        let mut batch = batch.filter(|_| !*has_failed);
        let place = place.filter(|_| !*has_failed);
        acks.extend(own_ack.filter(|_| !*has_failed));
        drop(has_failed);

        let mut pass = Pass::new(self.shared, ticket, moment, &self.cx, &mut self.scratch);
        pass.outcome.failure = failure;
        let bytes = &self.block.buffer[bytes];
        let began = pass.begin_lap();
        let size =
            bytes.len() + batch.as_ref().filter(|_| began.is_some()).map_or(0, |batch| batch.size() as usize);
        let reader = lane.as_ref().and_then(|(lane, _)| lane.reader.as_ref());
        let is_text = reader.is_some_and(|reader| !reader.is_binary());
        let text = Text::new(if is_text { bytes } else { &[] });
        let mut events = Vec::with_capacity(if pieces.is_empty() { 0 } else { self.batch + self.batch / 8 });
        if let Some(reader) = reader.filter(|_| !pieces.is_empty()) {
            note_replacements(&text, offset, &mut pieces, &self.cx);
            let known = self.decoders.iter().position(|(known, _)| Arc::ptr_eq(known, reader));
            let decoder = match known {
                Some(index) => &mut self.decoders[index].1,
                None => &mut self.decoders.push_mut((reader.clone(), reader.decoder())).1,
            };
            // The first events are whole, so that a misspelt field can be compared with the real ones.
            let is_whole = ticket.number < 2 || pass.is_shown;
            let needed = if is_whole { &weir_api::Fields::All } else { &segment.needed };
            let bytes = if is_text { text.text.as_bytes() } else { bytes };
            decoder.decode(Chunk { text: &text.text, bytes, pieces: &pieces, needed }, &mut events, &self.cx);
            self.batch = events.len();
            parcel.iter().for_each(|parcel| parcel.describe(&mut events, &text, &self.cx));
        }
        if let Some(batch) = &mut batch {
            batch.events(&mut events, &self.cx);
        }
        pass.count_reading(segment.stage, events.len());
        pass.end_lap(began, size);
        pass.show(segment.stage, &events);
        pass.raw = if reader.is_none() { bytes } else { &[] };
        pass.nodes(&segment.nodes, &mut events, moment == Moment::End)?;
        probe.iter().for_each(|probe| probe.count(&pass.outcome.tallies, &pass.outcome.laps));

        let lines = bytecount::count(text.text.as_bytes(), b'\n') as u64;
        let entry = Entry {
            outcome: pass.outcome,
            moment,
            lane,
            bytes,
            text: &text,
            offset,
            lines,
            acks,
            changes,
            place,
            parcel: parcel.as_deref(),
        };
        running.ledger.enter(ticket)?.record(entry, self.shared, self.segment);
        Some(())
    }
}

/// Warns of bytes that were not UTF-8, and moves the pieces to where they are in the text.
fn note_replacements(text: &Text, offset: u64, pieces: &mut [Piece], cx: &Context) {
    for &(_, end) in &text.replacements {
        cx.warn(Span::default(), "encoding", || {
            format!("byte {} is not UTF-8 and became U+FFFD; name the encoding, as in `read FORMAT --encoding latin1`", offset + end as u64)
        });
    }
    for piece in pieces {
        piece.bytes = text.offset_in_text(piece.bytes.start)..text.offset_in_text(piece.bytes.end);
    }
}
