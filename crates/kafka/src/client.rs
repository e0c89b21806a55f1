//! What consumers and producers share: their settings, and what the library's errors mean.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_api::ast::Arg;
use weir_api::{Diagnostic, Fault, FromArg, Options, Result, Scope, Takes, names_secret};
use weir_net::Tls;
use weir_net::fault::excerpt;

/// With any of these, the library would commit what is not delivered, or hide that a message was.
const RESERVED: [&str; 3] = ["enable.auto.commit", "enable.auto.offset.store", "delivery.report.only.error"];

#[derive(Options)]
pub struct Tuning {
    /// How long a broker may be silent before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    #[option(flatten)]
    pub tls: Tls,
    /// A setting of librdkafka, such as `compression.type=zstd`. It overrules weir's own.
    #[option(short = 'X')]
    set: Option<Vec<Setting>>,
}

struct Setting(String, String);

impl FromArg for Setting {
    const TAKES: Takes = Takes::Word("NAME=VALUE");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let word = String::from_arg(arg, scope)?;
        let (name, value) = word.split_once('=').ok_or_else(|| Diagnostic::error("expected `NAME=VALUE`"))?;
        if names_secret(name) || name.ends_with("key.pem") || name.ends_with(".config") {
            scope.conceal(value);
        }
        if RESERVED.contains(&name) {
            return Err(
                Diagnostic::error(format!("`{name}` would let messages be lost")).help("leave it out")
            );
        }
        Ok(Self(name.to_owned(), value.to_owned()))
    }
}

/// Where the brokers are, and how to talk to them.
pub struct Cluster {
    /// Their addresses.
    pub name: String,
    pub timeout: Duration,
    config: ClientConfig,
    overrides: Vec<Setting>,
}

pub struct Sasl<'s> {
    pub mechanism: &'s str,
    pub user: &'s str,
    pub password: &'s str,
}

impl Cluster {
    pub fn new(brokers: String, is_secure: bool, sasl: Option<Sasl>, tuning: Tuning) -> Self {
        let (Tuning { timeout, tls, set }, mut config) = (tuning, ClientConfig::new());
        let is_secure = is_secure || tls.is_set();
        let protocol = match (sasl.is_some(), is_secure) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        let milliseconds = |least, most| timeout.as_millis().clamp(least, most).to_string();
        config
            .set("bootstrap.servers", &brokers)
            .set("client.id", "weir")
            .set("security.protocol", protocol)
            .set("socket.keepalive.enable", "true")
            .set("socket.timeout.ms", milliseconds(1000, 300_000))
            .set("socket.connection.setup.timeout.ms", milliseconds(1000, 30_000))
            .set("enable.metrics.push", "false");
        if let Some(Sasl { mechanism, user, password }) = sasl {
            config.set("sasl.mechanism", mechanism).set("sasl.username", user).set("sasl.password", password);
        }
        if is_secure {
            config.set("ssl.ca.location", tls.cacert.as_deref().unwrap_or("probe"));
        }
        if let Some(certfile) = &tls.certfile {
            config.set("ssl.certificate.location", certfile);
            config.set("ssl.key.location", tls.keyfile.as_ref().unwrap_or(certfile));
        }
        if tls.insecure {
            config.set("enable.ssl.certificate.verification", "false");
            config.set("ssl.endpoint.identification.algorithm", "none");
        }
        Self { name: brokers, timeout, config, overrides: set.unwrap_or_default() }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.config.set(name, value.to_string());
        self
    }

    /// What the user has set it to.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.overrides.iter().rfind(|setting| setting.0 == name).map(|setting| &*setting.1)
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = self.config.clone();
        for Setting(name, value) in &self.overrides {
            config.set(name, value);
        }
        config
    }

    /// Finds a wrong setting without connecting.
    pub fn check(&self) -> Result<()> {
        self.config().create_native_config().map(drop).map_err(unusable)
    }
}

pub fn unusable(error: KafkaError) -> Diagnostic {
    let reason = match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    };
    Diagnostic::error(format!("cannot set up Kafka: {reason}"))
}

pub fn is_topic(name: &[u8]) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, b"." | b"..")
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))
}

pub const TOPIC_RULE: &str = "a topic's name has up to 249 letters, digits, dots, dashes and underscores";

/// The last thing that went wrong with a connection. The library says why before it says that all are down.
#[derive(Default)]
pub struct Trouble(Mutex<Option<(Code, String)>>);

impl Trouble {
    pub fn note(&self, error: &KafkaError, reason: &str) {
        if let Some(
            code @ (Code::BrokerTransportFailure | Code::Resolve | Code::SSL | Code::Authentication),
        ) = error.rdkafka_error_code()
        {
            *self.0.lock() = Some((code, excerpt(reason)));
        }
    }

    /// Why no broker can be reached.
    pub fn fault(&self, cluster: &str) -> Fault {
        let Some((code, reason)) = self.0.lock().clone() else {
            return Fault::retry(format!("{cluster}: no broker answers"));
        };
        let help = match code {
            Code::Authentication => "check the credentials, and the mechanism",
            Code::SSL if reason.contains("certificate") => {
                "check the host's name, `--cacert`, and `--certfile` if the broker wants one"
            }
            _ => return Fault::retry(reason),
        };
        Diagnostic::error(reason).help(help).into()
    }
}
