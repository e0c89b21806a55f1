use weir_api::{ConnectorDef, Diagnostic, FromWord, Options, Part, Source, Target};

use crate::socket::{Address, DatagramReceiver, DatagramSender, Peering, Receiving, Sending};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "unix",
        schemes: &["unix"],
        source: Some(Part::new(|FromUnix { path: SocketPath(address), datagram, receiving }| {
            if datagram {
                return Ok(Box::new(DatagramReceiver { address, buffer_size: None }) as Box<dyn Source>);
            }
            let listens = receiving.listen;
            receiving.source(Peering { address, listens, tls: None })
        })),
        target: Some(Part::new(|ToUnix { path: SocketPath(address), datagram, sending }| {
            match (datagram, sending.listen) {
                (true, true) => Err(Diagnostic::error("give `--datagram` or `--listen`, not both")),
                (true, false) => Ok(Target::Messages(Box::new(DatagramSender::new(address)))),
                (false, listens) => Ok(sending.target(Peering { address, listens, tls: None })),
            }
        })),
        remote_examples: &[
            "from unix /run/suricata/eve.sock --listen read suricata",
            "from alerts.json | to unix /dev/log --datagram write syslog",
        ],
        ..ConnectorDef::default()
    }
}

/// Reads from a Unix socket, as `tcp` does from a port.
///
/// A listener makes the socket, replaces one that nothing listens on, and removes it when it is stopped.
/// There are no acknowledgements, so this connector cannot promise at-least-once delivery.
#[derive(Options)]
struct FromUnix {
    /// The socket.
    #[option(positional)]
    path: SocketPath,
    /// Listens for datagrams, as `udp` does.
    datagram: bool,
    #[option(flatten)]
    receiving: Receiving,
}

/// Writes to a Unix socket, as `tcp` does to a port.
///
/// There are no acknowledgements, so this connector cannot promise at-least-once delivery.
#[derive(Options)]
struct ToUnix {
    /// The socket.
    #[option(positional)]
    path: SocketPath,
    /// Sends each event as a datagram, as `udp` does.
    datagram: bool,
    #[option(flatten)]
    sending: Sending,
}

struct SocketPath(Address);

impl FromWord for SocketPath {
    const PLACEHOLDER: &'static str = "PATH";

    fn from_word(word: &str) -> Result<Self, String> {
        let path = word.strip_prefix("unix://").unwrap_or(word);
        match socket2::SockAddr::unix(path) {
            Ok(_) if !path.is_empty() => Ok(Self(Address::Path(path.into()))),
            _ => Err("a socket's path, which has from 1 to 107 bytes".into()),
        }
    }
}
