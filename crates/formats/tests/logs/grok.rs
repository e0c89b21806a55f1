use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

#[test]
fn fields_nest_and_convert() {
    let format = r#"grok "%{IP:[source][ip]}:%{INT:source.port:int} (?<word>[a-z]+)( %{NUMBER:load:float})? %{INT:n} %{INT:n}""#;
    let expected =
        json!({"source": {"ip": "192.0.2.1", "port": 80}, "word": "up", "load": null, "n": ["1", "2"]});
    assert_eq!(event(format, "192.0.2.1:080 up 1 2"), expected);
}

#[test]
fn the_first_pattern_that_matches_the_whole_line_counts() {
    let outcome = read(r#"grok "%{INT:n:int}" "%{ID:id}" --define "ID=[0-9a-f]+""#, "12\n12ab\n12 more\n");
    assert_eq!(outcome.events, [json!({"n": 12}), json!({"id": "12ab"})]);
    assert_eq!(outcome.rejected(), ["12 more"]);
}

#[test]
fn the_library_matches_what_it_names() {
    let cases: [(&str, &[&str], &str); 10] = [
        (
            "IP",
            &["10.0.0.255", "::", "::1", "fe80::1%eth0", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1", "2001:db8::"],
            "10.0.0.256",
        ),
        ("IPORHOST", &["a-b.test", "192.0.2.1", "2001:db8::1"], "-a"),
        ("NUMBER", &["-1", "2.50", ".5"], "1e"),
        ("MAC", &["00:1a:2B:3c:4d:5e", "001a.2b3c.4d5e"], "00:1a"),
        ("QS", &[r#""a \" b""#, "'c'"], "\"open"),
        ("URI", &["https://u:p@x.test:8443/a/b?c=d#e", "file:///etc"], "x.test/a"),
        ("PATH", &["/var/log/a.log", r"C:\Program Files\a"], "a/b"),
        ("TIMESTAMP_ISO8601", &["2024-12-31T23:59:60.5+05:30", "2024-01-02 03:04"], "2024-13-01T00:00"),
        ("HTTPDATE", &["03/Mar/2022:10:00:00 -0330"], "03/Mzr/2022:10:00:00 -0330"),
        ("LOGLEVEL", &["WARN", "Warning", "error"], "loud"),
    ];
    for (name, good, bad) in cases {
        let outcome = read(&format!("grok \"%{{{name}:x}}\""), [good, &[bad]].concat().join("\n"));
        assert_eq!(outcome.rejected(), [bad], "{name}");
    }
    let found = event("grok %{SYSLOGLINE}", "Feb  3 04:05:06 db1 postfix/smtp[12]: to: x");
    assert_has(
        &found,
        json!({"logsource": "db1", "program": "postfix/smtp", "pid": "12", "message": "to: x"}),
    );
    let found = event(
        "grok %{COMBINEDAPACHELOG}",
        r#"::1 - - [03/Mar/2022:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "a""#,
    );
    assert_has(&found, json!({"clientip": "::1", "verb": "GET", "httpversion": "1.1", "agent": "\"a\""}));
}

#[test]
fn every_library_pattern_compiles() {
    let lines = include_str!("../../src/grok/patterns.txt").lines().filter(|line| !line.starts_with('#'));
    for (name, _) in lines.filter_map(|line| line.split_once(' ')) {
        assert_eq!(step(&format!("read grok %{{{name}:x}}")).err(), None);
    }
}

#[test]
fn faults_in_a_pattern_are_named() {
    let cases = [
        ("%{WROD:a}", "no grok pattern named `WROD`"),
        ("%{A:a} --define A=%{A}", "nested deeper"),
        ("%{WORD}", "names no field"),
        ("%{WORD:a:bool}", "no type `bool`"),
        ("\"(?=a)%{WORD:a}\"", "look-around"),
    ];
    for (arguments, expected) in cases {
        let message = step(&format!("read grok {arguments}")).err().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn properties() {
    check_reader(r#"grok "%{WORD:a} %{INT:b:int} %{GREEDYDATA:c}""#, "one 1 é rest\ntwo -2 \n");
}
