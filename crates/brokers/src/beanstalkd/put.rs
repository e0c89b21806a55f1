//! Putting jobs into tubes, a batch in each round trip.

use std::io::Write;
use std::time::Duration;

use weir_api::{
    Batching, Checked, Diagnostic, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result,
    Sink, Target, Word,
};
use weir_net::location::Location;
use weir_net::{Reaching, Server};

use super::check_tube;
use super::pipe::Pipe;
use crate::link::Link;
use crate::pace::LIMITS;

/// Puts each event as a job into a beanstalkd tube.
///
/// A job that is larger than the server allows, by default 65535 bytes, is rejected alone. Jobs outlast a restart
/// of a server that keeps a log (`-b`). The protocol has no TLS, but weir can speak it to a proxy.
#[derive(Options)]
pub struct ToBeanstalkd {
    /// `HOST:PORT`.
    #[option(positional)]
    address: Location,
    /// With `${…}` filled from the event. By default it is `default`.
    tube: Option<Word>,
    /// Lower numbers are reserved first.
    #[option(default = "1024")]
    priority: u64,
    /// How long a job waits before it can be reserved.
    delay: Option<Duration>,
    /// How long a worker may hold a job without a word.
    #[option(default = "1min")]
    ttr: Duration,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    reaching: Reaching,
}

struct Producer {
    server: Server,
    tube: Checked,
    /// The command, up to the job's length.
    put: String,
    payload: Payload,
    limits: Limits,
    link: Link<Pipe>,
}

impl ToBeanstalkd {
    pub fn build(self) -> Result<Target> {
        let numbers @ [priority, delay, ttr] =
            [self.priority, self.delay.unwrap_or_default().as_secs(), self.ttr.as_secs()];
        if numbers.iter().any(|number| *number > u32::MAX.into()) {
            return Err(Diagnostic::error(
                "`--priority`, and the seconds of `--delay` and `--ttr`, must be below 4Gi",
            ));
        }
        Ok(Target::Messages(Box::new(Producer {
            server: super::server(&self.address, self.reaching)?,
            tube: Checked::new("the tube", self.tube, check_tube)?.or("default"),
            put: format!("put {priority} {delay} {ttr}"),
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
            link: Link::default(),
        })))
    }
}

impl Sink for Producer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.tube.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        // For each command, the message that it puts.
        let (mut commands, mut indices, mut tube) = (Vec::new(), Vec::new(), None);
        for (index, message) in messages.iter().enumerate() {
            if tube != message.label(0) {
                tube = message.label(0);
                commands.extend([b"use ", tube.unwrap_or_default(), b"\r\n"].concat());
                indices.push(None);
            }
            _ = write!(commands, "{} {}\r\n", self.put, message.body.len());
            commands.extend_from_slice(message.body);
            commands.extend_from_slice(b"\r\n");
            indices.push(Some(index));
        }
        let server = &self.server;
        self.link.with(
            || Pipe::connect(server),
            |pipe| {
                let mut refusals = Vec::new();
                for (answer, index) in pipe.ask(server, &commands, indices.len())?.iter().zip(&indices) {
                    match (answer.word(), *index) {
                        ("USING", None) | ("INSERTED", Some(_)) => {}
                        ("JOB_TOO_BIG", Some(index)) => refusals
                            .push(Refusal { index, fault: Fault::Reject(answer.fault(server).to_string()) }),
                        ("BURIED" | "DRAINING" | "OUT_OF_MEMORY", Some(index)) => {
                            refusals.push(Refusal { index, fault: answer.fault(server) })
                        }
                        _ => return Err(answer.fault(server)),
                    }
                }
                Ok(refusals)
            },
        )
    }
}
