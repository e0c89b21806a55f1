//! The language, through the cases in `tests/*.txt`.
//!
//! A case begins with `# what it shows`. Its sections are `--- pipeline`, and if need be `--- options`,
//! `--- input`, `--- output`, `--- status` and `--- stderr`, each line of which must occur in standard
//! error. With no such section, nothing may be printed there.

use std::collections::HashMap;

use crate::support::binary::{Folder, SECRET};
use crate::support::generate::{pick, seeds, soup};
use crate::support::project;

/// What is wrong with the run, if anything is.
fn check(case: &str) -> Option<String> {
    let sections: HashMap<_, _> = case
        .split("\n--- ")
        .skip(1)
        .map(|section| section.split_once('\n').unwrap())
        .map(|(name, text)| (name, text.trim_end_matches('\n').to_owned() + "\n"))
        .collect();
    let known = ["pipeline", "options", "input", "output", "status", "stderr"];
    assert!(sections.keys().all(|name| known.contains(name)), "an unknown section in {case}");
    let section = |name| sections.get(name).map_or("", String::as_str);
    let arguments: Vec<_> =
        section("options").split_whitespace().chain([section("pipeline").trim_end()]).collect();
    let exit = Folder::new().feed(&arguments, section("input"));
    let is_right = exit.stdout == section("output")
        && exit.status == sections.get("status").map_or(0, |status| status.trim().parse().unwrap())
        && section("stderr").lines().all(|fragment| exit.stderr.contains(fragment))
        && section("stderr").is_empty() == exit.stderr.is_empty()
        && !exit.stderr.to_lowercase().contains(&SECRET[..7]);
    (!is_right).then(|| format!("# {case}\n=== status {}\n{}{}", exit.status, exit.stdout, exit.stderr))
}

#[test]
fn every_case_holds() {
    let (mut count, mut failures) = (0, Vec::new());
    for entry in std::fs::read_dir(project().join("tests")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|ending| ending == "txt") {
            let text = format!("\n\n{}", std::fs::read_to_string(path).unwrap());
            failures.extend(text.split("\n\n# ").skip(1).inspect(|_| count += 1).filter_map(check));
        }
    }
    assert!(
        count > 0 && failures.is_empty(),
        "{} of {count} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

#[test]
fn no_text_makes_the_parser_or_its_messages_panic() {
    const STARTS: &[&str] =
        &["", "where ", "set a = ", "from ", "to ", "summarize ", "let $a = ", "read csv ", "if a "];
    const WORDS: &str = r#"a é 😀 1 1.5e 0x 5min 2026-01-31 T12: :: 10.0.0.0 / /* */ // ( ) [ ] { } " ' ` \ \u \u{ f" r" $ $a ${ # . ... , ; : | - -- --x -s = == => ! ?? + * % in not if else by def this count( map( head read"#;
    let words: Vec<_> = WORDS.split(' ').chain([" "; 12]).chain(["\n", "\t", "\r\n", "\u{a0}"]).collect();
    let registry = std::sync::Arc::new(weir_cli::registry());
    for mut rng in seeds(4000) {
        let text = pick(&mut rng, STARTS).to_owned() + &soup(&mut rng, &words, 7);
        let plan = || weir_engine::Plan::new(&text, registry.clone(), Default::default());
        let show = || plan().map_or_else(|error| error.render(&text, None, false), |plan| plan.explain());
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(show)).is_ok(), "{text:?}");
    }
}
