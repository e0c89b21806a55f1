//! PagerDuty's Events API, version 2.

use reqwest::header::HeaderMap;
use serde_json::json;
use weir_api::{
    ConnectorDef, Env, EventTime, Fault, Labels, Limits, Message, Options, Part, Refusal, Result, Secret,
    Sink, Target, Value, Word,
};
use weir_net::fault::{self, Direction};
use weir_net::location::Location;
use weir_net::{Access, Service};

use crate::notice::{Notice, ONE_BY_ONE, shortened};
use crate::usual::{text, usual_secret};

const ENDPOINT: &str = "https://events.pagerduty.com";
const SEVERITIES: [&str; 4] = ["critical", "error", "warning", "info"];
const LONGEST_KEY: usize = 255;
const LONGEST_SUMMARY: usize = 1024;
/// A request may have 512 KB.
const LONGEST_DETAILS: usize = 480_000;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "pagerduty",
        target: Some(Part::new(|options: ToPagerDuty| {
            let usual = || Location(std::env::var("PAGERDUTY_ENDPOINT").unwrap_or_else(|_| ENDPOINT.into()));
            let endpoint = options.endpoint.clone().unwrap_or_else(usual);
            let service = Service::new(&[endpoint], &options.access, &HeaderMap::new())?;
            Ok(Target::Messages(Box::new(Pager { service, time: EventTime::default(), options })))
        })),
        remote_examples: &[
            "from riemann | by host, service { alert metric > 0.9 --for 5min } | to pagerduty",
            r#"from riemann | expire | by host, service { changed state } | to pagerduty --summary "${host} is ${state}""#,
        ],
        ..ConnectorDef::default()
    }
}

usual_secret!(UsualKey, "PAGERDUTY_ROUTING_KEY", "routing-key");

/// Triggers and resolves incidents in PagerDuty.
///
/// What `alert` gives is triggered while it is firing and resolved after, under its name and key. Any other event
/// resolves if its `state` is `ok` and otherwise triggers, under its `host` and `service`. The whole event goes along
/// as the details. Where an event lacks a value for one of the options, the default stands in.
#[derive(Options)]
struct ToPagerDuty {
    /// The integration's key. By default, the secret `PAGERDUTY_ROUTING_KEY`.
    routing_key: Option<Secret>,
    #[option(flatten)]
    usual_key: UsualKey,
    /// By default, `PAGERDUTY_ENDPOINT` or else https://events.pagerduty.com.
    endpoint: Option<Location>,
    /// The incident's title, which is cut at 1024 bytes. By default, what is wrong and where.
    summary: Option<Word>,
    /// What tells one incident from another.
    dedup_key: Option<Word>,
    /// What is affected. By default, the `host`.
    source: Option<Word>,
    /// By default, the `state`. Anything but `error`, `warning` and `info` counts as `critical`.
    severity: Option<Word>,
    #[option(flatten)]
    access: Access,
}

struct Pager {
    service: Service,
    time: EventTime,
    options: ToPagerDuty,
}

impl Pager {
    fn routing_key(&self) -> Result<&Secret> {
        self.options
            .routing_key
            .as_ref()
            .map_or_else(|| self.options.usual_key.0.as_ref().map_err(Clone::clone), Ok)
    }
}

/// Keys that differ only beyond the limit stay different.
fn fitted(key: String) -> String {
    match key.len() > LONGEST_KEY {
        true => {
            let digest = xxhash_rust::xxh3::xxh3_128(key.as_bytes());
            format!("{}{digest:032x}", shortened(&key, LONGEST_KEY - 32))
        }
        false => key,
    }
}

impl Sink for Pager {
    fn limits(&self) -> Limits {
        ONE_BY_ONE
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.routing_key().and_then(|_| self.service.open())
    }

    /// The label is the request's body from its second member on.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let (notice, options) = (Notice::of(event), &self.options);
        let filled =
            |word: &'a Option<Word>| word.as_ref()?.text("", event).ok().filter(|text| !text.is_empty());
        let key = filled(&options.dedup_key).map(str::to_owned).or_else(|| notice.key()).map(fitted);
        let body = if notice.is_over() {
            let key =
                key.ok_or("it has no `host` or `service` to say what it resolves; give `--dedup-key`")?;
            format!(r#""event_action":"resolve","dedup_key":{}}}"#, json!(key))
        } else {
            let severity = filled(&options.severity).or_else(|| text(event, "state")).unwrap_or_default();
            let severity = SEVERITIES.into_iter().find(|known| known.eq_ignore_ascii_case(severity));
            let summary = filled(&options.summary).map_or_else(|| notice.summary(), str::to_owned);
            let source = filled(&options.source).or_else(|| text(event, "host")).unwrap_or("weir");
            let mut payload = json!({
                "summary": shortened(&summary, LONGEST_SUMMARY),
                "source": shortened(source, LONGEST_KEY),
                "severity": severity.unwrap_or("critical"),
            });
            if let Some(time) = notice.time(&self.time) {
                payload["timestamp"] = format!("{time:.3}").into();
            }
            if let Some(service) = text(event, "service") {
                payload["component"] = shortened(service, LONGEST_KEY).into();
            }
            // An event that is too large still pages.
            let mut details = Value::Record(event.record).display(event.arena()).to_owned();
            if details.len() > LONGEST_DETAILS {
                details = json!({ "start": shortened(&details, LONGEST_DETAILS / 8) }).to_string();
            }
            let key = key.map(|key| format!(r#""dedup_key":{},"#, json!(key))).unwrap_or_default();
            let members = &payload.to_string()[1..];
            format!(r#""event_action":"trigger",{key}"payload":{{"custom_details":{details},{members}}}"#)
        };
        labels.push(Some(body.as_bytes()));
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let start = format!(r#"{{"routing_key":{},"#, json!(self.routing_key()?.expose()));
        for message in messages {
            let body = [start.as_bytes(), message.label(0).unwrap_or_default()].concat();
            self.service.tell(self.service.request("/v2/enqueue", body)).map_err(|fault| match fault {
                // It has the status of a bad event, but no event is at fault.
                Fault::Reject(cause) if cause.to_lowercase().replace('_', " ").contains("routing key") => {
                    fault::of_setup(cause, fault::CHECK_CREDENTIALS, Direction::Writing)
                }
                other => other,
            })?;
        }
        Ok(Vec::new())
    }
}
