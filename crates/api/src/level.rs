//! How much an entry of a log matters.

use serde::Serialize;

use crate::FromWord;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Info,
    Debug,
}

impl Level {
    /// As a line of a log has it.
    pub fn label(self) -> &'static str {
        ["ERROR", "WARN", "INFO", "DEBUG"][self as usize]
    }
}

impl FromWord for Level {
    const PLACEHOLDER: &'static str = "LEVEL";

    fn from_word(word: &str) -> Result<Self, String> {
        match &*word.to_ascii_lowercase() {
            "error" => Ok(Self::Error),
            "warn" | "warning" => Ok(Self::Warning),
            "info" => Ok(Self::Info),
            "debug" => Ok(Self::Debug),
            _ => Err("`error`, `warning`, `info` or `debug`".into()),
        }
    }
}
