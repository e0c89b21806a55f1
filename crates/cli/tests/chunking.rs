//! What is read and what is rejected do not depend on where the input is broken, or on the threads.

use fastrand::Rng;

use crate::support::generate::{json_record, mutate, pick, seeds, soup};
use crate::support::mocks::{Seen, chunked, run};

#[track_caller]
fn read_in_any_chunks(format: &str, input: &[u8], rng: &mut Rng) -> Seen {
    let stages = format!("read {format} | write json");
    let whole = run(&stages, input, chunked(1 << 16, 1));
    let shown = String::from_utf8_lossy(input);
    assert!(
        whole.error.as_ref().is_none_or(|error| error.contains("every record")),
        "{whole:?} from\n{shown}"
    );
    for (chunk, threads) in [(1, 1), (rng.usize(2..20), 1), (rng.usize(20..300), 3)] {
        assert_eq!(
            run(&stages, input, chunked(chunk, threads)),
            whole,
            "{format} in chunks of {chunk}:\n{shown}\n"
        );
    }
    whole
}

/// The options to read it with, and what stands before, between and after the records.
const LAYOUTS: [(&str, &str, &str, &str); 8] = [
    ("json", "", "\n", "\n"),
    ("json", "\u{feff}", "\r\n\r\n", ""),
    ("json", "", "", ""),
    ("json", "[", ",", "]"),
    ("json", "[\n", ",\n", "\n]\n"),
    ("json", "[", "]\n[", "]"),
    ("json --array Records", "{\"v\":[1],\"Records\":[", ",", "],\"next\":{}}\n"),
    ("json --array a.b", "{\n \"a\": {\n  \"b\": [\n   ", ",\n   ", "\n  ]\n }\n}\n"),
];

fn records(rng: &mut Rng) -> Vec<String> {
    let is_indented = rng.bool();
    let indent = |text: String| text.replacen('{', "{\n  ", 1).replace(",\"b\":", ",\n  \"b\": ");
    (0..7).map(|n| json_record(rng, n)).map(|text| if is_indented { indent(text) } else { text }).collect()
}

#[test]
fn json_in_every_layout() {
    for (mut rng, (format, before, between, after)) in seeds(16).zip(LAYOUTS.into_iter().cycle()) {
        let records = records(&mut rng);
        let seen =
            read_in_any_chunks(format, [before, &records.join(between), after].concat().as_bytes(), &mut rng);
        let compact =
            records.iter().map(|text| text.replace("\n  \"b\": ", "\"b\":").replace("\n  ", "") + "\n");
        assert_eq!(seen, Seen { output: compact.collect(), rejects: Vec::new(), error: None });
    }
}

#[test]
fn json_with_corrupt_records() {
    for (mut rng, (format, before, between, after)) in seeds(64).zip(LAYOUTS.into_iter().cycle()) {
        let records = records(&mut rng);
        let corrupt = |text: String| match rng.u8(..8) {
            0..2 => mutate(&mut rng, &text, b"{}[]\",:\\\n x0\xff"),
            2 => soup(
                &mut rng,
                &["{", "}", "[", "]", "\n", ",", "\"a\"", ":", "1", " ", "true", "é", "\u{feff}"],
                6,
            )
            .into(),
            _ => text.into_bytes(),
        };
        let records: Vec<_> = records.into_iter().map(corrupt).collect();
        let after = if rng.u8(..4) == 0 { &after[..rng.usize(..=after.len())] } else { after };
        let input = [before.as_bytes(), &records.join(between.as_bytes()), after.as_bytes()].concat();
        read_in_any_chunks(format, &input, &mut rng);
    }
}

#[test]
fn json_that_is_mostly_punctuation() {
    const PARTS: &[&str] = &[
        "{}", "{}", "{\"a\":", "{\"a\":[", "{", "}", "[", "[{}", "]", "]}", "\n", "\n", "\n", ",", ",", "\"",
        "\"a\"", "1", "-", " ", "tru", "e", "\\", "é", "\u{feff}",
    ];
    for (mut rng, format) in seeds(200).zip(["json", "json", "json --array a"].into_iter().cycle()) {
        read_in_any_chunks(format, soup(&mut rng, PARTS, 16).as_bytes(), &mut rng);
    }
}

#[test]
fn json_whose_meaning_hangs_on_what_follows() {
    for input in
        ["[ \n{}]", "[{},1\n{}]", "[{},[1]\n {},2 {}]", "[{},\"a\"\n{\"b\":1}]", "[{},tru\n{}]", "[{}\n{}\n"]
    {
        read_in_any_chunks("json", input.as_bytes(), &mut Rng::with_seed(0));
    }
    for input in ["{\"a\":[{}],\n{}\n", "{\"a\":[{}]\n{\"a\":[{}]}", "{\"a\":[{}],\"b\":x}\n{\"a\":[{}]}"] {
        read_in_any_chunks("json --array a", input.as_bytes(), &mut Rng::with_seed(0));
    }
}

#[test]
fn separated_values_with_any_quoting() {
    for (mut rng, (format, separator)) in
        seeds(60).zip([("csv", ","), ("tsv", "\t"), ("csv", ";"), ("ssv", " ")].into_iter().cycle())
    {
        let newline = pick(&mut rng, &["\n", "\n", "\r\n", "\r"]);
        let mut cell = || match rng.u8(..12) {
            0..3 => format!("\"{}\"", soup(&mut rng, &["x", "\"\"", separator, newline, "é"], 4)),
            3 => soup(&mut rng, &["x", "\"", "\"", separator, newline, "\r", "é"], 4),
            _ => soup(&mut rng, &["x", "1", "é"], 2),
        };
        // The header is found from the first rows, so only later ones are split as they come.
        let mut rows = vec![["a", "b", "c"].join(separator)];
        rows.extend(vec![["1", "", ""].join(separator); 20]);
        rows.extend((0..24).map(|_| [cell(), cell(), cell()].join(separator)));
        let input = rows.join(newline) + pick(&mut rng, &["", newline]);
        let seen = read_in_any_chunks(format, input.as_bytes(), &mut rng);
        assert!(seen.output.starts_with("{\"a\":1,"), "{input}");
    }
}

#[test]
fn lines_plain_and_joined() {
    let formats = ["lines", "lines -s", r"lines --start '^\d'", r"lines -s --continuation '^\s'"];
    for (mut rng, format) in seeds(24).zip(formats.into_iter().cycle()) {
        let input = soup(&mut rng, &["1", " at", "é", "\n", "\n", "\r\n", "\r", "?"], 60);
        let input: Vec<_> = input.bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect();
        let seen = read_in_any_chunks(format, &input, &mut rng);
        assert_eq!(
            seen.output.matches('\u{fffd}').count(),
            input.iter().filter(|&&byte| byte == 0xe9).count()
        );
    }
}
