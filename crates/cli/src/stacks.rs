//! The commands that work on a stack.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use weir_api::{Diagnostic, Level, Registry, Topics};
use weir_engine::Plan;
use weir_node::{Folder, Log, Problem, Serving, SharedTopics, Signals, Stack, testing};

use crate::arguments::{Options, STACK_STATE, word};
use crate::console::Console;
use crate::running::{count, settings};
use crate::{BAD_USAGE, FAILED, print, refuse};

#[derive(Args)]
pub struct Which {
    /// The stack's folder, an eevy conf.yml or a blob-to-queue.yaml
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    #[command(flatten)]
    pub environment: Environment,
}

#[derive(Args)]
pub struct Environment {
    /// Uses the variables of this environment in the stack's weir.yaml
    #[arg(long, value_name = "NAME", env = "WEIR_ENV")]
    pub env: Option<String>,
}

#[derive(Args)]
pub struct Serve {
    /// The stack's folder, an eevy conf.yml or a blob-to-queue.yaml [default: this folder, or no stack if it is none]
    folder: Option<PathBuf>,
    #[command(flatten)]
    environment: Environment,
    /// The address of the page and the API [default: the one in weir.yaml, or 127.0.0.1:5160]
    #[arg(long, value_name = "[HOST:]PORT")]
    listen: Option<String>,
    /// How long a pipeline that is being stopped may take to deliver what it holds
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = word::<Duration>)]
    stop_timeout: Duration,
    /// The least important entries that are logged: error, warning, info or debug [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = word::<Level>)]
    log_level: Option<Level>,
    /// [default: text on a terminal, and otherwise json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Graph {
    #[command(flatten)]
    which: Which,
    #[arg(long, default_value = "graphviz")]
    format: GraphFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum GraphFormat {
    #[value(alias = "dot")]
    Graphviz,
    Mermaid,
}

pub fn show(problems: &[Problem]) -> u8 {
    problems.iter().for_each(|problem| Console::default().say(&problem.rendered));
    BAD_USAGE
}

pub fn fail(error: &Diagnostic) -> u8 {
    Console::default().report(error);
    FAILED
}

/// Here and below, the error is an exit status whose cause has been reported.
pub fn open(which: Which, registry: Arc<Registry>) -> Result<(Folder, Stack), u8> {
    load(Folder::enter(&which.folder, which.environment.env, registry).map_err(|error| refuse(&error))?)
}

fn load(folder: Folder) -> Result<(Folder, Stack), u8> {
    let stack = Stack::load(&folder).map_err(|problems| show(&problems))?;
    Ok((folder, stack))
}

/// In a stack whose topics are on Kafka, a command's topics are there too.
pub fn connect(plan: &mut Plan, console: &Console, registry: Arc<Registry>) -> Result<(), u8> {
    if plan.topics() == Topics::default() || !Path::new("weir.yaml").is_file() {
        return Ok(());
    }
    let environment = std::env::var("WEIR_ENV").ok();
    let folder =
        Folder::enter(Path::new("."), environment, registry.clone()).map_err(|error| refuse(&error))?;
    if SharedTopics::are_set_in(&folder)
        && let Some(topics) = Stack::load(&folder).map_err(|problems| show(&problems))?.shared_topics()
    {
        topics.connect(plan, &registry).inspect_err(|error| console.report(error)).map_err(|_| BAD_USAGE)?;
    }
    Ok(())
}

pub fn new(folder: &Path) -> Result<u8, u8> {
    weir_node::scaffold(folder).map_err(|error| fail(&error))?;
    let folder = folder.display();
    Ok(print(
        format!("made a stack in {folder}; try `weir test {folder}` and `weir serve {folder}`\n").as_bytes(),
    ))
}

pub fn check(which: Which, registry: Arc<Registry>) -> Result<u8, u8> {
    let pipelines = open(which, registry)?.1.pipeline_count();
    Ok(print(format!("the stack is valid, and has {}\n", count(pipelines as u64, "pipeline")).as_bytes()))
}

