//! What an object's first bytes say about it.

use std::io::{self, Cursor, Read};

use weir_api::{CodecDef, Diagnostic, FormatDef, Registry, Result, Stream};

pub const HEAD: usize = 8 << 10;

/// Reads the first bytes without using them up. A stream that `may_pause` is read only until its
/// codec and byte-order mark are beyond doubt.
pub fn peek(mut stream: Stream, may_pause: bool, codecs: &[CodecDef]) -> io::Result<(Vec<u8>, Stream)> {
    let (mut head, mut length) = (vec![0; HEAD], 0);
    let in_doubt = |head: &[u8]| {
        let marks: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
        marks.iter().any(|mark| mark.len() > head.len() && mark.starts_with(head))
            || codecs
                .iter()
                .flat_map(|codec| codec.magic)
                .any(|magic| magic.len() > head.len() && agrees(magic, head))
    };
    while length < HEAD && (!may_pause || in_doubt(&head[..length])) {
        match stream.read(&mut head[length..]) {
            Ok(0) => return Ok((head[..length].to_vec(), Box::new(Cursor::new(head).take(length as u64)))),
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    head.truncate(length);
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

fn agrees(magic: &[Option<u8>], head: &[u8]) -> bool {
    magic.iter().zip(head).all(|(wanted, byte)| wanted.is_none_or(|wanted| wanted == *byte))
}

/// The name counts only for a codec that has no magic, and for an object that is cut off inside its magic.
pub fn codec(head: &[u8], name: Option<&str>, registry: &Registry) -> Option<&'static CodecDef> {
    let named = name.and_then(|name| registry.implied_by(name).1).filter(|_| !head.is_empty());
    let sniffed = registry.codecs.iter().find(|codec| {
        let is_named = named.is_some_and(|named| named.name == codec.name);
        codec.magic.iter().any(|magic| (head.len() >= magic.len() || is_named) && agrees(magic, head))
    });
    sniffed.or(named.filter(|named| named.magic.is_empty()))
}

/// The format that an object's name and first bytes imply. Standard input is JSON, and other text is lines.
///
/// The last format that recognises the bytes is the most particular. It overrules the name only if the
/// name's format recognises them too, so `eve.json` may turn out to be Suricata's but is always JSON.
pub fn format<'r>(head: &[u8], name: Option<&str>, registry: &'r Registry) -> Option<&'r FormatDef> {
    let Some(name) = name else { return registry.format("json") };
    let recognises = |format: &&FormatDef| format.sniff.is_some_and(|sniff| sniff(head));
    let named = registry.implied_by(name).0.filter(|named| !recognises(named));
    named.or_else(|| registry.formats.iter().rfind(recognises)).or_else(|| registry.format("lines"))
}

/// The format of a type such as `text/csv` or `application/x-yaml`, if `implied` is only the last resort.
pub fn by_media_type(
    implied: &'static str,
    name: Option<&str>,
    media_type: &str,
    registry: &Registry,
) -> &'static str {
    let subtype = media_type
        .split(';')
        .next()
        .and_then(|bare| bare.trim().rsplit(['/', '+']).next())
        .unwrap_or_default();
    let ending = subtype.trim_start_matches("x-").replace("tab-separated-values", "tsv");
    let is_last_resort = implied == "lines" && name.is_none_or(|name| registry.implied_by(name).0.is_none());
    registry
        .implied_by(&format!("a.{ending}"))
        .0
        .filter(|_| is_last_resort)
        .map_or(implied, |format| format.name)
}

/// Refuses input that would be read as nonsense.
pub fn check_is_text(head: &[u8]) -> Result<()> {
    let guess = match head {
        [b'P', b'K', 3, 4, ..] => {
            return Err(Diagnostic::error("this is a zip archive or a spreadsheet")
                .help("unpack it, or save it as CSV"));
        }
        [1..=255, 0, 1..=255, 0, ..] => "utf-16le",
        [0, 1..=255, 0, 1..=255, ..] => "utf-16be",
        _ => return Ok(()),
    };
    Err(Diagnostic::error("this is not UTF-8; it looks like UTF-16 with no byte-order mark")
        .help(format!("read it with `read FORMAT --encoding {guess}`")))
}
