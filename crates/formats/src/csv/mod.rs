//! Values with commas, tabs or spaces between them.

mod bulk;
mod decode;
mod dialect;
mod formula;
mod header;
mod read;
mod write;

use std::sync::Arc;

use weir_api::{Example, FormatDef, FromWord, Part, Reader, Writer};

use read::{CsvReader, ReadCsv};
use write::{CsvWriter, WriteCsv};

/// What sets `csv`, `tsv` and `ssv` apart.
#[derive(Clone, Copy)]
struct Family {
    /// The separators that a file may turn out to have, the usual one first.
    separators: &'static [u8],
    /// The cell that stands for null, if an empty one does not.
    null: Option<&'static str>,
}

const FAMILIES: [Family; 3] = [
    Family { separators: b",;\t|", null: None },
    Family { separators: b"\t,;|", null: None },
    Family { separators: b" ", null: Some("-") },
];

fn definition<const FAMILY: usize>(
    name: &'static str,
    extensions: &'static [&str],
    examples: &[Example],
) -> FormatDef {
    FormatDef {
        name,
        extensions,
        sniff: None,
        reader: Some(Part::new(|options: ReadCsv| {
            Ok(Arc::new(CsvReader::new(options, FAMILIES[FAMILY])) as Arc<dyn Reader>)
        })),
        writer: Some(Part::new(|options: WriteCsv| {
            Ok(Box::new(CsvWriter::new(options, FAMILIES[FAMILY])) as Box<dyn Writer>)
        })),
        examples: examples.to_vec(),
    }
}

pub fn commas() -> FormatDef {
    let examples = [
        Example {
            pipeline: "read csv",
            input: "Open ports\n\nhost;port;zip\ndb1;5432;00501",
            output: r#"{"host":"db1","port":5432,"zip":"00501"}"#,
        },
        Example {
            pipeline: "write csv",
            input: "{\"a\":1,\"b\":{\"c\":\"x, y\"}}\n{\"a\":-2,\"d\":\"=1+1\"}",
            output: "a,b.c,d\n1,\"x, y\",\n-2,,'=1+1",
        },
    ];
    definition::<0>("csv", &["csv"], &examples)
}

pub fn tabs() -> FormatDef {
    let example = Example {
        pipeline: "read tsv",
        input: "part\tsize\ndisk\t5\" wide",
        output: r#"{"part":"disk","size":"5\" wide"}"#,
    };
    definition::<1>("tsv", &["tsv", "tab"], &[example])
}

pub fn spaces() -> FormatDef {
    let example =
        Example { pipeline: "read ssv", input: "user port\n- 22", output: r#"{"user":null,"port":22}"# };
    definition::<2>("ssv", &["ssv"], &[example])
}

#[derive(Clone, Copy)]
struct Separator(u8);

impl FromWord for Separator {
    const PLACEHOLDER: &'static str = "CHARACTER";

    fn from_word(word: &str) -> Result<Self, String> {
        match word.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            &[byte] if !matches!(byte, 0 | b'"' | b'\r' | b'\n') => Ok(Self(byte)),
            _ => Err("one ASCII character other than a quote or a line break".into()),
        }
    }
}
