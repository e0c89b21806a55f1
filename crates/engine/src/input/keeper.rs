//! The thread that answers a broker: it acknowledges what is safe, and keeps the rest from being sent again.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use weir_api::{Ack, AnyConsumer, AnyTicket, Diagnostic, Fault, Outcome, Result};

use crate::backoff::retry_delay;
use crate::run::Shared;

/// How often acknowledging is tried once the connection gives no more messages.
const LAST_ATTEMPTS: u32 = 3;
/// How long the end of a run waits for a broker.
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it says that no more will be received.
pub struct Keeper(Sender<News>);

enum News {
    Held(AnyTicket),
    /// Of the oldest ticket that is not yet delivered. The ledger delivers in order, and none after a gap.
    Delivered,
    Dropped,
    Received,
    RunIsOver,
}

/// How the run waits for a keeper.
pub struct Farewell {
    news: Sender<News>,
    gone: Receiver<()>,
}

impl Keeper {
    pub fn start(consumer: Arc<dyn AnyConsumer>, shared: &Arc<Shared>) -> Result<Self> {
        let ((news, heard), (alive, gone)) = (mpsc::channel(), mpsc::channel());
        let desk = Desk { consumer, shared: shared.clone(), tickets: Vec::new(), delivered: 0, dropped: 0 };
        std::thread::Builder::new()
            .spawn(move || (desk.work(&heard), drop(alive)))
            .map_err(|error| Diagnostic::from(error).about("cannot start a thread"))?;
        let mut keepers = shared.keepers.lock();
        keepers.retain(|keeper| keeper.gone.try_recv() == Err(mpsc::TryRecvError::Empty));
        keepers.push(Farewell { news: news.clone(), gone });
        Ok(Self(news))
    }

    pub fn hold(&self, ticket: AnyTicket) -> Ack {
        let news = self.0.clone();
        _ = news.send(News::Held(ticket));
        Ack::new(move |outcome| {
            _ = news.send(if outcome == Outcome::Delivered { News::Delivered } else { News::Dropped })
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        _ = self.0.send(News::Received);
    }
}

impl Farewell {
    /// Returns when the broker has heard of all that is delivered.
    pub fn wait(self) {
        _ = self.news.send(News::RunIsOver);
        _ = self.gone.recv_timeout(PATIENCE);
    }
}

struct Desk {
    consumer: Arc<dyn AnyConsumer>,
    shared: Arc<Shared>,
    /// Oldest first.
    tickets: Vec<AnyTicket>,
    /// How many of the first are delivered, and how many others never will be.
    delivered: usize,
    dropped: usize,
}

impl Desk {
    fn work(mut self, heard: &Receiver<News>) {
        let (mut is_receiving, mut is_over, mut failures) = (true, false, 0);
        let (mut renew_at, mut retry_at) = (None, None::<Instant>);
        loop {
            let first = match renew_at.into_iter().chain(retry_at).min() {
                Some(due) => heard.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => heard.recv().map_err(RecvTimeoutError::from),
            };
            for news in first.into_iter().chain(heard.try_iter()) {
                match news {
                    News::Held(ticket) => self.tickets.push(ticket),
                    News::Delivered => self.delivered += 1,
                    News::Dropped => self.dropped += 1,
                    News::Received => is_receiving = false,
                    News::RunIsOver => (is_receiving, is_over) = (false, true),
                }
            }
            if self.delivered > 0 && retry_at.is_none_or(|due| due <= Instant::now()) {
                failures = if self.acknowledge(failures, is_receiving) { 0 } else { failures + 1 };
                retry_at =
                    (failures > 0).then(|| Instant::now() + retry_delay(&self.shared.settings, failures));
            }
            if !is_receiving && self.delivered == 0 && (is_over || self.dropped == self.tickets.len()) {
                return self.consumer.close(&self.tickets);
            }
            if renew_at.take_if(|due| self.tickets.is_empty() || *due <= Instant::now()).is_some() {
                self.renew();
            }
            let renewal = self.consumer.renewal().filter(|_| !self.tickets.is_empty());
            renew_at = renew_at.or(renewal.map(|renewal| Instant::now() + renewal));
        }
    }

    /// Returns whether the delivered tickets are done with.
    fn acknowledge(&mut self, failures: u32, is_receiving: bool) -> bool {
        match self.consumer.acknowledge(&self.tickets[..self.delivered]) {
            Ok(()) => {}
            Err(Fault::Retry { cause, .. }) if is_receiving || failures + 1 < LAST_ATTEMPTS => {
                if failures.is_multiple_of(16) {
                    self.warn(format!("cannot acknowledge messages: {cause}; trying again"));
                }
                return false;
            }
            Err(Fault::Fatal(error)) if is_receiving => {
                self.shared.finish(0, Err(error.about("cannot acknowledge messages")))
            }
            Err(fault) => self.warn(format!("cannot acknowledge messages: {fault}; they will come again")),
        }
        self.tickets.drain(..std::mem::take(&mut self.delivered));
        true
    }

    fn renew(&self) {
        if !self.tickets.is_empty()
            && let Err(fault) = self.consumer.renew(&self.tickets)
        {
            self.warn(format!("cannot keep hold of messages: {fault}; they may come again"));
        }
    }

    fn warn(&self, message: String) {
        self.shared.warn(Diagnostic::warning(message));
    }
}
