//! Connectors for message brokers.

mod amqp;
mod beanstalkd;
mod link;
mod mqtt;
mod pace;
mod redis;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![amqp::definition(), beanstalkd::definition(), mqtt::definition(), redis::definition()]
}
