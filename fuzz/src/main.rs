//! One libFuzzer program for every target. `WEIR_FUZZ` names the target, and `fuzz/run` drives it.

#![no_main]

#[path = "../../crates/formats/tests/logs/feed.rs"]
mod feed;
mod reading;

use std::path::Path;
use std::sync::LazyLock;

use reading::Reading;
use weir_api::{Example, Registry};

/// The target that parses pipelines. Every other is named after a reader or an operator.
const LANGUAGE: &str = "language";

/// What a target tries beside its reader with no options. The length of an input picks one.
const PIPELINES: &[(&str, &str)] = &[
    ("csv", "read csv --header a,b.c,b.d"),
    ("decapsulate", "read pcap | decapsulate"),
    ("grok", r#"read grok "%{COMBINEDAPACHELOG}" "%{SYSLOGLINE}""#),
    ("grok", r#"read grok "%{IP:a.b} %{DATA:c:int} (?:%{NUMBER:c:float}|(?<d>é*))%{GREEDYDATA:e}""#),
    ("json", "read json --array a.Records"),
    ("lines", r#"read lines --start "^\d""#),
    ("pcap", "read pcap --emit-file-headers"),
    ("xml", "read xml --element Data"),
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry {
    operators: weir_operators::operators().into_iter().chain(weir_packets::operators()).collect(),
    connectors: weir_connectors::connectors(),
    formats: weir_formats::formats().into_iter().chain(weir_packets::formats()).collect(),
    ..Registry::default()
});

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("WEIR_FUZZ").unwrap_or_default());

static READINGS: LazyLock<Vec<Reading>> = LazyLock::new(|| {
    let listed = PIPELINES.iter().filter(|(target, _)| *target == *TARGET);
    let listed = listed.map(|(_, pipeline)| Reading::new(pipeline, &REGISTRY).expect("it is valid"));
    Reading::new(&format!("read {}", *TARGET), &REGISTRY).into_iter().chain(listed).collect()
});

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    if *TARGET == LANGUAGE {
        parse(&String::from_utf8_lossy(input));
    } else {
        REGISTRY.format(&TARGET).and_then(|format| format.sniff).map(|sniff| sniff(input));
        READINGS[input.len() % READINGS.len()].check(input);
    }
});

/// With no target, lists them all. With one, puts the reference's examples among its seeds.
fn start() {
    if TARGET.is_empty() {
        let readers = REGISTRY.formats.iter().filter(|format| format.reader.is_some());
        readers
            .map(|format| format.name)
            .chain(["decapsulate", LANGUAGE])
            .for_each(|name| println!("{name}"));
        std::process::exit(0);
    }
    assert!(*TARGET == LANGUAGE || !READINGS.is_empty(), "there is no target named {}", *TARGET);
    let Some(folder) = std::env::var_os("WEIR_FUZZ_SEEDS") else { return };
    let formats = REGISTRY.formats.iter().flat_map(|format| &format.examples);
    let examples = formats.chain(REGISTRY.operators.iter().flat_map(|operator| &operator.examples));
    for (index, &Example { pipeline, input, .. }) in examples.enumerate() {
        if *TARGET == LANGUAGE || pipeline.contains(&*TARGET) {
            let seed = if *TARGET == LANGUAGE { pipeline } else { input };
            std::fs::write(Path::new(&folder).join(format!("example-{index}")), seed)
                .expect("writing a seed");
        }
    }
}

/// The pipeline is never compiled or run, so it can touch no file or host.
fn parse(text: &str) {
    if let Err(error) = weir_syntax::parse(text, &*REGISTRY, None) {
        assert!(!error.render(text, None, false).is_empty());
    }
}
