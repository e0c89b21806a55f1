//! Embedded JavaScript: that it does what Node does, and what it cannot reach.

use std::{env, fs};

use super::{Bench, lines};
use crate::support::generate::{pick, seeds};
use crate::support::web::{Web, answer};
use crate::support::{numbered, parse_lines};

fn with_script(runtime: &'static str, manifest: &str, script: &str) -> Option<Bench> {
    let bench = Bench::new(runtime)?;
    bench.write("modules/m/module.yaml", format!("runtime: {runtime}\n{manifest}"));
    bench.write("modules/m/src/index.js", script);
    Some(bench)
}

/// What the script gives for each line under Node alone, and how often it throws.
fn under_node(bench: &Bench, input: &str) -> (String, usize) {
    let each = "for (const line of fs.readFileSync('in.json', 'utf8').trim().split('\\n')) try {
        console.log(JSON.stringify(require('./modules/m/src').handler(JSON.parse(line)))) } catch { console.error() }";
    bench.write("in.json", input);
    let output = bench.command("node", &["--no-deprecation", "-e", each]).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.stderr.len())
}

#[track_caller]
fn assert_same_as_node(script: &str, input: &str) -> Option<Vec<String>> {
    let on_node = with_script("node", "", script)?;
    let (expected, faults) = under_node(&on_node, input);
    let (output, reasons) = with_script("js", "", script)?.pass("module m", input);
    output.lines().zip(expected.lines()).for_each(|(line, expected)| assert_eq!(line, expected));
    assert_eq!((&output, reasons.len()), (&expected, faults), "{reasons:?}");
    let (output, on_node) = on_node.pass("module m", input);
    assert_eq!((output, on_node.len()), (expected, faults));
    Some(reasons)
}

/// The tutorial is in `seeds/`, beside the corpus.
#[test]
fn the_handler_of_the_furnace_tutorial_runs_as_it_is() {
    let Some(corpus) = env::var_os("WEIR_CORPUS") else { return };
    let seeds = fs::read_dir(std::path::Path::new(&corpus).join("../seeds")).unwrap();
    let mut texts = seeds.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let tutorial = texts.find(|text| text.contains("network.src_mac")).unwrap();
    let start = &tutorial[tutorial.find("function handler(").unwrap()..];
    let script = &start[..start.find("= handler;").unwrap() + 10];
    let input = lines(&[
        r#"{"network":{"src_mac":"F0:76-6F:01:02:03"},"producer":{"name":"a"}}"#,
        r#"{"network":{"src_mac":"f0:76:6f:01:02:03"},"producer":{}}"#,
        r#"{"network":{"src_mac":"f0766f010203"}}"#,
        r#"{"network":{"src_mac":7}}"#,
        r#"{"network":{}}"#,
        r#"{"other":1}"#,
    ]);
    let Some(reasons) = assert_same_as_node(script, &input) else { return };
    let places: Vec<_> = reasons.iter().map(|reason| reason.split(": TypeError").next().unwrap()).collect();
    assert_eq!(places, [8, 5, 3].map(|line| format!("modules/m/src/index.js:{line}")));
    let furnace = with_script("js", "", script).unwrap();
    furnace.write("modules/m/module.yaml", "id:\nruntime: nodejs8.10\nmeta:\n  name:\n");
    assert_eq!(furnace.pass("module m", &input).0.matches("Apple").count(), 1);
}

#[test]
fn events_behave_as_ordinary_objects_under_random_operations() {
    const STEPS: &[&str] = &[
        "o[k] = v",
        "o[k] = v",
        "o[k] = undefined",
        "delete o[k]",
        "log.push(o[k])",
        "log.push(k in o)",
        "log.push(Object.keys(o))",
        "for (const key in o) log.push(key)",
        "log.push(JSON.stringify(o))",
        "if (o[k] && typeof o[k] === 'object' && !Array.isArray(o[k])) o = o[k]",
        "o = event",
        "Array.isArray(o[k]) && o[k].push(v)",
        "log.push(o[k] === o[k])",
        "log.push({ ...o })",
        "log.push(o.hasOwnProperty(k), String(o), o instanceof Object, Object.getOwnPropertyDescriptor(o, k))",
        "Object.defineProperty(o, k, { get: () => 1, enumerable: true, configurable: true })",
        "Object.defineProperty(o, k, { enumerable: false })",
        "if (k === 'a') Object.freeze(o)",
        "o[Symbol.for(k)] = v",
        "log.push(kept[k], kept.b?.[k]); kept = event",
        "for (const key of 'mnopqrstuv') o[key] = key",
    ];
    let script = format!(
        "let kept = {{}}; exports.handler = (event) => {{ let o = event; const log = [];
            for (const [step, k, v] of JSON.parse(event.steps)) switch (step) {{ {} }}
            return {{ shown: JSON.stringify(log), event }} }}",
        STEPS
            .iter()
            .enumerate()
            .map(|(index, step)| format!("case {index}: {step}; break;"))
            .collect::<String>()
    );
    for mut rng in seeds(1) {
        let event = |_| {
            let step = |_| {
                let (key, value) = (
                    pick(&mut rng, &["a", "b", "c", "é", "new"]),
                    pick(&mut rng, &["1", "'x'", "{'a':[]}", "null"]),
                );
                format!("[{},'{key}',{value}]", rng.usize(..STEPS.len())).replace('\'', "\\\"")
            };
            let steps: Vec<_> = (0..8).map(step).collect();
            format!(
                r#"{{"a":1,"b":{{"a":{{"c":2}},"c":[{{"a":1}}]}},"c":[1],"é":"x","steps":"[{}]"}}"#,
                steps.join(",")
            ) + "\n"
        };
        assert_same_as_node(&script, &(0..2000).map(event).collect::<String>());
    }
}

