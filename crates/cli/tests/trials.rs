//! Running a client's pipeline through the node's API, and settling dead letters there.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::binary::{Folder, SECRET};
use crate::support::node::{Node, tell};
use crate::support::services::free_port;
use crate::support::{numbered, parse_lines, sorted, wait_until};

/// Returns the status, and the body as it comes. HTTP/1.0 has no chunks.
fn begin(node: &Node, path: &str, request: &Value, file: &[u8]) -> (u16, BufReader<TcpStream>) {
    let body = [format!("{request}\n").as_bytes(), file].concat();
    let head = format!(
        "POST /api/v1/{path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n",
        node.token,
        body.len()
    );
    let mut stream = TcpStream::connect(("127.0.0.1", node.port)).unwrap();
    stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
    let mut answer = BufReader::new(stream);
    let head: Vec<_> =
        (&mut answer).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    (head[0][9..12].parse().unwrap(), answer)
}

fn whole(node: &Node, path: &str, request: &Value, file: &[u8]) -> (u16, String) {
    let (status, answer) = begin(node, path, request, file);
    (status, std::io::read_to_string(answer).unwrap())
}

fn event_in(line: &str) -> Option<String> {
    Some(format!("{}\n", line.strip_prefix("{\"event\":")?.strip_suffix('}')?))
}

/// The events of a trial that must succeed.
#[track_caller]
fn events(node: &Node, request: Value, file: &[u8]) -> String {
    let (status, body) = whole(node, "trials", &request, file);
    let end = parse_lines(&body).pop().unwrap();
    assert!(status == 200 && end["end"].is_object() && end["end"]["error"].is_null(), "{request}: {body}");
    body.lines().filter_map(event_in).collect()
}

fn empty_stack() -> (Folder, Node) {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "variables: {least: 2}");
    folder.write("s/operators/own.weir", "def large() { where n >= $least }");
    let node = folder.serve(&[]);
    (folder, node)
}

#[test]
fn a_trial_gives_the_events_of_any_stage_and_writes_nothing() {
    let (folder, node) = empty_stack();
    folder.write("s/a.json", numbered(0..6));
    let files = folder.files();
    let pipeline =
        "from a.json | large | fork { head 1 | to one.json } | if n == 3 { import } else { where n != 4 }
        | write csv | read csv | tail 1 | publish t";
    let expected: [&[usize]; 12] = [
        &[0, 1, 2, 3, 4, 5],
        &[2, 3, 4, 5],
        &[2, 3, 4, 5],
        &[2],
        &[2],
        &[2, 5],
        &[3],
        &[2, 5],
        &[2, 5],
        &[2, 5],
        &[5],
        &[5],
    ];
    for (stage, numbers) in expected.into_iter().enumerate() {
        let shown = events(&node, json!({"pipeline": pipeline, "stage": stage}), b"");
        assert_eq!(shown, numbered(numbers.iter().copied()), "stage {stage}");
    }
    assert_eq!(events(&node, json!({"pipeline": pipeline}), b""), numbered([5]));
    assert_eq!(events(&node, json!({"pipeline": "from a.json | head 1 | discard"}), b""), numbered([0]));
    assert_eq!(folder.files(), files);
}

#[test]
fn a_file_stands_in_for_the_source() {
    let (folder, node) = empty_stack();
    let exact = "{\"z\":1.50,\"10\":18446744073709551617,\"2\":1e3}\n";
    folder.feed(&["to a.parquet"], numbered(0..3)).ok();
    let parquet = std::fs::read(folder.path("a.parquet")).unwrap();
    for (pipeline, name, file, expected) in [
        ("where true", "a.json", exact.as_bytes(), exact.to_owned()),
        ("large", "a.parquet", &parquet, numbered([2])),
        ("subscribe t | large | to x.json", "a.csv", b"n\n1\n2\n", numbered([2])),
        ("from tcp :1 --listen read kv | to x.json", "../a.csv", b"n=7\n", numbered([7])),
    ] {
        assert_eq!(events(&node, json!({"pipeline": pipeline, "file": name}), file), expected);
    }
    let as_csv = json!({"pipeline": "read json", "file": "a", "format": "csv"});
    assert_eq!(
        whole(&node, "trials", &as_csv, b"{\"a\":\"=1\",\"b\":1.50}"),
        (200, "a,b\n'=1,1.50\n".into())
    );
    let with_reject =
        whole(&node, "trials", &json!({"pipeline": "read json", "file": "a"}), b"{\"n\":1}\n{bad\n").1;
    assert!(with_reject.contains("rejected a:2") && with_reject.contains("\"rejected\":1"), "{with_reject}");
    assert_eq!(node.call("GET", "rejects", "").1["total"], 0);
}

