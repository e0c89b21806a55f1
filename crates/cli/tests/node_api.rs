//! The node's HTTP API.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::support::binary::{Folder, SECRET};
use crate::support::node::tell;
use crate::support::services::{free_port, is_bound};
use crate::support::{numbered, wait_until};

#[test]
fn only_a_caller_with_the_token_and_no_foreign_name_gets_in() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "hosts: [weir.example]");
    let node = folder.serve(&["--log-level", "debug"]);
    let (token, path) = (node.token.clone(), folder.path("s/.weir/token"));
    let (bearer, wrong) =
        (format!("Authorization: Bearer {token}"), format!("Authorization: Bearer {token}0"));
    let own_origin = format!("Origin: http://127.0.0.1:{}", node.port);
    for (line, headers, status) in [
        ("GET /api/v1/pipelines", &[][..], 401),
        ("GET /api/v1/pipelines", &[&*wrong], 401),
        ("GET /api/v1/pipelines?token=", &[], 401),
        ("GET /", &[], 200),
        ("POST /", &[], 401),
        ("POST /api/v1/trials", &[], 401),
        ("POST /api/v1/trials", &[&bearer, "Origin: http://other.example"], 403),
        ("POST /api/v1/trials", &[&bearer, "Host: other.example"], 403),
        ("POST /api/v1/trials", &[&bearer, "Content-Length: 2000000000"], 413),
        ("GET /api/v1/flow", &["Sec-WebSocket-Protocol: weir, token.00"], 401),
        (&format!("GET /api/v1/pipelines?token={token}"), &[], 200),
        (&format!("POST /api/v1/reload?token={token}"), &[], 401),
        ("POST /api/v1/reload", &[&bearer, &own_origin], 200),
        ("POST /api/v1/reload", &[&bearer, "Origin: http://127.0.0.1:1"], 403),
        ("POST /api/v1/reload", &[&bearer, "Origin: null"], 403),
        ("GET /", &[&bearer, "Host: other.example", "Origin: http://other.example"], 403),
        ("GET /", &[&bearer, "Host: weir.example"], 200),
        ("GET /", &[&bearer, "Host: [::1]:80"], 200),
        ("GET /metrics", &["Host: other.example"], 403),
        ("GET /metrics", &[], 200),
        ("GET /healthz", &[], 200),
        ("PUT /api/v1/pipelines/p", &[&bearer, "Content-Length: 2000000"], 413),
    ] {
        assert_eq!(node.send(line, headers, "").0, status, "{line} {headers:?}");
    }
    let exit = node.process.stop();
    assert!(exit.stderr.contains("GET /: 200") && !(exit.stderr + &exit.stdout).contains(&token));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(folder.serve(&[]).token, token);
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    folder.feed(&["serve", "s", "--state", "s/.weir"], "").ends(1, "chmod 600");
}

#[test]
fn the_token_may_be_a_secret_that_the_settings_name() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "token: 0123456789abcdef");
    folder.feed(&["check", "s"], "").ends(2, "must name a secret");
    folder.write("s/weir.yaml", r#"token: ${secret("REGION")}"#);
    folder.feed(&["check", "s"], "").ends(2, "does not hold a token");
    folder.write("s/weir.yaml", r#"token: ${secret("TOKEN")}"#);
    folder.write("s/.weir/token", "an-earlier-token-of-the-node");
    let mut node = folder.serve(&[]);
    assert_eq!(node.call("GET", "pipelines", "").0, 401);
    node.token = crate::support::binary::SECRET.into();
    assert_eq!(node.call("GET", "pipelines", "").0, 200);
}

#[test]
fn pipelines_are_added_paused_and_removed() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("s/weir.yaml", "");
    let node = folder.serve(&[]);
    let text = format!("from tcp :{port} --listen | to out.json");
    assert_eq!(node.call("PUT", "pipelines/p", &text).0, 201);
    let (status, refusal) = node.call("PUT", "pipelines/p", "from a.json\n| sotr");
    assert_eq!((status, &refusal["problems"][0]["line"]), (422, &json!(2)));
    assert_eq!(node.call("PUT", "pipelines/p?replace=false", "subscribe t | discard").0, 409);
    let files = folder.files();
    for name in ["..", "..%2Fx", ".hidden", "a%00", &"n".repeat(101)] {
        assert_eq!(node.call("PUT", &format!("pipelines/{name}"), &text).0, 422, "{name}");
        assert_eq!(node.call("POST", &format!("pipelines/{name}/pause"), "").0, 404, "{name}");
    }
    assert_eq!(node.call("PUT", "pipelines/../x", &text).0, 404);
    let named =
        |files: Vec<String>| files.into_iter().filter(|file| file.ends_with(".weir")).collect::<Vec<_>>();
    assert_eq!((named(folder.files()), folder.read("s/pipelines/p.weir")), (named(files), text));

    node.reaches("p", "running");
    node.call("POST", "pipelines/p/pause", "");
    node.reaches("p", "paused");
    assert!(!is_bound("tcp", port));
    node.process.stop().ends(0, "");
    let node = folder.serve(&[]);
    node.reaches("p", "paused");
    node.call("POST", "pipelines/p/resume", "");
    node.reaches("p", "running");
    tell(port, &numbered([1]));
    folder.comes_to_hold("s/out.json", &numbered([1]));

    assert_eq!([(); 2].map(|()| node.call("DELETE", "pipelines/p", "").0), [204, 404]);
    wait_until(|| !is_bound("tcp", port));
    assert!(!folder.path("s/pipelines/p.weir").exists());
}

