//! Folders of rules: what is reported, and reading them again.

use std::io::Write;

use serde_json::{Value, json};

use super::{matches, with_rules};
use crate::support::binary::Folder;
use crate::support::{project, wait_until};

fn rule(title: &str, selection: Value) -> Value {
    json!({"title": title, "name": title, "logsource": {"product": "any"}, "detection": {"it": selection, "condition": "it"}})
}

#[test]
fn a_match_has_its_rule_and_its_event_as_it_came() {
    let folder = Folder::new();
    folder.write("r/deep/one.YAML", "\u{feff}title: One\r\nauthor: A team\r\nlevel: high\r\nlogsource: {product: x}\r\ndetection: {it: {a: 1}, condition: it}\r\n");
    folder.write("r/README.md", "no rule");
    assert_eq!(
        folder.feed(&["sigma r"], r#"{"a":1,"b":1.50}"#).ok(),
        "{\"rule\":{\"title\":\"One\",\"level\":\"high\",\"author\":\"A team\",\"logsource\":{\"product\":\"x\"}},\"event\":{\"a\":1,\"b\":1.50}}\n"
    );
}

#[test]
fn a_rule_that_cannot_be_honoured_is_named_and_left_out_whole() {
    let with = |selection: Value| json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "other": selection, "condition": "it or other"}});
    let correlation = |body: Value| json!({"title": "Odd", "correlation": body});
    for (odd, words) in [
        (with(json!({"b|expand": "%admins%"})), "`Odd` is left out: b: nothing gives its placeholders"),
        (
            with(json!({"b|re": "(?<!a)b"})),
            "`Odd` is left out: b: its regular expression cannot be used: look-around",
        ),
        (with(json!({"b|cidr": "10.0.0.0/40"})), "10.0.0.0/40"),
        (with(json!({"b|gt|contains": 1})), "at most one operator"),
        (with(json!({"b|base64": "a*"})), "wildcards"),
        (with(json!({"b": {"c": 1}})), "`Odd` is left out: Invalid value: 'b' takes a value"),
        (with(json!({"b": []})), "`Odd` is left out: b: its list of values is empty"),
        (with(json!({"b": 1_u64 << 63})), "put it in quotes"),
        (
            json!({"title": "Odd", "logsource": {"product": "any"}, "filter": {"rules": ["Godo"], "it": {"a": 1}, "condition": "not it"}}),
            "filters no rule",
        ),
        (with(json!({"b|sideways": 1})), "`Odd` is left out"),
        (
            json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "condition": format!("{}it{}", "(".repeat(99), ")".repeat(99))}}),
            "maximum depth",
        ),
        (
            json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "condition": "it or absent"}}),
            "absent",
        ),
        (
            json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "condition": "it and not 1 of filter*"}}),
            "filter*",
        ),
        (
            json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "condition": "it | count() > 5"}}),
            "`Odd` is left out",
        ),
        (
            correlation(
                json!({"type": "event_count", "rules": ["absent"], "timespan": "1m", "condition": {"gte": 1}}),
            ),
            "`Odd` is left out: `absent`",
        ),
        (
            correlation(
                json!({"type": "value_count", "rules": ["Good"], "timespan": "1m", "condition": {"gte": 1}}),
            ),
            "requires 'field'",
        ),
    ] {
        let folder = with_rules(&[rule("Good", json!({"a": 1})), odd.clone()]);
        let exit = folder.feed(&["sigma rules.yml | select t = rule.title"], r#"{"a":1}"#);
        assert!(exit.stderr.contains("rules.yml: the rule `Odd` is left out: "), "{odd}: {}", exit.stderr);
        assert_eq!(exit.ends(0, words), "{\"t\":\"Good\"}\n", "{odd}");
    }
    with_rules(&[with(json!({"b|expand": "%x%"}))])
        .feed(&["check", "sigma rules.yml"], "")
        .ends(2, "no rule can be used");
    let endless = json!({"title": "Odd", "logsource": {"product": "any"}, "detection": {"it": {"a": 1}, "condition": "not ".repeat(5000) + "it"}});
    with_rules(&[endless]).feed(&["sigma rules.yml"], "").ends(2, "rules.yml: `not` stands");
    Folder::new().feed(&["sigma ."], "").ends(2, "has no detection rule");
    Folder::new().feed(&["sigma absent"], "").ends(2, "absent");
}

