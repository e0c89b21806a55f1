//! The node's log. It is on standard error, unless a translated configuration puts it elsewhere.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use weir_api::{Level, Result, Time};
use weir_convert::{Book, Place};

use crate::Problem;
use crate::stack::failed;

#[derive(Clone, Copy)]
pub struct Log {
    /// The least important level that is written.
    level: Level,
    /// JSON lines rather than text.
    is_json: bool,
    books: &'static [Book],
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
    pub fn new(level: Level, is_json: bool, books: Vec<Book>) -> Result<Self> {
        for book in &books {
            let Place::File(path) = &book.place else { continue };
            let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| append_to(path));
            made.map_err(|error| failed("write", path, error).about(&format!("`{}`", book.setting)))?;
        }
        Ok(Self { level, is_json, books: books.leak() })
    }

    fn book(self, pipeline: Option<&str>) -> Option<&'static Book> {
        self.books.iter().find(|book| pipeline.unwrap_or_default().starts_with(book.pipelines))
    }

    /// Whether every failure of the pipeline gets an entry, as an error.
    pub(crate) fn is_strict(self, pipeline: &str) -> bool {
        self.book(Some(pipeline)).is_some_and(|book| book.is_strict)
    }

    /// The message must hold no secret.
    pub fn say(self, level: Level, pipeline: Option<&str>, message: &str) {
        self.write(&Entry { time: now(), level, pipeline, message, place: None, help: None });
    }

    pub fn report(self, level: Level, pipeline: Option<&str>, problem: &Problem) {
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
        let line = (line + "\n").into_bytes();
        let written = match self.book(entry.pipeline).map(|book| &book.place) {
            Some(Place::File(path)) => append_to(path).and_then(|mut file| file.write_all(&line)).is_ok(),
            Some(Place::Stdout) => io::stdout().write_all(&line).is_ok(),
            Some(Place::Stderr) | None => false,
        };
        if !written {
            // There is nowhere left to report that standard error is closed.
            _ = io::stderr().write_all(&line);
        }
    }
}

/// A file is opened for each entry, so it can be rotated at any time.
fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

fn now() -> String {
    format!("{:.3}", Time::now())
}

impl Entry<'_> {
    fn as_text(&self) -> String {
        let level = self.level.label();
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
