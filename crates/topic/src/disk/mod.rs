//! Topics in the state folder. Any number of processes may publish and subscribe at once.

mod append;
mod bell;
mod frame;
mod log;
mod read;
mod roster;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use bell::Bell;
use log::{Log, unless_gone};
use roster::{Roster, marks_of};
use serde::Serialize;
use weir_api::{Diagnostic, Fault, Identity, Result, TopicPattern};

use crate::{Broker, Publisher, Request, Retention, Subscription};

const MAX_TOPICS: usize = 1000;

#[derive(Clone)]
pub struct Disk {
    folder: Arc<Path>,
    roster: Arc<Roster>,
    bell: Arc<Bell>,
}

#[derive(Debug, Serialize)]
pub struct TopicStatus {
    pub topic: String,
    pub bytes: u64,
    pub subscribers: Vec<SubscriberStatus>,
}

#[derive(Debug, Serialize)]
pub struct SubscriberStatus {
    pub id: String,
    pub name: String,
    pub unread_bytes: u64,
}

impl Disk {
    /// Touches nothing yet.
    pub fn open(state: &Path) -> Result<Self> {
        let folder = std::path::absolute(state.join("topics"))?;
        Ok(Self { roster: Roster::of(&folder).into(), bell: Bell::of(&folder), folder: folder.into() })
    }

    fn logs(&self) -> io::Result<Vec<Log>> {
        let logs = names_in(&self.folder)?.into_iter().map(|name| Log::new(&self.folder, &name));
        Ok(logs.filter(|log| log.folder.is_dir()).collect())
    }

    pub fn status(&self) -> Result<Vec<TopicStatus>> {
        let known = self.roster.all().map_err(|error| self.failed(error))?;
        let describe = |log: Log| {
            let (_lock, mut segments) = (log.lock_shared()?, Vec::new());
            for start in log.starts()? {
                segments.push(start..log.segment(start)?.end);
            }
            let after =
                |mark: u64| segments.iter().map(|part| part.end.saturating_sub(mark.max(part.start))).sum();
            let subscribers = marks_of(&known, &log).into_iter().map(|(mark, subscriber)| SubscriberStatus {
                id: subscriber.key,
                name: subscriber.name,
                unread_bytes: after(mark),
            });
            Ok(TopicStatus {
                topic: log.name.to_string(),
                bytes: after(0),
                subscribers: subscribers.collect(),
            })
        };
        let all = self.logs().and_then(|logs| logs.into_iter().map(describe).collect());
        all.map_err(|error| self.failed(error))
    }

    /// Begins to keep events for a subscriber, which need not have run yet.
    pub fn enrol(&self, subscriber: &Identity, pattern: &TopicPattern) -> Result<()> {
        self.roster.add(subscriber, pattern).map_err(|error| self.failed(error))
    }

    /// Stops keeping events for the subscriber of this name or id. Returns whether there was one.
    pub fn forget(&self, subscriber: &str) -> Result<bool> {
        let forget = || {
            let mut known = self.roster.all()?;
            known.retain(|(known, _)| known.key == subscriber || known.name == subscriber);
            for (known, _) in &known {
                self.roster.remove(&known.key)?;
                self.logs()?.iter().try_for_each(|log| log.remove_mark(&known.key))?;
            }
            Ok(!known.is_empty())
        };
        forget().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot use the topics in {}: {error}", self.folder.display()))
            .help("`--state DIR` chooses another state folder")
    }
}

impl Broker for Disk {
    fn publisher(&self, topic: &str, retention: Retention) -> Result<Box<dyn Publisher>, Fault> {
        let log = Log::new(&self.folder, topic);
        if !log.folder.is_dir() {
            if names_in(&self.folder).map_err(|error| self.failed(error))?.len() >= MAX_TOPICS {
                return Err(Fault::Reject(format!(
                    "there are {MAX_TOPICS} topics already, which is the limit; delete unused ones from {}",
                    self.folder.display()
                )));
            }
            // On a full disk, the first append waits to make it.
            make_folder(&log.folder)
                .or_else(|error| if append::is_full(&error) { Ok(()) } else { Err(log.failed(error)) })?;
        }
        Ok(Box::new(append::Appender::new(self.clone(), log, retention)))
    }

    fn subscribe<'s>(
        &self,
        request: Request,
        cursor: &'s dyn Fn(&str) -> u64,
    ) -> Result<Box<dyn Subscription + 's>, Fault> {
        Ok(Box::new(read::Reader::new(self.clone(), request, cursor)?))
    }
}

/// In order, and without hidden ones. A folder that is not there has none.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
    }
    names.sort_unstable();
    Ok(names)
}

/// Makes it and those above it durably, and for their owner alone.
fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    File::open(parent)?.sync_all()
}
