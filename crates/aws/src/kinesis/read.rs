//! Reading all shards of a stream, each after its parents.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::operation::get_records::GetRecordsOutput;
use aws_sdk_kinesis::types::ShardIteratorType;
use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Received, Result, Source, SourceFacts,
    Start, Time,
};
use weir_net::block_on;
use weir_net::fault::Direction;

use super::checkpoints::{Checkpoints, Progress};
use super::{Naming, Stream};
use crate::failure::Failure;

/// A shard may be asked five times a second.
const BUSY_PAUSE: Duration = Duration::from_millis(200);
/// After a shard had nothing, or was asked too much.
const IDLE_PAUSE: Duration = Duration::from_secs(1);
const LISTING_PAUSE: Duration = Duration::from_secs(30);
/// Each answer may have 10 MiB.
const IN_FLIGHT: usize = 8;
/// How often in a row a shard may be throttled before the user is told.
const QUIET_THROTTLES: u32 = 10;

/// Reads all shards of an Amazon Kinesis data stream.
///
/// Each record is a whole input, JSON unless a format is given. After a split or merge, a shard is read once its
/// parents have been. Checkpoints are kept in the state folder, and move when events are safe: the same pipeline,
/// run again, goes on where it stopped.
///
/// Credentials come from AWS's usual chain. `--meta` gives `shard`, `sequence`, `key` and `time`.
#[derive(Options)]
pub struct FromKinesis {
    #[option(flatten)]
    naming: Naming,
    /// Where reading begins: at the `stored` checkpoints or else the oldest record, at the `beginning`, or at
    /// the `end` of what is there now.
    #[option(default = "stored")]
    start: Start,
    /// What the checkpoints are stored under, in place of the pipeline.
    name: Option<String>,
    #[option(flatten)]
    consuming: Consuming,
}

struct Subscription {
    stream: Arc<Stream>,
    start: Start,
    name: Option<String>,
    consuming: Consuming,
    location: OnceLock<String>,
    /// It outlasts faults, so that none repeats a record.
    reader: Mutex<Option<Arc<Reader>>>,
}

impl FromKinesis {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let (Self { naming, start, name, consuming }, (location, reader)) = (self, Default::default());
        let stream = Arc::new(Stream::new(naming, Direction::Reading)?);
        Ok(Box::new(Subscription { stream, start, name, consuming, location, reader }))
    }
}

impl Source for Subscription {
    fn facts(&self) -> SourceFacts {
        self.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        let Stream { service, name, arn, region } = &*self.stream;
        Some(self.location.get_or_init(|| service.locate(arn.as_ref().unwrap_or(name), region.as_deref())))
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let known = self.reader.lock().clone();
        let reader = known.map_or_else(|| self.begin(inlet).map(Arc::new), Ok)?;
        *self.reader.lock() = Some(reader.clone());
        inlet.consume(&self.stream.service.describe(&self.stream.name), reader)
    }
}

impl Subscription {
    fn begin(&self, inlet: &dyn Inlet) -> Result<Reader> {
        if inlet.identity().is_none() && inlet.state().is_some() && !inlet.acknowledges_at_end() {
            return Err(Diagnostic::error("another process is reading the stream with the same pipeline")
                .help("stop it, or give this one its own `--state DIR`"));
        }
        let name = self.name.clone().unwrap_or_else(|| inlet.subscriber());
        let name = format!("{name} of {}", self.broker().unwrap_or_default());
        let mut checkpoints = inlet.state().map(|state| Checkpoints::open(state, name)).transpose()?;
        let since = (self.start == Start::End).then(|| Time::now().as_millisecond());
        let progress = match &mut checkpoints {
            Some(checkpoints) if self.start == Start::Stored => checkpoints.load()?,
            checkpoints => {
                checkpoints.iter_mut().try_for_each(|checkpoints| checkpoints.start_over(since))?;
                Progress { since, ..Progress::default() }
            }
        };
        let shards = progress.sequences.into_iter().map(|(id, sequence)| (id, Shard::after(Some(sequence))));
        Ok(Reader {
            stream: self.stream.clone(),
            consuming: self.consuming.clone(),
            since: progress.since,
            checkpoints: checkpoints.map(Mutex::new),
            reading: Mutex::new(Reading { shards: shards.collect(), listed: None, failure: None }),
        })
    }
}

