//! Logstash's TCP input, with the `json_lines` codec.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use weir_api::{
    Batching, ConnectorDef, Fault, Limits, Message, Options, Part, Refusal, Result, Sink, Target,
};
use weir_net::location::Location;
use weir_net::{Protocol, Reaching, Server};

use crate::service::{only_json, push_line};

const LIMITS: Limits =
    Limits { messages: 50_000, bytes: 4 << 20, age: Duration::from_secs(1), largest: usize::MAX };
const PROTOCOL: Protocol = Protocol { schemes: ["tcp", "tls"], ports: [5000, 5000] };

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "logstash",
        target: Some(Part::new(|ToLogstash { address, reaching, batching }| {
            let server = Server::new(&address, &PROTOCOL, reaching)?;
            Ok(Target::Messages(Box::new(Input { server, limits: batching.over(LIMITS)? })))
        })),
        remote_examples: &["from alerts.json | to logstash logstash.example.org:5000 --tls"],
        ..ConnectorDef::default()
    }
}

/// Sends events to a Logstash input of the form `tcp { port => 5000 codec => json_lines }`.
///
/// That input acknowledges nothing, so each batch has a connection of its own, and counts as delivered when
/// Logstash has read to its end and closed it. What Logstash loses after that, weir cannot know.
#[derive(Options)]
struct ToLogstash {
    /// `HOST:PORT`.
    #[option(positional, default = "127.0.0.1:5000")]
    address: Location,
    #[option(flatten)]
    reaching: Reaching,
    #[option(flatten)]
    batching: Batching,
}

struct Input {
    server: Server,
    limits: Limits,
}

impl Sink for Input {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        only_json(media_type)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut lines = Vec::with_capacity(messages.iter().map(|message| message.body.len() + 1).sum());
        messages.iter().for_each(|message| push_line(message.body, &mut lines));
        let mut connection = self.server.connect()?;
        for part in lines.chunks(256 << 10) {
            self.server.exchange(connection.write_all(part))?;
        }
        self.server.exchange(async {
            connection.shutdown().await?;
            tokio::io::copy(&mut connection, &mut tokio::io::sink()).await.map(|_| Vec::new())
        })
    }
}
