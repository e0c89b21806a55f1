//! The text of a test file. `docs/node.md` describes it.

use std::path::{Path, PathBuf};

use weir_api::time::{default_zone, parse_iso};
use weir_api::{Diagnostic, Excerpt, Secrets, Span, Time};

use crate::{Folder, Problem};

pub const FOLDER: &str = "tests";
const SECTIONS: [&str; 5] = ["pipeline", "now", "input", "output", "rejects"];

pub struct Case {
    /// Its file, line and title.
    pub heading: String,
    pub(super) pipeline: String,
    pub(super) now: Option<Time>,
    pub(super) input: Input,
    /// What names each sink, and the lines that it must get.
    pub(super) outputs: Vec<(String, String)>,
    pub(super) rejects: u64,
}

pub enum Input {
    Text(String),
    File(PathBuf),
}

/// Where the lines that follow belong.
#[derive(Clone, Copy)]
enum Section {
    None,
    Input,
    Output,
}

pub fn parse(text: &str, path: &Path, folder: &Folder) -> Result<Vec<Case>, Box<Problem>> {
    let (text, shown) = (text.trim_start_matches('\u{feff}'), folder.show(path));
    let (mut cases, mut section, mut start) = (Vec::<Case>::new(), Section::None, 0);
    for (number, whole) in (1..).zip(text.split_inclusive('\n')) {
        let line = whole.trim_end_matches(['\r', '\n']);
        let next = match line.strip_prefix("=== ") {
            Some(title) => {
                cases.push(Case::new(format!("{shown}:{number} {title}"), path));
                Ok(Section::None)
            }
            None if matches!(section, Section::None)
                && (line.trim().is_empty() || line.starts_with("//")) =>
            {
                Ok(section)
            }
            None => match cases.last_mut() {
                Some(case) => case.add(line, section),
                None => Err(Diagnostic::error("this is outside any case").help("begin one with `=== TITLE`")),
            },
        };
        section = next.map_err(|error| {
            let file = Excerpt { path: Some(&shown), text, start: 0 };
            Problem::new(&error.at(Span::new(start, start + line.len())), &[file], &Secrets::default())
        })?;
        start += whole.len();
    }
    for case in &mut cases {
        if let Input::Text(input) = &mut case.input {
            // Empty lines at the end only set the sections apart.
            input.truncate(
                input.trim_end_matches('\n').len() + usize::from(input.contains(|letter| letter != '\n')),
            );
        }
    }
    Ok(cases)
}

impl Case {
    fn new(heading: String, file: &Path) -> Self {
        let pipeline = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            heading,
            pipeline,
            now: None,
            input: Input::Text(String::new()),
            outputs: Vec::new(),
            rejects: 0,
        }
    }

    fn add(&mut self, line: &str, section: Section) -> Result<Section, Diagnostic> {
        if let Some(header) = line.strip_prefix("--- ").map(str::trim) {
            let (name, argument) = header.split_once(' ').unwrap_or((header, ""));
            return self.begin(name, argument.trim());
        }
        match (section, &mut self.input, self.outputs.last_mut()) {
            (Section::Input, Input::Text(lines), _) | (Section::Output, _, Some((_, lines))) => {
                lines.extend([line, "\n"]);
                Ok(section)
            }
            _ => Err(Diagnostic::error("this is outside any section")
                .help("put `--- input` or `--- output` before it")),
        }
    }

    fn begin(&mut self, name: &str, argument: &str) -> Result<Section, Diagnostic> {
        let expected = |example: &str| {
            Diagnostic::error(format!("`--- {name}` needs a value"))
                .help(format!("write it as `--- {name} {example}`"))
        };
        match name {
            "input" if !matches!(&self.input, Input::Text(lines) if lines.is_empty()) => {
                return Err(Diagnostic::error("this case already has its input")
                    .help("begin another with `=== TITLE`"));
            }
            "input" if argument.is_empty() => return Ok(Section::Input),
            "input" => self.input = Input::File(Path::new(FOLDER).join(argument)),
            "output" => {
                self.outputs.push((argument.to_owned(), String::new()));
                return Ok(Section::Output);
            }
            "pipeline" if argument.is_empty() => return Err(expected("NAME")),
            "pipeline" => self.pipeline = argument.to_owned(),
            "now" => {
                self.now = Some(
                    parse_iso(argument, default_zone()).ok_or_else(|| expected("2026-01-31T12:00:00Z"))?,
                );
            }
            "rejects" => self.rejects = argument.parse().map_err(|_| expected("1"))?,
            _ => {
                let error = Diagnostic::error(format!("there is no section named `{name}`"));
                return Err(error
                    .help(format!("choose from {}", SECTIONS.join(", ")))
                    .suggest(name, SECTIONS));
            }
        }
        Ok(Section::None)
    }
}
