//! ArcSight's Common Event Format.

use std::sync::LazyLock;

use weir_api::{
    Arena, Context, Event, Example, Fields, FormatDef, Key, Options, Part, Printed, Record, Setting, Value,
    Writer,
};

use crate::escapes::{self, escape, unescape};
use crate::linewise::{self, LineFormat, Reason};
use crate::pairs::{self, Leaves, Pairs, text_or_empty, write_name};
use crate::piped::{self, Header, Reading};
use crate::scan;
use crate::text::Text;

static KEYS: LazyLock<[Key; 8]> = LazyLock::new(|| {
    [
        "cef_version",
        "device_vendor",
        "device_product",
        "device_version",
        "signature_id",
        "name",
        "severity",
        "extension",
    ]
    .map(Key::new)
});

pub fn definition() -> FormatDef {
    FormatDef {
        name: "cef",
        extensions: &["cef"],
        sniff: Some(|head| {
            let cef = Cef::default();
            linewise::all_sampled(head, |line, arena| {
                line.contains("CEF:") && cef.read(line, &Fields::NONE, arena).is_ok()
            })
        }),
        reader: Some(Part::new(|options: ReadCef| linewise::reader(Cef(options.reading), options.text))),
        writer: Some(Part::new(|options: WriteCef| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read cef",
                input: "CEF:0|Acme|Wall|2.1|17|Port scan|7|src=192.0.2.1 dpt=22 msg=seen twice",
                output: r#"{"cef_version":0,"device_vendor":"Acme","device_product":"Wall","device_version":"2.1","signature_id":"17","name":"Port scan","severity":"7","extension":{"src":"192.0.2.1","dpt":22,"msg":"seen twice"}}"#,
            },
            Example {
                pipeline: "write cef",
                input: r#"{"name":"Login","severity":3,"suser":"ann","msg":"a=b"}"#,
                output: r"CEF:0|weir|weir||event|Login|3|suser=ann msg=a\=b",
            },
        ],
    }
}

/// Reads the Common Event Format, bare or behind a syslog header.
///
/// An event has `cef_version`, `device_vendor`, `device_product`, `device_version`, `signature_id`, `name`,
/// `severity` and the record `extension`, then the record `syslog` if there was such a header. A value runs
/// up to the next ` key=`, and a key that repeats gets the list of its values. The schema is `cef.event`.
#[derive(Options)]
struct ReadCef {
    #[option(flatten)]
    reading: Reading,
    #[option(flatten)]
    text: Text,
}

#[derive(Clone, Default)]
struct Cef(Reading);

fn is_key_byte(byte: u8) -> bool {
    static ALLOWED: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0_u8);
        while byte < 0x80 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'[' | b']');
            byte += 1;
        }
        table
    };
    ALLOWED[usize::from(byte)]
}

/// Where each key of an extension starts, and where its `=` is.
#[inline(always)]
fn keys(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let bytes = text.as_bytes();
    scan::positions(text, b'=').filter_map(|equals| {
        let start =
            bytes[..equals].iter().rposition(|&byte| !is_key_byte(byte)).map_or(0, |before| before + 1);
        (start < equals && (start == 0 || bytes[start - 1] == b' ')).then_some((start, equals))
    })
}

impl Cef {
    /// `text` is empty or starts with a key.
    fn extension<'a>(&self, text: &'a str, arena: &'a Arena) -> Record<'a> {
        let is_escaped = memchr::memchr(b'\\', text.as_bytes()).is_some();
        let meaning = |after: &[u8]| escapes::literal(after, b"=\\").or_else(|| escapes::line_break(after));
        let (mut pairs, mut keys) = (Pairs::new((text.len() / 12).min(64), arena), keys(text));
        let mut next = keys.next();
        while let Some((start, equals)) = next {
            next = keys.next();
            let value = &text[equals + 1..next.map_or(text.len(), |(start, _)| start)];
            let value = value.strip_suffix(' ').unwrap_or(value);
            let value = if is_escaped { unescape(value, arena, meaning) } else { value };
            pairs.push(&text[start..equals], self.0.typing.value(value));
        }
        pairs.finish()
    }
}

impl LineFormat for Cef {
    const COUNTED: bool = true;

    fn schema(&self) -> &str {
        "cef.event"
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        // A syslog relay may have taken `CEF:` for its tag.
        let header = Header::at_version("", line).or_else(|| Header::find(line, "CEF"));
        let mut header = header.ok_or("there is no `CEF:0|` header")?;
        let [vendor, product, version, signature, name, severity] =
            header.cells(arena).ok_or("the CEF header has fewer than its seven fields")?;
        let text = header.rest.trim_ascii_start();
        if !text.is_empty() && !matches!(keys(text).next(), Some((0, _))) {
            return Err("the CEF extension does not begin with `key=`".into());
        }
        let extension = if needed.includes(&KEYS[7]) { self.extension(text, arena) } else { Record::EMPTY };
        let values = [
            Value::untyped(header.version),
            vendor,
            product,
            version,
            signature,
            name,
            severity,
            Value::Record(extension),
        ];
        Ok(header.finish(pairs::fixed(&KEYS, values, 1, arena), &self.0, needed))
    }
}

/// Writes the Common Event Format from the fields that the reader gives.
///
/// Every other field joins the extension: a nested one under its dotted name, and a list as a key that
/// repeats. Null is written as an empty value. `_` replaces what a key may not hold, and a space replaces a
/// line break in the header. A `syslog` record is written as an RFC 5424 header.
#[derive(Options)]
struct WriteCef {}

impl Writer for WriteCef {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, printed: &mut Printed, cx: &'a Context) {
        let mut leaves = Leaves::default();
        for event in events {
            let (out, unnamed) = (&mut printed.bytes, piped::default_name(event.schema));
            let [format, vendor, product, version, signature, name, severity, _] =
                piped::begin_line(event.record, &KEYS, &mut leaves, out, &cx.arena);
            let is_version = |text: &&str| weir_api::is_plain_number(text) && !text.starts_with('-');
            out.extend(b"CEF:");
            let cells = [
                format.filter(is_version).unwrap_or("0"),
                vendor.unwrap_or("weir"),
                product.unwrap_or("weir"),
                version.unwrap_or_default(),
                signature.unwrap_or(unnamed),
                name.unwrap_or(unnamed),
                severity.unwrap_or("Unknown"),
            ];
            piped::write_cells(&cells, out);
            for (index, (name, value)) in leaves.pairs().enumerate() {
                out.extend((index > 0).then_some(b' '));
                write_name(name, is_key_byte, out);
                out.push(b'=');
                escape(text_or_empty(value, &cx.arena), out, |byte| match byte {
                    b'=' => Some("\\="),
                    b'\\' => Some("\\\\"),
                    b'\n' => Some("\\n"),
                    b'\r' => Some("\\r"),
                    _ => None,
                });
            }
            // Readers take one space, or any padding, off the end.
            out.extend(matches!(out.last(), Some(b' ' | 0)).then_some(b' '));
            out.push(b'\n');
            printed.end_record();
        }
    }
}
