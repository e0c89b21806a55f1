use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

const TIME: &str = "[03/Mar/2022:10:00:00 -0330]";

#[test]
fn layouts() {
    let cases = [
        (
            "::1 - -",
            r#""GET /a b HTTP/1.0" 304 -"#,
            json!({"client": "::1", "user": null, "timestamp": "2022-03-03T13:30:00Z", "url": "/a b", "status": 304, "bytes": null, "referrer": null}),
        ),
        (
            "pc.test - Ann Lee",
            r#""PUT / HTTP/2.0" 200 5 "http://r.test/" "say \"hi\" \x41""#,
            json!({"client": "pc.test", "user": "Ann Lee", "referrer": "http://r.test/", "user_agent": "say \"hi\" A"}),
        ),
        (
            "www.test:443 192.0.2.1 id bob",
            r#""-" 408 0 "-" "-" "-" 0.004"#,
            json!({"vhost": "www.test:443", "client": "192.0.2.1", "ident": "id", "method": null, "extra": [null, "0.004"]}),
        ),
        (
            "\"192.0.2.1, 192.0.2.2\" 10.0.0.1 - -",
            r#""\x16\x03\xa5" 400 1"#,
            json!({"client": "192.0.2.1", "addresses": ["192.0.2.1", "192.0.2.2", "10.0.0.1"], "request": "\u{16}\u{3}\\xa5"}),
        ),
    ];
    for (who, what, expected) in cases {
        assert_has(&event("access", format!("{who} {TIME} {what}")), expected);
    }
}

#[test]
fn other_lines_are_rejected_alone() {
    let good = format!("h - - {TIME} \"GET / HTTP/1.1\" 200 1");
    let outcome = read(
        "access",
        format!("words\nh - - {TIME} \"GET /\n{good} \"cut\nMar 3 10:00:00 web nginx: {good}\n{good}\n"),
    );
    assert_eq!((outcome.rejects.len(), outcome.events.len()), (4, 1));
}

#[test]
fn properties() {
    check_reader(
        "access",
        &format!(
            "v 192.0.2.1 - a {TIME} \"GET /é HTTP/1.1\" 200 1 \"-\" \"u\\\"\" x\n::1, ::2 - - {TIME} \"-\" 408 -\n"
        ),
    );
}

#[test]
fn the_corpus_is_read() {
    check_corpus("access", "access", &[]);
}
