//! Connectors for AWS's queues, streams and functions.

mod failure;
mod kinesis;
mod lambda;
mod requests;
mod service;
mod sqs;

pub use sqs::announced;
use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![sqs::definition(), kinesis::definition(), lambda::definition()]
}
