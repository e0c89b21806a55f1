//! Cutting a plan in two before a sink, so that a queue can stand between the halves.

use weir_api::{Diagnostic, Result, Span, Target};

use super::stubs::sinks_of;
use super::{Plan, SinkPlan};

/// What decides whether a sink gets a queue.
pub struct SinkFacts {
    pub stage: usize,
    /// The calls of the user's own operators that it has come from.
    pub callers: Vec<Span>,
    pub is_remote: bool,
    /// It opens files as events come, and so may fail in the middle of a run.
    pub opens_late: bool,
    /// It takes events, and does not wait for their end, which a queue would not pass on.
    pub can_be_queued: bool,
}

impl Plan {
    /// In the order of the text.
    pub fn sinks(&mut self) -> Vec<SinkFacts> {
        let mut expansions = self.expansions.iter();
        let describe = |(stage, sink): (usize, &mut SinkPlan)| {
            let (is_remote, opens_late, needs_end) = match &sink.target {
                Target::Messages(_) => (true, false, false),
                Target::Objects(to) => (
                    to.saver.is_remote(),
                    !to.saver.is_topic() && (to.name.as_fixed().is_none() || to.rotation.is_set()),
                    sink.is_whole() && to.rotation.age.is_none(),
                ),
            };
            let end = self.stages[stage].span.range().end;
            let own = expansions.clone().position(|spans| spans[0].range().end == end);
            let callers =
                own.and_then(|own| expansions.nth(own)).map_or(Vec::new(), |spans| spans[1..].to_vec());
            SinkFacts {
                stage,
                callers,
                is_remote,
                opens_late,
                can_be_queued: sink.writer.is_some() && !needs_end,
            }
        };
        sinks_of(&mut self.segments).into_iter().map(describe).collect()
    }

    /// Writes to a queue in place of the sink at `stage`, and returns the plan that takes the events from there to
    /// that sink. `queue` is a pipeline of two stages: the source that reads the queue, and the sink that fills it.
    /// It holds `size` bytes.
    pub fn split_off(&mut self, stage: usize, queue: &str, size: u64) -> Result<Self> {
        // The secrets know places in this plan's text, which `queue` does not have.
        let mut delivery = Self::of_any_ends(queue, self.registry.clone(), Default::default())?;
        delivery.secrets = self.secrets.clone();
        let own = sinks_of(&mut self.segments).into_iter().find(|(own, _)| *own == stage);
        let Some(((_, sink), (_, filling))) = own.zip(sinks_of(&mut delivery.segments).pop()) else {
            return Err(Diagnostic::error(format!("stage {stage} is not a sink that can have a queue")));
        };
        // The queue keeps an object's events until it is finished, which must come before the queue is full.
        if let (true, Target::Objects(to)) = (sink.is_whole(), &mut sink.target) {
            to.rotation.size.get_or_insert(size / 4);
        }
        std::mem::swap(sink, filling);
        let written = &self.stages[stage];
        delivery.stages.iter_mut().for_each(|stage| stage.span = written.span);
        (delivery.stages[1].name, delivery.stages[1].text) = (written.name.clone(), written.text.clone());
        (delivery.watches, delivery.reads_schema) = (self.watches.clone(), self.reads_schema);
        Ok(delivery)
    }
}
