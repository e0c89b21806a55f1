//! What is checked before a module runs.

use super::Bench;

const CONFIG: &str = r"config-groups:
  unused:
  default:
    limit: { mandatory: true, validator: '^\d+$', help: How many }
    strict: { mandatory: true, default: true }
    zip: { default: '00501' }
    mode: { type: single, optionset: [{ fast: Fast }, { safe: Safe }] }
    tags: { type: multi, optionset: [{ a: A }, { b: B }] }
  more:
    region:
";

fn configured(runtime: &'static str) -> Option<Bench> {
    let bench = Bench::new(runtime)?;
    bench.write("modules/echo/module.yaml", format!("runtime: {runtime}"));
    bench.write("modules/echo/config.yaml", CONFIG);
    let script = "exports.handler = (_, { config }) => ({ config, env: [process.env.LIMIT, process.env.STRICT, process.env.REGION] })";
    bench.write("modules/echo/src/index.js", script);
    Some(bench)
}

#[test]
fn false_and_zero_are_values_and_the_host_fills_no_gap() {
    for bench in ["js", "node"].into_iter().filter_map(configured) {
        assert_eq!(
            bench.pass("module echo limit=0 strict=false zip=12 tags=a,b", "{}").0,
            "{\"config\":{\"limit\":0,\"strict\":false,\"tags\":[\"a\",\"b\"],\"zip\":\"12\"},\"env\":[\"0\",\"false\",null]}\n"
        );
    }
}

#[test]
fn mistakes_in_a_use_are_refused_before_the_start() {
    let bench = configured("js").unwrap();
    for (pipeline, words) in [
        ("module echo", "add `limit=VALUE`: How many"),
        ("module echo limit=1x", r"`limit` must match /^\d+$/"),
        ("module echo limit=1 limit=2", "given twice"),
        ("module echo limit=1 stric=true", "`strict`"),
        ("module echo limit=1 strict=0", "must be true or false"),
        ("module echo limit=1 mode=slow", "must be one of fast, safe"),
        ("module echo limit=1 tags=a,c", "must be one of a, b"),
        ("module echo limit", "`key=value`"),
        ("module ecko", "`echo`"),
        ("from module echo limit=1", "cannot be a source"),
    ] {
        bench.exit(&["check", &format!("{pipeline} ")]).ends(2, words);
    }
    let exit = bench.exit(&["module echo limit=1 password=opensesame"]);
    assert!(!exit.stderr.contains("opensesame"), "{exit:?}");
    exit.ends(2, "no setting named `password`");
}

#[test]
fn mistakes_in_a_module_are_refused_with_their_place() {
    for (runtime, file, text, words) in [
        ("js", "module.yaml", "runtime: cobol", "module.yaml: there is no runtime named `cobol`"),
        ("js", "module.yaml", "runtime: js\nparalel: true", "did you mean `parallel`"),
        ("js", "module.yaml", "runtime: js\ntimeout: soon", "`timeout` must be a duration"),
        ("js", "module.yaml", "runtime: python", "has no src/main.py"),
        ("js", "config.yaml", "config-groups: [1]", "config.yaml: invalid type"),
        ("js", "src/index.js", "exports.other = 1", "it has no `handler` or `create`"),
        ("js", "src/index.js", "\nlet = = 1", "modules/probe/src/index.js:2: SyntaxError"),
        ("node", "src/index.js", "\nlet = = 1", "modules/probe/src/index.js:2: SyntaxError"),
        ("python", "src/main.py", "\ndef (", "modules/probe/src/main.py:2: SyntaxError"),
        (
            "go",
            "src/main.go",
            "package main\nfunc main() { oops() }",
            "modules/probe/src/main.go:2: undefined",
        ),
    ] {
        let Some(bench) = Bench::probe(runtime, "") else { continue };
        bench.write(&format!("modules/probe/{file}"), text);
        bench.exit(&["check", "module probe"]).ends(2, words);
    }
}
