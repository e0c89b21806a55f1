//! `weir rejects`: showing dead letters, and sending them through a pipeline again.
//!
//! A file of letters is never changed, since a run may still add to it. The offsets of those that have been
//! replayed are listed beside it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine;
use clap::{Args, Subcommand};
use serde_json::Value;
use weir_api::{Ack, Diagnostic, Fault, Inlet, Outcome, Result, Source, SourceFacts};

use crate::arguments::{Input, Options};
use crate::console::Console;
use crate::{FAILED, refuse, running};

/// How many letters are noted as replayed at once.
const GROUP: usize = 4096;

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

#[derive(Args, Clone, Default)]
pub struct Choice {
    /// Takes the letters of this file [default: all in the state folder]
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Only those whose source has this text in it
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// Only those whose stage has this text in it
    #[arg(long, value_name = "TEXT")]
    stage: Option<String>,
    /// Only those whose reason has this text in it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Also those that have been replayed
    #[arg(long)]
    all: bool,
}

/// The error is an exit status; its cause has been reported.
pub fn run(action: Action, options: &Options) -> Result<u8, u8> {
    let (Action::List(choice) | Action::Replay { choice, .. }) = &action;
    let letters = Letters::of(choice, &options.state_folder()).map_err(|error| refuse(&error))?;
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

/// Visits what `weir rejects list` would print, each with its size.
pub fn visit_all(state: &Path, visit: &mut dyn FnMut(Value, usize)) -> Result<()> {
    let mut visit = |letter: Letter| {
        visit(letter.fields, letter.line.len());
        Ok(())
    };
    Letters::of(&Choice::default(), state)?.each(&mut visit).map_err(Fault::into_error)
}

fn replay(letters: Letters, input: &Input, options: &Options) -> Result<u8, u8> {
    let (replay, mut registry) = (Replay { letters, done: Arc::default() }, crate::registry());
    let (done, uses) = (replay.done.clone(), Arc::new(AtomicU64::new(0)));
    let stdin = registry.connectors.iter_mut().find(|connector| connector.name == "stdin");
    let counted = uses.clone();
    stdin.and_then(|stdin| stdin.source.as_mut()).expect("standard input is a source").replace(move || {
        counted.fetch_add(1, Relaxed);
        Box::new(replay.clone())
    });
    let (plan, console) = crate::plan(input, &registry.into())?;
    if uses.load(Relaxed) == 0 {
        let error =
            Diagnostic::error("the dead letters are this pipeline's input, so it cannot have a source");
        return Err(refuse(
            &error.help("leave the source out, and begin with `read FORMAT` unless they are JSON"),
        ));
    }
    let status = running::run(plan, console, options);
    Console::default()
        .report(&Diagnostic::note(format!("{} replayed", running::count(done.load(Relaxed), "dead letter"))));
    Ok(status)
}

#[derive(Clone)]
struct Letters {
    choice: Choice,
    /// Each with its length at the start, so that what is rejected again is not met again.
    files: Vec<(PathBuf, u64)>,
}

struct Letter<'l> {
    file: &'l Path,
    offset: u64,
    line: &'l [u8],
    fields: Value,
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| Diagnostic::error(format!("cannot read {}: {error}", path.display()))
}

fn record_of(file: &Path) -> PathBuf {
    file.with_added_extension("replayed")
}

