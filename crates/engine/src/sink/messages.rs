//! Gathering events into batches of messages. A large one is sent while the next fills.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use weir_api::{Printed, Refused, Rejection, Result, Sink, Target, Writer};

use super::courier::{Courier, Record, Round, Texts};
use crate::plan::{Action, SinkPlan};
use crate::run::Shared;

/// A smaller batch is not worth a thread.
const LARGE: usize = 128 << 10;

/// The batch that a sink is gathering, and the one before it if that is on its way.
#[derive(Default)]
pub struct Outbox {
    stage: usize,
    batch: Vec<Record>,
    texts: Texts,
    size: usize,
    begun: Option<Instant>,
    round: Round,
    /// It has the round meanwhile, so batches leave one by one and in order.
    away: Option<JoinHandle<(Round, Texts, Result<()>)>>,
    /// How many events were accepted, and which of earlier items were refused, since these were last taken.
    pub sent: usize,
    pub rejections: Vec<Rejection>,
}

/// An outbox at work.
pub struct Clerk<'c> {
    outbox: &'c mut Outbox,
    plan: &'c SinkPlan,
    sink: &'c dyn Sink,
    shared: &'c Shared,
    /// The current item's records that are refused, while it is the last of the texts.
    refused: Option<Refused>,
}

/// Lets the sink bind or load what it needs, so that a run that cannot use it fails before it reads.
pub fn open(sink: &dyn Sink, plan: &SinkPlan) -> Result<()> {
    let writer = plan.writer.as_deref().filter(|_| plan.codec.is_none());
    sink.open(writer.map_or("application/octet-stream", Writer::media_type))
}

impl Outbox {
    pub fn new(stage: usize) -> Self {
        Self { stage, ..Self::default() }
    }

    pub fn has_timer(&self) -> bool {
        self.begun.is_some() || self.away.is_some()
    }

    pub fn clerk<'c>(&'c mut self, plan: &'c SinkPlan, sink: &'c dyn Sink, shared: &'c Shared) -> Clerk<'c> {
        Clerk { outbox: self, plan, sink, shared, refused: None }
    }
}

impl Clerk<'_> {
    /// Sends every batch that becomes full. `printed` is replaced if some of it has to wait.
    pub fn add(mut self, printed: &mut Printed) -> Result<Refused> {
        let (limits, count) = (self.sink.limits(), printed.ends.len());
        if printed.bytes.len() < printed.bytes.capacity() / 2 {
            printed.bytes.shrink_to_fit();
            printed.ends.shrink_to_fit();
        }
        let room = printed.bytes.capacity();
        self.outbox.texts.0.push(Arc::new(std::mem::take(printed)));
        self.refused = Some(Refused::new());
        for index in 0..count {
            let record = |outbox: &Outbox| Record { text: outbox.texts.0.len() - 1, index, failures: 0 };
            let message = self.outbox.texts.message(record(self.outbox));
            let length = match message.map(|message| self.sink.weigh(&message)) {
                Ok(length) if length <= limits.largest => length,
                unfit => {
                    let too_long = |length| {
                        format!("the message has {length} bytes, and the limit is {}", limits.largest)
                    };
                    let reason = unfit.map_or_else(str::to_owned, too_long);
                    self.refused.get_or_insert_default().push((index, reason));
                    continue;
                }
            };
            if self.outbox.size + length > limits.bytes {
                self.send_full()?;
            }
            self.outbox.batch.push(record(self.outbox));
            self.outbox.size += length;
            self.outbox.begun.get_or_insert_with(Instant::now);
            if self.outbox.batch.len() >= limits.messages {
                self.send_full()?;
            }
        }
        if self.is_due() {
            self.flush()?;
        }
        let Outbox { batch, texts, .. } = self.outbox;
        let is_held = batch.last().is_some_and(|last| last.text + 1 == texts.0.len());
        let free = texts.0.pop_if(|_| !is_held).and_then(Arc::into_inner);
        *printed = free.unwrap_or_else(|| Printed { bytes: Vec::with_capacity(room), ..Printed::default() });
        Ok(self.refused.unwrap_or_default())
    }

    /// Sends bytes that were never events.
    pub fn add_raw(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.await_last()?;
        self.courier().add_raw(bytes)
    }

    pub fn is_due(&self) -> bool {
        self.outbox.begun.is_some_and(|begun| begun.elapsed() >= self.sink.limits().age)
    }

    /// Takes in the outcome of the batch that was on its way, if it has one by now.
    pub fn look(&mut self) -> Result<()> {
        if self.outbox.away.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_last()
        } else {
            Ok(())
        }
    }

    /// Returns when every record so far is accepted or refused for good.
    pub fn flush(&mut self) -> Result<()> {
        self.await_last()?;
        let (batch, texts) = self.take_batch();
        let outcome = self.courier().deliver(batch, &texts);
        self.settle(&texts, self.refused.is_some());
        outcome
    }

    pub fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.courier().finish()
    }

    /// A batch of the current item alone is waited for, so that a refusal keeps its place in the input.
    fn send_full(&mut self) -> Result<()> {
        if self.outbox.size < LARGE || self.outbox.texts.0.len() == 1 {
            return self.flush();
        }
        self.await_last()?;
        let ((batch, texts), mut round) = (self.take_batch(), std::mem::take(&mut self.outbox.round));
        let (shared, stage) =
            (self.shared.itself.upgrade().expect("the run is under way"), self.outbox.stage);
        let deliver = move || {
            let node = shared.plan.nodes().into_iter().find(|node| node.stage == stage);
            let Some(Action::Sink(plan)) = node.map(|node| &node.action) else {
                unreachable!("it is a sink")
            };
            let Target::Messages(sink) = &plan.target else { unreachable!("it takes messages") };
            let outcome =
                Courier { round: &mut round, plan, sink: &**sink, shared: &shared }.deliver(batch, &texts);
            (round, texts, outcome)
        };
        self.outbox.away = Some(crate::run::spawn(deliver)?);
        Ok(())
    }

    fn await_last(&mut self) -> Result<()> {
        let Some(away) = self.outbox.away.take() else { return Ok(()) };
        let (round, texts, outcome) = self
            .shared
            .sink(self.outbox.stage)
            .blocked(|| away.join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.outbox.round = round;
        self.settle(&texts, false);
        outcome
    }

    /// Only the current item's text stays.
    fn take_batch(&mut self) -> (Vec<Record>, Texts) {
        let current = self.outbox.texts.0.last().filter(|_| self.refused.is_some()).cloned();
        (self.outbox.size, self.outbox.begun) = (0, None);
        (
            std::mem::take(&mut self.outbox.batch),
            std::mem::replace(&mut self.outbox.texts, Texts(Vec::from_iter(current))),
        )
    }

    fn settle(&mut self, texts: &Texts, ends_in_current: bool) {
        self.outbox.sent += std::mem::take(&mut self.outbox.round.sent);
        for (record, reason) in self.outbox.round.refused.drain(..) {
            match &mut self.refused {
                Some(refused) if ends_in_current && record.text + 1 == texts.0.len() => {
                    refused.push((record.index, reason))
                }
                _ => {
                    let data = Some(texts.line(record).to_vec());
                    self.outbox.rejections.push(Rejection { origin: Default::default(), data, reason });
                }
            }
        }
    }

    fn courier(&mut self) -> Courier<'_> {
        Courier { round: &mut self.outbox.round, plan: self.plan, sink: self.sink, shared: self.shared }
    }
}
