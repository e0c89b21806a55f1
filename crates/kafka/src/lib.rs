//! Kafka, and Event Hubs over its Kafka endpoint.

mod client;
mod consumer;
mod eventhub;
mod kafka;
mod producer;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![kafka::definition(), eventhub::definition()]
}
