//! Publishing, with as many messages on their way as the broker allows.

use std::collections::HashMap;

use weir_api::{
    Batching, Checked, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result, Sink, Target,
    Word,
};
use weir_net::fault::Direction;

use super::packet::{Incoming, Outgoing};
use super::session::{Broker, Joining, Session, is_forbidden};
use crate::link::Link;
use crate::pace::LIMITS;

/// The answers to this many fit into a socket's buffer, so writing never waits for reading.
const WIDEST: usize = 1000;
/// Mosquitto hangs up on a topic with more.
const MOST_LEVELS: usize = 200;

/// Publishes each event to an MQTT broker with QoS 1, and waits for the broker to acknowledge it.
///
/// A broker keeps a message only for the sessions that subscribe to its topic. With MQTT 5, one that is too
/// large is rejected alone, and a refusal is never taken for success. MQTT 3.1.1 has no way to refuse.
#[derive(Options)]
pub struct ToMqtt {
    #[option(flatten)]
    joining: Joining,
    /// With `${…}` filled from the event. An event that puts a wildcard or a leading `$` in it is rejected.
    topic: Word,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
}

struct Publisher {
    broker: Broker,
    id: String,
    topic: Checked,
    payload: Payload,
    limits: Limits,
    link: Link<Session>,
}

impl ToMqtt {
    pub fn build(self) -> Result<Target> {
        let broker = Broker::new(self.joining, Direction::Writing)?;
        let is_system = self.topic.template.stretches().next().is_some_and(|start| start.starts_with('$'));
        Ok(Target::Messages(Box::new(Publisher {
            id: broker.client_id.clone().unwrap_or_else(|| format!("weir{:016x}", fastrand::u64(..))),
            broker,
            topic: Checked::new(
                "the topic",
                self.topic,
                if is_system { check_topic } else { check_ordinary },
            )?,
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
            link: Link::default(),
        })))
    }
}

fn check_topic(topic: &str) -> Result<(), String> {
    let is_plain = !topic.contains(|letter| matches!(letter, '+' | '#') || is_forbidden(letter));
    let fits = (1..=u16::MAX.into()).contains(&topic.len()) && topic.split('/').count() <= MOST_LEVELS;
    (is_plain && fits)
        .then_some(())
        .ok_or_else(|| "the topic is empty or too long, or has a wildcard or control character".into())
}

/// Topics that begin with `$` steer the broker.
fn check_ordinary(topic: &str) -> Result<(), String> {
    if topic.starts_with('$') {
        Err("an event cannot begin the topic with `$`".into())
    } else {
        check_topic(topic)
    }
}

impl Sink for Publisher {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.topic.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let connect = || self.broker.connect(&self.id, None);
        self.link.with(connect, |session| {
            // Nothing pings between batches, so the broker may have hung up.
            if session.writer.last_sent.elapsed() > 2 * session.heartbeat {
                *session = connect()?;
            }
            self.publish(session, messages)
        })
    }

    fn finish(&self) -> Result<(), Fault> {
        if let Some(Session { mut reader, mut writer, .. }) = self.link.take() {
            self.broker.leave(&mut reader, &mut writer);
        }
        Ok(())
    }
}

impl Publisher {
    fn publish(
        &self,
        Session { reader, writer, terms, .. }: &mut Session,
        messages: &[Message],
    ) -> Result<Vec<Refusal>, Fault> {
        let (server, window) = (&self.broker.server, usize::from(terms.window).min(WIDEST));
        let (mut waiting, mut refusals) = (messages.iter().enumerate(), Vec::new());
        let (mut in_flight, mut ids) = (HashMap::new(), (1..=u16::MAX).cycle());
        loop {
            while in_flight.len() < window
                && let Some((index, message)) = waiting.next()
            {
                let id =
                    ids.find(|id| !in_flight.contains_key(id)).expect("there are more ids than the window");
                let packet =
                    Outgoing::Publish { id, topic: message.text(0).unwrap_or_default(), body: message.body };
                let start = writer.output.len();
                let length = writer.add(packet).map_err(|error| Fault::Reject(error.to_string()))?;
                match terms.largest.filter(|largest| length > *largest as usize) {
                    None => _ = in_flight.insert(id, index),
                    Some(largest) => {
                        writer.output.truncate(start);
                        let reason =
                            format!("the message has {length} bytes, and the broker's limit is {largest}");
                        refusals.push(Refusal { index, fault: Fault::Reject(reason) });
                    }
                }
            }
            if in_flight.is_empty() {
                return Ok(refusals);
            }
            let mut answer = Some(server.exchange(async {
                writer.send([]).await?;
                reader.next().await
            })?);
            while let Some(packet) = answer {
                match packet {
                    Incoming::Ack(id, outcome) => {
                        let refused = in_flight.remove(&id).zip(outcome.err());
                        refusals.extend(
                            refused.map(|(index, reason)| Refusal { index, fault: self.fault(&reason) }),
                        );
                    }
                    Incoming::Disconnected(reason) => return Err(self.fault(&reason)),
                    _ => {}
                }
                answer = reader.ready().map_err(|error| server.fault(&error))?;
            }
        }
    }

    fn fault(&self, reason: &str) -> Fault {
        match reason {
            "NotAuthorized" if self.topic.is_filled() => Fault::Reject(self.broker.answered(reason)),
            _ => self.broker.fault(reason),
        }
    }
}
