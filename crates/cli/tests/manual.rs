//! The manual's commands work, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::binary::{Exit, Folder};
use crate::support::project;

fn pages() -> Vec<(PathBuf, String)> {
    let tops = ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md", "docs"].map(|name| project().join(name));
    let paths = tops.iter().flat_map(walkdir::WalkDir::new).map(|entry| entry.unwrap().into_path());
    let pages = paths.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'t>(text: &'t str, language: &str) -> Vec<&'t str> {
    let pieces = text.split("```").skip(1).step_by(2);
    pieces.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Runs it in a folder with a copy of the examples. Both of its outputs come as one.
fn shell(script: &str) -> Exit {
    let folder = Folder::new();
    let bin = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap().display();
    let start = format!("exec 2>&1; PATH=\"{bin}:$PATH\"; cp -R '{}/examples' .", project().display());
    Exit::of(folder.command("bash", &["-ec", &format!("{start}\n{script}")]).spawn().unwrap())
}

#[test]
fn each_guide_prints_what_it_shows() {
    // A command goes on through indented lines that begin with a bar, or to the end of its here-document.
    let command = Regex::new(r"(?m)^\$ (.*<<'END'\n(?s:.*?)\nEND|.*(?:\n +\| .*)*)\n").unwrap();
    let mut guides = 0;
    for (path, text) in pages() {
        let session = blocks(&text, "console").concat();
        let script: Vec<_> = command.captures_iter(&session).map(|found| found[1].to_owned()).collect();
        if !script.is_empty() {
            assert_eq!(
                shell(&script.join("\n")).ok(),
                command.replace_all(&session, ""),
                "{}",
                path.display()
            );
            guides += 1;
        }
    }
    assert_eq!(guides, 5);
}

#[test]
fn each_pipeline_in_the_manual_is_valid() {
    let pipeline = Regex::new(r"\bweir '([^']*)'").unwrap();
    let respelled = Regex::new(r"(?m)`([^`]*)` \|$").unwrap();
    // These are looked for when a pipeline is checked.
    let needs_files = Regex::new(r"\b(module|enrich|sigma|exec) ").unwrap();
    let folder = Folder::new();
    for (path, text) in pages() {
        let (pattern, text) = match path.ends_with("from/tenzir.md") {
            true => (&respelled, text),
            false => (&pipeline, blocks(&text, "sh").concat()),
        };
        for found in pattern.captures_iter(&text).filter(|found| !needs_files.is_match(&found[1])) {
            let mut check =
                folder.command(env!("CARGO_BIN_EXE_weir"), &["check", &found[1].replace(r"\|", "|")]);
            let exit = Exit::of(
                check
                    .envs([("KEY", "k".repeat(32)), ("PAGERDUTY_ROUTING_KEY", "k".repeat(32))])
                    .spawn()
                    .unwrap(),
            );
            assert_eq!(exit.status, 0, "{}: {}", path.display(), exit.stderr);
        }
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(['\'', ',', '`', '.'], "")
    };
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |name: &str| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == name)
            };
            let is_there = target.exists() && found.get(2).is_none_or(|name| has_heading(name.as_str()));
            assert!(is_there, "{}: {}", path.display(), &found[0]);
        }
    }
}
