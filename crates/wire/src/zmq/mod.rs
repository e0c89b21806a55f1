//! ZeroMQ's PUB and SUB sockets, on libzmq.

mod framer;
mod publisher;
mod subscriber;

use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result};
use zmq::{Context, Socket, SocketEvent, SocketType};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "zmq",
        schemes: &["zmq"],
        source: Some(Part::new(subscriber::FromZmq::build)),
        target: Some(Part::new(publisher::ToZmq::build)),
        remote_examples: &[
            "show operators | to zmq write json",
            "from zmq read json | write csv",
            "load nic eth0 | save zmq 0.0.0.0:5555",
            "load zmq sensor.example.org:5555 | read pcap | decapsulate",
        ],
        ..ConnectorDef::default()
    }
}

#[derive(Options)]
struct Place {
    /// `HOST:PORT`, or any endpoint of ZeroMQ's, such as `ipc:///run/feed`. With no host it is 127.0.0.1.
    #[option(positional, default = "tcp://127.0.0.1:5555")]
    endpoint: String,
    /// Listens at the endpoint.
    #[option(short = 'b')]
    bind: bool,
    /// Connects to the endpoint.
    #[option(short = 'c')]
    connect: bool,
}

struct Endpoint {
    address: String,
    binds: bool,
}

impl Place {
    fn endpoint(self, binds_by_default: bool) -> Result<Endpoint> {
        if self.bind && self.connect {
            return Err(Diagnostic::error("give `--bind` or `--connect`, not both"));
        }
        let address = match self.endpoint.split_once("://").unwrap_or(("tcp", &self.endpoint)) {
            ("tcp" | "zmq", place) => match place.rsplit_once(':').unwrap_or(("", place)) {
                (_, port) if port.parse::<std::num::NonZeroU16>().is_err() => {
                    return Err(
                        Diagnostic::error("the endpoint has no valid port").help("write it as `HOST:PORT`")
                    );
                }
                // libzmq binds to no name but an interface's.
                ("" | "localhost", port) => format!("tcp://127.0.0.1:{port}"),
                _ => format!("tcp://{place}"),
            },
            _ => self.endpoint,
        };
        if address.contains('\0') {
            return Err(Diagnostic::error("an endpoint cannot hold a NUL"));
        }
        Ok(Endpoint { address, binds: self.bind || (binds_by_default && !self.connect) })
    }
}

impl Endpoint {
    /// Closing the socket discards what it holds, unless its linger is set later.
    fn open(
        &self,
        kind: SocketType,
        prepare: impl FnOnce(&mut Socket) -> zmq::Result<()>,
    ) -> Result<(Socket, Monitor)> {
        let context = Context::new();
        let opened = context.socket(kind).and_then(|mut socket| {
            let monitor = Monitor::new(&context, &socket)?;
            socket.set_linger(0)?;
            socket.set_ipv6(self.address.contains('['))?;
            socket.set_tcp_keepalive(1)?;
            socket.set_tcp_keepalive_idle(60)?;
            socket.set_maxmsgsize(weir_api::MAX_RECORD as i64)?;
            prepare(&mut socket)?;
            if self.binds { socket.bind(&self.address) } else { socket.connect(&self.address) }
                .map(|()| (socket, monitor))
        });
        opened.map_err(|error| {
            self.failure(error).help(match error {
                zmq::Error::EADDRINUSE => "only one side binds: add `--connect` here, or choose another port",
                _ => "write the endpoint as `HOST:PORT` or `ipc://PATH`, and bind only to an address of this machine",
            })
        })
    }

    fn failure(&self, error: zmq::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot use {}: {error}", self.address))
    }
}

/// Hears of a socket's peers coming and going.
struct Monitor(Socket);

impl Monitor {
    fn new(context: &Context, socket: &Socket) -> zmq::Result<Self> {
        const ADDRESS: &str = "inproc://monitor";
        let events = SocketEvent::HANDSHAKE_SUCCEEDED.to_raw() | SocketEvent::DISCONNECTED.to_raw();
        socket.monitor(ADDRESS, events.into())?;
        let listener = context.socket(zmq::PAIR)?;
        // libzmq would stop all traffic while this queue was full.
        listener.set_rcvhwm(0)?;
        listener.connect(ADDRESS).map(|()| Self(listener))
    }

    /// For each change since the last call, whether a peer came.
    fn changes(&self) -> impl Iterator<Item = bool> {
        let came = SocketEvent::HANDSHAKE_SUCCEEDED.to_raw().to_ne_bytes();
        std::iter::from_fn(move || Some(self.0.recv_multipart(zmq::DONTWAIT).ok()?[0].starts_with(&came)))
    }
}
