//! The files of a stack.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use parking_lot::Mutex;
use weir_api::{Diagnostic, Registry, Result, stamp};
use weir_convert::{Translation, furnace};

use super::config::read_yaml;

pub const CONFIG: &str = "weir.yaml";
const PIPELINES: &str = "pipelines";
const OPERATORS: &str = "operators";
const MODULES: &str = "modules";
const LONGEST_NAME: usize = 100;
const LARGEST_FILE: u64 = 16 << 20;

/// The stack that the process works in.
pub struct Folder {
    /// What messages call it.
    shown: PathBuf,
    /// The other system's configuration that stands in for its files, if there is one.
    origin: Option<PathBuf>,
    /// There is no stack, and whatever files are here are none of the node's.
    pub(crate) is_bare: bool,
    pub(crate) environment: Option<String>,
    pub(crate) registry: Arc<Registry>,
    /// Its topics are not where `weir.yaml` says, so that setting is left unread.
    pub ignores_topics: bool,
    /// The files of the modules that its pipelines have used, wherever they are.
    watched: Mutex<BTreeSet<PathBuf>>,
}

/// The text of a stack at one moment.
#[derive(Default)]
pub struct Files {
    pub config: String,
    /// Each file's path and text, in the order of the names.
    pub operators: Vec<(PathBuf, String)>,
    pub pipelines: BTreeMap<String, String>,
    /// The values of those that a translation has put aside.
    pub secrets: Vec<(String, String)>,
}

/// Differs whenever one of the files has been saved, added or removed.
#[derive(Clone, PartialEq, Eq)]
pub struct Stamp {
    hash: u64,
    pub path_count: usize,
}

impl Folder {
    /// Another system's configuration counts as one.
    pub fn is_stack(path: &Path) -> bool {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_yaml = ending == "yml" || ending == "yaml";
        path.join(CONFIG).is_file()
            || path.join(PIPELINES).is_dir()
            || path.join(furnace::STACK).is_file()
            || (is_yaml && path.is_file())
    }

