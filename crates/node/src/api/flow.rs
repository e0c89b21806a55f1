//! The running pipelines, and how they connect.

use serde_json::{Value, json};
use weir_topic::Disk;

use crate::backlogs::unread_bytes;
use crate::node::Node;
use crate::runner::Status;
use crate::{Graph, Problem};

pub fn pipeline(status: &Status) -> Value {
    let (pipeline, probe) = (&status.pipeline, &status.pipeline.probe);
    let counted = pipeline.stages.iter().zip(probe.tallies()).zip(probe.costs());
    let stages = counted.enumerate().map(|(stage, (((operator, text), tally), costs))| {
        json!({
            "operator": operator,
            "text": text,
            "received": tally.received,
            "sent": tally.sent,
            "rejected": tally.rejected,
            "bytes": costs.bytes,
            "busy_seconds": costs.busy.as_secs_f64(),
            "lag_seconds": probe.lag(stage).as_secs_f64(),
            "is_sink": pipeline.outlets.iter().any(|outlet| outlet.stage == stage),
            "is_step": pipeline.steps.contains(&stage),
            "queue": pipeline.subscriber_at(stage).filter(|_| stage > 0),
        })
    });
    json!({
        "name": pipeline.name,
        "state": status.phase.name(),
        "text": pipeline.shown,
        "subscribes": pipeline.topics.subscribes.as_ref().map(|pattern| pattern.as_str()),
        "publishes": pipeline.topics.publishes,
        "failures": status.failures,
        "error": status.error,
        "error_stage": status.error.as_ref().and_then(|error: &Problem| pipeline.stage_of(error)),
        "warning": status.warning,
        "bytes": status.bytes,
        "stages": stages.collect::<Vec<_>>(),
    })
}

pub fn describe(node: &Node) -> Value {
    let statuses = node.statuses();
    let graph = Graph::of_pipelines(statuses.iter().map(|status| &*status.pipeline));
    let nodes = graph.nodes.iter().map(|(kind, lines)| json!({"kind": kind, "name": lines[0]}));
    let topics = Disk::open(&node.state.folder).and_then(|disk| disk.status()).unwrap_or_default();
    let topics = topics.iter().map(|status| json!({"name": status.topic, "bytes": status.bytes}));
    json!({
        "has_stack": !node.folder.is_bare,
        "is_editable": node.folder.is_editable(),
        "problems": *node.problems.lock(),
        "pipelines": statuses.iter().map(pipeline).collect::<Vec<_>>(),
        "nodes": nodes.collect::<Vec<_>>(),
        "edges": graph.edges,
        "topics": topics.collect::<Vec<_>>(),
        "unread_bytes": unread_bytes(&node.state.folder),
    })
}
