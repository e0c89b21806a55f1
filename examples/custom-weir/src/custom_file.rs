//! A sink. The engine prints the events, fills the batches, and tries again after a fault.

use std::fs::File;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use weir_api::metrics::{Measure, Meter};
use weir_api::{
    ConnectorDef, Diagnostic, Fault, Limits, Message, Options, Part, Refusal, Result, Sink, Target,
};

pub fn definition() -> ConnectorDef {
    let target = Part::new(|sink: CustomFile| Ok(Target::Messages(Box::new(sink))));
    ConnectorDef { name: "custom-file", target: Some(target), ..ConnectorDef::default() }
}

/// Adds events to a file, as lines of JSON.
#[derive(Options)]
struct CustomFile {
    /// The file, which is made if it is not there.
    #[option(positional)]
    path: String,
    #[option(skip)]
    file: OnceLock<File>,
}

impl CustomFile {
    fn append(&self, messages: &[Message]) -> io::Result<()> {
        let mut file = self.file.get().expect("a sink is opened first");
        file.write_all(
            &messages.iter().flat_map(|message| [message.body, b"\n"]).collect::<Vec<_>>().concat(),
        )?;
        // The events count as delivered once `send` returns.
        file.sync_data()
    }
}

impl Sink for CustomFile {
    fn limits(&self) -> Limits {
        Limits { messages: 500, bytes: 1 << 20, age: Duration::from_millis(200), largest: usize::MAX }
    }

    fn open(&self, _media_type: &'static str) -> Result<()> {
        let opened = File::options().create(true).append(true).open(&self.path);
        _ = self.file.set(opened.map_err(|error| Diagnostic::from(error).about(&self.path))?);
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        self.append(messages).map_err(|error| Fault::retry(error.to_string()))?;
        let (name, value) = ("written".into(), messages.len() as f64);
        let written = Measure { kind: Meter::Counter, name, labels: Default::default(), value, count: 0 };
        written.record("custom-file").map_err(Diagnostic::error)?;
        Ok(Vec::new())
    }
}
