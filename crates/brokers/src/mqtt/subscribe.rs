//! Subscribing in a session that the broker keeps, and acknowledging what is safe.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, json};
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Received, Result, Source, SourceFacts,
};
use weir_net::block_on;
use weir_net::fault::Direction;

use super::packet::{Incoming, Outgoing, Version};
use super::session::{Broker, Joining, Reader, Session, Writer, is_forbidden};
use crate::link::{Link, for_good, lost};
use crate::pace::MOMENT;

/// A broker does not say when it has no more, so `--exit` ends after this much silence.
const LAST_WAIT: Duration = Duration::from_secs(1);
const ADVICE: &str = "read without `--exit` or `head`, and put a topic before an upload with `publish`";

/// Subscribes at an MQTT broker with QoS 1, and acknowledges each message once its events are safe.
///
/// The broker keeps the session, and within its own limits what comes for it while weir is away. Unless
/// `--client-id` names it, each pipeline has its own. What was published with QoS 0 is sent at most once.
///
/// Each message is a whole input, JSON unless a format is given. `--meta` gives `topic`, `retained` and
/// `properties`.
#[derive(Options)]
pub struct FromMqtt {
    #[option(flatten)]
    joining: Joining,
    /// A topic, in which `+` stands for one level and a last `#` for any. It may be given several times.
    topic: Vec<String>,
    /// How long the broker keeps the session of a pipeline that has stopped.
    #[option(default = "7d")]
    expiry: Duration,
    #[option(flatten)]
    consuming: Consuming,
}

struct Subscription {
    broker: Broker,
    topics: Vec<String>,
    expiry: u32,
    consuming: Consuming,
    location: String,
}

impl FromMqtt {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let is_filter = |topic: &String| {
            rumqttc::valid_filter(topic) && topic.len() <= u16::MAX.into() && !topic.contains(is_forbidden)
        };
        if self.topic.is_empty() || !self.topic.iter().all(is_filter) {
            return Err(Diagnostic::error(
                "this needs a `--topic`, such as `sensors/+/state` or `sensors/#`",
            ));
        }
        let broker = Broker::new(self.joining, Direction::Reading)?;
        let words = self.topic.iter().chain(&broker.client_id);
        Ok(Box::new(Subscription {
            location: words
                .fold(format!("mqtt://{}", broker.server.name), |all, word| format!("{all} {word}")),
            broker,
            topics: self.topic,
            expiry: self.expiry.as_secs().try_into().unwrap_or(u32::MAX),
            consuming: self.consuming,
        }))
    }
}

impl Source for Subscription {
    fn facts(&self) -> SourceFacts {
        self.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.location)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let id = self.broker.client_id.clone().unwrap_or_else(|| inlet.subscriber());
        let Session { reader, mut writer, heartbeat, .. } = self.broker.connect(&id, Some(self.expiry))?;
        let is_late = !inlet.acknowledges_soon();
        if is_late && reader.version == Version::Old {
            let error = "with MQTT 3.1.1 a broker sends only a few messages ahead, and this pipeline acknowledges too late";
            return Err(Diagnostic::error(error).help(ADVICE).into());
        }
        self.broker.server.exchange(writer.send([Outgoing::Subscribe(&self.topics)]))?;
        let subscriber = Subscriber {
            broker: self.broker.clone(),
            consuming: self.consuming.clone(),
            heartbeat,
            is_late,
            listening: Mutex::new(Listening {
                reader,
                is_subscribed: false,
                silence: Duration::ZERO,
                asked: None,
            }),
            writer: Link::to(writer),
            unsettled: 0.into(),
        };
        inlet.consume(&self.location, Arc::new(subscriber))
    }
}

struct Subscriber {
    broker: Broker,
    consuming: Consuming,
    heartbeat: Duration,
    is_late: bool,
    listening: Mutex<Listening>,
    writer: Link<Writer>,
    unsettled: AtomicUsize,
}

struct Listening {
    reader: Reader,
    is_subscribed: bool,
    /// How long weir has listened in vain.
    silence: Duration,
    /// How long the silence had lasted when weir sent a ping to learn whether the broker is still there.
    asked: Option<Duration>,
}

