//! The shares that one run has: taking their checkpoints over, and storing new ones.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use weir_api::{Diagnostic, Fault, Result, state};
use weir_engine::{Checkpoint, Shelf};
use xxhash_rust::xxh3::xxh3_128;

use crate::cluster::REQUEST;
use crate::divided::Saved;
use crate::frame::{HELD_UP, Mark};
use crate::reader::{Cursor, Extent, Parcel, lane_parts};
use crate::sender::Sender;
use crate::vault::{self, Pointer};
use crate::{Cluster, Role};

/// How long time stands after a silence, so that the first lane to come back does not leave the others behind.
const GATHERING: Duration = Duration::from_secs(5);

/// What is stored for one share. A change to it needs a new version of the vault's pointers.
#[derive(Serialize, Deserialize)]
enum Stored {
    Share(Share),
    /// The [`Shelf`] of a pipeline that runs on one node, with the digest of what it reads.
    Alone(u128, Vec<u8>),
}

#[derive(Default, Serialize, Deserialize)]
struct Share {
    /// How many there were. With another number, keys would fall elsewhere.
    of: usize,
    cursors: BTreeMap<String, Cursor>,
    /// For each operator, with its text. It is `None` if the operator has had none of this share's events.
    states: Vec<(String, Option<Vec<u8>>)>,
}

/// A message that was given to the run, and may not be in a checkpoint yet.
struct Step {
    lane: Arc<str>,
    next: u64,
    mark: Option<(u64, Mark)>,
}

pub struct Holding {
    pub cluster: Arc<Cluster>,
    role: Role,
    pub shares: Vec<usize>,
    pub shelf: Arc<Mutex<Shelf>>,
    /// Stops the run.
    pub is_over: Arc<AtomicBool>,
    /// Others may have the shares by now, so nothing more is committed.
    pub is_lost: AtomicBool,
    began: Instant,
    /// When the last message came, and the first after a silence.
    heard: Mutex<Option<(Instant, Instant)>>,
    is_held_up: AtomicBool,
    /// When the last commit that succeeded was sent.
    confirmed: Mutex<Option<Instant>>,
    journal: Mutex<VecDeque<Step>>,
    /// `None` until the checkpoints are loaded, and after the last is stored.
    books: Mutex<Option<Books>>,
}

#[derive(Default)]
struct Books {
    total: usize,
    source: u128,
    /// As of the shelf's checkpoint.
    cursors: BTreeMap<String, Cursor>,
    /// Each share's newest checkpoint, and its digest.
    newest: BTreeMap<usize, (Pointer, u128)>,
    /// Any of these may be the one that counts, until a commit succeeds.
    older: Vec<Pointer>,
    /// That of the shelf, when it was last written out.
    revision: u64,
    rests_until: Option<Instant>,
    sender: Option<Sender>,
}

impl Holding {
    pub fn new(cluster: Arc<Cluster>, role: Role, shares: Vec<usize>) -> Self {
        Self {
            cluster,
            role,
            shares,
            shelf: Arc::default(),
            is_over: Arc::default(),
            is_lost: false.into(),
            began: Instant::now(),
            heard: Mutex::default(),
            is_held_up: false.into(),
            confirmed: Mutex::default(),
            journal: Mutex::default(),
            books: Mutex::default(),
        }
    }

    /// How long a lane may be silent because of a takeover. One that is held up also waits for its new node's
    /// first pause, and then for that node's own silent lanes.
    pub fn patience(&self) -> Duration {
        self.cluster.takeover * if self.is_held_up.load(SeqCst) { 3 } else { 1 }
    }

    /// Time stands still until every lane has had its chance to be heard, and whenever the group may have given
    /// the shares away. A window would otherwise close on a part of its events.
    pub fn holds_time(&self) -> bool {
        self.began.elapsed() < self.patience()
            || self
                .heard
                .lock()
                .is_some_and(|(_, since)| since.elapsed() < GATHERING.min(self.cluster.takeover))
            || self.is_lost.load(SeqCst)
            || self.confirmed.lock().is_none_or(|sent| sent.elapsed() > self.cluster.session)
    }

