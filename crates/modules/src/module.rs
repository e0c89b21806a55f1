//! One use of a module in a pipeline: its code, its settings, and how its faults are told.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::metrics::Measure;
use weir_api::{Args, Diagnostic, Options, Param, Result, Secrets, Size};

use crate::embedded::Embedded;
use crate::manifest::{Manifest, Runtime};
use crate::process::Process;
use crate::runner::{Failure, Runner};
use crate::settings::{Settings, pair};

const LONGEST_REASON: usize = 500;

/// What each use that has been loaded exports, with the stamp of its files at that time. A node plans every
/// pipeline at each reload, which must not start every module.
static EXPORTS: Mutex<BTreeMap<u64, (u64, Vec<String>)>> = Mutex::new(BTreeMap::new());

#[derive(Options)]
struct Written {
    /// A name under `modules/`, or the path of a module's folder, a script or an executable.
    #[option(positional)]
    name: String,
    /// Each as `key=value`. The module's `config.yaml` says which there are.
    #[option(positional)]
    settings: Option<Vec<String>>,
    /// A further environment variable for the module, as `NAME=value`.
    env: Option<Vec<String>>,
    /// How long one call may take, in place of the manifest's `timeout` or 10s.
    timeout: Option<Duration>,
    /// How much memory the module may use, in place of the manifest's `memory` or 256Mi.
    max_memory: Option<Size>,
}

pub struct Module {
    pub manifest: Manifest,
    pub settings: Settings,
    secrets: Secrets,
}

/// A module whose settings are valid and whose code loads.
pub struct Loaded {
    pub module: Arc<Module>,
    exports: Vec<String>,
    /// The copies that no one is using.
    idle: Mutex<Vec<Box<dyn Runner>>>,
}

impl Options for Loaded {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Written::params()
    }

    fn bind(args: &Args) -> Result<Self> {
        let (written, scope) = (Written::bind(args)?, args.scope);
        let mut manifest = Manifest::find(&written.name, scope.registry())?;
        manifest.limit(written.timeout, written.max_memory);
        let mut settings = Settings::new(&manifest, &written.settings.unwrap_or_default(), scope)?;
        for word in written.env.iter().flatten() {
            let (name, value) = pair(word)?;
            if weir_api::names_secret(name) {
                scope.conceal(value);
            }
            settings.environment.insert(name.to_owned(), Some(value.to_owned()));
        }
        let files = manifest.files();
        scope.depend_on(&files);
        let key = hash((&manifest.entry, &manifest.folder, &settings.environment, manifest.memory));
        let (stamp, known) = (weir_api::stamp(&files), EXPORTS.lock().get(&key).cloned());
        let module = Arc::new(Module { manifest, settings, secrets: scope.secrets() });
        let mut loaded = Self { module, exports: Vec::new(), idle: Mutex::default() };
        loaded.exports = match known.filter(|(then, _)| *then == stamp) {
            Some((_, exports)) => exports,
            None => loaded.with(|runner| Ok(runner.exports().to_vec()))?,
        };
        EXPORTS.lock().insert(key, (stamp, loaded.exports.clone()));
        Ok(loaded)
    }
}

impl Loaded {
    pub fn exports(&self, name: &str) -> bool {
        self.exports.iter().any(|export| export == name)
    }

    /// Refuses a module that has none of the functions that `role` takes.
    pub fn require(&self, role: &str, names: &[&str]) -> Result<()> {
        if names.iter().any(|name| self.exports(name)) {
            return Ok(());
        }
        let name = &self.module.manifest.name;
        let help = match (self.exports("read"), self.exports("write")) {
            (true, _) => format!("it is a source: write `from module {name}`"),
            (_, true) => format!("it is a sink: write `to module {name}`"),
            _ => format!("export a function named `{}`", names[0]),
        };
        Err(Diagnostic::error(format!(
            "the module `{name}` cannot be {role}: it has no `{}`",
            names.join("` or `")
        ))
        .help(help))
    }

    /// Lends a copy of the code. Another is loaded only if all are in use.
    pub fn with<T>(&self, work: impl FnOnce(&mut dyn Runner) -> Result<T, Failure>) -> Result<T, Failure> {
        let idle = self.idle.lock().pop();
        let mut runner: Box<dyn Runner> = match (idle, self.module.manifest.runtime) {
            (Some(runner), _) => runner,
            (None, Runtime::Embedded) => Box::new(Embedded::load(self.module.clone())?),
            (None, _) => Box::new(Process::load(self.module.clone())?),
        };
        let outcome = work(&mut *runner);
        self.idle.lock().push(runner);
        outcome
    }

    pub fn each_idle(&self, mut work: impl FnMut(&mut dyn Runner)) {
        self.idle.lock().iter_mut().for_each(|runner| work(&mut **runner));
    }

    /// Drops the copies, so that the next use begins anew.
    pub fn unload(&self) {
        self.idle.lock().clear();
    }
}

impl Module {
    pub fn log(&self, text: &str) {
        let masked = self.secrets.mask(text);
        masked.lines().for_each(|line| crate::log::write(&format!("{}: {line}", self.manifest.name)));
    }

    pub fn measure(&self, measures: Vec<Measure>) -> Result<(), Failure> {
        measures.into_iter().try_for_each(|mut measure| {
            measure.labels.values_mut().for_each(|label| *label = self.secrets.mask(label));
            measure.record(&self.manifest.name).map_err(|reason| self.explain(&reason).into())
        })
    }

    /// One line for the user, from a report whose first line says what went wrong and whose others are a trace.
    pub fn explain(&self, report: &str) -> String {
        let Manifest { folder, shown, entry, .. } = &self.manifest;
        let report = self.secrets.mask(report);
        let (message, trace) = report.split_once('\n').unwrap_or((&report, ""));
        let place = match self.place(trace) {
            Some((file, line)) => format!("{}:{line}", shown.join(file).display()),
            None => entry
                .strip_prefix(folder)
                .map_or(shown.clone(), |file| shown.join(file))
                .display()
                .to_string(),
        };
        let cut = message.floor_char_boundary(LONGEST_REASON);
        format!("{place}: {}{}", &message[..cut], if cut < message.len() { "…" } else { "" })
    }

    /// The first file and line of the module's own in a trace, as JavaScript, Python or Go spell them.
    fn place(&self, trace: &str) -> Option<(PathBuf, u32)> {
        let folder = self.manifest.folder.join("").display().to_string();
        trace.lines().find_map(|line| {
            let (_, rest) = line.split_once(&folder)?;
            let (file, rest) = rest.split_once("\", line ").or_else(|| rest.split_once(':'))?;
            let number = rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()?;
            let is_foreign = |part: &str| ["node_modules", ".venv", "weir.go"].contains(&part);
            (!file.split('/').any(is_foreign)).then(|| (Path::new(file).to_owned(), number))
        })
    }

    pub fn timed_out(&self) -> String {
        format!("it ran for longer than the limit of {:?}", self.manifest.timeout)
    }

    pub fn out_of_memory(&self) -> String {
        format!("it needed more memory than the limit of {} MiB", self.manifest.memory as f64 / 1_048_576.0)
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
