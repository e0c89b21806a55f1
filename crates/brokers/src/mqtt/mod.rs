//! MQTT 5 and 3.1.1, with QoS 1. The library's packets are used without its event loop, which writes them one
//! by one and retries by itself.

mod packet;
mod publish;
mod session;
mod subscribe;

use weir_api::{ConnectorDef, Part};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "mqtt",
        schemes: &session::PROTOCOL.schemes,
        source: Some(Part::new(subscribe::FromMqtt::build)),
        target: Some(Part::new(publish::ToMqtt::build)),
        remote_examples: &[
            "from mqtt://broker --topic sensors/# --meta mqtt | import",
            "from alerts.json | to mqtts://broker --topic alerts/${host}",
        ],
        ..ConnectorDef::default()
    }
}
