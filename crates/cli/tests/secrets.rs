//! Secrets that a pipeline spells out.

use crate::support::binary::{Folder, SECRET};

#[test]
fn no_message_quotes_an_inline_secret() {
    let spellings = [
        "from http://ann:§@127.0.0.1:1/a",
        "from ftp ann:§@127.0.0.1:1/a",
        "from http 127.0.0.1:1/a?sv=1&sig=§",
        "from http :1/a 'Authorization:Bearer §' X-Api-Key:§ password=§ token==§",
        "from http :1/a -a ann:§",
        "from http :1/a --bearer=§",
        "from http :1/a --bearer \"§ | §\"",
        "from ftp 127.0.0.1:1/a --password ${env(\"TOKEN\")}",
    ];
    let folder = Folder::new();
    for pipeline in spellings.map(|spelling| spelling.replace('§', SECRET)) {
        let shown = [
            folder.feed(&["explain", &pipeline], "").ok(),
            folder.feed(&["--stats", "--retry-delay", "1us", &pipeline], "").stderr,
            folder.run(&format!("{pipeline} | where (")).stderr,
            folder.run(&format!("let $a = nothing(); {pipeline}")).stderr,
        ];
        for text in shown {
            let has_part =
                SECRET.as_bytes().windows(10).any(|part| text.contains(str::from_utf8(part).unwrap()));
            assert!(!text.is_empty() && !has_part, "{pipeline}: {text}");
        }
    }
}

#[test]
fn what_only_looks_like_a_secret_is_left_alone() {
    let plan = Folder::new()
        .feed(&["explain", "from http :1/a author==ann | set key=token | to keys.json"], "")
        .ok();
    assert!(
        ["author==ann", "set key=token", "to keys.json"].iter().all(|text| plan.contains(text)),
        "{plan}"
    );
}
