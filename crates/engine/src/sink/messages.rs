//! Sending each event as a message: batching, and trying again only what may be tried again.

use weir_api::{Diagnostic, Fault, Printed, Refusal, Refused, Sink};

use super::Halt;
use crate::backoff::Backoff;
use crate::run::Shared;

/// Returns when every record is accepted or refused for good.
pub fn send(sink: &dyn Sink, printed: &Printed, shared: &Shared) -> Result<Refused, Halt> {
    let message = |record: usize| {
        let line = &printed.bytes[printed.extent(record..record + 1)];
        line.strip_suffix(b"\n").unwrap_or(line)
    };
    let (limits, mut refused) = (sink.limits(), Refused::new());
    let (mut batch, mut size) = (Vec::new(), 0);
    for record in 0..printed.ends.len() {
        let length = message(record).len();
        if length > limits.bytes {
            refused
                .push((record, format!("the message has {length} bytes, and the limit is {}", limits.bytes)));
            continue;
        }
        if batch.len() == limits.messages || size + length > limits.bytes {
            deliver(sink, std::mem::take(&mut batch), &message, &mut refused, shared)?;
            size = 0;
        }
        batch.push(record);
        size += length;
    }
    deliver(sink, batch, &message, &mut refused, shared).map(|()| refused)
}

fn deliver<'m>(
    sink: &dyn Sink,
    mut batch: Vec<usize>,
    message: &dyn Fn(usize) -> &'m [u8],
    refused: &mut Refused,
    shared: &Shared,
) -> Result<(), Halt> {
    let mut backoff = Backoff::default();
    while !batch.is_empty() {
        let refusals = match sink.send(&batch.iter().map(|&record| message(record)).collect::<Vec<_>>()) {
            Ok(refusals) => refusals,
            Err(Fault::Retry { cause, after }) => {
                backoff.wait(&cause, after, shared)?;
                continue;
            }
            // One bad message must not take the others with it.
            Err(Fault::Reject(_)) if batch.len() > 1 => {
                let second = batch.split_off(batch.len() / 2);
                return [batch, second]
                    .into_iter()
                    .try_for_each(|half| deliver(sink, half, message, refused, shared));
            }
            Err(fault) => vec![Refusal { index: 0, fault }],
        };
        let (mut again, mut wait) = (Vec::new(), None);
        for Refusal { index, fault } in refusals {
            match fault {
                Fault::Retry { cause, after } => {
                    again.push(batch[index]);
                    wait = wait.max(Some((after, cause)));
                }
                Fault::Reject(reason) => refused.push((batch[index], reason)),
                Fault::Fatal(error) => return Err(error.into()),
                Fault::Closed => return Err(Diagnostic::error("the sink was closed").into()),
            }
        }
        wait.map_or(Ok(()), |(after, cause)| backoff.wait(&cause, after, shared))?;
        again.sort_unstable();
        batch = again;
    }
    Ok(())
}
