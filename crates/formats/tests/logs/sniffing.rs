use crate::harness::{REGISTRY, corpus};

/// The most particular format that recognises the first bytes.
fn sniffed(bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(8 << 10)];
    REGISTRY
        .formats
        .iter()
        .rfind(|format| format.sniff.is_some_and(|sniff| sniff(head)))
        .map(|format| format.name)
}

const SAMPLES: [(&str, Option<&str>); 22] = [
    ("#separator \\x09\n", Some("zeek-tsv")),
    ("Feb  3 04:05:06 db1 sshd[1]: up\n\tmore\nFeb  3 04:0", Some("syslog")),
    ("2024-02-03T04:05:06.1+00:00 db1 sshd[1]: up\n", Some("syslog")),
    ("19 <14>1 - b - - - - x", Some("syslog")),
    ("<13>Feb  3 04:05:06 fw CEF:0|V|P|1|2|N|3|a=1\n", Some("cef")),
    ("<13>Feb  3 04:05:06 fw CEF:0|V|P|1|2|N|3|a=1\n<13>Feb  3 04:05:07 fw cron: ran\n", Some("syslog")),
    ("LEEF:1.0|V|P|1|e|a=1\n", Some("leef")),
    ("level=info msg=\"up and running\"\n", Some("kv")),
    ("::1 - - [03/Mar/2022:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n", Some("access")),
    ("version srcaddr dstaddr\n", Some("aws-vpc-flow")),
    ("<Events><Event>", Some("xml")),
    (r#"{"timestamp":"t","flow_id":1,"event_type":"dns","dns":{"cut"#, Some("suricata")),
    (r#"{"ts":1.5,"uid":"C1","id.orig_h":"::1"}"#, Some("zeek-json")),
    (r#"{"Records":[{"eventVersion":"1.08","eventSource":"s3.amazonaws.com","#, Some("cloudtrail")),
    (r#"{"records":[{"category":"FlowLogFlowEvent","#, Some("azure-flow-logs")),
    (r#"{"Records":[{"eventVersion":"2.1","eventSource":"aws:s3"}]}"#, Some("json")),
    (r#"{"records":[{"category":"AuditEvent"}]}"#, Some("json")),
    (r#"{"timestamp":"t","event_type":"click","note":"CEF:0|V|P|1|2|N|3|a=1"}"#, Some("json")),
    ("2024-02-03T04:05:06Z INFO main: started\n2024-02-03 04:05:07 worker pool: ready\n", None),
    ("starting with port=80 and debug=off\n", None),
    ("NAME=value\n", None),
    ("", None),
];

#[test]
fn only_plain_cases_are_claimed() {
    for (text, expected) in SAMPLES {
        assert_eq!(sniffed(text.as_bytes()), expected, "{text}");
    }
}

#[test]
fn a_head_may_end_anywhere() {
    for (text, _) in SAMPLES.iter().filter(|(_, expected)| *expected == Some("json")) {
        for length in 2..text.len() {
            assert_eq!(sniffed(&text.as_bytes()[..length]), Some("json"), "{}", &text[..length]);
        }
    }
}

#[test]
fn the_corpus_is_recognised() {
    let unclear =
        ["all-types.json", "fireeye.log", "unifi.log", "cyberark-and-edge-cases.leef", "mikrotik-logs.log"];
    let folders =
        ["zeek", "zeek-json", "suricata", "cloudtrail", "azure-flow", "syslog", "cef", "leef", "access"];
    for folder in folders {
        for (name, bytes, _) in corpus(folder).into_iter().filter(|(name, ..)| !unclear.contains(&&**name)) {
            assert!(sniffed(&bytes).is_some_and(|format| format.starts_with(folder)), "{folder}/{name}");
        }
    }
}
