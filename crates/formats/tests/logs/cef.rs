use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::properties::{check_reader, for_awkward_texts};

fn extension(text: &str) -> Json {
    event("cef", format!("CEF:0|V|P|2|9|N|4|{text}"))["extension"].take()
}

#[test]
fn values_are_unescaped_in_one_pass() {
    let expected = json!({"msg": "a=b | c\nd", "dir": "E:\\notes\\", "user": "AD\\bob", "act": "deny"});
    assert_eq!(extension(r"msg=a\=b | c\nd dir=E:\\notes\\ user=AD\bob act=deny"), expected);
}

#[test]
fn a_value_runs_up_to_the_next_key() {
    let expected =
        json!({"a": "", "fname": "tax return 2.pdf", "request": "see https://x.test/?q=1&r=2", "z": ""});
    assert_eq!(extension("a= fname=tax return 2.pdf request=see https://x.test/?q=1&r=2 z="), expected);
    assert_eq!(extension("n=1 id=007 n=2 port=80 "), json!({"n": [1, 2], "id": "007", "port": 80}));
    assert_eq!(event("cef --raw", "CEF:0|V|P|2|9|N|4|n=1")["extension"], json!({"n": "1"}));
}

#[test]
fn many_keys_keep_their_repeats() {
    let found =
        extension(&String::from_iter((0..=50_000).map(|index| format!("k{}={index} ", index % 50_000))));
    assert_eq!((found.as_object().unwrap().len(), &found["k0"]), (50_000, &json!([0, 50_000])));
}

#[test]
fn a_syslog_header_is_kept() {
    let found = event(
        "cef --year 2020 --timezone UTC",
        r"<12>Sep  9 01:02:03 edge CEF: 1|A\|B|C\\|3|sig|Seen|Very-High",
    );
    let expected = json!({
        "cef_version": 1, "device_vendor": "A|B", "device_product": "C\\", "device_version": "3", "signature_id": "sig",
        "name": "Seen", "severity": "Very-High", "extension": {},
        "syslog": {"facility": 1, "severity": 4, "timestamp": "2020-09-09T01:02:03Z", "hostname": "edge"},
    });
    assert_eq!(found, expected);
    assert_eq!(event("cef", write("cef", &found)), expected);
}

#[test]
fn other_lines_are_rejected_alone() {
    let outcome = read("cef", "hello\nCEF:0|V|P\nCEF:0|V|P|2|9|N|4|junk a=1\n0|V|P|2|9|N|4|a=1\n");
    assert_eq!((outcome.rejects.len(), outcome.schemas), (3, vec!["cef.event".to_owned()]));
}

#[test]
fn what_is_written_reads_back() {
    for_awkward_texts(|one, other| {
        let name = one.replace(['\n', '\r'], " ");
        let found = event(
            "cef --raw",
            write("cef", &json!({"name": one, "extension": {"a": one}, "b c": [other, one], "z": other})),
        );
        assert_has(&found, json!({"name": name, "extension": {"a": one, "b_c": [other, one], "z": other}}));
    });
}

#[test]
fn properties() {
    check_reader(
        "cef --year 2020",
        "CEF:0|V\\||P|2|9|N|4|a=b\\=é c= d=1 d=2\n<12>Sep  9 01:02:03 h CEF:0|V|P|2|9|N|4|m=x y\n",
    );
}

#[test]
fn the_corpus_is_read() {
    check_corpus("cef", "cef", &[("fireeye.log", 2)]);
}
