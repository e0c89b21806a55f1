//! The end of a run.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use weir_api::{Diagnostic, Result};

use super::{ALL_REJECTED, Ending, Remains, Report, Shared};
use crate::counts::{Role, Tally};
use crate::plan::Action;

impl Shared {
    /// Commits the outputs and answers the source if all went well, and otherwise undoes what it can.
    pub(super) fn conclude(&self, mut ending: Result<Ending>, remains: Remains) -> Report {
        (0..self.segments.len()).for_each(|segment| self.halt(segment));
        let mut ledgers: Vec<_> = self.segments.iter().filter_map(|running| running.ledger.seize()).collect();
        let mut tallies = vec![Tally::default(); self.plan.stages.len()];
        for ledger in &mut ledgers {
            tallies.iter_mut().zip(&ledger.tallies).for_each(|(total, tally)| *total += *tally);
            ledger.show_warnings(true, self);
        }
        let rejected: u64 = ledgers.iter().map(|ledger| ledger.letters.count).sum();
        let written: u64 = self
            .plan
            .stages
            .iter()
            .zip(&tallies)
            .filter(|(stage, _)| stage.role == Role::Writes)
            .map(|(_, tally)| tally.sent)
            .sum();
        let read = tallies[self.plan.segments[0].stage];
        if matches!(ending, Ok(Ending::Complete)) {
            self.plan
                .watches
                .iter()
                .filter_map(|watch| watch.take_warning(true))
                .for_each(|warning| self.warn(warning));
            let is_service = self.plan.endless && self.settings.name.is_some();
            if !is_service && rejected > 0 && (read.sent == 0 || (rejected >= read.received && written == 0))
            {
                let error = Diagnostic::error(ALL_REJECTED);
                ending = Err(if read.sent == 0 {
                    error.help("if the input is in another format, name it with `read FORMAT`")
                } else {
                    error
                });
            } else if let Err(error) = ledgers.iter_mut().try_for_each(|ledger| ledger.letters.sync()) {
                ending = Err(error);
            }
        }
        for node in self.plan.nodes() {
            let Action::Sink(plan) = &node.action else { continue };
            let (stage, gate) = (&self.plan.stages[node.stage], self.sink(node.stage));
            match (gate.seize(), &ending) {
                (Some(mut sink), Ok(Ending::Complete)) => {
                    self.is_committing.store(true, Relaxed);
                    ending = sink.commit().map(|()| Ending::Complete).map_err(|error| error.at(stage.span))
                }
                (Some(mut sink), _) => sink.abandon(plan, self),
                (None, _) => ending = ending.and(Ok(Ending::Interrupted)),
            }
        }
        let is_complete = matches!(ending, Ok(Ending::Complete));
        let closed = ledgers.iter_mut().try_for_each(|ledger| ledger.close(is_complete, self));
        let closed = closed.and(
            self.bookmarks.iter().filter(|_| is_complete).try_for_each(|bookmarks| bookmarks.lock().close()),
        );
        self.bookmarks.iter().for_each(|bookmarks| bookmarks.lock().unlock());
        ending = ending.and_then(|ending| closed.map(|()| ending));
        let stages = self.plan.stages.iter().zip(tallies).map(|(stage, tally)| {
            tally.explain(&self.plan.secrets.mask(&stage.text), stage.role, is_complete)
        });
        let rejects = ledgers.iter().find_map(|ledger| ledger.letters.path()).map(PathBuf::from);
        Report {
            ending,
            stages: stages.collect(),
            rejected,
            rejects,
            bytes: self.received.load(Relaxed),
            remains,
        }
    }
}
