//! The bounded queue between a source and the workers. It numbers the items.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_api::{Ack, Batch, Diagnostic, Fault, Pulse, Supply};

use super::{Lane, Parcel};
use crate::follow::Changes;

/// Room before a block's bytes, where the unfinished record of the block before can go without moving them.
const HEADROOM: usize = 16 << 10;

/// A source that is still failing does so again within this time.
const FAILING: Duration = Duration::from_secs(100);

/// A reusable buffer, of which `bytes` are in use.
#[derive(Default)]
pub struct Block {
    pub buffer: Vec<u8>,
    pub bytes: Range<usize>,
}

impl Block {
    /// Empties it, and returns room for `size` bytes.
    pub fn room(&mut self, size: usize) -> &mut [u8] {
        if !(HEADROOM + size..HEADROOM + size + (1 << 20)).contains(&self.buffer.len()) {
            self.buffer = vec![0; HEADROOM + size];
        }
        self.bytes = HEADROOM..HEADROOM;
        &mut self.buffer[HEADROOM..][..size]
    }
}

pub enum Work {
    /// A part of a file, for the worker to read. The lane ends with the part that is `last`.
    Part {
        lane: Arc<Lane>,
        file: Arc<File>,
        bytes: Range<u64>,
        last: bool,
    },
    Bytes {
        lane: Arc<Lane>,
        block: Block,
        supply: Supply,
        ack: Ack,
    },
    Messages {
        lane: Arc<Lane>,
        block: Block,
        parcel: Box<Parcel>,
        ack: Ack,
    },
    Batch(Box<dyn Batch>),
    /// A batch, with the name of its lane and the position after it.
    Placed(Box<dyn Batch>, (String, u64), Ack),
    /// A barrier that a source waits for.
    Confirm(Ack),
    /// Positions that no lane carries.
    Changes(Changes),
    /// From here on, whether lanes that may begin earlier are still to come. It is not an item.
    HoldTime(bool),
    Tick,
    /// Everything before it is made durable, and then acknowledged.
    Barrier,
    Fail(Diagnostic),
    /// Given again and again once the input is over, until every stage has finished.
    End,
}

pub struct Intake {
    queue: Mutex<Queue>,
    has_work: Condvar,
    has_room: Condvar,
    chunk: usize,
    capacity: usize,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Work>,
    next_number: u64,
    is_closed: bool,
    /// For the items that are being queued, and for those that are being taken.
    holds_time: [bool; 2],
    /// When the source last failed, if it has given nothing since.
    failed: Option<Instant>,
    spare_blocks: Vec<Block>,
    /// The lanes that may pause in the middle of a record.
    streams: Vec<(Weak<Lane>, Instant)>,
}

impl Intake {
    /// No item holds more than `chunk` bytes, so `capacity` items bound the memory.
    pub fn new(chunk: usize, capacity: usize) -> Self {
        Self { queue: Mutex::default(), has_work: Condvar::new(), has_room: Condvar::new(), chunk, capacity }
    }

    /// Waits while the queue is full.
    pub fn push(&self, work: Work) -> Result<(), Fault> {
        let mut queue = self.queue.lock();
        self.has_room.wait_while(&mut queue, |queue| queue.items.len() >= self.capacity && !queue.is_closed);
        if queue.is_closed {
            return Err(Fault::Closed);
        }
        if let Work::Bytes { lane, .. } = &work {
            queue
                .streams
                .retain(|(known, _)| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(lane));
            queue.streams.push((Arc::downgrade(lane), Instant::now()));
        }
        queue.failed = None;
        let is_divisible = matches!(work, Work::Part { .. });
        queue.items.push_back(work);
        _ = if is_divisible { self.has_work.notify_all() > 0 } else { self.has_work.notify_one() };
        Ok(())
    }

    pub fn hold_time(&self, holds: bool) {
        let mut queue = self.queue.lock();
        if std::mem::replace(&mut queue.holds_time[0], holds) != holds && !queue.is_closed {
            queue.items.push_back(Work::HoldTime(holds));
            self.has_work.notify_one();
        }
    }

