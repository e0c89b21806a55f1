//! XML. `frame` finds the elements that are events, and `tree` reads each with the library parser.

mod frame;
mod tree;

use weir_api::{Context, Events, Example, FormatDef, Options, Part};

use crate::documents::{self, DocumentFormat, Front};
use crate::linewise::Reason;
use crate::pairs::Typing;
use crate::text::Text;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "xml",
        extensions: &["xml"],
        sniff: Some(|head| {
            let starts: [&[u8]; 3] = [b"<?xml ", b"<Events>", b"<Event xmlns="];
            starts.iter().any(|start| head.trim_ascii_start().starts_with(start))
        }),
        reader: Some(Part::new(|options: ReadXml| documents::reader(options.clone(), options.text))),
        examples: vec![
            Example {
                pipeline: "read xml --element host",
                input: r#"<scan><host name="db1"><port>22</port><port state="open">443</port></host></scan>"#,
                output: r#"{"name":"db1","port":[22,{"state":"open","text":443}]}"#,
            },
            Example {
                pipeline: "read xml",
                input: r#"<Event><System><EventID>4624</EventID></System><EventData><Data Name="TargetUserName">ann</Data></EventData></Event>"#,
                output: r#"{"System":{"EventID":4624},"EventData":{"TargetUserName":"ann"}}"#,
            },
        ],
        ..FormatDef::default()
    }
}

/// Reads XML, as one event for each outermost element, or for each child of an outermost `Events`.
///
/// Attributes and child elements become fields, and a name that repeats gets the list of its values. An
/// element with only text is that text, and an empty one is null; beside other fields, text is under `text`.
/// Comments and namespace declarations are left out. The schema is `xml.` and the element's name.
///
/// A Windows event has the schema `windows.event`. Each `<Data Name="X">` becomes the field `X`, `EventID` is
/// always the number, with any `Qualifiers` beside it, and `timestamp` is the time it was created.
///
/// Entities are never fetched or defined: an element that uses any but XML's own is rejected, as is one
/// that is not well formed or is nested deeper than 100 levels.
#[derive(Clone, Options)]
struct ReadXml {
    /// Reads each element of this name, at any depth of a file of any size, and ignores what is around them.
    element: Option<String>,
    #[option(flatten)]
    typing: Typing,
    #[option(flatten)]
    text: Text,
}

impl DocumentFormat for ReadXml {
    const HINT: &'static str = "name the element that repeats with `read xml --element NAME`";

    fn front(&self, input: &[u8], ended: bool) -> Option<Front> {
        frame::front(input, self.element.as_deref().map(str::as_bytes), ended)
    }

    fn complaint(&self) -> Option<String> {
        let name = self.element.as_ref()?;
        Some(format!(
            "the XML has no element named `{name}`; case counts, and so does a prefix such as `ns:`"
        ))
    }

    fn read<'a>(&self, document: &'a str, out: &mut Events<'a>, cx: &'a Context) -> Result<(), Reason> {
        tree::read(document, self.typing, &cx.arena).map(|event| out.push(event))
    }
}
