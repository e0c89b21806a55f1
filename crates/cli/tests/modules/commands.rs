//! `weir module`, and the modules that are shipped.

use super::Bench;
use crate::support::project;

#[test]
fn every_new_module_passes_its_test() {
    for (runtime, spelling) in [("js", "js"), ("js", "node8.10"), ("python", "python3.6"), ("go", "go1.x")] {
        let Some(bench) = Bench::new(runtime) else { continue };
        for category in weir_modules::CATEGORIES {
            bench.exit(&["module", "new", spelling, category, "--category", category]).ok();
        }
        assert!(bench.exit(&["module", "test"]).ends(0, "sink: got hello").ends_with("5 passed, 0 failed\n"));
    }
}

#[test]
fn a_failing_test_shows_the_difference_and_nothing_is_overwritten() {
    let bench = Bench::new("js").unwrap();
    bench.exit(&["module", "test"]).ends(2, "there are no tests");
    bench.exit(&["module", "new", "js", "../up"]).ends(2, "cannot be a module's name");
    bench.exit(&["module", "new", "js", "m"]).ok();
    bench.write("modules/m/src/index.js", "exports.handler = () => ({ other: 1 })");
    bench.exit(&["module", "new", "js", "m"]).ends(1, "is not empty");
    assert!(bench.exit(&["module", "test", "m"]).ends(1, "").contains("+ {\"other\":1}"));
    bench.write("modules/m/tests/module.test", "=== a\n--- input\n{}\n--- file out.log\nline\n");
    assert!(bench.exit(&["module", "test", "m"]).ends(1, "").contains("- line"));
}

#[test]
fn the_examples_pass_their_tests() {
    let Some(bench) = Bench::new("node").and(Bench::new("go")) else { return };
    std::os::unix::fs::symlink(project().join("examples/modules"), bench.path("modules")).unwrap();
    assert!(bench.exit(&["module", "test"]).ok().ends_with("9 passed, 0 failed\n"));
}
