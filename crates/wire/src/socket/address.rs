//! Where a socket listens or connects.

use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use socket2::{SockAddr, Socket, Type};
use weir_api::{Diagnostic, FromWord, Result};

use crate::GLANCE;

/// `[SCHEME://][HOST:]PORT`. With no host it is loopback.
#[derive(Clone)]
pub struct HostAndPort {
    pub scheme: Option<String>,
    pub host: String,
    pub port: u16,
}

impl FromWord for HostAndPort {
    const PLACEHOLDER: &'static str = "[HOST:]PORT";

    fn from_word(word: &str) -> Result<Self, String> {
        let (scheme, rest) =
            word.split_once("://").map_or((None, word), |(scheme, rest)| (Some(scheme), rest));
        let (host, port) = rest.rsplit_once(':').unwrap_or(("", rest));
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        match port.trim_end_matches('/').parse() {
            Ok(port @ 1..) if bare.is_some() || !host.contains([':', '/', '@']) => Ok(Self {
                scheme: scheme.map(str::to_owned),
                host: bare.unwrap_or(if host.is_empty() { "127.0.0.1" } else { host }).to_owned(),
                port,
            }),
            _ => Err("an address, such as 127.0.0.1:514, [::1]:514 or :514".into()),
        }
    }
}

impl HostAndPort {
    pub fn with_one_of(self, schemes: &[&str]) -> Result<Address> {
        match &self.scheme {
            Some(scheme) if !schemes.contains(&&**scheme) => {
                Err(Diagnostic::error(format!("`{}` cannot use {scheme}://", schemes[0]))
                    .help("leave the scheme out, or use the connector of that name"))
            }
            _ => Ok(Address::Internet(self)),
        }
    }
}

#[derive(Clone)]
pub enum Address {
    Internet(HostAndPort),
    Path(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Internet(HostAndPort { host, port, .. }) if host.contains(':') => {
                write!(out, "[{host}]:{port}")
            }
            Self::Internet(HostAndPort { host, port, .. }) => write!(out, "{host}:{port}"),
            Self::Path(path) => path.display().fmt(out),
        }
    }
}

impl Address {
    /// Tries each of the addresses that the name stands for. IPv4 comes first, so that both ends agree on `localhost`.
    fn try_each(
        &self,
        kind: Type,
        work: impl Fn(&Socket, &SockAddr) -> io::Result<()>,
    ) -> io::Result<Socket> {
        let mut addresses = match self {
            Self::Internet(place) => {
                (&*place.host, place.port).to_socket_addrs()?.map(SockAddr::from).collect()
            }
            Self::Path(path) => vec![SockAddr::unix(path)?],
        };
        addresses.sort_by_key(SockAddr::is_ipv6);
        let mut first_error = None;
        for address in addresses {
            match Socket::new(address.domain(), kind, None)
                .and_then(|socket| work(&socket, &address).map(|()| socket))
            {
                Ok(socket) => return Ok(socket),
                // Another program has the port, and its other addresses must not hide that.
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
    }

    /// `timeout` also bounds each read and write.
    pub fn connect(&self, kind: Type, timeout: Duration) -> io::Result<Socket> {
        self.try_each(kind, |socket, address| {
            socket.set_read_timeout(Some(timeout))?;
            socket.set_write_timeout(Some(timeout))?;
            if address.is_unix() { socket.connect(address) } else { socket.connect_timeout(address, timeout) }
        })
    }

    /// Accepting and receiving time out after a glance.
    pub fn listen(&self, kind: Type) -> Result<Bound> {
        if let Self::Path(path) = self
            && fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket())
            // A datagram socket learns whether anything is there without making a connection.
            && self.connect(Type::DGRAM, GLANCE).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path).map_err(|error| self.cannot_listen(error))?;
        }
        let bound = self.try_each(kind, |socket, address| {
            socket.set_read_timeout(Some(GLANCE))?;
            // For datagrams this would let two programs share the port.
            socket.set_reuse_address(kind == Type::STREAM)?;
            socket.bind(address)?;
            if kind == Type::STREAM { socket.listen(1024) } else { Ok(()) }
        });
        bound.map(|socket| Bound { socket, address: self.clone() }).map_err(|error| self.cannot_listen(error))
    }

    fn cannot_listen(&self, error: io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot listen on {self}: {error}")).help(match (error.kind(), self) {
            (ErrorKind::AddrInUse, Self::Internet(_)) => {
                "stop the program that has the port, or choose another"
            }
            (ErrorKind::AddrInUse, Self::Path(_)) => {
                "a socket in use or another file is there; choose another path"
            }
            (ErrorKind::PermissionDenied, Self::Internet(_)) => {
                "use a port from 1024 up, or run `sudo setcap cap_net_bind_service=ep \"$(command -v weir)\"`"
            }
            (_, Self::Internet(_)) => "give an address of this machine, or 0.0.0.0 for all of them",
            (_, Self::Path(_)) => "choose a short path in a folder that you may write to",
        })
    }
}

/// A socket that listens. Dropping it removes its path, if it has one.
pub struct Bound {
    pub socket: Socket,
    pub address: Address,
}

impl Bound {
    /// What messages call a peer. Those of a Unix socket have no names.
    pub fn name(&self, peer: Option<std::net::SocketAddr>) -> String {
        peer.map_or_else(|| self.address.to_string(), |peer| peer.to_string())
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Address::Path(path) = &self.address {
            // One that is left behind is replaced by the next listener.
            _ = fs::remove_file(path);
        }
    }
}
