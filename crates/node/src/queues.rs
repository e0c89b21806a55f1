//! Giving sinks their queues, and remembering across edits which queue is whose.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_api::{Diagnostic, Result, TopicPattern};

use crate::stack::{Pipeline, Queue, Sink, failed, with_deep_stack, write_whole};
use crate::{Problem, Stack};

const VERSION: u32 = 1;

/// Every sink that a pipeline has had since it first had a queue.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Register {
    version: u32,
    /// They are numbered from 1, and none is ever taken out.
    sinks: Vec<Entry>,
    /// The indices of those that it has now, in the order of its text.
    present: Vec<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    digest: String,
    /// It stays so, as the queue may hold events.
    has_queue: bool,
}

impl Register {
    fn read(path: &Path) -> Result<Self> {
        let text = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { version: VERSION, sinks: Vec::new(), present: Vec::new() });
            }
            read => read.map_err(|error| failed("read", path, error))?,
        };
        let is_sound =
            |read: &Self| read.version == VERSION && read.present.iter().all(|&at| at < read.sinks.len());
        serde_json::from_slice(&text).ok().filter(is_sound).ok_or_else(|| {
            Diagnostic::error(format!("{} is damaged, or from a later version of weir", path.display()))
                .help("it says which queue is whose; without it, sinks are numbered in the order of the text")
        })
    }

    /// A sink that is written as before is the same one. If as many others have come as gone, they are repairs.
    fn update(&mut self, sinks: &[Sink]) {
        let mut known = vec![None; sinks.len()];
        // Of several that are written alike, each takes the first that is left, and one that was removed comes last.
        let candidates: Vec<_> = self.present.iter().copied().chain(0..self.sinks.len()).collect();
        let digests: [fn(&Sink) -> &String; 2] = [|sink| &sink.digest, |sink| &sink.own_digest];
        for digest in digests {
            for (at, sink) in sinks.iter().enumerate() {
                let fits = |index: &usize| {
                    self.sinks[*index].digest == *digest(sink) && !known.contains(&Some(*index))
                };
                known[at] = known[at].or_else(|| candidates.iter().copied().find(fits));
            }
        }
        let mut gone = std::mem::take(&mut self.present);
        gone.retain(|&index| !known.contains(&Some(index)));
        if gone.len() != known.iter().filter(|index| index.is_none()).count() {
            gone.clear();
        }
        let mut gone = gone.into_iter();
        for (sink, known) in sinks.iter().zip(known) {
            let index = known.or_else(|| gone.next()).unwrap_or_else(|| {
                self.sinks.push(Entry { digest: String::new(), has_queue: false });
                self.sinks.len() - 1
            });
            let has_queue = sink.needs_queue || self.sinks[index].has_queue;
            self.sinks[index] = Entry { digest: sink.digest.clone(), has_queue };
            self.present.push(index);
        }
    }
}

/// Splits each pipeline that has queues into those that the node runs.
pub fn arrange(stack: &mut Stack, state: &Path) -> Result<(), Box<Problem>> {
    let plain = |error: Diagnostic| Box::new(Problem::from(error));
    for pipeline in stack.pipelines.clone().into_values() {
        let path = state.join("queues").join(format!("{}.json", pipeline.name));
        let stored = Register::read(&path).map_err(plain)?;
        let mut register = stored.clone();
        register.update(&pipeline.sinks);
        if !register.sinks.iter().any(|entry| entry.has_queue) {
            continue;
        }
        let queued =
            pipeline.sinks.iter().zip(&register.present).filter(|(_, at)| register.sinks[**at].has_queue);
        let queues = queued.map(|(sink, index)| {
            let name = format!("{}~{}", pipeline.name, index + 1);
            let topic = format!("{}{name}", TopicPattern::QUEUES);
            Queue {
                stage: sink.stage,
                name,
                text: format!("subscribe \"{topic}\" | {}", stack.config.filling(&topic)),
                size: stack.config.queue_size,
            }
        });
        let parts = with_deep_stack(|| pipeline.split(queues.collect())).map_err(plain)??;
        if register != stored {
            let written = serde_json::to_string(&register)
                .map_err(Into::into)
                .and_then(|text| write_whole(&path, &text));
            written.map_err(|error| plain(failed("write", &path, error)))?;
        }
        stack.pipelines.extend(parts.into_iter().map(|part: Pipeline| (part.name.clone(), Arc::new(part))));
    }
    Ok(())
}
