//! Nodes that come, go and hang while events flow.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::{LONG, Stack};
use crate::support::clouds::{Cloud, s3_query};
use crate::support::node::Node;
use crate::support::services::MINIO_KEYS;
use crate::support::{numbered, parse_lines, sorted, wait_for};

const TOTALS: &str = "by host { window 1min { summarize n = count(), bytes = sum(bytes) } }";
const START: u64 = 1_700_000_000;

/// Events go through a topic with no key and one with a key.
struct Flow {
    stack: Stack,
    random: fastrand::Rng,
    sent: String,
    count: u64,
}

impl Flow {
    fn new() -> Option<Self> {
        let stack = Stack::new(&["weir.events", "weir.keyed"])?;
        let quick = "-X session.timeout.ms=2000 -X heartbeat.interval.ms=200 -X fetch.wait.max.ms=20";
        let source = format!("from kafka :{} --topic raw {quick}", stack.kafka.port);
        stack.folder.pipeline("ingest", &format!("{source} | publish events"));
        stack.folder.pipeline("key", "subscribe events | set host = lower(host) | publish keyed --key host");
        let archive = r#"fork { select id | to ${env("NODE")}.ids.json }"#;
        let totals = format!(r#"subscribe keyed | {archive} | {TOTALS} | to ${{env("NODE")}}.totals.json"#);
        stack.folder.pipeline("totals", &totals);
        Some(Self { stack, random: fastrand::Rng::with_seed(9), sent: String::new(), count: 0 })
    }

    /// `time` gets the event's number.
    fn put(&mut self, count: u64, time: impl Fn(u64) -> u64) -> String {
        let event = |id| {
            let (host, bytes, time) = (self.random.u8(..20), self.random.u16(..), START + time(id));
            format!("{{\"id\":{id},\"time\":{time},\"host\":\"H{host}\",\"bytes\":{bytes}}}\n")
        };
        let lines: String = (self.count..self.count + count).map(event).collect();
        self.stack.kafka.client.call("put", &["raw", &lines]);
        self.count += count;
        lines
    }

    /// The events' time goes some twenty times as fast as the clock, so a takeover spans several windows.
    fn feed_until(&mut self, mut is_done: impl FnMut(&Stack) -> bool) {
        wait_for(LONG, || {
            let lines = self.put(40, |id| id / 20);
            self.sent += &lines;
            std::thread::sleep(Duration::from_millis(80));
            is_done(&self.stack)
        });
    }

    fn feed_until_busy(&mut self, nodes: &[&Node]) {
        let read = |node: &Node, name| {
            node.metric(&format!("weir_pipeline_read_bytes_total{{pipeline=\"{name}\"}}"))
        };
        let is_busy =
            |node: &&Node| ["ingest", "key", "totals"].iter().all(|name| read(node, *name) > Some(2000.0));
        self.feed_until(|_| nodes.iter().all(is_busy));
    }

    /// Closes every window, and compares with one process that reads the events from a file.
    fn check(&mut self) {
        let (count, Stack { folder, .. }) = (self.count, &self.stack);
        folder.write("sent.json", &self.sent);
        let alone = folder.run(&format!("from sent.json | set host = lower(host) | {TOTALS}")).ok();
        self.put(3000, |_| count / 20 + 600);
        let distinct = |text: String| text.lines().map(str::to_owned).collect::<BTreeSet<_>>();
        let (alone, stack) = (distinct(alone), &self.stack);
        let shared = || {
            let mut totals = distinct(stack.gathered(".totals.json"));
            // The events that close the windows have one of their own.
            let last =
                alone.iter().filter_map(|line| line.split_once("window_start")).map(|(_, end)| end).max();
            totals.retain(|line| line.split_once("window_start").map(|(_, end)| end) <= last);
            std::thread::sleep(Duration::from_millis(100));
            totals
        };
        wait_for(LONG, || {
            let shared = shared();
            assert_eq!(shared.difference(&alone).next(), None, "{}", stack.rejects());
            shared == alone
        });
        let ids = parse_lines(&stack.gathered(".ids.json"));
        let ids: BTreeSet<_> = ids.iter().filter_map(|event| event["id"].as_u64()).collect();
        assert!((0..count).all(|id| ids.contains(&id)));
        assert_eq!(stack.rejects(), "");
    }
}

#[test]
fn three_nodes_give_the_totals_of_one_though_one_is_killed_and_another_joins() {
    let Some(mut flow) = Flow::new() else { return };
    let [a, b, c] = ["a", "b", "c"].map(|name| flow.stack.start(name));
    flow.feed_until_busy(&[&a, &b, &c]);
    flow.feed_until(|stack| !stack.folder.read("s/b.totals.json").is_empty());
    drop(b);
    let d = flow.stack.start("d");
    flow.feed_until_busy(&[&d]);
    flow.check();
    [a, c, d].into_iter().for_each(|node| _ = node.process.stop().ends(0, "the node has stopped"));
}

#[test]
fn a_node_that_hangs_and_wakes_changes_no_total() {
    let Some(mut flow) = Flow::new() else { return };
    let [a, b] = ["a", "b"].map(|name| flow.stack.start(name));
    flow.feed_until_busy(&[&a, &b]);
    flow.feed_until(|stack| !stack.folder.read("s/b.totals.json").is_empty());
    b.process.signal(Signal::STOP);
    // The other closes windows of every host, so it has had the shares for longer than a takeover.
    let seen = flow.stack.folder.read("s/a.totals.json").len();
    flow.feed_until(|stack| {
        let totals = stack.folder.read("s/a.totals.json");
        (0..20).all(|host| totals[seen..].contains(&format!("\"h{host}\"")))
    });
    b.process.signal(Signal::CONT);
    flow.check();
}

#[test]
fn one_node_follows_a_bucket_and_another_goes_on_from_its_positions() {
    let (Some(stack), Some(cloud)) = (Stack::new(&[]), Cloud::s3()) else { return };
    let source =
        format!("from s3://logs/{} --follow --interval 50ms", s3_query(cloud.server.port, MINIO_KEYS.1));
    stack.folder.pipeline("follow", &format!(r#"{source} | enumerate nth | to ${{env("NODE")}}.out.json"#));
    let counted = |count| (0..count).map(|n| format!("{{\"nth\":{n},\"n\":{n}}}\n")).collect::<String>();
    let first = stack.start("a");
    cloud.put("1.json", &numbered(0..3));
    wait_for(LONG, || stack.gathered(".out.json").lines().count() == 3);
    // The shelf is stored when the run begins, and then with the object's position.
    wait_for(LONG, || {
        stack.kafka.client.ask("any(b'1.json' in (m.value() or b'') for m in read('weir-state'))") == "true"
    });
    first.process.stop().ends(0, "this node runs it");

    let mut nodes = Vec::from(["b", "c"].map(|name| (name, stack.start(name))));
    cloud.put("2.json", &numbered(3..5));
    wait_for(LONG, || stack.gathered(".out.json").lines().count() >= 5);
    let distinct =
        || String::from_iter(stack.gathered(".out.json").split_inclusive('\n').collect::<BTreeSet<_>>());
    assert_eq!(sorted(&distinct()), counted(5));
    nodes.retain(|(name, _)| stack.folder.read(&format!("s/{name}.out.json")).is_empty());
    nodes.push(("d", stack.start("d")));
    cloud.put("3.json", &numbered(5..6));
    wait_for(LONG, || sorted(&distinct()) == counted(6));
    assert_eq!(stack.gathered(".out.json").matches("\"n\":0").count(), 1);
}

#[test]
fn a_backlog_that_comes_after_a_silence_has_no_late_events() {
    let Some(mut flow) = Flow::new() else { return };
    let node = flow.stack.start("a");
    node.process.says("\"totals\",\"message\":\"this node has the shares");
    // The pause with which a run begins is over by then.
    std::thread::sleep(Duration::from_secs(7));
    flow.sent = flow.put(12_000, |id| id / 20);
    flow.check();
}

#[test]
fn an_outage_of_kafka_changes_no_total() {
    let Some(mut flow) = Flow::new() else { return };
    let node = flow.stack.start("a");
    flow.feed_until(|stack| !stack.gathered(".totals.json").is_empty());
    flow.stack.kafka.client.ask("set_up(False)");
    // Longer than the session, so the node loses its shares.
    node.process.says("Kafka at");
    std::thread::sleep(Duration::from_secs(4));
    flow.stack.kafka.client.ask("set_up(True)");
    let before = flow.stack.gathered(".totals.json").len();
    flow.feed_until(|stack| stack.gathered(".totals.json").len() > before);
    flow.check();
}
