//! Making, checking and testing stacks.

use crate::support::binary::{Exit, Folder, SECRET};

fn weir(folder: &Folder, arguments: &str) -> Exit {
    folder.feed(&arguments.split(' ').collect::<Vec<_>>(), "")
}

#[test]
fn a_new_stack_is_valid_passes_its_tests_and_runs() {
    let folder = Folder::new();
    weir(&folder, "new s").ok();
    let files = folder.files();
    assert!(weir(&folder, "check s").ok().contains("2 pipelines"));
    assert!(weir(&folder, "test s").ok().ends_with("2 passed, 0 failed\n"));
    assert_eq!(folder.files(), files);
    weir(&folder, "new s").ends(1, "s is not empty");

    let node = folder.serve(&["--env", "staging"]);
    folder.comes_to_hold("s/output/staging/alerts.json", "\"user\":\"root\"");
    node.process.stop().ends(0, "the node has stopped");
    assert_eq!(folder.read("s/output/staging/alerts.json").lines().count(), 1);
    let mut inside = folder.command(env!("CARGO_BIN_EXE_weir"), &["topics", "list"]);
    let topics = Exit::of(inside.current_dir(folder.path("s")).env_remove("WEIR_STATE").spawn().unwrap());
    assert!(topics.ok().contains("alerts"));
}

#[test]
fn a_mistake_is_shown_in_its_own_file() {
    for (file, text, fragments) in [
        ("pipelines/p.weir", "from a.json\n| sotr n | discard", &["s/pipelines/p.weir:2:3", "`sort`"][..]),
        ("pipelines/p.weir", "from a.json\n| keep 1", &["has no sink", "s/pipelines/p.weir:"]),
        ("pipelines/p.weir", "\nhead | discard", &["has no source", "s/pipelines/p.weir:2:1"]),
        ("pipelines/p.weir", "from stdin | discard", &["no standard input"]),
        ("pipelines/p.weir", "// nothing", &["s/pipelines/p.weir: expected an operator"]),
        (
            "pipelines/p.weir",
            "from a.json | keep | discard",
            &["s/pipelines/p.weir:1:15", "s/operators/a.weir:2"],
        ),
        ("pipelines/p.weir", "from a.json | keep $limt | discard", &["did you mean `limit`"]),
        ("pipelines/a b.weir", "from a.json | discard", &["s/pipelines/a b.weir", "pipeline's name"]),
        ("operators/a.weir", "\ndef keep($n) { where lowr(a) }", &["s/operators/a.weir:2:22", "`lower`"]),
        ("operators/a.weir", "def keep($n) { head", &["s/operators/a.weir:1:", "the text ends"]),
        ("operators/b.weir", "\n\nhead 1", &["s/operators/b.weir:3:1", "only declarations"]),
        ("weir.yaml", "varables: {}", &["s/weir.yaml", "did you mean `variables`"]),
        ("weir.yaml", "variables:\n  a: [1\n", &["s/weir.yaml: invalid YAML"]),
        ("weir.yaml", "variables:\n  a-b: 1\n", &["`a-b`", "variable's name"]),
        ("pipelines/q.weir", "subscribe b | publish a.x", &["cycle: p → `b` → q → `a.x` → p"]),
    ] {
        let folder = Folder::new();
        folder.write("s/weir.yaml", "variables: {limit: 3}");
        folder.write("s/operators/a.weir", "// Shared.\ndef keep($n) { where n < $n }");
        folder.pipeline("p", "subscribe a.* | keep $limit | publish b");
        folder.write(&format!("s/{file}"), text);
        let exit = weir(&folder, "check s");
        assert!(
            exit.status == 2 && fragments.iter().all(|part| exit.stderr.contains(part)),
            "{text}: {exit:?}"
        );
    }
}

#[test]
fn variables_keep_their_values_and_environments_overrule_them() {
    let folder = Folder::new();
    let variables =
        r#"{text: "a\"; ${x} \\ \b\n", n: -1.5, list: [1, null], map: {"a b": true}, place: home}"#;
    folder.write("s/weir.yaml", format!("variables: {variables}\nenvironments:\n  live: {{place: away}}\n"));
    folder
        .pipeline("p", "from a.json | select t = $text, n = $n, l = $list, m = $map, p = $place | to b.json");
    let event = r#"{"t":"a\"; ${x} \\ \b\n","n":-1.5,"l":[1,null],"m":{"a b":true},"p":"away"}"#;
    folder.write("s/tests/p.test", format!("=== values\n--- input\n{{}}\n--- output\n{event}\n"));
    weir(&folder, "test s --env live").ok();
    assert!(weir(&folder, "test s").ends(1, "").contains("\"p\":\"home\""));
    weir(&folder, "check s --env liv").ends(2, "did you mean `live`");
}

