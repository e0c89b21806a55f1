//! A stack as a picture.

use serde::Serialize;
use weir_api::TopicPattern;

use crate::Stack;
use crate::stack::{Outlet, Pipeline};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Source,
    Pipeline,
    Topic,
    Sink,
}

#[derive(Default)]
pub struct Graph {
    /// Each with the lines of its label. A pipeline's first is its name.
    pub(crate) nodes: Vec<(Kind, Vec<String>)>,
    pub(crate) edges: Vec<Edge>,
}

/// One of its ends is a pipeline.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Edge {
    from: usize,
    to: usize,
    /// The stage of that pipeline at which the events enter or leave.
    stage: usize,
}

impl Graph {
    pub fn of(stack: &Stack) -> Self {
        Self::of_pipelines(stack.pipelines.values().map(|pipeline| &**pipeline))
    }

    /// A sink with a queue is drawn as it is written.
    pub(crate) fn of_pipelines<'p>(pipelines: impl Iterator<Item = &'p Pipeline>) -> Self {
        let (mut graph, mut subscribers) = (Self::default(), Vec::new());
        for pipeline in pipelines.filter(|pipeline| !pipeline.is_delivery()) {
            let is_inner = |stage: usize| {
                !pipeline.steps.contains(&stage)
                    && pipeline.outlets.iter().all(|outlet| outlet.stage != stage)
            };
            let inner = pipeline.stages.iter().enumerate().skip(1).filter(|(stage, _)| is_inner(*stage));
            let lines = [&pipeline.name].into_iter().chain(inner.map(|(_, (_, text))| text));
            let own = graph.node(Kind::Pipeline, lines.cloned().collect());
            match &pipeline.topics.subscribes {
                Some(pattern) => subscribers.push((pattern, own)),
                None => {
                    let source = graph.node(Kind::Source, vec![pipeline.stages[0].1.clone()]);
                    graph.edges.push(Edge { from: source, to: own, stage: 0 });
                }
            }
            let mut outlets: Vec<_> = pipeline.outlets.iter().collect();
            outlets.sort_by_key(|outlet| outlet.topic.is_some());
            for Outlet { stage, topic } in outlets {
                let (operator, text) = &pipeline.stages[*stage];
                let (kind, label) = match (topic, text.split_whitespace().nth(1)) {
                    (Some(topic), _) => (Kind::Topic, &**topic),
                    (None, Some(topic)) if operator == "publish" => (Kind::Topic, topic.trim_matches('"')),
                    _ => (Kind::Sink, &**text),
                };
                let output = graph.node(kind, vec![label.to_owned()]);
                graph.edges.push(Edge { from: own, to: output, stage: *stage });
            }
        }
        for (pattern, subscriber) in subscribers {
            let nodes = graph.nodes.iter().enumerate();
            let read =
                nodes.filter(|(_, (kind, lines))| *kind == Kind::Topic && may_match(pattern, &lines[0]));
            let mut topics: Vec<_> = read.map(|(topic, _)| topic).collect();
            if topics.is_empty() {
                topics.push(graph.node(Kind::Topic, vec![pattern.as_str().to_owned()]));
            }
            graph.edges.extend(topics.into_iter().map(|from| Edge { from, to: subscriber, stage: 0 }));
        }
        graph.edges.sort_unstable();
        graph
    }

    /// Each pair of nodes that events pass between, once.
    fn links(&self) -> impl Iterator<Item = (usize, usize)> {
        let alike = self.edges.chunk_by(|left, right| (left.from, left.to) == (right.from, right.to));
        alike.map(|edges| (edges[0].from, edges[0].to))
    }

    fn node(&mut self, kind: Kind, lines: Vec<String>) -> usize {
        let node = (kind, lines);
        self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    pub fn graphviz(&self) -> String {
        let mut text = "digraph stack {\n  rankdir=LR;\n".to_owned();
        for (number, (kind, lines)) in self.nodes.iter().enumerate() {
            let (shape, line_end) = match kind {
                Kind::Source | Kind::Sink => ("box, style=rounded", "\\n"),
                Kind::Pipeline => ("box", "\\l"),
                Kind::Topic => ("cylinder", "\\n"),
            };
            let escape =
                |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let mut label = lines.iter().map(escape).collect::<Vec<_>>().join(line_end);
            label.extend((lines.len() > 1).then_some(line_end));
            text += &format!("  n{number} [shape={shape}, label=\"{label}\"];\n");
        }
        text.extend(self.links().map(|(from, to)| format!("  n{from} -> n{to};\n")));
        text + "}\n"
    }

    pub fn mermaid(&self) -> String {
        let mut text = "flowchart LR\n".to_owned();
        for (number, (kind, lines)) in self.nodes.iter().enumerate() {
            let (open, close) = match kind {
                Kind::Source | Kind::Sink => ("([", "])"),
                Kind::Pipeline => ("[", "]"),
                Kind::Topic => ("[(", ")]"),
            };
            let spell = |letter: char| match "\"#&<>`*\\%".contains(letter) {
                true => format!("#{};", u32::from(letter)),
                false => letter.to_string(),
            };
            let lines: Vec<String> = lines.iter().map(|line| line.chars().map(spell).collect()).collect();
            text += &format!("  n{number}{open}\"{}\"{close}\n", lines.join("<br>"));
        }
        text.extend(self.links().map(|(from, to)| format!("  n{from} --> n{to}\n")));
        text
    }
}

/// Of a name that events fill in, only the start is known.
fn may_match(pattern: &TopicPattern, topic: &str) -> bool {
    match topic.split_once("${") {
        Some((start, _)) => pattern.as_str().starts_with(start) || pattern.matches(&format!("{start}x")),
        None => pattern.matches(topic),
    }
}
