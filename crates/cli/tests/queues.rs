//! The queues that keep a dead sink from stopping the others of its pipeline.

use std::io::Write;
use std::net::UdpSocket;
use std::ops::Range;

use rustix::process::Signal;

use crate::support::binary::Folder;
use crate::support::clouds::{Cloud, s3_query};
use crate::support::node::{Node, tell};
use crate::support::services::{MINIO_KEYS, free_port, is_bound};
use crate::support::web::Collector;
use crate::support::{numbered, wait_until};

fn serve(folder: &Folder) -> Node {
    folder.serve(&["--stop-timeout", "200ms"])
}

fn add(folder: &Folder, numbers: Range<usize>) {
    let file = std::fs::File::options().append(true).create(true).open(folder.path("s/in.json"));
    file.unwrap().write_all(numbered(numbers).as_bytes()).unwrap();
}

fn forks(sinks: &[&str]) -> String {
    let forks: String = sinks.iter().map(|sink| format!("fork {{ {sink} }} | ")).collect();
    format!("from in.json --follow | {forks}to out.json")
}

fn dead() -> Collector {
    let collector = Collector::new();
    collector.set_down(true);
    collector
}

#[test]
fn a_dead_sink_stops_no_other_and_gets_its_events_after_a_kill() {
    let (folder, dead, live) = (Folder::new(), dead(), Collector::new());
    folder.pipeline("p", &forks(&[&dead.sink(), &live.sink()]));
    folder.pipeline("all", "subscribe * | to all.json");
    let node = serve(&folder);
    for numbers in [0..3, 3..6] {
        add(&folder, numbers.clone());
        folder.comes_to_hold("s/out.json", &numbered(numbers.clone()));
        wait_until(|| live.accepted() == numbered(0..numbers.end));
    }
    node.reaches("p~1", "stalled");
    assert!(node.send("GET /readyz", &[], "").1.contains("\"p~1\":\"stalled\""));
    assert!(node.pipeline("p~1")["text"].as_str().unwrap().ends_with(&dead.sink()));
    assert_eq!(node.pipeline("p")["state"], "running");
    node.process.signal(Signal::KILL);
    node.process.wait();

    // Nothing but the queue has them now.
    std::fs::remove_file(folder.path("s/in.json")).unwrap();
    dead.set_down(false);
    let node = serve(&folder);
    wait_until(|| dead.accepted() == numbered(0..6));
    node.process.stop().ends(0, "");
    assert_eq!(folder.read("s/all.json"), "");
}

#[test]
fn a_queue_passes_to_the_repaired_sink_and_is_kept_for_a_removed_one() {
    let (folder, first, second) = (Folder::new(), dead(), dead());
    let odd = format!("where n % 2 == 1 | {}", second.sink());
    folder.pipeline("p", &forks(&[&first.sink(), &odd]));
    add(&folder, 0..4);
    let node = serve(&folder);
    folder.comes_to_hold("s/out.json", &numbered(0..4));
    wait_until(|| ["p~1", "p~2"].iter().all(|name| node.pipeline(name)["bytes"].as_u64() > Some(0)));

    // The second sink moves up, and must not get the events of the first.
    assert_eq!(node.call("PUT", "pipelines/p", &forks(&[&odd])).0, 200);
    node.process.says("`%queue.p~1` keeps");
    assert_eq!(node.call("PUT", "pipelines/p", &forks(&["where n % 2 == 1 | to odd.json"])).0, 200);
    wait_until(|| folder.read("s/odd.json") == numbered([1, 3]));
    node.process.stop();
    folder.feed(&["--state", "s/.weir", "subscribe %queue.p~1 --once | to kept.json"], "").ends(0, "");
    assert_eq!(folder.read("kept.json"), numbered(0..4));

    let node = serve(&folder);
    node.process.says("`%queue.p~1` keeps");
    first.set_down(false);
    assert_eq!(node.call("PUT", "pipelines/p", &forks(&["to odd.json", &first.sink()])).0, 200);
    wait_until(|| first.accepted() == numbered(0..4));
    node.process.stop().ends(0, "");
}

