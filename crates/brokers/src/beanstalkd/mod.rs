//! beanstalkd's work queues.

mod pipe;
mod put;
mod reserve;

use weir_api::{ConnectorDef, Diagnostic, Part, Result};
use weir_net::location::Location;
use weir_net::{Protocol, Reaching, Server};

const PROTOCOL: Protocol = Protocol { schemes: ["beanstalkd", "beanstalkds"], ports: [11300, 11300] };

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "beanstalkd",
        schemes: &PROTOCOL.schemes,
        source: Some(Part::new(reserve::FromBeanstalkd::build)),
        target: Some(Part::new(put::ToBeanstalkd::build)),
        remote_examples: &[
            "from beanstalkd 127.0.0.1:11300 --tube events | import",
            "from alerts.json | to beanstalkd 127.0.0.1:11300 --tube on-${kind}",
        ],
        ..ConnectorDef::default()
    }
}

fn server(address: &Location, reaching: Reaching) -> Result<Server> {
    let server = Server::new(address, &PROTOCOL, reaching)?;
    match server.login.is_some() || server.url.path().len() > 1 {
        true => Err(Diagnostic::error("beanstalkd has no logins or paths")
            .help("write it as `HOST:PORT --tube NAME`")),
        false => Ok(server),
    }
}

fn check_tube(tube: &str) -> Result<(), String> {
    let is_plain = tube.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+/;.$_()".contains(&byte));
    let is_name = is_plain && (1..=200).contains(&tube.len()) && !tube.starts_with('-');
    is_name.then_some(()).ok_or_else(|| {
        "a tube's name is 1 to 200 letters, digits and `-+/;.$_()`, with no hyphen first".into()
    })
}
