//! Reading some shares of the topics that match a pattern, without their repeats.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_api::{Fault, Provenance, Result, Sleeper, TopicPattern};
use weir_kafka::unusable;
use weir_topic::{Content, Delivery, Subscription};
use xxhash_rust::xxh3::xxh3_64;

use crate::Cluster;
use crate::cluster::{Plain, REQUEST};
use crate::frame::{Frame, HEADER, Mark, Seen};

/// How often it looks for new topics.
const LOOK: Duration = Duration::from_secs(2);

/// What a checkpoint calls a partition.
pub fn lane_name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

/// The topic in Kafka, and the partition.
pub fn lane_parts(lane: &str) -> Option<(&str, i32)> {
    lane.rsplit_once('/').and_then(|(topic, partition)| Some((topic, partition.parse().ok()?)))
}

/// How far one partition is read.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Cursor {
    pub next: u64,
    pub seen: Seen,
}

pub enum Extent {
    /// These shares, for ever, from these cursors or else the oldest event.
    Shares(Vec<usize>, BTreeMap<String, Cursor>),
    /// All that is there now.
    Present,
    /// All that is yet to come.
    Future,
}

/// One message's worth.
pub struct Parcel {
    pub lane: Arc<str>,
    pub share: usize,
    pub content: Content,
    pub next: u64,
    pub time_lane: u64,
    pub provenance: Provenance,
    pub mark: Option<(u64, Mark)>,
}

struct Partition {
    lane: Arc<str>,
    /// `None` before the first message, if no earlier run has read any.
    next: Option<u64>,
    seen: Seen,
    /// Where a finite reader stops.
    end: Option<u64>,
}

pub struct Reader {
    cluster: Arc<Cluster>,
    consumer: BaseConsumer<Plain>,
    pattern: TopicPattern,
    extent: Extent,
    shares: usize,
    partitions: HashMap<(String, i32), Partition>,
    looked: Instant,
    /// It follows the report of a gap.
    waiting: Option<Parcel>,
}

impl Cluster {
    /// A consumer that is in no group, and is told what to read.
    pub(crate) fn consumer(&self) -> Result<BaseConsumer<Plain>> {
        let config = self.config(&[
            // The library wants one, though it is never joined.
            ("group.id", &self.group("reader")),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
            ("queued.max.messages.kbytes", "16384"),
        ]);
        config.create_with_context(Plain::default()).map_err(unusable)
    }

    /// What is published from now on, with no cursor.
    pub fn watch(self: &Arc<Self>, pattern: TopicPattern) -> Result<Box<dyn Subscription>, Fault> {
        Ok(Box::new(Reader::new(self.clone(), pattern, Extent::Future)?))
    }
}

impl Reader {
    pub fn new(cluster: Arc<Cluster>, pattern: TopicPattern, extent: Extent) -> Result<Self, Fault> {
        let (consumer, shares, looked) = (cluster.consumer()?, cluster.shares()?, Instant::now());
        let partitions = HashMap::new();
        let mut reader =
            Self { cluster, consumer, pattern, extent, shares, partitions, looked, waiting: None };
        reader.look(true).map(|()| reader)
    }

