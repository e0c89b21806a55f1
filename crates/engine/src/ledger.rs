//! The last gate. Here each item is counted, its rejects are stored, and its source is answered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use weir_api::{Ack, Diagnostic, Rejection, Result, Span, Supply, Warning};

use crate::Checkpoint;
use crate::backoff::Backoff;
use crate::counts::Tally;
use crate::flow::{Moment, Outcome};
use crate::follow::Changes;
use crate::input::{Farewell, Lane, Text};
use crate::probe::Pace;
use crate::rejects::{DeadLetters, Letter};
use crate::run::Shared;

pub struct Entry<'e> {
    pub outcome: Outcome,
    pub moment: Moment,
    pub lane: Option<(Arc<Lane>, Supply)>,
    /// The records of the lane that the item held, where in the lane they start, and their line breaks.
    pub bytes: &'e [u8],
    pub text: &'e Text<'e>,
    pub offset: u64,
    pub lines: u64,
    pub acks: Vec<Ack>,
    pub changes: Changes,
    /// The lane of a batch, and the position after it.
    pub place: Option<(String, u64)>,
    pub parcel: Option<&'e crate::input::Parcel>,
}

pub struct Ledger {
    pub tallies: Vec<Tally>,
    /// Each warning, and how many of its cases the user has been told of.
    warnings: Vec<(Warning, u64)>,
    pub letters: DeadLetters,
    /// These wait for the next barrier, or for the end of the run.
    owed: Owed,
    positions: std::collections::BTreeMap<String, u64>,
    has_news: bool,
    /// Each is settled once the sinks have let go of what came before it. The second takes in all later ones.
    waiting: VecDeque<Barrier>,
}

struct Barrier {
    passed: Instant,
    checkpoint: Checkpoint,
    owed: Owed,
}

/// What sources are told, and what is stored for them, once their events are safe.
#[derive(Default)]
struct Owed {
    acks: Vec<Ack>,
    changes: Changes,
}

impl Owed {
    fn add(&mut self, later: Self) {
        self.acks.extend(later.acks);
        self.changes.extend(later.changes);
    }
}

impl Ledger {
    pub fn new(stages: usize, letters: DeadLetters, restored: Option<&Checkpoint>) -> Self {
        let positions = restored.map(|checkpoint| checkpoint.positions.clone()).unwrap_or_default();
        Self {
            tallies: vec![Tally::default(); stages],
            warnings: Vec::new(),
            letters,
            owed: Owed::default(),
            positions,
            has_news: false,
            waiting: VecDeque::new(),
        }
    }

    pub fn record(&mut self, mut entry: Entry, shared: &Shared, segment: usize) {
        let outcome = &entry.outcome;
        let is_over =
            !outcome.is_wanted || ((outcome.stopped || entry.moment == Moment::End) && !outcome.unfinished);
        if shared.settings.probe.is_some() {
            // Only a tick shows which timers an item has started.
            let is_tick = matches!(entry.moment, Moment::Tick(_) | Moment::Barrier(_));
            *shared.segments[segment].pace.lock() = if is_tick { outcome.pace } else { Pace::Steady };
        }
        match self.settle(&mut entry, shared) {
            Err(error) => shared.finish(segment, Err(error)),
            Ok(()) if is_over => shared.finish(segment, Ok(())),
            Ok(()) => {}
        }
    }

