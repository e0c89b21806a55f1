//! Prometheus's text format. Anyone may read it, so its labels are names, never a pipeline's text.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use weir_api::metrics::{Family, Meter, families};
use weir_engine::{Costs, Tally};

use crate::backlogs::unread_bytes;
use crate::node::Node;
use crate::runner::{Phase, Status};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

fn heading(name: &str, help: &str, kind: &str) -> String {
    format!("# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}\n")
}

fn line(name: &str, labels: &str, value: impl Display) -> String {
    match labels {
        "" => format!("weir_{name} {value}\n"),
        labels => format!("weir_{name}{{{labels}}} {value}\n"),
    }
}

/// A sample is its labels and its value.
fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) -> String {
    let mut text = heading(name, help, if name.ends_with("_total") { "counter" } else { "gauge" });
    text.extend(samples.into_iter().map(|(labels, value)| line(name, &labels, value)));
    text
}

fn latencies(stages: &[(String, Tally, Costs)]) -> String {
    let name = "stage_latency_seconds";
    let mut text = heading(name, "How long a batch of events was in the stage.", "histogram");
    let [bucket, sum, count] = ["bucket", "sum", "count"].map(|part| format!("{name}_{part}"));
    let bounds = Costs::BOUNDS.map(|bound| bound.as_secs_f64().to_string());
    for (labels, _, costs) in stages {
        let mut total = 0;
        for (bound, batches) in bounds.iter().map(String::as_str).chain(["+Inf"]).zip(costs.batches) {
            total += batches;
            text += &line(&bucket, &format!("{labels},le=\"{bound}\""), total);
        }
        text.extend([line(&sum, labels, costs.latency.as_secs_f64()), line(&count, labels, total)]);
    }
    text
}

fn of_module((name, Family { kind, series }): (String, Family)) -> String {
    let mut text = heading(&name, "A module's own.", ["counter", "gauge", "summary"][kind as usize]);
    for (labels, (value, count)) in series {
        text += &match kind {
            Meter::Timer => {
                line(&format!("{name}_sum"), &labels, value) + &line(&format!("{name}_count"), &labels, count)
            }
            Meter::Counter | Meter::Gauge => line(&name, &labels, value),
        };
    }
    text
}

pub fn render(node: &Node) -> String {
    let statuses = node.statuses();
    // Neither a pipeline's name nor an operator's has a character that would need escaping.
    let label = |status: &Status| format!("pipeline=\"{}\"", status.pipeline.name);
    let each = |value: fn(&Status) -> u64| statuses.iter().map(move |status| (label(status), value(status)));
    let unread = unread_bytes(&node.state.folder);
    let (mut stages, mut waits, mut backlogs) = (Vec::new(), Vec::new(), Vec::new());
    for status in &statuses {
        let (pipeline, probe) = (&status.pipeline, &status.pipeline.probe);
        let counted = pipeline.stages.iter().zip(probe.tallies()).zip(probe.costs());
        for (index, (((operator, _), tally), costs)) in counted.enumerate() {
            let labels = format!("{},stage=\"{index}\",operator=\"{operator}\"", label(status));
            let backlog = pipeline.subscriber_at(index).and_then(|name| unread.get(name));
            backlogs.extend(backlog.map(|bytes| (labels.clone(), bytes)));
            waits.push((labels.clone(), probe.lag(index).as_secs_f64()));
            stages.push((labels, tally, costs));
        }
    }
    let each_stage = |value: fn(&Tally) -> u64| {
        stages.iter().map(move |(labels, tally, _)| (labels.clone(), value(tally)))
    };
    let states = statuses.iter().flat_map(|status| {
        Phase::ALL.map(|phase| {
            (format!("{},state=\"{}\"", label(status), phase.name()), u8::from(phase == status.phase))
        })
    });
    let stalled = |status: &Status| status.pipeline.probe.stalled_for().as_secs();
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
        family(
            "stage_bytes_total",
            "Bytes that the stage has read as a source or printed as a sink.",
            stages.iter().map(|(labels, _, costs)| (labels.clone(), costs.bytes)),
        ),
        family(
            "stage_busy_seconds_total",
            "Time that workers have spent in the stage.",
            stages.iter().map(|(labels, _, costs)| (labels.clone(), costs.busy.as_secs_f64())),
        ),
        family("stage_lag_seconds", "For how long the oldest batch in the stage has been there.", waits),
        family(
            "stage_lag_bytes",
            "What waits on disk for a subscriber, or for a sink with a queue.",
            backlogs,
        ),
        latencies(&stages),
        families().into_iter().map(of_module).collect(),
    ]
    .concat()
}
