//! The driver of a broker's consumer: it hands messages to the workers.

use std::io::{Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use weir_api::state::Strings;
use weir_api::{
    Ack, AnyConsumer, Context, Diagnostic, Event, Fault, Inlet, MAX_RECORD, Messages, Origin, Path, Piece,
    Provenance, Received, Rejection, Result, Supply, Value,
};

use super::keeper::Keeper;
use super::{Block, Cutout, Feeder, Lane, Text, Work, unreadable};

/// Messages that lie one after the other in a block.
#[derive(Default)]
pub struct Parcel {
    ends: Vec<usize>,
    /// Whether a line break follows each of them, which is no part of it but keeps it apart from the next.
    is_spaced: bool,
    details: Option<(Path, Strings)>,
    parts: Vec<u16>,
    senders: Strings,
    provenance: Vec<Provenance>,
    /// The messages that could not be unpacked.
    rejections: Vec<Rejection>,
}

impl Feeder<'_> {
    pub fn consume_all(&self, name: &str, consumer: Arc<dyn AnyConsumer>) -> Result<(), Fault> {
        let keeper = Keeper::start(consumer.clone(), self.shared)?;
        let lane = Lane::of_messages(name, self.reader(self.implied_format(&[], None))?);
        if lane.is_scanned() {
            return Err(
                Diagnostic::error("this format needs whole files, and cannot be read from messages").into()
            );
        }
        self.shared.owes_acks.store(true, Relaxed);
        while !self.shared.is_stopping() {
            let mut messages = Messages::default();
            // The end of the run may close the connection under it.
            let received = consumer.receive(&mut messages);
            self.intake.hold_time(messages.holds_time);
            let ack = match received
                .map_err(|fault| if self.shared.is_stopping() { Fault::Closed } else { fault })?
            {
                Received::Messages(ticket) => keeper.hold(ticket),
                Received::Nothing => continue,
                Received::End => return Ok(()),
            };
            consumer.resolve(&mut messages, self)?;
            self.hand_over(&messages, &lane, ack)?;
            if consumer.is_pressing() && self.acknowledges_soon() {
                self.confirm(Ack::default())?;
            }
        }
        Err(Fault::Closed)
    }

    /// Messages that grow as they are unpacked fill several blocks, of which the last has the `ack`.
    pub fn hand_over(&self, messages: &Messages, lane: &Arc<Lane>, ack: Ack) -> Result<(), Fault> {
        let is_text = lane.reader.as_ref().is_some_and(|reader| !reader.is_binary());
        let push = |buffer: Vec<u8>, parcel, ack| {
            let block = Block { bytes: 0..buffer.len(), buffer };
            self.intake.push(Work::Messages { lane: lane.clone(), block, parcel: Box::new(parcel), ack })
        };
        let (mut buffer, mut parcel) = (Vec::with_capacity(messages.bodies.size()), Parcel::default());
        let mut plain = 0;
        for (index, body) in messages.bodies.iter().enumerate() {
            if buffer.len() > 2 * self.shared.settings.chunk {
                push(std::mem::take(&mut buffer), std::mem::take(&mut parcel), Ack::default())?;
            }
            let start = buffer.len();
            if self.is_plain(body) {
                buffer.extend_from_slice(body);
                plain += body.len() as u64;
            } else if let Err(error) = self.unpack(body, &mut buffer) {
                buffer.truncate(start);
                parcel.rejections.push(rejection(body, error.message()));
            }
            buffer.extend(is_text.then_some(b'\n'));
            parcel.is_spaced = is_text;
            parcel.ends.push(buffer.len());
            parcel.parts.extend(messages.parts.get(index));
            if !messages.senders.is_empty() {
                parcel.senders.push(messages.senders.get(index));
            }
            parcel.provenance.extend(messages.provenance.get(index));
            if let Some((field, details)) = &messages.details {
                let (_, own) = parcel.details.get_or_insert_with(|| (field.clone(), Strings::default()));
                own.push(details.get(index));
            }
        }
        self.received.fetch_add(plain, Relaxed);
        push(buffer, parcel, ack)
    }

    /// Takes a message's compression and encoding off.
    fn unpack(&self, body: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let found = self.unwrap(None, Box::new(Cursor::new(body.to_vec())), false)?;
        match found.stream.take(MAX_RECORD as u64 + 1).read_to_end(out).map_err(unreadable)? {
            ..=MAX_RECORD => Ok(()),
            _ => Err(Diagnostic::error(format!(
                "the message has more than {} MiB once it is decompressed",
                MAX_RECORD >> 20
            ))),
        }
    }
}

