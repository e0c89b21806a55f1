//! The forward protocol of Fluentd and Fluent Bit.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rmp::encode;
use rmpv::Value as Packed;
use sha2::{Digest, Sha512};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_api::{
    Arena, Batching, ConnectorDef, Env, EventTime, Fault, Labels, Limits, Message, Number, Options, Part,
    Refusal, Result, Secret, Sink, Target, Time, Value, Word,
};
use weir_net::location::Location;
use weir_net::{Connection, Protocol, Reaching, Server, fault};

/// Fluent Bit takes about 6 MB in a chunk, unless it is set otherwise, and closes the connection on more.
const LIMITS: Limits =
    Limits { messages: 20_000, bytes: 1 << 20, age: Duration::from_secs(1), largest: 6_000_000 };
const PROTOCOL: Protocol = Protocol { schemes: ["tcp", "tls"], ports: [24224, 24224] };
const LONGEST_ANSWER: usize = 4096;
const HOSTNAME: &str = "weir";

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "fluent",
        target: Some(Part::new(|options: ToFluent| {
            Ok(Target::Messages(Box::new(Forwarder {
                server: Server::new(&options.address, &PROTOCOL, options.reaching.clone())?,
                limits: options.batching.over(LIMITS)?,
                time: EventTime::default(),
                connection: Mutex::default(),
                options,
            })))
        })),
        remote_examples: &["from auth.log | to fluent collector.example.org --tag syslog.${app_name}"],
        ..ConnectorDef::default()
    }
}

/// Forwards events to Fluentd or Fluent Bit, with their own time, and waits for each chunk's acknowledgement.
///
/// Events are sent as MessagePack, whatever the format. An integer beyond 64 bits becomes text, and so do times,
/// durations and addresses. An event of more than 6 MB is rejected alone.
#[derive(Options)]
struct ToFluent {
    /// `HOST[:PORT]`.
    #[option(positional, default = "127.0.0.1:24224")]
    address: Location,
    /// The tag, which may be filled from each event.
    #[option(default = "weir")]
    tag: Word,
    /// The server's `shared_key`, if it has one.
    shared_key: Option<Secret>,
    #[option(flatten)]
    reaching: Reaching,
    #[option(flatten)]
    batching: Batching,
}

struct Forwarder {
    server: Server,
    limits: Limits,
    time: EventTime,
    connection: Mutex<Option<Box<dyn Connection>>>,
    options: ToFluent,
}

/// Writing to memory cannot fail.
fn pack<'a>(value: Value<'a>, arena: &'a Arena, out: &mut Vec<u8>) {
    match value.open(arena) {
        Value::Null => _ = encode::write_nil(out),
        Value::Bool(value) => _ = encode::write_bool(out, value),
        Value::Bytes(bytes) => _ = encode::write_bin(out, bytes),
        Value::List(items) => {
            _ = encode::write_array_len(out, items.len() as u32);
            items.iter().for_each(|item| pack(*item, arena, out));
        }
        Value::Record(record) => {
            _ = encode::write_map_len(out, record.len() as u32);
            record.for_each_field(|field| {
                _ = encode::write_str(out, field.key.name());
                pack(field.value, arena, out);
            });
        }
        value => match value.is_number().then(|| value.to_number()).flatten() {
            Some(Number::Int(whole)) if let Ok(whole) = i64::try_from(whole) => {
                _ = encode::write_sint(out, whole)
            }
            Some(Number::Int(whole)) if let Ok(whole) = u64::try_from(whole) => {
                _ = encode::write_uint(out, whole)
            }
            Some(Number::Float(real)) if real.is_finite() => _ = encode::write_f64(out, real),
            _ => _ = encode::write_str(out, value.display(arena)),
        },
    }
}

impl Forwarder {
    fn hear(&self, connection: &mut Box<dyn Connection>) -> Result<Packed, Fault> {
        let mut heard = Vec::new();
        loop {
            heard.push(self.server.exchange(connection.read_u8())?);
            match rmpv::decode::read_value(&mut &*heard) {
                Ok(answer) => return Ok(answer),
                Err(_) if heard.len() < LONGEST_ANSWER => {}
                Err(_) => return Err(self.refusal("it does not speak the forward protocol")),
            }
        }
    }

