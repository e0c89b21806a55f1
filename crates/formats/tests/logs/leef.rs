use serde_json::json;

use crate::harness::*;
use crate::properties::{check_reader, for_awkward_texts};

#[test]
fn attributes_split_at_tabs_and_the_first_equals_sign() {
    let found = event(
        "leef",
        "LEEF:1.0|V|P|5.5|block|dst=203.0.113.4\tcat=rule set 9\turl=http://x.test/?k=v\tdir=C:\\new\t",
    );
    let expected = json!({
        "leef_version": "1.0", "vendor": "V", "product_name": "P", "product_version": "5.5", "event_class_id": "block",
        "attributes": {"dst": "203.0.113.4", "cat": "rule set 9", "url": "http://x.test/?k=v", "dir": "C:\\new"},
    });
    assert_eq!(found, expected);
}

#[test]
fn version_two_may_declare_its_delimiter() {
    for (declared, delimiter) in
        [("~|", "~"), ("x7E|", "~"), ("0x7e|", "~"), ("¦|", "¦"), ("||", "|"), ("|", "\t"), ("", "\t")]
    {
        let found = event(
            "leef",
            format!("<13>Jan  2 03:04:05 h LEEF:2.0|V|P|1|e|{declared}a=1{delimiter}b=x{delimiter}y"),
        );
        assert_eq!(found["attributes"], json!({"a": 1, "b": format!("x{delimiter}y")}), "{declared}");
        assert_eq!(found["syslog"]["hostname"], "h");
    }
}

#[test]
fn other_lines_are_rejected_alone() {
    let outcome = read("leef", "LEEF:1.0|V|P\nLEEF:1.0|V|P|1|e|prose\nLEEF:1.0|V|P|1|e|a=\n");
    assert_eq!((outcome.rejects.len(), outcome.events.len()), (2, 1));
}

#[test]
fn what_is_written_reads_back() {
    for_awkward_texts(|one, other| {
        let written = write(
            "leef",
            &json!({"leef_version": "1.0", "vendor": "a|b", "attributes": {"a": one}, "b": other}),
        );
        let [one, other] = [one, other].map(|text| text.replace('\n', "\\n").replace('\r', "\\r"));
        assert_has(
            &event("leef --raw", written),
            json!({"vendor": "a|b", "attributes": {"a": one, "b": other}}),
        );
    });
}

#[test]
fn properties() {
    check_reader("leef", "LEEF:1.0|V|P|1|e|a=1\tb=é c\n<13>1 - h - - - - LEEF:2.0|V|P|1|e|x5E|a=1^b=2\n");
}

#[test]
fn the_corpus_is_read() {
    check_corpus("leef", "leef", &[("cyberark-and-edge-cases.leef", 1)]);
}

#[test]
fn any_character_can_be_the_delimiter() {
    for (spelled, delimiter) in [("¦", "¦"), ("x00", "\0")] {
        let found = event("leef", format!("LEEF:2.0|v|p|1|id|{spelled}|a=§{delimiter}b=2"));
        assert_eq!(found["attributes"], json!({"a": "§", "b": 2}));
    }
}