    pub fn extent(&self) -> Extent {
        let cursors = self.books.lock().as_ref().map(|books| books.cursors.clone());
        Extent::Shares(self.shares.clone(), cursors.unwrap_or_default())
    }

    pub fn note(&self, parcel: &Parcel) {
        self.is_held_up.fetch_or(parcel.time_lane & HELD_UP != 0, SeqCst);
        let (mut heard, now) = (self.heard.lock(), Instant::now());
        let since = heard.filter(|(last, _)| now - *last < GATHERING * 4).map_or(now, |(_, since)| since);
        *heard = Some((now, since));
        self.journal.lock().push_back(Step {
            lane: parcel.lane.clone(),
            next: parcel.next,
            mark: parcel.mark,
        });
    }

    /// `source` tells what a pipeline that runs alone reads. Positions in anything else are dropped.
    pub fn load(&self, group: &BaseConsumer<impl ConsumerContext>, source: &str) -> Result<(), Fault> {
        let (topic, fault) = (self.cluster.shares_topic(), |error| self.cluster.fault(error));
        let mut books =
            Books { total: self.cluster.shares()?, source: xxh3_128(source.as_bytes()), ..Books::default() };
        let mut asked = TopicPartitionList::new();
        self.shares.iter().for_each(|share| _ = asked.add_partition(&topic, *share as i32));
        let (mut shares, mut pointers) = (Vec::new(), Vec::new());
        for entry in group.committed_offsets(asked, REQUEST).map_err(fault)?.elements() {
            entry.error().map_err(fault)?;
            if !entry.metadata().is_empty() {
                shares.push(entry.partition() as usize);
                pointers.push(entry.metadata().parse::<Pointer>()?);
            }
        }
        let (mut shelf, mut states) = (Shelf::default(), Vec::<(String, Saved)>::new());
        for ((share, pointer), bytes) in
            shares.into_iter().zip(&pointers).zip(vault::read(&self.cluster, &pointers)?)
        {
            books.newest.insert(share, (*pointer, xxh3_128(&bytes)));
            match (state::restore(&bytes)?, self.role) {
                (Stored::Alone(of, saved), Role::Alone) if of == books.source => {
                    shelf = state::restore(&saved)?
                }
                (Stored::Share(own), Role::Shares) if own.of != books.total => {
                    return Err(Diagnostic::error(format!(
                        "{topic} had {} partitions, and now has {}",
                        own.of, books.total
                    ))
                    .help("keys would be parted from their state; to change the number, use a new `--prefix`")
                    .into());
                }
                (Stored::Share(own), Role::Shares) => {
                    books.cursors.extend(own.cursors);
                    gather(&mut states, share, own.states);
                }
                _ => {}
            }
        }
        if self.role == Role::Shares {
            let states = states.into_iter().map(|(text, saved)| Ok((text, state::save(&saved)?)));
            shelf.checkpoint =
                Some(Checkpoint { states: states.collect::<Result<_>>()?, ..Checkpoint::default() });
        }
        (*self.shelf.lock(), *self.books.lock()) = (shelf, Some(books));
        Ok(())
    }

    /// Writes what has changed, and commits even if nothing has. The group refuses the commit of a node that is
    /// no longer its member.
    pub fn store(&self, group: &BaseConsumer<impl ConsumerContext>, is_last: bool) -> Result<(), Fault> {
        let mut guard = self.books.lock();
        let mut closed = guard.take_if(|_| is_last);
        let Some(books) = closed.as_mut().or(guard.as_mut()).filter(|_| !self.is_lost.load(SeqCst)) else {
            return Ok(());
        };
        let sender = books.sender.take().map_or_else(|| Sender::new(&self.cluster), Ok)?;
        if is_last || books.rests_until.is_none_or(|until| Instant::now() >= until) {
            let began = Instant::now();
            self.write(books, &sender)?;
            books.rests_until = Some(Instant::now() + (began.elapsed() * 4).min(Duration::from_secs(30)));
        }
        let (sender, sent) = (&*books.sender.insert(sender), Instant::now());
        let list = self.offsets(&books.newest, &books.cursors).map_err(|error| self.cluster.fault(error))?;
        group.commit(&list, CommitMode::Sync).map_err(|error| self.cluster.fault(error))?;
        *self.confirmed.lock() = Some(sent);
        books.older.drain(..).try_for_each(|pointer| vault::erase(&self.cluster, sender, pointer))?;
        if is_last {
            // What is not erased only takes room.
            _ = sender.settle();
        }
        Ok(())
    }

