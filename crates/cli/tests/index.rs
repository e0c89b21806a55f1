//! `index`, and the ways to read it.

use serde_json::json;

use crate::support::binary::Folder;

#[test]
fn the_last_arrival_of_each_key_stands_until_it_expires() {
    let folder = Folder::new();
    let first = r#"{"host":"a","service":"x","time":9,"n":1} {"host":"b","n":2} {"host":"c","n":3} {"host":"d","n":4}"#;
    let second = r#"{"host":"a","service":"x","time":5,"n":5.0} {"host":"b","state":"expired"}
        {"host":"c","time":5,"ttl":60} {"host":"e","state":"expired"} {"host":"e","ttl":"1h","n":6}"#;
    [first, second].into_iter().for_each(|input| _ = folder.feed(&["index"], input).ok());
    assert_eq!(folder.run("from index | select n").ok(), "{\"n\":5.0}\n{\"n\":4}\n{\"n\":6}\n");
    folder.feed(&["index n --ttl 1ms"], r#"{"n":7}"#).ok();
    folder.feed(&["index n"], r#"{"n":4,"host":"d"}"#).ok();
    crate::support::wait_until(|| folder.run("from index | where n == 7").ok().is_empty());
    assert_eq!(folder.run("from index | where n == 4 | summarize n = count()").ok(), "{\"n\":2}\n");
}

#[test]
fn a_large_input_leaves_the_last_event_of_every_key() {
    let folder = Folder::new();
    let input: String =
        (0..30_000).map(|n| format!("{{\"k\":{},\"n\":{n},\"pad\":\"{:200}\"}}\n", n % 5000, "")).collect();
    folder.feed(&["index k"], input).ok();
    let summary = folder.run("from index | summarize keys = count(), least = min(n)").ok();
    assert_eq!(summary, "{\"keys\":5000,\"least\":25000}\n");
}

#[test]
fn the_api_searches_it() {
    let folder = Folder::new();
    folder.pipeline("latest", "subscribe checks | index host");
    let node = folder.serve(&[]);
    node.becomes_ready();
    assert_eq!(node.call("GET", "index", ""), (200, json!({"total": 0, "events": []})));
    node.call(
        "POST",
        "topics/checks/events",
        r#"{"host":"a","n":1} {"host":"b","n":2} {"host":"a","n":3} {"host":"c"}"#,
    );
    crate::support::wait_until(|| node.call("GET", "index", "").1["total"] == 3);
    let found = node.call("GET", "index?where=n%20%3E%201&limit=1", "").1;
    assert_eq!(found, json!({"total": 2, "events": [{"host": "a", "n": 3}]}));
    assert_eq!(["index?where=n%20%3E", "index?limit=x"].map(|path| node.call("GET", path, "").0), [400; 2]);
    assert_eq!(node.send("GET /api/v1/index", &[], "").0, 401);
}
