use std::collections::BTreeMap;
use std::time::Duration;

use prost::encoding::{double, int64};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use weir_api::{
    Batching, Env, EventTime, Fault, Labels, Limits, Message, Options, Refusal, Result, Sink, Target, Value,
    Word, time,
};
use weir_net::location::Location;
use weir_net::{Access, Service};

use super::{NAME, STALE};
use crate::protobuf::{put_message, put_pair};
use crate::usual::{attributes, field, text};

/// Prometheus itself sends 2,000 samples at once.
const LIMITS: Limits =
    Limits { messages: 2_000, bytes: 4 << 20, age: Duration::from_secs(1), largest: usize::MAX };
const MOST_EXPORTED: &str = "exported_exported_exported_exported_";
const HEADERS: [(HeaderName, &str); 3] = [
    (CONTENT_TYPE, "application/x-protobuf"),
    (CONTENT_ENCODING, "snappy"),
    (HeaderName::from_static("x-prometheus-remote-write-version"), "0.1.0"),
];

/// Sends each event's `metric` as a sample by Prometheus's remote write, at its own time or else at the present.
///
/// Its labels are its `host`, `service`, `state` and `attributes`. In a name, what Prometheus does not allow becomes
/// `_`. An event with the `state` `expired` ends the series of its other labels, and any other event with no metric is
/// rejected.
#[derive(Options)]
pub struct ToPrometheus {
    /// The receiver's URL. With no path it is `/api/v1/write`.
    #[option(positional, default = "127.0.0.1:9090")]
    server: Location,
    /// The metric's name. By default, the event's `name`, or else that of its `attributes`, or else its `service`.
    name: Option<Word>,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    access: Access,
}

impl ToPrometheus {
    pub fn build(self) -> Result<Target> {
        let headers: HeaderMap =
            HEADERS.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        let has_path = self.server.parse(&["http", "https"])?.0.path() != "/";
        Ok(Target::Messages(Box::new(Samples {
            service: Service::new(&[self.server], &self.access, &headers)?,
            path: if has_path { "" } else { "/api/v1/write" },
            limits: self.batching.over(LIMITS)?,
            name: self.name,
            time: EventTime::default(),
        })))
    }
}

struct Samples {
    service: Service,
    path: &'static str,
    limits: Limits,
    name: Option<Word>,
    time: EventTime,
}

/// `also` is what it may have beside letters and digits.
fn allowed(name: &str, also: &str) -> String {
    let start =
        if name.is_empty() || name.starts_with(|letter: char| letter.is_ascii_digit()) { "_" } else { "" };
    start.to_owned()
        + &name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !also.contains(letter), "_")
}

/// Its time in milliseconds, and its value.
fn sample(message: &Message) -> (i64, f64) {
    let words = message.label(0).unwrap_or_default().as_chunks().0;
    (i64::from_le_bytes(words[0]), f64::from_le_bytes(words[1]))
}

impl Sink for Samples {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.service.open()
    }

    /// The body is the labels of its series, and the label is its sample.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let is_stale = text(event, "state") == Some("expired");
        let value = match field(event, "metric") {
            _ if is_stale => Some(f64::from_bits(STALE)),
            Some(Value::Bool(truth)) => Some(u8::from(truth).into()),
            metric => metric.and_then(|metric| metric.to_text(event.arena())?.trim().parse().ok()),
        };
        let value: f64 = value.ok_or("it has no number in `metric`")?;
        let name = match &self.name {
            Some(word) => Some(word.text("the name", event)?),
            None => text(event, "name")
                .or_else(|| attributes(event).find(|(key, _)| *key == "name").map(|(_, name)| name))
                .or_else(|| text(event, "service")),
        };
        let name = allowed(name.ok_or("it has no `name` or `service`; give `--name`")?, "_:");
        let mut series = BTreeMap::from([(NAME.to_owned(), &*name)]);
        let own = ["host", "service", "state"].into_iter().filter(|key| *key != "state" || !is_stale);
        for (key, value) in own.filter_map(|key| Some((key, text(event, key)?))).chain(attributes(event)) {
            // Prometheus does the same with a label that is taken.
            let mut key = allowed(key, "_");
            while key.starts_with("__") || series.contains_key(&key) {
                if key.starts_with(MOST_EXPORTED) {
                    return Err("too many of its attributes come to the same name of a label".into());
                }
                key.insert_str(0, "exported_");
            }
            series.extend((!value.is_empty()).then_some((key, value)));
        }
        let time = self.time.of(event.record, event.arena()).unwrap_or_else(time::now).as_millisecond();
        labels.push(Some([time.to_le_bytes(), value.to_le_bytes()].as_flattened()));
        labels.replace_body(|out| series.iter().for_each(|(key, value)| put_pair(1, key, value, out)));
        Ok(())
    }

    /// The samples of a series must come in the order of their times.
    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let (mut sorted, mut request) = (messages.to_vec(), Vec::new());
        sorted.sort_by_key(|message| (message.body, sample(message).0));
        for series in sorted.chunk_by(|left, right| left.body == right.body) {
            put_message(1, &mut request, |out| {
                out.extend_from_slice(series[0].body);
                for (time, value) in series.iter().map(sample) {
                    put_message(2, out, |out| {
                        double::encode(1, &value, out);
                        int64::encode(2, &time, out);
                    });
                }
            });
        }
        let body = snap::raw::Encoder::new()
            .compress_vec(&request)
            .map_err(|error| Fault::Reject(error.to_string()))?;
        self.service.tell(self.service.request(self.path, body)).map(|()| Vec::new())
    }
}
