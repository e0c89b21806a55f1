//! Where a pipeline runs when nodes share its stack, and whether it is right there.

mod keys;

use weir_api::{Diagnostic, Publication, Registry, Result, Span};
use weir_engine::Plan;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its source is the node's own, or shares its messages out by itself.
    Everywhere,
    /// It reads the shares of topics that its node has.
    Shares,
    /// Every node would read the same, so only one does.
    Alone,
}

impl Role {
    /// A source that is not known to be safe on every node runs on one.
    pub fn of(plan: &Plan) -> Self {
        let Some(source) = plan.source_use() else {
            return match plan.source().subscribes() {
                Some(_) if plan.is_endless() => Self::Shares,
                Some(_) => Self::Alone,
                None => Self::Everywhere,
            };
        };
        let is_everywhere = match &*source.connector {
            "file" | "index" | "table" | "nic" | "unix" | "udp" | "riemann" => true,
            "tcp" => source.has("listen") || source.has("keep-listening"),
            "zmq" => source.has("bind"),
            "kafka" | "eventhub" => !source.has("exit") || source.has("group"),
            "sqs" | "amqp" | "beanstalkd" | "redis" => true,
            _ => plan.source().has_waiting_clients(),
        };
        if is_everywhere { Self::Everywhere } else { Self::Alone }
    }
}

/// Refuses a pipeline whose results would depend on the number of nodes. `text` is what `plan` was made from,
/// and `published` is every `publish` of the stack, with its pipeline's name.
pub fn check_split(
    plan: &Plan,
    text: &str,
    registry: &Registry,
    published: &[(String, Publication)],
) -> Result<()> {
    let (role, source) = (Role::of(plan), plan.stages()[0].span);
    let refuse = |message: &str, help: &str| Err(Diagnostic::error(message).at(source).help(help));
    if plan.source_use().is_some_and(|used| used.connector == "kinesis") {
        return refuse(
            "`from kinesis` keeps its positions on one machine, where no other node could take them over",
            "read the stream in a stack of its own with `to kafka`, or use `weir deploy aws`",
        );
    }
    if plan.source().subscribes().is_some() && plan.source().facts().endless && !plan.is_endless() {
        return refuse(
            "on Kafka, a subscriber cannot wait for events and then end, as it would with `head`",
            "add `--once` for what the topic holds now, or leave `head` out",
        );
    }
    let reads_files = plan.source_use().is_some_and(|used| used.connector == "file");
    if let Some(table) =
        plan.uses().iter().find(|used| used.connector == "table" && !used.is_source && !reads_files)
    {
        return Err(Diagnostic::error(
            "each node has a table of its own, and would get only a part of these events",
        )
        .at(table.span)
        .help("write them to a bucket, and `enrich` from there with `--refresh`"));
    }
    if role != Role::Everywhere && plan.is_endless() && plan.has_bridge() {
        return refuse(
            "a pipeline that reads back what it has written cannot keep positions",
            "use `parse FIELD FORMAT` in place of `write … | read …`",
        );
    }
    let is_moved = plan.source().following().is_some_and(|own| own.start() != weir_api::Start::Stored);
    match role {
        Role::Shares if is_moved => refuse(
            "`--start` cannot move a cursor that is on Kafka",
            "rename the pipeline to read from the beginning",
        ),
        Role::Alone if plan.source().broker().is_none() => Ok(()),
        Role::Shares => keys::check(plan, text, registry, published),
        _ => keys::check(plan, text, registry, &[]),
    }
}

/// An operator that would be wrong if it saw only some of the events, whichever those are.
pub fn first_stateful(plan: &Plan, text: &str, registry: &Registry) -> Option<Span> {
    keys::check(plan, text, registry, &[]).err()?.span()
}
