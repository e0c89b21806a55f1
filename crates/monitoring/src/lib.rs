//! Monitoring: the protocols that metrics and checks come in, where they are kept, and the ways to tell someone.

mod email;
mod fluent_bit;
mod influxdb;
mod lines;
mod notice;
mod otlp;
mod pagerduty;
mod prometheus;
mod protobuf;
mod riemann;
mod slack;
mod tables;
#[cfg(test)]
mod tests;
mod unpacking;
mod usual;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![
        riemann::definition(),
        prometheus::definition(),
        otlp::definition(),
        fluent_bit::definition(),
        influxdb::definition(),
        pagerduty::definition(),
        slack::definition(),
        email::definition(),
    ]
}
