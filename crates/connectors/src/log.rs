use std::io::{self, Write};
use std::sync::Arc;

use weir_api::{
    ConnectorDef, Destination, Fault, Level, Mode, Options, Output, Part, Rotation, Saver, Supervisor,
    Target, Template,
};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "log",
        target: Some(Part::new(|options: Log| {
            let (saver, name) = (Box::new(options), Template::fixed("the log"));
            Ok(Target::Objects(Destination { saver, name, rotation: Rotation::default() }))
        })),
        remote_examples: &[r#"subscribe alerts | where state == "critical" | to log --level error"#],
        ..ConnectorDef::default()
    }
}

/// Writes each event as an entry of the node's log, or outside a node to standard error.
#[derive(Options)]
struct Log {
    /// `error`, `warning`, `info` or `debug`. A node leaves out what is below its `--log-level`.
    #[option(default = "info")]
    level: Level,
}

impl Saver for Log {
    fn open(&self, _: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(Entries { level: self.level, run: mode.run.clone(), unfinished: Vec::new() }))
    }
}

struct Entries {
    level: Level,
    run: Arc<dyn Supervisor>,
    unfinished: Vec<u8>,
}

impl Write for Entries {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend_from_slice(part);
            if let Some(line) = self.unfinished.strip_suffix(b"\n") {
                self.run.log(self.level, &String::from_utf8_lossy(line));
                self.unfinished.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Entries {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        if self.unfinished.is_empty() { Ok(()) } else { self.write_all(b"\n") }
    }
}
