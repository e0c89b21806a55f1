//! A node's life: restarts, reloads and stopping.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::binary::Folder;
use crate::support::node::{Node, tell};
use crate::support::services::{free_port, is_bound, listener};
use crate::support::{numbered, parse_lines, wait_until};

#[test]
fn a_failed_pipeline_is_started_again_while_the_others_run() {
    let (folder, (taken, port)) = (Folder::new(), listener());
    folder.pipeline("listener", &format!("from tcp :{port} --listen | to heard.json"));
    folder.pipeline("once", "from in.json | to copy.json");
    folder.write("s/in.json", numbered([1]) + "{bad\n");
    let node = folder.serve(&[]);
    node.reaches("once", "finished");
    assert_eq!(folder.read("s/copy.json"), numbered([1]));
    assert_eq!(node.call("GET", "rejects?pipeline=once", "").1["total"], 1);
    wait_until(|| node.pipeline("listener")["failures"].as_u64() > Some(1));
    assert_eq!(node.send("GET /readyz", &[], "").0, 503);
    drop(taken);
    node.becomes_ready();
    tell(port, &numbered([2]));
    folder.comes_to_hold("s/heard.json", &numbered([2]));

    folder.feed(&["serve", "s", "--state", "s/.weir"], "").ends(1, "another node is using");
    let exit = node.process.stop();
    let log = parse_lines(&exit.stderr);
    let failure = log.iter().find(|entry| entry["level"] == "error").unwrap();
    assert!(failure["pipeline"] == "listener" && failure["file"] == "s/pipelines/listener.weir", "{failure}");
    assert_eq!(exit.status, 0);
}

#[test]
fn a_finite_pipeline_is_tried_again_only_while_that_repeats_nothing() {
    let folder = Folder::new();
    folder.pipeline("p", "from in.json | to out.json");
    let node = folder.serve(&[]);
    wait_until(|| node.pipeline("p")["failures"].as_u64() > Some(1));
    folder.write("s/new.json", "{bad\n");
    std::fs::rename(folder.path("s/new.json"), folder.path("s/in.json")).unwrap();
    node.process.says("waits to be changed or resumed");
    assert_eq!(node.pipeline("p")["state"], "failed");
    folder.write("s/in.json", numbered([1]));
    node.call("POST", "pipelines/p/resume", "");
    node.reaches("p", "finished");
    assert_eq!(folder.read("s/out.json"), numbered([1]));
    assert_eq!(node.call("GET", "rejects", "").1["total"], 1);
}

#[test]
fn a_reload_touches_only_what_has_changed() {
    let (folder, [steady, changing]) = (Folder::new(), [free_port(), free_port()]);
    folder.write("s/weir.yaml", "variables: {tag: old}");
    folder.write("s/operators/o.weir", "def mark { set tag = $tag }");
    folder.pipeline("steady", &format!("from tcp :{steady} --listen | deduplicate n | to steady.json"));
    folder.pipeline("changing", &format!("from tcp :{changing} --listen | mark | to changing.json"));
    let node = folder.serve(&[]);
    node.becomes_ready();
    let mut connection = tell(steady, &numbered([1]));
    folder.comes_to_hold("s/steady.json", &numbered([1]));

    // One mistake holds back the whole of a change.
    folder.pipeline("broken", "from a.json | sotr n | discard");
    folder.write("s/weir.yaml", "variables: {tag: new}");
    node.process.signal(Signal::HUP);
    node.process.says("the old one goes on");
    assert_eq!(node.call("GET", "pipelines", "").1["problems"][0]["file"], "s/pipelines/broken.weir");
    tell(changing, &numbered([1]));
    folder.comes_to_hold("s/changing.json", "{\"n\":1,\"tag\":\"old\"}");

    std::fs::remove_file(folder.path("s/pipelines/broken.weir")).unwrap();
    node.process.says("added, changed or removed: 1");
    node.becomes_ready();
    tell(changing, &numbered([2]));
    folder.comes_to_hold("s/changing.json", "{\"n\":2,\"tag\":\"new\"}");
    assert_eq!(node.pipeline("changing")["failures"], 0);
    connection.write_all(numbered([1, 2]).as_bytes()).unwrap();
    node.process.stop().ends(0, "");
    assert_eq!(folder.read("s/steady.json"), numbered([1, 2]));
}

