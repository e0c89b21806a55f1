//! Lookups in tables and MaxMind databases, and functions that name things.

mod enrich;
mod fed;
mod functions;
mod loaded;
mod maxmind;
mod maxmind_json;
mod table;

pub use functions::FUNCTIONS;
use weir_api::{ConnectorDef, OperatorDef};

pub fn operators() -> Vec<OperatorDef> {
    vec![enrich::definition()]
}

pub fn connectors() -> Vec<ConnectorDef> {
    vec![fed::definition()]
}
