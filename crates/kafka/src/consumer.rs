//! Reading Kafka in a consumer group.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers, Message};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use serde_json::{Map, Value, json};
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Provenance, Received, Result, Source,
    SourceFacts, Start, Supervisor, Time,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::client::{Cluster, TOPIC_RULE, Trouble, is_topic, unusable};

const GLANCE: Duration = Duration::from_millis(200);
/// How long a partition that is taken away waits for its messages to be delivered, and leaving for the broker.
const PARTING: Duration = Duration::from_secs(3);

#[derive(Options)]
pub struct Reading {
    /// The consumer group. By default each pipeline has its own, and with `--exit` nothing is committed.
    #[option(short = 'g')]
    group: Option<String>,
    /// Where reading begins: at the group's `stored` offsets or else the oldest message, at the `beginning`, or
    /// at the `end`.
    #[option(default = "stored")]
    start: Start,
    #[option(flatten)]
    consuming: Consuming,
}

impl Reading {
    pub fn source(mut self, mut cluster: Cluster, topics: Vec<String>) -> Result<Box<dyn Source>> {
        if !topics.iter().all(|topic| topic.starts_with('^') || is_topic(topic.as_bytes())) {
            return Err(Diagnostic::error(TOPIC_RULE));
        }
        if self.consuming.exit && (topics.len() > 1 || topics[0].starts_with('^')) {
            return Err(Diagnostic::error("`--exit` reads a single topic"));
        }
        self.group = cluster.given("group.id").map(str::to_owned).or(self.group);
        if cluster.given("group.protocol").is_none_or(|protocol| protocol == "classic") {
            cluster.set("partition.assignment.strategy", "cooperative-sticky");
        }
        cluster
            .set("enable.auto.commit", false)
            .set("enable.partition.eof", true)
            .set("auto.offset.reset", "earliest")
            // The library's own pause of a second, whenever its queue is full, would cap the rate.
            .set("fetch.queue.backoff.ms", 10)
            .check()?;
        let location = format!("kafka {} {}", cluster.name, topics.join(" "));
        let start = Arc::new(Mutex::new(self.start));
        Ok(Box::new(Topics { cluster, topics, location, start, reading: self }))
    }
}

struct Topics {
    cluster: Cluster,
    topics: Vec<String>,
    location: String,
    /// It holds for the first assignment only.
    start: Arc<Mutex<Start>>,
    reading: Reading,
}

impl Source for Topics {
    fn facts(&self) -> SourceFacts {
        self.reading.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.location)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let Reading { group, consuming, .. } = &self.reading;
        let commits = group.is_some() || !consuming.exit;
        let own =
            || if commits { inlet.subscriber() } else { format!("weir-once-{:016x}", fastrand::u64(..)) };
        let membership = Membership {
            run: inlet.supervisor(),
            trouble: Trouble::default(),
            start: self.start.clone(),
            assigned: Mutex::default(),
            unsettled: 0.into(),
            waits: inlet.acknowledges_soon().into(),
        };
        let mut config = self.cluster.config();
        config.set("group.id", group.clone().unwrap_or_else(own)).set_log_level(RDKafkaLogLevel::Warning);
        let consumer: BaseConsumer<_> = config.create_with_context(membership).map_err(unusable)?;
        consumer
            .subscribe(&self.topics.iter().map(|topic| &**topic).collect::<Vec<_>>())
            .map_err(unusable)?;
        let (cluster, consuming) = (self.cluster.name.clone(), consuming.clone());
        inlet.consume(
            &self.location,
            Arc::new(Member {
                consumer,
                cluster,
                consuming,
                commits,
                has_ids: commits && self.reading.start != Start::Beginning,
                failures: 0.into(),
            }),
        )
    }
}

struct Membership {
    run: Arc<dyn Supervisor>,
    trouble: Trouble,
    start: Arc<Mutex<Start>>,
    assigned: Mutex<Assigned>,
    /// How many tickets are not yet acknowledged, and whether that is worth waiting for.
    unsettled: AtomicUsize,
    waits: AtomicBool,
}

#[derive(Default)]
struct Assigned {
    /// How many assignments there have been.
    count: u64,
    partitions: HashMap<(String, i32), Tenure>,
    /// Whether there is nothing but what the last assignment has left.
    is_steady: bool,
}

