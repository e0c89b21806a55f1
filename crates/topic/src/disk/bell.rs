//! Waking subscribers when there are events, and publishers when there is room.
//!
//! Within a process that is direct. Publishers also count up in a file, which one thread watches for all
//! subscribers of another process. A topic's name chooses its counter there.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use weir_api::{Sleeper, TopicPattern};

/// How often other processes are looked at.
const GLANCE: Duration = Duration::from_millis(50);

static BELLS: Mutex<Vec<Weak<Bell>>> = Mutex::new(Vec::new());

/// A process has one for each folder of topics.
pub struct Bell {
    path: PathBuf,
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    ears: Vec<Weak<Ear>>,
    /// The counters in the file, when this process last saw or set them.
    counters: Vec<[u8; 4]>,
    is_watched: bool,
    /// How far each topic is known to be on the disk.
    synced: HashMap<Arc<str>, u64>,
}

/// One subscriber's end.
pub struct Ear {
    pattern: TopicPattern,
    news: Mutex<News>,
    has_news: Condvar,
}

#[derive(Default)]
pub struct News {
    pub topics: BTreeSet<Arc<str>>,
    /// The counters that other processes have moved.
    pub counters: BTreeSet<u8>,
    is_stopping: bool,
}

pub fn counter_of(topic: &str) -> u8 {
    crc32fast::hash(topic.as_bytes()) as u8
}

impl Bell {
    pub fn of(topics: &Path) -> Arc<Self> {
        let (path, mut bells) = (topics.join(".bell"), BELLS.lock());
        bells.retain(|bell| bell.strong_count() > 0);
        bells.iter().filter_map(Weak::upgrade).find(|bell| bell.path == path).unwrap_or_else(|| {
            let bell = Arc::new(Self { path, state: Mutex::default(), has_room: Condvar::new() });
            bells.push(Arc::downgrade(&bell));
            bell
        })
    }

    pub fn listen(self: &Arc<Self>, pattern: TopicPattern) -> io::Result<Arc<Ear>> {
        let ear = Arc::new(Ear { pattern, news: Mutex::default(), has_news: Condvar::new() });
        let (mut state, bell) = (self.state.lock(), Arc::downgrade(self));
        state.ears.retain(|ear| ear.strong_count() > 0);
        state.ears.push(Arc::downgrade(&ear));
        if !state.is_watched {
            let watch = move || {
                while bell.upgrade().map(|bell| bell.count_up(None)).is_some() {
                    std::thread::sleep(GLANCE);
                }
            };
            std::thread::Builder::new().name("topics".into()).spawn(watch)?;
            state.is_watched = true;
        }
        Ok(ear)
    }

    /// Tells everyone that the topic is on the disk up to this position.
    pub fn ring(&self, topic: &Arc<str>, synced: u64) {
        let mut state = self.state.lock();
        state.synced.entry(topic.clone()).and_modify(|known| *known = synced.max(*known)).or_insert(synced);
        for ear in state.ears.iter().filter_map(Weak::upgrade).filter(|ear| ear.pattern.matches(topic)) {
            ear.news.lock().topics.insert(topic.clone());
            ear.has_news.notify_one();
        }
        drop(state);
        // If this fails, subscribers in other processes find the events when they next look unasked.
        _ = self.count_up(Some(counter_of(topic)));
    }

    /// Also wakes the subscribers for whom another process may have counted.
    fn count_up(&self, own: Option<u8>) -> io::Result<()> {
        let file = File::options().read(true).write(own.is_some()).create(own.is_some()).open(&self.path)?;
        file.lock()?;
        let mut counters = vec![[0; 4]; 256];
        file.read_at(counters.as_flattened_mut(), 0)?;
        let mut state = self.state.lock();
        if state.counters != counters {
            let has_moved = |&index: &u8| state.counters.get(index as usize) != counters.get(index as usize);
            let moved: BTreeSet<_> = (0..=u8::MAX).filter(has_moved).collect();
            for ear in state.ears.iter().filter_map(Weak::upgrade) {
                if ear.pattern.is_wildcard() || moved.contains(&counter_of(ear.pattern.as_str())) {
                    ear.news.lock().counters.extend(&moved);
                    ear.has_news.notify_one();
                }
            }
        }
        state.counters = counters;
        let Some(own) = own else { return Ok(()) };
        let counter = &mut state.counters[own as usize];
        *counter = u32::from_le_bytes(*counter).wrapping_add(1).to_le_bytes();
        file.write_all_at(counter, 4 * u64::from(own))
    }

    pub fn is_synced(&self, topic: &str, position: u64) -> bool {
        self.state.lock().synced.get(topic).is_some_and(|&synced| synced >= position)
    }

    pub fn tell_of_room(&self) {
        self.has_room.notify_all();
    }

    /// Returns after a moment in any case, since room may come from elsewhere.
    pub fn wait_for_room(&self) {
        self.has_room.wait_for(&mut self.state.lock(), GLANCE);
    }
}

impl Ear {
    /// Waits at most this long for any.
    pub fn news(&self, patience: Duration) -> News {
        let mut news = self.news.lock();
        self.has_news.wait_while_for(
            &mut news,
            |news| news.topics.is_empty() && news.counters.is_empty() && !news.is_stopping,
            patience,
        );
        let none = News { is_stopping: news.is_stopping, ..News::default() };
        std::mem::replace(&mut news, none)
    }
}

impl Sleeper for Ear {
    fn wake(&self) {
        self.news.lock().is_stopping = true;
        self.has_news.notify_one();
    }
}