impl Consumer for Subscriber {
    /// The packets' ids.
    type Ticket = Vec<u16>;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Vec<u16>>, Fault> {
        self.listen(messages).inspect_err(|fault| {
            if matches!(fault, Fault::Retry { .. }) {
                self.writer.take();
            }
        })
    }

    fn acknowledge(&self, tickets: &[&Vec<u16>]) -> Result<(), Fault> {
        let ids = tickets.iter().copied().flatten();
        self.unsettled.fetch_sub(ids.clone().count(), Relaxed);
        self.write(|writer| self.broker.server.exchange(writer.send(ids.map(|id| Outgoing::Ack(*id)))))
            .map_err(for_good)
    }

    fn renewal(&self) -> Option<Duration> {
        Some(self.heartbeat / 2)
    }

    /// Nothing else pings while the pipeline is behind.
    fn renew(&self, _: &[&Vec<u16>]) -> Result<(), Fault> {
        self.ping_if_due()
    }

    fn is_pressing(&self) -> bool {
        true
    }

    fn close(&self, _: &[&Vec<u16>]) {
        if let Some(mut writer) = self.writer.take() {
            self.broker.leave(&mut self.listening.lock().reader, &mut writer);
        }
    }
}

impl Subscriber {
    fn listen(&self, messages: &mut Messages) -> Result<Received<Vec<u16>>, Fault> {
        let (Listening { reader, is_subscribed, silence, asked }, server) =
            (&mut *self.listening.lock(), &self.broker.server);
        self.ping_if_due()?;
        match block_on(async { tokio::time::timeout(MOMENT, reader.fill()).await }) {
            Ok(filled) => *silence = filled.map(|()| Duration::ZERO).map_err(|error| server.fault(&error))?,
            Err(_) => *silence += MOMENT,
        }
        let (mut ids, has_answered) = (Vec::new(), asked.take_if(|_| silence.is_zero()).is_some());
        while let Some(packet) = reader.ready().map_err(|error| server.fault(&error))? {
            match packet {
                Incoming::Message { id, topic, body, is_retained, properties } => {
                    ids.extend(id);
                    self.consuming.add(messages, &body, || {
                        let properties: Map<_, _> = properties.into_iter().map(|(name, text)| (name, text.into())).collect();
                        json!({"topic": String::from_utf8_lossy(&topic), "retained": is_retained, "properties": properties})
                    });
                }
                Incoming::Subscribed(Ok(())) => *is_subscribed = true,
                Incoming::Subscribed(Err(reason)) | Incoming::Disconnected(reason) => {
                    return Err(self.broker.fault(&reason));
                }
                _ => {}
            }
        }
        if !messages.bodies.is_empty() {
            self.unsettled.fetch_add(ids.len(), Relaxed);
            return Ok(Received::Messages(ids));
        }
        let is_drained = has_answered && *is_subscribed && !reader.has_part();
        if self.is_late && is_drained && self.unsettled.load(Relaxed) >= u16::MAX.into() {
            let error =
                "a broker sends at most 65535 messages ahead, and this pipeline acknowledges too late";
            return Err(Diagnostic::error(error).help(ADVICE).into());
        }
        let patience = if self.consuming.exit || self.is_late { LAST_WAIT } else { server.timeout };
        match *asked {
            _ if self.consuming.exit && is_drained => return Ok(Received::End),
            Some(since) if *silence - since >= server.timeout => {
                return Err(server.fault(&io::Error::from(io::ErrorKind::TimedOut)));
            }
            None if *silence >= patience => {
                *asked = Some(*silence);
                self.write(|writer| server.exchange(writer.send([Outgoing::Ping])))?;
            }
            _ => {}
        }
        Ok(Received::Nothing)
    }

    fn write(&self, work: impl FnOnce(&mut Writer) -> Result<(), Fault>) -> Result<(), Fault> {
        self.writer.with(|| Err(lost(&self.broker.server)), work)
    }

    fn ping_if_due(&self) -> Result<(), Fault> {
        self.write(|writer| match writer.last_sent.elapsed() >= self.heartbeat {
            true => self.broker.server.exchange(writer.send([Outgoing::Ping])),
            false => Ok(()),
        })
    }
}
