//! One ordered run of bytes, and the record that is left unfinished between its blocks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{
    Ack, Context, Diagnostic, MAX_RECORD, Piece, Reader, Receipt, Rejection, Result, Splitter, Supply,
};

use super::Block;
use crate::follow::{Position, Tracker};

/// A tail longer than this is searched again only once it has doubled, which keeps long records linear.
const SHORT_TAIL: usize = 256 << 10;
/// How much of an over-long record its dead letter holds.
const EXCERPT: usize = 64 << 10;

pub struct Lane {
    pub name: String,
    /// Lanes with the same are one, as far as time goes.
    pub id: u64,
    /// `None` for bytes that are not read as events.
    pub reader: Option<Arc<dyn Reader>>,
    /// How many line breaks are done with. Only the ledger touches it.
    pub lines: AtomicU64,
    /// It is a peer's or a followed object's: its faults do not end the run, and checkpoints do not list it.
    pub is_peer: bool,
    /// Its bytes are a broker's messages, so they have no line numbers or offsets.
    pub has_messages: bool,
    /// For a peer that is to hear what became of its bytes.
    pub receipt: OnceLock<Arc<Mutex<Receipt>>>,
    /// The peer's bytes ended in a fault.
    is_broken_off: AtomicBool,
    /// Why no more of the peer's bytes can be cut into records.
    unreadable: OnceLock<Diagnostic>,
    cutting: Mutex<Cutting>,
}

struct Cutting {
    splitter: Option<Box<dyn Splitter>>,
    tail: Vec<u8>,
    /// How long the tail was when it was last searched.
    searched: usize,
    /// The rest of an over-long line is being passed over.
    skipping: bool,
    /// Where in the lane the tail starts.
    offset: u64,
    /// Each is owed once the lane is cut up to its offset.
    acks: VecDeque<(u64, Ack)>,
    /// For an object that is followed.
    tracker: Option<Box<Tracker>>,
}

/// The whole records of one block.
#[derive(Default)]
pub struct Cutout {
    /// Where they are in the block's buffer. Pieces are counted from the start of this.
    pub bytes: Range<usize>,
    pub pieces: Vec<Piece>,
    /// Where in the lane they start.
    pub offset: u64,
    pub acks: Vec<Ack>,
    /// Why nothing after them can be read.
    pub failure: Option<Diagnostic>,
    /// The key of a followed object, and its position after them.
    pub position: Option<(Arc<str>, Position)>,
}

impl Lane {
    /// `offset` is where in the object the first byte stands.
    pub fn new(name: &str, reader: Option<Arc<dyn Reader>>, offset: u64) -> Arc<Self> {
        let splitter = reader.as_ref().map(|reader| reader.splitter());
        let cutting = Cutting {
            splitter,
            tail: Vec::new(),
            searched: 0,
            skipping: false,
            offset,
            acks: VecDeque::new(),
            tracker: None,
        };
        Arc::new(Self {
            name: name.to_owned(),
            id: Self::id_of(name),
            reader,
            lines: AtomicU64::new(0),
            is_peer: false,
            has_messages: false,
            receipt: OnceLock::new(),
            is_broken_off: false.into(),
            unreadable: OnceLock::new(),
            cutting: Mutex::new(cutting),
        })
    }

