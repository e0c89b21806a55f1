//! Delivering a batch of messages, and trying again only what may be tried again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_api::{Diagnostic, Document, Fault, Framing, Message, Printed, Refusal, Result, Sink};

use crate::backoff::{Backoff, check_is_running};
use crate::plan::SinkPlan;
use crate::run::Shared;

/// How long a sink waits for its peer before the user is told.
const PATIENCE: Duration = Duration::from_secs(2);

/// What items have printed. A batch may outlast the items that its records came in.
#[derive(Default, Clone)]
pub struct Texts(pub Vec<Arc<Printed>>);

#[derive(Clone, Copy)]
pub struct Record {
    /// Which of the texts it is in.
    pub text: usize,
    pub index: usize,
    /// How often the peer has failed at it.
    pub failures: u64,
}

impl Texts {
    pub fn line(&self, record: Record) -> &[u8] {
        let text = &self.0[record.text];
        let line = &text.bytes[text.extent(record.index..record.index + 1)];
        line.strip_suffix(b"\n").unwrap_or(line)
    }

    pub fn message(&self, record: Record) -> Result<Message<'_>, &str> {
        self.0[record.text].labels.message(record.index, self.line(record))
    }
}

/// What lasts from one batch to the next.
#[derive(Default)]
pub struct Round {
    /// The document of a [`Framing::Stream`].
    document: Option<Box<dyn Document>>,
    /// Why nothing more is tried.
    given_up: Option<Diagnostic>,
    /// How many records were accepted, and which were refused, since these were last taken.
    pub sent: usize,
    pub refused: Vec<(Record, String)>,
}

pub struct Courier<'c> {
    pub round: &'c mut Round,
    pub plan: &'c SinkPlan,
    pub sink: &'c dyn Sink,
    pub shared: &'c Shared,
}

impl Courier<'_> {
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

    pub fn finish(&mut self) -> Result<()> {
        if self.round.given_up.is_some() {
            return Ok(());
        }
        if let Some(mut document) = self.round.document.take() {
            let mut last = Vec::new();
            document.finish(&mut last)?;
            self.add_raw(&last)?;
        }
        self.patiently(|| self.sink.finish()).map_err(Fault::into_error)
    }

    /// What a run holds when it has to stop becomes dead letters, if its source has no other copy.
    pub fn deliver(&mut self, mut batch: Vec<Record>, texts: &Texts) -> Result<()> {
        let outcome = match self.round.given_up.clone() {
            Some(error) => Err(error),
            None => self.keep_trying(&mut batch, texts),
        };
        match outcome {
            Err(error) if self.shared.stopping.get().is_some() && !self.shared.plan.is_sent_again() => {
                self.round
                    .refused
                    .extend(batch.into_iter().map(|record| (record, error.message().to_owned())));
                self.round.given_up = Some(error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Leaves in `batch` what is neither accepted nor refused.
    fn keep_trying(&mut self, batch: &mut Vec<Record>, texts: &Texts) -> Result<()> {
        let mut backoff = Backoff::default();
        while !batch.is_empty() {
            let refusals = match self.send(batch, texts) {
                Ok(refusals) => refusals,
                Err(Fault::Retry { cause, after }) => {
                    self.round.document = None;
                    backoff.wait(&cause, after, self.shared)?;
                    continue;
                }
                // One bad message must not take the others with it.
                Err(Fault::Reject(_)) if batch.len() > 1 => {
                    let second = batch.split_off(batch.len() / 2);
                    return [std::mem::take(batch), second]
                        .into_iter()
                        .try_for_each(|half| self.deliver(half, texts));
                }
                Err(fault @ Fault::Reject(_)) => vec![Refusal { index: 0, fault }],
                Err(fault) => return Err(fault.into_error()),
            };
            self.round.sent += batch.len() - refusals.len();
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
                        self.round.refused.push((batch[index], reason))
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

    /// The refusals are of the batch's records, whatever the framing.
    fn send(&mut self, batch: &[Record], texts: &Texts) -> Result<Vec<Refusal>, Fault> {
        if self.sink.framing() == Framing::Events {
            let messages = batch.iter().flat_map(|&record| texts.message(record));
            return self.attempt(&messages.collect::<Vec<_>>());
        }
        let (body, refusals) = self.compose(batch, texts)?;
        if !body.is_empty() && (refusals.len() < batch.len() || self.sink.framing() == Framing::Stream) {
            self.attempt(&[Message::new(&self.compress(body)?)])?;
        }
        Ok(refusals)
    }

    /// Puts a batch into a document, which may refuse some of it.
    fn compose(&mut self, batch: &[Record], texts: &Texts) -> Result<(Vec<u8>, Vec<Refusal>)> {
        let writer = self.plan.writer.as_ref().expect("only events are batched");
        let mut document = self.round.document.take().map_or_else(|| writer.document(&[]), Ok)?;
        let (mut body, mut refusals, mut done) = (
            Vec::with_capacity(batch.iter().map(|&record| texts.line(record).len() + 1).sum()),
            Vec::new(),
            0,
        );
        for run in batch.chunk_by(|one, next| one.text == next.text && one.index + 1 == next.index) {
            let first = run[0].index;
            let refused = document.add(&texts.0[run[0].text], first..first + run.len(), &mut body)?;
            let refusal =
                |(index, reason)| Refusal { index: done + index - first, fault: Fault::Reject(reason) };
            refusals.extend(refused.into_iter().map(refusal));
            done += run.len();
        }
        if self.sink.framing() == Framing::Stream {
            self.round.document.insert(document).flush(&mut body)?;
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
            self.sink.take_warning().into_iter().for_each(|warning| self.shared.warn(warning));
            let Err(Fault::Waiting(cause)) = outcome else { return outcome };
            check_is_running(&cause, self.shared)?;
            if untold.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                self.shared.warn(Diagnostic::warning(format!("{cause}; waiting")));
            }
        }
    }
}
