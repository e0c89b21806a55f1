//! What topics keep for a stack's pipelines, and for those that it no longer has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use weir_api::{Diagnostic, Result, TopicPattern};
use weir_topic::{Disk, TopicStatus};

use crate::stack::{Pipeline, check_name};

/// Makes topics keep events for a subscriber, even if it is paused or cannot start.
pub fn enrol(pipeline: &Pipeline, state: &Path) -> Result<()> {
    let Some(pattern) =
        pipeline.topics.subscribes.as_ref().filter(|_| pipeline.is_endless && pipeline.shared.is_none())
    else {
        return Ok(());
    };
    Disk::open(state)?.enrol(&weir_engine::named_subscriber(&pipeline.name), pattern)
}

/// By subscriber. Topics that cannot be read give nothing rather than something wrong.
pub fn unread_bytes(state: &Path) -> BTreeMap<String, u64> {
    let mut unread = BTreeMap::new();
    let topics = Disk::open(state).and_then(|disk| disk.status()).unwrap_or_default();
    for subscriber in topics.into_iter().flat_map(|topic| topic.subscribers) {
        *unread.entry(subscriber.name).or_default() += subscriber.unread_bytes;
    }
    unread
}

/// A warning for each topic that is kept for a sink or a pipeline which is gone.
pub fn abandoned(state: &Path, is_present: impl Fn(&str) -> bool) -> Vec<Diagnostic> {
    let topics = match Disk::open(state).and_then(|disk| disk.status()) {
        Ok(topics) => topics,
        Err(error) => return vec![error],
    };
    let queues = topics.iter().filter_map(|status| abandoned_queue(status, &is_present));
    let subscribers =
        topics.iter().flat_map(|status| &status.subscribers).map(|subscriber| &*subscriber.name);
    // A command's name is its text, which no pipeline can be called.
    let gone: BTreeSet<_> =
        subscribers.filter(|name| check_name(name).is_ok() && !is_present(name)).collect();
    let warn = |name| {
        Diagnostic::warning(format!("topics keep events for `{name}`, which no longer reads them")).help(
            format!(
                "their publishers wait once they are full; put it back, or run `weir topics forget {name}`"
            ),
        )
    };
    queues.chain(gone.into_iter().map(warn)).collect()
}

fn abandoned_queue(status: &TopicStatus, is_present: impl Fn(&str) -> bool) -> Option<Diagnostic> {
    let (topic, name) = (&status.topic, status.topic.strip_prefix(TopicPattern::QUEUES)?);
    let own = status.subscribers.iter().find(|subscriber| subscriber.name == name);
    let unread = own.map_or(status.bytes, |own| own.unread_bytes);
    (unread > 0 && !is_present(name)).then(|| {
        Diagnostic::warning(format!("the topic `{topic}` keeps {unread} bytes for a sink that was removed"))
            .help(format!(
                "put the sink back, or read them with `weir 'subscribe {topic} --once'` and delete the topic"
            ))
    })
}