    fn say(&self, connection: &mut Box<dyn Connection>, bytes: &[u8]) -> Result<(), Fault> {
        self.server.exchange(async {
            connection.write_all(bytes).await?;
            connection.flush().await
        })
    }

    fn refusal(&self, reason: &str) -> Fault {
        Fault::retry(format!("{}: {}", self.server.name, fault::excerpt(reason)))
    }

    /// Each side shows that it has the shared key.
    fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        let mut connection =
            Box::new(tokio::io::BufReader::new(self.server.connect()?)) as Box<dyn Connection>;
        let Some(key) = &self.options.shared_key else { return Ok(connection) };
        let (greeting, salt) = (self.hear(&mut connection)?, format!("{:032x}", fastrand::u128(..)));
        let nonce = greeting[1]["nonce"].as_slice().unwrap_or_default();
        let digest = |host: &[u8]| {
            hex::encode(Sha512::digest([salt.as_bytes(), host, nonce, key.expose().as_bytes()].concat()))
        };
        let (ping, mut packed) =
            (["PING", HOSTNAME, &salt, &digest(HOSTNAME.as_bytes()), "", ""], Vec::new());
        pack(Value::List(&ping.map(Value::Text)), &Arena::new(), &mut packed);
        self.say(&mut connection, &packed)?;
        let pong = self.hear(&mut connection)?;
        let proof = digest(pong[3].as_slice().unwrap_or_default());
        match pong[1].as_bool() == Some(true) && pong[4].as_slice() == Some(proof.as_bytes()) {
            true => Ok(connection),
            false => {
                Err(self
                    .refusal(&format!("{} (check the credentials)", pong[2].as_str().unwrap_or_default())))
            }
        }
    }

    /// Sends messages of one tag.
    fn forward(&self, connection: &mut Box<dyn Connection>, messages: &[Message]) -> Result<(), Fault> {
        let size: usize = messages.iter().map(|message| message.body.len()).sum();
        let (mut chunk, id) =
            (Vec::with_capacity(size + 256), BASE64_STANDARD.encode(fastrand::u128(..).to_le_bytes()));
        _ = encode::write_array_len(&mut chunk, 3);
        _ = encode::write_str(&mut chunk, messages[0].text(0).unwrap_or_default());
        _ = encode::write_bin_len(&mut chunk, size as u32);
        messages.iter().for_each(|message| chunk.extend(message.body));
        let options = vec![("size".into(), messages.len().into()), ("chunk".into(), id.clone().into())];
        _ = rmpv::encode::write_value(&mut chunk, &Packed::Map(options));
        self.say(connection, &chunk)?;
        match self.hear(connection)? {
            answer if answer["ack"].as_slice() == Some(id.as_bytes()) => Ok(()),
            answer if answer[0].as_str() == Some("HELO") => {
                Err(self.refusal("it wants credentials; add `--shared-key`"))
            }
            _ => Err(self.refusal("it did not acknowledge the chunk")),
        }
    }
}

impl Sink for Forwarder {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        labels.fill("the tag", &self.options.tag, event)?;
        let fits = |time: &Time| u32::try_from(time.as_second()).is_ok() && time.subsec_nanosecond() >= 0;
        let time = self.time.of(event.record, event.arena()).filter(fits).unwrap_or_else(Time::now);
        labels.replace_body(|out| {
            _ = encode::write_array_len(out, 2);
            _ = encode::write_ext_meta(out, 8, 0);
            out.extend(
                [time.as_second() as u32, time.subsec_nanosecond() as u32]
                    .map(u32::to_be_bytes)
                    .as_flattened(),
            );
            pack(Value::Record(event.record), event.arena(), out);
        });
        Ok(())
    }

    /// The order is kept within each tag.
    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let (mut kept, mut messages) = (self.connection.lock(), messages.to_vec());
        let mut connection = kept.take().map_or_else(|| self.connect(), Ok)?;
        messages.sort_by_key(|message| message.label(0));
        for tagged in messages.chunk_by(|one, next| one.label(0) == next.label(0)) {
            self.forward(&mut connection, tagged)?;
        }
        *kept = Some(connection);
        Ok(Vec::new())
    }
}
