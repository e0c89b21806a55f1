//! Modules. `probe/` has one that does what each event tells it to, in each language.

mod commands;
mod conformance;
mod embedded;
mod furnace;
mod instances;
mod processes;
mod serving;
mod settings;

use std::ops::Deref;
use std::process::Command;
use std::{env, fs};

use crate::support::binary::{Exit, Folder};
use crate::support::services::{program, skip};
use crate::support::{parse_lines, project};

/// A scratch folder in which weir finds what one runtime needs.
struct Bench {
    folder: Folder,
    runtime: &'static str,
    path: std::ffi::OsString,
}

impl Deref for Bench {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Bench {
    fn new(runtime: &'static str) -> Option<Self> {
        let mut path: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        match runtime {
            "go" => {
                path.insert(0, std::path::Path::new(program("go/bin/go")?.get_program()).parent()?.into())
            }
            "node" if Command::new("node").arg("-v").output().is_err() => skip("node is not installed")?,
            _ => {}
        }
        Some(Self { folder: Folder::new(), runtime, path: env::join_paths(path).ok()? })
    }

    /// With the probe as the module `probe`, under `home`.
    fn probe(runtime: &'static str, home: &str) -> Option<Self> {
        let bench = Self::new(runtime)?;
        let put = |name: &str, text: String| bench.write(&format!("{home}modules/probe/{name}"), text);
        put("module.yaml", format!("runtime: {runtime}"));
        put("config.yaml", fixture("config.yaml"));
        put(&format!("src/{}", bench.entry()), fixture(bench.entry()));
        if runtime == "go" {
            put("src/go.mod", "module probe\n\ngo 1.23\n".into());
            put("src/weir.go", fs::read_to_string(project().join("crates/modules/shims/weir.go")).unwrap());
        }
        Some(bench)
    }

    fn entry(&self) -> &'static str {
        match self.runtime {
            "go" => "main.go",
            "python" => "main.py",
            _ => "index.js",
        }
    }

    fn weir(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_weir"), arguments);
        command.env("PATH", &self.path).env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"));
        command.env_remove("XDG_CACHE_HOME");
        command
    }

    fn exit(&self, arguments: &[&str]) -> Exit {
        Exit::of(self.weir(arguments).spawn().unwrap())
    }

    /// Returns the output, and the reason of each reject.
    #[track_caller]
    fn pass(&self, operators: &str, input: &str) -> (String, Vec<String>) {
        self.write("in.json", input);
        self.write("rejects.json", "");
        let exit = self.exit(&["--rejects", "rejects.json", &format!("from in.json | {operators}")]);
        (exit.ends(0, ""), self.reasons())
    }

    fn reasons(&self) -> Vec<String> {
        parse_lines(&self.read("rejects.json"))
            .iter()
            .map(|letter| letter["reason"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn fixture(name: &str) -> String {
    fs::read_to_string(project().join("crates/cli/tests/modules/probe").join(name)).unwrap()
}

fn lines(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}