struct Reader {
    stream: Arc<Stream>,
    consuming: Consuming,
    since: Option<i64>,
    checkpoints: Option<Mutex<Checkpoints>>,
    reading: Mutex<Reading>,
}

struct Reading {
    shards: BTreeMap<String, Shard>,
    listed: Option<Instant>,
    /// It is reported once the records that came with it are handed over.
    failure: Option<Failure>,
}

struct Shard {
    parents: Vec<String>,
    /// Of the last record that was received.
    sequence: Option<String>,
    iterator: Option<String>,
    due: Instant,
    throttles: u32,
    is_caught_up: bool,
    /// It takes no more records, so it has an end.
    is_closed: bool,
    /// It is closed, and read to its end.
    is_done: bool,
}

impl Shard {
    fn after(sequence: Option<String>) -> Self {
        let (parents, iterator, throttles, is_caught_up, is_closed, is_done) = Default::default();
        Self { parents, sequence, iterator, due: Instant::now(), throttles, is_caught_up, is_closed, is_done }
    }
}

impl Consumer for Reader {
    /// Shards, each with the last sequence number.
    type Ticket = Vec<(String, String)>;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Self::Ticket>, Fault> {
        let (reading, client) = (&mut *self.reading.lock(), self.stream.client()?);
        if let Some(failure) = reading.failure.take() {
            return Err(self.stream.fault(failure));
        }
        if reading.listed.is_none_or(|listed| listed.elapsed() > LISTING_PAUSE) {
            self.list(&client, reading)?;
        }
        let is_done = |id: &String| reading.shards.get(id).is_none_or(|shard| shard.is_done);
        let is_wanted = |shard: &Shard| !(shard.is_done || (self.consuming.exit && shard.is_caught_up));
        let mut open: Vec<_> = reading
            .shards
            .iter()
            .filter(|(_, shard)| is_wanted(shard) && shard.parents.iter().all(is_done))
            .collect();
        if open.is_empty() && self.consuming.exit {
            return Ok(Received::End);
        }
        open.sort_by_key(|(_, shard)| shard.due);
        let now = Instant::now();
        let pause = open.first().map_or(BUSY_PAUSE, |(_, shard)| shard.due.saturating_duration_since(now));
        if !pause.is_zero() {
            std::thread::sleep(pause.min(BUSY_PAUSE));
            return Ok(Received::Nothing);
        }
        let due = open.into_iter().take_while(|(_, shard)| shard.due <= now).take(IN_FLIGHT);
        let answers = block_on(join_all(
            due.map(async |(id, shard)| (id.clone(), self.fetch(&client, id, shard).await)),
        ));
        let ticket: Vec<_> =
            answers.into_iter().filter_map(|(id, answer)| self.take(reading, id, answer, messages)).collect();
        Ok(if ticket.is_empty() { Received::Nothing } else { Received::Messages(ticket) })
    }

    fn acknowledge(&self, tickets: &[&Self::Ticket]) -> Result<(), Fault> {
        let latest =
            tickets.iter().copied().flatten().map(|(shard, sequence)| (&**shard, &**sequence)).collect();
        let stored = self.checkpoints.iter().try_for_each(|checkpoints| checkpoints.lock().store(&latest));
        stored.map_err(|error| Fault::retry(error.message()))
    }
}

