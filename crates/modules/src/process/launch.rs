//! The command that runs a module of each language.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::manifest::{Manifest, Runtime};
use crate::module::{Module, hash};

/// The shims come through the environment, so that no file is needed and lists of processes stay short.
const SHIM: &str = "WEIR_SHIM";
const PYTHON: &str = concat!(include_str!("../../shims/fields.py"), include_str!("../../shims/python.py"));
const PYTHON_START: &str =
    "import os, sys; del sys.path[0]; exec(compile(os.environ.pop('WEIR_SHIM'), 'weir', 'exec'))";
const NODE: &str = concat!(
    "const contract = {}; (function (exports) { 'use strict';",
    include_str!("../../shims/contract.js"),
    "})(contract);",
    include_str!("../../shims/node.js")
);
/// In MiB. It leaves the time to ask a handler that has passed its limit where it is.
const NODE_HEADROOM: usize = 128;
const NODE_START: &str = "eval(process.env.WEIR_SHIM)";

/// The error is a report for [`Module::explain`].
pub fn command(module: &Module) -> Result<Command, String> {
    let manifest = &module.manifest;
    let mut command;
    match manifest.runtime {
        Runtime::Python => {
            let own = manifest.folder.join(".venv/bin/python");
            command = Command::new(if own.exists() { own } else { "python3".into() });
            command.args(["-uBc", PYTHON_START]).arg(&manifest.entry).env(SHIM, PYTHON);
        }
        Runtime::Node => {
            command = Command::new("node");
            let heap = format!("--max-old-space-size={}", (manifest.memory >> 20) + NODE_HEADROOM);
            command.args([&heap, "--trace-sigint", "-e", NODE_START]).arg(&manifest.entry).env(SHIM, NODE);
        }
        Runtime::Go => command = Command::new(build_go(manifest)?),
        Runtime::Embedded | Runtime::Executable => {
            command = Command::new(&manifest.entry);
            command.args(&manifest.arguments);
        }
    }
    // No program could be started under a setting that is named `path`.
    for (name, value) in
        module.settings.environment.iter().filter(|(name, _)| !["PATH", "HOME"].contains(&name.as_str()))
    {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}

/// Into the user's cache. Go does nothing if the program there is current.
fn build_go(manifest: &Manifest) -> Result<PathBuf, String> {
    let cache =
        dirs::cache_dir().ok_or("there is no cache folder to build it in; set HOME")?.join("weir/modules");
    let (program, source) =
        (cache.join(format!("{:016x}", hash(&manifest.folder))), manifest.folder.join("src"));
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(program.with_extension("lock")));
    let _lock = (lock.and_then(|file| file.lock().map(|()| file)))
        .map_err(|error| format!("cannot write to {}: {error}", cache.display()))?;
    let mut go = Command::new("go");
    go.args(["build", "-buildvcs=false", "-o"]).arg(&program).current_dir(&source).stdin(Stdio::null());
    let built = go.output().map_err(|error| format!("cannot run go: {error}"))?;
    if built.status.success() {
        return Ok(program);
    }
    let said = String::from_utf8_lossy(&built.stderr);
    let first = said.lines().find(|line| !line.starts_with('#')).unwrap_or("it does not build");
    Err(match first.strip_prefix("./").and_then(|rest| rest.split_once(": ")) {
        Some((place, message)) => format!("{message}\n{}", source.join(place).display()),
        None => first.to_owned(),
    })
}
