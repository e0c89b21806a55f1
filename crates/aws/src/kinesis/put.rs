//! Putting records into a stream.

use std::time::Duration;

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::types::PutRecordsRequestEntry;
use weir_api::{
    Batching, Checked, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result, Sink, Target,
    Word,
};
use weir_net::fault::Direction;

use super::{Naming, Stream};
use crate::failure::Failure;
use crate::requests::{Requests, Route, group};

const REQUESTS: Requests = Requests { entries: 500, bytes: 10 << 20, in_flight: 4 };
const LIMITS: Limits =
    Limits { messages: 2000, bytes: 4 << 20, age: Duration::from_millis(100), largest: REQUESTS.bytes };
const OF_A_RECORD: &[&str] = &["Validation", "InvalidArgument"];
const RANDOM_KEY: usize = 8;

/// Puts each event as a record into an Amazon Kinesis data stream.
///
/// A record may have 1 MiB with its key, or up to 10 MiB if the stream allows that. A larger one is rejected
/// alone. Only the records that a shard could not take are sent again, so they may arrive after later ones.
/// Credentials come from AWS's usual chain.
#[derive(Options)]
pub struct ToKinesis {
    #[option(flatten)]
    naming: Naming,
    /// The partition key, which chooses the shard, with `${…}` filled from the event. By default it is random.
    key: Option<Word>,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
}

struct Producer {
    stream: Stream,
    key: Checked,
    payload: Payload,
    limits: Limits,
}

impl ToKinesis {
    pub fn build(self) -> Result<Target> {
        Ok(Target::Messages(Box::new(Producer {
            stream: Stream::new(self.naming, Direction::Writing)?,
            key: Checked::new("the key", self.key, check_key)?,
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
        })))
    }
}

fn check_key(key: &str) -> Result<(), String> {
    (1..=256)
        .contains(&key.chars().count())
        .then_some(())
        .ok_or_else(|| "a key has 1 to 256 characters".into())
}

impl Sink for Producer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.key.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn weigh(&self, message: &Message) -> usize {
        message.body.len() + message.label(0).map_or(RANDOM_KEY, <[u8]>::len)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let client = self.stream.client()?;
        let lanes = group(messages, |message| message.label(0).map(|key| REQUESTS.lane(key))).into_iter();
        let routes: Vec<_> =
            lanes.map(|(lane, indices)| Route { place: (), indices, is_ordered: lane.is_some() }).collect();
        let request = async |(): &(), indices: &[usize]| self.request(&client, messages, indices).await;
        Ok(REQUESTS.send(&routes, |index| self.weigh(&messages[index]), request))
    }
}

impl Producer {
    async fn request(
        &self,
        client: &Client,
        messages: &[Message<'_>],
        indices: &[usize],
    ) -> Result<Vec<Refusal>, Fault> {
        let Stream { service, name, arn, .. } = &self.stream;
        let records = indices.iter().map(|&index| {
            let random = || std::iter::repeat_with(fastrand::alphanumeric).take(RANDOM_KEY).collect();
            let key: String = messages[index].text(0).map_or_else(random, str::to_owned);
            let record = PutRecordsRequestEntry::builder().data(messages[index].body.to_vec().into());
            record.partition_key(key).build().expect("the record is complete")
        });
        let request = client.put_records().stream_name(name).set_stream_arn(arn.clone());
        let answer = match request.set_records(Some(records.collect())).send().await.map_err(Failure::from) {
            Ok(answer) if answer.records.len() == indices.len() => answer,
            Ok(_) => {
                return Err(Fault::retry(format!(
                    "{} did not answer for each record",
                    service.describe(name)
                )));
            }
            Err(failure)
                if failure.has_code(OF_A_RECORD)
                    || matches!(failure, Failure::Refused { status: 413, .. }) =>
            {
                return Err(Fault::Reject(failure.describe(&service.describe(name))));
            }
            Err(failure) => return Err(self.stream.fault(failure)),
        };
        let refusals = indices.iter().zip(&answer.records).filter_map(|(&index, record)| {
            let failure = Failure::of_entry(false, record.error_code()?, record.error_message());
            Some(Refusal { index, fault: self.stream.fault(failure) })
        });
        Ok(refusals.collect())
    }
}
