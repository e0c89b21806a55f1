//! Consuming a queue, and acknowledging what is safe.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::AMQPValue;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Received, Result, Source, SourceFacts,
};
use weir_net::fault::Direction;
use weir_net::location::Location;
use weir_net::{Reaching, block_on};

use super::{Broker, Session, USUAL_QUEUE, backlog, check_name};
use crate::link::for_good;
use crate::pace::MOMENT;

/// Reads a queue over AMQP 0-9-1, and acknowledges each message once its events are safe.
///
/// Each message is a whole input, JSON unless a format is given. `--meta` gives `exchange`, `routing_key`,
/// `redelivered` and `headers`.
#[derive(Options)]
pub struct FromAmqp {
    /// `amqp://USER:PASSWORD@HOST:PORT/VHOST`, or `amqps://` for TLS.
    #[option(positional)]
    url: Location,
    /// The queue, which is declared as durable if it is not there. By default it is `weir`, or with an exchange
    /// one of this pipeline's own.
    queue: Option<String>,
    /// An exchange to bind the queue to.
    exchange: Option<String>,
    /// The key or pattern of that binding.
    #[option(default = "#")]
    routing_key: String,
    /// How many messages the broker may send ahead, up to 65535.
    #[option(default = "1000")]
    prefetch: NonZeroU64,
    #[option(flatten)]
    consuming: Consuming,
    #[option(flatten)]
    reaching: Reaching,
}

#[derive(Clone)]
struct Subscription {
    broker: Broker,
    queue: Option<String>,
    /// The exchange and the key.
    binding: Option<(String, String)>,
    prefetch: u16,
    consuming: Consuming,
    location: String,
}

impl FromAmqp {
    pub fn build(self) -> Result<Box<dyn Source>> {
        self.queue
            .iter()
            .chain(&self.exchange)
            .chain([&self.routing_key])
            .try_for_each(|name| check_name(name))
            .map_err(Diagnostic::error)?;
        let prefetch =
            self.prefetch.get().try_into().map_err(|_| Diagnostic::error("`--prefetch` is above 65535"))?;
        let broker = Broker::new(&self.url, self.reaching, Direction::Reading)?;
        let queue = self.queue.or(self.exchange.is_none().then(|| USUAL_QUEUE.into()));
        let binding = self.exchange.map(|exchange| (exchange, self.routing_key));
        let bound = binding.iter().map(|(exchange, key)| format!("{exchange} {key}"));
        let place = queue.clone().into_iter().chain(bound).collect::<Vec<_>>().join(" ");
        let location = format!("amqp://{}{} {place}", broker.server.name, broker.server.url.path());
        Ok(Box::new(Subscription { broker, queue, binding, prefetch, consuming: self.consuming, location }))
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
        let queue = self.queue.clone().unwrap_or_else(|| inlet.subscriber());
        let session = self.broker.connect(Some(&queue))?;
        self.broker.exchange(async {
            if let Some((exchange, key)) = &self.binding {
                let [queue, exchange, key] = [&queue, exchange, key].map(|name| name.as_str().into());
                session
                    .channel
                    .queue_bind(queue, exchange, key, Default::default(), Default::default())
                    .await?;
            }
            session.channel.basic_qos(self.prefetch, Default::default()).await
        })?;
        let is_late = !inlet.acknowledges_soon();
        let receiver = Receiver {
            of: self.clone(),
            session,
            queue,
            is_late,
            flow: Mutex::default(),
            acknowledged: Mutex::default(),
        };
        inlet.consume(&self.location, Arc::new(receiver))
    }
}

struct Receiver {
    of: Subscription,
    session: Session,
    queue: String,
    /// A consumer's window would stay shut for long, so each full one is replaced.
    is_late: bool,
    flow: Mutex<Flow>,
    /// A delivery tag.
    acknowledged: Mutex<u64>,
}

#[derive(Default)]
struct Flow {
    consumer: Option<lapin::Consumer>,
    /// The last tag before the consumer's first.
    start: u64,
    last_tag: u64,
    /// The queue was empty before the last wait.
    was_empty: bool,
    /// How long the broker has said nothing.
    silence: Duration,
}