#[test]
fn a_full_queue_holds_the_pipeline_back_and_names_its_sink() {
    let (folder, sink) = (Folder::new(), dead());
    folder.pipeline("p", &forks(&[&sink.sink()]));
    folder.write("s/weir.yaml", "queue_size: 1Ki");
    folder.feed(&["check", "s"], "").ends(2, "`queue_size`");
    folder.write("s/weir.yaml", "queue_size: 64Ki");
    add(&folder, 0..20_000);
    let node = serve(&folder);
    node.process.says("is full at 65536 bytes, and `p~1` has yet to read");
    assert!(!folder.read("s/out.json").contains(&numbered([19_999])));
    sink.set_down(false);
    wait_until(|| sink.accepted() == numbered(0..20_000) && folder.read("s/out.json") == numbered(0..20_000));
    node.process.stop().ends(0, "");
}

#[test]
fn a_socket_in_a_branch_has_a_queue_too() {
    let (folder, [input, output]) = (Folder::new(), [free_port(), free_port()]);
    let branches = format!("if n < 2 {{ to tcp 127.0.0.1:{output} }} else {{ to out.json }}");
    folder.pipeline("p", &format!("from tcp :{input} --listen | {branches}"));
    let node = serve(&folder);
    wait_until(|| is_bound("tcp", input));
    for numbers in [[0, 2], [1, 3]] {
        tell(input, &numbered(numbers));
        folder.comes_to_hold("s/out.json", &numbered([numbers[1]]));
    }
    node.process.stop();
    let listener = folder.listen("tcp", output, &format!("from tcp :{output} --listen"));
    let node = serve(&folder);
    listener.prints(&numbered(0..2));
    node.process.stop().ends(0, "");
}

#[test]
fn a_bucket_has_a_queue_too() {
    let Some(cloud) = Cloud::s3() else { return };
    let folder = Folder::new();
    let pipeline =
        |port| forks(&[&format!("to s3 \"logs/a.json{}\" --max-age 100ms", s3_query(port, MINIO_KEYS.1))]);
    folder.pipeline("p", &pipeline(free_port()));
    add(&folder, 0..3);
    let node = serve(&folder);
    node.reaches("p~1", "stalled");
    add(&folder, 3..6);
    folder.comes_to_hold("s/out.json", &numbered(0..6));
    assert!(!node.pipeline("p~1").to_string().contains(MINIO_KEYS.1));
    assert_eq!(node.call("PUT", "pipelines/p", &pipeline(cloud.server.port)).0, 200);
    wait_until(|| node.has_drained("p~1"));
    node.process.stop();
    assert_eq!(cloud.ask("take()"), numbered(0..6));
}

#[test]
fn an_object_is_finished_before_its_queue_is_full() {
    let Some(cloud) = Cloud::s3() else { return };
    let folder = Folder::new();
    let query = s3_query(cloud.server.port, MINIO_KEYS.1);
    folder.pipeline("p", &forks(&[&format!("to s3 \"logs/a.json{query}\" --max-age 1h")]));
    folder.write("s/weir.yaml", "queue_size: 64Ki");
    let node = folder.serve(&[]);
    for step in 0..20 {
        add(&folder, step * 400..(step + 1) * 400);
        folder.comes_to_hold("s/out.json", &numbered(0..(step + 1) * 400));
    }
    node.process.stop().ends(0, "");
    assert!(cloud.ask("take()") == numbered(0..8000));
}