#[test]
fn a_filter_narrows_the_rules_that_it_names() {
    let filter = json!({"title": "Known", "logsource": {"product": "any"}, "filter": {"rules": ["one"], "known": {"b": 1}, "condition": "not known"}});
    let folder = with_rules(&[rule("one", json!({"a": 1})), rule("two", json!({"a": 1})), filter]);
    let found = matches(
        &folder,
        "sigma rules.yml | select t = rule.title",
        &[json!({"a": 1, "b": 1}), json!({"a": 1})],
    );
    assert_eq!(json!(found), json!([{"t": "two"}, {"t": "one"}, {"t": "two"}]));
}

#[test]
fn rules_are_read_again_when_they_change() {
    let folder = Folder::new();
    folder.write("r/one.yml", rule("first", json!({"a": 1})).to_string());
    let mut weir = folder.launch("from stdin --follow | sigma r | select t = rule.title");
    let mut stdin = weir.stdin();
    let mut comes_to_match =
        |title| wait_until(|| (stdin.write_all(b"{\"a\":1}\n").unwrap(), weir.has_printed(title)).1);
    comes_to_match("first");
    folder.write("r/one.yml", "title: [");
    weir.says("going on with what was read before");
    folder.write("r/two.yml", rule("second", json!({"a": 1})).to_string());
    comes_to_match("second");
    weir.stop().ends(0, "one.yml: ");
}

#[test]
fn the_example_stack_passes_its_tests_and_alerts() {
    let folder = Folder::new();
    let copied =
        folder.command("cp", &["-r", project().join("examples/detection").to_str().unwrap(), "s"]).status();
    assert!(copied.unwrap().success());
    assert!(folder.feed(&["test", "s"], "").ok().ends_with("5 passed, 0 failed\n"));
    let slack = crate::support::web::Web::new(|_, _| crate::support::web::answer(200, &[], "ok"));
    folder.write(
        "s/pipelines/alerts.weir",
        folder
            .read("s/pipelines/alerts.weir")
            .replace("to slack", &format!("to slack --webhook http://127.0.0.1:{}/", slack.port)),
    );
    let header = "#separator \\x09\n#path\tdns\n#fields\tts\tid.orig_h\tquery\n#types\ttime\taddr\tstring\n";
    folder.write("s/logs/zeek/dns.log", format!("{header}1769860800.0\t10.20.0.7\twww.bad.example\n"));
    folder.write("s/logs/suricata/eve.json", "{\"timestamp\":\"2026-01-31T12:00:00Z\",\"event_type\":\"dns\",\"src_ip\":\"10.1.0.7\",\"dns\":{\"rrname\":\"eu.pool.example\"}}\n");
    let node = folder.serve(&[]);
    wait_until(|| {
        slack.requests().iter().any(|request| {
            String::from_utf8_lossy(&request.body).contains("Server asks for a known bad domain: 10.20.0.7")
        })
    });
    node.process.stop().ends(0, "");
    let stored = folder
        .feed(&["--state", "s/.weir", "export | summarize all = count(), matches = count(title)"], "")
        .ends(0, "");
    assert_eq!((stored.as_str(), slack.requests().len()), ("{\"all\":4,\"matches\":2}\n", 1));
}

#[test]
fn a_copied_correlation_counts_once_and_one_that_is_left_out_shows_nothing() {
    let counting = |kind| json!({"title": "Many", "correlation": {"type": kind, "rules": ["one"], "timespan": "1m", "condition": {"gte": 4}}});
    let events = r#"{"time":1,"a":1.10} {"time":2,"a":"1.10"}"#;
    let run = |more: &[Value]| {
        with_rules(&[&[rule("one", json!({"a": 1.1}))], more].concat()).feed(&["sigma rules.yml"], events)
    };
    assert_eq!(run(&[]).ok().lines().count(), 2);
    assert_eq!(run(&[counting("event_count"), counting("event_count")]).ends(0, "counts the same"), "");
    let mut sum = counting("value_sum");
    sum["correlation"]["condition"]["field"] = "a".into();
    assert_eq!(run(&[sum]).ends(0, "value_sum"), "");
}
