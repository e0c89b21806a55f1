//! Riemann's protocol.

mod client;
pub mod message;
pub mod query;
mod server;

use weir_api::{ConnectorDef, Part};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "riemann",
        source: Some(Part::new(server::FromRiemann::build)),
        target: Some(Part::new(client::ToRiemann::build)),
        remote_examples: &[
            "from riemann | index",
            "from riemann 0.0.0.0:5554 --certfile me.pem --keyfile me.key --cacert clients.pem | publish checks",
            "from checks.json | to riemann riemann.example.org",
        ],
        ..ConnectorDef::default()
    }
}
