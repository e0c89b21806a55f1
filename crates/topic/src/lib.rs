//! Durable topics between pipelines. `docs/topics.md` has their promises and their stored format.
//!
//! `publish` and `subscribe` turn events into `lines` and back. A [`Broker`] keeps the lines, and [`Disk`] is
//! the one that does so in the state folder.

mod broker;
mod disk;
mod lines;
mod publish;
mod subscribe;
mod watch;

pub use broker::{Broker, Content, Delivery, Publisher, Request, Retention, Subscription};
pub use disk::{Disk, SubscriberStatus, TopicStatus};
pub use lines::{Printer, refusal};
pub use subscribe::Decoders;
pub use watch::Watcher;
use weir_api::OperatorDef;

pub fn operators() -> Vec<OperatorDef> {
    vec![publish::definition(), subscribe::definition()]
}
