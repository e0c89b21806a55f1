//! Sinks for indexes, collectors and programs.

mod elasticsearch;
mod etcd;
mod exec;
mod fluent;
mod logstash;
mod service;
mod splunk;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    let mut all = Vec::from(elasticsearch::definitions());
    all.extend([
        logstash::definition(),
        fluent::definition(),
        splunk::definition(),
        etcd::definition(),
        exec::definition(),
    ]);
    all
}
