//! `import` and `export`.

use std::io::Write;
use std::path::PathBuf;

use fastrand::Rng;
use weir_engine::Settings;

use crate::support::binary::{Exit, Folder};
use crate::support::generate::{events, json_record, pick, seeds};
use crate::support::mocks::{Memory, assert_complete, poured, run_between};
use crate::support::{numbered, wait_until};

fn stored(folder: &Folder) -> Vec<PathBuf> {
    let entries =
        walkdir::WalkDir::new(folder.state.path().join("store/events")).sort_by_file_name().into_iter();
    entries.flatten().filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn partitions(folder: &Folder) -> Vec<String> {
    let events = folder.state.path().join("store/events");
    stored(folder)
        .iter()
        .map(|path| path.parent().unwrap().strip_prefix(&events).unwrap().display().to_string())
        .collect()
}

#[test]
fn json_comes_back_byte_for_byte() {
    for mut rng in seeds(6) {
        let folder = Folder::new();
        let mut imported = String::new();
        for _ in 0..2 {
            let input: String = (0..300).map(|n| json_record(&mut rng, n) + "\n").collect();
            folder.feed(&["import"], &input).ok();
            imported += &input;
        }
        assert_eq!(folder.run("export").ok(), imported);
    }
}

#[test]
fn odd_events_come_back() {
    let wide = (0..1500)
        .map(|n| format!("\"k{n}\":{}", ["1", "\"x\"", "[1]", "2.5", "true"][n % 5]))
        .collect::<Vec<_>>();
    let input = [
        "{}".to_owned(),
        r##"{"":1,"#shape":2,"#row":{"":{}},"A":1,"a":2,"a#2":3,"a":"x"}"##.to_owned(),
        format!("{{{}}}", wide.join(",")),
        format!("{{\"{}\":{{\"a\":1,\"b\":\"x\"}}}}", "long".repeat(200)),
        format!("{}1{}", "{\"a\":".repeat(199), "}".repeat(199)),
        r#"{"ts":"9999-01-01T00:00:00Z","time":-1e30,"ip":" 10.0.0.1","v6":"::FFFF:10.0.0.1"}"#.to_owned(),
    ]
    .join("\n")
        + "\n";
    let folder = Folder::new();
    folder.feed(&["import"], &input).ok();
    assert_eq!(folder.run("export").ok(), input);
    assert_eq!(folder.run("export | where k1499 == true | select k1496").ok(), "{\"k1496\":\"x\"}\n");
}

#[test]
fn types_and_schemas_come_back() {
    let folder = Folder::new();
    let make = r#"read lines | set t = 2026-01-31T12:00:00.000000001Z, far = 9000-01-01, d = 90s, ip = 10.0.0.1,
        net = 10.0.0.0/8, f = 1 / 3, l = [1s, {ip: ::1}], b = decode_hex("ff00")"#;
    let show = "set schema = #schema, types = [t, far, d, ip, net, f, l[0], l[1].ip, b].map(v => type_of(v))";
    folder.feed(&[&format!("{make} | import")], "x").ok();

    assert_eq!(
        folder.run(&format!("export | {show}")).ok(),
        folder.feed(&[&format!("{make} | {show}")], "x").ok()
    );
}

/// Suricata events whose addresses, ports and times are spelled in many ways.
pub fn flow_sample(rng: &mut Rng) -> String {
    let flow = |n| {
        let kind = pick(rng, &["dns", "flow", "flow", "alert"]);
        let day = rng.u8(1..5);
        let time = match rng.u8(..20) {
            0 => "\"soon\"".to_owned(),
            1 => format!("{}", 1_767_225_600 + 86_400 * u64::from(day)),
            _ => format!("\"2026-01-0{day}T{:02}:00:00+02:00\"", rng.u8(..24)),
        };
        let odd = [
            r#""::ffff:10.0.0.1""#,
            r#"" 10.0.0.1""#,
            r#""10.0.0.\u0031""#,
            "null",
            "7",
            r#"{"v":1}"#,
            r#""2001:DB8::1""#,
        ];
        let source = if rng.u8(..10) == 0 {
            pick(rng, &odd).to_owned()
        } else {
            format!("\"10.0.{}.{}\"", rng.u8(..2), rng.u8(..40))
        };
        let port = pick(rng, &["53", "443", "\"443\"", "443.0", "4.43e2", "80", "null"]);
        let rest = pick(rng, &["", r#","id":{"x":1}"#, r#","id.x":2"#, r#","dest_ip":"10.0.0.1""#]);
        format!(
            r#"{{"timestamp":{time},"event_type":"{kind}","n":{n},"src_ip":{source},"port":{port}{rest}}}"#
        ) + "\n"
    };
    (0..400).map(flow).collect()
}

pub const CONDITIONS: &[&str] = &[
    "src_ip == 10.0.0.1",
    "src_ip == \"10.0.0.1\"",
    "src_ip == 2001:db8::1",
    "src_ip == 10.9.9.9",
    "src_ip == 10.0.0.1 or dest_ip == 10.0.0.1",
    "src_ip in [10.0.0.1, 10.0.1.2]",
    "src_ip in [\"10.0.0.3\", 10.0.1.0/28]",
    "src_ip in 10.0.1.0/24 and port == 443",
    "src_ip != 10.0.0.1",
    "src_ip == null",
    "src_ip == {v: 1}",
    "\"v\" in src_ip",
    "src_ip =~ /\\.1$/",
    "port > 100 | where n < 50",
    "100 > port",
    "port == \"443\"",
    "n >= 395",
    "n == 7 or id.x == 2",
    "id.x == 1",
    "timestamp >= 2026-01-03 and timestamp < 2026-01-04",
    "timestamp == 2026-01-02T00:00:00Z",
    "timestamp > \"2026-01-04\"",
    "timestamp > now() - 1h",
    "#schema == \"suricata.dns\" and n > 200",
    "#schema != \"suricata.flow\" or n == 1",
];

#[test]
fn skipping_changes_no_result() {
    for mut rng in seeds(2) {
        let (state, input) = (tempfile::tempdir().unwrap(), flow_sample(&mut rng));
        let run = |pipeline: &str| {
            let (memory, settings) =
                (Memory::default(), Settings { state: Some(state.path().into()), ..Settings::default() });
            assert_complete(&run_between(poured(&input), pipeline, memory.target(), settings));
            memory.text()
        };
        run("from mock read suricata | import");
        for condition in CONDITIONS {
            for rest in ["", "| select n, id.x", "| summarize count() by id"] {
                let direct = run(&format!("from mock read suricata | where {condition} {rest} | to mock"));
                assert_eq!(
                    run(&format!("export | where {condition} {rest} | to mock")),
                    direct,
                    "{condition} {rest}"
                );
            }
        }
    }
}

#[test]
fn projection_changes_no_result() {
    let (folder, input) = (Folder::new(), events(&mut Rng::with_seed(1), 200));
    folder.feed(&["import"], &input).ok();
    for stages in [
        "select id.port",
        "set id.y = 1 | select id.y, id.x",
        "rename id.p = id.port | select id",
        "drop id.x | select id",
        "summarize sum(size) by host, id.port",
        "unroll tags | select tags",
    ] {
        assert_eq!(
            folder.run(&format!("export | {stages}")).stdout,
            folder.feed(&[stages], &input).stdout,
            "{stages}"
        );
    }
}

#[test]
fn files_are_divided_by_schema_and_day_and_skipped_by_them() {
    let folder = Folder::new();
    let event =
        |kind, day| format!("{{\"timestamp\":\"2026-01-0{day}T12:00:00Z\",\"event_type\":\"{kind}\"}}\n");
    let input = [event("dns", 2), event("../up", 1), event("dns", 1), event("dns", 2)].concat();
    folder.feed(&["read suricata | import"], &input).ok();
    assert_eq!(
        partitions(&folder),
        ["suricata...%2Fup/2026-01-01", "suricata.dns/2026-01-01", "suricata.dns/2026-01-02"]
    );
    assert_eq!(folder.run("export").ok(), input);

    stored(&folder)[..2].iter().for_each(|path| std::fs::write(path, "damaged").unwrap());
    assert_eq!(folder.run("export | where timestamp >= 2026-01-02").ok(), event("dns", 2).repeat(2));
    assert_eq!(folder.run("export | where #schema == \"suricata.tls\"").ok(), "");
    assert_eq!(folder.run("export").ends(3, "2026-01-01/"), event("dns", 2).repeat(2));
}

#[test]
fn many_days_or_schemas_make_few_files() {
    let days: String = (0..1000).map(|day| format!("{{\"ts\":{}}}\n", day * 86_400)).collect();
    let kinds: String = (0..1000).map(|kind| format!("{{\"event_type\":\"k{kind}\"}}\n")).collect();
    for (pipeline, input, files) in [("import", days, 33), ("read suricata | import", kinds, 1)] {
        let folder = Folder::new();
        folder.feed(&[pipeline], &input).ok();
        assert_eq!((stored(&folder).len(), folder.run("export").ok()), (files, input));
    }
}

#[test]
fn a_misspelt_field_earns_its_warning() {
    let folder = Folder::new();
    folder.feed(&["import"], r#"{"source":"a","n":1}"#).ok();
    folder.run("export | where sorce == \"a\"").ends(0, "did you mean `source`?");
    folder.run("export | select sorce").ends(0, "did you mean `source`?");
    folder.feed(&["import"], r#"{"n":2}"#).ok();
    assert_eq!(folder.run("export | where source == \"b\"").ok(), "");
}

#[test]
fn a_failed_import_adds_nothing() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..10));
    folder.write("b.json.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab");
    folder.run("from a.json b.json.gz | import").ends(1, "cut off");
    assert_eq!((folder.run("export").ok(), stored(&folder)), (String::new(), Vec::new()));
}

#[test]
fn small_imports_are_merged_in_order() {
    let folder = Folder::new();
    (0..20).for_each(|n| _ = folder.feed(&["import"], numbered(3 * n..3 * n + 3)).ok());
    assert!(stored(&folder).len() < 8, "{:?}", stored(&folder));
    assert_eq!(folder.run("export").ok(), numbered(0..60));
}

#[test]
fn writers_and_readers_share_the_store() {
    let folder = Folder::new();
    let count = || folder.run("export").ends(0, "").lines().count();
    std::thread::scope(|scope| {
        let import = |writer: usize| {
            (0..10).for_each(|n| {
                _ = folder.feed(&["import"], numbered((0..5).map(|i| 50 * writer + 5 * n + i))).ok()
            })
        };
        let writers: Vec<_> = (0..3).map(|writer| scope.spawn(move || import(writer))).collect();
        let mut seen = 0;
        while !writers.iter().all(|writer| writer.is_finished()) {
            let now = count();
            assert!(now >= seen && now % 5 == 0, "{seen} events, and then {now}");
            seen = now;
        }
    });
    assert_eq!(folder.run("export | sort n").ok(), numbered(0..150));
}

#[test]
fn a_live_import_is_seen_at_once_and_survives_a_kill() {
    let folder = Folder::new();
    let mut child = folder.start(&["import"]);
    child.stdin.as_mut().unwrap().write_all(numbered(0..3).as_bytes()).unwrap();
    wait_until(|| folder.run("export").ends(0, "") == numbered(0..3));
    child.kill().unwrap();
    Exit::of(child);
    assert_eq!(folder.run("export").ok(), numbered(0..3));
}

#[test]
fn retention_deletes_only_what_asked_for_it() {
    let folder = Folder::new();
    folder.feed(&["import"], numbered([0])).ok();
    folder.feed(&["import --retain 1ms"], numbered([1])).ok();
    folder.feed(&["import --retain 1d"], "{\"ts\":0}").ok();
    wait_until(|| folder.run("export").ok() == numbered([0]) + "{\"ts\":0}\n" && stored(&folder).len() == 2);
}

#[test]
fn a_newer_store_or_a_lost_catalog_is_refused() {
    let folder = Folder::new();
    folder.feed(&["import"], numbered([0])).ok();
    let catalog = folder.state.path().join("store/catalog.db");
    let mut bytes = std::fs::read(&catalog).unwrap();
    // Where SQLite keeps the version.
    bytes[63] = 99;
    std::fs::write(&catalog, bytes).unwrap();
    folder.run("export").ends(1, "version 99, which needs a newer weir");
    std::fs::remove_file(catalog).unwrap();
    folder.feed(&["import"], numbered([1])).ends(1, "has lost its catalog.db");
}

#[test]
fn real_logs_come_back() {
    for (path, _) in ["zeek", "suricata", "pcap"]
        .into_iter()
        .flat_map(|part| crate::corpus::listed(part).into_iter().step_by(4))
    {
        let (folder, read) = (Folder::new(), format!("from '{}'", path.display()));
        folder.run(&format!("{read} | import"));
        let show = |source: &str| folder.run(&format!("{source} | set kind = #schema")).stdout;
        assert!(show("export") == show(&read), "{path:?}");
    }
}

#[test]
fn a_changed_byte_gives_no_changed_event_and_stops_no_import() {
    let folder = Folder::new();
    folder.feed(&["import"], numbered(0..200)).ok();
    let path = stored(&folder).remove(0);
    let whole = std::fs::read(&path).unwrap();
    for at in (0..whole.len()).step_by(whole.len() / 20) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        std::fs::write(&path, damaged).unwrap();
        assert_eq!(folder.run("export").ends(1, "from a backup"), "", "{at}");
    }
    (0..12).for_each(|n| _ = folder.feed(&["import"], numbered(200 * n..200 * n + 200)).ok());
    assert!(stored(&folder).len() < 8);
    assert_eq!(folder.run("export").ends(3, "1 record rejected"), numbered(0..2400));
}
