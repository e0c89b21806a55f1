//! What holds for every runtime.

use rustix::process::Signal;

use super::{Bench, fixture, lines};
use crate::support::binary::SECRET;
use crate::support::generate::{json_record, json_value, pick, seeds};
use crate::support::running::Running;
use crate::support::services::free_port;
use crate::support::{node::Node, numbered, parse_lines};

macro_rules! on_every_runtime {
    ($($test:ident),* $(,)?) => {
        on_every_runtime!(js: $($test),*);
        on_every_runtime!(node: $($test),*);
        on_every_runtime!(python: $($test),*);
        on_every_runtime!(go: $($test),*);
    };
    ($runtime:ident: $($test:ident),*) => {
        mod $runtime {$(
            #[test]
            fn $test() {
                super::Bench::probe(stringify!($runtime), "").inspect(super::$test);
            }
        )*}
    };
}

on_every_runtime![
    a_result_is_an_event_or_none_or_several,
    what_is_not_touched_comes_out_as_it_went_in,
    random_events_come_out_as_they_went_in,
    types_and_the_schema_survive,
    one_instance_sees_the_events_in_order,
    each_use_has_its_own_settings,
    a_fault_rejects_its_event_alone_and_names_the_line,
    printing_goes_to_the_log_without_secrets,
    a_factory_keeps_its_state_through_faults_and_restarts,
    a_factory_has_a_state_for_each_key,
    a_sink_gets_batches_between_its_hooks,
    a_source_yields_events,
    metrics_are_shown_by_the_node,
];

fn a_result_is_an_event_or_none_or_several(bench: &Bench) {
    let input =
        ["drop", "several", "none", "envelope", "text", "later"].map(|act| format!("{{\"do\":\"{act}\"}}\n"));
    let (output, reasons) = bench.pass("module probe", &input.concat());
    assert_eq!(
        output,
        lines(&[
            r#"{"do":"several"}"#,
            r#"{"part":2}"#,
            r#"{"event":{"kind":"alert"}}"#,
            r#"{"do":"later"}"#
        ])
    );
    assert!(
        matches!(&reasons[..], [one] if one.ends_with("it gave a string in place of an event")),
        "{reasons:?}"
    );
}

