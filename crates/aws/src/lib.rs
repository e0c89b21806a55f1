//! Connectors for AWS's queues, streams and functions.

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![]
}
