//! Finding a module, and reading its `module.yaml`.

use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_api::{Diagnostic, FromWord, Registry, Result, Size};

use crate::script;

pub const FOLDER: &str = "modules";
/// The second is Furnace's later name for it.
const NAMES: [&str; 2] = ["module.yaml", "function.yaml"];
const SCRIPTS: [&str; 4] = ["js", "mjs", "cjs", "py"];
const KEYS: [&str; 7] = ["runtime", "command", "parallel", "endless", "hosts", "timeout", "memory"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Embedded,
    Node,
    Python,
    Go,
    Executable,
}

impl Runtime {
    /// Also returns whether the name has a version, as Furnace's do.
    pub fn named(name: &str) -> Result<(Self, bool)> {
        let bare = name.find(|letter: char| letter.is_ascii_digit()).map_or(name, |digit| &name[..digit]);
        let runtime = match bare {
            "js" | "javascript" => Self::Embedded,
            "node" | "nodejs" => Self::Node,
            "python" => Self::Python,
            "go" => Self::Go,
            "exec" => Self::Executable,
            _ => {
                return Err(Diagnostic::error(format!("there is no runtime named `{name}`"))
                    .help("choose from js, node, python, go, exec"));
            }
        };
        Ok((runtime, bare != name))
    }

    fn entries(self) -> &'static [&'static str] {
        match self {
            Self::Embedded | Self::Node => &["src/index.js", "src/index.mjs", "src/index.cjs"],
            Self::Python => &["src/main.py", "src/furnace.py"],
            Self::Go => &["src/main.go"],
            Self::Executable => &[],
        }
    }
}

/// Other keys only describe the module.
#[derive(Deserialize)]
struct Written {
    runtime: Option<String>,
    category: Option<String>,
    command: Option<Vec<String>>,
    parallel: Option<bool>,
    endless: Option<bool>,
    hosts: Option<Vec<String>>,
    timeout: Option<Value>,
    memory: Option<Value>,
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}

pub struct Manifest {
    pub name: String,
    pub category: String,
    /// With no links in it.
    pub folder: PathBuf,
    /// What messages call the folder.
    pub shown: PathBuf,
    /// The script or program.
    pub entry: PathBuf,
    pub(crate) arguments: Vec<String>,
    pub(crate) runtime: Runtime,
    /// It has no manifest and no `config.yaml`.
    pub is_lone: bool,
    pub(crate) parallel: bool,
    pub endless: bool,
    pub(crate) hosts: Vec<String>,
    pub(crate) timeout: Duration,
    pub(crate) memory: usize,
}

impl Manifest {
    pub fn is_in(folder: &Path) -> bool {
        NAMES.iter().any(|name| folder.join(name).is_file())
    }

    /// The modules under `modules/`.
    pub fn all() -> Vec<PathBuf> {
        let paths = fs::read_dir(FOLDER).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut all: Vec<_> = paths.filter(|path| Self::is_in(path) || is_script(path)).collect();
        all.sort();
        all
    }

    /// By its name under `modules/`, or else by its path.
    pub fn find(word: &str, registry: &Registry) -> Result<Self> {
        let named = Path::new(FOLDER).join(word);
        let scripts = SCRIPTS.map(|ending| named.with_added_extension(ending));
        let listed = [named].into_iter().chain(scripts).filter(|_| !word.contains('/') && word != ".");
        match listed.chain([word.into()]).find(|path| path.exists()) {
            Some(path) if path.is_dir() => Self::of_folder(&path, registry),
            Some(path) => Self::of_file(&path),
            None => {
                let all = Self::all();
                Err(Diagnostic::error(format!(
                    "there is no module `{word}`, under {FOLDER}/ or by that path"
                ))
                .help("make one with `weir module new js NAME`")
                .suggest(word, all.iter().filter_map(|path| path.file_stem()?.to_str())))
            }
        }
    }