    pub fn is_scanned(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.scanner().is_some())
    }

    /// Gives a new lane to a peer.
    pub fn of_peer(self: Arc<Self>, peer: &str) -> Arc<Self> {
        let lane = Arc::into_inner(self).expect("the lane is not shared yet");
        Arc::new(Self { name: peer.to_owned(), id: Self::id_of(peer), is_peer: true, ..lane })
    }

    /// The same for one message. All such lanes share their time.
    pub fn of_sender(self: Arc<Self>, peer: &str) -> Arc<Self> {
        Arc::new(Self { id: 0, ..Arc::into_inner(self.of_peer(peer)).expect("the lane is not shared yet") })
    }

    pub fn id_of(name: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64(name.as_bytes())
    }

    pub fn of_messages(name: &str, reader: Option<Arc<dyn Reader>>) -> Arc<Self> {
        let lane = Arc::into_inner(Self::new(name, reader, 0)).expect("the lane is not shared yet");
        Arc::new(Self { is_peer: true, has_messages: true, ..lane })
    }

    /// Makes the end of the lane reject its unfinished record, rather than read it.
    pub fn break_off(&self) {
        self.is_broken_off.store(true, Relaxed);
    }

    pub fn check_is_readable(&self) -> Result<()> {
        self.unreadable.get().cloned().map_or(Ok(()), Err)
    }

    pub fn has_tail(&self) -> bool {
        self.cutting.try_lock().is_some_and(|cutting| !cutting.tail.is_empty())
    }

    /// Joins the block to the tail, and cuts off the whole records. Blocks must come in order.
    pub fn cut(&self, block: &mut Block, supply: Supply, ack: Ack, cx: &Context) -> Cutout {
        if !self.is_peer {
            return self.cut_records(block, supply, ack, cx);
        }
        let reject = |bytes: &[u8], reason: &str| {
            let data = Some(bytes[..bytes.len().min(EXCERPT)].to_vec());
            let rejection = Rejection { origin: Default::default(), data, reason: reason.to_owned() };
            cx.notes.borrow_mut().rejections.extend((!bytes.is_empty()).then_some(rejection));
        };
        if let Some(error) = self.unreadable.get() {
            reject(&block.buffer[block.bytes.clone()], error.message());
            return Cutout::default();
        }
        let is_broken_off = supply == Supply::Ended && self.is_broken_off.load(Relaxed);
        let supply = if is_broken_off { Supply::Paused(Duration::MAX) } else { supply };
        let mut cutout = self.cut_records(block, supply, ack, cx);
        let reason = match cutout.failure.take() {
            Some(error) => self.unreadable.get_or_init(|| error).message(),
            None if is_broken_off => "the connection was broken off inside this record",
            None => return cutout,
        };
        reject(&std::mem::take(&mut self.cutting.lock().tail), reason);
        cutout
    }

    fn cut_records(&self, block: &mut Block, supply: Supply, ack: Ack, cx: &Context) -> Cutout {
        let cutting = &mut *self.cutting.lock();
        let (offset, length) = (cutting.offset, cutting.tail.len() + block.bytes.len());
        if ack.is_awaited() {
            cutting.acks.push_back((offset + length as u64, ack));
        }
        if let Some(start) = block.bytes.start.checked_sub(cutting.tail.len()) {
            block.buffer[start..block.bytes.start].copy_from_slice(&cutting.tail);
            block.bytes.start = start;
        } else {
            cutting.tail.extend_from_slice(&block.buffer[block.bytes.clone()]);
            let is_soon = length < (2 * cutting.searched).min(MAX_RECORD) && length > SHORT_TAIL;
            if is_soon
                && (supply == Supply::Flowing || (supply != Supply::Ended && length == cutting.searched))
            {
                return Cutout { offset, ..Cutout::default() };
            }
            *block = Block { buffer: std::mem::take(&mut cutting.tail), bytes: 0..length };
        }
        let mut pieces = Vec::new();
        let used = cutting.split(&block.buffer[block.bytes.clone()], supply, &mut pieces, cx);
        let (used, failure) = match used {
            Ok(used) => (used, None),
            Err(error) => (pieces.last().map_or(0, |piece| piece.bytes.end), Some(error.about(&self.name))),
        };
        let end = block.bytes.start + used;
        if used == 0 && block.bytes.start == 0 && block.buffer.len() == length {
            cutting.tail = std::mem::take(&mut block.buffer);
        } else {
            cutting.tail.clear();
            cutting.tail.extend_from_slice(&block.buffer[end..block.bytes.end]);
        }
        (cutting.searched, cutting.offset) = (cutting.tail.len(), offset + used as u64);
        let owed = cutting.acks.iter().take_while(|(end, _)| *end <= cutting.offset).count();
        let acks = cutting.acks.drain(..owed).map(|(_, ack)| ack).collect();
        let position = cutting.track(block.buffer.get(block.bytes.start..end).unwrap_or_default(), supply);
        Cutout { bytes: block.bytes.start..end, pieces, offset, acks, failure, position }
    }
}

