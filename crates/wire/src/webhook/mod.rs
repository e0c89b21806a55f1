//! HTTP ingest. The `server` takes connections, and each `exchange` queues one body for the engine.

mod dialect;
mod exchange;
mod server;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

pub use dialect::{Dialect, Head};
use exchange::Desk;
use server::Server;
use weir_api::{
    ConnectorDef, Diagnostic, Fault, Inlet, MAX_RECORD, Options, Part, Result, Secret, Size, Source,
    SourceFacts,
};
use weir_net::Tls;

use crate::handover::Queue;
use crate::socket::{Address, HostAndPort};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "webhook",
        source: Some(Part::new(|FromWebhook { address, path, echo, listening }| {
            Webhook { address, path, echo, dialect: None, listening }.checked()
        })),
        remote_examples: &[
            "from webhook :8080 | publish order.${state}",
            r#"from webhook 0.0.0.0:8443 --certfile me.pem --keyfile me.key --token ${secret("WEIR_EXAMPLE_TOKEN")} read syslog | to file syslog.json"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Takes events from HTTP requests, and answers 200 only once every sink has them safe.
///
/// The body of a POST or PUT to any path is a whole input, which is JSON unless a format is given, and may be
/// compressed. A bad record earns a 400 with the reason, and the good ones around it are still taken. The state of
/// operators is stored before each answer. A large one, and outputs that are finished only now and then, go behind
/// `publish` and `subscribe`.
#[derive(Options)]
struct FromWebhook {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional)]
    address: HostAndPort,
    /// The only path that is served, with or without a last slash. Any other gets 404.
    path: Option<String>,
    /// Each body is one JSON object. It is given a random `id`, and is also the answer; `?pretty=1` indents that.
    echo: bool,
    #[option(flatten)]
    listening: Listening,
}

/// The options of every source that takes HTTP requests.
#[derive(Options)]
pub struct Listening {
    /// What clients must send as `Authorization: Bearer TOKEN`, or as `?token=TOKEN`. Otherwise they get 401.
    token: Option<Secret>,
    /// The largest body, before and after decompression, up to 64Mi. A larger one gets 413.
    #[option(default = "16Mi")]
    max_body: Size,
    /// How many bytes of bodies may wait for the pipeline, up to 1Gi. Further requests get 429.
    #[option(default = "64Mi")]
    max_pending: Size,
    /// How many clients may be connected at once. Further ones get 503.
    #[option(default = "1000")]
    max_connections: NonZeroU64,
    /// How long a client may be silent or take to send its body, and how long it waits before it gets 503.
    #[option(default = "30s")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
}

impl Listening {
    pub fn source(self, address: HostAndPort, dialect: impl Dialect + 'static) -> Result<Box<dyn Source>> {
        Webhook { address, path: None, echo: false, dialect: Some(Arc::new(dialect)), listening: self }
            .checked()
    }
}

struct Webhook {
    address: HostAndPort,
    path: Option<String>,
    echo: bool,
    dialect: Option<Arc<dyn Dialect>>,
    listening: Listening,
}

impl Webhook {
    fn checked(self) -> Result<Box<dyn Source>> {
        self.address.clone().with_one_of(&["webhook", "http", "https"])?;
        let Listening { token, max_body, max_pending, tls, .. } = &self.listening;
        let mistake = if max_body.0 > MAX_RECORD as u64 {
            "`--max-body` is above the limit of 64Mi"
        } else if !(max_body.0..=1 << 30).contains(&max_pending.0) {
            "`--max-pending` must lie between `--max-body` and 1Gi"
        } else if token.as_ref().is_some_and(|token| token.expose().is_empty()) {
            "`--token` is empty"
        } else if tls.insecure {
            "`--insecure` is for a client"
        } else {
            return Ok(Box::new(self));
        };
        Err(Diagnostic::error(mistake))
    }
}

impl Source for Webhook {
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, may_trickle: true, replayable: false }
    }

    fn drains(&self) -> bool {
        true
    }

    fn has_waiting_clients(&self) -> bool {
        true
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (Listening { max_body, max_connections, tls, .. }, run) = (&self.listening, inlet.supervisor());
        let is_secure = tls.is_set() || self.address.scheme.as_deref() == Some("https");
        let tls = is_secure.then(|| tls.server()).transpose()?;
        let bound = Address::Internet(self.address.clone()).listen(socket2::Type::STREAM)?;
        let (queue, posts) = Queue::new(&*run);
        let server = Server::start(&bound, tls, Desk::new(self, queue), max_connections.get(), run)
            .map_err(|error| Diagnostic::from(error).about(&format!("cannot listen on {}", bound.address)))?;
        drop(bound);
        let outcome =
            posts.hand_over(inlet, if self.dialect.is_some() { MAX_RECORD as u64 } else { max_body.0 });
        server.stop();
        outcome
    }
}
