//! `weir deploy`, and the runtime of the functions that it writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Subcommand};
use weir_api::{Diagnostic, Level, Registry};
use weir_deploy::{Order, Written, aws, kubernetes, lambda};
use weir_node::{Folder, Log, Stack};

use crate::arguments::Options;
use crate::console::Console;
use crate::stacks::{Which, fail, show};
use crate::{print, refuse};

/// Lists what an earlier run has written, which is all that a later one may replace or remove.
const LEDGER: &str = ".weir-deploy";

#[derive(Subcommand)]
pub enum Platform {
    /// Writes a CloudFormation template, the bundle of its Lambda functions, and a script that applies them
    Aws {
        #[command(flatten)]
        request: Request,
        /// The weir that the functions run [default: this one]
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
    /// Writes a Helm chart
    Kubernetes(Request),
}

#[derive(Args)]
pub struct Request {
    #[command(flatten)]
    which: Which,
    /// A new folder, or one that this command has written before
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the deployment is called [default: the name of the stack's folder]
    #[arg(long)]
    name: Option<String>,
    /// Another file or folder of the stack that its pipelines need
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
}

/// The error is an exit status; its cause has been reported.
pub fn run(platform: Platform, registry: Arc<Registry>) -> Result<u8, u8> {
    // The process is about to leave the folder that these are relative to.
    let whole = |path: std::io::Result<PathBuf>| {
        path.and_then(std::path::absolute).map_err(|error| refuse(&error.into()))
    };
    let (Request { which, out: shown, name, with }, binary) = match platform {
        Platform::Aws { request, binary } => {
            (request, Some(whole(binary.map_or_else(std::env::current_exe, Ok))?))
        }
        Platform::Kubernetes(request) => (request, None),
    };
    let (out, environment) = (whole(Ok(shown.clone()))?, which.environment.env);
    let mut folder =
        Folder::enter(&which.folder, environment.clone(), registry).map_err(|error| refuse(&error))?;
    folder.ignores_topics = binary.is_some();
    let stack = Stack::load(&folder).map_err(|problems| show(&problems))?;
    let home = whole(std::env::current_dir())?;
    let own_name = || {
        home.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace(['_', '.', ' '], "-")
    };
    let order = Order { name: name.unwrap_or_else(own_name), environment, extras: with };
    let (written, next) = match &binary {
        Some(binary) => (
            aws::write(&folder, &stack, &order, binary),
            format!("{} apply BUCKET", shown.join("deploy.sh").display()),
        ),
        None => (
            kubernetes::write(&folder, &stack, &order),
            format!("helm upgrade --install {} {}", order.name, shown.display()),
        ),
    };
    let Written { files, warnings } = written.map_err(|problems| show(&problems))?;
    warnings.iter().for_each(|warning| Console::default().report(warning));
    store(&out, &files).map_err(|error| fail(&error.about(&shown.display().to_string())))?;
    Ok(print(format!("wrote {}; apply it with `{next}`\n", shown.display()).as_bytes()))
}

fn store(out: &Path, files: &[(PathBuf, Vec<u8>)]) -> Result<(), Diagnostic> {
    let earlier = fs::read_to_string(out.join(LEDGER)).unwrap_or_default();
    let earlier: Vec<&Path> = earlier.lines().skip(1).map(Path::new).collect();
    if let Some((path, _)) =
        files.iter().find(|(path, _)| out.join(path).exists() && !earlier.contains(&&**path))
    {
        return Err(Diagnostic::error(format!("{} is there, and weir has not written it", path.display()))
            .help("name a new folder"));
    }
    let is_inside =
        |path: &&&Path| path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    earlier.iter().filter(is_inside).for_each(|path| _ = fs::remove_file(out.join(path)));
    fs::create_dir_all(out)?;
    let listed = files.iter().map(|(path, _)| format!("{}\n", path.display()));
    fs::write(out.join(LEDGER), listed.fold("weir deploy 1\n".to_owned(), |all, line| all + &line))?;
    for (path, bytes) in files.iter().map(|(path, bytes)| (out.join(path), bytes)) {
        path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(&path, bytes)?;
        if bytes.starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

pub fn serve_function(which: Which, options: &Options, registry: Arc<Registry>) -> Result<u8, u8> {
    let mut folder =
        Folder::enter(&which.folder, which.environment.env, registry).map_err(|error| refuse(&error))?;
    folder.ignores_topics = true;
    let log = Log::new(Level::Info, true, Vec::new()).map_err(|error| refuse(&error))?;
    weir_modules::set_log(move |line| log.say(Level::Info, None, line));
    lambda::serve(&folder, crate::running::settings(options), log).map(|()| 0).map_err(|error| fail(&error))
}
