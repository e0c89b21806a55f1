use std::fs::File;
use std::os::fd::AsFd;

use weir_api::{ConnectorDef, Diagnostic, Example, Fault, Inlet, Options, Part, Result, Source, SourceFacts};

use crate::file::content;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "stdin",
        schemes: &["-"],
        source: Some(Part::new(|options: Stdin| match options.follow && options.finite {
            true => Err(Diagnostic::error("give `--follow` or `--finite`, not both")),
            false => Ok(Box::new(options) as Box<dyn Source>),
        })),
        target: None,
        examples: vec![Example {
            pipeline: "from - read lines",
            input: "hello",
            output: r#"{"line":"hello"}"#,
        }],
        ..ConnectorDef::default()
    }
}

/// Reads standard input. `-` stands for it, and so does a pipeline with no source.
///
/// A pipe counts as finite until it only trickles, as `tail -f` does: less than 256 KiB in a second of
/// waiting. It is then live, and files and tables show each event as it comes.
#[derive(Options)]
struct Stdin {
    /// The input never ends: files are appended to, and operators that need the end are refused.
    follow: bool,
    /// The input is never live, however slow it is.
    finite: bool,
}

fn handle() -> std::io::Result<File> {
    std::io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl Source for Stdin {
    fn facts(&self) -> SourceFacts {
        let is_file = handle().and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file());
        SourceFacts { endless: self.follow, may_trickle: !is_file && !self.finite, replayable: is_file }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let file = handle().map_err(Diagnostic::from)?;
        inlet.expect(1, file.metadata().map_or(0, |metadata| metadata.len()));
        inlet.pour(None, content(file))
    }
}
