//! Writing to Kafka.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use weir_api::{
    Batching, Diagnostic, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result, Sink,
    Target, Word,
};

use crate::client::{Cluster, TOPIC_RULE, Trouble, is_topic, unusable};

/// The library divides a batch into requests, and knows how large a message may be.
const LIMITS: Limits =
    Limits { messages: 50_000, bytes: 8 << 20, age: Duration::from_millis(100), largest: usize::MAX };
/// The labels of a message. Its headers follow them.
const TOPIC: usize = 0;
const KEY: usize = 1;

#[derive(Options)]
pub struct Writing {
    /// The message's key, such as `${host}`. An event that lacks the value has no key.
    #[option(short = 'k')]
    key: Option<Word>,
    /// A header as `NAME=VALUE`. It is left out if the event lacks the value.
    header: Option<Vec<Word>>,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
}

impl Writing {
    pub fn target(self, mut cluster: Cluster, topic: Word) -> Result<Target> {
        if !is_topic(topic.template.outline().as_bytes()) {
            return Err(Diagnostic::error(TOPIC_RULE));
        }
        let has_name =
            |header: &Word| header.template.stretches().next().is_some_and(|start| start.contains('='));
        if !self.header.iter().flatten().all(has_name) {
            return Err(Diagnostic::error("`--header` takes `NAME=VALUE`, and no event may choose the name"));
        }
        let (timeout, acks) =
            (cluster.timeout.as_millis(), cluster.given("acks").or(cluster.given("request.required.acks")));
        let is_idempotent = acks.is_none_or(|acks| ["all", "-1"].contains(&acks));
        cluster
            .set("enable.idempotence", is_idempotent)
            .set("partitioner", "murmur2_random")
            .set("message.timeout.ms", timeout.clamp(1000, 900_000))
            .set("request.timeout.ms", timeout.clamp(1000, 900_000))
            // The engine's batch is the limit.
            .set("queue.buffering.max.messages", 0)
            .check()?;
        let limits = self.batching.over(LIMITS)?;
        Ok(Target::Messages(Box::new(Writer {
            cluster,
            topic,
            writing: self,
            limits,
            producer: Mutex::default(),
        })))
    }
}

struct Writer {
    cluster: Cluster,
    topic: Word,
    writing: Writing,
    limits: Limits,
    producer: Mutex<Option<ThreadedProducer<Reports>>>,
}

/// What the library's thread has heard of the messages that are on their way.
#[derive(Default)]
struct Reports {
    awaited: AtomicUsize,
    heard: Mutex<Heard>,
    changed: Condvar,
    trouble: Trouble,
}

#[derive(Default)]
struct Heard {
    failures: Vec<(usize, Code)>,
    is_down: bool,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.note(&error, reason);
        if matches!(error.rdkafka_error_code(), Some(Code::AllBrokersDown | Code::Authentication)) {
            self.heard.lock().is_down = true;
            self.changed.notify_all();
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult, index: usize) {
        self.report(index, outcome.as_ref().err().map(|(error, _)| error));
    }
}

impl Reports {
    fn report(&self, index: usize, error: Option<&KafkaError>) {
        if let Some(error) = error {
            self.heard.lock().failures.push((index, error.rdkafka_error_code().unwrap_or(Code::Unknown)));
        }
        if self.awaited.fetch_sub(1, SeqCst) == 1 {
            let _heard = self.heard.lock();
            self.changed.notify_all();
        }
    }
}

