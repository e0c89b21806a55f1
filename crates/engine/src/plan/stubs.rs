//! A plan's source and sinks: whether the text names them, and putting others in their place.

use weir_api::{Diagnostic, Result, Source, Target};

use super::build::{OPEN_END, OPEN_START};
use super::{Action, Node, Plan, Reading, Segment, SinkPlan, StageInfo};

impl Plan {
    /// The first is the source.
    pub fn stages(&self) -> &[StageInfo] {
        &self.stages
    }

    pub fn is_endless(&self) -> bool {
        self.endless
    }

    /// A name that implies the same format as the source's objects would. `None` where the source has no names.
    pub fn source_name(&self) -> Option<String> {
        let mut words = self.stages[0].text.split(' ').map(|word| word.trim_matches(['"', '\'']));
        let first = &self.segments[0];
        let has_objects = first.facts.replayable || first.source.following().is_some();
        let named = words.find(|word| self.registry.implied_by(word).0.is_some());
        named.or(has_objects.then_some("the input")).map(str::to_owned)
    }

    /// Whether standard input stands in for a missing source.
    pub fn lacks_source(&self) -> bool {
        self.stages[0].name == OPEN_START
    }

    /// Whether standard output stands in for a missing sink.
    pub fn lacks_sink(&self) -> bool {
        self.stages.iter().any(|stage| stage.name == OPEN_END)
    }

    /// Reads another source. Unless it `keeps_format`, the source's name for its bytes
    /// implies one.
    pub fn replace_source(&mut self, source: Box<dyn Source>, keeps_format: bool) {
        let first = &mut self.segments[0];
        (self.endless, first.facts, first.source) = (source.facts().endless, source.facts(), source);
        if !keeps_format {
            first.reading = Reading::Implied;
        }
        if self.endless {
            sinks_of(&mut self.segments).into_iter().for_each(|(_, sink)| sink.prepare_for_no_end());
        }
    }

    /// Gives every sink's events, as JSON, to the target that `replace` returns for its stage.
    pub fn replace_sinks(&mut self, mut replace: impl FnMut(&StageInfo) -> Target) -> Result<()> {
        let json = self.registry.format("json").and_then(|format| format.writer.as_ref());
        let json = json.ok_or_else(|| Diagnostic::error("there is no JSON writer"))?;
        for (stage, sink) in sinks_of(&mut self.segments) {
            let writer = sink.writer.is_some().then(|| json.with_defaults(&self.registry)).transpose()?;
            *sink = SinkPlan { writer, codec: None, target: replace(&self.stages[stage]) };
        }
        Ok(())
    }
}

/// Each with its stage. A bridge is not a sink.
pub(super) fn sinks_of(segments: &mut [Segment]) -> Vec<(usize, &mut SinkPlan)> {
    let mut sinks = Vec::new();
    for segment in segments {
        let own = segment.nodes.len() - usize::from(segment.bridge.is_some());
        find_sinks(&mut segment.nodes[..own], &mut sinks);
    }
    sinks
}

fn find_sinks<'p>(nodes: &'p mut [Node], found: &mut Vec<(usize, &'p mut SinkPlan)>) {
    for node in nodes {
        match &mut node.action {
            Action::Sink(sink) => found.push((node.stage, sink)),
            Action::Branch { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|nodes| find_sinks(nodes, found))
            }
            Action::Fork(nodes) => find_sinks(nodes, found),
            _ => {}
        }
    }
}
