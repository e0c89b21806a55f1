//! Sending events as messages: batching, and trying again only what may be tried again.

use std::time::{Duration, Instant};

use weir_api::{
    Diagnostic, Document, Fault, Framing, Message, Printed, Refusal, Refused, Rejection, Result, Sink, Writer,
};

use crate::backoff::{Backoff, check_is_running};
use crate::plan::SinkPlan;
use crate::run::Shared;

/// How long a sink waits for its peer before the user is told.
const PATIENCE: Duration = Duration::from_secs(2);

/// The batch that a sink is gathering. It may outlast the items that its records came in.
#[derive(Default)]
pub struct Outbox {
    batch: Vec<Record>,
    size: usize,
    begun: Option<Instant>,
    /// What earlier items printed of the batch.
    held: Vec<Printed>,
    /// The document of a [`Framing::Stream`].
    document: Option<Box<dyn Document>>,
    /// Why nothing more is tried.
    given_up: Option<Diagnostic>,
    /// How many events were accepted, and which held ones were refused, since these were last taken.
    pub sent: usize,
    pub rejections: Vec<Rejection>,
}

impl Outbox {
    pub fn has_timer(&self) -> bool {
        self.begun.is_some()
    }
}

#[derive(Clone, Copy)]
struct Record {
    /// Which of the held texts it is in. One past the last stands for the current item's.
    text: usize,
    index: usize,
    /// How often the peer has failed at it.
    failures: u64,
}

/// An outbox at work.
pub struct Courier<'c> {
    outbox: &'c mut Outbox,
    plan: &'c SinkPlan,
    sink: &'c dyn Sink,
    shared: &'c Shared,
    /// The current item's records that are refused.
    refused: Refused,
}

/// Lets the sink bind or load what it needs, so that a run that cannot use it fails before it reads.
pub fn open(sink: &dyn Sink, plan: &SinkPlan) -> Result<()> {
    let writer = plan.writer.as_deref().filter(|_| plan.codec.is_none());
    sink.open(writer.map_or("application/octet-stream", Writer::media_type))
}

impl Outbox {
    pub fn courier<'c>(
        &'c mut self,
        plan: &'c SinkPlan,
        sink: &'c dyn Sink,
        shared: &'c Shared,
    ) -> Courier<'c> {
        Courier { outbox: self, plan, sink, shared, refused: Refused::new() }
    }

    fn text<'t>(&'t self, record: Record, current: &'t Printed) -> &'t Printed {
        self.held.get(record.text).unwrap_or(current)
    }

    fn line<'t>(&'t self, record: Record, current: &'t Printed) -> &'t [u8] {
        let text = self.text(record, current);
        let line = &text.bytes[text.extent(record.index..record.index + 1)];
        line.strip_suffix(b"\n").unwrap_or(line)
    }

    fn message<'t>(&'t self, record: Record, current: &'t Printed) -> Result<Message<'t>, &'t str> {
        self.text(record, current).labels.message(record.index, self.line(record, current))
    }
}

