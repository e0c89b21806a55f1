//! The list of subscribers, for whom topics keep what is unread. Each has a small file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weir_api::{Identity, TopicPattern};

use super::log::{Log, unless_gone};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    name: String,
    pattern: String,
}

pub struct Roster(PathBuf);

impl Roster {
    pub fn of(topics: &Path) -> Self {
        Self(topics.join(".subscribers"))
    }

    pub fn add(&self, subscriber: &Identity, pattern: &TopicPattern) -> io::Result<()> {
        let entry =
            Entry { version: VERSION, name: subscriber.name.clone(), pattern: pattern.as_str().into() };
        let (path, text) = (self.0.join(&subscriber.key), serde_json::to_vec(&entry)?);
        // One that is known can then start on a full disk.
        if fs::read(&path).is_ok_and(|known| known == text) {
            return Ok(());
        }
        super::make_folder(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&text)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        File::open(&self.0)?.sync_all()
    }

    pub fn remove(&self, key: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(key))
    }

    /// One whose file cannot be understood is taken to read every topic.
    pub fn all(&self) -> io::Result<Vec<(Identity, TopicPattern)>> {
        let mut all = Vec::new();
        for key in super::names_in(&self.0)? {
            let Some(text) = unless_gone(fs::read(self.0.join(&key)))? else { continue };
            let entry = serde_json::from_slice(&text).ok().filter(|entry: &Entry| entry.version == VERSION);
            let (name, pattern) =
                entry.map_or((key.clone(), "*".into()), |entry| (entry.name, entry.pattern));
            all.push((Identity { key, name }, TopicPattern::new(&pattern)));
        }
        Ok(all)
    }

    pub fn marks(&self, log: &Log) -> io::Result<Vec<(u64, Identity)>> {
        Ok(marks_of(&self.all()?, log))
    }
}

/// The topic's subscribers with their marks, the slowest first.
pub fn marks_of(all: &[(Identity, TopicPattern)], log: &Log) -> Vec<(u64, Identity)> {
    let own = all.iter().filter(|(_, pattern)| pattern.matches(&log.name));
    let mut marks: Vec<_> =
        own.map(|(subscriber, _)| (log.mark(&subscriber.key), subscriber.clone())).collect();
    marks.sort_by_key(|(mark, _)| *mark);
    marks
}
