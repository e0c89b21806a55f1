//! Operators give the same for any batching, threads, pushdown and memory budget.

use fastrand::Rng;
use weir_engine::Settings;

use crate::support::generate::{events, pick, seeds};
use crate::support::mocks::{Memory, assert_complete, chunked, poured, run, run_between};
use crate::support::{numbered, parse_lines};

const STAGES: &[&str] = &[
    "where size > 2000",
    "where id.port != 22 or \"x\" in tags",
    "set id.port = n, twice = size * 2",
    "set this = {...this, host: key}",
    "select n, host, id.port, tags",
    "select n, size, key = id",
    "drop id.port, key",
    "rename host = key, key = host",
    "rename size = id.port",
    "summarize n = count(), size = sum(size), tags = collect(n) by host",
    "summarize size = mean(size), n = last(n), host = distinct(host) by key",
    "sort host, size desc",
    "sort id.port desc",
    "head 40",
    "head 3",
    "tail 50",
    "top id.port",
    "rare key",
    "deduplicate key",
    "deduplicate host, tags --keep 3",
    "sample 3",
    "enumerate size",
    "flatten",
    "unflatten",
    "unroll tags",
    "parse body json",
    "parse body json --into id",
    "if host == 12 { drop size | sample 2 } else { unroll tags }",
    "if size > 3000 { sort key | head 9 } else { tail 5 }",
    "if size > 3000 { head 4 } else if host == \"a\" { summarize n = count() by key }",
    "if host == \"b\" { discard }",
    "fork { head 1 | discard }",
    "write json | read json",
    "measure",
];

#[test]
fn any_pipeline_gives_the_same_however_it_is_run() {
    for mut rng in seeds(70) {
        let mut input = events(&mut rng, 120);
        input
            .insert_str(input[..rng.usize(..input.len())].rfind('\n').map_or(0, |end| end + 1), "not JSON\n");
        let stages: Vec<_> = (0..rng.usize(1..5)).map(|_| pick(&mut rng, STAGES)).collect();
        let last = pick(&mut rng, &["", "| select n", "| select id.port, z", "| select host, size"]);
        let stages = format!("read json | {} {last} | write json", stages.join(" | "));
        let plain = run(&stages, &input, Settings { pushdown: false, ..chunked(1 << 16, 1) });
        assert_eq!(plain.error, None, "{stages}");
        for (chunk, threads) in [(rng.usize(50..400), 1), (rng.usize(400..4000), 4)] {
            let seen = run(&stages, &input, chunked(chunk, threads));
            assert_eq!(seen, plain, "{stages} in chunks of {chunk}");
        }
    }
}

#[test]
fn spilling_changes_nothing() {
    let input = events(&mut Rng::with_seed(1), 3000);
    for stages in [
        "sort host desc, size",
        "sort tags | head 700",
        "top key",
        "summarize count(), sum(size), stddev(size), min(size), quantile(size, 0.5), first(id), collect(n), count_distinct(host) by key",
    ] {
        let stages = format!("read json | {stages} | write json");
        let in_memory = run(&stages, &input, Settings::default());
        assert!(in_memory.error.is_none() && in_memory.output.lines().count() >= 700);
        assert!(
            run(&stages, &input, Settings { budget: 20_000, ..chunked(4096, 3) }) == in_memory,
            "{stages}"
        );
    }
}

#[test]
fn sort_is_stable_and_agrees_with_the_standard_library() {
    let input = events(&mut Rng::with_seed(2), 2000);
    let mut expected = parse_lines(&input);
    expected.sort_by_key(|event| std::cmp::Reverse(event["key"].as_str().unwrap().to_owned()));
    for (stages, count) in [("sort key desc", 2000), ("sort key desc | head 25", 25)] {
        let seen = run(
            &format!("read json | {stages} | write json"),
            &input,
            Settings { budget: 50_000, ..chunked(4096, 2) },
        );
        assert!(parse_lines(&seen.output) == expected[..count], "{stages}");
    }
}

#[test]
fn what_cannot_spill_refuses_clearly() {
    for stages in ["deduplicate n", "tail 5000"] {
        let settings = Settings { budget: 10_000, ..Settings::default() };
        let seen = run(&format!("read json | {stages} | write json"), numbered(0..5000), settings);
        assert!(seen.error.unwrap().contains("no longer fit in the memory budget"));
    }
}

#[test]
fn deduplicate_holds_a_million_keys() {
    let keys = |count: usize| (0..count).map(|n| format!("{}\n", n * 7 % 1_000_000)).collect::<String>();
    let settings = Settings { budget: 40 << 20, ..Settings::default() };
    let seen = run("read lines | deduplicate line | write lines", keys(1_100_000), settings);
    assert!(seen.error.is_none() && seen.output == keys(1_000_000));
}

#[test]
fn every_input_of_a_stage_is_accounted_for() {
    let pipeline = "from mock | where n < 60 | sample 2 | summarize by k = n % 10 | tail 3 | to mock";
    let input = numbered(0..50) + "{bad}\n" + &numbered(50..100);
    let report = run_between(poured(input), pipeline, Memory::default().target(), chunked(64, 3));
    assert_complete(&report);
    let counts = report
        .stages
        .iter()
        .map(|s| [s.received, s.passed, s.filtered, s.absorbed, s.rejected, s.pending, s.sent]);
    let expected = [
        [101, 100, 0, 0, 1, 0, 100],
        [100, 60, 40, 0, 0, 0, 60],
        [60, 30, 30, 0, 0, 0, 30],
        [30, 0, 0, 30, 0, 0, 5],
        [5, 3, 2, 0, 0, 0, 3],
        [3, 3, 0, 0, 0, 0, 3],
    ];
    assert_eq!(counts.collect::<Vec<_>>(), expected);
}