#[test]
fn tests_read_as_the_source_would_and_tell_the_sinks_apart() {
    let folder = Folder::new();
    folder.pipeline(
        "p",
        "from logs/*.csv --follow | if n > 1 { to http://127.0.0.1:9/big } else { to small.parquet }",
    );
    folder.pipeline("log", "from udp 127.0.0.1:9 read syslog | select timestamp | publish logs");
    folder.write("s/tests/sample.csv", "n\n1\n");
    folder.write(
        "s/tests/p.test",
        "=== both\n--- input\nn,m\n1,a\n2,b\n\n--- output big\n{\"m\": \"b\", \"n\": 2}\n--- output small\n{\"n\":1,\"m\":\"a\"}\n\
         === a file\n--- input sample.csv\n--- output small\n{\"n\":1}\n\
         === a bad row\n--- input\nn\n1,2,3\n--- rejects 1\n\
         === the year\n--- pipeline log\n--- now 2019-06-01T00:00:00Z\n--- input\n<13>Feb  3 04:05:06 h a: m\n\
         --- output\n{\"timestamp\":\"2019-02-03T04:05:06Z\"}\n",
    );
    let files = folder.files();
    let exit = weir(&folder, "test s");
    assert!(exit.status == 0 && exit.stdout.ends_with("4 passed, 0 failed\n"), "{exit:?}");
    assert_eq!(folder.files(), files);
}

#[test]
fn a_failing_test_shows_what_differs() {
    let folder = Folder::new();
    folder.pipeline("p", "from a.json | fork { to ${secret(\"TOKEN\")}.json } | to b.json");
    weir(&folder, "test s").ends(2, "no tests");
    folder.write(
        "s/tests/p.test",
        "=== wrong\n--- input\n{\"n\":1}\n{\"n\":2}\n{bad\n--- output b.json\n{\"n\":1}\n{\"n\":3}\n=== vague\n--- output\n",
    );
    let shown = weir(&folder, "test s").ends(1, "");
    for fragment in [
        "FAILED  s/tests/p.test:1 wrong",
        "`to b.json` (- expected, + got):\n    @ event 1\n      {\"n\":1}\n    - {\"n\":3}\n    + {\"n\":2}\n",
        "+ {\"n\":1}",
        "rejects: expected 0, but got 1",
        "`--- output` does not name one sink",
        "0 passed, 2 failed",
    ] {
        assert!(shown.contains(fragment) && !shown.contains(SECRET), "{fragment}: {shown}");
    }
    folder.write("s/tests/p.test", "=== slip\n--- ouput\n");
    weir(&folder, "test s").ends(2, "s/tests/p.test:2:1");
}

#[test]
fn time_passes_between_the_inputs_of_a_test() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | measure --interval 1min | select time, events | to a.json");
    folder.pipeline("stamp", "from a.csv --follow | set at = now() | head 2 | to b.json");
    let cases = r#"=== timers
--- now 2026-01-31T12:00:00Z
--- input
{}
--- wait 59s
--- input
{}
--- wait 1s
--- input
{}
--- now 2026-01-31T12:03:30Z
--- output
{"time": "2026-01-31T12:01:00Z", "events": 2}
{"time": "2026-01-31T12:02:00Z", "events": 1}
{"time": "2026-01-31T12:03:00Z", "events": 0}
{"time": "2026-01-31T12:03:30Z", "events": 0}
=== stamps
--- pipeline stamp
--- now 2026-01-31T12:00:00Z
--- input
n
1
--- wait 2d
--- input
m
2
3
--- wait 1h
--- output
{"n": 1, "at": "2026-01-31T12:00:00Z"}
{"m": 2, "at": "2026-02-02T12:00:00Z"}
"#;
    folder.write("s/tests/p.test", cases.repeat(2));
    for threads in [1, 4] {
        let exit = weir(&folder, &format!("test s --threads {threads}"));
        assert!(exit.stdout.ends_with("4 passed, 0 failed\n"), "{exit:?}");
    }
    for (steps, mistake) in [
        ("--- wait 1s", "has not been set"),
        ("--- now 2026-01-31T12:00:00Z\n--- wait 2s\n--- now 2026-01-31T12:00:01Z", "cannot go back"),
    ] {
        folder.write("s/tests/p.test", format!("=== slip\n{steps}\n"));
        weir(&folder, "test s").ends(2, mistake);
    }
}
