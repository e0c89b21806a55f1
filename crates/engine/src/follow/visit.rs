//! Reading one object from its position to its end.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use weir_api::{Ack, Diagnostic, Fault, Loader, Object, Stream, Supervisor, Supply};

use super::position::{HEAD, checksum};
use super::{Position, Tracker};
use crate::input::{Feeder, Lane, Unwrapped, Work, fetch_all, unreadable_fault};
use crate::plan::Reading;

/// The longest footer.
const FOOTER: usize = 64;

#[derive(Clone)]
pub struct Visitor<'v> {
    pub feeder: &'v Feeder<'v>,
    pub loader: &'v dyn Loader,
    pub run: Arc<dyn Supervisor>,
}

pub struct Visit<'o> {
    object: &'o Object,
    position: Position,
    lane: Option<Arc<Lane>>,
    /// Where the object is opened, if that is just before the position rather than at its start.
    from: Option<u64>,
}

/// Each has the lane that holds the object's position now, if there is one.
pub enum Ending {
    Read(Option<Arc<Lane>>),
    /// With the reason, unless the object is gone.
    Unopened(Option<Arc<Lane>>, Option<String>),
    Damaged(Option<Arc<Lane>>, Diagnostic),
    /// The bytes before the position are not those that were read.
    Replaced(Option<Arc<Lane>>),
}

impl<'o> Visit<'o> {
    pub fn new(object: &'o Object, position: Position, lane: Option<Arc<Lane>>) -> Self {
        // A change that has not made it longer may be anywhere in it.
        let has_only_grown = object.size > position.size || object.version == position.version;
        let may_seek = has_only_grown
            && position.offset > 0
            && lane
                .as_ref()
                .map_or(position.shortcut.is_some(), |lane| lane.tracked(|tracker| tracker.is_plain));
        let from =
            position.proof.filter(|_| may_seek).map(|proof| position.offset - u64::from(proof.window_length));
        Self { object, position, lane, from }
    }
}

