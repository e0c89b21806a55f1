//! Connectors that need no network.

mod file;
mod log;
mod stdin;
mod stdout;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![file::definition(), stdin::definition(), stdout::definition(), log::definition()]
}
