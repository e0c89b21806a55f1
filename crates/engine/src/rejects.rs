//! Dead letters: rejected records as JSON lines. `docs/running.md` describes the format.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use weir_api::{Arena, Diagnostic, Fault, Record, Result, Secrets, Time, Value, append_whole, json};

use crate::backoff::Backoff;
use crate::run::Shared;

const VERSION: i64 = 1;
const ELSEWHERE: &str = "choose another place with `--rejects` or `--state`";

pub struct Letter<'l> {
    /// The source, line and byte offset, for a record that was read rather than made. Binary input has no lines,
    /// and a topic no offsets either.
    pub place: Option<(&'l str, Option<u64>, Option<u64>)>,
    pub stage: &'l str,
    pub reason: &'l str,
    pub data: &'l [u8],
}

pub struct DeadLetters {
    /// Each is opened for its first letter, unless the user named it.
    files: Vec<(PathBuf, Option<File>)>,
    pipeline: Option<String>,
    pending: Vec<u8>,
    is_synced: bool,
    pub count: u64,
}

impl DeadLetters {
    /// `state` is given if the source cannot be read again, or no one is there to see the rejects.
    pub fn new(chosen: Option<&Path>, state: Option<&Path>, pipeline: Option<String>) -> Result<Self> {
        let chosen = chosen.map(|path| {
            Ok::<_, Diagnostic>((path.to_owned(), Some(open(path).map_err(|error| failed(path, &error))?)))
        });
        let name = || format!("{}-{}.jsonl", Time::now().strftime("%Y%m%dT%H%M%S%.6fZ"), std::process::id());
        let stored = state.map(|folder| (folder.join("rejects").join(name()), None));
        Ok(Self {
            files: chosen.transpose()?.into_iter().chain(stored).collect(),
            pipeline,
            pending: Vec::new(),
            is_synced: true,
            count: 0,
        })
    }

    pub fn add(&mut self, letter: &Letter, secrets: &Secrets) {
        self.count += 1;
        if self.files.is_empty() {
            return;
        }
        let (source, reason) =
            (letter.place.map(|(source, ..)| secrets.mask(source)), secrets.mask(letter.reason));
        let fields = [
            ("version", Value::Int(VERSION)),
            ("time", Value::Time(Time::now())),
            ("source", source.as_deref().map_or(Value::Null, Value::Text)),
            ("line", letter.place.and_then(|(_, line, _)| line).map_or(Value::Null, Value::from)),
            ("offset", letter.place.and_then(|(.., offset)| offset).map_or(Value::Null, Value::from)),
            ("stage", Value::Text(letter.stage)),
            ("reason", Value::Text(&reason)),
            std::str::from_utf8(letter.data)
                .map_or(("data_base64", Value::Bytes(letter.data)), |text| ("data", Value::Text(text))),
        ];
        let pipeline = self.pipeline.as_deref().map(|name| ("pipeline", Value::Text(name)));
        json::write_record(
            Record::from_pairs(fields.into_iter().chain(pipeline), &Arena::new()),
            &mut self.pending,
        );
        self.pending.push(b'\n');
    }

    /// An endless run waits for room on a full disk.
    pub fn flush(&mut self, shared: &Shared) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        for (path, file) in &mut self.files {
            let file = match file {
                Some(file) => file,
                None => file.insert(open(path).map_err(|error| failed(path, &error))?),
            };
            let mut backoff = Backoff::default();
            while let Err(fault) = append_whole(file, path, &self.pending) {
                match fault {
                    Fault::Retry { cause, .. } if shared.plan.endless => {
                        backoff.wait(&cause, None, shared)?
                    }
                    fault => return Err(fault.into_error().about("cannot store rejects").help(ELSEWHERE)),
                }
            }
        }
        self.pending.clear();
        self.is_synced = false;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_synced, true) {
            return Ok(());
        }
        for (path, file) in self.files.iter().filter(|(path, _)| path.is_file()) {
            let folder = || File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all();
            file.iter()
                .try_for_each(File::sync_data)
                .and_then(|()| folder())
                .map_err(|error| failed(path, &error))?;
        }
        Ok(())
    }

    /// The first of the files that the letters are in.
    pub fn path(&self) -> Option<&Path> {
        self.files.first().map(|(path, _)| path.as_path()).filter(|_| self.count > 0)
    }
}

/// Rejects are raw input, so only their owner may read them.
fn open(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn failed(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot store rejects in {}: {error}", path.display())).help(ELSEWHERE)
}
