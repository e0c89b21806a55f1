//! Brokers, which hold each message until they are told that it is safe.

use std::any::Any;
use std::time::Duration;

use crate::state::Strings;
use crate::{Fault, Inlet, Options, Path, SourceFacts};

/// One connection to a broker. The engine calls `receive` on one thread and the rest on another, which goes on
/// while the pipeline is behind, and after the last `receive` until all that was received is settled.
pub trait Consumer: Send + Sync + 'static {
    /// What the broker needs in order to settle the messages of one `receive`.
    type Ticket: Send + 'static;

    /// Waits a fraction of a second for a message, and then adds those that have come until `messages` is full.
    fn receive(&self, messages: &mut Messages) -> Result<Received<Self::Ticket>, Fault>;

    /// Gives the inlet what the messages point to, and leaves only those that are to be read themselves.
    fn resolve(&self, _messages: &mut Messages, _inlet: &dyn Inlet) -> Result<(), Fault> {
        Ok(())
    }

    /// The tickets come in the order in which they were received, with none left out. After
    /// [`Fault::Retry`] they come again.
    fn acknowledge(&self, tickets: &[&Self::Ticket]) -> Result<(), Fault>;

    /// How often the broker must hear that unsettled messages are still wanted.
    fn renewal(&self) -> Option<Duration> {
        None
    }

    fn renew(&self, _tickets: &[&Self::Ticket]) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether the broker sends only so many messages ahead, so that acknowledging must not wait for a tick.
    fn is_pressing(&self) -> bool {
        false
    }

    /// The last call, with the messages that the broker is to send again.
    fn close(&self, _unsettled: &[&Self::Ticket]) {}
}

pub enum Received<T> {
    Messages(T),
    Nothing,
    /// The input is over.
    End,
}

pub type AnyTicket = Box<dyn Any + Send>;

/// A [`Consumer`] of any kind of ticket.
pub trait AnyConsumer: Send + Sync {
    fn receive(&self, messages: &mut Messages) -> Result<Received<AnyTicket>, Fault>;
    fn resolve(&self, messages: &mut Messages, inlet: &dyn Inlet) -> Result<(), Fault>;
    fn acknowledge(&self, tickets: &[AnyTicket]) -> Result<(), Fault>;
    fn renewal(&self) -> Option<Duration>;
    fn renew(&self, tickets: &[AnyTicket]) -> Result<(), Fault>;
    fn is_pressing(&self) -> bool;
    fn close(&self, unsettled: &[AnyTicket]);
}

fn own<T: 'static>(tickets: &[AnyTicket]) -> Vec<&T> {
    tickets.iter().map(|ticket| ticket.downcast_ref().expect("a consumer gets its own tickets")).collect()
}

impl<C: Consumer> AnyConsumer for C {
    fn receive(&self, messages: &mut Messages) -> Result<Received<AnyTicket>, Fault> {
        Ok(match Consumer::receive(self, messages)? {
            Received::Messages(ticket) => Received::Messages(Box::new(ticket)),
            Received::Nothing => Received::Nothing,
            Received::End => Received::End,
        })
    }

    fn resolve(&self, messages: &mut Messages, inlet: &dyn Inlet) -> Result<(), Fault> {
        Consumer::resolve(self, messages, inlet)
    }

    fn acknowledge(&self, tickets: &[AnyTicket]) -> Result<(), Fault> {
        Consumer::acknowledge(self, &own(tickets))
    }

    fn renewal(&self) -> Option<Duration> {
        Consumer::renewal(self)
    }

    fn renew(&self, tickets: &[AnyTicket]) -> Result<(), Fault> {
        Consumer::renew(self, &own(tickets))
    }

    fn is_pressing(&self) -> bool {
        Consumer::is_pressing(self)
    }

    fn close(&self, unsettled: &[AnyTicket]) {
        Consumer::close(self, &own(unsettled))
    }
}

/// Each is a whole input, with its own header and compression. It is JSON unless a format is given.
#[derive(Default)]
pub struct Messages {
    pub bodies: Strings,
    /// If the user wants them: the field, and for each message a JSON object that its events get there.
    pub details: Option<(Path, Strings)>,
    /// For each message, if they come from several partitions that are each in order.
    pub parts: Vec<u16>,
    /// For each message, if it has the same place whenever it is read. The engine fills `end` in.
    pub provenance: Vec<crate::Provenance>,
    /// For each message, if peers have sent them.
    pub senders: Strings,
    /// A partition has not been heard from yet.
    pub holds_time: bool,
}

impl Messages {
    const FULL_BYTES: usize = 256 << 10;

    pub fn is_full(&self) -> bool {
        self.bodies.size() >= Self::FULL_BYTES
    }
}

/// The options of every source that reads a broker.
#[derive(Clone, Options)]
pub struct Consuming {
    /// Ends once there is nothing more to read. Messages are acknowledged when the run has succeeded.
    #[option(short = 'e')]
    pub exit: bool,
    /// A field in which each event gets what the broker says about its message.
    pub meta: Option<Path>,
}

impl Consuming {
    pub fn facts(&self) -> SourceFacts {
        SourceFacts { endless: !self.exit, may_trickle: false, replayable: false }
    }

    /// Adds a message. `details` is called only if the user wants them, and gives an object.
    pub fn add(&self, messages: &mut Messages, body: &[u8], details: impl FnOnce() -> serde_json::Value) {
        messages.bodies.push(body);
        if let Some(field) = &self.meta {
            let (_, all) = messages.details.get_or_insert_with(|| (field.clone(), Strings::default()));
            all.push(details().to_string().as_bytes());
        }
    }
}