    fn settle(&mut self, entry: &mut Entry, shared: &Shared) -> Result<()> {
        entry.outcome.tallies.iter().for_each(|&(stage, tally)| self.tallies[stage] += tally);
        for mut warning in entry.outcome.warnings.drain(..) {
            match self
                .warnings
                .iter_mut()
                .find(|(known, _)| known.span == warning.span && known.topic == warning.topic)
            {
                Some((known, _)) => known.count += warning.count,
                None => {
                    if let Some((lane, _)) = entry.lane.as_ref().filter(|_| warning.span == Span::default()) {
                        warning.message = format!("{}: {}", lane.name, warning.message);
                    }
                    self.warnings.push((warning, 0));
                }
            }
        }
        self.store_rejects(entry, shared)?;
        if let Some(error) = entry.outcome.failure.take() {
            return Err(error);
        }
        if let Some((lane, supply)) = &entry.lane {
            lane.lines.fetch_add(entry.lines, Relaxed);
            self.has_news |= !entry.bytes.is_empty() || !entry.acks.is_empty() || *supply == Supply::Ended;
            if *supply == Supply::Ended {
                self.positions.remove(&lane.name);
            } else if shared.plan.endless && !lane.is_peer {
                self.positions.insert(lane.name.clone(), entry.offset + entry.bytes.len() as u64);
            }
        }
        // The chunk that was cut short, and any that no sink took, go back to the source.
        if entry.outcome.is_wanted && !entry.outcome.stopped {
            self.has_news |= entry.outcome.has_rung
                || !entry.changes.is_empty()
                || !entry.acks.is_empty()
                || entry.place.is_some();
            self.positions.extend(entry.place.take());
            self.owed.add(Owed {
                acks: std::mem::take(&mut entry.acks),
                changes: std::mem::take(&mut entry.changes),
            });
        }
        if matches!(entry.moment, Moment::Tick(_) | Moment::Barrier(_)) && shared.is_live.load(Relaxed) {
            self.show_warnings(false, shared);
        }
        if matches!(entry.moment, Moment::Barrier(_)) && entry.outcome.is_wanted {
            self.pass_barrier(&mut entry.outcome, shared)?;
        }
        shared.is_unsettled.store(self.has_news || !self.waiting.is_empty(), Relaxed);
        Ok(())
    }

    fn store_rejects(&mut self, entry: &mut Entry, shared: &Shared) -> Result<()> {
        let mut rejections = std::mem::take(&mut entry.outcome.rejections);
        rejections.sort_by_key(|(_, rejection)| rejection.origin.start);
        let mut receipt = entry.lane.as_ref().and_then(|(lane, _)| Some(lane.receipt.get()?.lock()));
        if let Some((receipt, (_, read))) = receipt.as_mut().zip(entry.outcome.tallies.first()) {
            (receipt.events, receipt.rejected) =
                (receipt.events + read.sent, receipt.rejected + read.rejected);
            receipt.is_raw = entry.lane.iter().all(|(lane, _)| lane.reader.is_none());
        }
        let (mut counted, mut line) =
            (0, entry.lane.as_ref().map_or(0, |(lane, _)| lane.lines.load(Relaxed)) + 1);
        for (stage, Rejection { origin, data, reason }) in &rejections {
            let [start, end] =
                [origin.start, origin.end].map(|offset| entry.text.offset_in_original(offset as usize));
            let start = start.clamp(counted, entry.bytes.len());
            line += bytecount::count(&entry.bytes[counted..start], b'\n') as u64;
            counted = start;
            let sender = entry.parcel.filter(|_| origin.end > 0).and_then(|parcel| parcel.sender_at(start));
            let letter = Letter {
                place: entry
                    .lane
                    .as_ref()
                    .map(|(lane, _)| {
                        if let Some((name, first)) = sender {
                            let before = &entry.bytes[first..start];
                            let line = bytecount::count(before, b'\n') as u64 + 1;
                            return (
                                name,
                                (!entry.text.text.is_empty()).then_some(line),
                                Some(before.len() as u64),
                            );
                        }
                        (
                            lane.name.as_str(),
                            (!lane.has_messages && (!entry.text.text.is_empty() || entry.bytes.is_empty()))
                                .then_some(line),
                            (!lane.has_messages).then_some(entry.offset + start as u64),
                        )
                    })
                    .or(entry.place.as_ref().map(|(lane, _)| (lane.as_str(), None, None))),
                stage: &shared.plan.stages[*stage].name,
                reason,
                data: data.as_deref().unwrap_or_else(|| &entry.bytes[start..end]),
            };
            if let Some(receipt) = receipt.as_mut().filter(|_| *stage == shared.plan.segments[0].stage) {
                receipt.reason.get_or_insert_with(|| match letter.place {
                    Some((_, Some(line), _)) => format!("line {line}: {reason}"),
                    _ => reason.clone(),
                });
            }
            if self.letters.count < shared.settings.shown_rejects {
                let place = match letter.place {
                    Some((source, Some(line), _)) => format!(" {source}:{line}"),
                    Some((source, None, Some(offset))) => format!(" {source} at byte {offset}"),
                    Some((source, None, None)) => format!(" {source}"),
                    None => String::new(),
                };
                shared.warn(Diagnostic::warning(format!("rejected{place}: {reason}")));
            }
            self.letters.add(&letter, &shared.plan.secrets);
        }
        self.letters.flush(shared)
    }

