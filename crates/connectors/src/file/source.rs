//! Reading files.

use std::fs::File;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use weir_api::{Content, Diagnostic, Fault, FromWord, Inlet, Options, Result, Source, SourceFacts};

use super::plain_path;

/// Reads files, one after another. A path alone stands for it.
///
/// A folder is read with all that is in it, and a pattern (`*`, `?`, `[a-z]`, and `**` for any depth)
/// with all that it matches, in the order of their names. Both pass over names that begin with a dot.
/// Finding no file is an error.
#[derive(Options)]
pub struct ReadFiles {
    /// Files, folders or patterns.
    #[option(positional)]
    paths: Vec<Location>,
}

struct Location(String);

impl FromWord for Location {
    const PLACEHOLDER: &'static str = "PATH";

    fn from_word(word: &str) -> Result<Self, String> {
        if word.is_empty() { Err("a path".into()) } else { Ok(Self(plain_path(word))) }
    }
}

impl ReadFiles {
    pub fn build(self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self))
    }
}

impl Source for ReadFiles {
    fn facts(&self) -> SourceFacts {
        let is_pipe = |Location(path): &Location| {
            std::fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
        };
        let has_pipe = self.paths.iter().any(is_pipe);
        SourceFacts { endless: false, may_trickle: has_pipe, replayable: !has_pipe }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let files = self.paths.iter().map(|Location(path)| list(path)).collect::<Result<Vec<_>>>()?.concat();
        inlet.expect(
            files.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum(),
        );
        for path in files {
            let file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
            inlet.pour(Some(&path.to_string_lossy()), content(file))?;
        }
        Ok(())
    }
}

/// Files such as those in `/proc` have content but no size, so only one with a size is read in parts.
pub fn content(file: File) -> Content {
    if file.metadata().is_ok_and(|metadata| {
        metadata.is_file() && metadata.len() > 0 && std::os::unix::fs::MetadataExt::blocks(&metadata) > 0
    }) {
        return Content::File(file);
    }
    // A larger pipe means fewer switches between writer and reader. Anything else refuses, which is fine.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    Content::Stream(Box::new(file))
}

fn unreadable(path: &Path, error: &dyn std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {error}", path.display()))
}

fn list(location: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(location);
    let is_pattern = location.contains(['*', '?', '[']) && !path.exists();
    let mut files = Vec::new();
    for root in if is_pattern { matches(location)? } else { vec![path.to_owned()] } {
        if !root.metadata().map_err(|error| missing(&root, &error))?.is_dir() {
            files.push(root);
            continue;
        }
        let entries = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        }) {
            let entry = entry.map_err(|error| match error.path().zip(error.io_error()) {
                Some((path, cause)) => unreadable(path, cause),
                None => unreadable(&root, &error),
            })?;
            files.extend(entry.file_type().is_file().then(|| entry.into_path()));
        }
    }
    // `**` matches both a folder and what is in it.
    files.sort();
    files.dedup();
    match (files.is_empty(), is_pattern) {
        (false, _) => Ok(files),
        (true, true) => Err(Diagnostic::error(format!("no file matches {location}"))
            .help("`*` stays within a folder; `**/*` goes to any depth")),
        (true, false) => Err(Diagnostic::error(format!("there is no file in {location}"))),
    }
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.to_owned() };
    let found = glob::glob_with(&whole, options)
        .map_err(|error| Diagnostic::error(format!("{pattern} is not a valid pattern: {}", error.msg)))?;
    found.map(|path| path.map_err(|error| unreadable(error.path(), error.error()))).collect()
}

fn missing(path: &Path, error: &std::io::Error) -> Diagnostic {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let entries = std::fs::read_dir(folder.unwrap_or(Path::new("."))).into_iter().flatten().flatten();
    let names: Vec<_> =
        entries.take(10_000).map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    unreadable(path, error)
        .help("check the path, and put it in quotes if it has spaces; `weir help connectors` lists the other sources")
        .suggest(&name, names.iter().map(String::as_str))
}
