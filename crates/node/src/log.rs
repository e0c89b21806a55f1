//! The node's log, on standard error.

use std::io::Write;

use serde::Serialize;
use weir_api::Time;

use crate::Problem;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Info,
    Debug,
}

#[derive(Clone, Copy)]
pub struct Log {
    /// The least important level that is written.
    pub level: Level,
    /// JSON lines rather than text.
    pub is_json: bool,
}

#[derive(Serialize)]
struct Entry<'e> {
    time: String,
    level: Level,
    #[serde(skip_serializing_if = "Option::is_none")]
    pipeline: Option<&'e str>,
    message: &'e str,
    #[serde(flatten)]
    place: Option<&'e crate::problem::Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<&'e str>,
}

impl Log {
    /// The message must hold no secret.
    pub(crate) fn say(self, level: Level, pipeline: Option<&str>, message: &str) {
        self.write(&Entry { time: now(), level, pipeline, message, place: None, help: None });
    }

    pub(crate) fn report(self, level: Level, pipeline: Option<&str>, problem: &Problem) {
        let Problem { message, help, place, .. } = problem;
        self.write(&Entry {
            time: now(),
            level,
            pipeline,
            message,
            place: place.as_ref(),
            help: help.as_deref(),
        });
    }

    fn write(self, entry: &Entry) {
        if entry.level > self.level {
            return;
        }
        let line = if self.is_json { serde_json::json!(entry).to_string() } else { entry.as_text() };
        // There is nowhere left to report that standard error is closed.
        _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }
}

fn now() -> String {
    format!("{:.3}", Time::now())
}

impl Entry<'_> {
    fn as_text(&self) -> String {
        let level = ["ERROR", "WARN", "INFO", "DEBUG"][self.level as usize];
        let parts = [
            Some(format!("{} {level:5} ", self.time)),
            self.pipeline.map(|name| format!("{name}: ")),
            Some(self.message.to_owned()),
            self.place.map(|place| format!(" ({}:{}:{})", place.file, place.line, place.column)),
            self.help.map(|help| format!("; {help}")),
        ];
        // Messages quote events, which must not begin a line of their own or steer the terminal.
        parts.into_iter().flatten().collect::<String>().replace(char::is_control, " ")
    }
}
