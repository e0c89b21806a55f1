//! Following files.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::binary::Folder;
use crate::support::generate::seeds;
use crate::support::running::Running;
use crate::support::{numbered, parse_lines, wait_until};

impl Folder {
    fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(text.as_ref())
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Makes it look as if no one has written the file for a while.
    fn age(&self, name: &str) {
        File::open(self.path(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }

    fn follow(&self, source: &str) -> Running {
        self.launch(&format!("from {source} --follow --interval 5ms"))
    }

    /// What a run prints, when it is stopped after it has printed `last`.
    #[track_caller]
    fn follow_until(&self, source: &str, last: &str) -> String {
        let running = self.follow(source);
        running.prints(last);
        running.stop().ends(0, "")
    }
}

#[test]
fn a_run_goes_on_where_the_last_stopped() {
    let folder = Folder::new();
    let running = folder.follow("a.json");
    running.says("has nothing in it yet");
    folder.append("a.json", numbered(0..2) + "{\"n\"");
    running.prints(&numbered(0..2));
    folder.follow("a.json").wait().ends(1, "another process is following");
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
fn a_moved_or_deleted_file_is_read_to_its_end() {
    let folder = Folder::new();
    let mut writer = File::create(folder.path("a.json")).unwrap();
    writer.write_all(numbered([0]).as_bytes()).unwrap();
    let running = folder.follow("a.json");
    running.prints(&numbered([0]));
    fs::remove_file(folder.path("a.json")).unwrap();
    // It begins like the old one, and is another all the same.
    folder.write("a.json", numbered([0, 1]));
    running.prints(&numbered([1]));
    writer.write_all(numbered([2]).as_bytes()).unwrap();
    running.prints(&numbered([2]));
    assert_eq!(running.stop().ends(0, ""), numbered([0, 0, 1, 2]));
}

#[test]
fn truncation_is_noticed_even_after_the_file_has_grown_again() {
    let folder = Folder::new();
    for (numbers, says) in
        [(10..20, "beginning"), (0..1, "truncated"), (100..200, "truncated"), (200..300, "truncated")]
    {
        folder.write("a.json", numbered(numbers.clone()));
        let running = folder.follow("a.json");
        running.prints(&numbered(numbers.clone()));
        assert_eq!(running.stop().ends(0, says), numbered(numbers));
    }
    // Only its start differs.
    let rewritten = numbered([999]) + &numbered(201..300);
    folder.write("a.json", &rewritten);
    assert_eq!(folder.follow_until("a.json", &rewritten), rewritten);
    folder.age("a.json");
    folder.write("b.json", numbered([0]));
    folder.append("a.json", numbered([300]));
    assert_eq!(folder.follow_until("a.json", "300"), numbered([300]));
}

#[test]
fn rotations_while_weir_is_away_lose_and_repeat_nothing() {
    for source in ["app.json", "app.json*"] {
        let folder = Folder::new();
        folder.write("app.json", numbered(0..2));
        folder.follow_until(source, &numbered(0..2));

        folder.append("app.json", numbered([2]));
        folder.rename("app.json", "app.json.2");
        folder.age("app.json.2");
        folder.run("load app.json.2 | compress gzip | save app.json.2.gz").ok();
        folder.age("app.json.2.gz");
        fs::remove_file(folder.path("app.json.2")).unwrap();
        folder.write("app.json.1", numbered([3]));
        folder.write("app.json", numbered([4]));
        let mut seen = parse_lines(&folder.follow_until(source, &numbered([4])));

        // As `copytruncate` does it.
        folder.append("app.json", numbered([5]));
        fs::copy(folder.path("app.json"), folder.path("app.json-20260131")).unwrap();
        folder.write("app.json", numbered([6]));
        let running = folder.follow(source);
        [3, 5, 6]
            .into_iter()
            .filter(|n| !seen.iter().any(|event| event["n"] == *n))
            .for_each(|n| running.prints(&numbered([n])));
        seen.extend(parse_lines(&running.stop().ends(0, "")));
        seen.sort_by_key(|event| event["n"].as_u64());
        assert_eq!(seen, parse_lines(&numbered(2..7)), "{source}");
    }
}

#[test]
fn old_rotations_are_left_alone_and_equal_files_are_all_read() {
    let folder = Folder::new();
    folder.write("a.json.1", numbered([9]));
    folder.age("a.json.1");
    folder.write("a.json", numbered([0]));
    assert_eq!(folder.follow_until("a.json", &numbered([0])), numbered([0]));
    let running = folder.follow("in");
    for count in 1..4 {
        folder.write(&format!("in/beat-{count}.json"), numbered([7]));
        running.prints(&numbered([7]).repeat(count));
    }
}

#[test]
fn a_damaged_object_is_rejected_and_the_others_are_read() {
    let folder = Folder::new();
    folder.write("in/a.json.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab");
    folder.write("in/b.zip", b"PK\x03\x04");
    folder.write("in/c.pcap", "this is no capture, though its name says so");
    folder.feed(&["to in/d.parquet"], numbered([1])).ok();
    ["a.json.gz", "b.zip", "c.pcap", "d.parquet"].iter().for_each(|name| folder.age(&format!("in/{name}")));
    let running = folder.follow("in");
    running.prints(&numbered([1]));
    folder.write("in/e.json", numbered([2]));
    running.prints(&numbered([2]));
    assert_eq!(running.stop().ends(3, "3 records rejected"), numbered(1..3));
    folder.write("in/f.json", numbered([3]));
    let running = folder.follow("in");
    running.prints(&numbered([3]));
    assert_eq!(running.stop().stdout, numbered([3]));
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
fn what_a_killed_run_left_half_written_is_mended() {
    for (name, torn, says) in
        [("out.json", &b"{\"n\":"[..], "half line"), ("out.json.gz", b"\x1f\x8b\x08", "out.json.gz.1.cut")]
    {
        let (folder, pipeline) = (Folder::new(), format!("from a.json --follow | to {name}"));
        let holds = |n| folder.run(&format!("from {name}")).stdout.contains(&numbered([n]));
        folder.write("a.json", numbered([0]));
        let running = folder.launch(&pipeline);
        wait_until(|| holds(0));
        drop(running);
        folder.append(name, torn);
        folder.append("a.json", numbered([1]));
        let running = folder.launch(&pipeline);
        wait_until(|| holds(1));
        running.stop().ends(0, says);
        folder.run(&format!("from {name}")).ok();
    }
}

#[test]
fn a_failing_sink_moves_no_position() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..3));
    let pipeline = "from a.json --follow | to out/${n}.json";
    folder.write("out/1.json/in the way", "");
    folder.run(pipeline).ends(1, "it is a folder");
    fs::remove_dir_all(folder.path("out")).unwrap();
    let _running = folder.launch(pipeline);
    wait_until(|| (0..3).all(|n| folder.read(&format!("out/{n}.json")) == numbered([n])));
}

/// Kills runs at random moments while `add` adds the events `0..count`, a few at a time, to what they follow.
/// Each must reach `out.json`, and a kill may repeat only what came since the last few ticks.
pub fn check_kills(
    folder: &Folder,
    rng: &mut fastrand::Rng,
    pipeline: &str,
    mut add: impl FnMut(usize) + Send,
) {
    const STEPS: usize = 60;
    let arrived = || -> Vec<usize> {
        let text = folder.read("out.json");
        parse_lines(&text[..text.rfind('\n').map_or(0, |at| at + 1)])
            .iter()
            .map(|event| event["n"].as_u64().unwrap() as usize)
            .collect()
    };
    let mut pauses = rng.fork();
    std::thread::scope(|scope| {
        let adding = scope.spawn(move || {
            for step in 0..STEPS {
                add(step);
                std::thread::sleep(Duration::from_millis(pauses.u64(..80)));
            }
        });
        while !adding.is_finished() {
            let running = folder.launch(pipeline);
            running.says("note: ");
            std::thread::sleep(Duration::from_millis(rng.u64(..500)));
            running.signal(Signal::KILL);
        }
    });
    let running = folder.launch(pipeline);
    running.says("note: ");
    wait_until(|| arrived().into_iter().collect::<HashSet<_>>().len() == STEPS * EVENTS_PER_STEP);
    running.stop().ends(0, "");
    let all = arrived();
    assert!(all.len() < 2 * STEPS * EVENTS_PER_STEP, "{} arrived", all.len());
    let running = folder.launch(pipeline);
    running.says("about 0 bytes to read");
    running.stop().ends(0, "");
    assert_eq!(arrived(), all);
}

pub const EVENTS_PER_STEP: usize = 50;

#[test]
fn kills_lose_nothing_of_a_rotating_file() {
    for mut rng in seeds(1) {
        let folder = Folder::new();
        let pipeline = "from app.json --follow --interval 10ms | to out.json";
        let first = folder.launch(pipeline);
        first.says("following");
        drop(first);
        check_kills(&folder, &mut rng, pipeline, |step| {
            let lines = numbered(step * EVENTS_PER_STEP..(step + 1) * EVENTS_PER_STEP);
            [&lines[..77], &lines[77..]].iter().for_each(|part| folder.append("app.json", part));
            match step % 20 {
                6 => folder.rename("app.json", &format!("app.json.{step}")),
                13 => {
                    fs::copy(folder.path("app.json"), folder.path(&format!("app.json.{step}"))).unwrap();
                    folder.write("app.json", "");
                }
                _ => {}
            }
        });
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
fn the_rest_of_a_file_is_found_under_any_rotated_name() {
    for (source, rotated, is_compressed) in [
        ("a.json", "a.1.json", false),
        ("a.json", "elsewhere", false),
        ("*.json", "a.json.1", true),
        ("a.json", "a-2026-01-31.json", true),
        (".", "a.00:00:00-01:00:00.json", true),
    ] {
        let folder = Folder::new();
        folder.write("a.json", numbered([0]));
        folder.follow_until(source, &numbered([0]));
        folder.append("a.json", numbered([1]));
        folder.rename("a.json", rotated);
        if is_compressed {
            folder.run(&format!("load {rotated} | compress gzip | save {rotated}.gz")).ok();
            fs::remove_file(folder.path(rotated)).unwrap();
        }
        if source == "a.json" {
            folder.write("a-2.json", numbered([9]));
        }
        assert_eq!(folder.follow_until(source, &numbered([1])), numbered([1]), "{rotated}");
    }
}

#[test]
fn zeros_left_by_a_truncation_are_not_data() {
    let folder = Folder::new();
    let mut writer = File::create(folder.path("a.json")).unwrap();
    let running = folder.follow("a.json");
    for n in 0..3 {
        writer.set_len(0).and_then(|()| writer.write_all(numbered([n]).as_bytes())).unwrap();
        running.prints(&numbered([n]));
    }
    assert_eq!(running.stop().ends(0, ""), numbered(0..3));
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

#[test]
fn a_copy_may_overwrite_the_last_one() {
    let folder = Folder::new();
    let running = folder.follow("a.json");
    for n in 0..4 {
        folder.write("a.json", numbered([n]));
        running.prints(&numbered([n]));
        folder.write("a.json.1", numbered([n]) + &numbered([n + 10]));
        running.prints(&numbered([n + 10]));
    }
    assert_eq!(running.stop().ends(0, ""), numbered([0, 10, 1, 11, 2, 12, 3, 13]));
}

#[test]
fn rotations_that_are_compressed_later_repeat_nothing() {
    let folder = Folder::new();
    let running = folder.follow("a.json");
    for n in 0..4 {
        folder.write("a.json", numbered([n]));
        running.prints(&numbered([n]));
        folder.rename("a.json", "a.json.1");
        folder.append("a.json.1", numbered([n + 10]));
        running.prints(&numbered([n + 10]));
        let packed = weir_formats::CODECS[0].compress(numbered([n, n + 10, n + 20]).as_bytes(), 1).unwrap();
        fs::remove_file(folder.path("a.json.1")).unwrap();
        [&packed[..0], &packed[..12], &packed[12..]].iter().for_each(|part| {
            folder.append(&format!("a.json.{}.gz", n + 2), part);
            std::thread::sleep(Duration::from_millis(20));
        });
        running.prints(&numbered([n + 20]));
    }
    assert_eq!(running.stop().ends(0, ""), numbered((0..4).flat_map(|n| [n, n + 10, n + 20])));
}

#[test]
fn a_full_disk_is_waited_out() {
    for (input, output) in
        [(numbered(0..2000), "out.json"), ("bad\n".repeat(200) + &numbered([1]), "rejects.json")]
    {
        let folder = Folder::new();
        folder.write("a.json", &input);
        fs::create_dir(folder.path("disk")).unwrap();
        crate::support::namespace::on_own_disk(&folder.path("disk"), "64k", || {
            folder.write("disk/ballast", vec![1; 56 << 10]);
            let arguments = ["--rejects", "disk/rejects.json", "from a.json --follow | to disk/out.json"];
            let running = Running::new(folder.start(&arguments));
            running.says(&format!("{output}: No space left"));
            fs::remove_file(folder.path("disk/ballast")).unwrap();
            let lines =
                || parse_lines(&(folder.read("disk/out.json") + &folder.read("disk/rejects.json"))).len();
            wait_until(|| {
                ["out.json", "rejects.json"]
                    .map(|name| folder.read(&format!("disk/{name}")).matches('\n').count())
                    .iter()
                    .sum::<usize>()
                    == input.lines().count()
            });
            running.stop().ends(0, "");
            assert_eq!(lines(), input.lines().count());
        });
    }
}
