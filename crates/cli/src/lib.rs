//! The `weir` command. It assembles the registry, and talks to the user.

mod arguments;
mod console;
mod convert;
mod deploy;
mod modules;
pub mod reference;
mod rejects;
mod running;
mod stacks;
mod topics;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use arguments::{Arguments, Command, Input};
use clap::{CommandFactory, Parser};
use console::Console;
use weir_api::{Diagnostic, Registry};
use weir_engine::Plan;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const SOME_REJECTED: u8 = 3;

/// Every part that weir has.
pub fn registry() -> Registry {
    Registry {
        operators: weir_operators::operators()
            .into_iter()
            .chain(weir_streams::operators())
            .chain(weir_packets::operators())
            .chain(weir_enrich::operators())
            .chain(weir_sigma::operators())
            .chain(weir_columnar::operators())
            .chain(weir_index::operators())
            .chain(weir_topic::operators())
            .chain(weir_modules::operators())
            .collect(),
        connectors: weir_connectors::connectors()
            .into_iter()
            .chain(weir_cloud::connectors())
            .chain(weir_wire::connectors())
            .chain(weir_kafka::connectors())
            .chain(weir_aws::connectors())
            .chain(weir_brokers::connectors())
            .chain(weir_handlers::connectors())
            .chain(weir_modules::connectors())
            .chain(weir_monitoring::connectors())
            .chain(weir_index::connectors())
            .chain(weir_enrich::connectors())
            .collect(),
        formats: weir_formats::formats()
            .into_iter()
            .chain(weir_packets::formats())
            .chain(weir_columnar::formats())
            .collect(),
        codecs: weir_formats::CODECS,
        functions: families().into_iter().flat_map(|(_, members)| members).copied().collect(),
        aggregates: weir_functions::aggregates(),
    }
}

/// The functions, under the headings of the reference.
fn families() -> Vec<(&'static str, &'static [&'static weir_api::FunctionDef])> {
    weir_functions::families()
        .into_iter()
        .chain([("Flows", weir_packets::FUNCTIONS), ("Names and pseudonyms", weir_enrich::FUNCTIONS)])
        .collect()
}

pub fn main() -> ExitCode {
    main_with(registry())
}

/// The whole command, for a program that adds parts of its own to [`registry`].
pub fn main_with(registry: Registry) -> ExitCode {
    let Arguments { command, input, options } = Arguments::parse();
    if let Some(zone) = &options.timezone {
        weir_api::time::set_default_zone(zone.clone());
    }
    let registry = Arc::new(registry);
    let status = match command {
        None => plan(&input, &registry).and_then(|(mut plan, console)| {
            stacks::connect(&mut plan, &console, registry)?;
            Ok(running::run(plan, console, &options))
        }),
        Some(Command::Explain(input)) => {
            plan(&input, &registry).map(|(plan, _)| print(plan.explain().as_bytes()))
        }
        Some(Command::Check { path, environment }) if weir_node::Folder::is_stack(Path::new(&path)) => {
            stacks::check(stacks::Which { folder: path.into(), environment }, registry)
        }
        Some(Command::Check { path, .. }) => check(&path, &registry),
        Some(Command::New { folder }) => stacks::new(&folder),
        Some(Command::Serve(serve)) => stacks::serve(serve, &options, registry),
        Some(Command::Convert(convert)) => convert::run(convert, registry),
        Some(Command::Test(which)) => stacks::test(which, &options, registry),
        Some(Command::Module(action)) => modules::run(action, &options, registry),
        Some(Command::Deploy(platform)) => deploy::run(platform, registry),
        Some(Command::Lambda(which)) => deploy::serve_function(which, &options, registry),
        Some(Command::Manual { folder }) => clap_mangen::generate_to(Arguments::command(), folder)
            .map(|()| 0)
            .map_err(|error| stacks::fail(&error.into())),
        Some(Command::Graph(graph)) => stacks::graph(graph, registry),
        Some(Command::Rejects(action)) => rejects::run(action, &options),
        Some(Command::Topics(action)) => Ok(topics::run(&action, &options)),
        Some(Command::Help { name }) => match reference::help(name.as_deref(), &registry) {
            Ok(text) => Ok(print(text.as_bytes())),
            Err(error) => Err(refuse(&error)),
        },
        Some(Command::Completions { shell }) => {
            let topics = clap::builder::PossibleValuesParser::new(reference::topics(&registry));
            let mut command = Arguments::command()
                .mut_subcommand("help", |help| help.mut_arg("name", |name| name.value_parser(topics)));
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "weir", &mut script);
            Ok(print(&script))
        }
    };
    weir_modules::end_processes();
    status.unwrap_or_else(|status| status).into()
}

/// Reports a mistake that is not in a pipeline's text.
fn refuse(error: &Diagnostic) -> u8 {
    Console::default().report(error);
    BAD_USAGE
}

fn print(text: &[u8]) -> u8 {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Console::default().report(&error.into());
            FAILED
        }
        _ => 0,
    }
}

/// The error is an exit status; its cause has been reported.
fn plan(input: &Input, registry: &Arc<Registry>) -> Result<(Plan, Console), u8> {
    let (text, path) = match (&input.file, input.pipeline.as_slice()) {
        (Some(path), _) => {
            let text = std::fs::read_to_string(path).map_err(|error| {
                refuse(&Diagnostic::from(error).about(&format!("cannot read {}", path.display())))
            })?;
            (weir_node::program_text(&text).to_owned(), Some(path.display().to_string()))
        }
        (None, []) => {
            return Err(refuse(
                &Diagnostic::error("there is no pipeline")
                    .help("try `weir 'from FILE | head'`, or `weir help`"),
            ));
        }
        (None, [word]) if registry.operator(word).is_none() && Path::new(word).is_file() => {
            let help = format!(
                "read its events with `weir 'from {word}'`, or run it as a pipeline with `weir -f {word}`"
            );
            return Err(refuse(&Diagnostic::error(format!("`{word}` is a file, not a pipeline")).help(help)));
        }
        (None, words) => (words.join(" "), None),
    };
    let console = Console { text, path, ..Console::default() };
    match Plan::new(&console.text, registry.clone(), console.secrets.clone()) {
        Ok(plan) => Ok((plan, console)),
        Err(error) => {
            console.report(&error);
            Err(BAD_USAGE)
        }
    }
}

fn check(path: &str, registry: &Arc<Registry>) -> Result<u8, u8> {
    let file = |path: &Path| Input { file: Some(path.to_owned()), pipeline: Vec::new() };
    let mut inputs = Vec::new();
    if Path::new(path).is_dir() {
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry.map_err(|error| refuse(&Diagnostic::error(error.to_string())))?;
            inputs.extend(
                entry.path().extension().is_some_and(|ending| ending == "weir").then(|| file(entry.path())),
            );
        }
    } else if Path::new(path).exists() || !path.contains(char::is_whitespace) {
        inputs.push(file(Path::new(path)));
    } else {
        inputs.push(Input { file: None, pipeline: vec![path.to_owned()] });
    }
    match (inputs.len(), inputs.iter().filter(|input| plan(input, registry).is_err()).count()) {
        (0, _) => Err(refuse(&Diagnostic::error(format!("there is no .weir file in {path}")))),
        (1, 0) => Ok(print(b"the pipeline is valid\n")),
        (count, 0) => Ok(print(format!("all {count} pipelines are valid\n").as_bytes())),
        _ => Err(BAD_USAGE),
    }
}
