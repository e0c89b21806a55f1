//! The files that a path, folder or pattern stands for.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use weir_api::{Diagnostic, Result};

pub fn unreadable(path: &Path, error: &dyn std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {error}", path.display()))
}

pub fn list(location: &str) -> Result<Vec<PathBuf>> {
    let files = find(location, Err)?;
    match (files.is_empty(), is_pattern(location)) {
        (false, _) => Ok(files),
        (true, true) => Err(Diagnostic::error(format!("no file matches {location}"))
            .help("`*` stays within a folder; `**/*` goes to any depth")),
        (true, false) => Err(Diagnostic::error(format!("there is no file in {location}"))),
    }
}

fn is_pattern(location: &str) -> bool {
    location.contains(['*', '?', '[']) && !Path::new(location).exists()
}

/// `failed` decides what becomes of a path that is missing or cannot be read.
pub fn find(location: &str, mut failed: impl FnMut(Missed) -> Result<(), Missed>) -> Result<Vec<PathBuf>> {
    let mut check = |path: &Path, cause: std::io::Error| {
        failed((path.to_owned(), cause)).map_err(|(path, cause)| missing(&path, &cause))
    };
    let (mut roots, mut files) = (Vec::new(), Vec::new());
    if is_pattern(location) {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let whole = if location.ends_with("**") { format!("{location}/*") } else { location.to_owned() };
        let found = glob::glob_with(&whole, options).map_err(|error| {
            Diagnostic::error(format!("{location} is not a valid pattern: {}", error.msg))
        })?;
        for path in found {
            match path {
                Ok(path) => roots.push(path),
                Err(error) => check(error.path(), error.error().kind().into())?,
            }
        }
    } else {
        roots.push(location.into());
    }
    for root in roots {
        match root.metadata() {
            Err(error) => check(&root, error)?,
            Ok(found) if !found.is_dir() => files.push(root),
            Ok(_) => {
                let is_shown = |entry: &walkdir::DirEntry| {
                    entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
                };
                for entry in WalkDir::new(&root).follow_links(true).into_iter().filter_entry(is_shown) {
                    match entry {
                        Ok(entry) => files.extend(entry.file_type().is_file().then(|| entry.into_path())),
                        Err(error) => {
                            let (path, said) = (error.path().unwrap_or(&root).to_owned(), error.to_string());
                            check(
                                &path,
                                error.into_io_error().unwrap_or_else(|| std::io::Error::other(said)),
                            )?;
                        }
                    }
                }
            }
        }
    }
    // `**` matches both a folder and what is in it.
    files.sort();
    files.dedup();
    Ok(files)
}

pub type Missed = (PathBuf, std::io::Error);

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