fn what_is_not_touched_comes_out_as_it_went_in(bench: &Bench) {
    let fields = concat!(
        r#""z":null,"10":1,"2":[],"id":9007199254740993,"max":18446744073709551615,"min":-9223372036854775808,"#,
        r#""huge":-123456789012345678901234567890123456789012345,"ns":1769860800123456789,"#,
        r#""time":"2026-01-31T12:00:00.123456789Z","floats":[1.0,1.50,1e2,-0,-0.0,0.1234567890123456789,1e400],"#,
        r#""text":"\u00e9\/\ud83d\ude00<\u0000","é":{},"":[[],{},null],"__proto__":{"b":1,"a":{"9":0,"1":1.10}}"#
    );
    let event = |act: &str, more: &str| format!("{{\"do\":\"{act}\",{fields}{more}}}\n");
    let cases = [
        (event("same", r#","z":2"#), event("same", r#","z":2"#)),
        (event("copy", ""), event("copy", "")),
        (event("rebuild", ""), event("rebuild", "")),
        (event("add", ""), event("add", r#","zz":true"#)),
        (event("next", ""), event("next", r#","zz":9007199254740994"#)),
        (
            event("edit", r#","gone":1,"nested":{"x":1.0,"inner":0,"a":2e0},"list":[1.0,{"b":1E1,"a":0}]"#),
            event("edit", r#","nested":{"x":1.0,"inner":"new","a":2e0},"list":[1.0,{"b":1E1,"a":0},3]"#),
        ),
    ];
    let (input, expected): (String, String) = cases.into_iter().unzip();
    assert_eq!(bench.pass("module probe", &input), (expected, vec![]));
}

fn random_events_come_out_as_they_went_in(bench: &Bench) {
    for mut rng in seeds(1) {
        let event = |n| {
            let (act, record) =
                (pick(&mut rng, &["same", "copy", "rebuild", "add"]), json_record(&mut rng, n));
            format!("{{\"do\":\"{act}\",\"record\":{},\"value\":{}}}\n", record.trim(), json_value(&mut rng))
        };
        let input: String = (0..2000).map(event).collect();
        let (expected, _) = bench.pass(r#"if `do` == "add" { set zz = true }"#, &input);
        let (output, reasons) = bench.pass("module probe", &input);
        assert_eq!((reasons, output.lines().count()), (vec![], 2000));
        output.lines().zip(expected.lines()).for_each(|(line, expected)| assert_eq!(line, expected));
    }
}

fn types_and_the_schema_survive(bench: &Bench) {
    let typed = "set t = 2026-01-31T12:00:00.123456789Z, d = 90s, n = {ip: 10.0.0.1, net: [10.0.0.0/8]}";
    let shown = "select schema = #schema, types = [t, d, n.ip, n.net[0]].map(x => type_of(x)), t";
    let input = lines(&[r#"{"do":"add"}"#, r#"{"do":"rebuild"}"#]);
    let expected = bench.pass(&format!("{typed} | {shown}"), &input);
    assert!(expected.0.contains(r#"["time","duration","ip","subnet"]"#), "{expected:?}");
    assert_eq!(bench.pass(&format!("{typed} | module probe | {shown}"), &input), expected);
}

fn one_instance_sees_the_events_in_order(bench: &Bench) {
    let input = format!("{{\"do\":\"count\",\"padding\":\"{}\"}}\n", "x".repeat(500)).repeat(3000);
    assert_eq!(bench.pass("module probe | select n = zz", &input).0, numbered(1..=3000));
    bench.write("modules/probe/module.yaml", format!("runtime: {}\nparallel: true", bench.runtime));
    let padded = numbered(0..3000).replace('}', &format!(",\"padding\":\"{}\"}}", "x".repeat(500)));
    assert_eq!(bench.pass("module probe | select n", &padded).0, numbered(0..3000));
    assert!(bench.exit(&["explain", "module probe"]).ok().contains("module probe  on all threads"));
}

fn each_use_has_its_own_settings(bench: &Bench) {
    let both = "if n == 0 { module probe max-age=0 fails=true } else { module probe }";
    let (output, _) = bench.pass(both, &numbered(0..2).replace('}', r#","do":"settings"}"#));
    let expected = lines(&[
        r#"{"config":{"fails":true,"max-age":0,"role":"handler"},"env":"0"}"#,
        r#"{"config":{"fails":false,"max-age":30,"role":"handler"},"env":"30"}"#,
    ]);
    assert_eq!(output, expected);
}

fn a_fault_rejects_its_event_alone_and_names_the_line(bench: &Bench) {
    // Filling the memory must come before the time is up, however busy the machine is.
    for (act, limit, words) in [
        ("throw", "", "no good"),
        ("spin", "--timeout 1s", "limit of 1s"),
        ("hoard", "--max-memory 64Mi", "limit of 64 MiB"),
    ] {
        let input = format!("{}{{\"do\":\"{act}\"}}\n{}", numbered(0..40), numbered(40..80));
        let (output, reasons) = bench.pass(&format!("module probe {limit}"), &input);
        let line =
            1 + fixture(bench.entry()).lines().position(|line| line.ends_with(&format!(" {act}"))).unwrap();
        let file = format!("modules/probe/src/{}", bench.entry());
        // Node gives no line if it fills its heap before weir looks.
        let place = if (bench.runtime, act) == ("node", "hoard") {
            format!("{file}:")
        } else {
            format!("{file}:{line}: ")
        };
        // QuickJS knows no line for a loop's jump. Stopped there, it gives that of the function.
        let function = ((bench.runtime, act) == ("js", "spin")).then(|| format!("{file}:{}: ", line - 1));
        let is_placed = |reason: &str| function.iter().chain([&place]).any(|place| reason.starts_with(place));
        assert!(matches!(&reasons[..], [one] if is_placed(one) && one.contains(words)), "{place}{reasons:?}");
        assert_eq!(output, numbered(0..80));
    }
}

fn printing_goes_to_the_log_without_secrets(bench: &Bench) {
    bench.write("in.json", lines(&[r#"{"do":"print"}"#, r#"{"do":"throw"}"#, r#"{"n":1}"#]));
    let exit = bench.exit(&[
        "--rejects",
        "rejects.json",
        &format!("from in.json | module probe api_token={SECRET}"),
    ]);
    assert!(!exit.stderr.contains(&SECRET[..12]) && bench.reasons()[0].ends_with("no good: ***"), "{exit:?}");
    assert_eq!(exit.ends(0, "probe: {\"count\":0} ***\n"), lines(&[r#"{"do":"print"}"#, r#"{"n":1}"#]));
}

fn a_factory_keeps_its_state_through_faults_and_restarts(bench: &Bench) {
    let faults = lines(&[r#"{"do":"die"}"#, r#"{"do":"hoard"}"#]);
    let pipeline = "from log.json --follow --start stored | module probe role=factory --max-memory 64Mi";
    let mut log = format!("{}{faults}{}", numbered(1..=30), numbered([1000]));
    for (more, last) in [(0, "{\"sum\":1465}\n"), (5, "{\"sum\":1470}\n")] {
        log += &numbered((more > 0).then_some(more));
        std::io::Write::write_all(
            &mut std::fs::File::options().create(true).append(true).open(bench.path("log.json")).unwrap(),
            std::mem::take(&mut log).as_bytes(),
        )
        .unwrap();
        let running = Running::new(bench.weir(&["--rejects", "rejects.json", pipeline]).spawn().unwrap());
        running.prints(last);
        running.signal(Signal::TERM);
        assert_eq!(running.wait().ends(0, "").lines().count(), if more == 0 { 31 } else { 1 });
    }
    assert_eq!(bench.reasons().len(), 2);
}

fn a_factory_has_a_state_for_each_key(bench: &Bench) {
    let keyed = |n: usize| format!("{{\"key\":{},\"n\":{}}}\n", n % 1000, n % 1000);
    let sums = numbered((0..3000).map(|n| (n / 1000 + 1) * (n % 1000)));
    let input: String = (0..3000).map(keyed).collect();
    assert_eq!(bench.pass("by key { module probe role=factory } | select n = sum", &input), (sums, vec![]));
}

fn a_sink_gets_batches_between_its_hooks(bench: &Bench) {
    let input = numbered(1..=8).replace("5}", r#"5,"do":"throw"}"#).replace("7}", r#"7,"do":"outage"}"#);
    bench.write("in.json", input);
    let exit = bench.exit(&[
        "--rejects",
        "rejects.json",
        "from in.json | to module probe role=sink --batch-events 3",
    ]);
    let said: Vec<_> = exit.stderr.lines().filter_map(|line| line.strip_prefix("probe: ")).collect();
    assert_eq!(said, ["wrote 1 2 3", "wrote 4", "wrote 6", "wrote 7 8", "stopped"], "{exit:?}");
    assert!(matches!(&bench.reasons()[..], [one] if one.contains("refused")));
    assert_eq!(parse_lines(&bench.read("rejects.json"))[0]["data"], r#"{"n":5,"do":"throw"}"#);
    exit.ends(0, "");
}

fn a_source_yields_events(bench: &Bench) {
    let expected = lines(&[r#"{"n":18446744073709551615}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
    assert_eq!(bench.exit(&["from module probe role=source"]).ends(0, "probe: stopped"), expected);
    bench.exit(&["from module probe role=source fails=true"]).ends(1, "dried up");
}

fn metrics_are_shown_by_the_node(bench: &Bench) {
    let port = free_port();
    bench.write("in.json", lines(&[r#"{"do":"measure","level":9}"#, r#"{"do":"measure","level":-4.5}"#]));
    bench.write("pipelines/p.weir", "from in.json | module probe | to out.json");
    let process = Running::spawn(&mut bench.weir(&["serve", "--listen", &port.to_string()]));
    process.says("listening on");
    bench.comes_to_hold("out.json", "-4.5");
    let node = Node { process, port, token: String::new() };
    for (sample, value) in [
        (r#"weir_module_seen_total{kind="a\"b",module="probe"}"#, 4.0),
        (r#"weir_module_level{module="probe"}"#, -4.5),
        (r#"weir_module_work_seconds_sum{module="probe"}"#, 0.5),
        (r#"weir_module_work_seconds_count{module="probe"}"#, 2.0),
    ] {
        assert_eq!(node.metric(sample), Some(value), "{sample}");
    }
}
