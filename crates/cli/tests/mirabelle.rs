//! The examples of `docs/from/mirabelle.md`, as the tests of a stack.

use crate::support::binary::Folder;
use crate::support::project;

#[test]
fn each_example_gives_what_the_page_says() {
    let (page, folder) =
        (std::fs::read_to_string(project().join("docs/from/mirabelle.md")).unwrap(), Folder::new());
    let input = page.split("```").nth(1).unwrap().strip_prefix("json\n").unwrap();
    let rows = page.split("## Deliberate").next().unwrap().lines().filter(|line| line.starts_with("| `"));
    let mut count = 0;
    for row in rows {
        let [_, action, pipeline, gives] =
            row.strip_suffix(" |").unwrap().split("| `").collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let (pipeline, (shown, values)) =
            (pipeline.trim_end_matches(['`', ' ']).replace("\\|", "|"), gives.split_once("`: ").unwrap());
        let (declarations, pipeline) =
            pipeline.split_at(if pipeline.starts_with("def ") { pipeline.find('}').unwrap() + 1 } else { 0 });
        let text = match ["to ", "publish ", "index"].iter().any(|sink| pipeline.starts_with(sink)) {
            true => format!("select it = {shown} | {pipeline}"),
            false => format!("{pipeline} | select it = {shown} | to out.json"),
        };
        let values: Vec<serde_json::Value> = serde_json::from_str(&format!("[{values}]")).unwrap();
        let output: String = values.iter().map(|value| format!("{{\"it\":{value}}}\n")).collect();
        count += 1;
        folder.pipeline(&format!("p{count}"), &format!("{declarations} subscribe events | {text}"));
        let case = format!(
            "=== {action}\n--- now 2026-01-31T12:00:00Z\n--- input\n{input}--- wait 1h\n--- output\n{output}"
        );
        folder.write(&format!("s/tests/p{count}.test"), case);
    }
    for file in ["module.yaml", "config.yaml", "src/index.js"] {
        let path = format!("modules/keep-if-greater-than/{file}");
        folder.write(&format!("s/{path}"), std::fs::read(project().join("examples").join(path)).unwrap());
    }
    let exit = folder.feed(&["test", "s"], "");
    let failures: Vec<_> =
        exit.stdout.lines().filter(|line| !line.starts_with("ok") && !line.is_empty()).collect();
    assert_eq!(failures.join("\n") + &exit.stderr, format!("{count} passed, 0 failed"));
    assert!(count > 70);
}
