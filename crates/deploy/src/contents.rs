//! The files of a stack that go into a deployment. None of them may hold a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use weir_api::{Diagnostic, Result, Use};
use weir_engine::Plan;
use weir_modules::Manifest;
use weir_node::{Folder, Locator, Pipeline, Problem, Stack};

use crate::Order;

const OWN: [&str; 3] = ["weir.yaml", "pipelines/[!.]*.weir", "operators/[!.]*.weir"];

/// A pipeline, with the plan to look at.
pub struct Unit<'s> {
    pub pipeline: &'s Pipeline,
    pub plan: Plan,
    pub locator: Locator,
}

pub struct Contents<'s> {
    pub units: Vec<Unit<'s>>,
    /// By their paths in the stack. Each has whether it is a program.
    pub files: BTreeMap<String, (Vec<u8>, bool)>,
}

impl Unit<'_> {
    fn modules(&self, folder: &Folder) -> Vec<Manifest> {
        let homes = self
            .plan
            .files
            .iter()
            .map(|file| file.ancestors().skip(1).take(3).find(|up| Manifest::is_in(up)).unwrap_or(file));
        // What a lone script imports is among the files too, and need not be a module.
        let find = |home: &Path| Manifest::find(Path::new(".").join(home).to_str()?, folder.registry()).ok();
        homes.collect::<BTreeSet<_>>().into_iter().filter_map(find).collect()
    }

    /// The names of the modules that are not certain to run inside weir.
    pub fn processes(&self, folder: &Folder) -> Vec<String> {
        let is_embedded = |module: &Manifest| {
            let read = |path: &Path| std::fs::read_to_string(path).ok();
            if module.is_lone {
                let is_script =
                    module.entry.extension().is_some_and(|ending| ending.as_encoded_bytes().ends_with(b"js"));
                return is_script && read(&module.entry).is_some_and(|text| !text.starts_with("#!"));
            }
            let settings = read(&module.folder.join("module.yaml"))
                .and_then(|text| folder.registry().yaml_as_json(&text).ok());
            let settings: serde_json::Value =
                settings.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
            settings["runtime"] == "js" || settings["runtime"] == "javascript"
        };
        self.modules(folder)
            .into_iter()
            .filter(|module| !is_embedded(module))
            .map(|module| module.name)
            .collect()
    }

    fn paths(&self, folder: &Folder) -> Vec<PathBuf> {
        let folders =
            self.modules(folder).into_iter().filter(|module| !module.is_lone).map(|module| module.folder);
        let trusted = self.plan.uses().iter().filter_map(|used| used.word("cacert")).map(PathBuf::from);
        let tables =
            self.tables().filter(|used| used.connector == "file").flat_map(|used| used.words("paths"));
        let tables = tables.filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten();
        let rules = self.plan.stages().iter().filter(|stage| stage.name == "sigma");
        let rules = rules
            .flat_map(|stage| stage.text.split(' ').skip(1))
            .map(|word| word.trim_matches(['"', '\'']).into());
        let named = trusted.chain(tables).chain(rules).filter(|path: &PathBuf| path.is_relative());
        folders.chain(self.plan.files.clone()).chain(named).collect()
    }

    /// The sources that its stages look things up in.
    pub fn tables(&self) -> impl Iterator<Item = &Use> {
        let own = self.plan.source_use().map(|used| used.span);
        self.plan.uses().iter().filter(move |used| used.is_source && Some(used.span) != own)
    }
}

impl<'s> Contents<'s> {
    pub fn of(folder: &Folder, stack: &'s Stack, order: &Order) -> Result<Self, Vec<Problem>> {
        let plain = |error: Diagnostic| vec![Problem::from(error)];
        order.check().map_err(plain)?;
        if folder.translation().map_err(plain)?.is_some() {
            return Err(plain(
                Diagnostic::error("this is another system's configuration")
                    .help("make a stack of it with `weir convert PATH --out DIR`, and deploy that"),
            ));
        }
        let mut units = Vec::new();
        for pipeline in stack.pipelines() {
            let (plan, locator) = pipeline.plan().map_err(|problem| vec![*problem])?;
            units.push(Unit { pipeline, plan, locator });
        }
        // The variables of every environment are copied.
        let others = Vec::from_iter(
            stack.environments().filter_map(|name| Stack::load(&folder.in_environment(name)).ok()),
        );
        if let Some(name) = others.iter().chain([stack]).find_map(|stack| spelling_a_secret(stack, folder)) {
            return Err(plain(
                Diagnostic::error(format!("the stack's text holds a secret of `{name}`, which would be copied"))
                    .help("write `${secret(\"NAME\")}` in its place; if it is that already, set NAME to a value that is not in the text"),
            ));
        }
        if let Some(missing) = order.extras.iter().find(|path| !path.exists()) {
            return Err(plain(Diagnostic::error(format!("the stack has no {}", missing.display()))));
        }
        let roots = OWN.into_iter().flat_map(glob::glob).flatten().flatten().chain(order.extras.clone());
        let roots =
            roots.chain(units.iter().flat_map(|unit| unit.paths(folder))).filter(|path| path.exists());
        let mut files = BTreeMap::new();
        roots.into_iter().try_for_each(|root| gather(&root, &mut files)).map_err(plain)?;
        // A stack is known by one of these.
        files.entry(OWN[0].into()).or_default();
        Ok(Self { units, files })
    }
}

/// The pipeline or setting whose text holds one.
fn spelling_a_secret<'s>(stack: &'s Stack, folder: &Folder) -> Option<&'s str> {
    let spells = |pipeline: &&Pipeline| pipeline.plan().is_ok_and(|(_, locator)| locator.spells_secret());
    let pipeline = stack.pipelines().find(spells).map(|pipeline| &*pipeline.name);
    pipeline.or(stack.spells_secret(folder.registry()).then_some("topics"))
}

/// Passes over hidden files, such as `.env`.
fn gather(root: &Path, files: &mut BTreeMap<String, (Vec<u8>, bool)>) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let home = std::env::current_dir()?;
    let inside = root.strip_prefix(&home).unwrap_or(root);
    let root: PathBuf = inside.components().filter(|part| *part != Component::CurDir).collect();
    if root.as_os_str().is_empty() || !root.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Diagnostic::error(format!("{} is not inside the stack", inside.display()))
            .help("move it there, as under modules/"));
    }
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| Diagnostic::error(error.to_string()))?;
        let shown = entry.path().display().to_string();
        if entry.file_type().is_file() {
            let read = std::fs::read(entry.path())
                .and_then(|bytes| Ok((bytes, entry.path().metadata()?.permissions().mode() & 0o100 != 0)));
            files.insert(shown.clone(), read.map_err(|error| Diagnostic::from(error).about(&shown))?);
        }
    }
    Ok(())
}
