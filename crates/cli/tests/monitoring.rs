//! The example stack, and `weir graph`.

use crate::support::binary::{Folder, SECRET};
use crate::support::project;

#[test]
fn the_example_passes_its_tests() {
    let stack = project().join("examples/monitoring");
    let printed = Folder::new().feed(&["test", stack.to_str().unwrap()], "").ok();
    assert!(printed.ends_with("7 passed, 0 failed\n"), "{printed}");
}

#[test]
fn the_example_finds_each_guesser_in_a_real_log_once() {
    let Ok(corpus) = std::env::var("WEIR_CORPUS") else { return };
    let text = std::fs::read_to_string(project().join("examples/monitoring/pipelines/ssh.weir")).unwrap();
    let pipeline = text
        .replace("from tcp ${$syslog} --listen", &format!("from {corpus}/syslog/rhel7-secure.log"))
        .replace("publish alerts", "select source | write lines");
    let found = Folder::new().run(&format!("let $trusted = [10.0.0.0/8];\n{pipeline}")).ok();
    assert_eq!(found, "202.109.143.106\n116.31.116.27\n223.99.60.46\n");
}

#[test]
fn a_graph_joins_pipelines_by_their_topics_and_shows_no_secret() {
    let folder = Folder::new();
    folder.pipeline("a", r#"from webhook :8080 | where x != "<\\" | publish order.${state}"#);
    folder.pipeline("b", &format!("subscribe order.paid | to pagerduty --routing-key {SECRET}"));
    folder.pipeline("c", "subscribe pushed.* | publish order.paid");
    let stars = "*".repeat(SECRET.len());
    assert_eq!(
        folder.feed(&["graph", "s"], "").ok().replace(&stars, "***"),
        r#"digraph stack {
  rankdir=LR;
  n0 [shape=box, label="a\lwhere x != \"<\\\\\"\l"];
  n1 [shape=box, style=rounded, label="from webhook :8080"];
  n2 [shape=cylinder, label="order.${state}"];
  n3 [shape=box, label="b"];
  n4 [shape=box, style=rounded, label="to pagerduty --routing-key ***"];
  n5 [shape=box, label="c"];
  n6 [shape=cylinder, label="order.paid"];
  n7 [shape=cylinder, label="pushed.*"];
  n0 -> n2;
  n1 -> n0;
  n2 -> n3;
  n3 -> n4;
  n5 -> n6;
  n6 -> n3;
  n7 -> n5;
}
"#
    );
    let mermaid = folder.feed(&["graph", "s", "--format", "mermaid"], "").ok();
    let start =
        "flowchart LR\n  n0[\"a<br>where x != #34;#60;#92;#92;#34;\"]\n  n1([\"from webhook :8080\"])\n";
    assert!(mermaid.starts_with(start) && mermaid.ends_with("  n7 --> n5\n"), "{mermaid}");
}
