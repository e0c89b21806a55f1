//! The `parquet` format.

use serde_json::Value;
use weir_api::Outcome;
use weir_engine::Settings;

use crate::store::{CONDITIONS, flow_sample};
use crate::support::binary::Folder;
use crate::support::generate::{json_record, seeds};
use crate::support::mocks::{Answers, Memory, assert_complete, brisk, poured, run_between, script};
use crate::support::{numbered, parse_lines};

/// Without what Parquet may change: nulls in records, and the spelling of numbers that a float holds.
fn gist(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), gist(value)))
            .collect(),
        Value::Array(items) => items.iter().map(gist).collect(),
        Value::Number(number) if number.as_str().len() < 19 => {
            number.as_f64().map_or(value.clone(), |float| (float + 0.0).into())
        }
        other => other.clone(),
    }
}

#[test]
fn values_survive_any_change_of_shape_or_type() {
    for mut rng in seeds(40) {
        let count = [1, 2, 3, 200][rng.usize(..4)];
        let input: String = (0..count).map(|n| json_record(&mut rng, n) + "\n").collect();
        let seen = crate::support::mocks::run(
            "read json | write parquet | read parquet | write json",
            &input,
            crate::support::mocks::chunked(500, 2),
        );
        let gists = |text: &str| parse_lines(text).iter().map(gist).collect::<Vec<_>>();
        assert_eq!(gists(&seen.output), gists(&input), "{:?}", seen.error);
    }
}

#[test]
fn hard_cases_come_back_exactly() {
    let keys = |range: std::ops::Range<usize>, value: &str| {
        range.map(|n| format!("\"k{n}\":{value}")).collect::<Vec<_>>().join(",")
    };
    let folder = Folder::new();
    for input in [
        String::new(),
        "{}\n{}\n".to_owned(),
        "{\"a\":{},\"b\":[],\"c\":null,\"d\":[null,[]]}\n".to_owned(),
        "{\"n\":9007199254740993}\n{\"n\":0.5}\n".to_owned(),
        "{\"n\":18446744073709551615}\n{\"n\":0}\n".to_owned(),
        "{\"n\":18446744073709551615}\n{\"n\":-1}\n".to_owned(),
        "{\"n\":0.1234567890123456789012}\n{\"n\":1e-400}\n".to_owned(),
        "{\"#rest\":{\"a\":1},\"\":2}\n".to_owned(),
        format!("{{{}}}\n{{\"k0\":\"x\"}}\n", keys(0..2500, "1")),
        format!("{{\"m\":{{{}}},\"z\":1}}\n", keys(0..2500, "1")),
        format!("{}1{}\n", "{\"a\":".repeat(150), "}".repeat(150)),
    ] {
        folder.feed(&["to x.parquet"], &input).ok();
        assert!(folder.run("from x.parquet").ok() == input, "{:.80}", input);
    }
}

#[test]
fn weirs_own_types_and_the_schema_come_back() {
    let make = r#"read lines | set t = 2026-01-31T12:00:00.000000001Z, far = 9000-01-01, d = 90s, ip = 10.0.0.1,
        net = 10.0.0.0/8, l = [{ip: ::1}], b = decode_hex("ff00")"#;
    let show = "set schema = #schema, types = [t, far, d, ip, net, l[0].ip, b].map(v => type_of(v))";
    let run = |between: &str| Folder::new().feed(&[&format!("{make} | {between} {show}")], "x").ok();
    assert_eq!(run("write parquet | read parquet |"), run(""));
}

#[test]
fn skipping_changes_no_result() {
    let folder = Folder::new();
    folder
        .feed(
            &["read suricata | where type_of(src_ip) == \"string\" | to x.parquet"],
            flow_sample(&mut fastrand::Rng::with_seed(5)),
        )
        .ok();
    for condition in CONDITIONS {
        let run = |pushdown| {
            let (memory, pipeline) = (
                Memory::default(),
                format!(
                    "from '{}' | where {condition} | select n | to mock",
                    folder.path("x.parquet").display()
                ),
            );
            assert_complete(&run_between(
                poured(""),
                &pipeline,
                memory.target(),
                Settings { pushdown, ..Settings::default() },
            ));
            memory.text()
        };
        assert_eq!(run(true), run(false), "{condition}");
    }
}

#[test]
fn names_from_events_and_compression_work() {
    let folder = Folder::new();
    folder.feed(&["to out/${n % 2}.parquet.gz"], numbered(0..4)).ok();
    assert_eq!(folder.run("from out").ok(), numbered([0, 2, 1, 3]));
    folder.feed(&["to plain write parquet"], numbered(0..2)).ok();
    assert_eq!(folder.run("from plain").ok(), numbered(0..2));
}

