use serde_json::json;
use weir_api::{Duration, Time};

use crate::harness::*;
use crate::properties::{check_reader, for_awkward_texts};

const FIXED: &str = "syslog --year 2021 --timezone +01:00";

#[test]
fn structured_data_is_unescaped_and_keeps_repeats() {
    let line = r#"<133>1 2022-07-08T09:10:11.25Z relay.test mailer 9 M1 [x@1 set="[a\] b" q="\"\n" end="D:\\" ip="1" ip="2"][y@1] sent"#;
    let expected = json!({
        "facility": 16, "severity": 5, "timestamp": "2022-07-08T09:10:11.25Z", "hostname": "relay.test",
        "app_name": "mailer", "process_id": "9", "message_id": "M1",
        "structured_data": {"x@1": {"set": "[a] b", "q": "\"\\n", "end": "D:\\", "ip": ["1", "2"]}, "y@1": {}},
        "message": "sent",
    });
    assert_eq!(event("syslog", line), expected);
}

#[test]
fn dialects() {
    let cases = [
        (
            "<190>1 - - - - - -",
            json!({"facility": 23, "severity": 6, "timestamp": null, "hostname": null, "structured_data": null, "message": null}),
        ),
        (
            "<9>1 2021-12-31T22:45:00.000009-02:30 h a pool-b - - \u{feff}grüße",
            json!({"timestamp": "2022-01-01T01:15:00.000009Z", "process_id": "pool-b", "message": "grüße"}),
        ),
        ("<9>1 - h a - - [not data", json!({"structured_data": null, "message": "[not data"})),
        (
            "<0>Feb  3 04:05:06 edge kernel: too hot",
            json!({"facility": 0, "severity": 0, "timestamp": "2021-02-03T03:05:06Z", "hostname": "edge", "app_name": "kernel", "message": "too hot"}),
        ),
        (
            "<29>Aug 21 10:00:00 ike[58]: 03[CFG] ready",
            json!({"hostname": null, "app_name": "ike", "process_id": "58", "message": "03[CFG] ready"}),
        ),
        (
            "<189>77: *May  4 12:13:14.150: %SYS-5-RELOAD: now",
            json!({"timestamp": "2021-05-04T11:13:14.15Z", "hostname": null, "message_id": "SYS-5-RELOAD", "structured_data": {"meta": {"sequenceId": "77"}}, "message": "%SYS-5-RELOAD: now"}),
        ),
        (
            "<189>78: sw2: May  4 2019 12:13:14 UTC: %SYS-5-X: y",
            json!({"timestamp": "2019-05-04T12:13:14Z", "hostname": "sw2", "message": "%SYS-5-X: y"}),
        ),
        (
            "<166>May 04 2019 12:13:14 fw : %ASA-6-1: built",
            json!({"hostname": "fw", "message_id": "ASA-6-1"}),
        ),
        (
            "May  4 12:13:14 2018 ap1 wifi: up",
            json!({"facility": null, "timestamp": "2018-05-04T11:13:14Z", "hostname": "ap1"}),
        ),
        (
            "2020-01-02T03:04:05+02:00 fe80::1 dhcp,info lease given",
            json!({"timestamp": "2020-01-02T01:04:05Z", "hostname": "fe80::1", "app_name": null, "message": "dhcp,info lease given"}),
        ),
        (
            "May  4 12:13:14 gw gw [RULE-1] a=\"b\"",
            json!({"hostname": "gw", "app_name": null, "structured_data": null, "message": "[RULE-1] a=\"b\""}),
        ),
        ("<13>cron: no time", json!({"timestamp": null, "app_name": "cron", "message": "no time"})),
        (
            "<999>  anything: else",
            json!({"facility": null, "app_name": null, "message": "<999>  anything: else"}),
        ),
    ];
    for (line, expected) in cases {
        assert_has(&event(FIXED, line), expected);
    }
}

#[test]
fn a_date_with_no_year_is_never_far_ahead() {
    for days in [-300, -1, 1, 40] {
        let time = Time::from_second(Time::now().as_second()).unwrap() + Duration::from_hours(24 * days);
        let line = jiff::fmt::strtime::format("%b %e %T host app: text", time).unwrap();
        let Some(read) = event("syslog --timezone UTC", line)["timestamp"].as_str().map(str::parse::<Time>)
        else {
            panic!()
        };
        assert!(if days < 7 { read.unwrap() == time } else { read.unwrap() < Time::now() }, "{days}");
    }
}

#[test]
fn counts_are_in_bytes_and_may_mix_with_lines() {
    let input =
        b"25 <14>1 - a - - - - \xc3\xa9\nmore19 <14>1 - b - - - - \xff<14>1 - c - - - - line\n30 <14>1 - d";
    let outcome = read("syslog", input);
    assert_eq!(
        Vec::from_iter(outcome.events.iter().map(|event| &event["message"])),
        ["é\nmore", "\u{fffd}", "line"]
    );
    assert_eq!(outcome.rejected(), ["30 <14>1 - d"]);
}

#[test]
fn parse_misses_on_other_text() {
    assert_eq!(parse("syslog", "just words"), None);
    assert_has(&parse("syslog", "<13>cron: ran\n").unwrap(), json!({"message": "ran"}));
}

#[test]
fn what_is_written_reads_back() {
    for_awkward_texts(|one, other| {
        let original = json!({
            "facility": 3, "severity": 2, "timestamp": "2022-07-08T09:10:11.000012Z", "hostname": "h", "app_name": null,
            "process_id": "1", "message_id": null, "structured_data": {"a": {"b": one, "c": [other, one]}}, "message": other,
        });
        assert_eq!(event("syslog", write("syslog --octet-counting", &original)), original);
        let on_a_line =
            original.to_string().replace("\\\\", "\u{1}").replace("\\n", "#012").replace("\\r", "#015");
        let on_a_line = on_a_line.replace("\\u0000", "#000").replace('\u{1}', "\\\\");
        assert_eq!(event("syslog", write("syslog", &original)).to_string(), on_a_line);
    });
}

#[test]
fn fields_with_no_place_are_still_written() {
    let written =
        write("syslog", &json!({"hostname": "a b", "severity": "high", "user": {"id": 7}, "message": "m"}));
    assert_eq!(written, "<13>1 - a_b - - - [fields@32473 severity=\"high\" user.id=\"7\"] m\n");
    assert_eq!(write("syslog", &json!({"n": 1})), "<13>1 - - - - - - {\"n\":1}\n");
}

#[test]
fn properties() {
    let sample = "<133>1 2022-07-08T09:10:11Z h a 9 M [x a=\"b\\]\"][y] é\n23 <14>1 - a - - - - é\nb\n\
                  <189>77: sw: May  4 2019 12:13:14.1 UTC: %A-1-B: c\r\n2020-01-02 03:04:05 h t[1]: d\nFeb  3 04:05:06 2020 h e\n";
    check_reader(FIXED, sample);
}

#[test]
fn the_corpus_is_read() {
    check_corpus("syslog", "syslog", &[]);
    for (name, bytes, _) in corpus("syslog") {
        let lines = String::from_utf8_lossy(&bytes).into_owned();
        for (line, event) in
            lines.lines().zip(events("syslog", &bytes)).filter(|(line, _)| !line.starts_with(['\t', ' ']))
        {
            assert!(
                event["timestamp"].is_string() && line.ends_with(event["message"].as_str().unwrap_or("")),
                "{name}: {line}"
            );
        }
    }
}
