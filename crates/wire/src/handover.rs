//! Messages whose senders wait for an answer. The source's own thread hands them to the engine, a group at a time.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use weir_api::{Ack, Fault, Inlet, Outcome, Receipt, Sleeper, Supervisor};

/// For how long messages are gathered behind a group that is slow to become safe.
const GATHERING: Duration = Duration::from_millis(20);

/// What became of a message. If nothing comes, it is to be sent again.
pub type Reply = oneshot::Receiver<Result<Receipt, Fault>>;

type Body = Box<dyn FnOnce() -> Result<Vec<u8>, Fault> + Send>;

struct Post {
    peer: Arc<str>,
    body: Body,
    reply: oneshot::Sender<Result<Receipt, Fault>>,
}

/// `None` only wakes the thread that takes from it.
pub struct Queue(mpsc::Sender<Option<Post>>);

pub struct Posts(mpsc::Receiver<Option<Post>>);

impl Sleeper for Queue {
    fn wake(&self) {
        _ = self.0.send(None);
    }
}

impl Queue {
    pub fn new(run: &dyn Supervisor) -> (Arc<Self>, Posts) {
        let (queue, posts) = mpsc::channel();
        let queue = Arc::new(Self(queue));
        run.wake_at_stop(Arc::<Self>::downgrade(&queue));
        (queue, Posts(posts))
    }

    /// `body` is called when the message has its turn.
    pub fn post(
        &self,
        peer: Arc<str>,
        body: impl FnOnce() -> Result<Vec<u8>, Fault> + Send + 'static,
    ) -> Reply {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Some(Post { peer, body: Box::new(body), reply }));
        replied
    }
}

impl Posts {
    /// Goes on until the run stops. Messages that come while one group is being synced make up the next, and so
    /// share one sync. `limit` is as for [`Inlet::submit`].
    pub fn hand_over(self, inlet: &dyn Inlet, limit: u64) -> Result<(), Fault> {
        let run = inlet.supervisor();
        loop {
            let is_last = run.is_stopping();
            let first = if is_last { None } else { self.0.recv().ok() };
            let mut waiting = Vec::new();
            for Post { peer, body, reply } in
                first.into_iter().chain(self.0.try_iter()).flatten().collect::<Vec<_>>()
            {
                // A client that has given up will send it again.
                if reply.is_closed() {
                    continue;
                }
                match body().and_then(|body| inlet.submit(&peer, body, limit)) {
                    Ok(receipt) => waiting.push((reply, receipt)),
                    Err(Fault::Closed) => return Ok(()),
                    Err(fault) => _ = reply.send(Err(fault)),
                }
            }
            if !waiting.is_empty() {
                let (settle, settled) = mpsc::channel::<()>();
                inlet.confirm(Ack::new(move |outcome| {
                    drop(settle);
                    for (reply, receipt) in waiting.into_iter().filter(|_| outcome == Outcome::Delivered) {
                        _ = reply.send(Ok(receipt.lock().clone()));
                    }
                }))?;
                _ = settled.recv_timeout(GATHERING);
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
