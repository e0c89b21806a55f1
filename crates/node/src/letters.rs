//! Reading dead letters, replaying them and discarding them.
//!
//! A file of letters is never changed, since a run may still add to it. The offsets of those that are settled,
//! by a replay or by being discarded, are listed beside it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use base64::Engine;
use parking_lot::Mutex;
use serde_json::Value;
use weir_api::{Ack, Diagnostic, Fault, Inlet, Outcome, Receipt, Result, Source, SourceFacts};
use weir_engine::Reporter;

use crate::stack::failed;

/// How many letters are noted as settled at once.
const BUNDLE: usize = 4096;

#[derive(Clone)]
pub struct Letters {
    /// Each with its length at the start, so that what is rejected again is not met again.
    files: Vec<(PathBuf, u64)>,
    is_chosen: Arc<dyn Fn(&Value) -> bool + Send + Sync>,
    /// Whether those that are settled are among them.
    pub has_settled: bool,
    warn: Reporter,
}

pub struct Letter<'l> {
    file: &'l Path,
    offset: u64,
    pub line: &'l [u8],
    pub fields: Value,
}

/// The keys of some letters of one file, each with what has been made of it.
struct Bundle<T> {
    file: PathBuf,
    keys: Vec<(String, T)>,
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| failed("read", path, error)
}

fn record_of(file: &Path) -> PathBuf {
    file.with_added_extension("replayed")
}

impl Letters {
    /// With no `paths`, those of the state folder. `warn` hears of lines that are no letters.
    pub fn new(mut paths: Vec<PathBuf>, state: &Path, warn: Reporter) -> Result<Self> {
        let folder = state.join("rejects");
        if paths.is_empty() && folder.exists() {
            let entries = fs::read_dir(&folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
            paths = entries.map_err(unreadable(&folder))?;
            paths.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
            paths.sort();
        }
        let measure = |path: PathBuf| Ok((path.clone(), path.metadata().map_err(unreadable(&path))?.len()));
        let files = paths.into_iter().map(measure).collect::<Result<_>>()?;
        Ok(Self { files, is_chosen: Arc::new(|_| true), has_settled: false, warn })
    }

    pub fn only(self, is_chosen: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_chosen: Arc::new(is_chosen), ..self }
    }

    /// Visits the chosen ones, oldest run first.
    pub fn each(&self, visit: &mut dyn FnMut(Letter) -> Result<(), Fault>) -> Result<(), Fault> {
        for (file, length) in &self.files {
            let record = match fs::read_to_string(record_of(file)) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                other => other.map_err(unreadable(&record_of(file)))?,
            };
            let settled: HashSet<_> = record.lines().filter(|_| !self.has_settled).collect();
            let mut lines = BufReader::new(File::open(file).map_err(unreadable(file))?.take(*length));
            let (mut line, mut end) = (Vec::new(), 0);
            while lines.read_until(b'\n', &mut line).map_err(unreadable(file))? > 0 {
                let (offset, line) = (end, std::mem::take(&mut line));
                end += line.len() as u64;
                let fields = serde_json::from_slice(&line).unwrap_or(Value::Null);
                if fields["version"] != 1 || !line.ends_with(b"\n") {
                    let message =
                        format!("{} has no dead letter of version 1 at byte {offset}", file.display());
                    (self.warn)(Diagnostic::warning(message));
                    continue;
                }
                let letter = Letter { file, offset, line: &line, fields };
                if (self.is_chosen)(&letter.fields) && !settled.contains(&*letter.key()) {
                    visit(letter)?;
                }
            }
        }
        Ok(())
    }

    /// Gives `settle` the letters that `take` has made something of, some at a time.
    fn in_bundles<T>(
        &self,
        take: impl Fn(&Letter) -> Result<Option<T>, Fault>,
        mut settle: impl FnMut(Bundle<T>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut open: Option<Bundle<T>> = None;
        self.each(&mut |letter| {
            let full = open.take_if(|bundle| bundle.file != letter.file || bundle.keys.len() == BUNDLE);
            full.map_or(Ok(()), &mut settle)?;
            if let Some(made) = take(&letter)? {
                let bundle =
                    open.get_or_insert_with(|| Bundle { file: letter.file.into(), keys: Vec::new() });
                bundle.keys.push((letter.key(), made));
            }
            Ok(())
        })?;
        open.map_or(Ok(()), settle)
    }

    /// Returns how many there were.
    pub fn discard(&self) -> Result<usize> {
        let mut count = 0;
        let settle = |bundle: Bundle<()>| {
            count += bundle.keys.len();
            Ok(bundle.note()?)
        };
        self.in_bundles(|_| Ok(Some(())), settle).map_err(Fault::into_error).map(|()| count)
    }
}

impl<T> Bundle<T> {
    fn note(&self) -> Result<()> {
        let path = record_of(&self.file);
        let lines: String = self.keys.iter().flat_map(|(key, _)| [key, "\n"]).collect();
        let noted = File::options().append(true).create(true).open(&path).and_then(|mut record| {
            record.write_all(lines.as_bytes())?;
            record.sync_data()
        });
        noted.map_err(|error| failed("note the settled letters in", &path, error))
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

/// A source that gives each letter's data as a whole input.
#[derive(Clone)]
pub struct Replay {
    letters: Letters,
    /// The letters stay as they are.
    pub is_trial: bool,
    /// How many are safely through.
    pub done: Arc<AtomicU64>,
}

impl Replay {
    pub fn new(letters: Letters) -> Self {
        Self { letters, is_trial: false, done: Arc::default() }
    }

    /// Notes these letters as settled, once what came of them is safe.
    fn confirm(&self, inlet: &dyn Inlet, mut bundle: Bundle<Arc<Mutex<Receipt>>>) -> Result<(), Fault> {
        let (done, run) = (self.done.clone(), inlet.supervisor());
        inlet.confirm(Ack::new(move |outcome| {
            if outcome != Outcome::Delivered {
                return;
            }
            let is_empty = |receipt: &Receipt| receipt.events + receipt.rejected == 0 && !receipt.is_raw;
            let empty = bundle.keys.extract_if(.., |(_, receipt)| is_empty(&receipt.lock())).count();
            if empty > 0 {
                let warning = format!("dead letters that gave no event, and are left as they are: {empty}");
                run.warn(
                    Diagnostic::warning(warning)
                        .help("a CSV row is taken for a header unless `--header` gives one"),
                );
            }
            done.fetch_add(bundle.keys.len() as u64, Relaxed);
            if let Err(error) = bundle.note() {
                run.warn(Diagnostic::warning(error.message()).help("another replay will send them again"));
            }
        }))
    }
}

impl Source for Replay {
    /// As an endless run, it adds to files and replaces none.
    fn facts(&self) -> SourceFacts {
        SourceFacts { endless: !self.is_trial, may_trickle: false, replayable: false }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let submit = |letter: &Letter| {
            let source = letter.fields["source"].as_str().unwrap_or("a dead letter");
            match inlet.submit(source, letter.data()?, weir_api::MAX_RECORD as u64) {
                Ok(receipt) => Ok((!self.is_trial).then_some(receipt)),
                Err(Fault::Closed) => Err(Fault::Closed),
                Err(fault) => {
                    inlet.supervisor().warn(Diagnostic::warning(format!(
                        "the letter at byte {} of {} is left as it is: {fault}",
                        letter.offset,
                        letter.file.display()
                    )));
                    Ok(None)
                }
            }
        };
        self.letters.in_bundles(submit, |bundle| self.confirm(inlet, bundle))
    }
}
