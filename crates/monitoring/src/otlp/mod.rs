//! OpenTelemetry's protocol, over HTTP.

mod signals;

use reqwest::StatusCode;
pub use signals::Signal;
use weir_api::{Arena, ConnectorDef, Fault, Options, Part};
use weir_wire::socket::HostAndPort;
use weir_wire::webhook::{Dialect, Head, Listening};

use crate::lines::Lines;
use crate::protobuf::put_bytes;
use crate::tables::Item;
use crate::unpacking::Unpacking;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "otlp",
        source: Some(Part::new(|FromOtlp { address, unpacking, listening }| {
            listening.source(address, Exports(unpacking))
        })),
        remote_examples: &[r#"from otlp | where signal == "span" and state == "error" | publish failures"#],
        ..ConnectorDef::default()
    }
}

/// Takes OpenTelemetry's logs, metrics and traces over HTTP, and answers only once every sink has them safe.
///
/// The paths are `/v1/logs`, `/v1/metrics` and `/v1/traces`, and bodies are protobuf or JSON. Each log record, data
/// point and span is an event, with its `signal` (`log`, `metric` or `span`), `time`, `host`, `service`, `attributes`,
/// `resource` and `scope`. There is no gRPC.
#[derive(Options)]
struct FromOtlp {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional, default = "127.0.0.1:4318")]
    address: HostAndPort,
    #[option(flatten)]
    unpacking: Unpacking,
    #[option(flatten)]
    listening: Listening,
}

struct Exports(Unpacking);

fn signal(head: &Head) -> Option<Signal> {
    match head.path.trim_end_matches('/').rsplit_once("/v1/")?.1 {
        "logs" => Some(Signal::Logs),
        "metrics" => Some(Signal::Metrics),
        "traces" => Some(Signal::Traces),
        _ => None,
    }
}

impl Dialect for Exports {
    fn refusal(&self, head: &Head) -> Option<(StatusCode, &'static str)> {
        match (signal(head), head.media_type()) {
            (None, _) => Some((StatusCode::NOT_FOUND, "send to /v1/logs, /v1/metrics or /v1/traces")),
            (_, JSON | PROTOBUF) => Unpacking::refusal(head),
            _ => {
                Some((StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/x-protobuf or application/json"))
            }
        }
    }

    fn translate(&self, head: &Head, body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Fault> {
        let (body, arena) = (self.0.unpack(&head.content_encoding, body, limit)?, Arena::new());
        Lines::of_body(|out| {
            let request =
                if head.media_type() == JSON { Item::json(&body, &arena)? } else { Item::binary(&body) };
            signal(head).map_or(Ok(()), |signal| signal.read(request, out))
        })
    }

    /// An empty response, or a `google.rpc.Status`, in the request's encoding.
    fn spell(&self, head: &Head, failure: Option<&str>) -> (&'static str, Vec<u8>) {
        match (head.media_type(), failure) {
            (JSON, None) => (JSON, "{}".into()),
            (JSON, Some(reason)) => (JSON, serde_json::json!({ "message": reason }).to_string().into()),
            _ => {
                let mut body = Vec::new();
                failure.into_iter().for_each(|reason| put_bytes(2, reason.as_bytes(), &mut body));
                (PROTOBUF, body)
            }
        }
    }
}
