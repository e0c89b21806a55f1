//! Amazon SQS.

mod notification;
mod receive;
mod send;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::BatchResultErrorEntry;
pub use notification::announced;
use url::Url;
use weir_api::{ConnectorDef, Part, Result};
use weir_cloud::aws::{DOMAINS, is_region};
use weir_net::fault::Direction;
use weir_net::location::Location;

use crate::failure::Failure;
use crate::service::{Reaching, Service};

/// The most messages in a request of any kind.
const ENTRIES: usize = 10;
const IN_FLIGHT: usize = 16;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "sqs",
        source: Some(Part::new(receive::FromSqs::build)),
        target: Some(Part::new(send::ToSqs::build)),
        remote_examples: &[
            "from sqs https://sqs.eu-west-1.amazonaws.com/123456789012/events | to file events.json",
            "from sqs https://sqs.eu-west-1.amazonaws.com/123456789012/new-logs --s3 | import",
            "from eve.json | to sqs https://sqs.eu-west-1.amazonaws.com/123456789012/flows.fifo --group ${src_ip}",
        ],
        ..ConnectorDef::default()
    }
}

/// `start` is as much of the queue's URL as is fixed. If it has a whole host that is not AWS's, that is the endpoint.
fn service(start: &str, mut reaching: Reaching, way: Direction) -> Result<Service<Client>> {
    let has_host = start.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
    let url = Url::parse(start).ok().filter(|url| has_host && !is_of_aws(url));
    reaching.endpoint = reaching.endpoint.or(url.map(|url| Location(url.origin().ascii_serialization())));
    Service::new("SQS", reaching, way, Client::new)
}

fn is_of_aws(url: &Url) -> bool {
    url.domain().is_some_and(|host| DOMAINS.iter().any(|domain| host.ends_with(domain)))
}

fn check_url(queue: &str) -> Result<(), String> {
    let is_queue = |url: Url| {
        let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        matches!(url.scheme(), "http" | "https") && is_bare && !url.path().ends_with('/')
    };
    let is_plain = queue.len() <= 1024 && queue.bytes().all(|byte| byte.is_ascii_graphic());
    (is_plain && Url::parse(queue).is_ok_and(is_queue)).then_some(()).ok_or_else(|| {
        "this is not the URL of a queue, such as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME".into()
    })
}

/// The region in the name of the queue's host.
fn region_of(queue: &str) -> Option<&str> {
    let host = queue.split('/').nth(2)?;
    host.split('.').find(|label| is_region(label)).or((host == "queue.amazonaws.com").then_some("us-east-1"))
}

fn name_of(queue: &str) -> &str {
    queue.rsplit('/').next().unwrap_or(queue)
}

fn is_fifo(queue: &str) -> bool {
    queue.ends_with(".fifo")
}

fn failure_of(entry: &BatchResultErrorEntry) -> Failure {
    Failure::of_entry(entry.sender_fault, &entry.code, entry.message())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_is_a_region() {
        for (queue, region) in [
            ("https://sqs.us-gov-west-1.amazonaws.com/1/q", Some("us-gov-west-1")),
            ("https://eu-west-1.queue.amazonaws.com/1/q", Some("eu-west-1")),
            ("https://queue.amazonaws.com/1/q", Some("us-east-1")),
            ("https://sqs.s3-us-west-1.amazonaws.com/1/q", None),
            ("http://127.0.0.1:9/eu-west-1/q", None),
        ] {
            assert_eq!(region_of(queue), region);
        }
    }

    #[test]
    fn only_a_whole_fixed_host_that_is_not_awss_is_an_endpoint() {
        let is_implied = |start| {
            let reaching = Reaching { endpoint: None, timeout: None, tls: Default::default() };
            let endpoint = service(start, reaching, Direction::Writing).unwrap().endpoint;
            endpoint.is_some_and(|url| start.starts_with(url.as_str().trim_end_matches('/')))
        };
        let starts =
            ["http://127.0.0.1:19/1/", "http://127.0.0.1:19", "https://sqs.eu-west-1.amazonaws.com/1/q", ""];
        assert_eq!(starts.map(is_implied), [true, false, false, false]);
    }
}
