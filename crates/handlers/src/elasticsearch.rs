//! Elasticsearch and OpenSearch, through their bulk API.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Deserialize;
use weir_api::{
    Batching, Codec, ConnectorDef, Env, Fault, Labels, Limits, Message, Options, Part, Refusal, Result,
    Secret, Sink, Target, Word, json,
};
use weir_net::location::Location;
use weir_net::{Access, Encoding, fault, http};

use crate::service::{JSON_LINES, Serials, Service, only_json, push_line};

/// The server's own limit on a request is 100 MB unless it is set lower, and then it answers 413.
const LIMITS: Limits =
    Limits { messages: 10_000, bytes: 5 << 20, age: Duration::from_secs(1), largest: usize::MAX };
/// A longer one would fail the whole request.
const LONGEST_ID: usize = 512;

pub fn definitions() -> [ConnectorDef; 2] {
    let named = |name, remote_examples| ConnectorDef {
        name,
        target: Some(Part::new(ToElasticsearch::build)),
        remote_examples,
        ..ConnectorDef::default()
    };
    [
        named(
            "elasticsearch",
            &[
                r#"normalize ecs | to elasticsearch https://es.example.org:9200 --index logs-flows-default --api-key ${secret("WEIR_EXAMPLE_TOKEN")}"#,
            ],
        ),
        named("opensearch", &["from hosts.csv | to opensearch --index hosts --id ${name}"]),
    ]
}

/// Indexes events in Elasticsearch or OpenSearch, in bulk requests of up to 10,000 events or 5 MiB.
///
/// Only the events that the server is too busy for, or may not write, are sent again. Those that it refuses are
/// rejected with its reason. Without `--id` each event gets an id of its own, so a request that is sent again
/// adds nothing twice; the index may then be a data stream.
#[derive(Options)]
struct ToElasticsearch {
    /// The URLs of some nodes, of which the next is tried when one fails. By default, 127.0.0.1:9200.
    #[option(positional)]
    nodes: Option<Vec<Location>>,
    /// The index, alias or data stream, which may be filled from each event.
    #[option(default = "weir")]
    index: Word,
    /// The document's id, such as `${uid}`. An event replaces the document that has its id, so a replay is harmless.
    id: Option<Word>,
    /// Keeps the document that has the id. A data stream takes `--id` only with this.
    create: bool,
    /// The ingest pipeline that the server runs on each document.
    pipeline: Option<String>,
    /// An API key, in the encoded form that the server gives.
    api_key: Option<Secret>,
    /// Compresses each request with `gzip`.
    compress: Option<Codec>,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    access: Access,
}

impl ToElasticsearch {
    fn build(mut self) -> Result<Target> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON_LINES))]);
        if let Some(key) = &self.api_key {
            headers.insert(AUTHORIZATION, http::sensitive(format!("ApiKey {}", key.expose()))?);
        }
        let nodes = self.nodes.take().unwrap_or_else(|| vec![Location("127.0.0.1:9200".into())]);
        Ok(Target::Messages(Box::new(Indexer {
            service: Service::new(&nodes, &self.access, &headers)?,
            encoding: Encoding::new(self.compress.take())?,
            limits: self.batching.over(LIMITS)?,
            serials: Serials::default(),
            options: self,
        })))
    }

    fn creates(&self) -> bool {
        self.create || self.id.is_none()
    }
}

struct Indexer {
    service: Service,
    encoding: Encoding,
    limits: Limits,
    serials: Serials,
    options: ToElasticsearch,
}

#[derive(Deserialize)]
struct Answer {
    /// Each under the name of its action.
    items: Vec<HashMap<String, Item>>,
}

#[derive(Deserialize)]
struct Item {
    status: u16,
    error: Option<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    #[serde(rename = "type")]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

impl Indexer {
    fn fault(&self, Item { status, error }: &Item) -> Option<Fault> {
        let kind = error.as_ref().map_or("no reason", |cause| &cause.kind);
        let cause = || {
            let causes = std::iter::successors(error.as_ref(), |cause| cause.caused_by.as_deref());
            let reasons: Vec<_> = causes.filter_map(|cause| cause.reason.as_deref()).collect();
            format!(
                "{} answered {status}, {kind}: {}",
                self.service.name(),
                fault::excerpt(&reasons.join(": "))
            )
        };
        // An event that names an index which it may not have must not hold up the rest.
        let is_setup = self.options.index.as_fixed().is_some() || kind == "cluster_block_exception";
        match status {
            200..300 => None,
            409 if self.options.creates() => None,
            401 | 408 | 409 | 429 | 500.. => Some(Fault::retry(cause())),
            403 | 404 if is_setup => Some(Fault::retry(cause())),
            _ if is_setup && ["index_closed_exception", "invalid_index_name_exception"].contains(&kind) => {
                Some(Fault::retry(cause()))
            }
            _ => Some(Fault::Reject(cause())),
        }
    }
}

impl Sink for Indexer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        only_json(media_type).and_then(|()| self.service.open())
    }

    /// The label is the line with the action.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let ToElasticsearch { index, id, .. } = &self.options;
        labels.push_with(|out| {
            out.extend(if self.options.creates() {
                &br#"{"create":{"_index":"#[..]
            } else {
                br#"{"index":{"_index":"#
            });
            let name = index.text("the index", event)?;
            // Those are hidden indexes, and date arithmetic.
            if name.is_empty() || (index.begins_with_value() && name.starts_with(['.', '<'])) {
                return Err("the index that the event names is empty, or begins with `.` or `<`".to_owned());
            }
            json::write_string(name, out);
            out.extend(br#","_id":"#);
            match id.as_ref().map(|id| id.text("the id", event)).transpose()? {
                Some(id) if (1..=LONGEST_ID).contains(&id.len()) => json::write_string(id, out),
                Some(_) => return Err(format!("an id has 1 to {LONGEST_ID} bytes")),
                None => {
                    out.push(b'"');
                    self.serials.write_next(out);
                    out.push(b'"');
                }
            }
            out.extend(b"}}\n");
            Ok(())
        })
    }

    fn weigh(&self, message: &Message) -> usize {
        message.label(0).map_or(0, <[u8]>::len) + message.body.len() + 1
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut body = Vec::with_capacity(messages.iter().map(|message| self.weigh(message)).sum());
        for message in messages {
            body.extend(message.label(0).unwrap_or_default());
            push_line(message.body, &mut body);
        }
        let mut request = self.service.request("/_bulk", body);
        let pipeline = self.options.pipeline.as_deref().map(|name| ("pipeline", name));
        request
            .url
            .query_pairs_mut()
            .append_pair("filter_path", "items.*.status,items.*.error")
            .extend_pairs(pipeline);
        self.encoding.apply(&mut request)?;
        let Answer { items } = self.service.ask(request)?;
        let items: Vec<_> = items.iter().flat_map(HashMap::values).collect();
        if items.len() != messages.len() {
            let (name, count) = (self.service.name(), messages.len());
            return Err(Fault::retry(format!("{name} answered for {} of {count} events", items.len())));
        }
        let refusal = |(index, item)| self.fault(item).map(|fault| Refusal { index, fault });
        Ok(items.into_iter().enumerate().filter_map(refusal).collect())
    }
}
