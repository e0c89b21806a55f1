//! Splunk's HTTP Event Collector.

use std::collections::HashMap;
use std::io::Write;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use weir_api::{
    Batching, Codec, ConnectorDef, Env, EventTime, Fault, Labels, Limits, Message, Options, Part, Refusal,
    Result, Secret, Sink, Target, Word, json,
};
use weir_net::location::Location;
use weir_net::{Access, Encoding, http};

use crate::service::{JSON_LINES, Service};

/// Splunk Cloud takes 1 MB in a request.
const LIMITS: Limits =
    Limits { messages: 10_000, bytes: 1_000_000, age: Duration::from_secs(1), largest: usize::MAX };
const CHANNEL: HeaderName = HeaderName::from_static("x-splunk-request-channel");
const EVENTS: &str = "/services/collector/event";
/// After this long with no word from the indexers, a batch is sent again.
const INDEXING: Duration = Duration::from_secs(300);
/// The collector's code for an index that the token may not write to.
const WRONG_INDEX: u64 = 7;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "splunk",
        target: Some(Part::new(ToSplunk::build)),
        remote_examples: &[
            r#"to splunk https://splunk.example.org:8088 --token ${secret("WEIR_EXAMPLE_TOKEN")} --index network --host ${hostname}"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Sends events to Splunk's HTTP Event Collector, with their own time, in requests of up to 1 MB.
///
/// An event that the collector refuses is rejected alone. If the token has indexer acknowledgement on, a batch
/// counts as delivered only once it is indexed. In a format other than JSON, each event is sent as its text.
#[derive(Options)]
struct ToSplunk {
    /// The collector's URL, with no path.
    #[option(positional)]
    collector: Location,
    /// The collector's token.
    token: Secret,
    /// The index. It and the next three may be filled from each event, and are left out if that lacks the value.
    index: Option<Word>,
    /// The event's source.
    source: Option<Word>,
    /// The event's source type.
    sourcetype: Option<Word>,
    /// The event's host.
    host: Option<Word>,
    /// Compresses each request with `gzip`.
    compress: Option<Codec>,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    access: Access,
}

impl ToSplunk {
    fn build(mut self) -> Result<Target> {
        let id = format!("{:032x}", fastrand::u128(..));
        let channel = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, http::sensitive(format!("Splunk {}", self.token.expose()))?),
            (CHANNEL, HeaderValue::try_from(channel).expect("hexadecimal digits fit in a header")),
        ]);
        let collector = self.collector.0.split("/services/collector").next().unwrap_or_default();
        Ok(Target::Messages(Box::new(Collector {
            service: Service::new(&[Location(collector.to_owned())], &self.access, &headers)?,
            encoding: Encoding::new(self.compress.take())?,
            limits: self.batching.over(LIMITS)?,
            time: EventTime::default(),
            is_json: OnceLock::new(),
            options: self,
        })))
    }
}

struct Collector {
    service: Service,
    encoding: Encoding,
    limits: Limits,
    time: EventTime,
    is_json: OnceLock<bool>,
    options: ToSplunk,
}

#[derive(Deserialize)]
struct Answer {
    code: u64,
    #[serde(rename = "ackId", alias = "ackID")]
    receipt: Option<u64>,
}

#[derive(Deserialize)]
struct Receipts {
    acks: HashMap<String, bool>,
}

impl Collector {
    fn post(&self, messages: &[Message]) -> Result<(), Fault> {
        let mut body = Vec::with_capacity(messages.iter().map(|message| self.weigh(message)).sum());
        for message in messages {
            body.extend(message.label(0).unwrap_or_default());
            match self.is_json.get() {
                Some(true) => body.extend(message.body),
                _ => json::write_string(&String::from_utf8_lossy(message.body), &mut body),
            }
            body.extend(b"}\n");
        }
        let mut request = self.service.request(EVENTS, body);
        self.encoding.apply(&mut request)?;
        match self.service.ask(request)? {
            Answer { code: 0, receipt } => receipt.map_or(Ok(()), |receipt| self.await_indexing(receipt)),
            Answer { code, .. } => {
                Err(Fault::retry(format!("{} answered with code {code}", self.service.name())))
            }
        }
    }

    fn await_indexing(&self, receipt: u64) -> Result<(), Fault> {
        let (began, question) = (Instant::now(), format!(r#"{{"acks":[{receipt}]}}"#));
        while began.elapsed() < INDEXING {
            let request = self.service.request("/services/collector/ack", question.clone().into());
            let Receipts { acks } =
                self.service.ask(request).map_err(|fault| Fault::retry(fault.to_string()))?;
            if acks.get(&receipt.to_string()) == Some(&true) {
                return Ok(());
            }
            std::thread::sleep(
                (began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_secs(2)),
            );
        }
        Err(Fault::retry(format!("{} has not indexed a batch in five minutes", self.service.name())))
    }
}

/// The number under `key` in the answer that a fault quotes.
fn number_in(cause: &str, key: &str) -> Option<u64> {
    serde_json::from_str::<serde_json::Value>(&cause[cause.find('{')?..]).ok()?[key].as_u64()
}

impl Sink for Collector {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        self.is_json.get_or_init(|| media_type == JSON_LINES);
        self.service.open()
    }

    /// The label is the envelope, up to the event.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let ToSplunk { index, source, sourcetype, host, .. } = &self.options;
        labels.push_with(|out| {
            out.push(b'{');
            if let Some(time) = self.time.of(event.record, event.arena()).filter(|time| time.as_second() > 0)
            {
                _ = write!(out, r#""time":{}.{:06},"#, time.as_second(), time.subsec_microsecond());
            }
            for (name, word) in
                [("index", index), ("source", source), ("sourcetype", sourcetype), ("host", host)]
            {
                if let Some(text) = word.as_ref().and_then(|word| word.text(name, event).ok()) {
                    _ = write!(out, r#""{name}":"#);
                    json::write_string(text, out);
                    out.push(b',');
                }
            }
            out.extend(br#""event":"#);
        });
        Ok(())
    }

    fn weigh(&self, message: &Message) -> usize {
        message.label(0).map_or(0, <[u8]>::len) + message.body.len() + 2
    }

    /// The collector takes the events before one that it refuses, and does not look at those after it.
    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let (mut refusals, mut done) = (Vec::new(), 0);
        while done < messages.len() {
            let Err(fault) = self.post(&messages[done..]) else { break };
            let cause = fault.to_string();
            let is_setup = number_in(&cause, "code") == Some(WRONG_INDEX)
                && self.options.index.as_ref().is_none_or(|index| index.as_fixed().is_some());
            let culprit = number_in(&cause, "invalid-event-number").map(|number| done + number as usize);
            match culprit.filter(|&index| index < messages.len() && !is_setup) {
                Some(index) => {
                    refusals.push(Refusal { index, fault });
                    done = index + 1;
                }
                None if done == 0 && !is_setup => return Err(fault),
                None => {
                    let again = |index| Refusal { index, fault: Fault::retry(&cause) };
                    refusals.extend((done..messages.len()).map(again));
                    break;
                }
            }
        }
        Ok(refusals)
    }
}