impl Letters {
    fn of(choice: &Choice, state: &Path) -> Result<Self> {
        let (mut paths, folder) = (choice.from.clone(), state.join("rejects"));
        if paths.is_empty() && folder.exists() {
            let entries = fs::read_dir(&folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
            paths = entries.map_err(unreadable(&folder))?;
            paths.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
            paths.sort();
        }
        let measure = |path: PathBuf| Ok((path.clone(), path.metadata().map_err(unreadable(&path))?.len()));
        Ok(Self { choice: choice.clone(), files: paths.into_iter().map(measure).collect::<Result<_>>()? })
    }

    /// Visits the chosen ones, oldest run first.
    fn each(&self, visit: &mut dyn FnMut(Letter) -> Result<(), Fault>) -> Result<(), Fault> {
        let Choice { source, stage, reason, all, .. } = &self.choice;
        for (file, length) in &self.files {
            let record = match fs::read_to_string(record_of(file)) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                other => other.map_err(unreadable(&record_of(file)))?,
            };
            let replayed: HashSet<_> = record.lines().filter(|_| !all).collect();
            let mut lines = BufReader::new(File::open(file).map_err(unreadable(file))?.take(*length));
            let (mut line, mut end) = (Vec::new(), 0);
            while lines.read_until(b'\n', &mut line).map_err(unreadable(file))? > 0 {
                let (offset, line) = (end, std::mem::take(&mut line));
                end += line.len() as u64;
                let fields = serde_json::from_slice(&line).unwrap_or(Value::Null);
                if fields["version"] != 1 || !line.ends_with(b"\n") {
                    let message =
                        format!("{} has no dead letter of version 1 at byte {offset}", file.display());
                    Console::default().report(&Diagnostic::warning(message));
                    continue;
                }
                let is_met = |(name, wanted): (&str, &Option<String>)| {
                    wanted
                        .iter()
                        .all(|wanted| fields[name].as_str().is_some_and(|text| text.contains(wanted)))
                };
                let is_chosen =
                    [("source", source), ("stage", stage), ("reason", reason)].into_iter().all(is_met);
                let letter = Letter { file, offset, line: &line, fields };
                if is_chosen && !replayed.contains(&*letter.key()) {
                    visit(letter)?;
                }
            }
        }
        Ok(())
    }
}

impl Letter<'_> {
    /// The time tells it from a letter in an earlier file of the same name.
    fn key(&self) -> String {
        format!("{} {}", self.offset, self.fields["time"])
    }

    fn data(&self) -> Result<Vec<u8>> {
        let decode = |text| base64::engine::general_purpose::STANDARD.decode(text).ok();
        let text = self.fields["data"].as_str().map(|text| text.as_bytes().to_vec());
        text.or_else(|| decode(self.fields["data_base64"].as_str()?)).ok_or_else(|| {
            Diagnostic::error(format!(
                "the letter at byte {} of {} has no data",
                self.offset,
                self.file.display()
            ))
        })
    }
}

#[derive(Clone)]
struct Replay {
    letters: Letters,
    done: Arc<AtomicU64>,
}

impl Replay {
    /// Notes these letters of one file as replayed, once what came of them is safe.
    fn confirm(&self, inlet: &dyn Inlet, (file, keys): (PathBuf, Vec<String>)) -> Result<(), Fault> {
        let (done, run, path) = (self.done.clone(), inlet.supervisor(), record_of(&file));
        inlet.confirm(Ack::new(move |outcome| {
            if outcome != Outcome::Delivered {
                return;
            }
            done.fetch_add(keys.len() as u64, Relaxed);
            let noted = File::options().append(true).create(true).open(&path).and_then(|mut record| {
                record.write_all(format!("{}\n", keys.join("\n")).as_bytes())?;
                record.sync_data()
            });
            if let Err(error) = noted {
                let message = format!("cannot note the replayed letters in {}: {error}", path.display());
                run.warn(Diagnostic::warning(message).help("another replay will send them again"));
            }
        }))
    }
}

impl Source for Replay {
    /// As an endless run, it adds to files and replaces none.
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: true, may_trickle: false, replayable: false }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let mut group: Option<(PathBuf, Vec<String>)> = None;
        self.letters.each(&mut |letter| {
            let full = group.take_if(|(file, keys)| file != letter.file || keys.len() == GROUP);
            full.map_or(Ok(()), |full| self.confirm(inlet, full))?;
            let source = letter.fields["source"].as_str().unwrap_or("a dead letter");
            match inlet.submit(source, letter.data()?, weir_api::MAX_RECORD as u64) {
                Ok(_) => group.get_or_insert_with(|| (letter.file.into(), Vec::new())).1.push(letter.key()),
                Err(Fault::Closed) => return Err(Fault::Closed),
                Err(fault) => inlet.supervisor().warn(Diagnostic::warning(format!(
                    "the letter at byte {} of {} is left as it is: {fault}",
                    letter.offset,
                    letter.file.display()
                ))),
            }
            Ok(())
        })?;
        group.map_or(Ok(()), |last| self.confirm(inlet, last))
    }
}
