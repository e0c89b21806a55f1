//! Kafka, and Event Hubs over its Kafka endpoint.

mod client;
mod consumer;
mod eventhub;
mod kafka;
mod producer;

pub use client::{Cluster, Trouble, unusable};
pub use kafka::Brokers;
use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![kafka::definition(), eventhub::definition()]
}