    fn new(shown: &Path, runtime: Runtime) -> Result<Self> {
        let folder = Path::new(".").join(shown).canonicalize().map_err(|error| unreadable(shown, error))?;
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            category: String::new(),
            entry: PathBuf::new(),
            folder,
            shown: shown.to_owned(),
            arguments: Vec::new(),
            runtime,
            is_lone: false,
            parallel: false,
            endless: false,
            hosts: Vec::new(),
            timeout: Duration::from_secs(10),
            memory: 256 << 20,
        })
    }

    fn of_file(path: &Path) -> Result<Self> {
        let real = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let mut start = Vec::new();
        let file = fs::File::open(path).map_err(|error| unreadable(path, error))?;
        (&file).take(100).read_to_end(&mut start)?;
        let first = String::from_utf8_lossy(&start).lines().next().unwrap_or_default().to_owned();
        let runtime = match path.extension().and_then(|ending| ending.to_str()) {
            Some("py") => Runtime::Python,
            _ if is_script(path) && first.starts_with("#!") && first.contains("node") => Runtime::Node,
            _ if is_script(path) => Runtime::Embedded,
            _ if file.metadata()?.permissions().mode() & 0o111 != 0 => Runtime::Executable,
            _ => {
                return Err(Diagnostic::error(format!("{} is not a module", path.display()))
                    .help("name a module's folder, a .js or .py file, or an executable"));
            }
        };
        let manifest = Self::new(real.parent().unwrap_or(Path::new("")), runtime)?;
        Ok(Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            entry: manifest.folder.join(real.file_name().unwrap_or_default()),
            is_lone: true,
            ..manifest
        })
    }

    fn of_folder(shown: &Path, registry: &Registry) -> Result<Self> {
        let path =
            NAMES.iter().map(|name| shown.join(name)).find(|path| path.is_file()).ok_or_else(|| {
                Diagnostic::error(format!("{} has no module.yaml", shown.display()))
                    .help("`weir module new js NAME` makes a module to copy")
            })?;
        Self::of(read_yaml(&path, registry)?, shown).map_err(|error| error.about(&path.display().to_string()))
    }

    fn of(written: Written, shown: &Path) -> Result<Self> {
        // Furnace's manifests have keys of their own, so only a near miss is taken for a mistake.
        if let Some((key, meant)) =
            written.others.keys().find_map(|key| Some((key, weir_api::nearest(key, KEYS)?)))
        {
            return Err(Diagnostic::error(format!("there is no key named `{key}`"))
                .help(format!("did you mean `{meant}`?")));
        }
        let runtime = written.runtime.ok_or_else(|| {
            Diagnostic::error("there is no `runtime`").help("add `runtime: js`, or node, python, go or exec")
        })?;
        let (runtime, has_version) = Runtime::named(&runtime)?;
        let mut manifest = Self {
            category: written.category.unwrap_or_default(),
            parallel: written.parallel.unwrap_or_default(),
            endless: written.endless.unwrap_or_default(),
            hosts: written.hosts.unwrap_or_default(),
            ..Self::new(shown, runtime)?
        };
        manifest.limit(word("timeout", written.timeout)?, word("memory", written.memory)?);
        match (runtime, written.command.as_deref()) {
            (Runtime::Executable, Some([program, arguments @ ..])) => {
                // What names a file of the module is given in full, as the program runs in weir's own folder.
                let whole = |word: &String| match manifest.folder.join(word) {
                    path if word.contains('/') && path.exists() => path.display().to_string(),
                    _ => word.clone(),
                };
                (manifest.entry, manifest.arguments) =
                    (whole(program).into(), arguments.iter().map(whole).collect());
            }
            (Runtime::Executable, _) => {
                return Err(Diagnostic::error("there is no `command`")
                    .help("write it as `command: [src/run, --quiet]`"));
            }
            (_, Some(_)) => return Err(Diagnostic::error("`command` goes only with `runtime: exec`")),
            (_, None) => {
                let mut entries = runtime.entries().iter().map(|entry| manifest.folder.join(entry));
                manifest.entry = (entries.find(|entry| entry.is_file())).ok_or_else(|| {
                    Diagnostic::error(format!("the module has no {}", runtime.entries()[0]))
                })?;
            }
        }
        if runtime == Runtime::Node && has_version && !script::needs_node(&manifest.entry) {
            manifest.runtime = Runtime::Embedded;
        }
        Ok(manifest)
    }

    pub(crate) fn limit(&mut self, timeout: Option<Duration>, memory: Option<Size>) {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        self.timeout = timeout.unwrap_or(self.timeout).min(YEAR);
        self.memory = memory.map_or(self.memory, |size| size.0.min(usize::MAX as u64 / 4) as usize);
    }

    /// The files and folders that make up the module.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match self.runtime {
            Runtime::Embedded | Runtime::Node if self.is_lone => script::with_imports(&self.entry),
            _ if self.is_lone => vec![self.entry.clone()],
            _ => {
                let own = NAMES.iter().chain(&["config.yaml", "src"]).map(|name| self.folder.join(name));
                own.chain([self.entry.clone()]).collect()
            }
        }
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SCRIPTS.iter().any(|known| ending == *known))
}

fn word<T: FromWord>(key: &str, value: Option<Value>) -> Result<Option<T>> {
    let parsed = value.map(|value| T::from_word(&crate::settings::spelling(&value))).transpose();
    parsed.map_err(|wanted| Diagnostic::error(format!("`{key}` must be {wanted}")))
}

fn unreadable(path: &Path, error: std::io::Error) -> Diagnostic {
    Diagnostic::from(error).about(&format!("cannot read {}", path.display()))
}

/// A file that is not there is empty.
pub fn read_yaml<T: DeserializeOwned>(path: &Path, registry: &Registry) -> Result<T> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| unreadable(path, error))?,
    };
    let parsed = registry.yaml_as_json(&text).and_then(|json| {
        let typed = serde_json::from_str(&json).map_err(|error| error.to_string());
        // The place would be one in the JSON.
        typed.map_err(|error| Diagnostic::error(error.split(" at line ").next().unwrap_or_default()))
    });
    parsed.map_err(|error| error.about(&path.display().to_string()))
}
