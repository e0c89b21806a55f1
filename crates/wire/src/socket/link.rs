//! One connection, with or without TLS, from either end.

use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
use socket2::{Socket, TcpKeepalive, Type};
use weir_api::{Diagnostic, Fault, Result};
use weir_net::{Tls, fault};

use super::{Address, Bound};

/// A client that has proved nothing yet must not keep its place for long.
const HANDSHAKE: Duration = Duration::from_secs(10);
/// After this much silence the kernel checks that the peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// How connections come about.
pub struct Peering {
    pub address: Address,
    pub listens: bool,
    pub tls: Option<Tls>,
}

pub enum Opener {
    Dialer(Dialer),
    Listener(Listener),
}

pub struct Dialer {
    address: Address,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

pub struct Listener {
    pub bound: Bound,
    tls: Option<Arc<ServerConfig>>,
}

impl Peering {
    pub fn prepare(&self) -> Result<Opener> {
        if self.listens {
            return Listener::new(&self.address, self.tls.as_ref()).map(Opener::Listener);
        }
        let tls = match (&self.tls, &self.address) {
            (Some(tls), Address::Internet(place)) => {
                let name = ServerName::try_from(place.host.clone())
                    .map_err(|_| Diagnostic::error(format!("`{}` is not a host's name", place.host)))?;
                Some((Arc::new(tls.client()?), name))
            }
            _ => None,
        };
        Ok(Opener::Dialer(Dialer { address: self.address.clone(), tls }))
    }
}

impl Dialer {
    pub fn dial(&self, timeout: Duration) -> Result<Link, Fault> {
        let peer = self.address.to_string();
        let socket = self
            .address
            .connect(Type::STREAM, timeout)
            .map_err(|error| fault::of_transport(&peer, &error))?;
        let tls =
            self.tls.clone().map(|(config, name)| ClientConnection::new(config, name).map(Connection::from));
        Link::begin(socket, tls, peer)
    }
}

impl Listener {
    pub fn new(address: &Address, tls: Option<&Tls>) -> Result<Self> {
        let tls = tls.map(Tls::server).transpose()?.map(Arc::new);
        Ok(Self { bound: address.listen(Type::STREAM)?, tls })
    }

    /// `None` if no one came within a glance.
    pub fn accept(&self) -> Result<Option<(Socket, String)>, Fault> {
        match self.bound.socket.accept() {
            Ok((socket, peer)) => Ok(Some((socket, self.bound.name(peer.as_socket())))),
            Err(error) if is_silence(&error) => Ok(None),
            Err(error) => {
                Err(Fault::retry(format!("cannot accept a client on {}: {error}", self.bound.address)))
            }
        }
    }

    pub fn greet(&self, socket: Socket, peer: String) -> Result<Link, Fault> {
        socket.set_read_timeout(Some(HANDSHAKE)).map_err(|error| fault::of_transport(&peer, &error))?;
        Link::begin(
            socket,
            self.tls.clone().map(|config| ServerConnection::new(config).map(Connection::from)),
            peer,
        )
    }
}

/// Whether a call only came back with nothing.
pub fn is_silence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

pub struct Link {
    pub peer: String,
    pub socket: Socket,
    tls: Option<Connection>,
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

impl Link {
    fn begin(
        mut socket: Socket,
        tls: Option<Result<Connection, rustls::Error>>,
        peer: String,
    ) -> Result<Self, Fault> {
        let mut tls = tls.transpose().map_err(|error| fault::of_transport(&peer, &error))?;
        // A Unix socket has neither setting.
        _ = (
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)),
            socket.set_tcp_nodelay(true),
        );
        while let Some(tls) = tls.as_mut().filter(|tls| tls.is_handshaking()) {
            tls.complete_io(&mut socket).map_err(|error| fault::of_transport(&peer, &error))?;
        }
        Ok(Self { peer, socket, tls })
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        match &mut self.tls {
            None => work(&mut self.socket),
            Some(Connection::Client(tls)) => work(&mut rustls::Stream::new(tls, &mut self.socket)),
            Some(Connection::Server(tls)) => work(&mut rustls::Stream::new(tls, &mut self.socket)),
        }
    }

    /// Many senders end TLS by closing the socket, which counts as an ordinary end.
    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.with(|stream| stream.read(buffer)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            other => other,
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.with(|stream| stream.write_all(bytes).and_then(|()| stream.flush()))
    }

    /// Tells the peer that nothing more will come.
    pub fn end(&mut self) -> io::Result<()> {
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        self.send(&[]).and_then(|()| self.socket.shutdown(Shutdown::Write))
    }

    /// For a link that is given up. The peer may have said why it left, as one that refuses a certificate does.
    pub fn fault(&mut self, error: &io::Error) -> Fault {
        let said = self.tls.as_mut().and_then(|tls| {
            _ = self.socket.set_nonblocking(true).and_then(|()| tls.read_tls(&mut self.socket));
            tls.process_new_packets().err()
        });
        fault::of_transport(&self.peer, said.as_ref().map_or(error, |said| said as &dyn Error))
    }
}
