//! Connectors for message brokers.

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![]
}
