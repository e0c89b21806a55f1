//! A plan as text.

use std::fmt::Write;

use weir_api::Target;

use super::{Action, Node, Plan, Reading};

impl Plan {
    /// One line for each stage, saying how it runs.
    pub fn explain(mut self) -> String {
        self.push_down(&Default::default());
        let mut lines = Vec::new();
        for segment in &self.segments {
            let length = if segment.facts.endless { "endless" } else { "finite" };
            let how = match segment.reading {
                Reading::Raw => "bytes as they are".to_owned(),
                _ => format!("decoded on all threads; needs {}", segment.needed),
            };
            lines.push((self.stages[segment.stage].text.clone(), format!("{length}; {how}")));
            self.describe(&segment.nodes, "", &mut lines);
        }
        let width = lines
            .iter()
            .map(|(text, _)| text.chars().count())
            .filter(|&width| width <= 60)
            .max()
            .unwrap_or(0);
        let mut plan = String::new();
        for (text, how) in lines {
            let line = format!("{text:width$}  {how}");
            writeln!(plan, "{}", line.trim_end()).expect("writing to memory cannot fail");
        }
        self.secrets.mask(&plan)
    }

    /// The stages that are only steps of an operator, such as `top`, whose last stage stands for it.
    pub fn steps(&self) -> Vec<usize> {
        let pairs = self.stages.array_windows().enumerate();
        let steps =
            pairs.filter(|(index, [stage, next])| *index > 0 && !stage.is_sink() && stage.span == next.span);
        steps.map(|(index, _)| index).collect()
    }

    fn describe(&self, nodes: &[Node], indent: &str, lines: &mut Vec<(String, String)>) {
        let deeper = format!("{indent}  ");
        for node in nodes {
            let how = match &node.action {
                Action::Transform(_) | Action::Branch { .. } | Action::Fork(_) | Action::Discard => {
                    "on all threads".to_owned()
                }
                Action::Ordered(ordered) if ordered.stops_input => {
                    "in order; stops the input when it is done".to_owned()
                }
                Action::Ordered(ordered) if ordered.operator.facts().needs_end => {
                    "in order; waits for the end".to_owned()
                }
                Action::Ordered(ordered) if ordered.operator.facts().parallel => "on all threads".to_owned(),
                Action::Ordered(_) => "in order".to_owned(),
                Action::Sink(sink) => {
                    let codec = sink
                        .codec
                        .map(|(codec, level)| format!("; {} level {level}", codec.name))
                        .unwrap_or_default();
                    let printed = if sink.writer.is_some() { "printed on all threads, " } else { "" };
                    let verb = if matches!(sink.target, Target::Objects(_)) { "written" } else { "sent" };
                    format!("{printed}{verb} in order{codec}")
                }
            };
            lines.push((format!("{indent}{}", self.stages[node.stage].text), how));
            match &node.action {
                Action::Branch { then, otherwise, .. } => {
                    self.describe(then, &deeper, lines);
                    lines.extend((!otherwise.is_empty()).then(|| (format!("{indent}else"), String::new())));
                    self.describe(otherwise, &deeper, lines);
                }
                Action::Fork(nodes) => self.describe(nodes, &deeper, lines),
                _ => {}
            }
        }
    }
}
