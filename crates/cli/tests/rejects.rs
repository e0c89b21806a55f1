//! `weir rejects`.

use crate::support::binary::Folder;
use crate::support::parse_lines;

/// Leaves three dead letters in the state folder, from two runs.
fn with_letters() -> Folder {
    let folder = Folder::new();
    folder.feed(&["discard"], b"{}\na=1\n\xff\n").ends(3, "2 records rejected");
    folder.feed(&["to out/${host}.json"], "{\"host\":\"h\"}\n{\"n\":1.50}\n").ends(3, "1 record rejected");
    folder
}

fn reasons(folder: &Folder, options: &[&str]) -> Vec<String> {
    let listed = parse_lines(&folder.feed(&[&["rejects", "list"], options].concat(), "").ok());
    listed.iter().map(|letter| letter["reason"].as_str().unwrap()[..7].to_owned()).collect()
}

#[test]
fn letters_are_listed_in_order_and_chosen() {
    assert_eq!(Folder::new().feed(&["rejects", "list"], "").ok(), "");
    let folder = with_letters();
    assert_eq!(reasons(&folder, &[]), ["invalid", "invalid", "`host` "]);
    assert_eq!(reasons(&folder, &["--stage", "to", "--source", "input"]), ["`host` "]);
    assert_eq!(reasons(&folder, &["--reason", "JSON"]).len(), 2);
    folder.feed(&["rejects", "list", "--from", "none.jsonl"], "").ends(2, "cannot read none.jsonl");
}

#[test]
fn a_replay_adds_to_files_and_sends_each_letter_once() {
    let folder = with_letters();
    let replay = ["rejects", "replay", "--stage", "to", "set host = \"h\" | to out/h.json"];
    folder.feed(&replay, "").ends(0, "1 dead letter replayed");
    folder.feed(&replay, "").ends(0, "0 dead letters replayed");
    assert_eq!(folder.read("out/h.json"), "{\"host\":\"h\"}\n{\"n\":1.50,\"host\":\"h\"}\n");
    assert_eq!((reasons(&folder, &[]).len(), reasons(&folder, &["--all"]).len()), (2, 3));
    let lines =
        folder.feed(&["rejects", "replay", "read lines --encoding latin1"], "").ends(0, "2 dead letters");
    assert_eq!(lines, "{\"line\":\"a=1\"}\n{\"line\":\"ÿ\"}\n");
}

#[test]
fn a_letter_that_fails_again_is_still_there_once() {
    let folder = with_letters();
    assert_eq!(folder.feed(&["rejects", "replay", "where true"], "").ends(3, "2 records"), "{\"n\":1.50}\n");
    assert_eq!(reasons(&folder, &[]), ["invalid", "invalid"]);
}

#[test]
fn a_replay_that_fails_or_stops_early_leaves_the_letters() {
    let folder = with_letters();
    folder.feed(&["rejects", "replay", "read lines | to /dev/full"], "").ends(1, "0 dead letters replayed");
    folder.feed(&["rejects", "replay", "read lines | head 1"], "").ends(0, "0 dead letters replayed");
    folder.feed(&["rejects", "replay", "from a.json"], "").ends(2, "cannot have a source");
    assert_eq!(reasons(&folder, &[]).len(), 3);
}

#[test]
fn a_file_of_the_users_own_is_replayed_despite_a_torn_line() {
    let folder = Folder::new();
    folder.write("in.json", "{}\na=1\n");
    folder.feed(&["from in.json", "--rejects", "bad.jsonl"], "").ends(0, "");
    folder.write("bad.jsonl", folder.read("bad.jsonl") + "{\"version\":1,\"ti");
    let replayed = folder.feed(&["rejects", "replay", "--from", "bad.jsonl", "read kv"], "");
    assert_eq!(replayed.ends(0, "has no dead letter of version 1"), "{\"a\":1}\n");
}

#[test]
fn an_event_that_is_rejected_after_it_was_held_is_whole() {
    let timeless = "window 1s --on none { summarize count() }";
    for stages in [
        format!("sort u | {timeless}"),
        format!("tail 1 | {timeless}"),
        format!("window 1min --session {{ {timeless} }}"),
    ] {
        let (folder, event) = (Folder::new(), r#"{"time":1,"u":"a","more":[2]}"#);
        folder.feed(&["--rejects", "r.json", &stages], event).ends(1, "no time");
        assert_eq!(crate::support::parse_lines(&folder.read("r.json"))[0]["data"], event, "{stages}");
    }
}
