//! Looking at events as they are published. There is no cursor, so topics keep nothing for it.

use std::path::Path;
use std::time::Duration;

use weir_api::{Context, Events, Fault, Registry, Start, TopicPattern};

use crate::{Decoders, Request, Subscription, broker};

pub struct Watcher {
    subscription: Box<dyn Subscription>,
    decoders: Decoders,
}

impl Watcher {
    /// It sees what is published from now on.
    pub fn new(state: &Path, pattern: TopicPattern, registry: &Registry) -> Result<Self, Fault> {
        let request = Request { pattern, subscriber: None, start: Start::End, is_finite: false };
        Self::of(broker::of(Some(state))?.subscribe(request, &|_| 0)?, registry)
    }

    pub fn of(subscription: Box<dyn Subscription>, registry: &Registry) -> Result<Self, Fault> {
        Ok(Self { subscription, decoders: Decoders::new(registry)? })
    }

    /// Shows the next events, if any come within `patience`.
    pub fn show(&mut self, patience: Duration, see: impl FnOnce(&Events)) -> Result<(), Fault> {
        if let Some(delivery) = self.subscription.next(patience)? {
            let mut stretch = self.decoders.batch(delivery.content);
            let (cx, mut events) = (Context::new(usize::MAX), Vec::new());
            stretch.events(&mut events, &cx);
            see(&events);
        }
        Ok(())
    }
}
