//! `publish` and `subscribe`.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{TopicPattern, Topics};
use weir_engine::{Plan, Settings};

use crate::support::binary::Folder;
use crate::support::generate::{json_record, seeds};
use crate::support::mocks::{assert_complete, brisk};
use crate::support::namespace::on_own_disk;
use crate::support::node::tell;
use crate::support::services::free_port;
use crate::support::{numbered, parse_lines, wait_until};

fn publish(folder: &Folder, topic: &str, events: impl AsRef<[u8]>) {
    folder.feed(&[&format!("publish {topic}")], events).ok();
}

fn status(folder: &Folder) -> Vec<serde_json::Value> {
    parse_lines(&folder.feed(&["topics", "list"], "").ok())
}

fn plan(pipeline: &str) -> Plan {
    Plan::new(pipeline, weir_cli::registry().into(), Arc::default()).unwrap()
}

#[test]
fn json_comes_back_as_it_went_in_through_two_topics() {
    for mut rng in seeds(1) {
        let (folder, input): (_, String) =
            (Folder::new(), (0..9000).map(|n| json_record(&mut rng, n) + "\n").collect());
        publish(&folder, "first", &input);
        folder.run("subscribe first --once | publish second").ok();
        for topic in ["first", "second"] {
            assert!(folder.run(&format!("subscribe {topic} --once")).ok() == input);
        }
    }
}

