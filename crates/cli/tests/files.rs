//! The `file` connector.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::binary::{Exit, Folder};
use crate::support::{numbered, parse_lines, wait_until};

#[test]
fn folders_and_patterns_are_read_in_order_each_file_in_its_own_format() {
    let folder = Folder::new();
    folder.write("logs/a.json", "{\"n\":0}");
    folder.write("logs/b.csv", "n\n1\n");
    folder.write("logs/deep/c.1", numbered([2]));
    folder.write("logs/deep/empty.csv", "");
    folder.write("logs/.hidden.json", numbered([9]));
    for (paths, numbers) in [
        ("logs", vec![0, 1, 2]),
        ("logs/**", vec![0, 1, 2]),
        ("logs/*.json", vec![0]),
        ("**/c.? logs/b.csv", vec![2, 1]),
    ] {
        assert_eq!(folder.run(&format!("from {paths}")).ok(), numbered(numbers), "{paths}");
    }
    symlink("nowhere", folder.path("logs/deep/link")).unwrap();
    folder.run("from logs").ends(1, "cannot read logs/deep/link: No such file");
    folder.run("from logs/*.tsv").ends(1, "no file matches logs/*.tsv");
    folder.run("from logs/a.jsno").ends(1, "did you mean `a.json`?");
}

#[test]
fn a_reject_names_its_file_and_line() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..3));
    folder.write("b.json", numbered(0..40_000) + "oops\n");
    folder.run("from *.json | discard").ends(3, "rejected b.json:40001:");
}

#[test]
fn a_run_may_replace_or_append_to_the_file_that_it_reads() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..40_000));
    folder.run("from a.json | set n = n + 1 | to a.json").ok();
    folder.run("from a.json | to a.json --append").ok();
    assert!(folder.read("a.json") == numbered(1..=40_000).repeat(2));
    assert_eq!(folder.files(), ["a.json"]);
}

#[test]
fn a_failed_run_destroys_nothing() {
    let folder = Folder::new();
    folder.feed(&["to whole.json.gz"], numbered(0..20_000)).ok();
    let archive = fs::read(folder.path("whole.json.gz")).unwrap();
    folder.write("cut.json.gz", &archive[..archive.len() - 5]);
    folder.write("bad.json", "oops\n");
    folder.write("out.json", "precious\n");
    for (source, cause) in
        [("cut.json.gz", "cut off"), ("missing.json", "cannot read"), ("bad.json", "every record")]
    {
        for sink in ["out.json", "out.json --append", "new.json"] {
            folder.run(&format!("from {source} | to {sink}")).ends(1, cause);
            assert_eq!(folder.read("out.json"), "precious\n");
            assert_eq!(folder.files(), ["bad.json", "cut.json.gz", "out.json", "whole.json.gz"]);
        }
    }
}

#[test]
fn replacing_keeps_links_and_permissions() {
    let folder = Folder::new();
    folder.write("real.json", "old");
    fs::set_permissions(folder.path("real.json"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.json", folder.path("link.json")).unwrap();
    folder.feed(&["to link.json"], numbered([1])).ok();
    assert!(folder.path("link.json").is_symlink() && folder.read("real.json") == numbered([1]));
    assert_eq!(folder.path("real.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn two_sinks_cannot_replace_one_file() {
    Folder::new().feed(&["fork { to a.json } | to ./a.json"], "{}").ends(1, "another sink writes it too");
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_is_an_error() {
    Folder::new().feed(&["to /dev/full"], "{}").ends(1, "cannot write /dev/full");
}

#[test]
fn appending_to_csv_keeps_to_its_columns() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y\n1,2");
    folder.feed(&["to a.csv --append"], r#"{"y":4,"x":3} {"z":0} {"y":5}"#).ends(3, "has no column `z`");
    assert_eq!(folder.read("a.csv"), "x,y\n1,2\n3,4\n,5\n");
}

#[test]
fn an_event_cannot_leave_the_folder() {
    let (folder, long) = (Folder::new(), "x".repeat(300));
    let names = ["..", "../up", "a/../../up", ".", "a\\u0000b", "", &long, "%2E", "plain"];
    let input: String = names.iter().map(|name| format!("{{\"k\":\"{name}\"}}\n")).collect();
    folder.feed(&["to out/in/${k}/e.json"], input + "{}").ends(3, "3 records rejected");
    let expected = ["%252E", "%2E", "%2E.", "%2E.%2Fup", "a%00b", "a%2F..%2F..%2Fup", "plain"];
    assert_eq!(folder.files(), expected.map(|name| format!("out/in/{name}/e.json")));
}

#[test]
fn events_may_name_many_files() {
    let folder = Folder::new();
    folder.feed(&["to ${n % 1100}.csv"], numbered(0..2200)).ok();
    assert_eq!((folder.files().len(), folder.read("7.csv").as_str()), (1100, "n\n7\n1107\n"));
}

#[test]
fn rotation_by_size_keeps_records_whole_and_numbers_on() {
    let folder = Folder::new();
    for numbers in [10..20, 20..30] {
        folder.feed(&["to out.json --max-size 40"], numbered(numbers)).ok();
    }
    assert_eq!(folder.files(), (1..=6).map(|n| format!("out-00000{n}.json")).collect::<Vec<_>>());
    assert_eq!(folder.read("out-000001.json"), numbered(10..14));
    assert_eq!(folder.run("from out-*").ok(), numbered(10..30));
}

#[test]
fn rotation_by_age_finishes_a_file_while_the_run_goes_on() {
    let folder = Folder::new();
    let (child, mut sent) = (folder.start(&["from stdin --follow | to out.json --max-age 1ms"]), 0);
    wait_until(|| {
        child.stdin.as_ref().unwrap().write_all(numbered([sent]).as_bytes()).unwrap();
        sent += 1;
        folder.files().len() > 1
    });
    Exit::of(child).ok();
    assert_eq!(folder.run("from out-*").ok(), numbered(0..sent));
}

#[test]
fn an_endless_run_appends_whole_records_as_they_come() {
    let folder = Folder::new();
    folder.write("a.json", numbered([0]));
    let child = folder.start(&["from stdin --follow | fork { to a.json } | to b.csv"]);
    let mut stdin = child.stdin.as_ref().unwrap();
    stdin.write_all(b"{\"n\":1}\n{\"new\"").unwrap();
    wait_until(|| folder.read("a.json") == numbered(0..2) && folder.read("b.csv") == "n\n1\n");
    stdin.write_all(b":2}\n").unwrap();
    Exit::of(child).ends(3, "has no column `new`");
    assert_eq!(parse_lines(&folder.read("a.json")).len(), 3);
}

#[test]
fn a_pipe_that_turns_out_to_be_live_replaces_its_file_only_at_the_end() {
    let folder = Folder::new();
    folder.write("a.json", "old");
    let child = folder.start(&["to a.json"]);
    child.stdin.as_ref().unwrap().write_all(numbered([1]).as_bytes()).unwrap();
    wait_until(|| folder.read("a.json.partial") == numbered([1]));
    assert_eq!(folder.read("a.json"), "old");
    Exit::of(child).ends(0, "the input is live");
    assert_eq!((folder.files().len(), folder.read("a.json")), (1, numbered([1])));
}
