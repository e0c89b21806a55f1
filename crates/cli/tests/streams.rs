//! Time, lanes and restarts, through the command.

use std::io::Write;

use rustix::process::Signal;
use weir_api::Time;

use crate::kafka::Kafka;
use crate::support::binary::Folder;
use crate::support::node::tell;
use crate::support::services::free_port;
use crate::support::wait_until;

const COUNT: &str = "{ summarize n = count() } | select n";

fn at(times: impl IntoIterator<Item = i64>) -> String {
    times.into_iter().map(|time| format!("{{\"time\":{time}}}\n")).collect()
}

fn counts(counts: &[usize]) -> String {
    counts.iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

#[test]
fn files_that_cover_the_same_time_share_their_windows() {
    let folder = Folder::new();
    ["a.json", "b.json", "c.json"].into_iter().for_each(|name| folder.write(name, at(0..150)));
    assert_eq!(folder.run(&format!("from *.json | window 1min {COUNT}")).ok(), counts(&[180, 180, 90]));
    let running = folder.launch(&format!("from *.json --follow | window 1min {COUNT}"));
    running.prints(&counts(&[180, 180]));
    assert_eq!(running.stop().ends(0, "following"), counts(&[180, 180]));
}

#[test]
fn windows_that_are_held_back_stay_within_the_budget() {
    let folder = Folder::new();
    folder.write("a.json", at(0..5000));
    folder.write("b.json", at([0, 4999]));
    let exit = folder
        .feed(&["--memory", "100k", "from a.json b.json | window 1s { summarize n = count() } | top n"], "");
    assert_eq!(exit.ends(3, "the oldest close early"), "{\"n\":1,\"count\":4999}\n{\"n\":2,\"count\":1}\n");
}

#[test]
fn partitions_that_are_read_one_after_the_other_share_their_windows() {
    let Some(kafka) = Kafka::new("t", 3) else { return };
    kafka.client.call("put", &["t", &at((0..18_000).map(|n| n / 30))]);
    let source = format!("from kafka :{} --topic t --exit", kafka.port);
    assert_eq!(Folder::new().run(&format!("{source} | window 1min {COUNT}")).ok(), counts(&[1800; 10]));
}

#[test]
fn a_connection_that_is_behind_holds_the_windows_open() {
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.listen(
        "tcp",
        port,
        &format!("from tcp :{port} --listen | fork {{ to seen.json }} | window 1h {COUNT}"),
    );
    let mut slow = tell(port, &at([0, 1]));
    folder.comes_to_hold("seen.json", &at([1]));
    let _quick = tell(port, &at([2, 3000, 6000, 9000]));
    folder.comes_to_hold("seen.json", &at([9000]));
    slow.write_all(at([5, 3500, 7000]).as_bytes()).unwrap();
    running.prints("\n");
    assert_eq!(running.stop().ok(), counts(&[6]));
}

#[test]
fn silence_closes_windows_and_expires_keys_and_the_future_closes_none() {
    let (folder, port, now) = (Folder::new(), free_port(), Time::now().as_second());
    let pipeline = format!(
        "from tcp :{port} --listen | fork {{ expire --ttl 1s | where state == \"expired\" | to dead.json }} | window 1s {COUNT}"
    );
    let running = folder.listen("tcp", port, &pipeline);
    let _open = tell(port, &at([now + 86_400, now + 86_401, now + 1, now + 1]));
    running.prints("\n");
    folder.comes_to_hold("dead.json", "expired");
    assert_eq!(running.stop().ok(), counts(&[2]));
}

fn post(port: u16, body: &str) {
    wait_until(|| crate::support::services::is_bound("tcp", port));
    let stream = tell(port, &format!("POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    assert!(std::io::read_to_string(stream).unwrap().contains(" 200 OK"));
}

#[test]
fn a_long_window_behind_a_webhook_is_whole_after_kills_and_stops() {
    let (folder, port) = (Folder::new(), free_port());
    let pipeline = format!("from webhook :{port} | by key {{ window 1d {COUNT} }} | to out.json");
    for (round, signal) in [Signal::KILL, Signal::TERM, Signal::KILL].into_iter().enumerate() {
        let running = folder.launch(&pipeline);
        (0..5).for_each(|n| post(port, &format!("{{\"key\":1,\"time\":{}}}", round * 5 + n)));
        running.signal(signal);
        running.wait();
        assert_eq!(folder.read("out.json"), "");
    }
    let running = folder.launch(&pipeline);
    post(port, "{\"key\":2,\"time\":90000}");
    folder.comes_to_hold("out.json", "\n");
    running.stop().ok();
    assert_eq!(folder.read("out.json"), "{\"key\":1,\"n\":15}\n");
}

#[test]
fn an_alert_outlasts_a_reload_of_others_and_a_restart() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("hot", &format!("from tcp :{port} --listen | by host {{ alert n > 0 }} | select it = f\"{{n}} {{alert.state}}\" | to out.json"));
    let send = |n: usize| {
        wait_until(|| crate::support::services::is_bound("tcp", port));
        drop(tell(port, &format!("{{\"time\":1,\"host\":\"a\",\"n\":{n}}}\n")))
    };
    let node = folder.serve(&[]);
    send(1);
    folder.comes_to_hold("s/out.json", "firing");
    folder.pipeline("other", "subscribe x | discard");
    node.reaches("other", "running");
    send(2);
    node.process.stop().ends(0, "");
    let node = folder.serve(&[]);
    drop((
        wait_until(|| crate::support::services::is_bound("tcp", port)),
        tell(port, "{\"time\":2,\"host\":\"a\",\"n\":3}{\"time\":3,\"host\":\"a\",\"n\":0}\n"),
    ));
    folder.comes_to_hold("s/out.json", "resolved");
    node.process.stop().ends(0, "");
    assert_eq!(folder.read("s/out.json"), "{\"it\":\"1 firing\"}\n{\"it\":\"0 resolved\"}\n");
}

/// Each case is a pipeline, its inputs and waits, and its output.
#[test]
fn timers_follow_the_clock_of_a_test() {
    let hot = |host: &str, time: u32, n: u32| {
        format!("--- input\n{{\"time\":{time},\"host\":\"{host}\",\"n\":{n}}}\n")
    };
    let wait = |length: &str| format!("--- wait {length}\n");
    let alert = "by host { alert n > 0 --for 1min --repeat 10min } | select it = f\"{to_epoch(alert.time)} {alert.state}\"";
    let cases = [
        (alert, hot("a", 0, 1) + &wait("59s"), ""),
        (alert, hot("a", 0, 1) + &wait("25min"), "60 firing,660 firing,1260 firing"),
        // Its clock is behind the others', which is no reason to fire.
        (alert, hot("b", 300, 0) + &hot("b", 301, 0) + &hot("a", 0, 1) + &wait("30s") + &hot("a", 30, 0), ""),
        // A firing alert keeps its key, and an idle key with nothing to remember goes.
        (
            "by host --idle 1min { alert n > 0 } | select it = alert.state",
            hot("a", 0, 1) + &wait("1h") + &hot("a", 3600, 0),
            "firing,resolved",
        ),
        (
            "by host --idle 1min { changed n } | select it = host",
            hot("a", 0, 1) + &hot("a", 0, 1) + &wait("2min") + &hot("a", 120, 1),
            "a,a",
        ),
        (
            "by host --idle 1min { throttle 1 --per 1h } | select it = host",
            hot("a", 0, 1) + &wait("9min") + &hot("a", 540, 1),
            "a",
        ),
        // Forgetting a key first closes its window.
        (
            "by host --idle 1min { window 9 { summarize n = count() } } | select it = f\"{n}\"",
            hot("a", 0, 1) + &wait("2min") + &hot("a", 120, 1),
            "1,1",
        ),
        (
            "by host { measure --interval 1min } | select it = host",
            hot("a", 0, 1) + &wait("90s") + &hot("b", 90, 1),
            "a,a,b",
        ),
    ];
    let folder = Folder::new();
    for (index, (pipeline, course, output)) in cases.iter().enumerate() {
        let output: String =
            output.split_terminator(',').map(|it| format!("{{\"it\":\"{it}\"}}\n")).collect();
        folder.pipeline(&format!("p{index}"), &format!("subscribe t | {pipeline} | to out.json"));
        folder.write(
            &format!("s/tests/p{index}.test"),
            format!("=== {pipeline}\n--- now 2026-01-31T12:00:00Z\n{course}--- output\n{output}"),
        );
    }
    let exit = folder.feed(&["test", "s"], "");
    assert!(exit.status == 0 && exit.stdout.contains("8 passed"), "{}{}", exit.stdout, exit.stderr);
}
