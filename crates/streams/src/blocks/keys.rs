//! The state of `by`: each key's copy of the block, and the alarms that the copies have set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashTable;
use weir_api::state::{self, Strings, hash};
use weir_api::{Result, State};

use crate::clock::{Micros, NEVER};
use crate::node::Node;

pub struct Slot {
    /// The key as it is compared, and then its values as they were first spelled, packed.
    bytes: Box<[u8]>,
    key_length: u32,
    hash: u32,
    /// The time of day of its last event. It is 0 until it has had one in this run.
    pub seen: Micros,
    pub state: Box<State>,
}

impl Slot {
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    pub fn values(&self) -> &[u8] {
        &self.bytes[self.key_length as usize..]
    }
}

/// The alarms on one clock.
#[derive(Default)]
pub struct Alarms {
    /// Each slot's.
    due: Vec<Micros>,
    /// It may also have earlier ones of theirs, which no longer count.
    queue: BinaryHeap<Reverse<(Micros, u32)>>,
}

impl Alarms {
    fn of(due: Vec<Micros>) -> Self {
        let set = due.iter().zip(0..).filter(|(due, _)| **due != NEVER);
        Self { queue: set.map(|(&due, slot)| Reverse((due, slot))).collect(), due }
    }

    /// One that is set for earlier stays, and then finds nothing to do.
    #[inline]
    pub fn set(&mut self, slot: usize, due: Micros) {
        if due != NEVER && due < self.due[slot] {
            self.due[slot] = due;
            self.queue.push(Reverse((due, slot as u32)));
        }
    }

    #[inline]
    pub fn next(&self) -> Micros {
        self.queue.peek().map_or(NEVER, |Reverse((due, _))| *due)
    }

    /// Takes the first that `mark` has passed: its time and its slot.
    #[inline]
    pub fn pop(&mut self, mark: Micros) -> Option<(Micros, usize)> {
        while self.next() < mark {
            let Reverse((due, slot)) = self.queue.pop()?;
            if self.due[slot as usize] == due {
                self.due[slot as usize] = NEVER;
                return Some((due, slot as usize));
            }
        }
        None
    }
}

#[derive(Default)]
pub struct Keys {
    /// In the order in which they were first seen.
    pub slots: Vec<Slot>,
    table: HashTable<u32>,
    /// For each of the block's clocks.
    pub alarms: Vec<Alarms>,
    /// The time of day at which all slots are next looked at.
    pub next_round: Micros,

    /// How many slots have seen the end.
    pub finished: usize,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Keys {
    pub fn new(clocks: usize) -> Self {
        Self { alarms: (0..clocks).map(|_| Alarms::default()).collect(), ..Self::default() }
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: u32) -> Option<usize> {
        self.table
            .find(spread(hash), |&slot| self.slots[slot as usize].key() == key)
            .map(|&slot| slot as usize)
    }

    pub fn add(&mut self, key: &[u8], hash: u32, values: &[u8], state: Box<State>) -> usize {
        let (bytes, key_length) = ([key, values].concat().into(), key.len() as u32);
        self.slots.push(Slot { bytes, key_length, hash, seen: 0, state });
        self.alarms.iter_mut().for_each(|alarms| alarms.due.push(NEVER));
        self.enter(self.slots.len() - 1);
        self.slots.len() - 1
    }

    fn enter(&mut self, slot: usize) {
        let hash_of = |&slot: &u32| spread(self.slots[slot as usize].hash);
        self.table.insert_unique(hash_of(&(slot as u32)), slot as u32, hash_of);
    }

    /// Forgets the slots that are not `kept`, and gives their memory back.
    pub fn retain(&mut self, kept: &[bool]) {
        fn retain<T>(items: &mut Vec<T>, kept: &[bool]) {
            let mut kept = kept.iter();
            items.retain(|_| kept.next() == Some(&true));
            items.shrink_to(2 * items.len());
        }
        retain(&mut self.slots, kept);
        self.table = HashTable::with_capacity(self.slots.len());
        (0..self.slots.len()).for_each(|slot| self.enter(slot));
        for alarms in &mut self.alarms {
            retain(&mut alarms.due, kept);
            *alarms = Alarms::of(std::mem::take(&mut alarms.due));
        }
        // The allocator would keep the many small pieces for itself.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        if kept.len() - self.slots.len() > 10_000 {
            // SAFETY: it touches only memory that is free.
            unsafe { libc::malloc_trim(0) };
        }
    }

    pub fn save(&mut self, block: &dyn Node) -> Result<Vec<u8>> {
        let mut parts = Strings::with_capacity(3 * self.slots.len());
        for slot in &mut self.slots {
            parts.push(slot.key());
            parts.push(slot.values());
            parts.push(&block.save(&mut *slot.state)?);
        }
        state::save(&(parts, self.alarms.iter().map(|alarms| &alarms.due).collect::<Vec<_>>()))
    }

    pub fn restore(saved: &[u8], block: &dyn Node, clocks: usize) -> Result<Self> {
        let ((parts, dues), mut keys): ((Strings, Vec<Vec<Micros>>), _) =
            (state::restore(saved)?, Self::default());
        for first in (0..parts.len() / 3).map(|slot| 3 * slot) {
            let key = parts.get(first);
            keys.add(key, hash(key), parts.get(first + 1), block.restore(parts.get(first + 2))?);
        }
        if dues.len() != clocks || dues.iter().any(|due| due.len() != keys.slots.len()) {
            return Err(state::damaged());
        }
        Ok(Self { alarms: dues.into_iter().map(Alarms::of).collect(), ..keys })
    }
}