impl Parcel {
    /// Cuts each message with a splitter of its own, so that none can run into the next.
    pub fn cut(&mut self, lane: &Lane, block: &Block, ack: Ack, cx: &Context) -> Cutout {
        cx.notes.borrow_mut().rejections.append(&mut self.rejections);
        let (mut pieces, mut start) = (Vec::with_capacity(self.ends.len()), 0);
        for (reader, &next) in lane.reader.iter().cycle().zip(&self.ends) {
            let end = next - usize::from(self.is_spaced);
            let (mut splitter, earlier) = (reader.splitter(), cx.notes.borrow().rejections.len());
            let whole = Origin { start: start as u32, end: end as u32 };
            while start < end {
                match splitter.split(&block.buffer[start..end], Supply::Ended, cx) {
                    Ok(Some(cut)) if cut.length > 0 => {
                        pieces.push(Piece { bytes: start..start + cut.length, context: cut.context });
                        start += cut.length;
                    }
                    outcome => {
                        let error = outcome.err();
                        let reason = error.as_ref().map_or("the message is cut off", Diagnostic::message);
                        cx.notes.borrow_mut().rejections.push(rejection(&block.buffer[start..end], reason));
                        start = end;
                    }
                }
            }
            for rejection in
                cx.notes.borrow_mut().rejections[earlier..].iter_mut().filter(|_| !self.senders.is_empty())
            {
                rejection.origin = if rejection.data.is_some() { whole } else { rejection.origin };
            }
            start = next;
        }
        Cutout { bytes: block.bytes.clone(), pieces, acks: vec![ack], ..Cutout::default() }
    }

    /// The peer whose message has this byte, and where that message begins.
    pub fn sender_at(&self, offset: usize) -> Option<(&str, usize)> {
        let index = self.ends.partition_point(|&end| end <= offset);
        let name = (index < self.senders.len()).then(|| str::from_utf8(self.senders.get(index)))?.ok()?;
        Some((name, index.checked_sub(1).map_or(0, |before| self.ends[before])))
    }

    /// Gives each event the part and the details of its message.
    pub fn describe<'a>(&'a self, events: &mut [Event<'a>], text: &Text, cx: &'a Context) {
        let placed =
            |(known, &end): (&Provenance, _)| Provenance { end: text.offset_in_text(end) as u32, ..*known };
        cx.provenance.borrow_mut().extend(self.provenance.iter().zip(&self.ends).map(placed));
        let mut message = 0;
        for event in events.iter_mut().filter(|_| self.details.is_some() || !self.parts.is_empty()) {
            let start = text.offset_in_original(event.origin.start as usize);
            while message + 1 < self.ends.len() && self.ends[message] <= start {
                message += 1;
            }
            event.part = self.parts.get(message).copied().unwrap_or(0);
            if let Some((field, details)) = &self.details {
                let json = std::str::from_utf8(details.get(message)).expect("details are JSON");
                event.record = field.set(event.record, Value::Json(json), &cx.arena);
            }
        }
    }
}

fn rejection(message: &[u8], reason: &str) -> Rejection {
    Rejection { origin: Default::default(), data: Some(message.to_vec()), reason: reason.to_owned() }
}