#[test]
fn every_described_operation_is_answered() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "");
    let node = folder.serve(&[]);
    let (bearer, text) = (format!("Authorization: Bearer {}", node.token), "subscribe t | discard");
    let description = node.call("GET", "openapi.json", "").1;
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
        {
            node.call("PUT", "pipelines/p", text);
            let line = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{name}", "p").replace("{topic}", "t").replace("{pattern}", "t")
            );
            let (status, body) = node.send(&line, &[&bearer], if method == "put" { text } else { "" });
            let is_described = !operation["responses"][status.to_string()].is_null();
            assert!(is_described || body.contains("a tap is a WebSocket"), "{line}: {status} {body}");
            assert_eq!(node.send(&line, &[], "").0 == 401, operation["security"].is_null(), "{line}");
        }
    }
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(
        keys(&node.pipeline("p")),
        keys(&description["components"]["schemas"]["Pipeline"]["properties"])
    );
}

#[test]
fn stages_are_counted_and_rejects_are_listed() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from tcp :{port} --listen | where n > 2 | to out.json"));
    let node = folder.serve(&[]);
    node.becomes_ready();
    let input = numbered(0..5) + "{first\n{second\n";
    tell(port, &input);
    wait_until(|| {
        let metrics = node.send("GET /metrics", &[], "").1;
        [
            "weir_stage_rejected_total{pipeline=\"p\",stage=\"0\",operator=\"from\"} 2\n",
            "weir_stage_received_total{pipeline=\"p\",stage=\"1\",operator=\"where\"} 5\n",
            "weir_stage_sent_total{pipeline=\"p\",stage=\"2\",operator=\"to\"} 2\n",
            "weir_pipeline_state{pipeline=\"p\",state=\"running\"} 1\n",
            &format!("weir_pipeline_read_bytes_total{{pipeline=\"p\"}} {}\n", input.len()),
        ]
        .iter()
        .all(|line| metrics.contains(line))
    });
    wait_until(|| node.call("GET", "rejects", "").1["total"] == 2);
    let last = node.call("GET", "rejects?limit=1", "").1["rejects"].take();
    assert!(last[0]["data"].as_str().unwrap().starts_with("{second") && last[1].is_null(), "{last}");
    assert_eq!(node.call("GET", "rejects?pipeline=q", "").1["total"], 0);
    assert_eq!(node.call("GET", "rejects?limit=1001", "").0, 400);
}

#[test]
fn the_flow_draws_a_queued_sink_where_it_is_written() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "variables: {out: b}");
    folder.pipeline("p", "subscribe a | if n > 1 { publish $out } else { to http://127.0.0.1:9/ }");
    folder.pipeline("q", "subscribe b.* | publish c.${n}");
    let node = folder.serve(&[]);
    let flow = node.call("GET", "flow", "").1;
    let name = |end: &Value| flow["nodes"][end.as_u64().unwrap() as usize]["name"].as_str().unwrap();
    let edges = flow["edges"].as_array().unwrap().iter();
    let mut edges: Vec<_> = edges
        .map(|edge| format!("{} > {} at {}", name(&edge["from"]), name(&edge["to"]), edge["stage"]))
        .collect();
    edges.sort();
    assert_eq!(
        edges,
        ["a > p at 0", "b > q at 0", "p > b at 2", "p > to http://127.0.0.1:9/ at 3", "q > c.${n} at 1"]
    );
    assert_eq!(flow["pipelines"][0]["stages"][3]["queue"], "p~2");
    assert_eq!(folder.feed(&["graph", "s"], "").ok().matches("->").count(), 5);
}

