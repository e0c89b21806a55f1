//! Modules in processes of their own.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Bench;
use crate::support::{numbered, wait_until};

/// It speaks the protocol by itself, and does `each` for every line.
fn shell(each: &str) -> Bench {
    let bench = Bench::new("exec").unwrap();
    let script = format!(
        r#"#!/bin/sh
        while read -r request <&3; do
          count=$(echo "$request" | sed 's/.*"count":\([0-9]*\).*/\1/')
          echo "{{\"protocol\":1,\"exports\":[\"handler\"],\"count\":$count}}" >&3
          for _ in $(seq "$count"); do read -r event <&3; {each}; done
        done"#
    );
    bench.write("run", script);
    fs::set_permissions(bench.path("run"), fs::Permissions::from_mode(0o755)).unwrap();
    bench
}

#[test]
fn any_executable_can_speak_the_protocol() {
    let bench = shell(r#"echo stray; echo "[$event,{\"word\":\"$WORD\"}]" >&3"#);
    assert_eq!(bench.pass("module ./run word=hi", &numbered([1])).0, "{\"n\":1}\n{\"word\":\"hi\"}\n");
    bench.write("modules/m/module.yaml", "runtime: exec\ncommand: [sh, src/run]");
    bench.write("modules/m/src/run", bench.read("run"));
    assert_eq!(bench.pass("module m | where n != null", &numbered(0..300)).0, numbered(0..300));
}

#[test]
fn a_crash_or_a_garbled_answer_rejects_only_its_event() {
    for (fault, words) in
        [("exit 7", "exit status: 7"), ("kill -9 $$", "signal: 9"), ("echo '{oops' >&3", "cannot be read")]
    {
        let bench =
            shell(&format!(r#"case $event in *:20}} | *:21}}) {fault};; *) echo "$event" >&3;; esac"#));
        let (output, reasons) = bench.pass("module ./run", &numbered(0..60));
        assert_eq!(output, numbered((0..20).chain(22..60)));
        assert!(reasons.len() == 2 && reasons.iter().all(|reason| reason.contains(words)), "{reasons:?}");
    }
}

#[test]
fn a_program_that_does_not_keep_to_the_protocol_is_refused_at_the_start() {
    let bench = shell("true");
    for (body, words) in [
        ("exit 3", "exit status: 3"),
        ("echo hello >&3; cat <&3", "not one of the protocol"),
        (r#"echo '{"protocol":2}' >&3; cat <&3"#, "version 1 of the protocol"),
    ] {
        bench.write("run", format!("#!/bin/sh\n{body}"));
        bench.exit(&["module ./run"]).ends(2, words);
    }
}

#[test]
fn python_may_return_its_own_kinds_of_value() {
    let bench = Bench::new("python").unwrap();
    bench.write("json.py", "raise SystemExit('the working folder must not be searched')");
    bench.write(
        "lib/a.py",
        "import collections, datetime\nasync def processEvent(event):\n\
         \x20loop = []; loop.append(loop)\n\
         \x20return [{'b': int(event['a']), 'a': int(event['a']), 1: (b'hi', float('nan'), 10**40)},\n\
         \x20 collections.OrderedDict(day=datetime.date(2026, 1, 31)), {'x': loop}, {'x': object()}][event['n']]",
    );
    let (output, reasons) = bench.pass("module lib/a.py", &numbered(0..4).replace('}', r#","a":1.0,"b":0}"#));
    assert_eq!(
        output,
        format!(
            "{{\"b\":1,\"a\":1,\"1\":[\"aGk=\",null,1{}]}}\n{{\"day\":\"2026-01-31\"}}\n",
            "0".repeat(40)
        )
    );
    assert!(
        reasons[0].contains("contains itself") && reasons[1].contains("not JSON serializable"),
        "{reasons:?}"
    );
}

#[test]
fn a_source_that_waits_is_stopped_with_the_run() {
    let bench = Bench::new("python").unwrap();
    bench.write("a.py", "import time\ndef read():\n yield {'n': 1}\n time.sleep(1e6)");
    bench.write("a.js", "exports.read = async function* () { yield { n: 1 }; await new Promise((wake) => setTimeout(wake, 1e9)) }");
    for (runtime, script, entry) in [("python", "a.py", "main.py"), ("js", "a.js", "index.js")] {
        bench.write("modules/m/module.yaml", format!("runtime: {runtime}\nendless: true"));
        bench.write(&format!("modules/m/src/{entry}"), bench.read(script));
        let running = bench.launch("from module m");
        running.prints("{\"n\":1}\n");
        assert_eq!(running.stop().ends(0, ""), numbered([1]));
    }
}

#[test]
fn a_module_that_hangs_does_not_outlive_weir() {
    let bench = shell("echo $$ >pid; exec sleep 600");
    bench.write("in.json", "{}");
    let running = bench.launch("from in.json | module ./run --timeout 10min");
    bench.comes_to_hold("pid", "\n");
    running.signal(rustix::process::Signal::KILL);
    let command = format!("/proc/{}/cmdline", bench.read("pid").trim());
    wait_until(|| fs::read(&command).unwrap_or_default().is_empty());
}

#[test]
fn a_process_ends_in_good_order() {
    let bench = Bench::new("python").unwrap();
    bench.write("a.py", "file = open('seen.txt', 'a')\ndef handler(event):\n file.write(str(event['n']))");
    assert_eq!(bench.pass("module a.py", &numbered(1..=3)).0, "");
    assert_eq!(bench.read("seen.txt"), "123");
}

#[test]
fn a_python_handler_that_gets_an_excerpt_gives_what_it_would_for_whole_events() {
    let statements = [
        "e['x'] = e.get('a')",
        "e['a'] = 1.0",
        "e['b'] = [e.get('c', 0), 'b' in e]",
        "e['n']['k'] = 'z' not in e",
        "e['a'] += 1",
        "if e.get('c'): return None",
        "if 'b' in e: return {'only': e['b']}",
        "if 'n' in e: return e if e['n'] else [{'i': 1}, {'i': 2}]",
        // These see all of it.
        "e['size'] = len(e)",
        "e.pop('a', 0)",
        "del e['b']",
        "e['keys'] = sorted(locals()['e'])",
        "e['copy'] = (lambda: {**e})()",
        "for key in 'ab': e[key] = e.get(key + key)",
    ];
    let fields =
        [r#""a":1"#, r#""b":1.50"#, r#""c":"\u00e9""#, r#""n":{"j":1e3}"#, r#""z":null"#, r#""aa":[]"#];
    let bench = Bench::new("python").unwrap();
    for mut rng in crate::support::generate::seeds(20) {
        let body = Vec::from_iter((0..3).map(|_| statements[rng.usize(..statements.len())])).join("\n    ");
        let mut event = || {
            let mut fields = fields;
            rng.shuffle(&mut fields);
            format!("{{{}}}\n", fields[..rng.usize(..=fields.len())].join(","))
        };
        let input = String::from_iter((0..40).map(|_| event()));
        let [excerpted, whole] = ["pass", "id(e)"].map(|first| {
            bench.write("m.py", format!("def handler(e):\n    {first}\n    if e.get('z', 0) is None: return e\n    {body}\n    return e\n"));
            bench.pass("module m.py", &input)
        });
        assert_eq!(excerpted, whole, "{body}");
    }
    let factory = "def create():\n    seen = []\n    def handler(e):\n        seen.append(e['a'])\n        e['n'] = len(seen)\n        return e\n    return handler\n";
    bench.write("m.py", factory);
    let counted = bench.pass("by k { module m.py }", r#"{"z":1.0,"k":1,"a":0} {"a":1,"k":1}"#).0;
    assert_eq!(counted, "{\"z\":1.0,\"k\":1,\"a\":0,\"n\":1}\n{\"a\":1,\"k\":1,\"n\":2}\n");
    // The excerpt is there, though only a look into the caller's frame can tell.
    let spy = "import sys\ndef spy():\n    return len(sys._getframe(1).f_locals['e'])\n";
    bench.write("m.py", format!("{spy}def handler(e):\n    e['a'] = spy()\n    return e\n"));
    assert_eq!(bench.pass("module m.py", r#"{"z":1,"a":0,"y":2}"#).0, "{\"z\":1,\"a\":1,\"y\":2}\n");
}

#[test]
fn a_handler_with_no_return_earns_a_warning_unless_it_is_a_sink() {
    let folder = crate::support::binary::Folder::new();
    folder.write("short.js", "exports.handler = (event) => ({ ...event });");
    assert_eq!(folder.feed(&["module ./short.js"], r#"{"a":1}"#).ok(), "{\"a\":1}\n");
    folder.write("g.js", "exports.handler = function* (event) { yield event; yield { b: 2 }; };");
    folder.write("g.py", "def handler(event):\n    yield event\n    yield {'b': 2}\n");
    for script in ["module ./g.js", "module ./g.py"] {
        assert_eq!(folder.feed(&[script], r#"{"a":1.0}"#).ok().lines().nth(1), Some(r#"{"b":2}"#));
    }
    folder.write("f.js", "exports.handler = async (event) => { event.a = 1; };");
    folder.write("f.py", "def handler(event):\n    event['a'] = 1\n");
    for script in ["./f.js", "./f.py"] {
        assert_eq!(folder.feed(&[&format!("module {script}")], "{}").ends(0, "has no `return`"), "");
        folder.feed(&[&format!("to module {script}")], "{}").ok();
    }
}
