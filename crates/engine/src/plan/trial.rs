//! Making a plan show the events of one stage, and write nothing.

use weir_api::{Diagnostic, Result, Span, Target};

use super::stubs::sinks_of;
use super::{Action, Node, Plan, Reading, SinkPlan, StageInfo};
use crate::counts::Role;

impl Plan {
    /// The name of the stage that [`Self::divert`] may add.
    pub const DIVERSION: &str = "the results";

    /// Whether reading its source may take events away from whoever else was to get them.
    pub fn consumes(&self) -> bool {
        let source = &self.segments[0].source;
        source.broker().is_some() || (source.facts().endless && source.following().is_none())
    }

    /// Gives `target` what leaves a stage, or what enters it if nothing can leave, in this format. The stages
    /// after it are left out, and every other sink discards.
    pub fn divert(&mut self, stage: usize, format: &str, target: Target) -> Result<()> {
        let writer = self.registry.format(format).and_then(|format| format.writer.as_ref());
        let writer = writer.ok_or_else(|| Diagnostic::error(format!("weir cannot write `{format}`")))?;
        let writer = Some(writer.with_defaults(&self.registry)?);
        let sink = Action::Sink(SinkPlan { writer, codec: None, target });
        self.segments.retain(|segment| segment.stage <= stage);
        let last = self.segments.last_mut().expect("the source is stage 0");
        if matches!(last.reading, Reading::Raw) {
            return Err(Diagnostic::error("this gives bytes, not events")
                .at(self.stages[last.stage].span)
                .help("put `read FORMAT` after it"));
        }
        last.bridge = None;
        let sinks: Vec<_> = sinks_of(&mut self.segments).into_iter().map(|(stage, _)| stage).collect();
        for segment in &mut self.segments {
            discard(&mut segment.nodes, &sinks);
        }
        let last = self.segments.last_mut().expect("the source is stage 0");
        let nodes = cut_after(&mut last.nodes, stage);
        let stage = match nodes.pop_if(|node| matches!(node.action, Action::Discard)) {
            Some(end) => end.stage,
            None => {
                let (name, span) = (Self::DIVERSION.to_owned(), Span::default());
                self.stages.push(StageInfo { text: name.clone(), name, span, role: Role::Writes });
                self.stages.len() - 1
            }
        };
        nodes.push(Node { stage, action: sink });
        self.stages[stage].role = Role::Writes;
        let stops = |node: &Node| matches!(&node.action, Action::Ordered(ordered) if ordered.stops_input);
        self.endless = self.segments[0].facts.endless && !self.nodes().into_iter().any(stops);
        Ok(())
    }
}

fn blocks_of(node: &mut Node) -> Vec<&mut Vec<Node>> {
    match &mut node.action {
        Action::Branch { then, otherwise, .. } => vec![then, otherwise],
        Action::Fork(nodes) => vec![nodes],
        _ => Vec::new(),
    }
}

fn discard(nodes: &mut [Node], stages: &[usize]) {
    for node in nodes {
        if stages.contains(&node.stage) {
            node.action = Action::Discard;
        }
        blocks_of(node).into_iter().for_each(|block| discard(block, stages));
    }
}

/// Returns the list that now ends with this stage. Stages are numbered in the order of the text.
fn cut_after(nodes: &mut Vec<Node>, stage: usize) -> &mut Vec<Node> {
    nodes.retain(|node| node.stage <= stage);
    if nodes.last().is_none_or(|last| last.stage == stage) {
        return nodes;
    }
    let mut blocks = nodes.last_mut().into_iter().flat_map(blocks_of);
    let block = blocks.rfind(|block| block.first().is_some_and(|first| first.stage <= stage));
    cut_after(block.expect("a stage between two of a list is in a block of the first"), stage)
}
