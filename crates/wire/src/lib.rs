//! Connectors for the web and the wire.

mod ftp;
pub mod handover;
mod http;
mod nic;
mod notices;
pub mod socket;
mod tcp;
mod udp;
mod unix;
pub mod webhook;
mod zmq;

use std::time::Duration;

use weir_api::ConnectorDef;

/// How long a call blocks before it looks whether the run is stopping.
const GLANCE: Duration = Duration::from_millis(100);

pub fn connectors() -> Vec<ConnectorDef> {
    let mut all = vec![tcp::definition(), udp::definition(), unix::definition()];
    all.extend(http::definitions());
    all.push(webhook::definition());
    all.extend(ftp::definitions());
    all.extend([zmq::definition(), nic::definition()]);
    all
}
