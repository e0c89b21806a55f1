//! Invoking a Lambda function for each event.

use std::num::NonZeroU64;
use std::time::Duration;

use aws_sdk_lambda::Client;
use aws_sdk_lambda::types::InvocationType;
use weir_api::{
    Checked, ConnectorDef, Env, Fault, Jobs, Labels, Limits, Message, Options, Part, Payload, Refusal,
    Result, Sink, Target, Word,
};
use weir_net::fault::{Direction, excerpt};

use crate::failure::Failure;
use crate::requests::{Requests, Route};
use crate::service::{Reaching, Service, check_region, region_of_arn};

const LARGEST: usize = 6 << 20;
const LARGEST_ASYNC: usize = 1 << 20;
const ANSWER_TIME: Duration = Duration::from_secs(16 * 60);
const OF_THE_PAYLOAD: &[&str] = &["InvalidRequestContent", "TooLarge", "UnsupportedMediaType"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "lambda",
        target: Some(Part::new(ToLambda::build)),
        remote_examples: &[
            "from alerts.json | to lambda open-ticket --region eu-west-1",
            r#"from alerts.json | to lambda on-${kind} --async --body "{\"host\": ${host}}""#,
        ],
        ..ConnectorDef::default()
    }
}

/// Invokes an AWS Lambda function with each event, and waits for its answer.
///
/// An event that makes the function fail is sent again, and in the end rejected with the function's message.
/// Throttling and outages are waited out. An event may have 6 MiB. Credentials come from AWS's usual chain.
#[derive(Options)]
struct ToLambda {
    /// Its name or ARN, perhaps with a version or alias. If `${…}` fills it from the event, an event that names
    /// no usable function is rejected.
    #[option(positional)]
    function: Word,
    /// By default, that of the ARN, the environment or the profile. It may be filled from the event.
    region: Option<Word>,
    /// Only waits until Lambda has queued the event, which may then have 1 MiB. Failures are left to Lambda.
    #[option(name = "async")]
    is_async: bool,
    /// How often an event may make the function fail before it is rejected.
    #[option(default = "3")]
    attempts: NonZeroU64,
    #[option(flatten)]
    jobs: Jobs,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    reaching: Reaching,
}

struct Invoker {
    service: Service<Client>,
    function: Checked,
    region: Checked,
    payload: Payload,
    is_async: bool,
    attempts: u64,
    requests: Requests,
    limits: Limits,
}

impl ToLambda {
    fn build(mut self) -> Result<Target> {
        self.reaching.timeout = self.reaching.timeout.or((!self.is_async).then_some(ANSWER_TIME));
        Ok(Target::Messages(Box::new(Invoker {
            service: Service::new("Lambda", self.reaching, Direction::Writing, Client::new)?,
            function: Checked::new("the function", self.function, check_function)?,
            region: Checked::new("the region", self.region, check_region)?,
            payload: self.payload,
            is_async: self.is_async,
            attempts: self.attempts.get(),
            requests: Requests { entries: 1, bytes: LARGEST, in_flight: self.jobs.count() },
            limits: Limits {
                largest: if self.is_async { LARGEST_ASYNC } else { LARGEST },
                ..self.jobs.limits()
            },
        })))
    }
}

fn check_function(name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:$".contains(&byte));
    let is_name = is_plain && (1..=256).contains(&name.len()) && !name.starts_with('.');
    is_name.then_some(()).ok_or_else(|| format!("{name:?} is not the name of a function"))
}

impl Sink for Invoker {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.function.label(event, labels)?;
        self.region.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn attempts(&self) -> u64 {
        self.attempts
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut routes = Vec::new();
        let mut start = 0;
        for run in messages.chunk_by(|one, next| one.labels().eq(next.labels())) {
            let function = run[0].text(0).unwrap_or_default();
            let place = (self.service.client(run[0].text(1).or(region_of_arn(function)))?, function);
            routes.push(Route { place, indices: (start..start + run.len()).collect(), is_ordered: false });
            start += run.len();
        }
        let invoke = async |(client, function): &(Client, &str), indices: &[usize]| {
            let fault = self.invoke(client, function, messages[indices[0]].body).await?;
            Ok(fault.map(|fault| Refusal { index: indices[0], fault }).into_iter().collect())
        };
        Ok(self.requests.send(&routes, |_| 0, invoke))
    }
}

impl Invoker {
    /// Gives the fault if it is the event's.
    async fn invoke(&self, client: &Client, function: &str, body: &[u8]) -> Result<Option<Fault>, Fault> {
        let kind = if self.is_async { InvocationType::Event } else { InvocationType::RequestResponse };
        let request =
            client.invoke().function_name(function).invocation_type(kind).payload(body.to_vec().into());
        let is_chosen = self.function.is_filled() || self.region.is_filled();
        match request.send().await.map_err(Failure::from) {
            Ok(answer) => Ok(answer.function_error.map(|_| {
                let said = complaint(answer.payload.as_ref().map_or(&[], AsRef::as_ref));
                Fault::Failed(format!("the function {function} failed: {said}"))
            })),
            Err(failure) if failure.has_code(OF_THE_PAYLOAD) || (is_chosen && failure.is_of_the_place()) => {
                Ok(Some(Fault::Reject(failure.describe(&self.service.describe(function)))))
            }
            Err(failure) => Err(self.service.fault(function, failure)),
        }
    }
}

/// The type and message of a function's error, without its stack.
fn complaint(payload: &[u8]) -> String {
    let error: serde_json::Value = serde_json::from_slice(payload).unwrap_or_default();
    let parts: Vec<_> = ["errorType", "errorMessage"].iter().filter_map(|key| error[key].as_str()).collect();
    excerpt(&if parts.is_empty() { String::from_utf8_lossy(payload).into_owned() } else { parts.join(": ") })
}
