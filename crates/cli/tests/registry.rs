//! What holds for every part, and for the crates that they are in.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;

use weir_api::Example;
use weir_cli::{reference, registry};

use crate::support::binary::Folder;
use crate::support::project;

/// The kind, name, documentation and examples of each operator, connector and format.
fn parts() -> Vec<(&'static str, &'static str, Vec<&'static str>, Vec<Example>)> {
    let registry = registry();
    let operators =
        registry.operators.into_iter().map(|def| ("operator", def.name, vec![def.part.doc], def.examples));
    let connectors = registry.connectors.into_iter().map(|def| {
        let docs = def.source.iter().map(|part| part.doc).chain(def.target.iter().map(|part| part.doc));
        ("connector", def.name, docs.collect(), def.examples)
    });
    let formats = registry.formats.into_iter().map(|def| {
        let docs = def.reader.iter().map(|part| part.doc).chain(def.writer.iter().map(|part| part.doc));
        ("format", def.name, docs.collect(), def.examples)
    });
    operators.chain(connectors).chain(formats).collect()
}

#[test]
fn names_are_unique() {
    let (registry, mut seen) = (registry(), HashSet::new());
    let functions =
        registry.functions.iter().map(|def| def.name).chain(registry.aggregates.iter().map(|def| def.name));
    let endings = registry
        .formats
        .iter()
        .map(|def| def.extensions)
        .chain(registry.codecs.iter().map(|def| def.extensions));
    let names = (parts().into_iter().map(|(kind, name, ..)| (kind, name)))
        .chain(functions.map(|name| ("function", name)))
        .chain(endings.flatten().map(|ending| ("ending", *ending)));
    names.for_each(|name| assert!(seen.insert(name), "{name:?} is there twice"));
}

#[test]
fn every_part_has_a_summary_and_examples_that_run() {
    let line = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
    for (kind, name, docs, examples) in parts() {
        let has_summary = !docs.is_empty() && docs.iter().all(|doc| weir_api::summary(doc).ends_with('.'));
        let remote = registry().connector(name).map_or(&[][..], |def| def.remote_examples);
        let has_example = !examples.is_empty() || !remote.is_empty();
        assert!(has_summary && has_example, "the {kind} {name} lacks a summary or an example");
        let folder = Folder::new();
        std::os::unix::fs::symlink(project().join("examples/modules"), folder.path("modules")).unwrap();
        std::os::unix::fs::symlink(project().join("examples"), folder.path("examples")).unwrap();
        remote.iter().for_each(|pipeline| _ = folder.feed(&["check", pipeline], "").ok());
        for Example { pipeline, input, output } in examples {
            assert_eq!(folder.feed(&[pipeline], line(input)).ends(0, ""), line(output), "{pipeline}");
        }
        assert!(folder.feed(&["help", name], "").ok().contains("Examples:"));
    }
}

#[test]
fn the_examples_of_other_crates_functions_hold() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(project().join("examples"), folder.path("examples")).unwrap();
    for (call, result) in
        [weir_packets::FUNCTIONS, weir_enrich::FUNCTIONS].concat().iter().flat_map(|def| def.examples)
    {
        assert_eq!(folder.feed(&[&format!("select v = {call}")], "{}").ok(), format!("{{\"v\":{result}}}\n"));
    }
}

#[test]
fn the_reference_is_current() {
    let folder = project().join("docs/reference");
    for page in reference::PAGES {
        let (path, text) = (folder.join(format!("{page}.md")), reference::markdown(page, &registry()));
        if std::env::var_os("WEIR_UPDATE").is_some_and(|value| value == "1") {
            fs::create_dir_all(&folder).and_then(|()| fs::write(&path, &text)).unwrap();
        }
        assert!(
            fs::read_to_string(path).is_ok_and(|stored| stored == text),
            "{page}.md is stale; test with WEIR_UPDATE=1"
        );
    }
}

#[test]
fn crates_depend_on_what_the_architecture_says() {
    let page = fs::read_to_string(project().join("ARCHITECTURE.md")).unwrap();
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(str::to_owned).collect::<BTreeSet<_>>();
    let mut said = BTreeMap::new();
    for row in page.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').collect();
        said.extend(quoted(cells[1]).into_iter().map(|name| (name, quoted(cells[3]))));
    }
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(project().join("crates")).unwrap().map(Result::unwrap) {
        let manifest = fs::read_to_string(entry.path().join("Cargo.toml")).unwrap();
        let used = (manifest.lines().take_while(|line| *line != "[dev-dependencies]"))
            .filter_map(|line| line.strip_prefix("weir-")?.split(['.', ' ']).next());
        found.insert(
            entry.file_name().into_string().unwrap(),
            used.map(str::to_owned).collect::<BTreeSet<_>>(),
        );
    }
    assert!(found.remove("cli").is_some() && said.remove("cli").is_some());
    assert_eq!(found, said);
    let drivers: Vec<_> =
        found.iter().filter(|(_, used)| used.contains("engine")).map(|(name, _)| name).collect();
    assert_eq!(drivers, ["cluster", "deploy", "node"], "a part depends on the engine");
}
