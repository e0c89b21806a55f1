//! A module's tests. Each runs a pipeline that has nothing else in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use weir_api::Registry;
use weir_convert::quoted;
use weir_engine::Settings;

use super::{Case, Real, case, cases_in, difference};
use crate::stack::Files;
use crate::{Folder, Problem, Stack};

const PIPELINE: &str = "test";

pub struct ModuleTests {
    pub cases: Vec<Case>,
    module: PathBuf,
    is_sink: bool,
    is_endless: bool,
    registry: Arc<Registry>,
}

impl ModuleTests {
    /// Reads those in the module's `tests/`.
    pub fn of(
        module: &Path,
        is_sink: bool,
        is_endless: bool,
        registry: Arc<Registry>,
    ) -> Result<Self, Box<Problem>> {
        let mut cases =
            cases_in(&module.join(case::FOLDER), &Folder::around(module.into(), registry.clone()))?;
        cases.iter_mut().for_each(|case| case.pipeline = PIPELINE.into());
        Ok(Self { cases, module: module.into(), is_sink, is_endless, registry })
    }

    /// A case with no input tests a source. A sink runs in an empty folder, so cases run one at a time.
    pub fn run(&self, case: &Case, settings: &Settings) -> Result<(), String> {
        if !self.is_sink && case.files.is_empty() {
            let real = if case.steps.is_empty() { Real::Source } else { Real::Neither };
            return self.run_as(real, &self.module, case, settings);
        }
        let in_scratch = || {
            let (module, home, scratch) =
                (self.module.canonicalize()?, env::current_dir()?, tempfile::tempdir()?);
            env::set_current_dir(&scratch)?;
            let outcome = self.run_as(Real::Sink, &module, case, settings);
            let differences = case.files.iter().filter_map(|(name, expected)| {
                let difference =
                    difference::between(expected, &fs::read_to_string(name).unwrap_or_default())?;
                Some(format!("{name} (- expected, + got):\n{difference}"))
            });
            let faults: Vec<_> = outcome.err().into_iter().chain(differences).collect();
            env::set_current_dir(home).map(|()| faults)
        };
        let faults = in_scratch().map_err(|error| format!("cannot run in a scratch folder: {error}"))?;
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }

    fn run_as(&self, real: Real, module: &Path, case: &Case, settings: &Settings) -> Result<(), String> {
        let call =
            format!("module {} {}", quoted(&module.display().to_string()).replace('$', "\\$"), case.settings);
        let text = match real {
            // An endless source is cut off where the expected events end.
            Real::Source => {
                let expected = case.outputs.iter().flat_map(|(_, lines)| lines.lines());
                let count = expected.filter(|line| !line.trim().is_empty()).count();
                let cut = if self.is_endless { format!("| head {count} ") } else { String::new() };
                format!("from {call}\n{cut}| to output.json")
            }
            Real::Sink => format!("from input.json | to {call}"),
            Real::Neither => format!("from input.json | {call}\n| to output.json"),
        };
        let files = Files { pipelines: [(PIPELINE.into(), text)].into(), ..Files::default() };
        let stack = Stack::of(&Folder::around(case.path.clone(), self.registry.clone()), &files);
        let stack = stack
            .map_err(|problems| problems.into_iter().map(|problem| problem.rendered).collect::<String>())?;
        case.run_with(real, &stack, settings)
    }
}
