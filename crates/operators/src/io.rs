//! The operators between connectors, bytes and events.

use std::sync::Arc;

use weir_api::{Codec, Diagnostic, OperatorDef, Options, Reader, Source, Step, Target, Writer};

/// Reads events from a connector. A path or URL may stand for the connector.
///
/// Compressed input is recognised by its first bytes. Without `read`, each file's name implies its
/// format, or else its first bytes do, or else it is read as `lines`. Standard input is JSON.
#[derive(Options)]
struct From {
    /// Where the bytes come from.
    #[option(positional)]
    source: Box<dyn Source>,
    /// How to read them.
    #[option(keyword)]
    read: Option<Arc<dyn Reader>>,
}

pub fn from() -> OperatorDef {
    OperatorDef::new("from", |From { source, read }| Ok(vec![Step::Load(source), Step::Read(read)])).example(
        "from stdin read csv",
        "host,port\ndb1,5432",
        r#"{"host":"db1","port":5432}"#,
    )
}

/// Writes events to a connector. A path or URL may stand for the connector.
///
/// The name implies the codec, and without `write` also the format, which is otherwise JSON.
#[derive(Options)]
struct To {
    /// Where the bytes go.
    #[option(positional)]
    target: Target,
    /// How to write the events.
    #[option(keyword)]
    write: Option<Box<dyn Writer>>,
}

pub fn to() -> OperatorDef {
    OperatorDef::new("to", |To { target, write }| Ok(vec![Step::Print(write), Step::Save(target)])).example(
        "to stdout write csv",
        r#"{"host":"db1","port":5432}"#,
        "host,port\ndb1,5432",
    )
}

/// Takes bytes from a connector, as they are. With `read` it is the same as `from`.
#[derive(Options)]
struct Load {
    #[option(flatten)]
    from: From,
}

pub fn load() -> OperatorDef {
    OperatorDef::new("load", |Load { from: From { source, read } }| {
        Ok([Step::Load(source)].into_iter().chain(read.is_some().then_some(Step::Read(read))).collect())
    })
    .example("load stdin | read lines", "hello", r#"{"line":"hello"}"#)
}

/// Gives bytes to a connector, as they are. With `write` it is the same as `to`.
#[derive(Options)]
struct Save {
    #[option(flatten)]
    to: To,
}

pub fn save() -> OperatorDef {
    OperatorDef::new("save", |Save { to: To { target, write } }| {
        Ok(write.is_some().then_some(Step::Print(write)).into_iter().chain([Step::Save(target)]).collect())
    })
    .example("write lines | save stdout", r#"{"line":"hello"}"#, "hello")
}

/// Turns bytes into events.
#[derive(Options)]
struct Read {
    /// The format of the bytes.
    #[option(positional)]
    format: Arc<dyn Reader>,
}

pub fn read() -> OperatorDef {
    OperatorDef::new("read", |Read { format }| Ok(vec![Step::Read(Some(format))])).example(
        "read csv --header user,uid",
        "root,0",
        r#"{"user":"root","uid":0}"#,
    )
}

/// Turns events into bytes.
#[derive(Options)]
struct Write {
    /// The format to write.
    #[option(positional)]
    format: Box<dyn Writer>,
}

pub fn write() -> OperatorDef {
    OperatorDef::new("write", |Write { format }| Ok(vec![Step::Write(format)])).example(
        "write csv --no-header",
        r#"{"user":"root","uid":0}"#,
        "root,0",
    )
}

/// Decompresses bytes, through any number of members. Input that is cut off is an error.
#[derive(Options)]
struct Decompress {
    /// `gzip`, `zstd`, `bz2`, `xz`, `lz4` or `brotli`.
    #[option(positional)]
    codec: Codec,
}

const ROUND_TRIP: &str = "write json | compress zstd --level 9 | decompress zstd | read json";

pub fn decompress() -> OperatorDef {
    OperatorDef::new("decompress", |Decompress { codec }| Ok(vec![Step::Decompress(codec.0)])).example(
        ROUND_TRIP,
        r#"{"n":1}"#,
        r#"{"n":1}"#,
    )
}

/// Compresses bytes.
#[derive(Options)]
struct Compress {
    /// `gzip`, `zstd`, `bz2`, `xz`, `lz4` or `brotli`.
    #[option(positional)]
    codec: Codec,
    /// Higher is smaller and slower. The defaults are 6 for gzip, 3 for zstd and xz, 9 for bz2 and 4 for brotli.
    level: Option<u64>,
}

pub fn compress() -> OperatorDef {
    OperatorDef::new("compress", |Compress { codec: Codec(codec), level }| {
        let level = level.map_or(codec.default_level, |level| u32::try_from(level).unwrap_or(u32::MAX));
        if !codec.levels.contains(&level) {
            let (name, lowest, highest) = (codec.name, codec.levels.start(), codec.levels.end());
            return Err(Diagnostic::error(format!("the levels of {name} go from {lowest} to {highest}")));
        }
        Ok(vec![Step::Compress(codec, level)])
    })
    .example(ROUND_TRIP, r#"{"n":1}"#, r#"{"n":1}"#)
}
