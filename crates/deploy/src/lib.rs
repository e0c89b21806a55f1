//! `weir deploy`, which writes what runs a stack elsewhere, and the runtime that Lambda then starts.

pub mod aws;
mod contents;
pub mod kubernetes;
pub mod lambda;
mod yaml;

use std::path::PathBuf;

use weir_api::Diagnostic;

/// What both kinds of deployment are told.
pub struct Order {
    /// Lower-case letters, digits and dashes.
    pub name: String,
    pub environment: Option<String>,
    /// Files and folders of the stack that go along, beside those that it is made of.
    pub extras: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Written {
    /// Each with its path and content. One that begins with `#!` is a program.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub warnings: Vec<Diagnostic>,
}

impl Order {
    fn check(&self) -> Result<(), Diagnostic> {
        let is_plain = |name: &str| {
            name.len() <= 40
                && name.starts_with(|first: char| first.is_ascii_lowercase())
                && !name.ends_with('-')
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let rule = "up to 40 lower-case letters, digits and dashes, with a letter first";
        match &self.environment {
            _ if !is_plain(&self.name) => {
                Err(Diagnostic::error(format!("`{}` cannot name a deployment", self.name))
                    .help(format!("give a `--name` of {rule}")))
            }
            Some(name) if !is_plain(name) => {
                Err(Diagnostic::error(format!("`{name}` cannot be part of a deployment's name"))
                    .help(format!("call the environment by {rule}")))
            }
            _ => Ok(()),
        }
    }
}