    /// Silence is then no sign that the source has caught up.
    pub fn note_failure(&self) {
        self.queue.lock().failed = Some(Instant::now());
    }

    /// Puts a tick or a barrier ahead of the data, and tells idle lanes how long they have paused.
    /// Returns whether the workers had nothing to do.
    pub fn tick(&self, work: Work, interval: Duration) -> bool {
        let mut guard = self.queue.lock();
        let queue = &mut *guard;
        if queue.is_closed || matches!(queue.items.front(), Some(Work::Tick | Work::Barrier)) {
            return false;
        }
        let is_idle = queue.items.is_empty();
        if is_idle {
            let paused = queue.streams.iter().filter(|(_, last)| last.elapsed() >= interval);
            let waiting = paused.filter_map(|(lane, last)| {
                Some((lane.upgrade().filter(|lane| lane.has_tail())?, last.elapsed()))
            });
            let pause = |(lane, quiet)| Work::Bytes {
                lane,
                block: Block::default(),
                supply: Supply::Paused(quiet),
                ack: Ack::default(),
            };
            queue.items.extend(waiting.map(pause));
            queue.items.push_back(work);
        } else {
            queue.items.push_front(work);
        }
        self.has_work.notify_one();
        is_idle
    }

    /// Ends the input. What is queued is still worked on, and then `last`.
    pub fn close(&self, last: Option<Work>) {
        let mut queue = self.queue.lock();
        let was_open = !std::mem::replace(&mut queue.is_closed, true);
        queue.items.extend(last.filter(|_| was_open));
        self.has_work.notify_all();
        self.has_room.notify_all();
    }

    /// Ends the input, and gives back what is queued.
    pub fn abandon(&self) {
        let mut queue = self.queue.lock();
        queue.is_closed = true;
        let dropped = std::mem::take(&mut queue.items);
        drop(queue);
        drop(dropped);
        self.has_work.notify_all();
        self.has_room.notify_all();
    }

    /// Waits for the next item, and returns it with its number and with what the queue knows of the input.
    pub fn take(&self) -> (u64, Work, Pulse) {
        let mut queue = self.queue.lock();
        self.has_work.wait_while(&mut queue, |queue| {
            while let Some(&Work::HoldTime(holds)) = queue.items.front() {
                (queue.holds_time[1], _) = (holds, queue.items.pop_front());
                self.has_room.notify_all();
            }
            queue.items.is_empty() && !queue.is_closed
        });
        let work = match queue.items.front_mut() {
            Some(Work::Part { lane, file, bytes, .. }) if bytes.end - bytes.start > self.chunk as u64 => {
                let first = bytes.start..bytes.start + self.chunk as u64;
                bytes.start = first.end;
                Work::Part { lane: lane.clone(), file: file.clone(), bytes: first, last: false }
            }
            _ => {
                // The source is woken for several items at once.
                if queue.items.len() <= self.capacity / 2 + 1 {
                    self.has_room.notify_all();
                }
                queue.items.pop_front().unwrap_or(Work::End)
            }
        };
        queue.next_number += 1;
        let is_caught_up =
            queue.items.is_empty() && queue.failed.is_none_or(|failed| failed.elapsed() > FAILING);
        (
            queue.next_number - 1,
            work,
            Pulse { holds_time: queue.holds_time[1], is_caught_up, ..Pulse::default() },
        )
    }

    pub fn spare_block(&self) -> Block {
        self.queue.lock().spare_blocks.pop().unwrap_or_default()
    }

    pub fn recycle(&self, block: Block) {
        let mut queue = self.queue.lock();
        if (1..2 * (HEADROOM + self.chunk)).contains(&block.buffer.len())
            && queue.spare_blocks.len() < self.capacity
        {
            queue.spare_blocks.push(block);
        }
    }
}