impl Visitor<'_> {
    pub fn visit_all(
        &self,
        visits: Vec<Visit>,
        mut note: impl FnMut(&Object, Ending) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let wanted: Vec<_> = visits.iter().map(|visit| (visit.object, visit.from.unwrap_or(0))).collect();
        let mut visits = visits.into_iter();
        fetch_all(self.loader, &wanted, &self.run, |opened| {
            let Visit { object, position, mut lane, from } =
                visits.next().expect("each visit is fetched once");
            let ending = match opened {
                Ok(Some(stream)) => match self.read(object, &position, &mut lane, from.is_some(), stream) {
                    Ok(true) => Ending::Read(lane),
                    Ok(false) => Ending::Replaced(lane),
                    Err(Fault::Closed) => return Err(Fault::Closed),
                    Err(fault) => Ending::Damaged(lane, fault.into_error()),
                },
                Ok(None) => Ending::Unopened(lane, None),
                Err(Fault::Reject(reason)) => Ending::Unopened(lane, Some(reason)),
                Err(fault) => return Err(fault),
            };
            note(object, ending)
        })
    }

    /// Returns whether the object is still the one that `position` is of. If so, `kept` becomes its lane.
    fn read(
        &self,
        object: &Object,
        position: &Position,
        kept: &mut Option<Arc<Lane>>,
        has_sought: bool,
        stream: Stream,
    ) -> Result<bool, Fault> {
        let resumed = if has_sought {
            self.resume(object, position, kept.as_ref(), stream)
        } else {
            self.replay(object, position, stream)
        };
        let Some((lane, mut stream)) = resumed? else { return Ok(false) };
        lane.tracked(|tracker| {
            (tracker.position.version, tracker.position.size) = (object.version.clone(), object.size);
            (tracker.position.is_done, tracker.end) = (false, None);
        });
        let lane = kept.insert(lane);
        if lane.is_scanned() {
            let tracker = lane.tracked(|tracker| Tracker { is_plain: false, ..tracker.clone() });
            let (scanned, lane) =
                (lane.clone(), kept.insert(Lane::resumed(&object.name, None, &[], tracker)));
            let is_skipped = position.proof.is_none() && position.version == object.version;
            if is_skipped || self.loader.is_complete(object) {
                (!is_skipped).then(|| self.feeder.scan_stream(&scanned, stream)).transpose()?;
                self.end(lane.clone())?;
            }
            return Ok(true);
        }
        let (mut fed, mut held) = (lane.fed(), Vec::new());
        let chunk = self.feeder.shared.settings.chunk;
        let send = |bytes: &[u8], supply| {
            let mut block = self.feeder.intake.spare_block();
            block.room(bytes.len().max(chunk))[..bytes.len()].copy_from_slice(bytes);
            block.bytes.end += bytes.len();
            self.feeder.intake.push(Work::Bytes {
                lane: lane.clone(),
                block,
                supply,
                ack: Ack::default(),
            })?;
            Ok::<_, Fault>(lane.check_is_readable().is_ok())
        };
        loop {
            let wanted = (chunk + FOOTER - held.len()) as u64;
            match stream.by_ref().take(wanted).read_to_end(&mut held) {
                Ok(count) if count as u64 == wanted => {}
                Ok(_) => break,
                Err(error) => return send(&held, Supply::Flowing).and(Err(unreadable_fault(error))),
            }
            fed += chunk as u64;
            if !send(&held[..chunk], Supply::Flowing)? {
                return Ok(true);
            }
            held.drain(..chunk);
        }
        let footer = lane
            .reader
            .as_ref()
            .map_or(0, |reader| reader.footer(&held[held.len().saturating_sub(FOOTER)..]));
        let (records, footer) = held.split_at(held.len() - footer);
        let end = fed + records.len() as u64;
        let is_plain =
            lane.tracked(|tracker| (tracker.end = Some((end, !footer.is_empty())), tracker.is_plain).1);
        let is_as_listed = !is_plain || end + footer.len() as u64 == object.size;
        if send(records, Supply::Flowing)? && is_as_listed && self.loader.is_complete(object) {
            send(footer, Supply::Ended)?;
        }
        Ok(true)
    }

    /// Goes on in a stream that starts just before the position.
    fn resume(
        &self,
        object: &Object,
        position: &Position,
        kept: Option<&Arc<Lane>>,
        stream: Stream,
    ) -> Result<Option<Resumed>, Fault> {
        let (proof, mut window, mut stream) =
            (position.proof.unwrap_or_default(), Vec::new(), self.feeder.counted(stream));
        stream
            .by_ref()
            .take(proof.window_length.into())
            .read_to_end(&mut window)
            .map_err(unreadable_fault)?;
        if (window.len() as u32, checksum(0, &window)) != (proof.window_length, proof.window) {
            return Ok(None);
        }
        if let Some(lane) = kept {
            let waiting = lane.fed() - position.offset;
            let passed =
                io::copy(&mut stream.by_ref().take(waiting), &mut io::sink()).map_err(unreadable_fault)?;
            return Ok((passed == waiting).then(|| (lane.clone(), stream)));
        }
        let shortcut = position.shortcut.as_ref().expect("with neither, the object is read from its start");
        let tracker =
            Tracker { window, ..Tracker::new(object, position.clone(), shortcut.format.clone(), true) };
        let reader = self.feeder.reader(tracker.format.as_deref())?;
        Ok(Some((Lane::resumed(&object.name, reader, &shortcut.lead_in, tracker), stream)))
    }

    /// Goes through what lies before the position without giving its events, so that headers are seen.
    fn replay(&self, object: &Object, position: &Position, stream: Stream) -> Result<Option<Resumed>, Fault> {
        let Unwrapped { reader, format, mut stream, offset, is_plain } = self.unwrap(object, stream)?;
        let start = Position { offset, ..Position::at_start(object) };
        let tracker = Tracker::new(object, start, format.map(str::to_owned), is_plain);
        let lane = Lane::resumed(&object.name, reader, &[], tracker);
        let is_same = if lane.is_scanned() || position.offset <= offset {
            true
        } else if position.proof.is_none() && position.version == object.version {
            let (length, mut held) = (if is_plain { position.offset - offset } else { u64::MAX }, Vec::new());
            self.each_block(stream.by_ref().take(length), |bytes| {
                held.extend_from_slice(bytes);
                lane.pass_over(held.drain(..held.len().saturating_sub(FOOTER)).as_slice());
            })?;
            let footer =
                held.split_off(held.len() - lane.reader.as_ref().map_or(0, |reader| reader.footer(&held)));
            lane.pass_over(&held);
            lane.stop_passing_over(true);
            stream = Box::new(io::Cursor::new(footer).chain(stream));
            true
        } else if position.proof.is_none() && !(is_plain && object.size > position.size) {
            false
        } else {
            self.each_block(stream.by_ref().take(position.offset - offset), |bytes| lane.pass_over(bytes))?;
            // What was passed over unread may end inside a record, which is then read whole.
            lane.stop_passing_over(position.proof.is_none());
            let reached = lane.tracked(|tracker| tracker.position.proof.map(|proof| proof.whole));
            lane.fed() == position.offset && position.proof.is_none_or(|proof| Some(proof.whole) == reached)
        };
        lane.lines.store(lane.tracked(|tracker| tracker.position.lines), Relaxed);
        Ok(is_same.then_some((lane, stream)))
    }

    /// The furthest of these positions whose bytes the object begins with. If it ends before one that it
    /// begins like, it has nothing new.
    pub fn recognise(
        &self,
        object: &Object,
        mut positions: Vec<&Position>,
    ) -> Result<Option<Position>, Fault> {
        positions.retain(|position| position.proof.is_some() && position.offset > 0);
        let mut stops: Vec<_> = positions.iter().map(|position| position.offset).chain([HEAD]).collect();
        stops.sort_unstable();
        if positions.is_empty() {
            return Ok(None);
        }
        let stream = self.loader.open(object, 0, &self.run)?.ok_or_else(|| Fault::retry("it has moved"))?;
        let Unwrapped { mut stream, mut offset, .. } = self.unwrap(object, stream)?;
        let (mut sum, mut found, mut like) = (0, None, Vec::new());
        for &stop in &stops {
            self.each_block(stream.by_ref().take(stop.saturating_sub(offset)), |bytes| {
                (sum, offset) = (checksum(sum, bytes), offset + bytes.len() as u64);
            })?;
            if offset < stop {
                let is_part = like.iter().any(|&further| further > offset);
                return Ok(if is_part { Some(Position::at_end(object)) } else { found });
            }
            for (position, proof) in positions.iter().filter_map(|position| Some((position, position.proof?)))
            {
                like.extend((stop == HEAD && proof.head == Some(sum)).then_some(position.offset));
                if (position.offset, proof.whole) == (stop, sum) {
                    let proof = Some(proof);
                    found = Some(Position { offset: stop, proof, ..Position::at_start(object) });
                }
            }
        }
        Ok(found)
    }

    /// A program that goes on writing at its old place in a truncated file leaves zeros before it.
    fn unwrap(&self, object: &Object, stream: Stream) -> Result<Unwrapped, Fault> {
        let (mut stream, mut zeros) = (BufReader::with_capacity(64 << 10, stream), 0);
        let is_read = !matches!(self.feeder.segment.reading, Reading::Raw);
        let mut has_hole = is_read && stream.fill_buf().map_err(unreadable_fault)?.starts_with(&[0; 4]);
        while has_hole {
            let count =
                stream.fill_buf().map_err(unreadable_fault)?.iter().take_while(|&&byte| byte == 0).count();
            stream.consume(count);
            (zeros, has_hole) = (zeros + count as u64, count > 0);
        }
        let found = self.feeder.unwrap(Some(&object.name), Box::new(stream), false)?;
        Ok(Unwrapped { offset: found.offset + zeros, ..found })
    }

    fn each_block(&self, mut stream: impl Read, mut take: impl FnMut(&[u8])) -> Result<(), Fault> {
        let mut buffer = vec![0; self.feeder.shared.settings.chunk];
        while !self.run.is_stopping() {
            match stream.read(&mut buffer).map_err(unreadable_fault)? {
                0 => return Ok(()),
                count => take(&buffer[..count]),
            }
        }
        Err(Fault::Closed)
    }
}

/// The lane, and the bytes that it has not had.
type Resumed = (Arc<Lane>, Stream);
