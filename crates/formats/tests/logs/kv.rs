use serde_json::json;

use crate::harness::*;
use crate::properties::{check_reader, for_awkward_texts};

#[test]
fn an_empty_value_does_not_swallow_the_next_pair() {
    assert_eq!(
        event("kv", "at=start rack= team=red note="),
        json!({"at": "start", "rack": "", "team": "red", "note": ""})
    );
}

#[test]
fn quotes_protect_text() {
    let found = event("kv", r#"a="x \"y\" z=1\n" b='it is' c="12" d=12 e=012 f="C:\users\new" g=h=i SYN"#);
    let expected = json!({"a": "x \"y\" z=1\n", "b": "it is", "c": "12", "d": 12, "e": "012", "f": "C:\\users\\new", "g": "h=i", "SYN": true});
    assert_eq!(found, expected);
}

#[test]
fn separators_can_be_chosen() {
    assert_eq!(
        event("kv --separator , --assignment :", "a b : c d, e:\"f,g\","),
        json!({"a b": "c d", "e": "f,g"})
    );
}

#[test]
fn lines_with_no_pair_or_an_open_quote_are_rejected() {
    assert_eq!(read("kv", "just words\na=\"cut\nb=1\n").rejected(), ["just words", "a=\"cut"]);
    assert_eq!(parse("kv", "just words"), None);
}

#[test]
fn what_is_written_reads_back() {
    for_awkward_texts(|one, other| {
        let original = json!({"a": one, "n": -1.5, "list": [other, 2], "z": other});
        assert_eq!(event("kv", write("kv", &original)), original);
    });
}

#[test]
fn properties() {
    check_reader("kv", "a=1 b=\"x \\\"é\\u0041\" c= d\n\"k k\"='v' a=1 a=2\n");
}

#[test]
fn names_and_text_of_every_length_are_written_as_json_exactly() {
    for length in 1..36 {
        let plain = String::from_iter(('a'..='z').cycle().take(length));
        for special in ["", "!", "#", "\"", "\\", "\n", "\u{1}", "\u{1f}", "é"] {
            for at in 0..length {
                let text = [&plain[..at], special, &plain[at..]].concat();
                let quoted = json!(text).to_string();
                assert_eq!(
                    convert("kv", "json", format!("{quoted}={quoted}")),
                    format!("{{{quoted}:{quoted}}}\n")
                );
            }
        }
    }
}
