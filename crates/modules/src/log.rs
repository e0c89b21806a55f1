//! Where the lines that modules print go.

use std::io::Write;
use std::sync::OnceLock;

type Log = Box<dyn Fn(&str) + Send + Sync>;

static LOG: OnceLock<Log> = OnceLock::new();

/// Takes the place of standard error. The lines hold no secret.
pub fn set_log(log: impl Fn(&str) + Send + Sync + 'static) {
    _ = LOG.set(Box::new(log));
}

pub fn write(line: &str) {
    match LOG.get() {
        Some(log) => log(line),
        // A module may print what an event supplies, which must not steer the terminal.
        None => _ = writeln!(std::io::stderr(), "{}", line.replace(char::is_control, " ")),
    }
}
