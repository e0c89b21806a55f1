//! Kafka, and Event Hubs over its Kafka endpoint.

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![]
}
