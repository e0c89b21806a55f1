//! What topics on Kafka promise to one node, and to the commands and requests around it.

use super::{LONG, Stack};
use crate::support::binary::Exit;
use crate::support::{numbered, sorted, wait_for};

impl Stack {
    fn run_inside(&self, pipeline: &str) -> Exit {
        self.call_inside(&[pipeline])
    }

    fn call_inside(&self, arguments: &[&str]) -> Exit {
        let mut command = self.folder.command(env!("CARGO_BIN_EXE_weir"), arguments);
        Exit::of(command.current_dir(self.folder.path("s")).env("NODE", "-").spawn().unwrap())
    }
}

#[test]
fn events_keep_their_types_in_topics_that_events_name() {
    let Some(stack) = Stack::new(&[]) else { return };
    let events = "{\"k\":\"a b\",\"n\":1.50,\"big\":18446744073709551616}\n{\"k\":\"c\",\"n\":null}\n";
    stack
        .folder
        .write("s/in.json", format!("{events}{{\"k\":\"c\",\"long\":\"{}\"}}", "x".repeat(1_000_000)));
    let publish = "from in.json | set at = 10.0.0.1 if k == \"c\" else 1 | publish order.${k}";
    stack.run_inside(publish).ends(3, "the limit of 990000 bytes");
    assert_eq!(sorted(&stack.run_inside("subscribe order.* --once | drop at").ok()), sorted(events));
    let typed = stack.run_inside("subscribe order.c --once | select t = type_of(at)").ok();
    assert_eq!(typed, stack.run_inside("from in.json | head 1 | select t = type_of(10.0.0.1)").ok());
    assert_eq!(stack.run_inside("subscribe other --once").ok(), "");
    stack.run_inside("subscribe order.*").ends(2, "add `--once`");
    assert!(!stack.folder.state.path().join("topics").exists());
}

#[test]
fn a_push_and_a_command_use_the_stacks_key_and_state_outlives_every_node() {
    let Some(stack) = Stack::new(&["weir.t"]) else { return };
    stack.folder.write("s/in.json", numbered(0..20));
    stack.folder.write("s/none.json", "");
    stack.folder.pipeline("ingest", "from none.json | publish t --key n");
    stack.folder.pipeline("new", r#"subscribe t | deduplicate n | to ${env("NODE")}.out.json"#);
    let node = stack.start("a");
    assert_eq!(node.call("POST", "topics/t/events", &numbered(0..10)).0, 200);
    wait_for(LONG, || sorted(&stack.gathered(".out.json")) == numbered(0..10));
    node.process.stop().ends(0, "shares [0, 1, 2, 3]");

    stack.run_inside("from in.json | publish t").ok();
    let _node = stack.start("b");
    wait_for(LONG, || stack.folder.read("s/b.out.json").lines().count() >= 10);
    assert_eq!(sorted(&stack.folder.read("s/b.out.json")), numbered(10..20));
}

#[test]
fn a_message_that_is_read_twice_is_published_once() {
    let Some(stack) = Stack::new(&["weir.t"]) else { return };
    let source =
        |group| format!("from kafka :{} --topic raw --group {group} | publish t --key n", stack.kafka.port);
    stack.folder.pipeline("ingest", &source("first"));
    stack.folder.pipeline("copy", "subscribe t | to out.json");
    let _node = stack.start("a");
    stack.kafka.client.call("put", &["raw", &numbered(0..40)]);
    wait_for(LONG, || stack.folder.read("s/out.json").lines().count() == 40);
    // Another group begins with the oldest message.
    stack.folder.pipeline("ingest", &source("second"));
    let mut published = 0;
    wait_for(LONG, || {
        published += stack.kafka.client.ask("take('weir.t')").matches('{').count();
        published == 80
    });
    stack.kafka.client.call("put", &["raw", &numbered(40..80)]);
    wait_for(LONG, || stack.folder.read("s/out.json").lines().count() >= 80);
    assert_eq!(sorted(&stack.folder.read("s/out.json")), numbered(0..80));
}

#[test]
fn dead_letters_are_replayed_into_kafka() {
    let Some(stack) = Stack::new(&["weir.t"]) else { return };
    stack.folder.write("s/in.json", "{}\nn=1\n");
    stack.call_inside(&["--rejects", "letters.json", "from in.json | discard"]).ends(0, "1 record rejected");
    stack
        .call_inside(&["rejects", "replay", "--from", "letters.json", "read kv | publish t"])
        .ends(0, "replayed");
    assert_eq!(stack.run_inside("subscribe t --once").ok(), numbered([1]));
}

#[test]
fn a_state_that_is_larger_than_a_message_moves() {
    let Some(stack) = Stack::new(&["weir.t"]) else { return };
    let event = |n| format!("{{\"n\":{n},\"k\":\"{n}{}\"}}\n", "x".repeat(10_000));
    stack.folder.write("s/some.json", (0..130).map(event).collect::<String>());
    stack.folder.write("s/more.json", (0..131).map(event).collect::<String>());
    stack.folder.write("s/none.json", "");
    stack.folder.pipeline("ingest", "from none.json | publish t --key 0");
    stack.folder.pipeline("new", r#"subscribe t | deduplicate k | select n | to ${env("NODE")}.out.json"#);
    stack.run_inside("from some.json | publish t").ok();
    let node = stack.start("a");
    wait_for(LONG, || stack.gathered(".out.json") == numbered(0..130));
    node.process.stop().ends(0, "");
    stack.run_inside("from more.json | publish t").ok();
    let _node = stack.start("b");
    wait_for(LONG, || !stack.folder.read("s/b.out.json").is_empty());
    assert_eq!(stack.folder.read("s/b.out.json"), numbered([130]));
}
