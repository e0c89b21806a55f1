use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use weir_api::{
    ConnectorDef, Destination, Diagnostic, Example, Fault, Mode, Options, Output, Part, Rotation, Saver,
    Target, Template,
};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "stdout",
        schemes: &["-"],
        source: None,
        target: Some(Part::new(|options: Stdout| {
            Ok(Target::Objects(Destination {
                saver: Box::new(options),
                name: Template::fixed("standard output"),
                rotation: Rotation::default(),
            }))
        })),
        examples: vec![Example {
            pipeline: "to - write lines",
            input: r#"{"line":"hello"}"#,
            output: "hello",
        }],
        ..ConnectorDef::default()
    }
}

/// Writes to standard output. `-` stands for it, and so does a pipeline with no sink.
///
/// It is no failure if the reader goes away, as `head` does; other sinks still finish.
#[derive(Options)]
struct Stdout {}

impl Saver for Stdout {
    fn open(&self, _: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        if mode.rotates {
            let error = Diagnostic::error("this format cannot be written as one endless stream");
            return Err(error.help("write it to a file, which is then begun anew at intervals").into());
        }
        let handle = io::stdout().as_fd().try_clone_to_owned().map_err(Diagnostic::from)?;
        Ok(Box::new(Unbuffered(handle.into())))
    }

    fn is_terminal(&self) -> bool {
        io::stdout().is_terminal()
    }
}

/// The engine writes whole batches, which the standard library's line buffer would only slow down.
struct Unbuffered(File);

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Holding the lock keeps two sinks from mixing their records.
        let _lock = io::stdout().lock();
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Unbuffered {
    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
