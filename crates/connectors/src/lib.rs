//! Connectors that need no network.

mod file;
mod stdin;
mod stdout;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![file::definition(), stdin::definition(), stdout::definition()]
}
