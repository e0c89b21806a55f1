//! The JSON reader against another parser, and the promise that what is not changed survives.

use serde_json::Value;
use weir_api::{MAX_DEPTH, json};

use crate::support::generate::{json_record, mutate, seeds};
use crate::support::mocks::{chunked, run};
use crate::support::parse_lines;

#[test]
fn mutants_of_known_shapes_are_judged_as_another_parser_does() {
    for mut rng in seeds(3) {
        let mut lines: Vec<_> = (0..40).map(|n| json_record(&mut rng, n)).collect();
        for n in 40..2000 {
            let record = json_record(&mut rng, n);
            let mutant = mutate(&mut rng, &record, b"{}[]\",:\\ \t\x01\x7f019-+.eEudtx/");
            lines.push(String::from_utf8_lossy(&mutant).into_owned());
        }
        // A line in which an object seems to end early is several records, back to back.
        lines.retain(|line| {
            let mut values = serde_json::Deserializer::from_str(line).into_iter::<Value>();
            !matches!((values.next(), values.next()), (Some(Ok(_)), Some(_))) && !line.contains("}{")
        });
        let input = lines.join("\n");
        let valid: Vec<Value> = lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let read = |stages: &str| {
            let seen = run(&format!("read json | {stages} | write json"), &input, chunked(16 << 10, 2));
            let mut rejected: Vec<_> =
                seen.rejects.iter().map(|letter| letter["line"].as_u64().unwrap()).collect();
            rejected.dedup();
            assert_eq!(rejected.len(), lines.len() - valid.len(), "{stages}");
            parse_lines(&seen.output)
        };
        let same = |read: Vec<Value>, expected: Vec<Value>| {
            read.iter().zip(&expected).for_each(|(read, expected)| assert_eq!(read, expected));
            assert_eq!(read.len(), expected.len());
        };
        same(read("where true"), valid.clone());
        for field in ["n", "a", "b"] {
            let expected = valid.iter().map(|record| serde_json::json!({field: record[field]}));
            same(read(&format!("select {field}")), expected.collect());
        }
    }
}

#[test]
fn what_is_not_changed_comes_out_as_it_went_in() {
    for mut rng in seeds(2) {
        let input: String = (0..300).map(|n| json_record(&mut rng, n) + "\n").collect();
        for stages in [
            "where true",
            "set z = 1 | drop z",
            "rename m = n | rename n = m",
            "sort n",
            "sort n desc | sort n",
            "tail 300",
            "deduplicate",
            "select whole = this | set this = whole",
            "summarize whole = first(this) by n | set this = whole",
            "if n % 2 == 0 { set n = n } else { enumerate z | drop z }",
            "write json --pretty | read json",
            r#"set this = redact(parse_json("[" + to_json(this) + ",\"needle\"]"), "needle")[0]"#,
        ] {
            let seen = run(&format!("read json | {stages} | write json"), &input, chunked(4096, 2));
            seen.output
                .lines()
                .zip(input.lines())
                .for_each(|(out, original)| assert_eq!(out, original, "{stages}"));
            assert_eq!(seen.output.len(), input.len(), "{stages}");
        }
    }
}

#[test]
fn the_limit_on_nesting_is_exact_on_every_path() {
    let lists = |depth: usize, core: &str| "[".repeat(depth) + core + &"]".repeat(depth);
    let records = |depth: usize| "{\"a\":".repeat(depth) + "\"[[\"" + &"}".repeat(depth);
    let in_record = |depth: usize, core| format!("{{\"a\":{}}}", lists(depth - 1, core));
    for depth in [MAX_DEPTH - 1, MAX_DEPTH, MAX_DEPTH + 1, MAX_DEPTH + 2, 20_000] {
        for text in
            [lists(depth, ""), lists(depth, "1"), records(depth), in_record(depth, ""), in_record(depth, "1")]
        {
            let is_allowed = depth <= MAX_DEPTH;
            assert_eq!(json::parse(&text).is_ok(), is_allowed, "{depth}: {text}");
            assert_eq!(json::skip_value(text.as_bytes()).is_ok(), is_allowed, "{depth}: {text}");
            let seen =
                run("read json | flatten | write json --pretty", format!("{text}\n{{}}\n"), chunked(4096, 1));
            let reasons: Vec<_> =
                seen.rejects.iter().map(|letter| letter["reason"].as_str().unwrap()).collect();
            let refusal = format!("the JSON is nested deeper than the limit of {MAX_DEPTH} levels");
            assert_eq!(reasons, if is_allowed { vec![] } else { vec![refusal] }, "{depth}: {text}");
            assert!(seen.output.ends_with("{}\n"));
        }
    }
}
