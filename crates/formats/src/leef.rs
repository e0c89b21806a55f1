//! QRadar's Log Event Extended Format.

use std::sync::LazyLock;

use weir_api::{
    Arena, Context, Event, Example, Fields, FormatDef, Key, Options, Part, Printed, Record, Setting, Value,
    Writer,
};

use crate::escapes::escape;
use crate::linewise::{self, LineFormat, Reason};
use crate::pairs::{self, Leaves, Pairs, text_or_empty, write_name};
use crate::piped::{self, Header, Reading};
use crate::scan;
use crate::text::Text;

static KEYS: LazyLock<[Key; 6]> = LazyLock::new(|| {
    ["leef_version", "vendor", "product_name", "product_version", "event_class_id", "attributes"]
        .map(Key::new)
});

/// The delimiters that the writer chooses from, each with its spelling in the header.
const DELIMITERS: [(u8, &str); 4] = [(b'\t', "x09"), (b'^', "^"), (b'~', "~"), (0x1f, "x1F")];

pub fn definition() -> FormatDef {
    FormatDef {
        name: "leef",
        extensions: &["leef"],
        sniff: Some(|head| {
            let leef = Leef::default();
            linewise::all_sampled(head, |line, arena| leef.read(line, &Fields::NONE, arena).is_ok())
        }),
        reader: Some(Part::new(|options: ReadLeef| linewise::reader(Leef(options.reading), options.text))),
        writer: Some(Part::new(|options: WriteLeef| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read leef",
                input: "LEEF:2.0|Acme|Wall|2.1|drop|^|src=192.0.2.1^dstPort=22",
                output: r#"{"leef_version":"2.0","vendor":"Acme","product_name":"Wall","product_version":"2.1","event_class_id":"drop","attributes":{"src":"192.0.2.1","dstPort":22}}"#,
            },
            Example {
                pipeline: "write leef",
                input: r#"{"event_class_id":"login","usrName":"ann","sev":3}"#,
                output: "LEEF:2.0|weir|weir||login|x09|usrName=ann\tsev=3",
            },
        ],
    }
}

/// Reads versions 1 and 2 of the Log Event Extended Format, bare or behind a syslog header.
///
/// An event has `leef_version`, `vendor`, `product_name`, `product_version`, `event_class_id` and the record
/// `attributes`, then the record `syslog` if there was such a header. Tabs part the attributes unless the
/// header declares another delimiter. LEEF has no escapes in values, so backslashes stay. A key that
/// repeats gets the list of its values. The schema is `leef.event`.
#[derive(Options)]
struct ReadLeef {
    #[option(flatten)]
    reading: Reading,
    #[option(flatten)]
    text: Text,
}

#[derive(Clone, Default)]
struct Leef(Reading);

/// The delimiter that a version 2 header declares, and the attributes after it.
fn declared(text: &str) -> Option<(char, &str)> {
    let (cell, rest) = text.strip_prefix("||").map(|rest| ("|", rest)).or_else(|| text.split_once('|'))?;
    let mut characters = cell.chars();
    let delimiter = match (characters.next(), characters.next()) {
        (only, None) => only.unwrap_or('\t'),
        _ if cell == "\\t" => '\t',
        _ => {
            let digits = cell.strip_prefix('0').unwrap_or(cell).strip_prefix(['x', 'X'])?;
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
        }
    };
    Some((delimiter, rest))
}

