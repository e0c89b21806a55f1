//! Where a run begins, and where the next goes on.

use std::fs::{self, File};
use std::io::Write;

use crate::support::binary::Folder;
use crate::support::{numbered, parse_lines, wait_until};

#[test]
fn a_run_goes_on_where_the_last_stopped() {
    let folder = Folder::new();
    let running = folder.follow("a.json");
    running.says("has nothing in it yet");
    folder.append("a.json", numbered(0..2) + "{\"n\"");
    running.prints(&numbered(0..2));
    folder.follow("a.json").wait().ends(1, "another process is running");
    assert_eq!(running.stop().ends(0, ""), numbered(0..2));

    folder.append("a.json", ":2}\n{\n");
    folder.append("a.json", numbered([3]));
    let running = folder.follow("./a.json");
    running.prints(&numbered([3]));
    let exit = running.stop();
    assert!(
        exit.stderr.contains("a.json at byte 16") && exit.stderr.contains("a.json:4: invalid"),
        "{}",
        exit.stderr
    );
    assert_eq!(exit.ends(3, ""), numbered(2..4));

    let running = folder.follow("a.json --start end");
    running.says("from the end");
    folder.append("a.json", numbered([4]));
    running.prints(&numbered([4]));
    assert_eq!(running.stop().ends(0, ""), numbered([4]));
    let running = folder.follow("a.json --start beginning");
    running.prints(&numbered(0..5));
}

#[test]
fn another_pipeline_has_its_own_positions() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..3));
    for least in [1, 0] {
        folder
            .launch(&format!("let $n = {least}; from a.json --follow | where n >= $n"))
            .prints(&numbered(least..3));
    }
    assert_eq!(folder.run("from a.json --follow | head 1").ends(0, ""), numbered([0]));
    folder.run("from a.json --interval 1s").ends(2, "add `--follow`");
}

#[test]
fn every_format_is_taken_up_in_the_middle() {
    let zeek = "#separator \\x09\n#fields\tn\n#types\tcount\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let gzip = |text: &str| weir_formats::CODECS[0].compress(text.as_bytes(), 1).unwrap();
    let cases: [(&str, Vec<u8>, Vec<u8>); 7] = [
        ("a.csv", "\u{feff}m,n\n,1\n".into(), ",2\n".into()),
        ("conn.log", format!("{zeek}1\n").into(), "2\n".into()),
        ("array.json", "[{\"n\":1}".into(), ",{\"n\":2}".into()),
        ("pairs.log", "m=x n=1 o=y\n".into(), "m=x n=2 o=y\n".into()),
        ("a.yaml", "n: 1\n---\n".into(), "n: 2\n---\n".into()),
        ("wide.csv", utf16("\u{feff}m,n\n,1\n"), utf16(",2\n")),
        ("a.json.gz", gzip(&numbered([1])), gzip(&numbered([2]))),
    ];
    for (name, first, second) in cases {
        let folder = Folder::new();
        for (n, part) in [(1, first), (2, second)] {
            folder.append(name, part);
            if name != "array.json" {
                folder.age(name);
            }
            let running = folder.launch(&format!("from {name} --follow --interval 5ms | select n"));
            running.prints(&numbered([n]));
            assert_eq!(running.stop().ends(0, ""), numbered([n]), "{name}");
        }
    }
}

#[test]
fn a_header_is_read_even_from_the_end() {
    let folder = Folder::new();
    folder.write("a.csv", "m,n\n0,1\n0,");
    let running = folder.follow("a.csv --start end");
    running.says("from the end");
    folder.append("a.csv", "2\n0,3\n");
    running.prints("3}");
    assert_eq!(running.stop().ends(0, ""), "{\"m\":0,\"n\":2}\n{\"m\":0,\"n\":3}\n");
}

#[test]
fn a_last_line_waits_while_someone_may_finish_it() {
    let folder = Folder::new();
    let mut writer = File::create(folder.path("a.txt")).unwrap();
    writer.write_all(b"one\ntw").unwrap();
    folder.age("a.txt");
    folder.write("b.txt", "whole");
    folder.age("b.txt");
    let running = folder.follow("*.txt");
    running.prints("whole");
    writer.write_all(b"o\nthree").unwrap();
    running.prints("\"two\"");
    assert!(!running.has_printed("three"));
    drop(writer);
    folder.age("a.txt");
    running.prints("three");
}

#[test]
fn operators_keep_their_state_and_outputs_are_added_to() {
    let folder = Folder::new();
    for (numbers, expected) in [([1, 2], numbered(1..3)), ([2, 3], numbered(1..4))] {
        folder.append("a.json", numbered(numbers));
        let running = folder.launch("from a.json --follow | deduplicate n | to out.json");
        wait_until(|| folder.read("out.json").len() >= expected.len());
        running.stop().ends(0, "");
        assert_eq!(folder.read("out.json"), expected);
    }
}

#[test]
fn a_pipeline_never_reads_its_own_output() {
    let folder = Folder::new();
    folder.write("in/a.json", numbered([1]));
    let running = folder.launch("from in --follow --interval 1ms | to in/out.json");
    running.says("in/out.json is not read");
    for count in 1..4 {
        wait_until(|| folder.read("in/out.json") == numbered(1..=count));
        folder.append("in/a.json", numbered([count + 1]));
    }
    drop(running);
    folder.run("from in --follow | to in/n-${n}.json").ends(1, "has a name that this pipeline writes");
}

#[test]
fn from_the_end_a_rewrite_is_read_and_the_past_is_not() {
    let gzip = |text: String| weir_formats::CODECS[0].compress(text.as_bytes(), 1).unwrap();
    let folder = Folder::new();
    folder.write("in/a.json", numbered(0..3));
    folder.write("in/b.json.gz", gzip(numbered([3])));
    folder.write("in/c.json", "[{\"n\":3}]");
    folder.write("in/z.json", "");
    let running = folder.follow("in --start end");
    running.says("from the end");
    folder.append("in/z.json", numbered([4]));
    running.prints(&numbered([4]));
    assert_eq!(running.stop().ends(0, ""), numbered([4]));

    fs::copy(folder.path("in/a.json"), folder.path("in/a.json.1")).unwrap();
    folder.write("in/a.json", numbered(5..9));
    folder.append("in/b.json.gz", gzip(numbered([9])));
    folder.write("in/c.json", "[{\"n\":3},{\"n\":10}]");
    let running = folder.follow("in");
    [8, 9, 10].into_iter().for_each(|n| running.prints(&numbered([n])));
    let mut seen = parse_lines(&running.stop().ends(0, ""));
    seen.sort_by_key(|event| event["n"].as_u64());
    assert_eq!(seen, parse_lines(&numbered(5..11)));
}

#[test]
fn a_record_may_span_members_and_a_new_reader_starts_anew() {
    let (folder, gzip) =
        (Folder::new(), |text: &str| weir_formats::CODECS[0].compress(text.as_bytes(), 1).unwrap());
    let running = folder.follow("a.json.gz");
    for (n, part) in [(1, "{\"n\":1}\n{\"n\""), (2, ":2}\n")] {
        folder.append("a.json.gz", gzip(part));
        running.prints(&numbered([n]));
    }
    running.stop().ends(0, "");
    folder.launch("from a.json.gz --follow read lines").prints(r#"{"line":"{\"n\":1}"}"#);
}
