//! The `eventhub` connector: Kafka, set up from a connection string.

use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result, Secret, Template, Word};

use crate::client::{Cluster, Sasl, Tuning};
use crate::consumer::Reading;
use crate::producer::Writing;

/// The service closes a connection without a word after 240 s of silence.
const LONGEST_SILENCE_MS: u32 = 180_000;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "eventhub",
        source: Some(Part::new(|FromEventHub { namespace, hub, reading }| {
            let (cluster, named) = namespace.cluster()?;
            reading.source(cluster, vec![hub.or(named).ok_or_else(no_hub)?])
        })),
        target: Some(Part::new(|ToEventHub { namespace, hub, writing }| {
            let (cluster, named) = namespace.cluster()?;
            writing
                .target(cluster, hub.or(named.map(|name| Template::fixed(&name).into())).ok_or_else(no_hub)?)
        })),
        remote_examples: &[
            r#"from eventhub "Endpoint=sb://example.servicebus.windows.net/;SharedAccessKeyName=listen;SharedAccessKey=${secret("WEIR_EXAMPLE_TOKEN")}" --hub logs read json --array records"#,
            r#"to eventhub "Endpoint=sb://example.servicebus.windows.net/;SharedAccessKeyName=send;SharedAccessKey=${secret("WEIR_EXAMPLE_TOKEN")};EntityPath=flows""#,
        ],
        ..ConnectorDef::default()
    }
}

/// Reads an Azure event hub over its Kafka endpoint, as `from kafka` does. The Basic tier has no such endpoint.
#[derive(Options)]
struct FromEventHub {
    #[option(flatten)]
    namespace: Namespace,
    /// The hub, if the connection string has no `EntityPath`.
    hub: Option<String>,
    #[option(flatten)]
    reading: Reading,
}

/// Writes to an Azure event hub over its Kafka endpoint, as `to kafka` does. The Basic tier has no such endpoint.
#[derive(Options)]
struct ToEventHub {
    #[option(flatten)]
    namespace: Namespace,
    /// The hub, if the connection string has no `EntityPath`. It may be filled from each event.
    hub: Option<Word>,
    #[option(flatten)]
    writing: Writing,
}

#[derive(Options)]
struct Namespace {
    /// `Endpoint=sb://…;SharedAccessKeyName=…;SharedAccessKey=…`, as the portal shows it.
    #[option(positional)]
    connection_string: Secret,
    #[option(flatten)]
    tuning: Tuning,
}

impl Namespace {
    /// Also returns the hub that the connection string names.
    fn cluster(self) -> Result<(Cluster, Option<String>)> {
        let text = self.connection_string.expose();
        let part = |name: &str| {
            let mut parts = text.split(';').filter_map(|part| part.trim().split_once('='));
            parts.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        let host = part("Endpoint").and_then(|endpoint| endpoint.strip_prefix("sb://")).ok_or_else(|| {
            Diagnostic::error("the connection string has no `Endpoint=sb://…`")
                .help("copy it from the namespace's shared access policy")
        })?;
        let host = host.trim_end_matches('/');
        let broker = if host.contains(':') { host.to_owned() } else { format!("{host}:9093") };
        let sasl = Sasl { mechanism: "PLAIN", user: "$ConnectionString", password: text };
        let mut cluster = Cluster::new(broker, true, Some(sasl), self.tuning);
        cluster
            .set("metadata.max.age.ms", LONGEST_SILENCE_MS)
            .set("connections.max.idle.ms", LONGEST_SILENCE_MS);
        Ok((cluster, part("EntityPath").map(str::to_owned)))
    }
}

fn no_hub() -> Diagnostic {
    Diagnostic::error("the connection string names no hub").help("add `--hub NAME`")
}
