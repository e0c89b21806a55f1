//! Prometheus's text format. Anyone may read it, so its labels are names, never a pipeline's text.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use weir_engine::Tally;
use weir_topic::Disk;

use crate::node::Node;
use crate::runner::{Phase, Status};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Labels, and a value.
type Sample = (String, u64);

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let lines = samples.into_iter().map(|(labels, value)| match labels.as_str() {
        "" => format!("weir_{name} {value}\n"),
        labels => format!("weir_{name}{{{labels}}} {value}\n"),
    });
    format!("# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}\n{}", lines.collect::<String>())
}

/// By subscriber. Topics that cannot be read give no sample rather than a wrong one.
fn unread_bytes(node: &Node) -> BTreeMap<String, u64> {
    let mut unread = BTreeMap::new();
    let topics = Disk::open(&node.state.folder).and_then(|disk| disk.status()).unwrap_or_default();
    for subscriber in topics.into_iter().flat_map(|topic| topic.subscribers) {
        *unread.entry(subscriber.name).or_default() += subscriber.unread_bytes;
    }
    unread
}

pub fn render(node: &Node) -> String {
    let statuses = node.statuses();
    // Neither a pipeline's name nor an operator's has a character that would need escaping.
    let label = |status: &Status| format!("pipeline=\"{}\"", status.pipeline.name);
    let each = |value: fn(&Status) -> u64| statuses.iter().map(move |status| (label(status), value(status)));
    let mut stages = Vec::new();
    for status in &statuses {
        let counted = status.pipeline.stages.iter().zip(status.pipeline.probe.tallies()).enumerate();
        stages.extend(counted.map(|(index, ((operator, _), tally))| {
            (format!("{},stage=\"{index}\",operator=\"{operator}\"", label(status)), tally)
        }));
    }
    let each_stage =
        |value: fn(&Tally) -> u64| stages.iter().map(move |(labels, tally)| (labels.clone(), value(tally)));
    let states = statuses.iter().flat_map(|status| {
        Phase::ALL.map(|phase| {
            (format!("{},state=\"{}\"", label(status), phase.name()), (phase == status.phase).into())
        })
    });
    let stalled = |status: &Status| status.pipeline.probe.stalled_for().as_secs();
    let unread = unread_bytes(node);
    let lags =
        statuses.iter().filter_map(|status| Some((label(status), *unread.get(&status.pipeline.name)?)));
    let plain = |value: u64| [(String::new(), value)];
    [
        family(
            "stack_valid",
            "Whether the stack's files are what is running.",
            plain(node.problems.lock().is_empty().into()),
        ),
        family(
            "reload_failures_total",
            "Reloads that were refused.",
            plain(node.failed_reloads.load(Relaxed)),
        ),
        family("pipeline_state", "1 for the state that the pipeline is in.", states),
        family("pipeline_failures_total", "Runs that have failed.", each(|status| status.failures)),
        family("pipeline_read_bytes_total", "Bytes that the source has given.", each(|status| status.bytes)),
        family("pipeline_unread_bytes", "What topics hold that a subscriber has not delivered.", lags),
        family("pipeline_stalled_seconds", "For how long it has had work and finished none.", each(stalled)),
        family(
            "stage_received_total",
            "Events that have entered the stage.",
            each_stage(|tally| tally.received),
        ),
        family(
            "stage_sent_total",
            "Events that the stage has passed on, made or written.",
            each_stage(|tally| tally.sent),
        ),
        family(
            "stage_rejected_total",
            "Events that the stage has rejected.",
            each_stage(|tally| tally.rejected),
        ),
    ]
    .concat()
}