#[test]
fn sinks_that_are_written_alike_have_a_queue_each() {
    let (folder, first, second, twin) = (Folder::new(), dead(), dead(), dead());
    let text = |sinks: &[&str]| format!("def ship($url) {{ to http ${{$url}} }}\n{}", forks(sinks));
    let ship = |rest: usize, to: &Collector| {
        format!(
            "where n % 2 == {rest} | ship \"{}\"",
            to.sink().split(' ').find(|word| word.contains("://")).unwrap()
        )
    };
    let low = format!("where n < 2 | {}", twin.sink());
    let high = format!("where n >= 2 | {}", twin.sink());
    folder.pipeline("p", &text(&[&ship(0, &first), &ship(1, &second), &low, &high]));
    let node = serve(&folder);
    for numbers in [0..2, 2..4] {
        add(&folder, numbers.clone());
        folder.comes_to_hold("s/out.json", &numbered(numbers));
    }

    // The second use of the operator moves up, and must not get the events of the first.
    assert_eq!(node.call("PUT", "pipelines/p", &text(&[&ship(1, &second), &low, &high])).0, 200);
    node.process.says("`%queue.p~1` keeps");
    second.set_down(false);
    twin.set_down(false);
    wait_until(|| second.accepted() == numbered([1, 3]));
    wait_until(|| (0..4).all(|n| twin.accepted().contains(&numbered([n]))));
}

#[test]
fn what_a_listener_has_heard_passes_to_the_repaired_sink() {
    let (folder, broken, repaired, [tcp, udp]) =
        (Folder::new(), dead(), Collector::new(), [free_port(), free_port()]);
    let pipelines = |sink: &Collector| {
        [
            ("t", format!("from tcp :{tcp} --listen | {}", sink.sink())),
            ("u", format!("from udp :{udp} | {}", sink.sink())),
        ]
    };
    pipelines(&broken).iter().for_each(|(name, text)| folder.pipeline(name, text));
    let node = serve(&folder);
    wait_until(|| is_bound("tcp", tcp) && is_bound("udp", udp));
    let mut connection = tell(tcp, &numbered([0]));
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(numbered([1]).as_bytes(), ("127.0.0.1", udp)).unwrap();
    let lag = |unit: &str, pipeline: &str, stage: &str| {
        node.metric(&format!("weir_stage_lag_{unit}{{pipeline=\"{pipeline}\",{stage}}}")).unwrap_or(-1.0)
    };
    let (source, sink) = ("stage=\"0\",operator=\"subscribe\"", "stage=\"1\",operator=\"to\"");
    wait_until(|| ["t~1", "u~1"].iter().all(|name| lag("seconds", name, sink) > 0.2));
    assert_eq!(lag("seconds", "t~1", source), 0.0);
    assert!(lag("bytes", "t", sink) > 0.0 && lag("bytes", "t", sink) == lag("bytes", "t~1", source));

    for (name, text) in pipelines(&repaired) {
        assert_eq!(node.call("PUT", &format!("pipelines/{name}"), &text).1["text"], text);
    }
    wait_until(|| {
        (0..2).all(|n| repaired.accepted().contains(&numbered([n]))) && lag("bytes", "t", sink) == 0.0
    });
    // Only the sink has changed, so the client is still connected.
    connection.write_all(numbered([2]).as_bytes()).unwrap();
    wait_until(|| repaired.accepted().contains(&numbered([2])));
}

#[test]
fn a_listeners_events_outlast_a_folder_that_cannot_be_written() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from tcp :{port} --listen | to out/${{n}}/a.json"));
    folder.write("s/out", "");
    let node = serve(&folder);
    wait_until(|| is_bound("tcp", port));
    tell(port, &numbered(0..3));
    node.process.says("cannot write out/0/a.json");

    // An event whose own name cannot be used must not hold the others back.
    folder.write("s/new/1", "");
    node.call("PUT", "pipelines/p", &format!("from tcp :{port} --listen | to new/${{n}}/a.json"));
    wait_until(|| [0, 2].iter().all(|&n| folder.read(&format!("s/new/{n}/a.json")) == numbered([n])));
    wait_until(|| node.call("GET", "rejects", "").1["rejects"][0]["data"] == "{\"n\":1}");
}
