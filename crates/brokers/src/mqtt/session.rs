//! One connection to a broker, whose halves may be used by two threads.

use std::io;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_api::{Diagnostic, Fault, Options, Result};
use weir_net::fault::{self, Direction};
use weir_net::location::Location;
use weir_net::{Connection, Protocol, Reaching, Server};

use super::packet::{Incoming, Outgoing, Terms, Version};

pub const PROTOCOL: Protocol = Protocol { schemes: ["mqtt", "mqtts"], ports: [1883, 8883] };
const KEEP_ALIVE: u16 = 60;

#[derive(Options)]
pub struct Joining {
    /// `mqtt://USER:PASSWORD@HOST:PORT`, or `mqtts://` for TLS. `tcp://` and `ssl://` mean the same.
    #[option(positional)]
    url: Location,
    /// What the broker knows this client by. It serves one connection with each id.
    client_id: Option<String>,
    /// `5` or `3.1.1`. By default it is 5, unless the broker answers that it has only the other.
    protocol: Option<Version>,
    #[option(flatten)]
    reaching: Reaching,
}

#[derive(Clone)]
pub struct Broker {
    pub server: Server,
    pub client_id: Option<String>,
    version: Option<Version>,
    way: Direction,
}

pub struct Session {
    pub reader: Reader,
    pub writer: Writer,
    pub terms: Terms,
    /// How often the broker must hear from weir.
    pub heartbeat: Duration,
}

pub struct Reader {
    pub version: Version,
    half: ReadHalf<Box<dyn Connection>>,
    input: BytesMut,
}

pub struct Writer {
    version: Version,
    half: WriteHalf<Box<dyn Connection>>,
    pub output: BytesMut,
    pub last_sent: Instant,
}

impl Broker {
    pub fn new(
        Joining { url: Location(url), client_id, protocol, reaching }: Joining,
        way: Direction,
    ) -> Result<Self> {
        let url = match url.split_once("://") {
            Some(("tcp", rest)) => format!("mqtt://{rest}"),
            Some(("ssl" | "tls", rest)) => format!("mqtts://{rest}"),
            _ => url,
        };
        let server = Server::new(&Location(url), &PROTOCOL, reaching)?;
        if server.url.path().len() > 1 {
            return Err(
                Diagnostic::error("the URL names only the broker").help("give the topic with `--topic`")
            );
        }
        Ok(Self { server, client_id, version: protocol, way })
    }

    pub fn connect(&self, id: &str, expiry: Option<u32>) -> Result<Session, Fault> {
        self.connect_with(self.version.unwrap_or(Version::New), id, expiry)
    }

    fn connect_with(&self, version: Version, id: &str, expiry: Option<u32>) -> Result<Session, Fault> {
        let (reading, writing) = tokio::io::split(self.server.connect()?);
        let mut reader = Reader { version, half: reading, input: BytesMut::new() };
        let mut writer =
            Writer { version, half: writing, output: BytesMut::new(), last_sent: Instant::now() };
        let answer = self.server.exchange(async {
            writer
                .send([Outgoing::Connect {
                    id,
                    login: self.server.login.as_ref(),
                    keep_alive: KEEP_ALIVE,
                    expiry,
                }])
                .await?;
            reader.next().await
        })?;
        match answer {
            Incoming::Connected(Ok(terms)) if terms.lacks_qos => {
                Err(Diagnostic::error(format!("{} has no QoS 1, so it may lose messages", self.server.name))
                    .into())
            }
            Incoming::Connected(Ok(terms)) => {
                let heartbeat = Duration::from_secs(terms.keep_alive.unwrap_or(KEEP_ALIVE).into()) / 2;
                Ok(Session { reader, writer, terms, heartbeat })
            }
            Incoming::Connected(Err(reason))
                if reason.contains("ProtocolVersion")
                    && self.version.is_none()
                    && version == Version::New =>
            {
                self.connect_with(Version::Old, id, expiry)
            }
            Incoming::Connected(Err(reason)) | Incoming::Disconnected(reason) => Err(self.fault(&reason)),
            _ => Err(self.fault("something else than MQTT's greeting")),
        }
    }

    pub fn answered(&self, reason: &str) -> String {
        format!("{} answered {reason}", self.server.name)
    }

    /// What a reason code means.
    pub fn fault(&self, reason: &str) -> Fault {
        let help = match reason {
            "NotAuthorized" | "BadUserNamePassword" | "Banned" | "Failure" => fault::CHECK_CREDENTIALS,
            "BadClientId" | "ClientIdentifierNotValid" => "give another `--client-id`",
            "RefusedProtocolVersion" | "UnsupportedProtocolVersion" => "give another `--protocol`",
            "Success(AtMostOnce)" => "weir needs a broker that grants QoS 1",
            _ if reason.ends_with("NotSupported") || reason == "TopicFilterInvalid" => "check the topic",
            "PacketTooLarge" | "TopicNameInvalid" | "PayloadFormatInvalid"
                if self.way == Direction::Writing =>
            {
                return Fault::Reject(self.answered(reason));
            }
            "SessionTakenOver" => return Fault::retry(self.answered("that another client has the same id")),
            _ => return Fault::retry(self.answered(reason)),
        };
        fault::of_setup(self.answered(reason), help, self.way)
    }

    /// Reads on until the broker hangs up, since closing with unread input could discard what was sent last.
    pub fn leave(&self, reader: &mut Reader, writer: &mut Writer) {
        _ = self.server.exchange(async {
            writer.send([Outgoing::Disconnect]).await?;
            writer.half.shutdown().await?;
            tokio::io::copy(&mut reader.half, &mut tokio::io::sink()).await
        });
    }
}

impl Reader {
    /// A packet that has already come.
    pub fn ready(&mut self) -> io::Result<Option<Incoming>> {
        self.version.read(&mut self.input)
    }

    /// Whether a packet has begun to come.
    pub fn has_part(&self) -> bool {
        !self.input.is_empty()
    }

    /// Waits for more bytes. It may be cancelled.
    pub async fn fill(&mut self) -> io::Result<()> {
        self.input.reserve(64 << 10);
        match self.half.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub async fn next(&mut self) -> io::Result<Incoming> {
        loop {
            match self.ready()? {
                Some(packet) => return Ok(packet),
                None => self.fill().await?,
            }
        }
    }
}

impl Writer {
    /// Returns the packet's length.
    pub fn add(&mut self, packet: Outgoing) -> io::Result<usize> {
        self.version.write(packet, &mut self.output)
    }

    /// Sends these after those that were added.
    pub async fn send(&mut self, packets: impl IntoIterator<Item = Outgoing<'_>>) -> io::Result<()> {
        packets.into_iter().try_for_each(|packet| self.add(packet).map(drop))?;
        self.last_sent = Instant::now();
        self.half.write_all_buf(&mut self.output).await?;
        self.half.flush().await
    }
}

/// Brokers hang up on a client that sends one of these in a topic.
pub fn is_forbidden(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{fdd0}'..='\u{fdef}') || u32::from(letter) & 0xfffe == 0xfffe
}
