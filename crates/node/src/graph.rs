//! A stack as a picture.

use weir_api::TopicPattern;

use crate::{Problem, Stack};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Source,
    Pipeline,
    Topic,
    Sink,
}

#[derive(Default)]
pub struct Graph {
    /// Each with the lines of its label.
    nodes: Vec<(Kind, Vec<String>)>,
    edges: Vec<(usize, usize)>,
}

impl Graph {
    pub fn of(stack: &Stack) -> Result<Self, Box<Problem>> {
        let (mut graph, mut subscribers) = (Self::default(), Vec::new());
        for pipeline in stack.pipelines.values() {
            let (plan, _) = pipeline.plan()?;
            let (mut lines, mut outputs) = (vec![pipeline.name.clone()], Vec::new());
            for (stage, (operator, text)) in plan.stages().iter().zip(&pipeline.stages).skip(1) {
                match text.split_whitespace().nth(1) {
                    _ if !stage.is_sink() => lines.push(text.clone()),
                    Some(topic) if operator == "publish" => {
                        // A name that is filled in at the start is among those that the plan knows.
                        let is_by_event = pipeline.topics.publishes_by_event && topic.contains("${");
                        outputs.extend(is_by_event.then(|| (Kind::Topic, topic.trim_matches('"'))));
                    }
                    _ => outputs.push((Kind::Sink, text)),
                }
            }
            outputs.extend(pipeline.topics.publishes.iter().map(|topic| (Kind::Topic, &**topic)));
            let own = graph.node(Kind::Pipeline, lines);
            match &pipeline.topics.subscribes {
                Some(pattern) => subscribers.push((pattern, own)),
                None => {
                    let source = graph.node(Kind::Source, vec![pipeline.stages[0].1.clone()]);
                    graph.edges.push((source, own));
                }
            }
            for (kind, text) in outputs {
                let output = graph.node(kind, vec![text.to_owned()]);
                graph.edges.push((own, output));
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
            graph.edges.extend(topics.into_iter().map(|topic| (topic, subscriber)));
        }
        graph.edges.sort_unstable();
        graph.edges.dedup();
        Ok(graph)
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
        text.extend(self.edges.iter().map(|(from, to)| format!("  n{from} -> n{to};\n")));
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
        text.extend(self.edges.iter().map(|(from, to)| format!("  n{from} --> n{to}\n")));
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
