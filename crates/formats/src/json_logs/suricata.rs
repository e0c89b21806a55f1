//! Suricata's EVE log.

use std::sync::LazyLock;

use weir_api::{Arena, Example, FormatDef, Key, Options, Part};

use super::{Dialect, first_record, name_events, text_at};
use crate::text::Text;

static EVENT_TYPE: LazyLock<Key> = LazyLock::new(|| Key::new("event_type"));

const DIALECT: Dialect = Dialect {
    wrapper: None,
    reads: Some(|| vec![EVENT_TYPE.name()]),
    refine: |events, _, cx| {
        name_events(events, "suricata", cx, |record| text_at(record, &EVENT_TYPE, &cx.arena))
    },
};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "suricata",
        sniff: Some(sniff),
        reader: Some(Part::new(|options: ReadSuricata| DIALECT.reader(options.text))),
        examples: vec![Example {
            pipeline: "read suricata | select kind = #schema, src_ip",
            input: r#"{"event_type":"alert","src_ip":"192.0.2.1"}"#,
            output: r#"{"kind":"suricata.alert","src_ip":"192.0.2.1"}"#,
        }],
        ..FormatDef::default()
    }
}

/// Reads Suricata's EVE JSON.
///
/// Events stay exactly as they are, and get the schema `suricata.` and their `event_type`.
#[derive(Options)]
struct ReadSuricata {
    #[option(flatten)]
    text: Text,
}

fn sniff(head: &[u8]) -> bool {
    let arena = Arena::new();
    let (record, _) = first_record(head, None, &arena);
    let has = |name| record.get_named(name).is_some();
    text_at(record, &EVENT_TYPE, &arena).is_some_and(|kind| {
        has("timestamp")
            && (has("flow_id") || kind == "stats" || (has(kind) && has("src_ip") && has("dest_ip")))
    })
}