impl Reader {
    fn list(&self, client: &Client, reading: &mut Reading) -> Result<(), Fault> {
        let first =
            client.list_shards().stream_name(&self.stream.name).set_stream_arn(self.stream.arn.clone());
        let (mut request, mut listed) = (Some(first), BTreeMap::new());
        while let Some(asked) = request {
            let page = block_on(asked.send()).map_err(Failure::from).map_err(|failure| {
                // The stream is still being made.
                match failure.has_code(&["ResourceInUse"]) {
                    true => Fault::retry(failure.describe(&self.stream.service.describe(&self.stream.name))),
                    false => self.stream.fault(failure),
                }
            })?;
            listed.extend(page.shards.into_iter().flatten().map(|found| (found.shard_id.clone(), found)));
            request = page
                .next_token
                .map(|token| client.list_shards().next_token(token).set_stream_arn(self.stream.arn.clone()));
        }
        for (expired, _) in reading.shards.extract_if(.., |id, _| !listed.contains_key(id)) {
            self.checkpoints.iter().try_for_each(|checkpoints| checkpoints.lock().forget(&expired))?;
        }
        for (id, found) in listed {
            let shard = reading.shards.entry(id).or_insert_with(|| Shard::after(None));
            shard.parents = found.parent_shard_id.into_iter().chain(found.adjacent_parent_shard_id).collect();
            shard.is_closed =
                found.sequence_number_range.is_some_and(|range| range.ending_sequence_number.is_some());
        }
        reading.listed = Some(Instant::now());
        Ok(())
    }

    async fn fetch(&self, client: &Client, id: &str, shard: &Shard) -> Result<GetRecordsOutput, Failure> {
        let Stream { name, arn, .. } = &*self.stream;
        let mut iterator = shard.iterator.clone();
        if iterator.is_none() {
            let request =
                client.get_shard_iterator().stream_name(name).set_stream_arn(arn.clone()).shard_id(id);
            let request = match (&shard.sequence, self.since) {
                (Some(sequence), _) => request
                    .shard_iterator_type(ShardIteratorType::AfterSequenceNumber)
                    .starting_sequence_number(sequence),
                (None, Some(since)) => request
                    .shard_iterator_type(ShardIteratorType::AtTimestamp)
                    .timestamp(DateTime::from_millis(since)),
                (None, None) => request.shard_iterator_type(ShardIteratorType::TrimHorizon),
            };
            iterator = request.send().await?.shard_iterator;
        }
        Ok(client.get_records().set_shard_iterator(iterator).set_stream_arn(arn.clone()).send().await?)
    }

    /// Adds a shard's records, and returns its part of the ticket.
    fn take(
        &self,
        reading: &mut Reading,
        id: String,
        answer: Result<GetRecordsOutput, Failure>,
        messages: &mut Messages,
    ) -> Option<(String, String)> {
        let shard = reading.shards.get_mut(&id)?;
        // A start at the end lies in the service's future if this machine's clock is ahead.
        let is_timed = shard.sequence.is_none() && self.since.is_some();
        let is_early = |failure: &Failure| {
            failure.has_code(&["ThroughputExceeded"]) || (is_timed && failure.has_code(&["InvalidArgument"]))
        };
        let answer = match answer {
            Ok(answer) => answer,
            Err(failure) if is_early(&failure) && shard.throttles < QUIET_THROTTLES => {
                (shard.throttles, shard.due) = (shard.throttles + 1, Instant::now() + IDLE_PAUSE);
                return None;
            }
            Err(failure) => {
                let had_iterator = shard.iterator.take().is_some();
                // Iterators last five minutes, and shards as long as their records.
                if had_iterator && failure.has_code(&["ExpiredIterator", "ResourceNotFound"]) {
                    reading.listed = None;
                } else {
                    reading.failure = Some(failure);
                }
                return None;
            }
        };
        shard.is_caught_up =
            !shard.is_closed && answer.records.is_empty() && answer.millis_behind_latest.unwrap_or(0) == 0;
        (shard.throttles, shard.due) =
            (0, Instant::now() + if shard.is_caught_up { IDLE_PAUSE } else { BUSY_PAUSE });
        (shard.is_done, shard.iterator) = (answer.next_shard_iterator.is_none(), answer.next_shard_iterator);
        reading.listed.take_if(|_| shard.is_done);
        for record in &answer.records {
            self.consuming.add(messages, record.data.as_ref(), || {
                let time = record.approximate_arrival_timestamp.and_then(|time| time.fmt(Format::DateTime).ok());
                json!({"shard": id, "sequence": record.sequence_number, "key": record.partition_key, "time": time})
            });
        }
        Some((id, shard.sequence.insert(answer.records.last()?.sequence_number.clone()).clone()))
    }
}
