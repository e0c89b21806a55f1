use weir_api::{ConnectorDef, Options, Part, Size, Source, Target};

use crate::socket::{DatagramReceiver, DatagramSender, HostAndPort};

const SCHEMES: &[&str] = &["udp"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "udp",
        schemes: SCHEMES,
        source: Some(Part::new(|FromUdp { address, buffer_size, _listen }| {
            let (address, buffer_size) = (address.with_one_of(SCHEMES)?, Some(buffer_size.0));
            Ok(Box::new(DatagramReceiver { address, buffer_size }) as Box<dyn Source>)
        })),
        target: Some(Part::new(|ToUdp { address }| {
            Ok(Target::Messages(Box::new(DatagramSender::new(address.with_one_of(SCHEMES)?))))
        })),
        remote_examples: &[
            "from udp 0.0.0.0:514 read syslog | to file syslog.json",
            "from alerts.json | to udp://loghost.example.org:514 write syslog",
        ],
        ..ConnectorDef::default()
    }
}

/// Listens for UDP datagrams, and never ends.
///
/// Each datagram is a whole input of its own, so it needs no line break and cannot spoil the next; CSV
/// needs `--header`. The format is JSON unless one is given. UDP cannot promise at-least-once delivery; the
/// datagrams that this machine drops are counted in a warning.
#[derive(Options)]
struct FromUdp {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional)]
    address: HostAndPort,
    /// Changes nothing, since datagrams can only be listened for.
    #[option(name = "listen", short = 'l')]
    _listen: bool,
    /// How much the kernel holds while weir is busy. Without privileges, `net.core.rmem_max` caps it.
    #[option(default = "16Mi")]
    buffer_size: Size,
}

/// Sends each event as one UDP datagram, with no header or line break.
///
/// An event of more than 65,507 bytes is rejected. UDP cannot promise at-least-once delivery.
#[derive(Options)]
struct ToUdp {
    /// Where to send them. With no host it is 127.0.0.1.
    #[option(positional)]
    address: HostAndPort,
}