impl Courier<'_> {
    /// Sends every batch that becomes full. `printed` is taken if some of it has to wait.
    pub fn add(mut self, printed: &mut Printed) -> Result<Refused> {
        let limits = self.sink.limits();
        for index in 0..printed.ends.len() {
            let length = match self.outbox.message(Record { text: usize::MAX, index, failures: 0 }, printed) {
                Ok(message) => self.sink.weigh(&message),
                Err(reason) => {
                    self.refused.push((index, reason.to_owned()));
                    continue;
                }
            };
            if length > limits.largest {
                let reason = format!("the message has {length} bytes, and the limit is {}", limits.largest);
                self.refused.push((index, reason));
                continue;
            }
            if self.outbox.size + length > limits.bytes {
                self.dispatch(printed)?;
            }
            self.outbox.batch.push(Record { text: self.outbox.held.len(), index, failures: 0 });
            self.outbox.size += length;
            self.outbox.begun.get_or_insert_with(Instant::now);
            if self.outbox.batch.len() >= limits.messages {
                self.dispatch(printed)?;
            }
        }
        if self.is_due() {
            self.dispatch(printed)?;
        } else if self.outbox.batch.last().is_some_and(|last| last.text == self.outbox.held.len()) {
            printed.bytes.shrink_to_fit();
            printed.ends.shrink_to_fit();
            self.outbox.held.push(std::mem::take(printed));
        }
        Ok(self.refused)
    }

    /// Sends bytes that were never events.
    pub fn add_raw(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let (bytes, mut backoff) = (self.compress(bytes.to_vec())?, Backoff::default());
        loop {
            match self.attempt(&[Message::new(&bytes)]) {
                Ok(_) => return Ok(()),
                Err(Fault::Retry { cause, after }) => backoff.wait(&cause, after, self.shared)?,
                Err(fault) => return Err(fault.into_error()),
            }
        }
    }

    pub fn is_due(&self) -> bool {
        self.outbox.begun.is_some_and(|begun| begun.elapsed() >= self.sink.limits().age)
    }

    /// Returns when every record so far is accepted or refused for good.
    pub fn flush(&mut self) -> Result<()> {
        self.dispatch(&Printed::default())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.flush()?;
        if self.outbox.given_up.is_some() {
            return Ok(());
        }
        if let Some(mut document) = self.outbox.document.take() {
            let mut last = Vec::new();
            document.finish(&mut last)?;
            self.add_raw(&last)?;
        }
        self.patiently(|| self.sink.finish()).map_err(Fault::into_error)
    }

    fn dispatch(&mut self, current: &Printed) -> Result<()> {
        let batch = std::mem::take(&mut self.outbox.batch);
        self.deliver(batch, current)?;
        self.outbox.held.clear();
        (self.outbox.size, self.outbox.begun) = (0, None);
        Ok(())
    }

    /// What a run holds when it has to stop becomes dead letters, if its source has no other copy.
    fn deliver(&mut self, mut batch: Vec<Record>, current: &Printed) -> Result<()> {
        let outcome = match self.outbox.given_up.clone() {
            Some(error) => Err(error),
            None => self.keep_trying(&mut batch, current),
        };
        match outcome {
            Err(error) if self.shared.stopping.get().is_some() && !self.shared.plan.is_sent_again() => {
                batch.into_iter().for_each(|record| self.refuse(record, error.message().to_owned(), current));
                self.outbox.given_up = Some(error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Leaves in `batch` what is neither accepted nor refused.
    fn keep_trying(&mut self, batch: &mut Vec<Record>, current: &Printed) -> Result<()> {
        let mut backoff = Backoff::default();
        while !batch.is_empty() {
            let refusals = match self.send(batch, current) {
                Ok(refusals) => refusals,
                Err(Fault::Retry { cause, after }) => {
                    self.outbox.document = None;
                    backoff.wait(&cause, after, self.shared)?;
                    continue;
                }
                // One bad message must not take the others with it.
                Err(Fault::Reject(_)) if batch.len() > 1 => {
                    let second = batch.split_off(batch.len() / 2);
                    return [std::mem::take(batch), second]
                        .into_iter()
                        .try_for_each(|half| self.deliver(half, current));
                }
                Err(fault @ Fault::Reject(_)) => vec![Refusal { index: 0, fault }],
                Err(fault) => return Err(fault.into_error()),
            };
            self.outbox.sent += batch.len() - refusals.len();
            let is_counted = refusals.iter().any(|refusal| matches!(refusal.fault, Fault::Failed(_)));
            let (mut again, mut wait) = (Vec::new(), None);
            for Refusal { index, fault } in refusals {
                match fault {
                    Fault::Failed(cause) if batch[index].failures + 1 < self.sink.attempts() => {
                        batch[index].failures += 1;
                        again.push(index);
                        wait = wait.max(Some((None, cause)));
                    }
                    Fault::Retry { cause, after } => {
                        again.push(index);
                        wait = wait.max(Some((after, cause)));
                    }
                    Fault::Failed(reason) | Fault::Reject(reason) => {
                        self.refuse(batch[index], reason, current)
                    }
                    fault => return Err(fault.into_error()),
                }
            }
            if again.len() < batch.len() || is_counted {
                backoff.forgive();
            }
            again.sort_unstable();
            *batch = again.into_iter().map(|index| batch[index]).collect();
            wait.map_or(Ok(()), |(after, cause)| backoff.wait(&cause, after, self.shared))?;
        }
        Ok(())
    }

    fn refuse(&mut self, record: Record, reason: String, current: &Printed) {
        if record.text == self.outbox.held.len() {
            self.refused.push((record.index, reason));
        } else {
            let data = Some(self.outbox.line(record, current).to_vec());
            self.outbox.rejections.push(Rejection { origin: Default::default(), data, reason });
        }
    }

    /// The refusals are of the batch's records, whatever the framing.
    fn send(&mut self, batch: &[Record], current: &Printed) -> Result<Vec<Refusal>, Fault> {
        if self.sink.framing() == Framing::Events {
            let messages = batch.iter().flat_map(|&record| self.outbox.message(record, current));
            return self.attempt(&messages.collect::<Vec<_>>());
        }
        let (body, refusals) = self.compose(batch, current)?;
        if !body.is_empty() && (refusals.len() < batch.len() || self.sink.framing() == Framing::Stream) {
            self.attempt(&[Message::new(&self.compress(body)?)])?;
        }
        Ok(refusals)
    }

    /// Puts a batch into a document, which may refuse some of it.
    fn compose(&mut self, batch: &[Record], current: &Printed) -> Result<(Vec<u8>, Vec<Refusal>)> {
        let writer = self.plan.writer.as_ref().expect("only events are batched");
        let mut document = self.outbox.document.take().map_or_else(|| writer.document(&[]), Ok)?;
        let (mut body, mut refusals, mut done) =
            (Vec::with_capacity(self.outbox.size + batch.len()), Vec::new(), 0);
        for run in batch.chunk_by(|one, next| one.text == next.text && one.index + 1 == next.index) {
            let first = run[0].index;
            let refused =
                document.add(self.outbox.text(run[0], current), first..first + run.len(), &mut body)?;
            let refusal =
                |(index, reason)| Refusal { index: done + index - first, fault: Fault::Reject(reason) };
            refusals.extend(refused.into_iter().map(refusal));
            done += run.len();
        }
        if self.sink.framing() == Framing::Stream {
            self.outbox.document.insert(document).flush(&mut body)?;
        } else {
            document.finish(&mut body)?;
        }
        Ok((body, refusals))
    }

    fn compress(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        match self.plan.codec {
            Some((codec, level)) => Ok(codec.compress(&body, level)?),
            None => Ok(body),
        }
    }

    fn attempt(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        self.patiently(|| self.sink.send(messages))
    }

    /// One attempt, for however long the sink has to wait for its peer.
    fn patiently<T>(&self, call: impl Fn() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut untold = Some(Instant::now());
        loop {
            let outcome = call();
            let Err(Fault::Waiting(cause)) = outcome else { return outcome };
            check_is_running(&cause, self.shared)?;
            if untold.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                self.shared.warn(Diagnostic::warning(format!("{cause}; waiting")));
            }
        }
    }
}
