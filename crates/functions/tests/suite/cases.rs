//! Runs the tables in `cases/`.
//!
//! A line is `X | EXPRESSION | RESULT`, where X is the JSON of the event's field `x`. A fourth column is part
//! of the warning that must come. The result `error` means that compiling fails with that text instead.

use std::path::Path;

use weir_api::json;

use crate::harness::{compile, evaluate};

fn check(line: &str) -> Result<(), String> {
    let columns: Vec<_> = line.split(" | ").map(str::trim).collect();
    let x = json::parse(columns[0]).map_err(|invalid| invalid.to_string())?;
    let (result, note) = match compile(columns[1]) {
        Ok(expr) => evaluate(&expr, &[("x", x)]),
        Err(message) => ("error".to_owned(), Some(message)),
    };
    let notes_agree = match (&note, columns.get(3)) {
        (Some(note), Some(part)) => note.contains(part),
        (note, part) => note.is_none() && part.is_none(),
    };
    if result == columns[2] && notes_agree { Ok(()) } else { Err(format!("{result:.200} with {note:?}")) }
}

#[test]
fn every_case_gives_its_result_and_warning() {
    let (mut count, mut failures) = (0, Vec::new());
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/cases").read_dir().unwrap() {
        let table = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            count += 1;
            failures.extend(check(line).err().map(|got| format!("{line}\n    gave {got}")));
        }
    }
    assert!(count > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