struct Tenure {
    /// The assignment that it came with.
    since: u64,
    /// It has given a message or come to its end; and the latter.
    is_heard: bool,
    is_read: bool,
}

/// How far one batch has come in one partition.
struct Mark {
    partition: (String, i32),
    tenure: Option<u64>,
    part: u16,
    next: i64,
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.note(&error, reason);
    }

    /// Such as that an offset is no longer kept, so that messages were missed.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        let next = match facility {
            "OFFSET" | "MAXPOLL" | "SESSTMOUT" => "",
            "REQTMOUT" => "; trying again",
            _ => return,
        };
        self.run.warn(Diagnostic::warning(format!("Kafka: {message}{next}")));
    }
}

impl ConsumerContext for Membership {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        match rebalance {
            Rebalance::Assign(list) => {
                let assigned = &mut *self.assigned.lock();
                (assigned.count, assigned.is_steady) = (assigned.count + 1, true);
                let start = std::mem::replace(&mut *self.start.lock(), Start::Stored);
                for mut entry in list.elements() {
                    let tenure = Tenure { since: assigned.count, is_heard: false, is_read: false };
                    assigned.partitions.insert((entry.topic().to_owned(), entry.partition()), tenure);
                    _ = match start {
                        Start::Stored => Ok(()),
                        Start::Beginning => entry.set_offset(Offset::Beginning),
                        Start::End => entry.set_offset(Offset::End),
                    };
                }
            }
            Rebalance::Revoke(list) => {
                let until = Instant::now() + PARTING;
                let may_wait =
                    || self.waits.load(SeqCst) && !consumer.assignment_lost() && Instant::now() < until;
                while self.unsettled.load(SeqCst) > 0 && may_wait() {
                    std::thread::sleep(Duration::from_millis(10));
                }
                let assigned = &mut *self.assigned.lock();
                assigned.is_steady = false;
                for entry in list.elements() {
                    assigned.partitions.remove(&(entry.topic().to_owned(), entry.partition()));
                }
            }
            Rebalance::Error(_) => {}
        }
    }
}

struct Member {
    consumer: BaseConsumer<Membership>,
    cluster: String,
    consuming: Consuming,
    commits: bool,
    /// A message that is read again is a repeat, and not something that the user has asked for.
    has_ids: bool,
    failures: AtomicU32,
}

impl Member {
    /// Returns what tells the message's partition from others.
    fn mark(&self, marks: &mut Vec<Mark>, message: &BorrowedMessage) -> u16 {
        let (topic, number) = (message.topic(), message.partition());
        let known = marks.iter().rposition(|mark| mark.partition.1 == number && mark.partition.0 == topic);
        let index = known.unwrap_or_else(|| {
            let (partition, mut assigned) =
                ((topic.to_owned(), number), self.consumer.context().assigned.lock());
            let tenure = assigned
                .partitions
                .get_mut(&partition)
                .map(|tenure| (tenure.since, tenure.is_heard = true).0);
            let part = (weir_api::state::hash(topic.as_bytes()) as u16).wrapping_add(number as u16);
            marks.push(Mark { partition, tenure, part, next: 0 });
            marks.len() - 1
        });
        marks[index].next = message.offset() + 1;
        marks[index].part
    }

    /// The library connects and rejoins by itself, so only what cannot mend ends the consumer.
    fn heed(&self, error: KafkaError) -> Result<(), Fault> {
        let membership = self.consumer.context();
        let fatal = |help| Err(Diagnostic::error(format!("{}: {error}", self.cluster)).help(help).into());
        let fault = match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(number), _) => {
                let partitions = &mut membership.assigned.lock().partitions;
                partitions
                    .iter_mut()
                    .filter(|(key, _)| key.1 == *number)
                    .for_each(|(_, tenure)| (tenure.is_heard, tenure.is_read) = (true, true));
                return Ok(());
            }
            (KafkaError::MessageConsumptionFatal(_), _) => {
                return Err(Fault::retry(format!("{}: {error}", self.cluster)));
            }
            (_, Some(Code::BrokerTransportFailure | Code::Resolve | Code::SSL)) => return Ok(()),
            (_, Some(Code::AllBrokersDown | Code::Authentication)) => {
                let fault = membership.trouble.fault(&self.cluster);
                if membership.assigned.lock().count == 0 {
                    return Err(fault);
                }
                fault
            }
            (_, Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed)) => {
                return fatal("check the credentials, and that they may read the topic and join `--group`");
            }
            (_, Some(Code::UnknownTopicOrPartition)) if self.consuming.exit => {
                return fatal("check `--topic`");
            }
            (_, Some(Code::InconsistentGroupProtocol)) => {
                return fatal("set `-X partition.assignment.strategy=…` as the group's other members do");
            }
            _ => Fault::retry(format!("{}: {error}", self.cluster)),
        };
        membership.run.back_off(self.failures.fetch_add(1, SeqCst) + 1, fault)
    }
}

