//! What keeps topics. It sees lines, one for each event, and positions that only grow within a topic.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use weir_api::{Ack, Diagnostic, Fault, Identity, Result, Sleeper, Start, TopicPattern};

use crate::Disk;

pub trait Broker {
    /// Makes the topic if need be. [`Fault::Reject`] says that there cannot be one of this name.
    fn publisher(&self, topic: &str, retention: Retention) -> Result<Box<dyn Publisher>, Fault>;

    /// `cursor` gives the stored position in a topic, or zero.
    fn subscribe<'s>(
        &self,
        request: Request,
        cursor: &'s dyn Fn(&str) -> u64,
    ) -> Result<Box<dyn Subscription + 's>, Fault>;
}

/// The broker of a run that has this state folder.
pub fn of(state: Option<&Path>) -> Result<Box<dyn Broker>> {
    Ok(Box::new(Disk::open(state.ok_or_else(|| Diagnostic::error("topics need a state folder"))?)?))
}

#[derive(Clone, Copy)]
pub struct Retention {
    pub size: u64,
    pub age: Duration,
    pub drops_unread: bool,
}

pub trait Publisher: Send {
    /// Takes whole lines off the front, all of them unless it fails. [`Fault::Waiting`] says that it has
    /// waited a moment for room.
    fn append(&mut self, lines: &mut &[u8]) -> Result<(), Fault>;

    /// From now on it does not wait for subscribers to make room, and takes the topic past its size.
    fn overflow(&mut self);

    /// Makes what is appended survive a crash. It holds no handle afterwards.
    fn sync(&mut self) -> Result<(), Fault>;

    /// What the user has not been told yet.
    fn warnings(&mut self) -> Vec<Diagnostic>;
}

pub struct Request {
    pub pattern: TopicPattern,
    /// Topics keep what this subscriber has not had delivered. With none, they keep nothing for it.
    pub subscriber: Option<Identity>,
    pub start: Start,
    /// It ends after what the topics hold now.
    pub is_finite: bool,
}

pub trait Subscription {
    /// `None` if nothing came within `patience`. [`Fault::Closed`] ends a finite subscription.
    fn next(&mut self, patience: Duration) -> Result<Option<Delivery>, Fault>;

    /// Waking it ends the wait of this and every later call. `None` if calls never wait.
    fn sleeper(&self) -> Option<Weak<dyn Sleeper>>;
}

pub struct Delivery {
    pub topic: Arc<str>,
    pub content: Content,
    /// Where to go on after it.
    pub position: u64,
    /// Lets the topic delete it. It is settled only once `position` is stored.
    pub ack: Ack,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Content {
    Lines(Vec<u8>),
    /// Events that cannot be read, and what is left of them.
    Lost {
        reason: String,
        bytes: Vec<u8>,
    },
}