#[test]
fn the_builtins_agree_with_node() {
    let script = r#"const path = require("path");
        exports.handler = ({ text }) => ({
            coded: ["utf8", "hex", "base64", "base64url", "latin1", "ascii", "utf16le"].map((name) =>
                [Buffer.from(text).toString(name), Buffer.from(Buffer.from(text).toString(name), name).toString("hex")]),
            whole: Buffer.concat([Buffer.from([1, 2]), Buffer.alloc(2, 255), new Buffer(text)]).slice(0, 6),
            number: Buffer.from(text + "abcd").readUInt32BE(0),
            paths: [path.join("a", text, "../b"), path.basename(text), path.dirname(text), path.extname(text)],
            others: [new Date(0), NaN, undefined, () => 1, -0, new TextDecoder().decode(new TextEncoder().encode(text))],
        })"#;
    let input =
        lines(&[r#"{"text":"/x/é.tar.gz"}"#, r#"{"text":"a"}"#, r#"{"text":"😀???>"}"#, r#"{"text":""}"#]);
    assert_same_as_node(script, &input);
}

#[test]
fn scripts_load_each_other_as_commonjs_and_es_modules() {
    for runtime in ["js", "node"] {
        let script = r#"import { twice } from "./twice.mjs"; import old from "./old.cjs"; import fs from "node:fs";
            const name = await Promise.resolve(fs.readFileSync(old.file, "utf8"));
            export default async (event) => ({ n: twice(event.n) + old.offset, name, half: "😀".slice(0, 1) });"#;
        let Some(bench) = with_script(runtime, "", script) else { continue };
        bench.write("modules/m/src/package.json", r#"{"type":"module"}"#);
        bench.write("modules/m/src/twice.mjs", "export const twice = (n) => 2 * n;");
        bench.write(
            "modules/m/src/old.cjs",
            "sloppy = require('./data'); module.exports = { ...sloppy, file: __dirname + '/name.txt' }",
        );
        bench.write("modules/m/src/data.json", r#"{"offset":1}"#);
        bench.write("modules/m/src/name.txt", "x");
        assert_eq!(
            bench.pass("module m", &numbered([3])).0,
            "{\"n\":7,\"name\":\"x\",\"half\":\"\u{fffd}\"}\n"
        );
    }
}

#[test]
fn an_event_that_is_kept_outlasts_its_batch() {
    let script = "const kept = []; exports.handler = (event) => {
        if (event.n % 100 === 0) kept.push(event);
        return event.n === 2999 ? kept : null }";
    let event = |n| format!("{{\"n\":{n},\"in\":{{\"f\":1.0,\"pad\":\"{}\"}}}}\n", "x".repeat(500));
    let (output, _) =
        with_script("js", "", script).unwrap().pass("module m", &(0..3000).map(event).collect::<String>());
    assert_eq!(output, (0..3000).step_by(100).map(event).collect::<String>());
}

#[test]
fn results_and_work_past_the_limits_reject_one_event() {
    let cases = [
        ("event.self = event; return event", "contains itself"),
        ("let a = []; for (let i = 0; i < 99; i++) a = [a, a]; return { a }", "limit of 16 MiB"),
        ("return { a: new Array(4e9) }", "limit of 16 MiB"),
        ("for (;;) try { 'x'.repeat(1e8).at(-1) } catch {}", "limit of 16 MiB"),
        ("return (function deeper() { return 1 + deeper() })()", "stack"),
        ("return new Promise(() => {})", "waits for nothing"),
        ("for (;;) try { for (;;); } catch {}", "limit of 2s"),
        ("return (async () => { for (;;) await null })()", "limit of 2s"),
        (
            "return (async () => { for (;;) await new Promise((wake) => setTimeout(wake, 5)) })()",
            "limit of 2s",
        ),
        ("return /(a+)+$/.test('a'.repeat(64) + '!')", "limit of 2s"),
        ("throw null", "it threw null"),
    ];
    std::thread::scope(|scope| {
        for (code, words) in cases {
            scope.spawn(move || {
                let script =
                    format!("exports.handler = (event) => {{ if (event.n !== 1) return event; {code} }}");
                let limits = if words.contains("2s") { "timeout: 2s" } else { "memory: 16Mi\ntimeout: 1min" };
                let (output, reasons) =
                    with_script("js", limits, &script).unwrap().pass("module m", &numbered(0..3));
                assert!(matches!(&reasons[..], [one] if one.contains(words)), "{code}: {reasons:?}");
                assert_eq!(output, numbered([0, 2]));
            });
        }
    });
}

#[test]
fn it_sees_only_its_folder_and_its_settings() {
    let script = "exports.handler = async ({ code }) => { try { return { got: await eval(code) } } catch (error) { return { error: error.message } } }";
    let bench = with_script("js", "", script).unwrap();
    bench.write("outside.json", "1");
    bench.write("modules/m/own.txt", "own");
    std::os::unix::fs::symlink(bench.path("outside.json"), bench.path("modules/m/src/link.json")).unwrap();
    let cases = [
        ("require('fs').readFileSync('own.txt', 'utf8')", r#"{"got":"own"}"#),
        ("process.env", r#"{"got":{}}"#),
        ("require('fs').existsSync('../../outside.json')", r#"{"got":false}"#),
        ("require('fs').readFileSync('../../outside.json')", "outside the module"),
        ("require('../../../outside.json')", "outside the module"),
        ("require('./link.json')", "outside the module"),
        ("require('./link')", "outside the module"),
        ("import(__dirname + '/../../../outside.json')", "outside the module"),
        ("require('child_process')", "set `runtime: node`"),
        ("[typeof native, typeof std, typeof os]", r#"["undefined","undefined","undefined"]"#),
    ];
    let input: String = cases.iter().map(|(code, _)| format!("{{\"code\":\"{code}\"}}\n")).collect();
    let (output, _) = bench.pass("module m", &input);
    assert_eq!(output.lines().count(), cases.len());
    output
        .lines()
        .zip(cases)
        .for_each(|(line, (code, words))| assert!(line.contains(words), "{code}: {line}"));
    bench.write("lone.js", "exports.handler = () => ({ got: require('fs').readFileSync('outside.json') })");
    bench.feed(&["module lone.js"], "{}").ends(1, "outside.json is outside the module");
}

#[test]
fn it_reaches_only_the_hosts_that_are_listed() {
    let other = Web::new(|_, _| answer(200, &[], "{}"));
    let elsewhere = format!("Location: {}", other.url("/"));
    let listed =
        Web::new(
            move |count, _| {
                if count == 0 { answer(200, &[], r#"{"a":1}"#) } else { answer(302, &[&elsewhere], "{}") }
            },
        );
    let script = "exports.handler = async ({ url }) => {
        const response = await fetch(url, { method: 'post', headers: { 'x-a': 'b' }, body: 'hi' });
        return { status: response.status, body: await response.json() } }";
    let manifest = format!("hosts: ['{}']", listed.url("").trim_start_matches("http://"));
    let input = [&listed, &listed, &other].map(|web| format!("{{\"url\":\"{}\"}}\n", web.url("/"))).concat();
    let (output, reasons) = with_script("js", &manifest, script).unwrap().pass("module m", &input);
    assert_eq!(
        parse_lines(&output),
        parse_lines("{\"status\":200,\"body\":{\"a\":1}}\n{\"status\":302,\"body\":{}}")
    );
    assert!(matches!(&reasons[..], [one] if one.contains("is not among the `hosts`")), "{reasons:?}");
    assert_eq!(
        (listed.requests()[0].header("x-a"), &*listed.bodies()[0], other.requests().len()),
        ("b", "hi", 0)
    );
}

#[test]
fn a_furnace_module_goes_to_node_only_if_it_needs_it() {
    let Some(bench) = with_script("node", "", "exports.handler = require('./which')") else { return };
    bench.write("modules/m/module.yaml", "runtime: nodejs12.x");
    bench.write("modules/m/src/node_modules/package/index.js", "");
    for (start, is_node) in [("", false), ("require('zlib');", true), ("require('package');", true)] {
        bench.write(
            "modules/m/src/which.js",
            format!("{start} module.exports = () => ({{ node: 'pid' in process }})"),
        );
        assert_eq!(bench.pass("module m", "{}").0, format!("{{\"node\":{is_node}}}\n"));
    }
}
