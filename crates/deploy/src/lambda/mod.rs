//! weir as Lambda's runtime. Each invocation is one finite run of one pipeline.

mod batch;
mod events;

use std::time::Duration;

use reqwest::Client;
use serde_json::{Value, json};
use weir_api::{Diagnostic, Publication, Result, Time};
use weir_engine::{Outlet, Settings};
use weir_net::{Tls, block_on, fault};
use weir_node::{Folder, Level, Log, Pipeline, Stack};

use crate::aws::PIPELINE;
use batch::Function;

/// Lambda answers a request for work only when there is some.
const IDLE: Duration = Duration::from_secs(30 * 24 * 3600);
/// What is left of an invocation for saying that it has failed.
const RESERVE: i64 = 500;

/// The queue at a URL or the stream of an ARN, in the place of a `publish`.
pub(crate) fn outlet(
    pipeline: &Pipeline,
    publish: &Publication,
    place: &str,
    is_stream: bool,
) -> Result<Outlet> {
    let place = format!("${{{}}}", Value::from(place));
    let sink = match (is_stream, &publish.key) {
        (false, _) => format!("to sqs {place}"),
        (true, None) => format!("to kinesis {place}"),
        (true, Some(_)) => format!("to kinesis {place} --key ${{md5(to_json([{}]))}}", publish.key_text()),
    };
    let target =
        pipeline.plan_beside(&sink).map_err(|error| Diagnostic::error(error.message()))?.into_target();
    Ok((Box::new(weir_topic::Printer), target.expect("the plan ends in a sink")))
}

pub(crate) fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| {
        Diagnostic::error(format!("{name} is not set"))
            .help("this command is for the functions of `weir deploy aws`")
    })
}

/// Lambda's Runtime API.
struct Api {
    client: Client,
    root: String,
}

impl Api {
    fn failed(error: reqwest::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot reach Lambda: {}", fault::describe(&error)))
    }

    /// Returns the invocation's id, its deadline in milliseconds, and its event.
    fn next(&self) -> Result<(String, i64, Vec<u8>)> {
        block_on(async {
            let response =
                self.client.get(format!("{}/invocation/next", self.root)).send().await?.error_for_status()?;
            let header =
                |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            let id = header("lambda-runtime-aws-request-id").to_owned();
            let deadline = header("lambda-runtime-deadline-ms").parse().unwrap_or(i64::MAX);
            Ok((id, deadline, response.bytes().await?.into()))
        })
        .map_err(Self::failed)
    }

    fn post(&self, path: &str, body: Value) -> Result<()> {
        let request = self.client.post(format!("{}/{path}", self.root)).body(body.to_string());
        block_on(async { request.send().await }).map(drop).map_err(Self::failed)
    }

    fn fail(&self, path: &str, message: &str) -> Result<()> {
        self.post(&format!("{path}/error"), json!({"errorType": "Weir.Failure", "errorMessage": message}))
    }
}

/// Works on invocations until Lambda ends the process.
pub fn serve(folder: &Folder, settings: Settings, log: Log) -> Result<()> {
    let (address, name) = (variable("AWS_LAMBDA_RUNTIME_API")?, variable(PIPELINE)?);
    let root = format!("http://{}/2018-06-01/runtime", address.trim_start_matches("http://"));
    let api = Api { client: weir_net::http::client(&Tls::default(), IDLE)?, root };
    let stack = Stack::load_one(folder, &name).map_err(|problems| Diagnostic::error(&problems[0].rendered));
    let function = stack.and_then(|stack| Function::new(&stack, folder, settings, log));
    let function = function.inspect_err(|error| _ = api.fail("init", error.message()))?;
    loop {
        let (id, deadline, event) = api.next()?;
        let is_late = || Time::now().as_millisecond() > deadline - RESERVE;
        match events::answer(&function, &event, &is_late) {
            Ok(answer) => api.post(&format!("invocation/{id}/response"), answer)?,
            Err(error) => {
                log.say(Level::Error, Some(&name), error.message());
                api.fail(&format!("invocation/{id}"), error.message())?;
            }
        }
    }
}