impl Receiver {
    fn listen(&self, messages: &mut Messages) -> Result<Received<u64>, Fault> {
        let (flow, channel) = (&mut *self.flow.lock(), &self.session.channel);
        let Subscription { broker, consuming, .. } = &self.of;
        if self.is_late {
            self.cancel_if_full(flow)?;
        }
        let consumer = match &mut flow.consumer {
            Some(consumer) => consumer,
            none => {
                let (queue, (options, arguments)) = (self.queue.as_str().into(), Default::default());
                flow.start = flow.last_tag;
                none.insert(broker.exchange(channel.basic_consume(queue, "".into(), options, arguments))?)
            }
        };
        let mut next = block_on(async { tokio::time::timeout(MOMENT, consumer.next()).await }).ok();
        flow.silence = if next.is_none() { flow.silence + MOMENT } else { Duration::ZERO };
        // Only an answer tells an empty queue from a connection that has stalled.
        if next.is_none() && (consuming.exit || flow.silence >= broker.server.timeout) {
            let is_empty = broker.exchange(backlog(channel, &self.queue))? == 0;
            next = consumer.next().now_or_never();
            if consuming.exit && flow.was_empty && next.is_none() {
                return Ok(Received::End);
            }
            (flow.was_empty, flow.silence) = (is_empty, Duration::ZERO);
        }
        while let Some(delivery) = next {
            match delivery.transpose().map_err(|error| broker.fault(&error))? {
                // Acknowledging a later one would take in one that was missed.
                Some(delivery) if delivery.delivery_tag == flow.last_tag + 1 => {
                    consuming.add(messages, &delivery.data, || details(&delivery));
                    (flow.last_tag, flow.was_empty) = (delivery.delivery_tag, false);
                }
                _ => {
                    return Err(Fault::retry(format!(
                        "{} has stopped sending {}",
                        broker.server.name, self.queue
                    )));
                }
            }
            next = if messages.is_full() { None } else { consumer.next().now_or_never() };
        }
        Ok(if messages.bodies.is_empty() { Received::Nothing } else { Received::Messages(flow.last_tag) })
    }

    /// Nothing is on its way to a consumer whose window is full, as long as nothing is acknowledged.
    fn cancel_if_full(&self, flow: &mut Flow) -> Result<(), Fault> {
        let acknowledged = self.acknowledged.lock();
        let is_full = flow.last_tag - flow.start.max(*acknowledged) >= self.of.prefetch.into();
        flow.consumer.take_if(|_| is_full).map_or(Ok(()), |consumer| {
            self.of.broker.exchange(self.session.channel.basic_cancel(consumer.tag(), Default::default()))
        })
    }
}

impl Consumer for Receiver {
    /// The last delivery tag.
    type Ticket = u64;

    /// The broker holds what a connection was given until that is closed, even if it has stalled.
    fn receive(&self, messages: &mut Messages) -> Result<Received<u64>, Fault> {
        self.listen(messages).inspect_err(|fault| {
            if matches!(fault, Fault::Retry { .. }) {
                let closing = self.session.connection.close(REPLY_SUCCESS, "".into());
                _ = block_on(async { tokio::time::timeout(MOMENT, closing).await });
            }
        })
    }

    fn acknowledge(&self, tickets: &[&u64]) -> Result<(), Fault> {
        let Some(&&last) = tickets.last() else { return Ok(()) };
        *self.acknowledged.lock() = last;
        let all = self.session.channel.basic_ack(last, BasicAckOptions { multiple: true });
        self.of.broker.exchange(all).map_err(for_good)
    }

    fn is_pressing(&self) -> bool {
        true
    }

    fn close(&self, _: &[&u64]) {
        self.of.broker.leave(&self.session);
    }
}

fn details(delivery: &Delivery) -> Value {
    let headers = delivery.properties.headers().clone().unwrap_or_default();
    json!({
        "exchange": delivery.exchange.as_str(),
        "routing_key": delivery.routing_key.as_str(),
        "redelivered": delivery.redelivered,
        "headers": to_json(&AMQPValue::FieldTable(headers)),
    })
}

fn to_json(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Boolean(value) => json!(value),
        AMQPValue::ShortShortInt(value) => json!(value),
        AMQPValue::ShortShortUInt(value) => json!(value),
        AMQPValue::ShortInt(value) => json!(value),
        AMQPValue::ShortUInt(value) => json!(value),
        AMQPValue::LongInt(value) => json!(value),
        AMQPValue::LongUInt(value) => json!(value),
        AMQPValue::LongLongInt(value) => json!(value),
        AMQPValue::Timestamp(value) => json!(value),
        AMQPValue::Float(value) => json!(value),
        AMQPValue::Double(value) => json!(value),
        AMQPValue::DecimalValue(value) => json!(f64::from(value.value) / 10f64.powi(value.scale.into())),
        AMQPValue::ShortString(text) => json!(text.as_str()),
        AMQPValue::LongString(text) => json!(String::from_utf8_lossy(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => json!(String::from_utf8_lossy(bytes.as_slice())),
        AMQPValue::FieldArray(values) => values.as_slice().iter().map(to_json).collect(),
        AMQPValue::FieldTable(table) => table
            .inner()
            .iter()
            .map(|(name, value)| (name.to_string(), to_json(value)))
            .collect::<Map<_, _>>()
            .into(),
        AMQPValue::Void => Value::Null,
    }
}