    fn write(&self, books: &mut Books, sender: &Sender) -> Result<(), Fault> {
        let shelf = self.shelf.lock();
        let revision = shelf.revision;
        if revision == books.revision {
            return Ok(());
        }
        let stored = match &shelf.checkpoint {
            Some(checkpoint) if self.role == Role::Shares => self.divide(checkpoint, books)?,
            _ => vec![Stored::Alone(books.source, state::save(&*shelf)?)],
        };
        drop(shelf);
        for (&share, stored) in self.shares.iter().zip(stored) {
            let bytes = state::save(&stored)?;
            let digest = xxh3_128(&bytes);
            if books.newest.get(&share).is_none_or(|(_, known)| *known != digest) {
                let pointer = vault::write(&self.cluster, sender, share, &bytes)?;
                books.older.extend(books.newest.insert(share, (pointer, digest)).map(|(older, _)| older));
            }
        }
        books.revision = revision;
        Ok(())
    }

    fn divide(&self, checkpoint: &Checkpoint, books: &mut Books) -> Result<Vec<Stored>> {
        let mut journal = self.journal.lock();
        let is_covered =
            |step: &mut Step| checkpoint.positions.get(&*step.lane).is_some_and(|next| *next >= step.next);
        while let Some(Step { lane, next, mark }) = journal.pop_front_if(is_covered) {
            let cursor = books.cursors.entry(lane.to_string()).or_default();
            cursor.next = next;
            mark.into_iter().for_each(|(origin, mark)| cursor.seen.note(origin, mark));
        }
        drop(journal);
        let states =
            checkpoint.states.iter().map(|(text, saved)| Ok((text, state::restore::<Saved>(saved)?)));
        let mut states = states.collect::<Result<Vec<_>>>()?;
        let stored = |&share: &usize| {
            let is_own =
                |lane: &str| lane_parts(lane).is_some_and(|(_, own)| own as usize % books.total == share);
            let cursors = books.cursors.iter().filter(|(lane, _)| is_own(lane));
            Stored::Share(Share {
                of: books.total,
                cursors: cursors.map(|(lane, cursor)| (lane.clone(), cursor.clone())).collect(),
                states: states
                    .iter_mut()
                    .map(|(text, saved)| (text.clone(), saved.remove(&(share as u16))))
                    .collect(),
            })
        };
        Ok(self.shares.iter().map(stored).collect())
    }

    /// The offsets in the topics themselves are only for tools that show a group's lag.
    fn offsets(
        &self,
        newest: &BTreeMap<usize, (Pointer, u128)>,
        cursors: &BTreeMap<String, Cursor>,
    ) -> rdkafka::error::KafkaResult<TopicPartitionList> {
        let (mut list, topic) = (TopicPartitionList::new(), self.cluster.shares_topic());
        for share in &self.shares {
            let mut entry = list.add_partition(&topic, *share as i32);
            entry.set_offset(Offset::Offset(0))?;
            newest.get(share).into_iter().for_each(|(pointer, _)| entry.set_metadata(pointer.to_string()));
        }
        for (lane, cursor) in cursors {
            if let Some((topic, partition)) = lane_parts(lane) {
                list.add_partition_offset(topic, partition, Offset::Offset(cursor.next as i64))?;
            }
        }
        Ok(list)
    }
}

/// Adds a share's states to those of others, which may be from before or after an edit of the pipeline.
fn gather(all: &mut Vec<(String, Saved)>, share: usize, own: Vec<(String, Option<Vec<u8>>)>) {
    let mut taken = Vec::new();
    for (text, saved) in own {
        let known = (0..all.len()).find(|index| all[*index].0 == text && !taken.contains(index));
        let index = known.unwrap_or_else(|| (all.len(), all.push((text, Saved::new()))).0);
        all[index].1.extend(saved.map(|saved| (share as u16, saved)));
        taken.push(index);
    }
}