#[test]
fn no_answer_or_log_holds_a_secret() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("s/a.json", numbered([1]));
    folder.pipeline("spelt", &format!("from a.json | to http://ann:opensesame@127.0.0.1:{port}/"));
    folder.pipeline("looked-up", "from ${secret(\"TOKEN\")}.json | discard");
    let node = folder.serve(&[]);
    wait_until(|| ["spelt", "looked-up"].iter().all(|name| node.pipeline(name)["error"].is_object()));
    let refusal = node.call("PUT", "pipelines/p", "from http://ann:opensesame@127.0.0.1:9/ | sotr").1;
    let shown = node.pipeline("spelt")["text"].as_str().unwrap().to_owned();
    assert_eq!(node.call("PUT", "pipelines/spelt", &format!("{shown} write csv")).0, 422);
    assert_eq!(node.call("PUT", "pipelines/copy", &shown).0, 422);
    let (list, metrics) = (node.call("GET", "flow", "").1, node.send("GET /metrics", &[], "").1);
    let all = format!("{refusal}{list}{metrics}{}", node.process.stop().stderr);
    assert!(all.contains("ann:***") && !all.contains("opensesame") && !all.contains(&SECRET[..7]), "{all}");
}

#[test]
fn a_tap_shows_whole_events_that_meet_its_filter_until_the_pipeline_goes() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from tcp :{port} --listen | select n | to out.json"));
    let node = folder.serve(&[]);
    node.becomes_ready();
    for query in ["stage=3", "share=0", "where=n+%3E", "where=n+%7C+head"] {
        let (status, refusal) = node.call("GET", &format!("pipelines/p/tap?{query}"), "");
        assert!(status == 400 && refusal["error"].as_str().unwrap().contains(&query[..5]), "{refusal}");
    }
    let open = |query: &str| node.tap(&format!("pipelines/p/tap?{query}"));
    let (mut filtered, mut all) = (open("stage=0&where=user+%3D%3D+%22b%22"), open(""));
    tell(port, "{\"n\":1,\"user\":\"a\"}\n{\"n\":2,\"user\":\"b\"}\n");
    assert_eq!(filtered.read().unwrap(), Message::text(r#"{"event":{"n":2,"user":"b"}}"#));
    assert_eq!(all.read().unwrap(), Message::text(r#"{"event":{"n":1}}"#));

    // The pipeline does not wait for a client that is behind.
    tell(port, &numbered(0..50_000));
    folder.comes_to_hold("s/out.json", &numbered([49_999]));
    while !all.read().unwrap().to_text().unwrap().starts_with("{\"missed\":") {}
    node.call("DELETE", "pipelines/p", "");
    while !filtered.read().unwrap().is_close() {}
}

#[test]
fn a_tap_accounts_for_every_event_and_shows_only_whole_ones() {
    let (folder, port, count) = (Folder::new(), free_port(), 200_000);
    folder.pipeline("p", &format!("from tcp :{port} --listen read csv | select n | discard"));
    let node = folder.serve(&[]);
    node.becomes_ready();
    let mut taps = ["", "&share=100&where=n+%3E%3D+199990"]
        .map(|query| node.tap(&format!("pipelines/p/tap?stage=0{query}")));
    let rows: String = (0..count).map(|n| format!("{n},x\n")).collect();
    let mut read =
        |tap: usize| serde_json::from_str::<Value>(taps[tap].read().unwrap().to_text().unwrap()).unwrap();
    tell(port, &format!("n,unused\n{rows}"));
    // One with no limit on its time tests every event.
    assert!((0..10).all(|_| read(1)["event"]["unused"] == "x"));
    let (mut shown, mut missed) = (0, 0);
    while shown + missed < count {
        let message = read(0);
        match message["missed"].as_u64() {
            Some(more) => missed += more,
            None => {
                assert_eq!(message["event"]["unused"], "x");
                shown += 1;
            }
        }
    }
    assert!(shown > 0 && shown + missed == count, "{shown} and {missed}");
}

#[test]
fn a_push_adds_all_of_its_events_or_none() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "");
    let gzip = |name: &str, text: String| {
        folder.write(name, text);
        folder.command("gzip", &["-c", name]).output().unwrap().stdout
    };
    let (packed, bomb) = (gzip("small", numbered([3])), gzip("large", " ".repeat(17 << 20)));
    let node = folder.serve(&[]);
    let push = |body: &[u8]| node.call_with_bytes("POST", "topics/t/events?max-size=10Gi&max-age=30d", body);
    assert_eq!(push(br#"[{"n":1},{"n":2}]"#), (200, json!({"accepted": 2})));
    assert_eq!(push(&packed), (200, json!({"accepted": 1})));
    for (body, status, reason) in [
        (&b"{\"n\":8}\n{bad\n{\"n\":9}\n"[..], 400, "line 2"),
        (b"{\"n\":", 400, "line 1"),
        (&packed[..packed.len() - 5], 400, "cut off"),
        (&bomb, 413, "16 MiB"),
    ] {
        let (got, refusal) = push(body);
        assert!(got == status && refusal["error"].as_str().unwrap().contains(reason), "{got} {refusal}");
    }
    for path in ["../events", "a%2Fb/events", "${n}/events", "_/events", "t/events?max-age=1d+--drop-unread"]
    {
        assert_eq!(node.call("POST", &format!("topics/{path}"), &numbered([7])).0, 400, "{path}");
    }
    assert_eq!(node.send("POST /api/v1/topics/t/events", &[], "").0, 401);
    drop(node);
    assert_eq!(folder.feed(&["--state", "s/.weir", "subscribe * --once"], "").stdout, numbered(1..4));
}

#[test]
fn a_tap_on_topics_shows_what_is_new_and_holds_nothing_back() {
    let folder = Folder::new();
    folder.write("s/weir.yaml", "");
    let node = folder.serve(&[]);
    let push = |topic: &str, n| node.call("POST", &format!("topics/{topic}/events"), &numbered([n])).0;
    assert_eq!(push("a.old", 1), 200);
    let mut tap = node.tap("topics/a.*/tap?where=n+!%3D+3");
    assert_eq!([push("b", 2), push("a.old", 3), push("a.old", 4)], [200; 3]);
    assert_eq!(tap.read().unwrap(), Message::text(r#"{"event":{"n":4}}"#));
    folder.feed(&["--state", "s/.weir", "publish a.new"], numbered([5])).ends(0, "");
    assert_eq!(tap.read().unwrap(), Message::text(r#"{"event":{"n":5}}"#));
    assert!(!folder.files().iter().any(|file| file.ends_with(".mark")));
    assert!(node.call("GET", "topics/..%2Fx/tap", "").1["error"].as_str().unwrap().contains("pattern"));
}

#[test]
fn metrics_give_lag_bytes_and_latency() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | where n > 2 | to out.json");
    let node = folder.serve(&[]);
    let value = |name: &str, labels: &str| {
        let (metrics, start) =
            (node.send("GET /metrics", &[], "").1, format!("weir_{name}{{pipeline=\"p\"{labels}}} "));
        metrics.lines().find_map(|line| line.strip_prefix(&start)?.parse::<f64>().ok()).expect(&start)
    };
    wait_until(|| folder.files().iter().any(|file| file.contains(".subscribers/")));
    node.call("POST", "pipelines/p/pause", "");
    node.reaches("p", "paused");
    node.call("POST", "topics/t/events", &numbered(0..5));
    let read = numbered(0..5).len() as f64;
    assert!(value("pipeline_unread_bytes", "") >= read);
    node.call("POST", "pipelines/p/resume", "");
    wait_until(|| value("pipeline_unread_bytes", "") == 0.0);
    for (stage, operator, bytes) in
        [(0, "subscribe", read), (1, "where", 0.0), (2, "to", numbered(3..5).len() as f64)]
    {
        let labels = format!(",stage=\"{stage}\",operator=\"{operator}\"");
        assert_eq!(value("stage_bytes_total", &labels), bytes);
        assert_eq!(value("stage_latency_seconds_count", &labels), 1.0);
        assert_eq!(value("stage_latency_seconds_bucket", &format!("{labels},le=\"+Inf\"")), 1.0);
        let latency = value("stage_latency_seconds_sum", &labels);
        assert!(0.0 < latency && latency <= value("stage_busy_seconds_total", &labels));
    }
}
