//! JSON: lines, indented, back to back, or in an array.
//!
//! `frame` finds records. `shapes` reads those whose shape has come before, with the help of `scan`;
//! the library parser takes the rest, and `learn` turns what it accepted into new shapes.

mod frame;
mod learn;
mod read;
mod scan;
mod shapes;
mod write;

use std::sync::Arc;

pub use read::ReadJson;
use weir_api::{Example, FormatDef, Part, Reader, Writer};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "json",
        extensions: &["json", "jsonl", "ndjson"],
        sniff: Some(sniff),
        reader: Some(Part::new(|options: read::ReadJson| Ok(Arc::new(options) as Arc<dyn Reader>))),
        writer: Some(Part::new(|options: write::WriteJson| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read json",
                input: r#"[{"n": 1.50}, {"n": null}]"#,
                output: "{\"n\":1.50}\n{\"n\":null}",
            },
            Example {
                pipeline: "read json --array hits.hits",
                input: r#"{"took": 3, "hits": {"hits": [{"id": 1}, {"id": 2}]}}"#,
                output: "{\"id\":1}\n{\"id\":2}",
            },
            Example {
                pipeline: "write json --pretty",
                input: r#"{"a":[1]}"#,
                output: "{\n  \"a\": [\n    1\n  ]\n}",
            },
        ],
    }
}

fn sniff(head: &[u8]) -> bool {
    let mut tokens = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next()),
        (Some(b'{'), Some(b'"' | b'}') | None) | (Some(b'['), Some(b'{' | b']') | None)
    )
}
