//! Zeek's tab-separated logs.

mod declared;
mod kind;
mod read;
mod write;

use weir_api::{Example, FormatDef, Part, Writer};

use crate::linewise;

const UNSET: &str = "-";
const EMPTY: &str = "(empty)";

pub fn definition() -> FormatDef {
    FormatDef {
        name: "zeek-tsv",
        sniff: Some(|head| head.starts_with(b"#separator ")),
        reader: Some(Part::new(|options: read::ReadZeek| {
            linewise::reader(read::Header::default(), options.text)
        })),
        writer: Some(Part::new(|options: write::WriteZeek| {
            Ok(Box::new(options.checked()?) as Box<dyn Writer>)
        })),
        examples: vec![
            Example {
                pipeline: "read zeek-tsv",
                input: "#fields\tts\tid.orig_h\tduration\tservice\n#types\ttime\taddr\tinterval\tset[string]\n\
                        1700000000.25\t192.0.2.1\t-\tssl,http",
                output: r#"{"ts":"2023-11-14T22:13:20.25Z","id":{"orig_h":"192.0.2.1"},"duration":null,"service":["ssl","http"]}"#,
            },
            Example {
                pipeline: "write zeek-tsv -d",
                input: r#"{"id":{"resp_p":53},"answers":["a,b","c"]}"#,
                output: "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tevents\n\
                         #fields\tid.resp_p\tanswers\n#types\tport\tvector[string]\n53\ta\\x2cb,c",
            },
        ],
        ..FormatDef::default()
    }
}
