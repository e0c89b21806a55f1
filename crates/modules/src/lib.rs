//! Operators, sources and sinks that users write in JavaScript, Python or any other language.

mod embedded;
mod log;
mod manifest;
mod module;
mod operator;
mod process;
mod restore;
mod runner;
mod scaffold;
mod script;
mod settings;
mod sink;
mod source;

pub use log::set_log;
pub use manifest::Manifest;
pub use process::end_processes;
pub use scaffold::{CATEGORIES, scaffold};
use weir_api::{ConnectorDef, OperatorDef, Part};

pub fn operators() -> Vec<OperatorDef> {
    vec![operator::definition()]
}

pub fn connectors() -> Vec<ConnectorDef> {
    vec![ConnectorDef {
        name: "module",
        source: Some(Part::new(source::FromModule::build)),
        target: Some(Part::new(sink::ToModule::build)),
        remote_examples: &[
            "from module heartbeat service=api count=3",
            "from alerts.json | to module custom-file-python path=alerts.log --batch-events 100",
        ],
        ..ConnectorDef::default()
    }]
}
