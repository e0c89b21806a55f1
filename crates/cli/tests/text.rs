//! Text as other programs save it, and CSV as weir writes it.

use serde_json::json;

use crate::support::binary::Folder;
use crate::support::generate::{seeds, soup};
use crate::support::mocks::{chunked, run};
use crate::support::parse_lines;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn marks_line_breaks_and_encodings_read_like_the_clean_file() {
    let folder = Folder::new();
    for (name, clean, expected) in [
        ("a.json", "{\"n\":1}\n{\"n\":\"é\"}\n", "{\"n\":1}\n{\"n\":\"é\"}\n"),
        ("a.csv", "\"id\",\"site\"\n\"042\",\"Malmö\"\n", "{\"id\":\"042\",\"site\":\"Malmö\"}\n"),
        ("a.tsv", "id\tsite\n1\tMalmö\n", "{\"id\":1,\"site\":\"Malmö\"}\n"),
        ("a.log", "up\nnäher\n", "{\"line\":\"up\"}\n{\"line\":\"näher\"}\n"),
    ] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let variants = [
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            windows.into(),
            clean.trim_end().into(),
        ];
        for variant in variants {
            folder.write(name, variant);
            assert_eq!(folder.run(&format!("from {name}")).ok(), expected);
        }
    }
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let (folder, latin1, wide) =
        (Folder::new(), b"ol\xe9 ok\nend \xe9\nnext\n", utf16("ab\n", u16::to_le_bytes));
    let replaced = folder.feed(&["read lines | write lines"], latin1).ends(0, "byte 3 is not UTF-8");
    assert_eq!(replaced, "ol\u{fffd} ok\nend \u{fffd}\nnext\n");
    assert_eq!(
        folder.feed(&["read lines --encoding latin1 | write lines"], latin1).ok(),
        "olé ok\nend é\nnext\n"
    );
    folder.feed(&["read lines"], &wide).ends(1, "--encoding utf-16le");
    assert_eq!(folder.feed(&["read lines --encoding utf-16le | write lines"], &wide).ok(), "ab\n");
    folder.feed(&["read csv"], b"PK\x03\x04rest").ends(1, "spreadsheet");
}

#[test]
fn line_breaks_inside_quotes_are_kept_as_they_are() {
    let input = "k,text,end\r\n1,\"x, y\r\n\r\nz\",p\r\n, s ,\r\n3,\"\",q";
    let expected = [
        json!({"k": "1", "text": "x, y\r\n\r\nz", "end": "p"}),
        json!({"k": "", "text": " s ", "end": ""}),
        json!({"k": "3", "text": "", "end": "q"}),
    ];
    assert_eq!(parse_lines(&Folder::new().feed(&["read csv --raw"], input).ok()), expected);
}

#[test]
fn a_line_with_very_many_quoted_tabs_is_rejected_alone() {
    let input = format!("a\tb\n{}{}\n3\t4\n", "1\t2\n".repeat(30), "\"x\ty\"\t".repeat(40_000));
    let seen = run("read tsv | tail 1 | write json", input, chunked(1 << 16, 1));
    assert_eq!((seen.output.as_str(), seen.rejects.len()), ("{\"a\":3,\"b\":4}\n", 1));
}

#[test]
fn what_is_written_as_cells_reads_back_the_same() {
    const TEXT: &[&str] =
        &["x", "é", ",", ";", "|", "\t", " ", "\"", "'", "\n", "\r", "=", "+", "-", "@", "\\", "007"];
    for (mut rng, format) in seeds(90).zip(["csv", "tsv", "ssv"].into_iter().cycle()) {
        let names = &["a", "b", "c"][..rng.usize(1..=3)];
        let mut events = Vec::new();
        for _ in 0..rng.usize(1..30) {
            let cell = |name: &&str| match rng.u8(..8) {
                0 => (name.to_string(), json!(rng.i32(..))),
                1 if *name != "a" => (name.to_string(), json!(null)),
                _ => (name.to_string(), json!(soup(&mut rng, TEXT, 4))),
            };
            events.push(serde_json::Value::Object(names.iter().map(cell).collect()));
        }
        let input: String = events.iter().map(|event| format!("{event}\n")).collect();
        let written = run(&format!("read json | write {format}"), &input, chunked(100, 2)).output;
        let seen = run(&format!("read {format} | write json"), &written, chunked(100, 2));
        assert_eq!(seen.output, input, "{format}: {written:?}");
    }
}

#[test]
fn a_stack_trace_in_two_columns_of_tsv_stays_one_cell() {
    let event = "{\"n\":1,\"trace\":\"failed\\n\\tat main\"}\n";
    assert_eq!(Folder::new().feed(&["write tsv | read tsv"], event).ok(), event);
}

#[test]
fn an_early_unmatched_quote_does_not_hold_a_large_file_back() {
    let input = format!("a\tb\n1\t\"wide\n{}", format!("2\t{}\n", "x".repeat(70_000)).repeat(1000));
    let folder = Folder::new();
    assert_eq!(
        folder.feed(&["read tsv | summarize n = count(), b = first(b)"], input).ok(),
        "{\"n\":1001,\"b\":\"\\\"wide\"}\n"
    );
}

#[test]
fn a_carriage_return_ends_a_line_only_where_there_is_no_line_feed() {
    let read = |format: &str, input: &str| {
        Folder::new().feed(&[&format!("read {format} | write lines")], input).ok()
    };
    assert_eq!(read("lines", "one\r\rtwo\r"), "one\n\ntwo\n");
    assert_eq!(read("lines", "one\rtwo\nthree\r"), "one\rtwo\nthree\n");
    assert_eq!(read("lines --start ^a | select n = length(split(line, \"\\n\"))", "a\rb\ra\r"), "2\n1\n");
    assert_eq!(read("zeek-tsv", "#fields\ta\tb\r1\t2\r3\t4\r"), "1 2\n3 4\n");
    assert_eq!(read("syslog | select message", "<14>a: one\r<14>a: two"), "one\ntwo\n");
    assert_eq!(read("kv | summarize n = sum(n)", &"n=1\r".repeat(600_000)), "600000\n");
}

#[test]
fn an_element_that_never_comes_is_named() {
    let read =
        |name: &str| Folder::new().feed(&[&format!("read xml --element {name}")], "<r><host a='1'/></r>\n");
    read("Host").ends(0, "no element named `Host`");
    assert_eq!(read("host").ok(), "{\"a\":1}\n");
}

#[test]
fn times_and_durations_are_printed_exactly() {
    for mut rng in seeds(5000) {
        let nanos = rng.i32(0..1_000_000_000) / 10_i32.pow(rng.u32(0..10));
        let nanos = nanos - nanos % 10_i32.pow(rng.u32(0..10));
        let time = weir_api::Time::new(rng.i64(-70_000_000_000..250_000_000_000), nanos).unwrap();
        assert_eq!(weir_api::json::to_string(weir_api::Value::Time(time)), format!("\"{time}\""));
        let duration = weir_api::Duration::new(rng.i64(-3..4) * [1, 60, 3600, 86_400][rng.usize(..4)], nanos);
        let text = weir_api::json::to_string(weir_api::Value::Duration(duration));
        assert_eq!(weir_api::time::parse_duration(text.trim_matches('"')), Some(duration), "{text}");
    }
}
