//! Sigma rules.

mod correlations;
mod detections;
mod rulebooks;

use serde_json::Value;

use crate::support::binary::Folder;
use crate::support::parse_lines;

/// With each rule as a document of `rules.yml`. JSON is YAML too.
fn with_rules(rules: &[Value]) -> Folder {
    let folder = Folder::new();
    folder.write("rules.yml", Vec::from_iter(rules.iter().map(Value::to_string)).join("\n---\n"));
    folder
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[track_caller]
fn matches(folder: &Folder, stages: &str, events: &[Value]) -> Vec<Value> {
    parse_lines(&folder.feed(&[stages], lines(events)).ok())
}
