//! AMQP 0-9-1, as RabbitMQ speaks it.

mod consume;
mod publish;

use std::sync::Arc;

use lapin::options::QueueDeclareOptions;
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::tcp::RustlsConnector;
use lapin::uri::{AMQPUri, AMQPUserInfo};
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties, ErrorKind};
use weir_api::{ConnectorDef, Diagnostic, Fault, Part, Result};
use weir_net::fault::{self, Direction};
use weir_net::location::Location;
use weir_net::{Protocol, Reaching, Server, Tls};

use crate::link::lost;

const PROTOCOL: Protocol = Protocol { schemes: ["amqp", "amqps"], ports: [5672, 5671] };
const USUAL_QUEUE: &str = "weir";

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "amqp",
        schemes: &PROTOCOL.schemes,
        source: Some(Part::new(consume::FromAmqp::build)),
        target: Some(Part::new(publish::ToAmqp::build)),
        remote_examples: &[
            "from amqp://broker/production --queue events | import",
            "from eve.json | to amqps://broker --exchange logs --routing-key eve.${event_type}",
        ],
        ..ConnectorDef::default()
    }
}

#[derive(Clone)]
struct Broker {
    server: Server,
    uri: AMQPUri,
    way: Direction,
}

struct Session {
    connection: Connection,
    channel: Channel,
}

impl Broker {
    fn new(url: &Location, reaching: Reaching, way: Direction) -> Result<Self> {
        let server = Server::new(url, &PROTOCOL, reaching)?;
        let mut uri: AMQPUri = server.url.as_str().parse().map_err(Diagnostic::error)?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        if let Some((username, password)) = server.login.clone() {
            uri.authority.userinfo = AMQPUserInfo { username, password };
        }
        Ok(Self { server, uri, way })
    }

    /// Declares the queue as durable, unless it is there already with settings of its own.
    fn connect(&self, queue: Option<&str>) -> Result<Session, Fault> {
        let tls = self.server.tls.as_ref().map(Tls::client).transpose()?.map(Arc::new);
        let (host, port) = (self.server.host.clone(), self.server.port);
        self.exchange(async {
            let runtime = lapin::runtime::default_runtime()?;
            let reactor = runtime.clone();
            let dial = async move |_, _| {
                let stream =
                    AsyncTcpStream::connect(&reactor, reactor.to_socket_addrs((host.clone(), port))).await?;
                Ok(match tls.clone() {
                    Some(tls) => stream.into_rustls(&RustlsConnector::from(tls), &host).await?,
                    None => stream,
                })
            };
            let properties = ConnectionProperties::default().with_connection_name("weir".into());
            let connection = Connection::connector(self.uri.clone(), runtime, dial, properties).await?;
            let mut channel = connection.create_channel().await?;
            if let Some(queue) = queue {
                match backlog(&channel, queue).await {
                    Err(error) if code(&error) == Some(NOT_FOUND) => {
                        channel = connection.create_channel().await?;
                        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
                        channel.queue_declare(queue.into(), durable, Default::default()).await?;
                    }
                    found => drop(found?),
                }
            }
            Ok(Session { connection, channel })
        })
    }

    fn exchange<T>(&self, work: impl Future<Output = lapin::Result<T>>) -> Result<T, Fault> {
        self.server.within(work)?.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &lapin::Error) -> Fault {
        let cause = match error.kind() {
            ErrorKind::ProtocolError(error) => {
                format!("{} answered {}", self.server.name, fault::excerpt(error.get_message().as_str()))
            }
            ErrorKind::IOError(error) => return self.server.fault(&**error),
            ErrorKind::InvalidChannelState(..) | ErrorKind::InvalidConnectionState(_) => {
                return lost(&self.server);
            }
            _ => return self.server.fault(error),
        };
        match code(error) {
            Some(ACCESS_REFUSED | NOT_ALLOWED) => fault::of_setup(cause, fault::CHECK_CREDENTIALS, self.way),
            // A queue whose node is down is not found either.
            Some(NOT_FOUND) if cause.contains("no exchange") => {
                fault::of_setup(cause, "check the name", self.way)
            }
            Some(PRECONDITION_FAILED) if cause.contains("message size") => Fault::Reject(cause),
            _ => Fault::retry(cause),
        }
    }

    /// Returns when the broker has handled all that was sent.
    fn leave(&self, Session { connection, channel }: &Session) {
        // What is not acknowledged by now is sent again.
        _ = self.exchange(async {
            let closed = channel.close(REPLY_SUCCESS, "".into()).await;
            closed.and(connection.close(REPLY_SUCCESS, "".into()).await)
        });
    }
}

/// How many messages wait in the queue.
async fn backlog(channel: &Channel, queue: &str) -> lapin::Result<u32> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    Ok(channel.queue_declare(queue.into(), passive, Default::default()).await?.message_count())
}

fn code(error: &lapin::Error) -> Option<u16> {
    match error.kind() {
        ErrorKind::ProtocolError(error) => Some(error.get_id()),
        _ => None,
    }
}

fn check_name(name: &str) -> Result<(), String> {
    (name.len() <= 255)
        .then_some(())
        .ok_or_else(|| "a queue, exchange or routing key has at most 255 bytes".into())
}
