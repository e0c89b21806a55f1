//! HTTP ingest. The `server` takes connections, each `exchange` queues one body, and the source's own thread
//! hands the queue to the engine, a group at a time.

mod exchange;
mod server;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use exchange::{Answer, Desk, Post, Queue};
use server::Server;
use weir_api::{
    Ack, ConnectorDef, Diagnostic, Fault, Inlet, MAX_RECORD, Options, Outcome, Part, Result, Secret, Size,
    Source, SourceFacts,
};
use weir_net::Tls;

use crate::socket::{Address, HostAndPort};

/// For how long requests are gathered behind a group that is slow to become safe.
const GATHERING: Duration = Duration::from_millis(20);

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "webhook",
        source: Some(Part::new(|options: Webhook| {
            options.check().map(|()| Box::new(options) as Box<dyn Source>)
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
struct Webhook {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional)]
    address: HostAndPort,
    /// What clients must send as `Authorization: Bearer TOKEN`, or as `?token=TOKEN`. Otherwise they get 401.
    token: Option<Secret>,
    /// The only path that is served, with or without a last slash. Any other gets 404.
    path: Option<String>,
    /// Each body is one JSON object. It is given a random `id`, and is also the answer; `?pretty=1` indents that.
    echo: bool,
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

impl Webhook {
    fn is_secure(&self) -> bool {
        self.tls.is_set() || self.address.scheme.as_deref() == Some("https")
    }

    fn check(&self) -> Result<()> {
        self.address.clone().with_one_of(&["webhook", "http", "https"])?;
        let mistake = if self.max_body.0 > MAX_RECORD as u64 {
            "`--max-body` is above the limit of 64Mi"
        } else if !(self.max_body.0..=1 << 30).contains(&self.max_pending.0) {
            "`--max-pending` must lie between `--max-body` and 1Gi"
        } else if self.token.as_ref().is_some_and(|token| token.expose().is_empty()) {
            "`--token` is empty"
        } else if self.tls.insecure {
            "`--insecure` is for a client"
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(mistake))
    }

    /// Requests that come while one group is being synced make up the next, and so share one sync.
    fn hand_over(&self, posts: &Receiver<Option<Post>>, inlet: &dyn Inlet) -> Result<(), Fault> {
        let run = inlet.supervisor();
        loop {
            let is_last = run.is_stopping();
            let first = if is_last { None } else { posts.recv().ok() };
            let mut waiting = Vec::new();
            for Post { peer, body, reply, room: _room } in
                first.into_iter().chain(posts.try_iter()).flatten().collect::<Vec<_>>()
            {
                // A client that has given up will send it again.
                if reply.is_closed() {
                    continue;
                }
                match inlet.submit(&peer, body, self.max_body.0) {
                    Ok(receipt) => waiting.push((reply, receipt)),
                    Err(Fault::Closed) => return Ok(()),
                    Err(Fault::Reject(_)) => _ = reply.send(Answer::TooLarge),
                    Err(fault) => _ = reply.send(Answer::Unreadable(fault.to_string())),
                }
            }
            if !waiting.is_empty() {
                let (settle, settled) = mpsc::channel::<()>();
                inlet.confirm(Ack::new(move |outcome| {
                    drop(settle);
                    for (reply, receipt) in waiting.into_iter().filter(|_| outcome == Outcome::Delivered) {
                        _ = reply.send(Answer::Safe(receipt.lock().clone()));
                    }
                }))?;
                _ = settled.recv_timeout(GATHERING);
            }
            if is_last {
                return Ok(());
            }
        }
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
        let tls = self.is_secure().then(|| self.tls.server()).transpose()?;
        let bound = Address::Internet(self.address.clone()).listen(socket2::Type::STREAM)?;
        let (desk, posts) = Desk::new(self);
        inlet.supervisor().wake_at_stop(Arc::<Queue>::downgrade(&desk.queue));
        let server = Server::start(&bound, tls, desk, self.max_connections.get(), inlet.supervisor())
            .map_err(|error| Diagnostic::from(error).about(&format!("cannot listen on {}", bound.address)))?;
        drop(bound);
        let outcome = self.hand_over(&posts, inlet);
        drop(posts);
        server.stop();
        outcome
    }
}
