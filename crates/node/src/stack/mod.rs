//! Reading a stack's folder, and checking all that is in it.

mod config;
mod cycles;
mod folder;
mod pipeline;
mod program;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use config::Config;
pub use folder::{Files, Folder, check_name, failed, program_text, write_whole};
pub use pipeline::{Outlet, Pipeline, Queue, Sink, reads_stdin};
pub use program::{Prelude, Program};
use weir_api::{Diagnostic, STACK, provide_secrets};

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

    pub fn pipeline_count(&self) -> usize {
        self.pipelines.len()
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
            match Pipeline::new(name, text, &prelude, folder) {
                Ok(pipeline) => _ = pipelines.insert(name.clone(), Arc::new(pipeline)),
                // Every pipeline runs into the same mistake in what they share.
                Err(problem) if problems.iter().any(|known| known.is_same_as(&problem)) => {}
                Err(problem) => problems.push(*problem),
            }
        }
        problems.extend(cycles::find(&pipelines.values().collect::<Vec<_>>()).map(Problem::from));
        if problems.is_empty() { Ok(Self { config, pipelines, prelude }) } else { Err(problems) }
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
