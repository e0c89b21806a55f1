//! Sinks for indexes, collectors and programs.

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![]
}
