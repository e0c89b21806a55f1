use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

const STREAM: &str = "%YAML 1.2\n# notes\n---\nbase: &b {a: 1, b: 2}\nuse:\n  <<: *b\n  b: 3\ntext: |\n  one\n  ---\n...\n---\n- n: 1.50\n- é\n--- \n";

#[test]
fn documents_and_their_items_are_events() {
    let written = convert("yaml", "json", STREAM);
    assert_eq!(
        written,
        "{\"base\":{\"a\":1,\"b\":2},\"use\":{\"a\":1,\"b\":3},\"text\":\"one\\n---\\n\"}\n{\"n\":1.50}\n{\"value\":\"é\"}\n"
    );
}

#[test]
fn only_plain_spellings_get_types() {
    let found = event("yaml", "v: [no, 0x1F, 007, 12e45, '1', !!str 2, -3, ~, True, 1.2.3]\nempty:\n4: x");
    assert_eq!(
        found,
        json!({"v": ["no", "0x1F", "007", "12e45", "1", "2", -3, null, true, "1.2.3"], "empty": null, "4": "x"})
    );
    assert_eq!(parse("yaml", "a: 1"), Some(json!({"a": 1})));
}

#[test]
fn a_bad_document_is_rejected_alone() {
    let outcome = read("yaml", "a: [1\n---\nb: 2\n");
    assert_eq!((outcome.rejected(), &outcome.events), (vec!["a: [1"], &vec![json!({"b": 2})]));
}

#[test]
fn aliases_and_nesting_have_limits() {
    let levels = (1..40).map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    assert!(
        read("yaml", format!("k0: &a0 x\n{}", String::from_iter(levels))).rejects[0].1.contains("aliases")
    );
    assert!(read("yaml", "- ".repeat(100_000)).rejects[0].1.contains("limit"));
}

#[test]
fn properties() {
    check_reader("yaml", STREAM);
}