pub fn graph(Graph { which, format }: Graph, registry: Arc<Registry>) -> Result<u8, u8> {
    let graph = weir_node::Graph::of(&open(which, registry)?.1);
    let text = match format {
        GraphFormat::Graphviz => graph.graphviz(),
        GraphFormat::Mermaid => graph.mermaid(),
    };
    Ok(print(text.as_bytes()))
}

pub fn test(which: Which, options: &Options, registry: Arc<Registry>) -> Result<u8, u8> {
    let (folder, stack) = open(which, registry)?;
    let cases = testing::cases(&folder).map_err(|problem| show(&[*problem]))?;
    if cases.is_empty() {
        let help = "add tests/PIPELINE.test; a stack from `weir new DIR` has one to copy";
        return Err(refuse(&Diagnostic::error("the stack has no tests").help(help)));
    }
    Ok(tell(cases.iter().map(|case| (case, case.run(&stack, &settings(options))))))
}

/// Prints each case's outcome as it comes, and returns the exit status.
pub fn tell<'c>(outcomes: impl Iterator<Item = (&'c testing::Case, Result<(), String>)>) -> u8 {
    let (mut passes, mut failures) = (0, 0);
    for (case, outcome) in outcomes {
        passes += usize::from(outcome.is_ok());
        failures += usize::from(outcome.is_err());
        let text = match outcome {
            Ok(()) => format!("ok      {}\n", case.heading),
            Err(faults) => format!("FAILED  {}\n\n    {}\n\n", case.heading, faults.replace('\n', "\n    ")),
        };
        print(text.as_bytes());
    }
    let status = print(format!("{passes} passed, {failures} failed\n").as_bytes());
    if failures > 0 { FAILED } else { status }
}

pub fn serve(serve: Serve, options: &Options, registry: Arc<Registry>) -> Result<u8, u8> {
    let signals = Signals::default();
    let mut registered = flag::register(SIGHUP, signals.reload.clone());
    for number in [SIGINT, SIGTERM] {
        // The first signal asks the node to stop, and a second does not wait for it.
        registered = registered
            .and_then(|_| flag::register_conditional_shutdown(number, 128 + number, signals.stop.clone()))
            .and_then(|_| flag::register(number, signals.stop.clone()));
    }
    registered.expect("these signals can be handled");
    // These are relative to where the command was given, and the process is about to leave that folder.
    let whole = |path: &PathBuf| std::path::absolute(path).map_err(|error| refuse(&error.into()));
    let path = serve.folder.or_else(|| Some(PathBuf::from(".")).filter(|here| Folder::is_stack(here)));
    let state = whole(&match &path {
        Some(path) if options.state.is_none() => Folder::home_of(path).join(STACK_STATE),
        _ => options.state_folder(),
    })?;
    let settings = weir_engine::Settings {
        rejects: options.rejects.as_ref().map(whole).transpose()?,
        ..settings(options)
    };
    let (folder, stack) = match path {
        Some(folder) => open(Which { folder, environment: serve.environment }, registry)?,
        None => load(Folder::bare(serve.environment.env, registry))?,
    };
    let translation = folder.translation().map_err(|error| refuse(&error))?.unwrap_or_default();
    translation.notes.iter().for_each(|note| Console::default().report(&Diagnostic::note(note)));
    let level = serve.log_level.or(translation.logging.level).unwrap_or(Level::Info);
    let is_json =
        serve.log_format.map_or(!std::io::stderr().is_terminal(), |format| format == LogFormat::Json);
    let log = Log::new(level, is_json, translation.logging.books).map_err(|error| refuse(&error))?;
    weir_modules::set_log(move |line| log.say(Level::Info, None, line));
    let (listen, stop_within) = (serve.listen, serve.stop_timeout);
    let served = weir_node::serve(
        folder,
        stack,
        Serving { listen, state, stop_within, log, reloads_on_save: !translation.is_fixed, settings },
        &signals,
    );
    served.map(|is_clean| if is_clean { 0 } else { FAILED }).map_err(|error| fail(&error))
}
