//! Redis's streams and lists.

mod append;
mod list;
mod source;
mod stream;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, RedisConnectionInfo, RedisError, RedisResult,
};
use weir_api::{ConnectorDef, Diagnostic, Fault, Part, Result};
use weir_net::fault::{self, Direction};
use weir_net::location::Location;
use weir_net::{Protocol, Reaching, Server, runtime};

use crate::link::Link;

const PROTOCOL: Protocol = Protocol { schemes: ["redis", "rediss"], ports: [6379, 6379] };
/// Where a stream's entry has its event.
const USUAL_FIELD: &str = "data";

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "redis",
        schemes: &PROTOCOL.schemes,
        source: Some(Part::new(source::FromRedis::build)),
        target: Some(Part::new(append::ToRedis::build)),
        remote_examples: &[
            "from redis://cache --stream events --group archive | import",
            "from eve.json | to redis://cache/2 --list eve:${event_type}",
        ],
        ..ConnectorDef::default()
    }
}

/// The key that was given, and whether it is a stream's.
fn either<T>(stream: Option<T>, list: Option<T>) -> Result<(T, bool)> {
    match (stream, list) {
        (Some(stream), None) => Ok((stream, true)),
        (None, Some(list)) => Ok((list, false)),
        _ => Err(Diagnostic::error("give either `--stream` or `--list`")),
    }
}

#[derive(Clone)]
struct Database {
    server: Server,
    number: i64,
    way: Direction,
}

type Line = Link<MultiplexedConnection>;

impl Database {
    fn new(url: &Location, reaching: Reaching, way: Direction) -> Result<Self> {
        let server = Server::new(url, &PROTOCOL, reaching)?;
        let number = match server.url.path().trim_matches('/') {
            "" => 0,
            path => {
                path.parse().map_err(|_| Diagnostic::error("the URL's path is the number of a database"))?
            }
        };
        Ok(Self { server, number, way })
    }

    fn connect(&self) -> Result<MultiplexedConnection, Fault> {
        let mut login = RedisConnectionInfo::default().set_db(self.number).set_skip_set_lib_name();
        if let Some((user, password)) = &self.server.login {
            login = if user.is_empty() { login } else { login.set_username(user) }.set_password(password);
        }
        let (stream, config) =
            (self.server.connect()?, AsyncConnectionConfig::new().set_response_timeout(None));
        let (connection, driver) =
            self.exchange(MultiplexedConnection::new_with_config(&login, stream, config))?;
        runtime().spawn(driver);
        Ok(connection)
    }

    fn ask<T: FromRedisValue>(&self, line: &Line, command: &Cmd) -> Result<T, Fault> {
        line.with(|| self.connect(), |connection| self.exchange(command.query_async(connection)))
    }

    fn exchange<T>(&self, work: impl Future<Output = RedisResult<T>>) -> Result<T, Fault> {
        self.server.within(work)?.map_err(|error| self.fault(&error))
    }

    fn answered(&self, error: &RedisError) -> String {
        let said = format!("{} {}", error.code().unwrap_or_default(), error.detail().unwrap_or_default());
        format!("{} answered {}", self.server.name, fault::excerpt(&said))
    }

    fn fault(&self, error: &RedisError) -> Fault {
        let help = match error.code() {
            _ if error.kind() == ErrorKind::AuthenticationFailed => {
                let cause = format!("{} refused the login", self.server.name);
                return fault::of_setup(cause, fault::CHECK_CREDENTIALS, self.way);
            }
            None => return self.server.fault(error),
            Some("NOAUTH" | "WRONGPASS" | "NOPERM") => fault::CHECK_CREDENTIALS,
            Some("WRONGTYPE") => "check the key, and whether it is a stream or a list",
            Some("MOVED" | "ASK" | "CROSSSLOT") => "weir does not follow keys through a cluster",
            Some("ERR") if !error.detail().is_some_and(|said| said.contains("max number of clients")) => {
                "check the URL; weir needs Redis 6.2 or later, with scripts"
            }
            Some(_) => return Fault::retry(self.answered(error)),
        };
        fault::of_setup(self.answered(error), help, self.way)
    }
}
