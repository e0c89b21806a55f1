use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result};
use weir_net::Tls;

use crate::socket::{HostAndPort, Peering, Receiving, Sending};

const SCHEMES: &[&str] = &["tcp", "tls"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "tcp",
        schemes: SCHEMES,
        source: Some(Part::new(|FromTcp { address, receiving, security }| {
            let peering = security.peering(address, receiving.listen)?;
            receiving.source(peering)
        })),
        target: Some(Part::new(|ToTcp { address, sending, security }| {
            security.peering(address, sending.listen).map(|peering| sending.target(peering))
        })),
        remote_examples: &[
            "from tcp :5514 --listen read syslog | to file syslog.json",
            "from tcp 0.0.0.0:6514 --listen --certfile me.pem --keyfile me.key --cacert clients.pem read syslog",
            "from alerts.json | to tls://siem.example.org:6514 write syslog",
        ],
        ..ConnectorDef::default()
    }
}

/// Reads from a TCP server, or with `--listen` from clients.
///
/// Each connection is a stream of its own, with its own header, compression and order. The format is JSON
/// unless one is given. TCP has no acknowledgements, so what is on its way when a connection breaks or weir
/// is killed is lost: this connector cannot promise at-least-once delivery.
#[derive(Options)]
struct FromTcp {
    /// Where to connect or listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional)]
    address: HostAndPort,
    #[option(flatten)]
    receiving: Receiving,
    #[option(flatten)]
    security: Security,
}

/// Writes to a TCP server, or with `--listen` to a client.
///
/// A connection that breaks is made again, and begins with the format's header. TCP has no acknowledgements,
/// so what was on its way is lost: this connector cannot promise at-least-once delivery.
#[derive(Options)]
struct ToTcp {
    /// Where to connect or listen. With no host it is 127.0.0.1.
    #[option(positional)]
    address: HostAndPort,
    #[option(flatten)]
    sending: Sending,
    #[option(flatten)]
    security: Security,
}

#[derive(Options)]
struct Security {
    /// Uses TLS, as `tls://` and each of the next options do too. A listener with `--cacert` takes only
    /// clients that show a certificate signed by it.
    tls: bool,
    #[option(flatten)]
    files: Tls,
}

impl Security {
    fn peering(self, address: HostAndPort, listens: bool) -> Result<Peering> {
        let is_on = self.tls || self.files.is_set() || address.scheme.as_deref() == Some("tls");
        if listens && self.files.insecure {
            return Err(Diagnostic::error("`--insecure` is for a client").help("leave it out"));
        }
        Ok(Peering { address: address.with_one_of(SCHEMES)?, listens, tls: is_on.then_some(self.files) })
    }
}
