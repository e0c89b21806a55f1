//! Files that are moved, truncated, copied or compressed.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use crate::support::binary::Folder;
use crate::support::{numbered, parse_lines};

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
