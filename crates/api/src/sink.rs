//! Sinks that take messages. The engine batches for them, and tries again.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::{Diagnostic, Env, Fault, Labels, Message, Options, Result, Size};

pub trait Sink: Send + Sync {
    fn limits(&self) -> Limits;

    fn framing(&self) -> Framing {
        Framing::Events
    }

    /// Implies the codec and format, as a file's name does.
    fn name(&self) -> &str {
        ""
    }

    /// Called before the run reads anything, with the media type of what it will send.
    fn open(&self, _media_type: &'static str) -> Result<()> {
        Ok(())
    }

    /// With [`Framing::Events`], works out what goes with an event's message, such as its key. Runs on every
    /// core, once for each event however often it is sent. The error is why the event is rejected.
    fn label<'a>(&'a self, _event: &Env<'a>, _labels: &mut Labels) -> Result<(), String> {
        Ok(())
    }

    /// How many bytes a message counts for in the [`Limits`].
    fn weigh(&self, message: &Message) -> usize {
        message.body.len()
    }

    /// How often a message may be refused with [`Fault::Failed`] before it is rejected.
    fn attempts(&self) -> u64 {
        1
    }

    /// Makes one attempt. Messages that are not listed as refused have been accepted.
    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault>;

    /// Asked after each attempt: what the user should know, though it did not fail.
    fn take_warning(&self) -> Option<Diagnostic> {
        None
    }

    /// Called after the last message, to let what is on its way arrive.
    fn finish(&self) -> Result<(), Fault> {
        Ok(())
    }
}

/// What a batch of events becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// A message for each event, with no header or line break.
    Events,
    /// One message that stands by itself, header and all. It is accepted or refused whole.
    Documents,
    /// One message that is the next part of a single document, which begins anew after [`Fault::Retry`].
    /// Only this framing also takes bytes that were never events.
    Stream,
}

/// When a batch is full.
#[derive(Clone, Copy)]
pub struct Limits {
    pub messages: usize,
    pub bytes: usize,
    /// How long its first event may wait. A batch also leaves when a source waits to be acknowledged.
    pub age: Duration,
    /// An event of more bytes is rejected. One that is only larger than a batch is sent alone.
    pub largest: usize,
}

/// The options of every sink whose batches the user may size.
#[derive(Options)]
pub struct Batching {
    /// The most events in a batch.
    batch_events: Option<NonZeroU64>,
    /// The most bytes in a batch, before compression, up to 64Mi. A larger event is sent alone.
    batch_bytes: Option<Size>,
    /// How long an event may wait for its batch to fill. It leaves sooner if a source waits to be acknowledged.
    batch_age: Option<Duration>,
}

impl Batching {
    pub fn over(&self, defaults: Limits) -> Result<Limits> {
        if self.batch_bytes.is_some_and(|size| size.0 > crate::MAX_RECORD as u64) {
            return Err(Diagnostic::error("`--batch-bytes` is above the limit of 64Mi"));
        }
        Ok(Limits {
            messages: self.batch_events.map_or(defaults.messages, |count| count.get() as usize),
            bytes: self.batch_bytes.map_or(defaults.bytes, |size| size.0 as usize),
            age: self.batch_age.unwrap_or(defaults.age),
            ..defaults
        })
    }
}

pub struct Refusal {
    pub index: usize,
    pub fault: Fault,
}

/// The option of every sink that makes a call for each event.
#[derive(Options)]
pub struct Jobs {
    /// How many events are handled at once, up to 256. Above 1, their order is not kept.
    #[option(default = "1")]
    jobs: NonZeroU64,
}

impl Jobs {
    pub fn count(&self) -> usize {
        self.jobs.get().min(256) as usize
    }

    pub fn limits(&self) -> Limits {
        let messages = if self.count() == 1 { 1 } else { 16 * self.count() };
        Limits { messages, bytes: 8 << 20, age: Duration::ZERO, largest: usize::MAX }
    }

    pub fn send_each(
        &self,
        messages: &[Message],
        send: impl Fn(&Message) -> Result<(), Fault> + Sync,
    ) -> Vec<Refusal> {
        let next = AtomicUsize::new(0);
        let work = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let taken = indexes.map_while(|index| Some((index, messages.get(index)?)));
            taken
                .filter_map(|(index, message)| Some(Refusal { index, fault: send(message).err()? }))
                .collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.count().min(messages.len())).map(|_| scope.spawn(work)).collect();
            let mut refusals = work();
            refusals.extend(others.into_iter().flat_map(|other| other.join().expect("no job panics")));
            refusals
        })
    }
}
