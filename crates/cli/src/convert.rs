//! `weir convert`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use clap::Args;
use weir_api::{Diagnostic, Registry};
use weir_node::Translation;

use crate::console::Console;
use crate::stacks::{Environment, Which, fail, open};
use crate::{print, refuse};

#[derive(Args)]
pub struct Convert {
    /// An eevy conf.yml, a blob-to-queue.yaml or the folder of a Furnace stack
    path: PathBuf,
    #[command(flatten)]
    environment: Environment,
    /// Makes a stack of them in this folder, rather than print them
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Convert { path, environment, out }: Convert, registry: Arc<Registry>) -> Result<u8, u8> {
    let out = out.map(std::path::absolute).transpose().map_err(|error| refuse(&error.into()))?;
    let (folder, _) = open(Which { folder: path, environment }, registry)?;
    let translation = folder.translation().map_err(|error| refuse(&error))?;
    let translation = translation.ok_or_else(|| refuse(&Diagnostic::error("this is a stack already")))?;
    translation.notes.iter().for_each(|note| Console::default().report(&Diagnostic::note(note)));
    let Some(out) = out else {
        let files = files(&translation).map(|(path, text)| format!("// {path}\n{text}"));
        return Ok(print(files.collect::<Vec<_>>().join("\n").as_bytes()));
    };
    weir_node::create(&out, files(&translation)).map_err(|error| fail(&error))?;
    for module in &translation.modules {
        copy(module, &out).map_err(|error| {
            fail(&Diagnostic::from(error).about(&format!("cannot copy {}", module.display())))
        })?;
    }
    Ok(print(format!("made a stack in {}\n", out.display()).as_bytes()))
}

/// To the same relative path under `out`.
fn copy(folder: &Path, out: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(folder).follow_links(true) {
        let entry = entry.map_err(io::Error::other)?;
        let (from, to) = (entry.path(), out.join(entry.path()));
        if from.is_dir() { fs::create_dir_all(to)? } else { _ = fs::copy(from, to)? }
    }
    Ok(())
}

/// Each pipeline says where the secrets are that it needs.
fn files(translation: &Translation) -> impl Iterator<Item = (String, String)> {
    translation.pipelines.iter().map(|(name, text)| {
        let needed =
            translation.secrets.iter().filter(|secret| text.contains(&format!("\"{}\"", secret.name)));
        let comments = needed.map(|secret| {
            format!("// Set {} to the secret of `{}`.\n", secret.name, secret.setting.escape_debug())
        });
        (format!("pipelines/{name}.weir"), comments.collect::<String>() + text)
    })
}