#[test]
fn edited_and_restarted_pipelines_go_on_where_they_were() {
    let folder = Folder::new();
    let append = |numbers: std::ops::Range<usize>| {
        let file = std::fs::File::options().append(true).create(true).open(folder.path("s/in.json"));
        file.unwrap().write_all(numbered(numbers).as_bytes()).unwrap();
    };
    folder.pipeline("in", "from in.json --follow | publish t");
    folder.pipeline("out", "subscribe t | to out.json");
    append(0..3);
    let node = folder.serve(&[]);
    folder.comes_to_hold("s/out.json", &numbered(0..3));
    node.call("PUT", "pipelines/in", "from in.json --follow | where n >= 0 | publish t");
    node.call("PUT", "pipelines/out", "subscribe t | select n | to out.json");
    append(3..6);
    folder.comes_to_hold("s/out.json", &numbered(3..6));
    node.process.stop().ends(0, "");
    append(6..9);
    let node = folder.serve(&[]);
    folder.comes_to_hold("s/out.json", &numbered(6..9));
    node.process.stop().ends(0, "");
    assert_eq!(folder.read("s/out.json"), numbered(0..9));
}

#[test]
fn a_sink_that_hangs_is_named_and_can_be_replaced_without_loss() {
    let (folder, (_silent, port)) = (Folder::new(), listener());
    folder.write("s/in.json", numbered(0..3));
    folder.pipeline("in", "from in.json --follow | publish t");
    folder.pipeline("other", "subscribe t | to other.json");
    for name in ["mended", "left"] {
        folder.pipeline(name, &format!("subscribe t | to http://127.0.0.1:{port}/ --timeout 1h"));
    }
    let node = folder.serve(&["--stop-timeout", "200ms"]);
    folder.comes_to_hold("s/other.json", &numbered(0..3));
    node.reaches("mended", "stalled");
    assert!(node.send("GET /readyz", &[], "").1.contains("\"mended\":\"stalled\""));
    let lag = "weir_pipeline_unread_bytes{pipeline=\"mended\"} ";
    let lag =
        || node.send("GET /metrics", &[], "").1.split_once(lag).unwrap().1.lines().next().unwrap().to_owned();
    assert_ne!(lag(), "0");
    assert_eq!(node.call("PUT", "pipelines/mended", "subscribe t | to mended.json").0, 200);
    folder.comes_to_hold("s/mended.json", &numbered(0..3));
    wait_until(|| lag() == "0");
    node.process.stop().ends(1, "stopped before all was delivered");
}

/// How many threads and open files it has.
fn holdings(node: &Node) -> [usize; 2] {
    ["task", "fd"]
        .map(|kind| std::fs::read_dir(format!("/proc/{}/{kind}", node.process.id())).unwrap().count())
}

/// How often each thread but the first, which watches the files, has gone to sleep.
fn naps(node: &Node) -> BTreeSet<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", node.process.id())).unwrap().flatten();
    let others = threads.filter(|thread| thread.file_name() != *node.process.id().to_string());
    let naps = others.filter_map(|thread| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        let count = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap();
        Some(format!("{:?} {count}", thread.file_name()))
    });
    naps.collect()
}

#[test]
fn an_idle_pipeline_sleeps_until_input_or_a_stop() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from tcp :{port} --listen | deduplicate n | to out.json"));
    folder.pipeline("u", &format!("from udp :{} | to udp.json", free_port()));
    folder.pipeline("w", &format!("from webhook :{} | to webhook.json", free_port()));
    let node = folder.serve(&[]);
    node.becomes_ready();
    wait_until(|| is_bound("tcp", port));
    let mut client = tell(port, "");
    for n in 0..2 {
        client.write_all(numbered([n]).as_bytes()).unwrap();
        folder.comes_to_hold("s/out.json", &numbered([n]));
        wait_until(|| {
            let before = naps(&node);
            std::thread::sleep(Duration::from_millis(400));
            !before.is_empty() && naps(&node) == before
        });
    }
    let exit = node.process.stop();
    assert!(!exit.stderr.contains("still under way"), "{}", exit.stderr);
    exit.ends(0, "");
}

#[test]
fn timers_go_off_in_an_idle_pipeline() {
    let folder = Folder::new();
    folder.pipeline("operator", "subscribe t | measure --interval 2s | to counts.json");
    let port = free_port();
    folder.pipeline("sink", &format!("from tcp :{port} --listen | to out.parquet --max-age 2s"));
    let node = folder.serve(&[]);
    wait_until(|| is_bound("tcp", port) && folder.files().iter().any(|file| file.contains(".subscribers/")));
    node.call("POST", "topics/t/events", &numbered([1]));
    tell(port, &numbered([1]));
    folder.comes_to_hold("s/counts.json", "\"events\":1");
    wait_until(|| folder.files().iter().any(|file| file.starts_with("s/out") && file.ends_with(".parquet")));
    assert!(!node.process.stop().stderr.contains("still under way"));
}

