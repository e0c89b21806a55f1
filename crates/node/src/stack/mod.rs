//! Reading a stack's folder, and checking all that is in it.

mod config;
mod cycles;
mod folder;
mod pipeline;
mod program;
mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use config::Config;
pub use folder::{Files, Folder, check_name, failed, program_text, write_whole};
pub use pipeline::{Locator, Outlet, Pipeline, Queue, Sink, reads_stdin};
pub use program::{Prelude, Program};
pub use shared::SharedTopics;
use weir_api::{Asked, Diagnostic, Publication, Registry, STACK, Secrets, provide_secrets};

use crate::Problem;

/// A stack in which everything is valid.
pub struct Stack {
    pub(crate) config: Config,
    pub(crate) pipelines: BTreeMap<String, Arc<Pipeline>>,
    pub(crate) prelude: Arc<Prelude>,
}

impl Stack {
    /// Connects to nothing. The error has a problem for each pipeline that is not valid.
    pub fn load(folder: &Folder) -> Result<Self, Vec<Problem>> {
        Self::of(folder, &folder.read().map_err(|error| vec![error.into()])?)
    }

    /// Needs only the secrets of the pipeline of this name, and of what all share.
    pub fn load_one(folder: &Folder, name: &str) -> Result<Self, Vec<Problem>> {
        let mut files = folder.read().map_err(|error| vec![error.into()])?;
        files.pipelines.retain(|own, _| own == name);
        Self::of(folder, &files)
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.pipelines.values().map(|pipeline| &**pipeline)
    }

    /// What the settings take from the environment.
    pub fn asked(&self) -> Asked {
        let mut all = self.config.cluster.as_ref().map(|cluster| cluster.asked.clone()).unwrap_or_default();
        self.config.token.iter().for_each(|(_, asked)| all.extend(asked.clone()));
        all
    }

    pub fn environments(&self) -> impl Iterator<Item = &str> {
        self.config.environments.iter().map(String::as_str)
    }

    /// Whether the settings have a secret in their own text.
    pub fn spells_secret(&self, registry: &Registry) -> bool {
        // As a connector's words, they are searched even if the setting is not in use.
        let (text, secrets) =
            (format!("from {}", self.config.topics.as_deref().unwrap_or_default()), Secrets::default());
        _ = weir_api::declarations(&text, registry, &secrets);
        secrets.blank(&text) != text
            || self.config.cluster.as_ref().is_some_and(|cluster| cluster.spells_secret)
    }

    pub fn pipeline_count(&self) -> usize {
        self.pipelines.len()
    }

    /// Every `publish`, with its pipeline's name.
    pub(crate) fn published(&self) -> Vec<(String, Publication)> {
        let all = self.pipelines.values();
        all.flat_map(|own| own.publications.iter().map(|publish| (own.name.clone(), publish.clone())))
            .collect()
    }

    /// `None` if they are in the state folder.
    pub fn shared_topics(&self) -> Option<SharedTopics> {
        let published = self.published().into_iter().map(|(_, publish)| publish).collect();
        Some(SharedTopics { cluster: self.config.cluster.clone()?, published })
    }

    pub(crate) fn of(folder: &Folder, files: &Files) -> Result<Self, Vec<Problem>> {
        let earlier = provide_secrets(files.secrets.clone());
        let stack =
            with_deep_stack(|| Self::compile(folder, files)).unwrap_or_else(|error| Err(vec![error.into()]));
        stack.inspect_err(|_| _ = provide_secrets(earlier))
    }

    fn compile(folder: &Folder, files: &Files) -> Result<Self, Vec<Problem>> {
        let config = Config::parse(&files.config, folder).map_err(|error| vec![error.into()])?;
        let prelude = Arc::new(Prelude::new(&config, files, folder).map_err(|problem| vec![*problem])?);
        let (mut pipelines, mut problems) = (BTreeMap::new(), Vec::<Problem>::new());
        for (name, text) in &files.pipelines {
            match Pipeline::new(name, text, &prelude, &config, folder) {
                Ok(pipeline) => _ = pipelines.insert(name.clone(), Arc::new(pipeline)),
                // Every pipeline runs into the same mistake in what they share.
                Err(problem) if problems.iter().any(|known| known.is_same_as(&problem)) => {}
                Err(problem) => problems.push(*problem),
            }
        }
        problems.extend(cycles::find(&pipelines.values().collect::<Vec<_>>()).map(Problem::from));
        let stack = Self { config, pipelines, prelude };
        if problems.is_empty() && stack.config.cluster.is_some() {
            let published = stack.published();
            let checked = stack.pipelines.values().map(|pipeline| pipeline.check_split(&published));
            problems.extend(checked.filter_map(|checked| Some(*checked.err()?)));
        }
        if problems.is_empty() { Ok(stack) } else { Err(problems) }
    }
}

/// Compiling recurses deeper than the threads that serve requests could.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Diagnostic> {
    std::thread::scope(|scope| {
        let started = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
        let thread = started.map_err(|error| Diagnostic::from(error).about("cannot start a thread"))?;
        thread.join().map_err(|_| crate::runner::own_fault())
    })
}