impl Leef {
    /// A stretch with no `=` belongs to the value before it.
    fn attributes<'a>(&self, text: &'a str, delimiter: char, arena: &'a Arena) -> Option<Record<'a>> {
        let mut pairs = Pairs::new((text.len() / 12).min(64), arena);
        let (mut open, mut start) = (None, 0);
        let mut close = |open: Option<(&'a str, usize, usize)>| {
            if let Some((name, start, end)) = open {
                pairs.push(name, self.0.typing.value(&text[start..end]));
            }
        };
        // No character has another's first byte inside it.
        let lead = delimiter.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let ends = scan::positions(text, lead).filter(|&at| lead < 0x80 || text[at..].starts_with(delimiter));
        for end in ends.chain([text.len()]) {
            let part = &text[start..end];
            match part.bytes().position(|byte| byte == b'=').filter(|&equals| equals > 0) {
                Some(equals) => close(open.replace((part[..equals].trim_ascii(), start + equals + 1, end))),
                None if part.trim_ascii().is_empty() => {}
                None => open.as_mut()?.2 = end,
            }
            start = end + delimiter.len_utf8();
        }
        close(open);
        Some(pairs.finish())
    }
}

impl LineFormat for Leef {
    const COUNTED: bool = true;

    fn schema(&self) -> &str {
        "leef.event"
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let mut header = Header::find(line, "LEEF").ok_or("there is no `LEEF:1.0|` or `LEEF:2.0|` header")?;
        let [vendor, product, version, id] =
            header.cells(arena).ok_or("the LEEF header has fewer than its five fields")?;
        let declared = (!header.version.starts_with('1')).then(|| declared(header.rest)).flatten();
        let (delimiter, text) = declared.unwrap_or(('\t', header.rest));
        let attributes =
            self.attributes(text, delimiter, arena).ok_or("the LEEF attributes do not begin with `key=`")?;
        let values = [Value::Text(header.version), vendor, product, version, id, Value::Record(attributes)];
        Ok(header.finish(pairs::fixed(&KEYS, values, 1, arena), &self.0, needed))
    }
}

/// Writes the Log Event Extended Format from the fields that the reader gives.
///
/// Every other field joins the attributes: a nested one under its dotted name, and a list as a key that
/// repeats. Null is written as an empty value, and `_` replaces what a key may not hold. An event with a tab
/// in a value is written as version 2 with a delimiter that none of its values holds. LEEF has no escapes,
/// so line breaks become the text `\n` and `\r`. A `syslog` record is written as an RFC 5424 header.
#[derive(Options)]
struct WriteLeef {}

impl Writer for WriteLeef {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, printed: &mut Printed, cx: &'a Context) {
        let (mut leaves, mut texts) = (Leaves::default(), Vec::new());
        for event in events {
            let out = &mut printed.bytes;
            let [format, vendor, product, version, id, _] =
                piped::begin_line(event.record, &KEYS, &mut leaves, out, &cx.arena);
            texts.clear();
            texts.extend(leaves.pairs().map(|(_, value)| text_or_empty(value, &cx.arena)));
            let is_free = |(byte, _): &(u8, &str)| !texts.iter().any(|text| text.as_bytes().contains(byte));
            let (delimiter, spelled) = DELIMITERS.into_iter().find(is_free).unwrap_or(DELIMITERS[0]);
            let is_old = format == Some("1.0") && delimiter == b'\t';
            out.extend(if is_old { b"LEEF:1.0|" } else { b"LEEF:2.0|" });
            let id = id.unwrap_or(piped::default_name(event.schema));
            let cells = [
                vendor.unwrap_or("weir"),
                product.unwrap_or("weir"),
                version.unwrap_or_default(),
                id,
                spelled,
            ];
            piped::write_cells(&cells[..cells.len() - usize::from(is_old)], out);
            for (index, ((name, _), text)) in leaves.pairs().zip(&texts).enumerate() {
                out.extend((index > 0).then_some(delimiter));
                write_name(name, |byte| byte >= b' ' && byte != b'=' && byte != delimiter, out);
                out.push(b'=');
                escape(text, out, |byte| match byte {
                    b'\n' => Some("\\n"),
                    b'\r' => Some("\\r"),
                    b'\t' if delimiter == b'\t' => Some("\\t"),
                    _ => None,
                });
            }
            // Readers take padding off the end.
            out.extend(out.ends_with(&[0]).then_some(delimiter));
            out.push(b'\n');
            printed.end_record();
        }
    }
}
