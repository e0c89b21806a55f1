//! Ways to run weir, and input to run it on.

pub mod aws;
pub mod binary;
pub mod brokers;
pub mod client;
pub mod clouds;
pub mod contract;
pub mod generate;
pub mod mocks;
pub mod namespace;
pub mod node;
pub mod outage;
pub mod proxy;
pub mod running;
pub mod services;
pub mod tls;
pub mod web;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    wait_for(Duration::from_secs(30), condition);
}

#[track_caller]
pub fn wait_for(patience: Duration, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn parse_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// For events whose order is not kept.
pub fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort_by_key(|line| (line.len(), *line));
    lines.concat()
}

/// `{"n":…}` on a line for each number.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}