    /// Takes in the partitions that it does not read yet.
    fn look(&mut self, is_first: bool) -> Result<(), Fault> {
        self.looked = Instant::now();
        let fault = |error| self.cluster.fault(error);
        let only = (!self.pattern.is_wildcard()).then(|| self.cluster.kafka_name(self.pattern.as_str()));
        let metadata = self.consumer.fetch_metadata(only.transpose()?.as_deref(), REQUEST).map_err(fault)?;
        let is_wanted =
            |topic: &str| self.cluster.own_name(topic).is_some_and(|name| self.pattern.matches(&name));
        let (mut list, mut found) = (TopicPartitionList::new(), Vec::new());
        for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
            for place in topic.partitions().iter().map(|partition| (topic.name().to_owned(), partition.id()))
            {
                if self.partitions.contains_key(&place) {
                    continue;
                }
                let lane = lane_name(&place.0, place.1);
                let bounds = || self.consumer.fetch_watermarks(&place.0, place.1, REQUEST).map_err(fault);
                let (cursor, end) = match &self.extent {
                    Extent::Shares(own, _) if !own.contains(&(place.1 as usize % self.shares)) => continue,
                    Extent::Shares(_, cursors) => (cursors.get(&lane).cloned(), None),
                    Extent::Future if !is_first => (None, None),
                    Extent::Future => (Some(Cursor { next: bounds()?.1 as u64, ..Cursor::default() }), None),
                    Extent::Present => match bounds()? {
                        (low, high) if low < high => (None, Some(high as u64)),
                        _ => continue,
                    },
                };
                let (next, seen) = cursor.map(|cursor| (cursor.next, cursor.seen)).unzip();
                let offset = next.map_or(Offset::Beginning, |next| Offset::Offset(next as i64));
                list.add_partition_offset(&place.0, place.1, offset).map_err(fault)?;
                found.push((
                    place,
                    Partition { lane: lane.into(), next, seen: seen.unwrap_or_default(), end },
                ));
            }
        }
        if !found.is_empty() {
            self.consumer.incremental_assign(&list).map_err(fault)?;
            self.partitions.extend(found);
        }
        Ok(())
    }

    /// [`Fault::Closed`] ends a finite reader. After [`Fault::Retry`] it may be called again.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<Parcel>, Fault> {
        if self.waiting.is_some() {
            return Ok(self.waiting.take());
        }
        match self.extent {
            Extent::Present if self.partitions.is_empty() => return Err(Fault::Closed),
            Extent::Present => {}
            _ if self.partitions.is_empty() && self.looked.elapsed() > LOOK / 4 => self.look(false)?,
            _ if self.pattern.is_wildcard() && self.looked.elapsed() > LOOK => self.look(false)?,
            _ => {}
        }
        let message = match self.consumer.poll(patience) {
            None | Some(Err(KafkaError::PartitionEOF(_))) => return Ok(None),
            Some(polled) => polled.map_err(|error| self.cluster.fault(error))?,
        };
        let place = (message.topic().to_owned(), message.partition());
        let Some(partition) = self.partitions.get_mut(&place) else { return Ok(None) };
        let missed = partition.next.and_then(|next| (message.offset() as u64).checked_sub(next));
        let parcel = partition.open(&message, place.1 as usize % self.shares)?;
        if partition.end.is_some_and(|end| parcel.next >= end) {
            self.partitions.remove(&place);
        }
        let Some(missed @ 1..) = missed else { return Ok(Some(parcel)) };
        let reason = format!("Kafka deleted {missed} messages of events before they were read");
        let gap = Parcel {
            lane: parcel.lane.clone(),
            content: Content::Lost { reason, bytes: Vec::new() },
            next: parcel.provenance.offset,
            mark: None,
            ..parcel
        };
        self.waiting = Some(parcel);
        Ok(Some(gap))
    }
}

impl Partition {
    /// A message that has no frame is another program's, and holds JSON.
    fn open(&mut self, message: &BorrowedMessage, share: usize) -> Result<Parcel> {
        let mut headers = message.headers().into_iter().flat_map(Headers::iter);
        let frame = headers.find(|header| header.key == HEADER).and_then(|header| header.value);
        let frame = frame.map(Frame::from_bytes).transpose()?.unwrap_or_default();
        let (offset, time) = (message.offset() as u64, message.timestamp().to_millis().unwrap_or_default());
        let ((repeats, mark), all) = (self.seen.admit(&frame, time), message.payload().unwrap_or_default());
        let start = memchr::memchr_iter(b'\n', all).take(repeats).last().map_or(0, |end| end + 1);
        let mut lines = all[start..].to_vec();
        lines.extend(lines.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        self.next = Some(offset + 1);
        Ok(Parcel {
            lane: self.lane.clone(),
            share,
            content: Content::Lines(lines),
            next: offset + 1,
            time_lane: frame.lane,
            provenance: Provenance {
                end: u32::MAX,
                partition: xxh3_64(self.lane.as_bytes()),
                offset,
                time,
                issued: 0,
            },
            mark: mark.map(|mark| (frame.origin, mark)),
        })
    }
}

impl Subscription for Reader {
    fn next(&mut self, patience: Duration) -> Result<Option<Delivery>, Fault> {
        let deliver = |Parcel { lane, content, next, .. }| Delivery {
            topic: lane,
            content,
            position: next,
            ack: Default::default(),
        };
        Ok(self.receive(patience)?.map(deliver))
    }

    fn sleeper(&self) -> Option<Weak<dyn Sleeper>> {
        None
    }
}
