//! The `kafka` connector's arguments.

use weir_api::{ConnectorDef, Diagnostic, FromWord, Options, Part, Result, Secret, Word};

use crate::client::{Cluster, Sasl, Tuning};
use crate::consumer::Reading;
use crate::producer::Writing;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "kafka",
        schemes: &["kafka"],
        source: Some(Part::new(|FromKafka { brokers, topic, reading }| {
            reading.source(brokers.cluster()?, topic)
        })),
        target: Some(Part::new(|ToKafka { brokers, topic, writing }| {
            writing.target(brokers.cluster()?, topic)
        })),
        remote_examples: &[
            "from kafka --topic alerts --meta kafka | where kafka.key == \"db1\"",
            "from kafka k1:9092,k2:9092 --topic flows --exit | top src_ip",
            r#"from flows.json | to kafka k1:9093 --tls --auth weir:${secret("WEIR_EXAMPLE_TOKEN")} --topic flows --key ${src_ip} -X compression.type=zstd"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Reads Kafka topics, as a member of a consumer group.
///
/// Each message is a whole input, and JSON unless a format is given. An offset is committed only once all
/// before it is delivered, so what is in flight at a crash or a rebalance is read again. `--meta` gives `topic`,
/// `partition`, `offset`, `time`, `key` and `headers`.
#[derive(Options)]
struct FromKafka {
    #[option(flatten)]
    brokers: Brokers,
    /// A topic, or a regular expression for several that begins with `^`.
    #[option(short = 't')]
    topic: Vec<String>,
    #[option(flatten)]
    reading: Reading,
}

/// Writes each event as a Kafka message, and waits until all in-sync replicas have it.
///
/// Keys are spread over partitions as Java's client spreads them. An event above `message.max.bytes`, which is
/// 1,000,000 unless it is set, is rejected alone.
#[derive(Options)]
struct ToKafka {
    #[option(flatten)]
    brokers: Brokers,
    /// The topic, which may be filled from each event.
    #[option(short = 't')]
    topic: Word,
    #[option(flatten)]
    writing: Writing,
}

#[derive(Options)]
pub struct Brokers {
    /// `HOST:PORT` of some brokers, with commas between them.
    #[option(positional, default = "127.0.0.1:9092")]
    brokers: String,
    /// `USER:PASSWORD` for SASL.
    #[option(short = 'a')]
    auth: Option<Secret>,
    /// The SASL mechanism: `plain`, `scram-sha-256` or `scram-sha-512`.
    #[option(default = "plain")]
    mechanism: Mechanism,
    /// Uses TLS, as each of the options for certificates does too.
    tls: bool,
    #[option(flatten)]
    tuning: Tuning,
}

struct Mechanism(String);

impl FromWord for Mechanism {
    const PLACEHOLDER: &'static str = "NAME";

    fn from_word(word: &str) -> Result<Self, String> {
        let name = word.to_ascii_uppercase();
        match &*name {
            "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => Ok(Self(name)),
            _ => Err("`plain`, `scram-sha-256` or `scram-sha-512`".into()),
        }
    }
}

impl Brokers {
    pub fn cluster(self) -> Result<Cluster> {
        let list = self.brokers.strip_prefix("kafka://").unwrap_or(&self.brokers).trim_end_matches('/');
        if list.contains(['/', '@']) {
            return Err(Diagnostic::error("expected brokers, as in `k1:9092,k2:9092`")
                .help("give the topic with `--topic`, and a login with `--auth`"));
        }
        let with_host =
            |broker: &str| format!("{}{broker}", if broker.starts_with(':') { "127.0.0.1" } else { "" });
        let login = self.auth.as_ref().map(|pair| {
            pair.expose().split_once(':').ok_or_else(|| Diagnostic::error("`--auth` takes `USER:PASSWORD`"))
        });
        let sasl =
            login.transpose()?.map(|(user, password)| Sasl { mechanism: &self.mechanism.0, user, password });
        Ok(Cluster::new(
            list.split(',').map(with_host).collect::<Vec<_>>().join(","),
            self.tls,
            sasl,
            self.tuning,
        ))
    }
}