#[test]
fn a_trial_that_could_lose_events_or_cannot_run_is_refused() {
    let (_folder, node) = empty_stack();
    for (request, status, reason) in [
        (json!({"pipeline": "where n > 1"}), 422, "has no source"),
        (json!({"pipeline": "from stdin"}), 422, "has no source"),
        (json!({"pipeline": "from tcp :1 --listen"}), 422, "could be lost"),
        (json!({"pipeline": "from webhook :1"}), 422, "could be lost"),
        (json!({"pipeline": "from kafka --topic t"}), 422, "could be lost"),
        (json!({"pipeline": "load a | save b"}), 422, "bytes, not events"),
        (json!({"pipeline": "export", "stage": 2}), 422, "from 0 to 1"),
        (json!({"pipeline": "export", "format": "xlsx"}), 422, "cannot write"),
        (json!({"pipeline": "subscribe t", "format": "csv"}), 422, "that ends"),
        (json!({"pipeline": "export", "file": "a"}), 400, "empty"),
        (json!({"text": "export"}), 400, "unknown field"),
        (json!({"pipeline": "from http://ann:opensesame@127.0.0.1:9/ | sotr"}), 422, "ann:***"),
        (json!({"pipeline": "from ${secret(\"TOKEN\")}.json"}), 200, "***.json"),
    ] {
        let (got, body) = whole(&node, "trials", &request, b"");
        assert!(got == status && body.contains(reason), "{request}: {got} {body}");
        assert!(!body.contains("opensesame") && !body.contains(&SECRET[..7]), "{body}");
    }
    let verdict = node.call("POST", "check", &json!({"pipeline": "where é | large | sotr"}).to_string()).1;
    assert_eq!(verdict["problems"][0]["extent"], json!([19, 23]));
}

#[test]
fn a_live_trial_keeps_no_position_and_ends_when_its_client_leaves() {
    let (folder, node) = empty_stack();
    folder.write("s/a.json", numbered([1]));
    node.call("POST", "topics/t/events", &numbered([1]));
    let live =
        |n: usize| json!({"pipeline": (["subscribe t | deduplicate n", "from a.json --follow"][n % 2])});
    let first_event = |(status, mut answer): (u16, BufReader<TcpStream>)| {
        let first = (&mut answer).lines().find_map(|line| event_in(&line.unwrap()));
        assert_eq!((status, first), (200, Some(numbered([1]))));
        answer
    };
    let open: Vec<_> = (0..8).map(|n| first_event(begin(&node, "trials", &live(n), b""))).collect();
    assert_eq!(begin(&node, "trials", &live(0), b"").0, 429);
    drop(open);
    wait_until(|| begin(&node, "trials", &live(0), b"").0 == 200);
    assert!(!folder.files().iter().any(|file| file.contains("follow/") || file.contains(".subscribers/")));
}

#[test]
fn groups_of_letters_are_tried_replayed_and_discarded() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from tcp :{port} --listen | to out.json"));
    folder.write("s/mended.json", numbered([0]));
    let node = folder.serve(&[]);
    node.becomes_ready();
    let groups_of = |total: u64| {
        wait_until(|| node.call("GET", "rejects/groups", "").1["total"] == total);
        node.call("GET", "rejects/groups", "").1["groups"].take()
    };
    tell(port, "n=1\nn=2\nn=3\n{\"a\":1,,}\n{\"long\":1,,}\n");
    let groups = groups_of(5);
    assert_eq!(
        [&groups[0]["count"], &groups[1]["count"], &groups[0]["pipeline"]],
        [&json!(3), &json!(2), &json!("p")]
    );
    let [pairs, commas] = [0, 1].map(|n| json!({"group": groups[n]["id"], "until": groups[n]["last"]}));
    // This one comes after the client has looked, so it stays.
    tell(port, "n=4\n");
    groups_of(6);

    folder.feed(&["to s/old.parquet"], numbered([0])).ok();
    let request = json!({"pipeline": "read kv | fork { to old.parquet } | to mended.json", "rejects": pairs});
    assert_eq!(events(&node, request.clone(), b""), numbered(1..4));
    let no_sink = json!({"pipeline": "read kv", "rejects": pairs});
    assert_eq!(whole(&node, "rejects/replay", &no_sink, b"").0, 422);
    let as_header = json!({"pipeline": "read csv | to mended.json", "rejects": pairs});
    let told = whole(&node, "rejects/replay", &as_header, b"").1;
    assert!(told.contains("are left as they are") && told.contains("\"replayed\":0"), "{told}");
    for replayed in [3, 0] {
        let end = parse_lines(&whole(&node, "rejects/replay", &request, b"").1).pop().unwrap();
        assert_eq!((&end["end"]["replayed"], &end["end"]["error"]), (&json!(replayed), &Value::Null));
        assert_eq!(folder.read("s/mended.json"), numbered(0..4));
        assert_eq!(sorted(&folder.run("from s/old*.parquet").ok()), numbered(0..4));
    }
    assert_eq!(node.call("POST", "rejects/discard", &commas.to_string()).1, json!({"discarded": 2}));
    assert_eq!(groups_of(1)[0]["id"], groups[0]["id"]);
    let list =
        |more: &[&str]| folder.feed(&[&["--state", "s/.weir", "rejects", "list"], more].concat(), "").ok();
    assert_eq!([list(&[]), list(&["--all"])].map(|letters| letters.lines().count()), [1, 6]);
}
