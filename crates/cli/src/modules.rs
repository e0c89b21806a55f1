//! `weir module`.

use std::path::Path;
use std::sync::Arc;

use clap::Subcommand;
use weir_api::{Diagnostic, Registry};
use weir_modules::{CATEGORIES, Manifest};
use weir_node::testing::ModuleTests;

use crate::arguments::Options;
use crate::running::settings;
use crate::stacks::{fail, show, tell};
use crate::{print, refuse};

#[derive(Subcommand)]
pub enum Action {
    /// Makes a module under modules/, with a test that passes
    New {
        /// js, node, python or go, or one of Furnace's such as node8.10
        runtime: String,
        name: String,
        /// What it does
        #[arg(long, default_value = "enrich", value_parser = CATEGORIES)]
        category: String,
    },
    /// Runs the tests of modules
    Test {
        /// Names or paths [default: the module in this folder, or else all under modules/]
        modules: Vec<String>,
    },
}

/// The error is an exit status whose cause has been reported.
pub fn run(action: Action, options: &Options, registry: Arc<Registry>) -> Result<u8, u8> {
    match action {
        Action::New { runtime, name, category } => {
            let (folder, files) =
                weir_modules::scaffold(&runtime, &name, &category).map_err(|error| refuse(&error))?;
            let files = files.into_iter().map(|(path, text)| (path.to_owned(), text));
            weir_node::fill(&folder, files).map_err(|error| fail(&error))?;
            Ok(print(
                format!("made a module in {}; try `weir module test {name}`\n", folder.display()).as_bytes(),
            ))
        }
        Action::Test { modules } => test(modules, options, registry),
    }
}

fn test(mut names: Vec<String>, options: &Options, registry: Arc<Registry>) -> Result<u8, u8> {
    if names.is_empty() {
        let all = if Manifest::is_in(Path::new(".")) { vec![".".into()] } else { Manifest::all() };
        names.extend(all.iter().filter(|path| path.is_dir()).map(|path| path.display().to_string()));
    }
    let mut all = Vec::new();
    for name in names {
        let manifest = Manifest::find(&name, &registry).map_err(|error| refuse(&error))?;
        if !manifest.is_lone {
            let tests = ModuleTests::of(
                &manifest.shown,
                manifest.category == "sink",
                manifest.endless,
                registry.clone(),
            );
            all.push(tests.map_err(|problem| show(&[*problem]))?);
        }
    }
    if all.iter().all(|tests| tests.cases.is_empty()) {
        let help =
            "add tests/module.test to the module's folder; `weir module new js NAME` makes one to copy";
        return Err(refuse(&Diagnostic::error("there are no tests of modules").help(help)));
    }
    let settings = &settings(options);
    Ok(tell(
        all.iter().flat_map(|tests| tests.cases.iter().map(move |case| (case, tests.run(case, settings)))),
    ))
}
