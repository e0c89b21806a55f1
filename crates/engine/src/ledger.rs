//! The last gate. Here each item is counted, its rejects are stored, and its source is answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use weir_api::{Ack, Diagnostic, Rejection, Result, Span, Supply, Warning};

use crate::Checkpoint;
use crate::counts::Tally;
use crate::flow::{Moment, Outcome};
use crate::input::{Lane, Text};
use crate::rejects::{DeadLetters, Letter};
use crate::run::Shared;

/// How many rejects are shown one by one.
const SHOWN_REJECTS: u64 = 5;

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
}

pub struct Ledger {
    pub tallies: Vec<Tally>,
    /// Each warning, and how many of its cases the user has been told of.
    warnings: Vec<(Warning, u64)>,
    pub letters: DeadLetters,
    /// These wait for the next barrier, or for the end of the run.
    pub acks: Vec<Ack>,
    positions: std::collections::BTreeMap<String, u64>,
    has_news: bool,
    /// A barrier that is settled once the sinks have let go of what came before it.
    waiting: Option<Barrier>,
}

struct Barrier {
    passed: Instant,
    checkpoint: Checkpoint,
    /// How many of the acknowledgements it covers.
    acks: usize,
}

impl Ledger {
    pub fn new(stages: usize, letters: DeadLetters, restored: Option<&Checkpoint>) -> Self {
        let positions = restored.map(|checkpoint| checkpoint.positions.clone()).unwrap_or_default();
        Self {
            tallies: vec![Tally::default(); stages],
            warnings: Vec::new(),
            letters,
            acks: Vec::new(),
            positions,
            has_news: false,
            waiting: None,
        }
    }

    pub fn record(&mut self, mut entry: Entry, shared: &Shared, segment: usize) {
        let outcome = &entry.outcome;
        let is_over =
            !outcome.is_wanted || ((outcome.stopped || entry.moment == Moment::End) && !outcome.unfinished);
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
            self.has_news = true;
            if *supply == Supply::Ended {
                self.positions.remove(&lane.name);
            } else if shared.plan.endless && !lane.is_peer {
                self.positions.insert(lane.name.clone(), entry.offset + entry.bytes.len() as u64);
            }
        }
        // The chunk that was cut short, and any that no sink took, go back to the source.
        if entry.outcome.is_wanted && !entry.outcome.stopped {
            self.acks.append(&mut entry.acks);
        }
        if matches!(entry.moment, Moment::Tick(_) | Moment::Barrier(_)) && shared.is_live.load(Relaxed) {
            self.show_warnings(false, shared);
        }
        match entry.moment {
            Moment::Barrier(_) if entry.outcome.is_wanted => self.pass_barrier(&mut entry.outcome, shared),
            _ => Ok(()),
        }
    }

    fn store_rejects(&mut self, entry: &mut Entry, shared: &Shared) -> Result<()> {
        let mut rejections = std::mem::take(&mut entry.outcome.rejections);
        rejections.sort_by_key(|(_, rejection)| rejection.origin.start);
        let (mut counted, mut line) =
            (0, entry.lane.as_ref().map_or(0, |(lane, _)| lane.lines.load(Relaxed)) + 1);
        for (stage, Rejection { origin, data, reason }) in &rejections {
            let [start, end] =
                [origin.start, origin.end].map(|offset| entry.text.offset_in_original(offset as usize));
            let start = start.clamp(counted, entry.bytes.len());
            line += bytecount::count(&entry.bytes[counted..start], b'\n') as u64;
            counted = start;
            let letter = Letter {
                place: entry.lane.as_ref().map(|(lane, _)| {
                    (
                        lane.name.as_str(),
                        (!entry.text.text.is_empty() || entry.bytes.is_empty()).then_some(line),
                        entry.offset + start as u64,
                    )
                }),
                stage: &shared.plan.stages[*stage].name,
                reason,
                data: data.as_deref().unwrap_or_else(|| &entry.bytes[start..end]),
            };
            if self.letters.count < SHOWN_REJECTS {
                let place = match letter.place {
                    Some((source, Some(line), _)) => format!(" {source}:{line}"),
                    Some((source, None, offset)) => format!(" {source} at byte {offset}"),
                    None => String::new(),
                };
                shared.warn(Diagnostic::warning(format!("rejected{place}: {reason}")));
            }
            self.letters.add(&letter, &shared.plan.secrets);
        }
        self.letters.flush()
    }

    /// The sinks have synced what they can on the barrier's way here.
    fn pass_barrier(&mut self, outcome: &mut Outcome, shared: &Shared) -> Result<()> {
        let held_since = outcome.held_since;
        if (self.waiting.is_none() || held_since.is_none()) && std::mem::take(&mut self.has_news) {
            let checkpoint =
                Checkpoint { states: std::mem::take(&mut outcome.states), positions: self.positions.clone() };
            self.waiting = Some(Barrier { passed: Instant::now(), checkpoint, acks: self.acks.len() });
        }
        let Some(Barrier { checkpoint, acks, .. }) =
            self.waiting.take_if(|barrier| held_since.is_none_or(|since| since > barrier.passed))
        else {
            return Ok(());
        };
        self.letters.sync()?;
        if let Some(store) = &shared.settings.checkpoints {
            store(&checkpoint).map_err(|error| Diagnostic::from(error).about("cannot store a checkpoint"))?;
        }
        *shared.positions.lock() = checkpoint.positions;
        self.acks.drain(..acks).for_each(Ack::deliver);
        Ok(())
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