#[test]
fn types_and_schemas_come_back_in_any_mix() {
    let folder = Folder::new();
    let eve = |kind: &str, n: usize| format!("{{\"event_type\":\"{kind}\",\"n\":{n},\"s\":\"10.0.0.1\"}}\n");
    let kinds = ["dns", r#"we\"ird\n{="#, "flow"];
    folder.write("eve.json", (0..300).map(|n| eve(kinds[n % 3], n)).collect::<String>());
    let typed =
        "if n % 2 == 0 { set v = [10.0.0.1, 10.0.0.0/8, {t: 2026-01-31T12:00:00.000000001Z, d: 5min}] }";
    let look = "select kind = #schema, s = type_of(s), ip = type_of(v[0]), net = type_of(v[1]), t = type_of(v[2].t), all = this";
    let mut expected = String::new();
    for format in ["suricata", "json"] {
        folder.run(&format!("from eve.json read {format} | {typed} | publish t")).ok();
        expected += &folder.run(&format!("from eve.json read {format} | {typed} | {look}")).ok();
    }
    assert!(expected.contains(r#""kind":"suricata.dns","s":"string","ip":"ip","net":"subnet","t":"time""#));
    assert_eq!(folder.run(&format!("subscribe t --once | {look}")).ok(), expected);
}

#[test]
fn a_number_that_is_too_long_for_the_json_reader_comes_back() {
    let (folder, number) = (Folder::new(), format!("0.{}", "1".repeat(5000)));
    folder.feed(&["read csv | publish t"], format!("n\n{number}")).ok();
    assert!(folder.run("subscribe t --once").ok() == format!("{{\"n\":{number}}}\n"));
}

#[test]
fn events_name_their_topics_and_cannot_leave_the_folder() {
    let folder = Folder::new();
    let names = [
        "order",
        "order.paid",
        "order.paid.card",
        "orders",
        "../../up",
        ".subscribers",
        &"x".repeat(201),
        "",
    ];
    let input: String = names.iter().map(|name| format!("{{\"event\":\"{name}\"}}\n")).collect();
    folder.feed(&["publish ${event}"], input).ends(3, "2 records rejected");
    let read =
        |pattern: &str| folder.run(&format!("subscribe {pattern} --once | select event | write lines")).ok();
    assert_eq!(read("order.*"), "order\norder.paid\norder.paid.card\n");
    assert_eq!(read("order.paid"), "order.paid\n");
    assert_eq!((read("*").lines().count(), read("_")), (6, read("*")));
    assert_eq!((read("%2E.%2F..%2Fup"), status(&folder).len()), ("../../up\n".into(), 6));
}

#[test]
fn mistakes_are_refused_before_the_run() {
    for (pipeline, message) in [
        ("subscribe a.* | fork { publish a.b } | publish c", "feeds itself through the topic `a.b`"),
        ("publish ../a", "cannot be the name of a topic"),
        ("publish a.*", "is a pattern"),
        ("publish a --max-size 1k", "64Ki"),
        ("subscribe a.*.c", "only the last part"),
        ("subscribe ../a", "is not a pattern"),
        ("subscribe a | sort n", "never ends"),
    ] {
        Folder::new().run(pipeline).ends(2, message);
    }
}

#[test]
fn a_plan_lists_its_topics() {
    let topics =
        plan("subscribe in.* | if a { publish x } else { fork { publish ${b} } | publish y }").topics();
    let (subscribes, publishes) = (Some(TopicPattern::new("in.*")), vec!["x".into(), "y".into()]);
    assert_eq!(topics, Topics { subscribes, publishes, publishes_by_event: true });
    assert_eq!(topics.feeds(&plan("subscribe y | discard").topics()), Some("y"));
    assert_eq!(plan("from a.json | to b.json").topics(), Topics::default());
}

#[test]
fn a_cycle_through_topics_that_events_name_comes_to_an_end() {
    let folder = Folder::new();
    publish(&folder, "ring", "{\"n\":0,\"next\":\"ring\"}\n");
    let mut settings = Settings { state: Some(folder.state.path().into()), ..brisk() };
    let stop = settings.interrupt.clone();
    settings.reporter = Arc::new(move |warning| stop.store(warning.message().contains("16 topics"), Relaxed));
    let report =
        weir_engine::run(plan("subscribe ring | select n = n + 1, next | publish ${next}"), settings, drop);
    assert_eq!(report.rejected, 1);
    assert_eq!(folder.run("subscribe ring --once | select n").ok(), numbered(0..16));
}

#[test]
fn each_subscriber_gets_everything_and_goes_on_where_it_stopped_with_its_state() {
    let folder = Folder::new();
    let (early, counting) = (folder.launch("subscribe t.*"), "subscribe t.* | enumerate i");
    publish(&folder, "t.a", numbered(0..2));
    let late = folder.launch(counting);
    late.prints("\"n\":1");
    assert_eq!(late.stop().ok(), "{\"i\":0,\"n\":0}\n{\"i\":1,\"n\":1}\n");
    publish(&folder, "t.b", numbered(2..3));
    let late = folder.launch(counting);
    [&early, &late].iter().for_each(|running| running.prints("\"n\":2"));
    folder.run(counting).ends(1, "another process");
    assert_eq!((early.stop().ok(), late.stop().ok()), (numbered(0..3), "{\"i\":2,\"n\":2}\n".into()));
    assert_eq!(folder.run("subscribe t.a | head 1").ok(), numbered(0..1));
    let subscribers = status(&folder)[1]["subscribers"].as_array().unwrap().clone();
    assert!(subscribers.len() == 2 && subscribers.iter().all(|subscriber| subscriber["unread_bytes"] == 0));
}

#[test]
fn a_subscriber_can_begin_at_either_end() {
    let folder = Folder::new();
    publish(&folder, "t", numbered(0..2));
    let running = folder.launch("subscribe t --start end");
    wait_until(|| status(&folder)[0]["subscribers"][0]["unread_bytes"] == 0);
    running.stop().ok();
    publish(&folder, "t", numbered(2..3));
    for (pipeline, first) in [("subscribe t", 2), ("subscribe t --start beginning", 0)] {
        let running = folder.launch(pipeline);
        running.prints("\"n\":2");
        assert_eq!(running.stop().ok(), numbered(first..3));
    }
}

#[test]
fn a_named_pipeline_keeps_its_cursor_and_the_state_of_unchanged_operators() {
    let (folder, warnings) = (Folder::new(), Arc::new(Mutex::new(Vec::new())));
    let run_until = |stages: &str, last: &str| {
        let (told, pipeline) =
            (warnings.clone(), format!("{stages} | to {}", folder.path("out.json").display()));
        let settings = Settings {
            name: Some("audit".into()),
            state: Some(folder.state.path().into()),
            reporter: Arc::new(move |warning| told.lock().push(warning.message().to_owned())),
            ..brisk()
        };
        let stop = settings.interrupt.clone();
        let watch = |_| _ = stop.fetch_or(folder.read("out.json").contains(last), Relaxed);
        assert_complete(&weir_engine::run(plan(&pipeline), settings, watch));
    };
    publish(&folder, "t", numbered([0, 1]));
    run_until("subscribe t | deduplicate n | enumerate i", "\"n\":1");
    publish(&folder, "t", numbered([1, 2]));
    run_until("subscribe t.* | enumerate j | deduplicate n", "\"n\":2");
    assert_eq!(folder.read("out.json"), "{\"i\":0,\"n\":0}\n{\"i\":1,\"n\":1}\n{\"j\":1,\"n\":2}\n");
    assert!(matches!(&warnings.lock()[..], [only] if only.contains("`enumerate i` is dropped")));
    assert_eq!(status(&folder)[0]["subscribers"].as_array().unwrap().len(), 1);
    folder.feed(&["topics", "forget", "audit"], "").ok();
    folder.feed(&["topics", "forget", "audit"], "").ends(1, "there is no subscriber");
}

#[test]
fn a_full_topic_holds_its_publisher_back_until_a_subscriber_comes() {
    let (folder, events) = (Folder::new(), numbered(0..20_000));
    folder.write("in.json", &events);
    let publisher = folder.launch("from in.json | publish t --max-size 64Ki");
    publisher.says("the topic `t` is full at 65536 bytes, and has no subscriber; waiting");
    let subscriber = folder.launch("subscribe t");
    subscriber.prints("\"n\":19999");
    publisher.wait().ends(0, "");
    assert!(subscriber.stop().ok() == events);
    assert!(status(&folder)[0]["bytes"].as_u64().unwrap() <= 65536);
}

#[test]
fn a_publisher_that_is_stopped_while_it_waits_adds_what_it_holds() {
    let (folder, port) = (Folder::new(), free_port());
    let publisher =
        folder.listen("tcp", port, &format!("from tcp :{port} --listen | publish t --max-size 64Ki"));
    tell(port, &numbered(0..8000));
    publisher.says("waiting");
    publisher.stop().ends(0, "");
    assert!(folder.run("subscribe t --once").ok() == numbered(0..8000));
}

#[test]
fn a_full_disk_holds_a_chain_of_topics_back_until_there_is_room() {
    let (folder, pad) = (Folder::new(), "x".repeat(1000));
    let events: String = (0..6000).map(|n| format!("{{\"n\":{n},\"pad\":\"{pad}\"}}\n")).collect();
    folder.write("in.json", &events);
    on_own_disk(folder.state.path(), "8m", || {
        let (middle, last) = ("subscribe a | publish b --max-size 2Mi", "subscribe b | select n");
        let ballast = folder.state.path().join("ballast");
        std::fs::write(&ballast, vec![1; 9 << 20]).unwrap_err();
        let publisher = folder.launch("from in.json | publish a --max-size 8Mi");
        publisher.says("the disk of the topic `a` is full");
        std::fs::write(&ballast, vec![1; 4 << 20]).unwrap();
        let (middle, last) = (folder.launch(middle), folder.launch(last));
        last.prints("\"n\":5999");
        publisher.wait().ends(0, "");
        middle.stop().ends(0, "");
        assert!(last.stop().ok() == numbered(0..6000));
    });
}

#[test]
fn a_subscriber_that_cannot_store_its_cursor_tries_again() {
    let folder = Folder::new();
    on_own_disk(folder.state.path(), "2m", || {
        let (subscriber, ballast) = (folder.launch("subscribe t"), folder.state.path().join("ballast"));
        let is_level = || status(&folder)[0]["subscribers"][0]["unread_bytes"] == 0;
        publish(&folder, "t", numbered([0]));
        wait_until(is_level);
        std::fs::write(&ballast, vec![1; 3 << 20]).unwrap_err();
        // It fits in the block that the topic already has.
        publish(&folder, "t", numbered([1]));
        subscriber.says("cannot store the positions");
        assert!(!is_level());
        std::fs::remove_file(ballast).unwrap();
        wait_until(is_level);
        assert_eq!(subscriber.stop().ends(0, ""), numbered(0..2));
    });
}

#[test]
fn damage_becomes_a_dead_letter_and_the_rest_is_read() {
    let folder = Folder::new();
    (0..3).for_each(|n| publish(&folder, "t", numbered([n])));
    let segment = folder.state.path().join("topics/t").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[36 + 30] ^= 1;
    std::fs::write(segment, bytes).unwrap();
    let subscriber = folder.launch("subscribe t");
    subscriber.prints("\"n\":2");
    assert_eq!(subscriber.stop().ends(3, "36 bytes of the topic `t` are damaged"), numbered([0, 2]));
    assert!(
        parse_lines(&folder.feed(&["rejects", "list", "--source", "t"], "").ok())[0]["data_base64"]
            .is_string()
    );
}

#[test]
fn a_killed_subscriber_misses_nothing_and_its_state_stays_level_with_its_cursor() {
    for mut rng in seeds(1) {
        let (folder, pipeline) = (Folder::new(), "subscribe t | enumerate i | to out.json");
        let mut publisher = folder.launch("from stdin --follow | publish t");
        let (mut input, mut sent) = (publisher.stdin(), 0);
        for _ in 0..8 {
            let subscriber = folder.launch(pipeline);
            for _ in 0..rng.usize(..30) {
                input.write_all(numbered(sent..sent + 100).as_bytes()).unwrap();
                sent += 100;
                std::thread::sleep(Duration::from_millis(rng.u64(..20)));
            }
            drop(subscriber);
        }
        drop(input);
        publisher.wait().ok();
        let subscriber = folder.launch(pipeline);
        wait_until(|| status(&folder)[0]["subscribers"][0]["unread_bytes"] == 0);
        drop(subscriber);
        let written = parse_lines(&folder.read("out.json"));
        assert!(written.iter().all(|event| event["i"] == event["n"]));
        assert_eq!(written.iter().map(|event| event["n"].as_u64()).collect::<BTreeSet<_>>().len(), sent);
    }
}

#[test]
fn stored_lines_keep_their_spelling() {
    let folder = Folder::new();
    folder
        .feed(
            &["read suricata | if n == 1 { select a = 10.0.0.1 } | publish t"],
            "{\"event_type\":\"dns\"}\n{\"n\":1}\n",
        )
        .ok();
    folder.run("subscribe t --once | publish u").ok();
    let segment = folder.state.path().join("topics/u").read_dir().unwrap().next().unwrap().unwrap().path();
    let lines = String::from_utf8(std::fs::read(segment).unwrap()[28..].to_vec()).unwrap();
    assert_eq!(lines, "1\"suricata.dns\"{\"event_type\":\"dns\"}\n1\"suricata\"=DgEPAyJhIgoKAAAB\n");
}
