//! Amazon Kinesis Data Streams.

mod checkpoints;
mod put;
mod read;

use aws_sdk_kinesis::Client;
use weir_api::{ConnectorDef, Diagnostic, Fault, Options, Part, Result};
use weir_net::fault::Direction;

use crate::failure::Failure;
use crate::service::{Reaching, Service, check_region, region_of_arn};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "kinesis",
        source: Some(Part::new(read::FromKinesis::build)),
        target: Some(Part::new(put::ToKinesis::build)),
        remote_examples: &[
            "from kinesis events --region eu-west-1 | import",
            "from eve.json | to kinesis flows --key ${src_ip}",
        ],
        ..ConnectorDef::default()
    }
}

#[derive(Options)]
struct Naming {
    /// The stream's name or ARN.
    #[option(positional)]
    stream: String,
    /// By default, that of the ARN, the environment or the profile.
    region: Option<String>,
    #[option(flatten)]
    reaching: Reaching,
}

struct Stream {
    service: Service<Client>,
    name: String,
    arn: Option<String>,
    region: Option<String>,
}

impl Stream {
    fn new(Naming { stream, region, reaching }: Naming, way: Direction) -> Result<Self> {
        let arn = stream.starts_with("arn:").then(|| stream.clone());
        let name = arn.as_ref().and_then(|arn| arn.split_once(":stream/")).map_or(&*stream, |(_, name)| name);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_plain || !(1..=128).contains(&name.len()) {
            return Err(Diagnostic::error(format!("`{stream}` is not the name or ARN of a stream")));
        }
        region.as_deref().map_or(Ok(()), check_region).map_err(Diagnostic::error)?;
        Ok(Self {
            service: Service::new("Kinesis", reaching, way, Client::new)?,
            name: name.to_owned(),
            region: region.or(region_of_arn(&stream).map(str::to_owned)),
            arn,
        })
    }

    fn client(&self) -> Result<Client> {
        self.service.client(self.region.as_deref())
    }

    fn fault(&self, failure: impl Into<Failure>) -> Fault {
        self.service.fault(&self.name, failure.into())
    }
}
