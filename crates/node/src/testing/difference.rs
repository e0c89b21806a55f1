//! Comparing the events that a case expects with those that came.

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices, group_diff_ops};

const CONTEXT: usize = 2;
const MOST_LINES: usize = 60;

/// Each line as it is compared: JSON without regard to white space or the order of keys, and anything else as it is.
fn comparable(lines: &[&str]) -> Vec<String> {
    let tidy = |mut value: Value| {
        value.sort_all_objects();
        value.to_string()
    };
    lines.iter().map(|line| serde_json::from_str(line).map_or_else(|_| (*line).to_owned(), tidy)).collect()
}

/// `None` if they are the same.
pub fn between(expected: &str, actual: &str) -> Option<String> {
    let [expected, actual] = [expected, actual]
        .map(|text| text.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>());
    let (old, new) = (comparable(&expected), comparable(&actual));
    if old == new {
        return None;
    }
    let mut lines = Vec::new();
    for group in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT) {
        lines.extend(group.first().map(|first| format!("@ event {}", first.new_range().start + 1)));
        for (tag, old, new) in group.iter().map(|step| step.as_tag_tuple()) {
            let (old, mark) = if tag == DiffTag::Equal { (0..0, ' ') } else { (old, '+') };
            lines.extend(expected[old].iter().map(|line| format!("- {line}")));
            lines.extend(actual[new].iter().map(|line| format!("{mark} {line}")));
        }
    }
    if let more @ 1.. = lines.len().saturating_sub(MOST_LINES) {
        lines.truncate(MOST_LINES);
        lines.push(format!("… and {more} more"));
    }
    Some(lines.join("\n"))
}
