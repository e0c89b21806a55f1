//! Sending messages to queues.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use weir_api::{
    Batching, Checked, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result, Sink, Target,
    Word,
};
use weir_net::fault::Direction;

use super::{ENTRIES, IN_FLIGHT, check_url, failure_of, is_fifo, name_of, region_of};
use crate::failure::Failure;
use crate::requests::{Requests, Route, group};
use crate::service::{Reaching, Service, check_region};

const REQUESTS: Requests = Requests { entries: ENTRIES, bytes: 1 << 20, in_flight: IN_FLIGHT };
const LIMITS: Limits =
    Limits { messages: 1000, bytes: 16 << 20, age: Duration::from_millis(100), largest: REQUESTS.bytes };
const OF_A_MESSAGE: &[&str] = &["BatchRequestTooLong", "InvalidMessageContents", "InvalidParameterValue"];

const QUEUE: usize = 0;
const REGION: usize = 1;
const GROUP: usize = 2;
const DEDUPLICATION: usize = 3;

/// Sends each event as a message to an Amazon SQS queue.
///
/// A message may have 1 MiB, or what the queue allows. One that SQS refuses is rejected alone, and only those
/// that it could not take are sent again. Up to 16 requests of 10 messages are in flight, but in a FIFO queue
/// only one for each group. Credentials come from AWS's usual chain.
#[derive(Options)]
pub struct ToSqs {
    /// The queue's URL. If `${…}` fills it from the event, an event that names no usable queue is rejected,
    /// and requests still go only to the endpoint. A fixed host that is not AWS's is the endpoint.
    #[option(positional)]
    url: Word,
    /// By default, that of the URL, the environment or the profile. It may be filled from the event.
    region: Option<Word>,
    /// The message's group, within which a FIFO queue keeps the order. There, it is `weir` by default.
    group: Option<Word>,
    /// What a FIFO queue tells repeats by. By default each event has one of its own, so that equal events all
    /// arrive and a retry adds none.
    deduplication_id: Option<Word>,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    reaching: Reaching,
}

struct Sender {
    service: Service<Client>,
    /// The labels.
    words: [Checked; 4],
    payload: Payload,
    limits: Limits,
    /// These make a deduplication id.
    run: u128,
    count: AtomicU64,
}

impl ToSqs {
    pub fn build(self) -> Result<Target> {
        let start = self.url.template.stretches().next().unwrap_or_default().to_owned();
        Ok(Target::Messages(Box::new(Sender {
            words: [
                Checked::new("the queue", self.url, check_url)?,
                Checked::new("the region", self.region, check_region)?,
                Checked::new("the group", self.group, check_id)?,
                Checked::new("the deduplication id", self.deduplication_id, check_id)?,
            ],
            service: super::service(&start, self.reaching, Direction::Writing)?,
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
            run: fastrand::u128(..),
            count: 0.into(),
        })))
    }
}

fn check_id(id: &str) -> Result<(), String> {
    let is_id = (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
    is_id
        .then_some(())
        .ok_or_else(|| "a group or deduplication id is 1 to 128 ASCII letters, digits and marks".into())
}

fn text_of(body: &[u8]) -> Option<&str> {
    let is_allowed = |letter| matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    std::str::from_utf8(body).ok().filter(|text| !text.is_empty() && text.chars().all(is_allowed))
}

impl Sink for Sender {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.words.iter().try_for_each(|word| word.label(event, labels))?;
        if self.words[QUEUE].as_fixed().is_none_or(is_fifo) {
            _ = labels.push_with(|out| write!(out, "{:x}-{}", self.run, self.count.fetch_add(1, Relaxed)));
        }
        self.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let groups = group(messages, |message| {
            let queue = message.text(QUEUE).unwrap_or_default();
            let lane = is_fifo(queue).then(|| REQUESTS.lane(message.label(GROUP).unwrap_or_default()));
            (queue, message.text(REGION), lane)
        });
        let mut routes = Vec::new();
        for ((queue, region, lane), indices) in groups {
            let place = (self.service.client(region.or(region_of(queue)))?, queue);
            routes.push(Route { place, indices, is_ordered: lane.is_some() });
        }
        let request = async |(client, queue): &(Client, &str), indices: &[usize]| {
            self.request(client, queue, messages, indices).await
        };
        Ok(REQUESTS.send(&routes, |index| messages[index].body.len(), request))
    }
}

impl Sender {
    async fn request(
        &self,
        client: &Client,
        queue: &str,
        messages: &[Message<'_>],
        indices: &[usize],
    ) -> Result<Vec<Refusal>, Fault> {
        let (mut request, mut refusals, mut sent) =
            (client.send_message_batch().queue_url(queue), Vec::new(), Vec::new());
        for &index in indices {
            match entry(index, &messages[index], is_fifo(queue)) {
                Some(entry) => {
                    request = request.entries(entry);
                    sent.push(index);
                }
                None => {
                    let reason = "SQS takes only text that is not empty and has no control characters";
                    refusals.push(Refusal { index, fault: Fault::Reject(reason.into()) });
                }
            }
        }
        if sent.is_empty() {
            return Ok(refusals);
        }
        let name = name_of(queue);
        let reject = |failure: &Failure| Fault::Reject(failure.describe(&self.service.describe(name)));
        let is_chosen = self.words[QUEUE].is_filled() || self.words[REGION].is_filled();
        let answer = match request.send().await.map_err(Failure::from) {
            Ok(answer) => answer,
            Err(failure) if is_chosen && failure.is_of_the_place() => {
                return Ok(indices.iter().map(|&index| Refusal { index, fault: reject(&failure) }).collect());
            }
            Err(failure) if failure.has_code(OF_A_MESSAGE) => return Err(reject(&failure)),
            Err(failure) => return Err(self.service.fault(name, failure)),
        };
        sent.retain(|index| !answer.successful.iter().any(|entry| entry.id.parse() == Ok(*index)));
        for index in sent {
            let fault = match answer.failed.iter().find(|entry| entry.id.parse() == Ok(index)).map(failure_of)
            {
                Some(failure)
                    if failure.is_passing() || failure.has_code(&["Kms", "KMS", "AccessDenied"]) =>
                {
                    self.service.fault(name, failure)
                }
                Some(failure) => reject(&failure),
                None => Fault::retry(format!("{} said nothing of a message", self.service.describe(name))),
            };
            refusals.push(Refusal { index, fault });
        }
        Ok(refusals)
    }
}

fn entry(index: usize, message: &Message, is_fifo: bool) -> Option<SendMessageBatchRequestEntry> {
    let id = message.text(DEDUPLICATION).or(message.text(DEDUPLICATION + 1)).filter(|_| is_fifo);
    SendMessageBatchRequestEntry::builder()
        .id(index.to_string())
        .message_body(text_of(message.body)?)
        .set_message_group_id(message.text(GROUP).or(is_fifo.then_some("weir")).map(str::to_owned))
        .set_message_deduplication_id(id.map(str::to_owned))
        .build()
        .ok()
}
