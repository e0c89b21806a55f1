//! A pipeline is compiled as one text: the stack's variables, its shared operators, and then its own file.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use weir_api::{Diagnostic, Excerpt, Secrets, Span};

use super::folder::CONFIG;
use super::{Config, Files, Folder, program_text};
use crate::Problem;

/// Text that is joined from files.
#[derive(Clone, Default)]
pub struct Program {
    pub text: String,
    /// The variables come before these. Their text is not the user's, so it is never shown.
    files: Vec<(String, Range<usize>)>,
}

/// What comes before every pipeline.
#[derive(Default)]
pub struct Prelude {
    secrets: Vec<(String, String)>,
    /// The setting, on which every pipeline depends.
    topics: String,
    program: Program,
    declarations: Vec<(String, Span)>,
}

impl Program {
    fn add(&mut self, path: String, text: &str) {
        self.text.push('\n');
        let start = self.text.len();
        self.text.push_str(program_text(text));
        self.files.push((path, start..self.text.len()));
    }

    /// The path and extent of the last file.
    pub fn own(&self) -> (&str, Range<usize>) {
        self.files.last().map_or((CONFIG, 0..0), |(path, extent)| (path, extent.clone()))
    }

    /// The last file, with a `_` for each of these sinks that is one `to` in it.
    pub fn own_text_without(&self, sinks: impl Iterator<Item = Span>) -> String {
        let own = self.own().1;
        let mut text = self.text[own.clone()].to_owned();
        let is_plain =
            |span: &Range<usize>| span.start >= own.start && self.text[span.clone()].starts_with("to ");
        let spans: BTreeMap<_, _> =
            sinks.map(|span| span.range()).filter(is_plain).map(|span| (span.start, span.end)).collect();
        for (start, end) in spans.into_iter().rev() {
            text.replace_range(start - own.start..end - own.start, "_");
        }
        text
    }

    pub fn problem(&self, diagnostic: &Diagnostic, secrets: &Secrets) -> Problem {
        let blanked = secrets.blank(&self.text);
        let files = self.files.iter().map(|(path, extent)| Excerpt {
            path: Some(path),
            text: &blanked[extent.clone()],
            start: extent.start,
        });
        Problem::new(diagnostic, &files.collect::<Vec<_>>(), secrets)
    }

    /// Like [`problem`](Self::problem), but one that points into no file still names the one at fault.
    pub fn mistake(&self, error: Diagnostic, secrets: &Secrets) -> Box<Problem> {
        let ((path, own), span) = (self.own(), error.span().unwrap_or_default().range());
        let first = self.files.first().map_or(usize::MAX, |(_, extent)| extent.start);
        Box::new(match span {
            // The parser points behind its last token, which an empty file does not have.
            _ if span.is_empty() && span.start < own.start => Problem::new(&error.about(path), &[], secrets),
            _ if span.start < first => self.problem(&error.about(CONFIG), secrets),
            _ if span.start < own.start => self.problem(&error.about(&format!("for {path}")), secrets),
            _ => self.problem(&error, secrets),
        })
    }
}

impl Prelude {
    pub fn new(config: &Config, files: &Files, folder: &Folder) -> Result<Self, Box<Problem>> {
        // Each file is checked as it is added, so that a block left open is blamed on the right one.
        let check = |program: &Program| {
            let secrets = Secrets::default();
            weir_api::declarations(&program.text, &folder.registry, &secrets)
                .map_err(|error| program.mistake(error, &secrets))
        };
        let mut program = Program { text: config.declarations(), files: Vec::new() };
        let mut declarations = check(&program)?;
        for (path, text) in &files.operators {
            program.add(folder.show(path), text);
            declarations = check(&program)?;
        }
        Ok(Self {
            program,
            declarations,
            topics: config.topics.clone().unwrap_or_default(),
            secrets: files.secrets.clone(),
        })
    }

    pub fn before(&self, path: String, text: &str) -> Program {
        let mut program = self.program.clone();
        program.add(path, text);
        program
    }

    /// The text with the declarations that it may use. It goes by words, so it errs towards too many.
    pub fn essence(&self, text: &str) -> String {
        let text = &format!("{text}{}", self.topics);
        let words = |text| str::split(text, |letter: char| !letter.is_alphanumeric() && letter != '_');
        let (mut mentioned, mut essence) = (words(text).collect::<HashSet<_>>(), text.to_owned());
        for _ in 0..2 {
            // An operator may use a constant that is declared after it, which takes the second round.
            for (name, span) in self.declarations.iter().rev() {
                if mentioned.contains(name.trim_start_matches('@')) {
                    mentioned.extend(words(&self.program.text[span.range()]));
                }
            }
        }
        let used =
            self.declarations.iter().filter(|(name, _)| mentioned.contains(name.trim_start_matches('@')));
        essence.extend(used.flat_map(|(_, span)| ["\n", &self.program.text[span.range()]]));
        let secrets = self.secrets.iter().filter(|(name, _)| mentioned.contains(&**name));
        essence.extend(secrets.flat_map(|(_, value)| ["\n", value]));
        essence
    }
}
