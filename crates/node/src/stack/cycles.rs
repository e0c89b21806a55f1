//! Finding pipelines that would pass events round for ever.

use std::sync::Arc;

use weir_api::Diagnostic;

use super::Pipeline;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    New,
    OnPath,
    Done,
}

/// Describes one cycle through topics that the pipelines name.
pub fn find(pipelines: &[&Arc<Pipeline>]) -> Option<Diagnostic> {
    let (mut marks, mut path) = (vec![Mark::New; pipelines.len()], Vec::new());
    let closing = (0..pipelines.len()).find_map(|start| walk(start, pipelines, &mut marks, &mut path))?;
    let steps = path.iter().skip_while(|(index, _)| *index != closing);
    let steps: String =
        steps.map(|&(index, topic)| format!("{} → `{topic}` → ", pipelines[index].name)).collect();
    let message = format!("pipelines feed each other in a cycle: {steps}{}", pipelines[closing].name);
    Some(Diagnostic::error(message).help("publish to a topic that no earlier pipeline subscribes to"))
}

/// Returns the pipeline on `path` that it has come back to.
fn walk<'p>(
    from: usize,
    pipelines: &[&'p Arc<Pipeline>],
    marks: &mut [Mark],
    path: &mut Vec<(usize, &'p str)>,
) -> Option<usize> {
    match marks[from] {
        Mark::OnPath => return Some(from),
        Mark::Done => return None,
        Mark::New => marks[from] = Mark::OnPath,
    }
    for (next, reader) in pipelines.iter().enumerate().filter(|(_, reader)| reader.is_endless) {
        let Some(topic) = pipelines[from].topics.feeds(&reader.topics) else { continue };
        path.push((from, topic));
        if let closing @ Some(_) = walk(next, pipelines, marks, path) {
            return closing;
        }
        path.pop();
    }
    marks[from] = Mark::Done;
    None
}
