//! What the reference says is true and complete.

use std::collections::HashSet;

use weir_api::Value;

use crate::harness::{REGISTRY, run};

/// Each entry's name, text and examples.
fn entries() -> impl Iterator<Item = (&'static str, &'static str, &'static [(&'static str, &'static str)])> {
    let functions = REGISTRY.functions.iter().map(|def| (def.name, def.doc, def.examples));
    functions.chain(REGISTRY.aggregates.iter().map(|def| (def.name, def.doc, def.examples)))
}

#[test]
fn every_example_gives_its_result() {
    for (name, _, examples) in entries() {
        assert!(!examples.is_empty(), "`{name}` has no example");
        for &(expression, result) in examples {
            assert!(expression.contains(&format!("{name}(")), "{expression} does not show `{name}`");
            assert_eq!(run(expression, Value::Null), (result.to_owned(), None), "{expression}");
        }
    }
}

#[test]
fn names_are_unique() {
    let mut seen = HashSet::new();
    entries().for_each(|(name, ..)| assert!(seen.insert(name), "`{name}` is defined twice"));
}

#[test]
fn every_summary_fits_on_a_line() {
    for (name, doc, _) in entries() {
        let summary = doc.split("\n\n").next().unwrap();
        assert!(summary.ends_with('.') && summary.chars().count() <= 110, "`{name}`: {summary}");
    }
}
