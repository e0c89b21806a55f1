//! The text of a test file. `docs/node.md` describes it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_api::time::{default_zone, parse_iso};
use weir_api::{Diagnostic, Excerpt, FromWord, Secrets, Span, Time};

use crate::{Folder, Problem};

pub const FOLDER: &str = "tests";
const SECTIONS: [&str; 8] = ["pipeline", "now", "wait", "input", "output", "rejects", "settings", "file"];

pub struct Case {
    /// Its file, line and title.
    pub heading: String,
    pub(super) pipeline: String,
    /// Where the clock begins.
    pub(super) now: Option<Time>,
    pub(super) steps: Vec<Step>,
    /// What names each sink, and the lines that it must get.
    pub(super) outputs: Vec<(String, String)>,
    pub(super) rejects: u64,
    /// For a module: what follows its name in the pipeline.
    pub(super) settings: String,
    /// For a module that is a sink: each file that it must write, and the lines of that.
    pub(super) files: Vec<(String, String)>,
    /// The test's file.
    pub(super) path: PathBuf,
}

pub enum Step {
    Text(String),
    File(PathBuf),
    /// The clock runs on to this time.
    Until(Time),
}

/// Where the lines that follow belong.
#[derive(Clone, Copy)]
enum Section {
    None,
    Input,
    Output,
    File,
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
    for step in cases.iter_mut().flat_map(|case| &mut case.steps) {
        if let Step::Text(input) = step {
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
            steps: Vec::new(),
            outputs: Vec::new(),
            rejects: 0,
            settings: String::new(),
            files: Vec::new(),
            path: file.to_owned(),
        }
    }

    fn add(&mut self, line: &str, section: Section) -> Result<Section, Diagnostic> {
        if let Some(header) = line.strip_prefix("--- ").map(str::trim) {
            let (name, argument) = header.split_once(' ').unwrap_or((header, ""));
            return self.begin(name, argument.trim());
        }
        let expected = if matches!(section, Section::File) { &mut self.files } else { &mut self.outputs };
        match (section, self.steps.last_mut(), expected.last_mut()) {
            (Section::Input, Some(Step::Text(lines)), _)
            | (Section::Output | Section::File, _, Some((_, lines))) => {
                lines.extend([line, "\n"]);
                Ok(section)
            }
            _ => Err(Diagnostic::error("this is outside any section")
                .help("put `--- input` or `--- output` before it")),
        }
    }

    /// After the steps so far.
    fn clock(&self) -> Option<Time> {
        let time = |step: &Step| if let Step::Until(time) = step { Some(*time) } else { None };
        self.steps.iter().rev().find_map(time).or(self.now)
    }

    fn begin(&mut self, name: &str, argument: &str) -> Result<Section, Diagnostic> {
        let expected = |example: &str| {
            Diagnostic::error(format!("`--- {name}` needs a value"))
                .help(format!("write it as `--- {name} {example}`"))
        };
        match name {
            "input" if argument.is_empty() => {
                self.steps.push(Step::Text(String::new()));
                return Ok(Section::Input);
            }
            "input" => self.steps.push(Step::File(std::path::absolute(self.path.with_file_name(argument))?)),
            "output" => {
                self.outputs.push((argument.to_owned(), String::new()));
                return Ok(Section::Output);
            }
            "file" if argument.is_empty() => return Err(expected("PATH")),
            "file" => {
                self.files.push((argument.to_owned(), String::new()));
                return Ok(Section::File);
            }
            "settings" => self.settings = argument.to_owned(),
            "pipeline" if argument.is_empty() => return Err(expected("NAME")),
            "pipeline" => self.pipeline = argument.to_owned(),
            "now" => {
                let time =
                    parse_iso(argument, default_zone()).ok_or_else(|| expected("2026-01-31T12:00:00Z"))?;
                match self.clock() {
                    None => self.now = Some(time),
                    Some(clock) if time >= clock => self.steps.push(Step::Until(time)),
                    Some(clock) => {
                        return Err(Diagnostic::error(format!(
                            "the clock is at {clock}, and cannot go back"
                        ))
                        .help("begin another case with `=== TITLE`"));
                    }
                }
            }
            "wait" => {
                let pause = Duration::from_word(argument).map_err(|_| expected("5min"))?;
                let clock = self.clock().ok_or_else(|| {
                    Diagnostic::error("the clock has not been set").help("put `--- now TIME` before this")
                })?;
                self.steps.push(Step::Until(clock.checked_add(pause).map_err(|_| expected("5min"))?));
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