    /// The sinks have synced what they can on the barrier's way here.
    fn pass_barrier(&mut self, outcome: &mut Outcome, shared: &Shared) -> Result<()> {
        if std::mem::take(&mut self.has_news) {
            let checkpoint =
                Checkpoint { states: std::mem::take(&mut outcome.states), positions: self.positions.clone() };
            let size = checkpoint.states.iter().map(|(_, state)| state.len() as u64).sum();
            shared.state_size.store(size, Relaxed);
            let is_full = self.waiting.len() == 2;
            let mut owed =
                self.waiting.pop_back_if(|_| is_full).map(|earlier| earlier.owed).unwrap_or_default();
            owed.add(std::mem::take(&mut self.owed));
            self.waiting.push_back(Barrier { passed: Instant::now(), checkpoint, owed });
        }
        self.release(outcome.held_since, shared)
    }

    /// Settles the barriers that came before anything that sinks still hold.
    fn release(&mut self, held_since: Option<Instant>, shared: &Shared) -> Result<()> {
        while let Some(Barrier { checkpoint, owed, .. }) =
            self.waiting.pop_front_if(|barrier| held_since.is_none_or(|since| since > barrier.passed))
        {
            self.letters.sync()?;
            if let Some(store) = &shared.settings.checkpoints {
                store(&checkpoint)
                    .map_err(|error| Diagnostic::from(error).about("cannot store a checkpoint"))?;
            }
            shared.settings.shelf.iter().for_each(|shelf| shelf.lock().store(&checkpoint, &owed.changes));
            let mut backoff = Backoff::default();
            while let Some(bookmarks) = &shared.bookmarks {
                let Err(error) = bookmarks.lock().store(&checkpoint, &owed.changes) else { break };
                backoff.wait(error.message(), None, shared)?;
            }
            *shared.positions.lock() = checkpoint.positions;
            owed.acks.into_iter().for_each(Ack::deliver);
        }
        Ok(())
    }

    /// Answers the source for good. Unless all outputs `are_committed`, it is to send again.
    pub fn close(&mut self, are_committed: bool, shared: &Shared) -> Result<()> {
        let outcome = if are_committed { self.release(None, shared) } else { Ok(()) };
        self.waiting.clear();
        std::mem::take(&mut self.owed)
            .acks
            .into_iter()
            .filter(|_| are_committed && outcome.is_ok())
            .for_each(Ack::deliver);
        std::mem::take(&mut *shared.keepers.lock()).into_iter().for_each(Farewell::wait);
        outcome
    }

    /// Shows new warnings; at the end, also the count of those that have come again.
    pub fn show_warnings(&mut self, at_end: bool, shared: &Shared) {
        for (warning, shown) in self
            .warnings
            .iter_mut()
            .filter(|(warning, shown)| *shown == 0 || (at_end && warning.count > *shown))
        {
            *shown = warning.count;
            let message = match warning.count {
                1 => warning.message.clone(),
                count => format!("{} (the first of {count} cases)", warning.message),
            };
            shared.warn(Diagnostic::warning(message).at(warning.span));
        }
        if !at_end {
            shared
                .plan
                .watches
                .iter()
                .filter_map(|watch| watch.take_warning(false))
                .for_each(|warning| shared.warn(warning));
        }
    }
}
