//! Checkpoints in Kafka's state topic. One counts only once its group's committed offset points to it.
//!
//! Each has keys of its own, so that a node which has lost its share can overwrite nothing.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_api::{Diagnostic, Fault, Result};

use crate::Cluster;
use crate::sender::{Record, Sender};

const VERSION: &str = "weir1";
const CHUNK: usize = 512 << 10;
/// How long Kafka may be silent while a checkpoint is written or read.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    id: u128,
    partition: i32,
    offset: i64,
    chunks: usize,
}

impl Display for Pointer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{VERSION} {} {} {} {}", self.id, self.partition, self.offset, self.chunks)
    }
}

impl FromStr for Pointer {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = || match text.split(' ').collect::<Vec<_>>()[..] {
            [VERSION, id, partition, offset, chunks] => Some(Self {
                id: id.parse().ok()?,
                partition: partition.parse().ok()?,
                offset: offset.parse().ok()?,
                chunks: chunks.parse().ok()?,
            }),
            _ => None,
        };
        parsed().ok_or_else(|| {
            Diagnostic::error("the group's checkpoint is from a newer weir, or another program")
        })
    }
}

impl Pointer {
    fn key(&self, chunk: usize) -> String {
        format!("{:032x}/{chunk}", self.id)
    }
}

fn patiently<T>(attempt: impl Fn() -> Result<T, Fault>) -> Result<T, Fault> {
    let until = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(Fault::Waiting(_)) if Instant::now() < until => {}
            outcome => return outcome,
        }
    }
}

pub fn write(cluster: &Cluster, sender: &Sender, share: usize, bytes: &[u8]) -> Result<Pointer, Fault> {
    let (topic, partition) = (cluster.state_topic(), (share % cluster.state_partitions()?) as i32);
    let pointer =
        Pointer { id: fastrand::u128(..), partition, offset: 0, chunks: bytes.len().div_ceil(CHUNK) };
    for (index, chunk) in bytes.chunks(CHUNK).enumerate() {
        let key = pointer.key(index);
        patiently(|| {
            sender.send(Record::to(&topic).partition(partition).key(key.as_bytes()).payload(chunk))
        })?;
    }
    // A broker that had a message already may not say where, and reading then begins at the start.
    Ok(Pointer { offset: patiently(|| sender.settle())?.unwrap_or_default().max(0), ..pointer })
}

/// Lets compaction take it.
pub fn erase(cluster: &Cluster, sender: &Sender, pointer: Pointer) -> Result<(), Fault> {
    let topic = cluster.state_topic();
    (0..pointer.chunks).try_for_each(|index| {
        let key = pointer.key(index);
        patiently(|| sender.send(Record::to(&topic).partition(pointer.partition).key(key.as_bytes())))
    })
}

pub fn read(cluster: &Cluster, pointers: &[Pointer]) -> Result<Vec<Vec<u8>>, Fault> {
    let (consumer, topic, fault) = (cluster.consumer()?, cluster.state_topic(), |error| cluster.fault(error));
    let read_one = |pointer: &Pointer| {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&topic, pointer.partition, Offset::Offset(pointer.offset))
            .map_err(fault)?;
        consumer.assign(&list).map_err(fault)?;
        let (mut bytes, mut chunk) = (Vec::new(), 0);
        while chunk < pointer.chunks {
            let message = consumer.poll(PATIENCE).transpose().map_err(fault)?.ok_or_else(|| {
                cluster.fault(format!(
                    "a checkpoint is missing from {topic}, which must have cleanup.policy=compact \
                     (to go on without it, delete the pipeline's consumer group)"
                ))
            })?;
            if let Some(part) =
                message.payload().filter(|_| message.key() == Some(pointer.key(chunk).as_bytes()))
            {
                bytes.extend_from_slice(part);
                chunk += 1;
            }
        }
        Ok(bytes)
    };
    pointers.iter().map(read_one).collect()
}
