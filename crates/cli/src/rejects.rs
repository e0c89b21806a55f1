//! `weir rejects`: showing dead letters, and sending them through a pipeline again.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::{Args, Subcommand};
use serde_json::Value;
use weir_api::{Diagnostic, Fault, Result};
use weir_node::letters::{Letters, Replay};

use crate::arguments::{Input, Options};
use crate::console::Console;
use crate::{FAILED, refuse, running};

#[derive(Subcommand)]
pub enum Action {
    /// Prints the dead letters that have not been replayed, as JSON lines
    List(Choice),
    /// Gives each one's data to a pipeline that has no source, such as 'read syslog | publish logs'
    Replay {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        input: Input,
    },
}

#[derive(Args, Clone)]
pub struct Choice {
    /// Takes the letters of this file [default: all in the state folder]
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Only those whose source has this text in it
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// Only those of a node's pipeline that has this text in its name
    #[arg(long = "pipeline", value_name = "TEXT")]
    owner: Option<String>,
    /// Only those whose stage has this text in it
    #[arg(long, value_name = "TEXT")]
    stage: Option<String>,
    /// Only those whose reason has this text in it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Also those that have been replayed or discarded
    #[arg(long)]
    all: bool,
}

/// The error is an exit status; its cause has been reported.
pub fn run(action: Action, options: &Options) -> Result<u8, u8> {
    let (Action::List(choice) | Action::Replay { choice, .. }) = &action;
    let letters = choice.clone().letters(&options.state_folder()).map_err(|error| refuse(&error))?;
    match action {
        Action::Replay { input, .. } => replay(letters, &input, options),
        Action::List(_) => {
            let mut out = BufWriter::new(io::stdout().lock());
            let printed = |outcome: io::Result<()>| match outcome {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Fault::Closed),
                other => Ok(other.map_err(Diagnostic::from)?),
            };
            let listed = letters.each(&mut |letter| printed(out.write_all(letter.line)));
            match listed.and_then(|()| printed(out.flush())) {
                Ok(()) | Err(Fault::Closed) => Ok(0),
                Err(fault) => {
                    Console::default().report(&fault.into_error());
                    Err(FAILED)
                }
            }
        }
    }
}

impl Choice {
    fn letters(self, state: &Path) -> Result<Letters> {
        let Self { from, source, owner, stage, reason, all } = self;
        let wishes = [("source", source), ("pipeline", owner), ("stage", stage), ("reason", reason)];
        let is_chosen = move |fields: &Value| {
            wishes.iter().all(|(name, wanted)| {
                wanted.iter().all(|wanted| fields[name].as_str().is_some_and(|text| text.contains(wanted)))
            })
        };
        let warn = Arc::new(|warning| Console::default().report(&warning));
        let mut letters = Letters::new(from, state, warn)?.only(is_chosen);
        letters.has_settled = all;
        Ok(letters)
    }
}

fn replay(letters: Letters, input: &Input, options: &Options) -> Result<u8, u8> {
    let (replay, mut registry) = (Replay::new(letters), crate::registry());
    let (done, uses) = (replay.done.clone(), Arc::new(AtomicU64::new(0)));
    let stdin = registry.connectors.iter_mut().find(|connector| connector.name == "stdin");
    let counted = uses.clone();
    stdin.and_then(|stdin| stdin.source.as_mut()).expect("standard input is a source").replace(move || {
        counted.fetch_add(1, Relaxed);
        Box::new(replay.clone())
    });
    let (mut plan, console) = crate::plan(input, &registry.into())?;
    if uses.load(Relaxed) == 0 {
        let error =
            Diagnostic::error("the dead letters are this pipeline's input, so it cannot have a source");
        return Err(refuse(
            &error.help("leave the source out, and begin with `read FORMAT` unless they are JSON"),
        ));
    }
    crate::stacks::connect(&mut plan, &console, crate::registry().into())?;
    let status = running::run(plan, console, options);
    Console::default()
        .report(&Diagnostic::note(format!("{} replayed", running::count(done.load(Relaxed), "dead letter"))));
    Ok(status)
}