impl Writer {
    /// Sends these of the messages. Returns those that failed, in order.
    fn produce(
        &self,
        producer: &ThreadedProducer<Reports>,
        messages: &[Message],
        chosen: &[usize],
    ) -> Result<Vec<(usize, Code)>, Fault> {
        let reports = producer.context();
        *reports.heard.lock() = Heard::default();
        reports.awaited.store(chosen.len(), SeqCst);
        for &index in chosen {
            let message = &messages[index];
            let topic = self.topic.as_fixed().or_else(|| message.text(TOPIC)).unwrap_or_default();
            let mut record = BaseRecord::<[u8], _, _>::with_opaque_to(topic, index).payload(message.body);
            record.key = message.label(KEY);
            record.headers = self.writing.header.as_ref().map(|_| headers(message));
            if let Err((error, _)) = producer.send(record) {
                reports.report(index, Some(&error));
            }
        }
        let mut heard = reports.heard.lock();
        reports.changed.wait_while(&mut heard, |heard| !heard.is_down && reports.awaited.load(SeqCst) > 0);
        if reports.awaited.load(SeqCst) > 0 {
            return Err(reports.trouble.fault(&self.cluster.name));
        }
        heard.failures.sort_unstable_by_key(|(index, _)| *index);
        Ok(std::mem::take(&mut heard.failures))
    }

    /// A broker refuses all that came in one request, so suspects are sent again in halves until they stand alone.
    fn deliver(
        &self,
        producer: &ThreadedProducer<Reports>,
        messages: &[Message],
        chosen: &[usize],
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), Fault> {
        let failures = self.produce(producer, messages, chosen)?;
        if let Some((_, code)) = failures.iter().find(|(_, code)| !self.is_own_fault(*code)) {
            return Err(self.fault(*code));
        }
        let is_of_topic = |code| {
            !matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord)
        };
        let (certain, suspects): (Vec<_>, Vec<_>) =
            failures.iter().partition(|(_, code)| failures.len() == 1 || is_of_topic(*code));
        let reject = |&(index, code): &(usize, Code)| {
            let size = messages[index].body.len();
            Refusal {
                index,
                fault: Fault::Reject(format!("Kafka refuses this message of {size} bytes: {code}")),
            }
        };
        refusals.extend(certain.into_iter().map(reject));
        let suspects: Vec<_> = suspects.into_iter().map(|&(index, _)| index).collect();
        let mut halves = suspects.chunks(suspects.len().div_ceil(2).max(1));
        halves.try_for_each(|half| self.deliver(producer, messages, half, refusals))
    }

    /// Whether it is the message that is wrong, rather than the setup.
    fn is_own_fault(&self, code: Code) -> bool {
        match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord => true,
            Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed => self.topic.as_fixed().is_none(),
            _ => false,
        }
    }

    fn fault(&self, code: Code) -> Fault {
        let help = match code {
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                " (check the credentials, and what they are allowed to do)"
            }
            Code::UnknownTopic | Code::UnknownTopicOrPartition => " (create the topic)",
            _ => "",
        };
        Fault::retry(format!("{}: {code}{help}", self.cluster.name))
    }
}

fn headers(message: &Message) -> OwnedHeaders {
    let pairs = (KEY + 1..message.labels().len()).filter_map(|index| message.text(index)?.split_once('='));
    pairs
        .fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key, value: Some(value) }))
}

impl Sink for Writer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        match self.topic.as_fixed() {
            Some(_) => labels.push(None),
            None => labels.push_with(|out| {
                let start = out.len();
                self.topic.fill("the topic", event, out)?;
                if is_topic(&out[start..]) { Ok(()) } else { Err(TOPIC_RULE.to_owned()) }
            })?,
        }
        labels.fill_optional(self.writing.key.as_ref(), event);
        self.writing.header.iter().flatten().for_each(|header| labels.fill_optional(Some(header), event));
        self.writing.payload.label(event, labels)
    }

    /// After a failure the producer is made anew, so that nothing of the attempt can still arrive out of order.
    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut kept = self.producer.lock();
        let connect = || self.cluster.config().create_with_context(Reports::default()).map_err(unusable);
        let (producer, mut refusals) = (kept.take().map_or_else(connect, Ok)?, Vec::new());
        let all: Vec<_> = (0..messages.len()).collect();
        self.deliver(&producer, messages, &all, &mut refusals).map_err(|fault| match fault {
            Fault::Fatal(error) if !error.message().contains("certificate") => {
                Fault::retry(format!("{} (check the credentials)", error.message()))
            }
            other => other,
        })?;
        *kept = Some(producer);
        Ok(refusals)
    }
}
