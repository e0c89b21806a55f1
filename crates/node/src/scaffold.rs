//! A new stack that runs as it is.

use std::fs;
use std::path::Path;

use weir_api::{Diagnostic, Result};

use crate::stack::failed;

macro_rules! template {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../template/", $path)))),*] };
}

const FILES: [(&str, &str); 6] = template![
    "weir.yaml",
    "input/logins.json",
    "operators/logins.weir",
    "pipelines/alerts.weir",
    "pipelines/ingest.weir",
    "tests/alerts.test"
];
const IGNORED: (&str, &str) = (".gitignore", "/.weir/\n/output/\n");

pub fn scaffold(folder: &Path) -> Result<()> {
    create(folder, FILES.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())))
}

/// Makes a stack of these files.
pub fn create(folder: &Path, files: impl Iterator<Item = (String, String)>) -> Result<()> {
    fill(folder, files.chain([(IGNORED.0.into(), IGNORED.1.into())]))
}

/// It overwrites nothing: the folder must be new, or hold only hidden files.
pub fn fill(folder: &Path, files: impl Iterator<Item = (String, String)>) -> Result<()> {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    if entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        return Err(Diagnostic::error(format!("{} is not empty", folder.display())).help("name a new folder"));
    }
    for (name, text) in files.filter(|(name, _)| !folder.join(name).exists()) {
        let path = folder.join(name);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.map_err(|error| failed("write", &path, error))?;
    }
    Ok(())
}