    /// The folder itself, or that of a configuration.
    pub fn home_of(path: &Path) -> &Path {
        match path.parent().filter(|_| path.is_file()) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(path),
        }
    }

    /// Makes it the working folder of the process.
    pub fn enter(path: &Path, environment: Option<String>, registry: Arc<Registry>) -> Result<Self> {
        if !Self::is_stack(path) {
            let message =
                format!("{} is not a stack: it has no {CONFIG} and no {PIPELINES}/", path.display());
            return Err(Diagnostic::error(message).help("make one with `weir new DIR`"));
        }
        let origin = path.file_name().filter(|name| path.is_file() && *name != CONFIG).map(PathBuf::from);
        let is_furnace = path.join(furnace::STACK).is_file()
            && !path.join(CONFIG).exists()
            && !path.join(PIPELINES).exists();
        let (origin, path) = (origin.or(is_furnace.then(|| furnace::STACK.into())), Self::home_of(path));
        env::set_current_dir(path).map_err(|error| failed("enter", path, error))?;
        let shown = if path == Path::new(".") { PathBuf::new() } else { path.to_owned() };
        Ok(Self { shown, origin, environment, ..Self::around(PathBuf::new(), registry) })
    }

    pub fn in_environment(&self, name: &str) -> Self {
        let (origin, environment, ignores_topics) =
            (self.origin.clone(), Some(name.to_owned()), self.ignores_topics);
        Self { origin, environment, ignores_topics, ..Self::around(PathBuf::new(), self.registry.clone()) }
    }

    /// No stack at all, for a node that is only there to explore.
    pub fn bare(environment: Option<String>, registry: Arc<Registry>) -> Self {
        Self { origin: None, is_bare: true, environment, ..Self::around(PathBuf::new(), registry) }
    }

    /// Whether its pipelines can be changed through the API.
    pub(crate) fn is_editable(&self) -> bool {
        !self.is_bare && self.origin.is_none()
    }

    /// The working folder as it is, for pipelines that are made from one file.
    pub(crate) fn around(origin: PathBuf, registry: Arc<Registry>) -> Self {
        Self {
            shown: PathBuf::new(),
            origin: Some(origin),
            is_bare: false,
            environment: None,
            registry,
            ignores_topics: false,
            watched: Mutex::default(),
        }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// What its configuration amounts to now, if it is another system's.
    pub fn translation(&self) -> Result<Option<Translation>> {
        let translate = |origin: &PathBuf| {
            if origin == furnace::STACK {
                return furnace::translate(&|path| self.any_yaml(path), self.environment.as_deref());
            }
            let translated = read_yaml(&self.text(origin)?, self).and_then(weir_convert::translate);
            translated.map_err(|error| error.about(&self.show(origin)))
        };
        self.origin.as_ref().map(translate).transpose()
    }

    /// The one that `weir.yaml` must have. A Furnace stack lists its own.
    pub(super) fn own_environment(&self) -> Option<&str> {
        self.environment
            .as_deref()
            .filter(|_| self.origin.as_ref().is_none_or(|origin| origin != furnace::STACK))
    }

    /// A document that may also be a list. A file that is not there holds null.
    fn any_yaml(&self, path: &Path) -> Result<serde_json::Value> {
        let text = if path.exists() { self.text(path)? } else { String::new() };
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| line.trim_end() != "---");
        let nested = lines.fold("all:".to_owned(), |nested, line| nested + "\n  " + line);
        let mut read = read_yaml(&nested, self).map_err(|error| error.about(&self.show(path)))?;
        Ok(read.remove("all").unwrap_or_default())
    }

    /// What messages call a pipeline's text.
    pub(crate) fn show_pipeline(&self, name: &str) -> String {
        match &self.origin {
            Some(origin) => format!("{} as the pipeline {name}", self.show(origin)),
            None => self.show(Self::path_of(name)),
        }
    }

    pub(crate) fn show(&self, file: impl AsRef<Path>) -> String {
        self.shown.join(file).display().to_string()
    }

    pub(crate) fn path_of(pipeline: &str) -> PathBuf {
        Path::new(PIPELINES).join(format!("{pipeline}.weir"))
    }

    pub(crate) fn read(&self) -> Result<Files> {
        if self.is_bare {
            return Ok(Files::default());
        }
        if let Some(Translation { pipelines, secrets, .. }) = self.translation()? {
            let secrets = secrets.into_iter().map(|secret| (secret.name, secret.value)).collect();
            return Ok(Files { pipelines, secrets, ..Files::default() });
        }
        let config = if Path::new(CONFIG).exists() { self.text(Path::new(CONFIG))? } else { String::new() };
        let mut files = Files { config, ..Files::default() };
        for path in self.list(OPERATORS, "weir")? {
            files.operators.push((path.clone(), self.text(&path)?));
        }
        for path in self.list(PIPELINES, "weir")? {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            check_name(&name).map_err(|error| error.about(&self.show(&path)))?;
            files.pipelines.insert(name.into_owned(), self.text(&path)?);
        }
        Ok(files)
    }

    pub(crate) fn text(&self, path: &Path) -> Result<String> {
        let mut text = String::new();
        let read =
            fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text));
        match read.map_err(|error| failed("read", &self.shown.join(path), error))? as u64 {
            ..=LARGEST_FILE => Ok(text),
            _ => Err(Diagnostic::error(format!("{} is larger than the limit of 16 MiB", self.show(path)))),
        }
    }

    /// Passes over hidden files, such as editors keep. A folder that is not there is empty.
    pub(crate) fn list(&self, folder: impl AsRef<Path>, ending: &str) -> Result<Vec<PathBuf>> {
        let all = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut paths: Vec<_> = match all {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(failed("read", &self.shown.join(folder), error)),
            Ok(entries) => (entries.iter())
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .map(fs::DirEntry::path)
                .filter(|path| path.extension().is_some_and(|found| found == ending))
                .collect(),
        };
        paths.sort();
        Ok(paths)
    }

    pub(crate) fn stamp(&self) -> Stamp {
        let listed = [OPERATORS, PIPELINES].map(|folder| self.list(folder, "weir").unwrap_or_default());
        let mut paths = match &self.origin {
            Some(origin) if origin == furnace::STACK => furnace::FILES.map(PathBuf::from).into(),
            Some(origin) => vec![origin.clone()],
            None => listed.into_iter().flatten().chain([CONFIG.into()]).collect(),
        };
        // A module that has never loaded is watched too, so that mending it is noticed.
        let all = fs::read_dir(MODULES).into_iter().flatten().flatten().map(|entry| entry.path());
        let parts = |path: PathBuf| match path.is_dir() {
            true => ["module.yaml", "config.yaml", "src"].map(|part| path.join(part)).into(),
            false => vec![path],
        };
        let all = all.flat_map(parts);
        paths.extend(self.watched.lock().iter().cloned().chain(all).collect::<BTreeSet<_>>());
        Stamp { hash: stamp(&paths), path_count: paths.len() }
    }

    /// Returns the stamp of these files, which from now on are part of the folder's.
    pub(crate) fn watch(&self, files: &[PathBuf]) -> u64 {
        self.watched.lock().extend(files.iter().cloned());
        stamp(files)
    }

    /// Replaces or removes a pipeline's file, in one step and durably. It may spell a secret out, so a new one is
    /// for its owner only.
    pub(crate) fn store(&self, pipeline: &str, text: Option<&str>) -> Result<()> {
        check_name(pipeline)?;
        if self.is_bare {
            return Err(Diagnostic::error(
                "this node has no stack; make one with `weir new DIR`, and serve that",
            ));
        }
        if let Some(origin) = &self.origin {
            return Err(Diagnostic::error(format!(
                "the pipelines are translated from {}",
                self.show(origin)
            ))
            .help("edit that, or make a stack of it with `weir convert --out DIR`"));
        }
        let path = Self::path_of(pipeline);
        let stored = match text {
            None => fs::remove_file(&path).and_then(|()| fs::File::open(PIPELINES)?.sync_all()),
            Some(text) => write_whole(&path, text),
        };
        stored.map_err(|error| failed("change", &self.shown.join(&path), error))
    }
}

/// A file that is new is for its owner only, and any other keeps its permissions.
pub fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mode = fs::metadata(path).map_or(0o600, |found| found.mode());
    let mut file = tempfile::Builder::new().prefix(".weir-").tempfile_in(folder)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}

pub fn failed(action: &str, path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::from(error).about(&format!("cannot {action} {}", path.display()))
}

/// A pipeline's name is used in paths, URLs and labels as it is.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && name.len() <= LONGEST_NAME && name.starts_with(|first: char| first.is_ascii_alphanumeric())
    {
        return Ok(());
    }
    Err(Diagnostic::error("this cannot be a pipeline's name").help(format!(
        "use up to {LONGEST_NAME} ASCII letters, digits, `-`, `_` and `.`, and begin with a letter or digit"
    )))
}

/// A file's text without its byte-order mark, or a first line such as `#!/usr/bin/env -S weir -f`.
pub fn program_text(file: &str) -> &str {
    let text = file.trim_start_matches('\u{feff}');
    if text.starts_with("#!") { &text[text.find('\n').unwrap_or(text.len())..] } else { text }
}