/// The lane of an object that is followed.
impl Lane {
    /// It goes on at the tracker's position, which `lead_in` prepares the splitter for.
    pub fn resumed(
        name: &str,
        reader: Option<Arc<dyn Reader>>,
        lead_in: &[u8],
        tracker: Tracker,
    ) -> Arc<Self> {
        let lane = Self::new(name, reader, 0).of_peer(name);
        if !lead_in.is_empty() {
            lane.pass_over(lead_in);
            lane.stop_passing_over(false);
        }
        lane.lines.store(tracker.position.lines, Relaxed);
        let mut cutting = lane.cutting.lock();
        (cutting.offset, cutting.tracker) = (tracker.position.offset, Some(Box::new(tracker)));
        drop(cutting);
        lane
    }

    pub fn tracked<T>(&self, look: impl FnOnce(&mut Tracker) -> T) -> T {
        look(self.cutting.lock().tracker.as_mut().expect("the lane is of a followed object"))
    }

    /// Where the bytes that it has been given end.
    pub fn fed(&self) -> u64 {
        let cutting = self.cutting.lock();
        cutting.offset + cutting.tail.len() as u64
    }

    /// Lets the splitter see bytes whose events are not wanted.
    pub fn pass_over(&self, bytes: &[u8]) {
        let mut block = Block { buffer: bytes.to_vec(), bytes: 0..bytes.len() };
        self.cut_records(&mut block, Supply::Flowing, Ack::default(), &Context::new(0));
    }

    pub fn stop_passing_over(&self, keeps_tail: bool) {
        self.cutting.lock().searched = 0;
        self.cut_records(
            &mut Block::default(),
            Supply::Paused(Duration::MAX),
            Ack::default(),
            &Context::new(0),
        );
        let mut cutting = self.cutting.lock();
        if !keeps_tail {
            let tail = std::mem::take(&mut cutting.tail);
            cutting.offset += tail.len() as u64;
            cutting.track(&tail, Supply::Flowing);
        }
    }
}

impl Cutting {
    fn track(&mut self, bytes: &[u8], supply: Supply) -> Option<(Arc<str>, Position)> {
        let tracker = self.tracker.as_mut()?;
        let was_done = tracker.position.is_done;
        let lead_in = self.splitter.as_ref().map_or(Some(Vec::new()), |splitter| splitter.lead_in());
        tracker.advance(bytes, supply, lead_in.filter(|_| !self.skipping));
        (!bytes.is_empty() || tracker.position.is_done != was_done)
            .then(|| (tracker.key.clone(), tracker.position.clone()))
    }

    /// Returns how many bytes are done with.
    fn split(
        &mut self,
        input: &[u8],
        supply: Supply,
        pieces: &mut Vec<Piece>,
        cx: &Context,
    ) -> Result<usize> {
        let Some(splitter) = &mut self.splitter else { return Ok(input.len()) };
        let mut at = 0;
        loop {
            if self.skipping {
                let Some(newline) = memchr::memchr(b'\n', &input[at..]) else { return Ok(input.len()) };
                (at, self.skipping) = (at + newline + 1, false);
            }
            let window = &input[at..input.len().min(at + MAX_RECORD)];
            let supply = if at + window.len() < input.len() { Supply::Flowing } else { supply };
            if window.is_empty() && supply != Supply::Ended {
                return Ok(at);
            }
            match splitter.split(window, supply, cx)? {
                Some(cut) => {
                    pieces.push(Piece { bytes: at..at + cut.length, context: cut.context });
                    at += cut.length;
                    if at == input.len() {
                        return Ok(at);
                    }
                }
                None if window.len() < MAX_RECORD => return Ok(at),
                None => {
                    let overflow = splitter.overflow(window);
                    let reason = format!("a record is longer than the limit of {} MiB", MAX_RECORD >> 20);
                    if !overflow.skip_line {
                        return Err(Diagnostic::error(reason)
                            .help(overflow.hint.unwrap_or("check that this is the right format")));
                    }
                    let reason = overflow.hint.map_or(reason.clone(), |hint| format!("{reason}; {hint}"));
                    let line = &window[..memchr::memchr(b'\n', &window[..EXCERPT]).unwrap_or(EXCERPT)];
                    cx.notes.borrow_mut().rejections.push(Rejection {
                        origin: (at..at).into(),
                        data: Some(line.to_vec()),
                        reason,
                    });
                    self.skipping = true;
                }
            }
        }
    }
}
