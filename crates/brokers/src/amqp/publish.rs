//! Publishing, with the broker's confirmation of each message.

use std::collections::HashMap;

use futures_util::future::join_all;
use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Confirmation};
use weir_api::{
    Batching, Checked, Diagnostic, Env, Fault, Labels, Limits, Message, Options, Payload, Refusal, Result,
    Sink, Target, Word,
};
use weir_net::Reaching;
use weir_net::fault::{self, Direction};
use weir_net::location::Location;

use super::{Broker, Session, USUAL_QUEUE, check_name, code};
use crate::link::Link;
use crate::pace::LIMITS;

const PERSISTENT: u8 = 2;

/// Publishes each event as a persistent message over AMQP 0-9-1, and waits for the broker to confirm it.
///
/// A message that reaches no queue is held until one is bound, or rejected if its event chose the routing key.
/// One that is larger than the broker allows is rejected alone.
#[derive(Options)]
pub struct ToAmqp {
    /// `amqp://USER:PASSWORD@HOST:PORT/VHOST`, or `amqps://` for TLS.
    #[option(positional)]
    url: Location,
    /// The queue, which is declared as durable if it is not there. With no exchange either, it is `weir`.
    queue: Option<String>,
    /// An exchange that exists, in place of a queue.
    exchange: Option<String>,
    /// What the exchange routes by, with `${…}` filled from the event.
    routing_key: Option<Word>,
    #[option(flatten)]
    payload: Payload,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    reaching: Reaching,
}

struct Publisher {
    broker: Broker,
    queue: Option<String>,
    exchange: String,
    key: Checked,
    payload: Payload,
    limits: Limits,
    link: Link<Session>,
}

impl ToAmqp {
    pub fn build(self) -> Result<Target> {
        let is_routed = self.exchange.is_some() || self.routing_key.is_some();
        if is_routed && self.queue.is_some() {
            return Err(Diagnostic::error("give either `--queue`, or `--exchange` and `--routing-key`"));
        }
        self.queue
            .iter()
            .chain(&self.exchange)
            .try_for_each(|name| check_name(name))
            .map_err(Diagnostic::error)?;
        let queue = (!is_routed).then(|| self.queue.unwrap_or(USUAL_QUEUE.into()));
        Ok(Target::Messages(Box::new(Publisher {
            broker: Broker::new(&self.url, self.reaching, Direction::Writing)?,
            key: Checked::new("the routing key", self.routing_key, check_name)?
                .or(queue.as_deref().unwrap_or("")),
            exchange: self.exchange.unwrap_or_default(),
            queue,
            payload: self.payload,
            limits: self.batching.over(LIMITS)?,
            link: Link::default(),
        })))
    }
}

impl Sink for Publisher {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.key.label(event, labels)?;
        self.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let confirmations = self.link.with(|| self.connect(), |session| self.publish(session, messages))?;
        let mut refused: Vec<_> =
            confirmations.iter().map(|it| (!it.is_ack()).then(|| self.declined())).collect();
        // The library pairs a returned message with any confirmation, so it is known by its content.
        let mut returned = HashMap::<_, usize>::new();
        let returns: Vec<_> = confirmations.into_iter().filter_map(Confirmation::take_message).collect();
        returns.iter().for_each(|it| *returned.entry((it.routing_key.as_str(), &*it.data)).or_default() += 1);
        for (message, fault) in messages.iter().zip(&mut refused).filter(|_| !returns.is_empty()) {
            let key = message.text(0).unwrap_or_default();
            if let Some(count @ 1..) = returned.get_mut(&(key, message.body)).filter(|_| fault.is_none()) {
                *count -= 1;
                *fault = Some(self.unroutable(key));
            }
        }
        // The next connection declares the queue again.
        if self.queue.is_some() && !returns.is_empty() {
            self.link.take();
        }
        Ok(refused
            .into_iter()
            .enumerate()
            .filter_map(|(index, fault)| Some(Refusal { index, fault: fault? }))
            .collect())
    }

    fn finish(&self) -> Result<(), Fault> {
        self.link.take().iter().for_each(|session| self.broker.leave(session));
        Ok(())
    }
}

impl Publisher {
    fn connect(&self) -> Result<Session, Fault> {
        let session = self.broker.connect(self.queue.as_deref())?;
        self.broker.exchange(session.channel.confirm_select(Default::default())).map(|()| session)
    }

    fn publish(&self, session: &Session, messages: &[Message]) -> Result<Vec<Confirmation>, Fault> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let publish = async |message: &Message| {
            let (exchange, key) = (self.exchange.as_str().into(), message.text(0).unwrap_or_default().into());
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            session.channel.basic_publish(exchange, key, options, message.body, properties).await?.await
        };
        let outcomes = self.broker.server.within(join_all(messages.iter().map(publish)))?;
        // Only some of the errors say why the channel was closed.
        match outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err())
            .min_by_key(|error| code(error).is_none())
        {
            Some(error) => Err(self.broker.fault(error)),
            None => Ok(outcomes.into_iter().flatten().collect()),
        }
    }

    fn declined(&self) -> Fault {
        Fault::retry(format!("{} did not take a message (is the queue full?)", self.broker.server.name))
    }

    fn unroutable(&self, key: &str) -> Fault {
        let cause = format!("{} has no queue for the routing key {key:?}", self.broker.server.name);
        match self.key.is_filled() {
            true => Fault::Reject(cause),
            false => fault::of_setup(cause, "bind one to the exchange", Direction::Writing),
        }
    }
}