fn provenance(message: &BorrowedMessage) -> Provenance {
    Provenance {
        partition: xxh3_64_with_seed(message.topic().as_bytes(), message.partition() as u64),
        offset: message.offset() as u64,
        time: message.timestamp().to_millis().unwrap_or_default(),
        ..Provenance::default()
    }
}

fn details(message: &BorrowedMessage) -> Value {
    let text = |bytes: Option<&[u8]>| {
        bytes.map(|bytes| {
            std::str::from_utf8(bytes).map_or_else(|_| weir_api::json::base64(bytes), str::to_owned)
        })
    };
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    json!({
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "time": message.timestamp().to_millis().and_then(|time| Time::from_millisecond(time).ok()).map(|time| time.to_string()),
        "key": text(message.key()),
        "headers": headers.map(|header| (header.key.to_owned(), json!(text(header.value)))).collect::<Map<_, _>>(),
    })
}

impl Consumer for Member {
    type Ticket = Vec<Mark>;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Vec<Mark>>, Fault> {
        let (mut marks, membership) = (Vec::new(), self.consumer.context());
        let is_read = || {
            let assigned = membership.assigned.lock();
            assigned.is_steady && assigned.partitions.values().all(|tenure| tenure.is_read)
        };
        if self.consuming.exit && is_read() {
            return Ok(Received::End);
        }
        let assigned = membership.assigned.lock();
        messages.holds_time =
            !assigned.is_steady || assigned.partitions.values().any(|tenure| !tenure.is_heard);
        drop(assigned);
        // A rebalance ends a poll with nothing, so no batch spans two tenures of a partition.
        while !(messages.is_full() || (self.consuming.exit && marks.is_empty() && is_read())) {
            match self.consumer.poll(if marks.is_empty() { GLANCE } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    self.consuming.add(messages, message.payload().unwrap_or_default(), || details(&message));
                    messages.parts.push(self.mark(&mut marks, &message));
                    messages.provenance.extend(self.has_ids.then(|| provenance(&message)));
                }
                Some(Err(error)) => self.heed(error)?,
                None => break,
            }
        }
        if marks.is_empty() {
            return Ok(Received::Nothing);
        }
        self.failures.store(0, SeqCst);
        membership.unsettled.fetch_add(1, SeqCst);
        Ok(Received::Messages(marks))
    }

    fn acknowledge(&self, tickets: &[&Vec<Mark>]) -> Result<(), Fault> {
        let membership = self.consumer.context();
        let assigned = membership.assigned.lock();
        let is_current = |mark: &&Mark| {
            assigned.partitions.get(&mark.partition).is_some_and(|tenure| Some(tenure.since) == mark.tenure)
        };
        let marks = tickets.iter().copied().flatten().filter(is_current);
        let offsets: HashMap<_, _> =
            marks.map(|mark| (mark.partition.clone(), Offset::Offset(mark.next))).collect();
        drop(assigned);
        if self.commits && !offsets.is_empty() {
            TopicPartitionList::from_topic_map(&offsets)
                .and_then(|list| self.consumer.commit(&list, CommitMode::Sync))
                .map_err(|error| Fault::retry(format!("{}: {error}", self.cluster)))?;
        }
        membership.unsettled.fetch_sub(tickets.len(), SeqCst);
        Ok(())
    }

    /// Leaves the group, so that the others need not wait for this member's session to time out.
    fn close(&self, _: &[&Vec<Mark>]) {
        self.consumer.context().waits.store(false, SeqCst);
        let until = Instant::now() + PARTING;
        _ = self.consumer.close_queue();
        while !self.consumer.closed() && Instant::now() < until {
            self.consumer.poll(Duration::from_millis(10));
        }
    }
}
