//! The `parquet` format.

mod fill;
mod infer;
mod read;
mod write;

use std::sync::Arc;

use weir_api::{Example, FormatDef, Part, Reader, Writer};

/// The note that marks a file as weir's own, and gives the version of its annotations.
const OWN: &str = "weir.version";
const SCHEMA: &str = "weir.schema";
/// The column of the fields that have none of their own, as a JSON object.
const REST: &str = "#rest";

pub fn definition() -> FormatDef {
    const EVENTS: &str = "{\"host\":\"a\",\"n\":1}\n{\"n\":\"many\",\"tags\":[\"x\"]}";
    FormatDef {
        name: "parquet",
        extensions: &["parquet", "pq"],
        sniff: Some(|head| head.strip_prefix(b"PAR1").is_some_and(|rest| rest.starts_with(b"\x15"))),
        reader: Some(Part::new(|options: read::ReadParquet| Ok(Arc::new(options) as Arc<dyn Reader>))),
        writer: Some(Part::new(|options: write::WriteParquet| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![Example { pipeline: "write parquet | read parquet", input: EVENTS, output: EVENTS }],
    }
}
