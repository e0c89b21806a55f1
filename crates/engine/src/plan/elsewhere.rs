//! Fitting a plan to a place that is not one machine: other topics, and divided state.

use weir_api::{AnyOperator, Asked, Publication, Result, Source, Span, Target, Template, Use, Writer};

use super::stubs::sinks_of;
use super::{Action, Node, Ordered, Plan};

/// What takes the place of a `publish`.
pub type Outlet = (Box<dyn Writer>, Target);

impl Plan {
    /// In the order of the text.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// That of its own source, and not of a table that a stage reads.
    pub fn source_use(&self) -> Option<&Use> {
        let own = self.stages[0].span.range();
        self.uses.iter().find(|used| used.is_source && own.contains(&used.span.range().start))
    }

    pub fn asked(&self) -> &Asked {
        &self.asked
    }

    pub fn source(&self) -> &dyn Source {
        &*self.segments[0].source
    }

    /// The operators that keep something from one event to the next.
    pub fn stateful(&self) -> Vec<Span> {
        let nodes = self.nodes().into_iter().filter(|node| node.action.has_state());
        nodes.map(|node| self.stages[node.stage].span).collect()
    }

    /// Whether it reads back what it has written, and so cannot keep positions.
    pub fn has_bridge(&self) -> bool {
        self.segments.len() > 1
    }

    pub fn publications(&self) -> Vec<Publication> {
        let of = |node: &Node| match &node.action {
            Action::Sink(sink) => publication(&sink.target, self.stages[node.stage].span),
            _ => None,
        };
        self.nodes().into_iter().filter_map(of).collect()
    }

    /// `replace` gets each `publish` with its stage, and may take its name.
    pub fn replace_topics(
        &mut self,
        mut replace: impl FnMut(usize, Publication, &mut Template) -> Result<Option<Outlet>>,
    ) -> Result<()> {
        for (stage, sink) in sinks_of(&mut self.segments) {
            let span = self.stages[stage].span;
            if let (Some(publication), Target::Objects(to)) =
                (publication(&sink.target, span), &mut sink.target)
                && let Some((writer, target)) =
                    replace(stage, publication, &mut to.name).map_err(|error| error.at(span))?
            {
                (sink.writer, sink.target) = (Some(writer), target);
            }
        }
        Ok(())
    }

    /// Reads a source with the same facts as its own.
    pub fn swap_source(&mut self, source: Box<dyn Source>) {
        self.segments[0].source = source;
    }

    /// Puts each operator that has state inside another.
    pub fn wrap_states(&mut self, wrap: &dyn Fn(Box<dyn AnyOperator>) -> Box<dyn AnyOperator>) {
        for segment in &mut self.segments {
            segment.nodes = wrapped(std::mem::take(&mut segment.nodes), wrap);
        }
    }

    /// The target of a plan that ends in one.
    pub fn into_target(mut self) -> Option<Target> {
        match self.segments.pop()?.nodes.pop()?.action {
            Action::Sink(sink) => Some(sink.target),
            _ => None,
        }
    }
}

fn publication(target: &Target, span: Span) -> Option<Publication> {
    let Target::Objects(to) = target else { return None };
    to.saver.is_topic().then(|| Publication {
        stretches: to.name.stretches().map(str::to_owned).collect(),
        key: to.saver.topic_key(),
        span,
    })
}

fn wrapped(nodes: Vec<Node>, wrap: &dyn Fn(Box<dyn AnyOperator>) -> Box<dyn AnyOperator>) -> Vec<Node> {
    let rebuild = |Node { stage, action }| {
        let action = match action {
            Action::Ordered(ordered) if !ordered.operator.facts().stateless => {
                Action::Ordered(Ordered { operator: wrap(ordered.operator), ..ordered })
            }
            Action::Branch { condition, then, otherwise } => {
                Action::Branch { condition, then: wrapped(then, wrap), otherwise: wrapped(otherwise, wrap) }
            }
            Action::Fork(nodes) => Action::Fork(wrapped(nodes, wrap)),
            other => other,
        };
        Node { stage, action }
    };
    nodes.into_iter().map(rebuild).collect()
}
