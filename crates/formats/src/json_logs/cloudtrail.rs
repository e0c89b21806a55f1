//! AWS CloudTrail.

use weir_api::{Arena, Example, FormatDef, Key, Options, Part};

use super::{Dialect, first_record, text_at};
use crate::text::Text;

const DIALECT: Dialect = Dialect {
    wrapper: Some("Records"),
    reads: Some(Vec::new),
    refine: |events, _, _| events.iter_mut().for_each(|event| event.schema = "aws.cloudtrail"),
};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "cloudtrail",
        sniff: Some(sniff),
        reader: Some(Part::new(|options: ReadCloudTrail| DIALECT.reader(options.text))),
        examples: vec![Example {
            pipeline: "read cloudtrail",
            input: r#"{"Records":[{"eventName":"GetObject"},{"eventName":"PutObject"}]}"#,
            output: "{\"eventName\":\"GetObject\"}\n{\"eventName\":\"PutObject\"}",
        }],
        ..FormatDef::default()
    }
}

/// Reads AWS CloudTrail: the `{"Records": […]}` files that it delivers, of any size, or bare records.
///
/// Each record is an event, exactly as it is, with the schema `aws.cloudtrail`. Its time is `eventTime`.
#[derive(Options)]
struct ReadCloudTrail {
    #[option(flatten)]
    text: Text,
}

/// The notifications of S3 and other services are also `Records`, but name their source as `aws:s3`.
fn sniff(head: &[u8]) -> bool {
    let arena = Arena::new();
    let (record, _) = first_record(head, DIALECT.wrapper, &arena);
    let text = |name| text_at(record, &Key::new(name), &arena);
    text("eventVersion").is_some()
        && text("eventSource").is_some_and(|source| source.ends_with(".amazonaws.com"))
}
