//! Adding to streams and lists, a batch in each round trip.

use std::collections::HashMap;
use std::num::NonZeroU64;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisError, Value};
use weir_api::{
    Batching, Checked, Diagnostic, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result,
    Sink, Target, Word,
};
use weir_net::Reaching;
use weir_net::fault::Direction;
use weir_net::location::Location;

use super::{Database, USUAL_FIELD, either};
use crate::link::Link;
use crate::pace::LIMITS;

const LONGEST_KEY: usize = 64 << 10;

/// Adds each event to a Redis stream, or to the right end of a list.
///
/// An event is as safe as the server's own settings for persistence make it.
#[derive(Options)]
pub struct ToRedis {
    /// `redis://USER:PASSWORD@HOST:PORT/DATABASE`, or `rediss://` for TLS.
    #[option(positional)]
    url: Location,
    /// The stream's key, with `${…}` filled from the event.
    stream: Option<Word>,
    /// The list's key, likewise.
    list: Option<Word>,
    /// The field of a stream's entry that gets the event: `data` by default.
    field: Option<String>,
    /// Trims the stream to about this many entries, whether or not the older ones have been read.
    max_length: Option<NonZeroU64>,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    reaching: Reaching,
}

struct Appender {
    database: Database,
    key: Checked,
    /// A list has none.
    field: Option<String>,
    max_length: Option<NonZeroU64>,
    payload: Payload,
    limits: Limits,
    /// With the longest value that the server takes.
    link: Link<(MultiplexedConnection, usize)>,
}

impl ToRedis {
    pub fn build(self) -> Result<Target> {
        let (key, is_stream) = either(self.stream, self.list)?;
        if !is_stream && (self.field.is_some() || self.max_length.is_some()) {
            return Err(Diagnostic::error("`--field` and `--max-length` are for a stream"));
        }
        Ok(Target::Messages(Box::new(Appender {
            database: Database::new(&self.url, self.reaching, Direction::Writing)?,
            key: Checked::new("the key", key, check_key)?,
            field: is_stream.then(|| self.field.unwrap_or(USUAL_FIELD.into())),
            max_length: self.max_length,
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
            link: Link::default(),
        })))
    }
}

fn check_key(key: &str) -> Result<(), String> {
    (1..=LONGEST_KEY)
        .contains(&key.len())
        .then_some(())
        .ok_or_else(|| "the key is empty, or longer than 64 KiB".into())
}

impl Sink for Appender {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.key.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let refusals = self
            .link
            .with(|| self.connect(), |(connection, largest)| self.append(connection, *largest, messages))?;
        // A server that has become a replica may have given its address to another.
        if refusals.iter().any(|refusal| matches!(refusal.fault, Fault::Retry { .. })) {
            self.link.take();
        }
        Ok(refusals)
    }
}

impl Appender {
    fn connect(&self) -> Result<(MultiplexedConnection, usize), Fault> {
        let mut connection = self.database.connect()?;
        // Until it has a login, a server hangs up on a long command without saying why.
        self.database.exchange(async {
            let answer = redis::cmd("PING").exec_async(&mut connection).await;
            answer.or_else(|error| if error.code() == Some("NOPERM") { Ok(()) } else { Err(error) })
        })?;
        // It hangs up on a longer value too. Where it may not be asked, it has the default of 512 MiB.
        let mut setting = redis::cmd("CONFIG");
        let setting = setting.arg("GET").arg("proto-max-bulk-len").query_async(&mut connection);
        let settings: HashMap<String, usize> = self.database.server.within(setting)?.unwrap_or_default();
        Ok((connection, settings.into_values().next().unwrap_or(usize::MAX)))
    }

    fn append(
        &self,
        connection: &mut MultiplexedConnection,
        largest: usize,
        messages: &[Message],
    ) -> Result<Vec<Refusal>, Fault> {
        let (fitting, long): (Vec<_>, Vec<_>) =
            (0..messages.len()).partition(|&index| messages[index].body.len() <= largest);
        let too_long = |index: usize| {
            let reason = format!(
                "the message has {} bytes, and the server's limit is {largest}",
                messages[index].body.len()
            );
            Refusal { index, fault: Fault::Reject(reason) }
        };
        let mut refusals: Vec<_> = long.into_iter().map(too_long).collect();
        let share_command = |&one: &usize, &next: &usize| {
            self.field.is_none() && messages[one].label(0) == messages[next].label(0)
        };
        let runs: Vec<_> = fitting.chunk_by(share_command).collect();
        if runs.is_empty() {
            return Ok(refusals);
        }
        let mut commands = redis::Pipeline::with_capacity(runs.len());
        runs.iter().for_each(|run| _ = commands.add_command(self.command(run, messages)));
        let answers = self.database.exchange(connection.send_packed_commands(&commands, 0, runs.len()))?;
        for (run, answer) in runs.into_iter().zip(answers) {
            if let Value::ServerError(error) = answer {
                let error = RedisError::from(error);
                refusals.extend(run.iter().map(|&index| Refusal { index, fault: self.fault(&error) }));
            }
        }
        Ok(refusals)
    }

    fn command(&self, run: &[usize], messages: &[Message]) -> Cmd {
        let key = messages[run[0]].label(0).unwrap_or_default();
        let size: usize = run.iter().map(|&index| messages[index].body.len()).sum();
        let mut command = Cmd::with_capacity(run.len() + 7, size + key.len() + 48);
        match &self.field {
            Some(field) => {
                let trim = self.max_length.map(|length| ("MAXLEN", "~", length.get()));
                command.arg("XADD").arg(key).arg(trim).arg("*").arg(field)
            }
            None => command.arg("RPUSH").arg(key),
        };
        run.iter().for_each(|&index| _ = command.arg(messages[index].body));
        command
    }

    fn fault(&self, error: &RedisError) -> Fault {
        match error.code() {
            Some("WRONGTYPE" | "NOPERM") if self.key.is_filled() => {
                Fault::Reject(self.database.answered(error))
            }
            _ => self.database.fault(error),
        }
    }
}
