//! Zeek's JSON logs.

use std::sync::LazyLock;

use weir_api::{Arena, Example, FormatDef, Key, Options, Part, Record};

use super::{Dialect, first_record, name_events, text_at};
use crate::text::Text;

static PATH: LazyLock<Key> = LazyLock::new(|| Key::new("_path"));

/// A field that only one of the common logs has, with that log. The first one found counts.
static TELLTALES: LazyLock<Vec<(Key, &str)>> = LazyLock::new(|| {
    let telltales = [
        ("conn_state", "conn"),
        ("trans_id", "dns"),
        ("request_body_len", "http"),
        ("established", "ssl"),
        ("seen_bytes", "files"),
        ("certificate.serial", "x509"),
        ("auth_attempts", "ssh"),
        ("helo", "smtp"),
        ("msg_types", "dhcp"),
        ("stratum", "ntp"),
        ("times.modified", "smb_files"),
        ("note", "notice"),
        ("notice", "weird"),
    ];
    telltales.into_iter().map(|(field, log)| (Key::new(field), log)).collect()
});

const DIALECT: Dialect = Dialect {
    wrapper: None,
    reads: Some(|| TELLTALES.iter().map(|(key, _)| key.name()).chain([PATH.name()]).collect()),
    refine: |events, _, cx| name_events(events, "zeek", cx, |record| log_of(record, &cx.arena)),
};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "zeek-json",
        sniff: Some(sniff),
        reader: Some(Part::new(|options: ReadZeekJson| DIALECT.reader(options.text))),
        examples: vec![Example {
            pipeline: "read zeek-json | where id.resp_p == 53 | select kind = #schema, uid",
            input: r#"{"ts":1700000000.25,"uid":"Cx1","id.resp_p":53,"conn_state":"SF"}"#,
            output: r#"{"kind":"zeek.conn","uid":"Cx1"}"#,
        }],
        ..FormatDef::default()
    }
}

/// Reads Zeek's JSON logs.
///
/// Events stay exactly as they are: `id.orig_h` finds the dotted key, and `unflatten` nests it. The schema is
/// `zeek.` and the `_path`. With no `_path`, the fields tell the common logs apart, and any other is `zeek`.
#[derive(Options)]
struct ReadZeekJson {
    #[option(flatten)]
    text: Text,
}

fn log_of<'a>(record: Record<'a>, arena: &'a Arena) -> Option<&'a str> {
    let told = || TELLTALES.iter().find(|(key, _)| record.position(key).is_some()).map(|(_, log)| *log);
    text_at(record, &PATH, arena).or_else(told)
}

fn sniff(head: &[u8]) -> bool {
    let arena = Arena::new();
    let (record, _) = first_record(head, None, &arena);
    let has = |name| record.get_named(name).is_some();
    has("ts")
        && ((has("uid") && has("id.orig_h"))
            || (has("_path") && has("_write_ts"))
            || (has("fuid") && has("seen_bytes"))
            || has("certificate.serial"))
}