#[test]
fn a_removed_pipeline_gives_back_its_threads_and_sockets() {
    let (folder, ports) = (Folder::new(), [(); 8].map(|()| free_port()));
    folder.write("s/weir.yaml", "");
    let node = folder.serve(&[]);
    let before = holdings(&node);
    for (index, port) in ports.iter().enumerate() {
        folder.pipeline(&format!("tcp{index}"), &format!("from tcp :{port} --listen | to {index}.json"));
        folder.pipeline(&format!("file{index}"), "from *.log --follow | discard");
    }
    assert_eq!(node.call("POST", "reload", "").1["pipelines"].as_array().unwrap().len(), 16);
    node.becomes_ready();
    let _clients = ports.map(|port| tell(port, "{}\n"));
    std::fs::remove_dir_all(folder.path("s/pipelines")).unwrap();
    // The API keeps a few threads for a while.
    wait_until(
        || matches!(holdings(&node), [threads, files] if threads <= before[0] + 3 && files <= before[1]),
    );
    assert!(!ports.iter().any(|port| is_bound("tcp", *port)));
}

#[test]
fn topics_keep_events_for_a_subscriber_that_cannot_start_or_is_gone() {
    let folder = Folder::new();
    folder.write("s/in.json", numbered(0..20_000));
    folder.write("s/out", "");
    folder.pipeline("in", "from in.json --follow | publish t --max-size 64Ki");
    folder.pipeline("quick", "subscribe t | discard");
    folder.pipeline("late", "subscribe t | to out/late.json");
    let node = folder.serve(&[]);
    wait_until(|| node.pipeline("late")["failures"].as_u64() > Some(0));
    node.process.says("`late` has yet to read");
    std::fs::remove_file(folder.path("s/out")).unwrap();
    node.call("POST", "pipelines/late/resume", "");
    wait_until(|| folder.read("s/out/late.json") == numbered(0..20_000));
    node.process.stop().ends(0, "");
    std::fs::remove_file(folder.path("s/pipelines/late.weir")).unwrap();
    folder.serve(&[]).process.says("weir topics forget late");
}

#[test]
fn a_start_holds_for_the_first_run_only() {
    let folder = Folder::new();
    let add = |n: usize| {
        folder.write(&format!("s/in/{n}.json"), numbered([n]));
        folder.feed(&["--state", "s/.weir", "publish t"], numbered([n])).ok();
    };
    folder.pipeline("file", "from in/*.json --follow --start end | to file.json");
    folder.pipeline("topic", "subscribe t --start end | to topic.json");
    folder.pipeline("all", "subscribe t --start beginning | to all.json");
    add(0);
    let node = folder.serve(&[]);
    node.process.says("from the end");
    wait_until(|| node.has_drained("topic") && node.has_drained("all"));
    node.process.stop().ends(0, "");
    add(1);
    let outputs = || ["file", "topic", "all"].map(|name| folder.read(&format!("s/{name}.json")));
    let node = folder.serve(&[]);
    wait_until(|| outputs() == [numbered([1]), numbered([1]), numbered(0..2)]);
    node.call("PUT", "pipelines/topic", "subscribe t --start beginning | to topic.json");
    wait_until(|| outputs()[1] == numbered([1, 0, 1]));
}

#[test]
fn a_table_that_is_made_anew_has_its_header() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | to a.csv");
    let node = folder.serve(&[]);
    for n in 0..2 {
        node.call("POST", "topics/t/events", &numbered([n]));
        wait_until(|| folder.read("s/a.csv") == format!("n\n{n}\n") && node.has_drained("p"));
        std::fs::remove_file(folder.path("s/a.csv")).unwrap();
    }
}

#[test]
fn an_output_that_is_moved_or_deleted_is_made_anew() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | to out/a.json");
    let node = folder.serve(&[]);
    let push = |n: usize| {
        node.call("POST", "topics/t/events", &numbered([n]));
        wait_until(|| folder.read("s/out/a.json") == numbered([n]) && node.has_drained("p"));
    };
    push(0);
    std::fs::rename(folder.path("s/out/a.json"), folder.path("s/a.json.1")).unwrap();
    push(1);
    std::fs::remove_dir_all(folder.path("s/out")).unwrap();
    push(2);
    assert_eq!(folder.read("s/a.json.1"), numbered([0]));
}
