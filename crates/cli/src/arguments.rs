//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use weir_api::time::{TimeZone, parse_zone};
use weir_api::{FromWord, Size};

/// The state folder of a stack.
pub const STACK_STATE: &str = ".weir";

const EXAMPLES: &str = "Examples:
  weir 'from dns.json.gz | where id.orig_h in 10.0.0.0/8 | top query | head 10'
  weir 'from logs/*.csv | summarize bytes = sum(size) by host | to totals.json'
  tail -f app.json | weir 'where level == \"error\" | select time, message'";

/// Collects, parses, shapes and routes security and operations events.
#[derive(Parser)]
#[command(name = "weir", version, disable_help_subcommand = true, arg_required_else_help = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Prints how a pipeline would run
    Explain(Input),
    /// Checks a stack, a pipeline file, a folder of them or a pipeline's text, without connecting to anything
    Check {
        #[arg(default_value = ".")]
        path: String,
        #[command(flatten)]
        environment: crate::stacks::Environment,
    },
    /// Makes a stack: a folder of pipelines that run together
    New { folder: PathBuf },
    /// Runs a stack until it is stopped, with a web page to watch it and to explore events
    Serve(crate::stacks::Serve),
    /// Prints the pipelines that another system's configuration amounts to
    Convert(crate::convert::Convert),
    /// Runs a stack's tests
    Test(crate::stacks::Which),
    /// Makes or tests a module: code of your own for a pipeline
    #[command(subcommand)]
    Module(crate::modules::Action),
    /// Prints how a stack's sources, pipelines, topics and sinks connect, for Graphviz or Mermaid
    Graph(crate::stacks::Graph),
    /// Writes what runs a stack on Kubernetes or on AWS Lambda
    #[command(subcommand)]
    Deploy(crate::deploy::Platform),
    /// Is the runtime of a function that `weir deploy aws` has written
    #[command(hide = true)]
    Lambda(crate::stacks::Which),
    /// Writes the man pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Shows dead letters, or sends them through a pipeline again
    #[command(subcommand)]
    Rejects(crate::rejects::Action),
    /// Shows the topics and their subscribers, or removes a subscriber
    #[command(subcommand)]
    Topics(crate::topics::Action),
    /// Describes an operator, connector, format or function, or lists them
    Help { name: Option<String> },
    /// Prints a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Input {
    /// The pipeline, in quotes
    pub pipeline: Vec<String>,
    /// Reads the pipeline from a file
    #[arg(short, long, conflicts_with = "pipeline")]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Options {
    /// Adds rejected records to this file, as JSON lines
    #[arg(long, global = true, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Prints what became of each stage's events
    #[arg(long, global = true)]
    pub stats: bool,
    /// How many workers to use [default: one for each core, up to 16]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// How much one operator may hold in memory before it spills to disk or refuses
    #[arg(long, global = true, value_name = "SIZE", default_value = "512Mi", value_parser = word::<Size>)]
    pub memory: Size,
    /// Where weir keeps what outlasts a run [default: .weir in a stack, or else the user's state folder]
    #[arg(long, global = true, value_name = "DIR", env = "WEIR_STATE")]
    pub state: Option<PathBuf>,
    /// About how long to wait after a first failed attempt; each further one doubles it [default: 200ms]
    #[arg(long, global = true, value_name = "DURATION", env = "WEIR_RETRY_DELAY", value_parser = word::<Duration>)]
    pub retry_delay: Option<Duration>,
    /// The zone of times that name none, such as UTC or Europe/Oslo [default: the machine's]
    #[arg(long, global = true, value_name = "ZONE", value_parser = zone)]
    pub timezone: Option<TimeZone>,
}

impl Options {
    pub fn state_folder(&self) -> PathBuf {
        let users = || dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| folder.join("weir"));
        let has_been_served = || Path::new("pipelines").is_dir() && Path::new(STACK_STATE).is_dir();
        let stacks = || (Path::new("weir.yaml").is_file() || has_been_served()).then(|| STACK_STATE.into());
        self.state.clone().or_else(stacks).or_else(users).unwrap_or_else(|| STACK_STATE.into())
    }
}

pub fn word<T: FromWord>(word: &str) -> Result<T, String> {
    T::from_word(word).map_err(|expected| format!("expected {expected}"))
}

fn zone(word: &str) -> Result<TimeZone, &'static str> {
    parse_zone(word).ok_or("expected a name such as Europe/Oslo, or an offset such as +02:00")
}
