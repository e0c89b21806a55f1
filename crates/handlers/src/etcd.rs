//! etcd, through the JSON gateway of its v3 API.

use std::collections::HashSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::json;
use weir_api::{
    Batching, ConnectorDef, Diagnostic, Env, Fault, Labels, Limits, Message, Options, Part, Payload, Refusal,
    Result, Secret, Sink, Target, Word,
};
use weir_net::location::{Location, Login};
use weir_net::{Access, Tls, http};

use crate::service::{Serials, Service};

/// etcd takes 128 operations in a transaction and 1.5 MiB in a request, unless it is set otherwise.
const LIMITS: Limits =
    Limits { messages: 128, bytes: 1 << 20, age: Duration::from_millis(100), largest: 10 << 20 };

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "etcd",
        target: Some(Part::new(ToEtcd::build)),
        remote_examples: &["from hosts.csv | to etcd --key /hosts/${name}"],
        ..ConnectorDef::default()
    }
}

/// Puts each event under a key in etcd, in transactions of up to 128.
///
/// An event that is larger than the server allows, 1.5 MiB unless it is set otherwise, is rejected alone.
#[derive(Options)]
struct ToEtcd {
    /// The URLs of some members, of which the next is tried when one fails. By default, 127.0.0.1:2379.
    #[option(positional)]
    members: Option<Vec<Location>>,
    /// The key, filled from each event; a `/` or `%` in a value is percent-encoded. By default each event gets
    /// a key of its own under `weir/`.
    key: Option<Word>,
    #[option(flatten)]
    payload: Payload,
    /// `USER:PASSWORD`.
    #[option(short = 'a')]
    auth: Option<Secret>,
    /// How long connecting may take, and how long the server may be silent, before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
    #[option(flatten)]
    batching: Batching,
}

impl ToEtcd {
    fn build(self) -> Result<Target> {
        let login = self.auth.map(|pair| {
            let login = pair.expose().split_once(':').map(|(user, password)| (user.into(), password.into()));
            login.ok_or_else(|| Diagnostic::error("`--auth` takes `USER:PASSWORD`"))
        });
        let members = self.members.unwrap_or_else(|| vec![Location("127.0.0.1:2379".into())]);
        Ok(Target::Messages(Box::new(Putter {
            service: Service::new(&members, &Access::new(self.timeout, self.tls), &HeaderMap::new())?,
            login: login.transpose()?,
            token: Mutex::default(),
            key: self.key,
            serials: Serials::default(),
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
        })))
    }
}

struct Putter {
    service: Service,
    login: Option<Login>,
    token: Mutex<Option<HeaderValue>>,
    key: Option<Word>,
    serials: Serials,
    payload: Payload,
    limits: Limits,
}

#[derive(Deserialize)]
struct Granted {
    token: String,
}

#[derive(Deserialize)]
struct Committed {
    succeeded: bool,
}

impl Putter {
    fn token(&self) -> Result<Option<HeaderValue>, Fault> {
        let Some((user, password)) = &self.login else { return Ok(None) };
        let mut token = self.token.lock();
        if token.is_none() {
            let body = json!({ "name": user, "password": password }).to_string();
            let Granted { token: granted } =
                self.service.ask(self.service.request("/v3/auth/authenticate", body.into()))?;
            *token = Some(http::sensitive(granted)?);
        }
        Ok(token.clone())
    }

    fn commit(&self, messages: &[Message]) -> Result<(), Fault> {
        let mut body = String::from(r#"{"success":["#);
        for message in messages {
            body += r#"{"requestPut":{"key":""#;
            BASE64_STANDARD.encode_string(message.label(0).unwrap_or_default(), &mut body);
            body += r#"","value":""#;
            BASE64_STANDARD.encode_string(message.body, &mut body);
            body += r#""}},"#;
        }
        body.pop();
        let mut request = self.service.request("/v3/kv/txn", (body + "]}").into());
        request.headers.extend(self.token()?.map(|token| (AUTHORIZATION, token)));
        match self.service.ask(request)? {
            Committed { succeeded: true } => Ok(()),
            _ => Err(Fault::retry(format!("{} did not commit the transaction", self.service.name()))),
        }
    }

    /// etcd answers 400 to a wrong login, and 429 to a request that is far too large.
    fn explain(&self, fault: Fault) -> Fault {
        let cause = fault.to_string();
        let is_about_size =
            ["too large", "too many operations", "larger than max"].iter().any(|words| cause.contains(words));
        match fault {
            _ if is_about_size => Fault::Reject(cause),
            Fault::Reject(_) => Fault::retry(format!("{cause} (check the credentials)")),
            other => other,
        }
    }
}

impl Sink for Putter {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.service.open()
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        labels.push_with(|out| {
            let Some(key) = &self.key else {
                out.extend(b"weir/");
                self.serials.write_next(out);
                return Ok(());
            };
            let start = out.len();
            key.fill_with("the key", event, out, |_, text, out| {
                out.extend(text.replace('%', "%25").replace('/', "%2F").bytes())
            })?;
            if out.len() > start { Ok(()) } else { Err("the key is empty".to_owned()) }
        })?;
        self.payload.label(event, labels)
    }

    fn weigh(&self, message: &Message) -> usize {
        message.label(0).map_or(0, <[u8]>::len) + message.body.len()
    }

    /// No transaction may put a key twice.
    fn send(&self, mut messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        while !messages.is_empty() {
            let mut keys = HashSet::new();
            let distinct = messages.iter().take_while(|message| keys.insert(message.label(0))).count();
            self.commit(&messages[..distinct]).map_err(|fault| {
                // It may have expired.
                self.token.lock().take();
                self.explain(fault)
            })?;
            messages = &messages[distinct..];
        }
        Ok(Vec::new())
    }
}
