//! `weir deploy` and the packages, held against validators and emulators.

mod aws;
mod functions;
mod kubernetes;
mod packages;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::binary::{Exit, Folder};
use crate::support::services::program;

const WEIR: &str = env!("CARGO_BIN_EXE_weir");

impl Folder {
    /// Runs one of the programs that `scripts/services` installs, and returns its output.
    #[track_caller]
    fn tool(&self, path: &str, arguments: &[&str]) -> Option<Exit> {
        Some(Exit::of(self.command(program(path)?.get_program().to_str()?, arguments).spawn().unwrap()))
    }

    /// As PyYAML reads them, which is by the older and more eager rules.
    fn documents(&self, name: &str) -> Option<Vec<Value>> {
        let script = "import json, sys, yaml; print(json.dumps([one for one in yaml.safe_load_all(open(sys.argv[1])) if one]))";
        serde_json::from_str(&self.tool("deployment/bin/python", &["-c", script, name])?.ok()).ok()
    }

    /// The tests' own weir is too large for Lambda, so the bundle gets a script that starts it.
    fn deploy_aws(&self, options: &[&str]) -> Exit {
        self.write("launcher", format!("#!/bin/sh\nexec '{WEIR}' \"$@\"\n"));
        fs::set_permissions(self.path("launcher"), fs::Permissions::from_mode(0o755)).unwrap();
        self.feed(&[&["deploy", "aws", "s", "--name", "shop", "--binary", "launcher"], options].concat(), "")
    }
}
