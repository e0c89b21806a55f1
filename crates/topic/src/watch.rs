//! Looking at events as they are published. There is no cursor, so topics keep nothing for it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use weir_api::{Batch, Context, Events, Fault, Reader, Registry, Start, TopicPattern};

use crate::subscribe::{Spare, Stretch, json_reader};
use crate::{Request, Subscription, broker};

pub struct Watcher {
    subscription: Box<dyn Subscription>,
    json: Arc<dyn Reader>,
    spare: Spare,
}

impl Watcher {
    /// It sees what is published from now on.
    pub fn new(state: &Path, pattern: TopicPattern, registry: &Registry) -> Result<Self, Fault> {
        let request = Request { pattern, subscriber: None, start: Start::End, is_finite: false };
        let subscription = broker::of(Some(state))?.subscribe(request, &|_| 0)?;
        Ok(Self { subscription, json: json_reader(registry)?, spare: Spare::default() })
    }

    /// Shows the next events, if any come within `patience`.
    pub fn show(&mut self, patience: Duration, see: impl FnOnce(&Events)) -> Result<(), Fault> {
        if let Some(delivery) = self.subscription.next(patience)? {
            let mut stretch = Stretch::new(delivery.content, &self.json, &self.spare);
            let (cx, mut events) = (Context::new(usize::MAX), Vec::new());
            stretch.events(&mut events, &cx);
            see(&events);
        }
        Ok(())
    }
}