#[test]
fn a_cut_file_or_an_append_is_refused() {
    let folder = Folder::new();
    folder.feed(&["to x.parquet"], numbered(0..9)).ok();
    folder.feed(&["to x.parquet --append"], numbered(0..9)).ends(1, "cannot grow");
    let whole = std::fs::read(folder.path("x.parquet")).unwrap();
    folder.write("cut.parquet", &whole[..whole.len() - 9]);
    folder.run("from cut.parquet").ends(1, "cut.parquet: this is not a whole Parquet file");
}

#[test]
fn an_endless_run_acknowledges_only_what_is_in_a_finished_file() {
    let (folder, answers) = (std::sync::Arc::new(Folder::new()), Answers::default());
    let (watched, pipeline) = (
        folder.clone(),
        format!("from mock read json | to '{}' --max-age 50ms", folder.path("x.parquet").display()),
    );
    let source = script(true, move |inlet| {
        let mut lane = inlet.open("log")?;
        for n in 0..2 {
            lane.send(numbered([n]).as_bytes(), answers.ack(n))?;
            assert_eq!(answers.settled(n + 1)[n], Outcome::Delivered);
            assert_eq!(watched.run("from x-*.parquet").ok(), numbered(0..=n));
        }
        Ok(())
    });
    assert_complete(&run_between(source, &pipeline, Memory::default().target(), brisk()));
    assert_eq!(folder.files(), ["x-000001.parquet", "x-000002.parquet"]);
}

#[test]
fn duckdb_reads_weirs_files_and_weir_reads_duckdbs() {
    let script = r#"import duckdb
print(duckdb.sql("SELECT typeof(COLUMNS(*)) FROM 'ours.parquet' LIMIT 1").fetchall()[0])
print(duckdb.sql("SELECT sum(id.port), list(mixed), sum(len(tags)), max(epoch(t)) FROM 'ours.parquet'").fetchall()[0])
duckdb.sql("""COPY (SELECT 18446744073709551615::UBIGINT u, 1.1::FLOAT f, 'nan'::DOUBLE n, -0.05::DECIMAL(10, 3) d,
    DATE '2026-01-31' AS day, TIME '12:00:01.5' clock, TIMESTAMP '2026-01-31 12:00:00' naive,
    TIMESTAMPTZ '2026-01-31 12:00:00+02' t, UUID '550e8400-e29b-41d4-a716-446655440000' id, 'a'::BLOB b, [1, NULL] l,
    {'x': [{'z': 1}]} s, MAP {'k': 1} m, '{"a": 1}'::JSON j, NULL AS nil) TO 'theirs.parquet' (COMPRESSION snappy)""")
duckdb.sql("COPY (SELECT INTERVAL 1 MONTH i, 1 n) TO 'interval.parquet'")"#;
    let (Some(mut python), folder) = (crate::support::services::python(script), Folder::new()) else {
        return;
    };
    let input = r#"{"id":{"port":22},"x":1,"mixed":1,"tags":["a"]} {"x":0.5,"id":{"port":80},"mixed":"one","late":true}"#;
    folder.feed(&["set t = 2026-01-31T12:00:00Z | to ours.parquet"], input).ok();
    let output = python.current_dir(folder.path("")).output().unwrap();
    let types =
        "('STRUCT(port BIGINT)', 'DOUBLE', 'JSON', 'VARCHAR[]', 'TIMESTAMP WITH TIME ZONE', 'BOOLEAN')";
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{types}\n(102, ['1', '\"one\"'], 1, 1769860800.0)\n"),
        "{output:?}"
    );
    let theirs = r#"{"u":18446744073709551615,"f":1.1,"n":"NaN","d":-0.050,"day":"2026-01-31","clock":"12:00:01.5",
        "naive":"2026-01-31T12:00:00","t":"2026-01-31T10:00:00Z","id":"550e8400-e29b-41d4-a716-446655440000","b":"YQ==",
        "l":[1,null],"s":{"x":[{"z":1}]},"m":{"k":1},"j":{"a":1},"nil":null}"#;
    assert_eq!(folder.run("from theirs.parquet").ok(), theirs.replace("\n        ", "") + "\n");
    folder.run("from interval.parquet").ends(1, "the column `i`");
    assert_eq!(folder.run("from interval.parquet | select n").ok(), numbered([1]));
}
