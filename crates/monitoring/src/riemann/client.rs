use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_api::{
    Batching, Diagnostic, Env, EventTime, Fault, Labels, Limits, Message, Options, Refusal, Result, Sink,
    Target, bodies,
};
use weir_net::location::Location;
use weir_net::{Connection, Protocol, Reaching, Server, fault};
use weir_wire::socket::{Address, DatagramSender, HostAndPort};

use super::message::{put_event, put_frame, read_answer};

const LIMITS: Limits =
    Limits { messages: 1_000, bytes: 1 << 20, age: Duration::from_millis(100), largest: usize::MAX };
/// What Riemann reads of a datagram.
const LARGEST_DATAGRAM: usize = 16_384;
const LONGEST_ANSWER: u32 = 1 << 20;
const PROTOCOL: Protocol = Protocol { schemes: ["tcp", "tls"], ports: [5555, 5554] };

/// Sends events to a Riemann server, and waits for it to acknowledge them.
///
/// Any field that Riemann does not have becomes an attribute, as text. UDP has no acknowledgements, so over it this
/// connector cannot promise at-least-once delivery, and an event may have 16,384 bytes.
#[derive(Options)]
pub struct ToRiemann {
    /// `HOST[:PORT]`, or the same after `tls://` or `udp://`. The usual port is 5555, and with TLS 5554.
    #[option(positional, default = "127.0.0.1")]
    address: Location,
    #[option(flatten)]
    reaching: Reaching,
    #[option(flatten)]
    batching: Batching,
}

impl ToRiemann {
    pub fn build(self) -> Result<Target> {
        let over_udp = self.address.0.strip_prefix("udp://").map(|place| Location(place.to_owned()));
        let server = Server::new(over_udp.as_ref().unwrap_or(&self.address), &PROTOCOL, self.reaching)?;
        if over_udp.is_some() && server.tls.is_some() {
            return Err(Diagnostic::error("there is no TLS over UDP").help("leave out udp://"));
        }
        let address =
            Address::Internet(HostAndPort { scheme: None, host: server.host.clone(), port: server.port });
        Ok(Target::Messages(Box::new(Client {
            server,
            datagrams: over_udp.map(|_| DatagramSender::new(address)),
            limits: self.batching.over(LIMITS)?,
            time: EventTime::default(),
            connection: Mutex::default(),
        })))
    }
}

struct Client {
    server: Server,
    datagrams: Option<DatagramSender>,
    limits: Limits,
    time: EventTime,
    connection: Mutex<Option<Box<dyn Connection>>>,
}

async fn ask(connection: &mut Box<dyn Connection>, frame: &[u8]) -> io::Result<Result<(), String>> {
    let foreign = |reason: &str| io::Error::other(format!("its answer is not Riemann's: {reason}"));
    connection.write_all(frame).await?;
    connection.flush().await?;
    let length = Some(connection.read_u32().await?).filter(|length| *length <= LONGEST_ANSWER);
    let mut answer = vec![0; length.ok_or_else(|| foreign("it is too long"))? as usize];
    connection.read_exact(&mut answer).await?;
    read_answer(&answer).map_err(foreign)
}

impl Sink for Client {
    fn limits(&self) -> Limits {
        self.datagrams
            .as_ref()
            .map_or(self.limits, |sender| Limits { largest: LARGEST_DATAGRAM, ..sender.limits() })
    }

    /// Each body is a whole message, and so is any run of them.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        labels.replace_body(|out| put_event(event, &self.time, out));
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        if let Some(sender) = &self.datagrams {
            return sender.send(messages);
        }
        let (mut kept, mut frame) = (self.connection.lock(), Vec::new());
        put_frame(&bodies(messages), &mut frame);
        let mut connection = kept.take().map_or_else(|| self.server.connect(), Ok)?;
        let answer = self.server.exchange(ask(&mut connection, &frame))?;
        // After a refusal, the server may close the connection.
        answer.map_err(|said| {
            Fault::Reject(format!("{} answered: {}", self.server.name, fault::excerpt(&said)))
        })?;
        *kept = Some(connection);
        Ok(Vec::new())
    }
}
