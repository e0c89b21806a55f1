//! Other people's files, in the folder that `WEIR_CORPUS` names. Its `SOURCES.md` has their counts.

use std::fs;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::binary::Folder;
use crate::support::parse_lines;

/// The files of one part of the corpus with their counts, or none if there is no corpus.
pub fn listed(part: &str) -> Vec<(PathBuf, usize)> {
    let Some(corpus) = std::env::var_os("WEIR_CORPUS").map(PathBuf::from) else { return Vec::new() };
    let sources = fs::read_to_string(corpus.join("SOURCES.md")).unwrap();
    let rows = sources.lines().filter(|row| row.starts_with(&format!("| `{part}/")));
    let file =
        |cells: Vec<&str>| (corpus.join(cells[1].trim_matches([' ', '`'])), cells[4].trim().parse().unwrap());
    let files: Vec<_> = rows.map(|row| file(row.split('|').collect())).collect();
    assert!(!files.is_empty(), "the corpus lists nothing in {part}");
    files
}

fn read(path: &Path, rest: &str) -> String {
    Folder::new().run(&format!("from '{}' {rest}", path.display())).ok()
}

#[test]
fn real_logs_come_out_as_they_went_in() {
    let gzip = weir_formats::CODECS.iter().find(|codec| codec.name == "gzip").unwrap();
    for (path, count) in [listed("suricata"), listed("zeek-json")].concat() {
        let (mut file, mut text): (weir_api::Stream, _) =
            (Box::new(fs::File::open(&path).unwrap()), String::new());
        if path.extension().is_some_and(|ending| ending == "gz") {
            file = (gzip.decoder)(BufReader::new(file)).unwrap();
        }
        file.read_to_string(&mut text).unwrap();
        let output = read(&path, "");
        assert_eq!(output.lines().count(), count, "{path:?}");
        for (out, original) in output.lines().zip(text.lines()).filter(|(out, original)| out != original) {
            assert_eq!(parse_lines(out), parse_lines(original), "{path:?}");
        }
    }
}

#[test]
fn csv_files_give_their_expected_rows() {
    for (path, count) in listed("csv") {
        let rows = parse_lines(&read(&path, "read csv --raw"));
        assert_eq!(rows.len(), count, "{path:?}");
        // One file's expected rows are not a list, and belong to other data.
        if let Value::Array(expected) =
            serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap()
        {
            assert_eq!(rows, expected, "{path:?}");
        }
    }
}

#[test]
fn every_valid_json_document_is_accepted() {
    for (pattern, count) in listed("json") {
        let entries = fs::read_dir(pattern.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
        let paths: Vec<_> =
            entries.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
        assert_eq!(paths.len(), count);
        for path in paths {
            let items = match serde_json::from_slice(&fs::read(&path).unwrap()).unwrap() {
                Value::Array(items) => items,
                other => vec![other],
            };
            let event =
                |item: Value| if item.is_object() { item } else { serde_json::json!({"value": item}) };
            assert_eq!(
                parse_lines(&read(&path, "")),
                items.into_iter().map(event).collect::<Vec<_>>(),
                "{path:?}"
            );
        }
    }
}

#[test]
fn captures_have_their_packets_and_community_ids() {
    let mut ids = std::collections::HashSet::new();
    let (baselines, captures): (Vec<_>, Vec<_>) =
        listed("pcap").into_iter().partition(|(path, _)| path.extension().unwrap() == "json");
    for (path, count) in captures {
        let events = parse_lines(&read(&path, "| decapsulate"));
        assert_eq!(events.len(), count, "{path:?}");
        ids.extend(events.iter().filter_map(|event| event["community_id"].as_str().map(str::to_owned)));
    }
    for (path, count) in baselines.iter().filter(|(path, _)| !path.ends_with("baseline_nob64.json")) {
        let seed = u8::from(path.ends_with("baseline_seed1.json"));
        let flows = parse_lines(&read(
            path,
            &format!("| set ours = community_id(saddr, daddr, proto, sport, dport, {seed})"),
        ));
        assert_eq!(flows.len(), *count);
        for flow in flows {
            assert_eq!(flow["ours"], flow["communityid"]);
            assert!(seed == 1 || ids.contains(flow["ours"].as_str().unwrap()), "no packet has {flow}");
        }
    }
}
