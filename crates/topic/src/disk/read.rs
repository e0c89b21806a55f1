//! One subscriber's way through the topics that match its pattern.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use weir_api::{Ack, Fault, Outcome, Sleeper, Start};

use super::Disk;
use super::bell::{Ear, counter_of};
use super::log::{Found, Log, unless_gone};
use crate::{Content, Delivery, Request, Subscription};

/// How often every topic is looked at unasked.
const REVIEW: Duration = Duration::from_secs(10);

pub struct Reader<'r> {
    disk: Disk,
    request: Request,
    stored: &'r dyn Fn(&str) -> u64,
    ear: Option<Arc<Ear>>,
    cursors: HashMap<Arc<str>, Cursor>,
    /// The topics that may have more. They take turns, of which `last` had the latest.
    due: BTreeSet<Arc<str>>,
    last: Arc<str>,
    reviewed: Instant,
}

struct Cursor {
    log: Log,
    /// Zero stands for the oldest frame, whichever that is.
    position: u64,
    /// Where a finite subscription ends.
    until: u64,
    /// It has been moved, and no delivery has said so.
    is_moved: bool,
}

impl<'r> Reader<'r> {
    pub fn new(disk: Disk, request: Request, stored: &'r dyn Fn(&str) -> u64) -> Result<Self, Fault> {
        let enrolled = request.subscriber.iter().try_for_each(|own| disk.roster.add(own, &request.pattern));
        let ear = enrolled.and_then(|()| {
            (!request.is_finite).then(|| disk.bell.listen(request.pattern.clone())).transpose()
        });
        let ear = ear.map_err(|error| disk.failed(error))?;
        let (cursors, due, reviewed) = (HashMap::new(), BTreeSet::new(), Instant::now());
        let mut reader = Self { disk, request, stored, ear, cursors, due, last: "".into(), reviewed };
        reader.list(|_| true)?;
        let (is_finite, skips) = (reader.request.is_finite, reader.request.start == Start::End);
        for topic in reader.due.clone() {
            let cursor = reader.cursor(&topic);
            if is_finite || skips {
                let end = cursor.log.extent().map_err(|error| cursor.log.failed(error))?.end;
                *if skips { &mut cursor.position } else { &mut cursor.until } = end;
                cursor.is_moved = skips;
            }
        }
        Ok(reader)
    }

    /// Makes those of its topics due that `may_have_grown`.
    fn list(&mut self, may_have_grown: impl Fn(&str) -> bool) -> Result<(), Fault> {
        let (pattern, folder) = (&self.request.pattern, &self.disk.folder);
        let mut names = match pattern.is_wildcard() {
            true => super::names_in(folder).map_err(|error| self.disk.failed(error))?,
            false => vec![pattern.as_str().to_owned()],
        };
        names.retain(|name| pattern.matches(name) && may_have_grown(name) && folder.join(name).is_dir());
        self.due.extend(names.into_iter().map(Arc::from));
        Ok(())
    }

    /// Makes up for a publisher that was killed before it rang, and for a mark that could not be written.
    fn review(&mut self) -> Result<(), Fault> {
        self.reviewed = Instant::now();
        for Cursor { log, .. } in self.cursors.values() {
            let stored = (self.stored)(&log.name);
            if let Some(own) = self.request.subscriber.as_ref().filter(|own| log.mark(&own.key) < stored) {
                _ = log.set_mark(&own.key, stored);
            }
        }
        self.list(|_| true)
    }

    fn cursor(&mut self, topic: &Arc<str>) -> &mut Cursor {
        self.cursors.entry(topic.clone()).or_insert_with(|| {
            let (log, position) = (Log::new(&self.disk.folder, topic), (self.stored)(topic));
            self.request.subscriber.iter().for_each(|own| _ = log.set_mark(&own.key, position));
            Cursor { log, position, until: u64::MAX, is_moved: false }
        })
    }

    fn take_turn(&mut self, topic: Arc<str>) -> Result<Option<Delivery>, Fault> {
        let (disk, subscriber) =
            (self.disk.clone(), self.request.subscriber.as_ref().map(|own| own.key.clone()));
        let cursor = self.cursor(&topic);
        let content = unless_gone(cursor.advance(subscriber.as_ref().map(|_| &disk)));
        let content = content.map_err(|error| cursor.log.failed(error))?.flatten();
        let Some(content) = content.or_else(|| cursor.is_moved.then_some(Content::Lines(Vec::new()))) else {
            return Ok(None);
        };
        cursor.is_moved = false;
        let (log, position) = (cursor.log.clone(), cursor.position);
        let ack = subscriber.map_or_else(Ack::default, |key| {
            Ack::new(move |outcome| {
                if outcome == Outcome::Delivered && log.set_mark(&key, position).is_ok() {
                    disk.bell.tell_of_room();
                }
            })
        });
        Ok(Some(Delivery { topic, content, position, ack }))
    }
}

impl Subscription for Reader<'_> {
    fn sleeper(&self) -> Option<Weak<dyn Sleeper>> {
        Some(Arc::<Ear>::downgrade(self.ear.as_ref()?))
    }

    fn next(&mut self, patience: Duration) -> Result<Option<Delivery>, Fault> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(ear) = &self.ear {
                let left = deadline.min(self.reviewed + REVIEW).saturating_duration_since(Instant::now());
                let mut news = ear.news(if self.due.is_empty() { left } else { Duration::ZERO });
                self.due.append(&mut news.topics);
                if self.reviewed.elapsed() > REVIEW {
                    self.review()?;
                } else if !news.counters.is_empty() {
                    self.list(|topic| news.counters.contains(&counter_of(topic)))?;
                }
            }
            let later = self.due.range::<str, _>((Excluded(&*self.last), Unbounded)).next();
            // A finite subscription gives each topic whole, so that its order is the same every time.
            let Some(topic) = later.filter(|_| !self.request.is_finite).or(self.due.first()).cloned() else {
                return if self.request.is_finite { Err(Fault::Closed) } else { Ok(None) };
            };
            self.last = topic.clone();
            match self.take_turn(topic)? {
                Some(delivery) => return Ok(Some(delivery)),
                None => self.due.remove(&self.last),
            };
        }
    }
}

impl Cursor {
    /// Moves past what comes next. With a `disk` the position will be stored, so what lies before it is synced.
    fn advance(&mut self, disk: Option<&Disk>) -> io::Result<Option<Content>> {
        let lock = self.log.lock_shared()?;
        let (starts, name) = (self.log.starts()?, &self.log.name);
        if self.position == 0 {
            self.position = starts.first().copied().unwrap_or(0);
        }
        let (from, after) = (self.position, starts.partition_point(|&start| start <= self.position));
        let own = after.checked_sub(1).map(|index| self.log.segment(starts[index])).transpose()?;
        if from >= self.until {
            return Ok(None);
        }
        let Some(mut segment) = own.filter(|segment| from < segment.end) else {
            return Ok(starts.get(after).map(|&next| {
                self.position = next;
                let reason = format!("events of the topic `{name}` were deleted before they were read");
                Content::Lost { reason, bytes: Vec::new() }
            }));
        };
        segment.end = segment.end.min(self.until);
        let damaged = |bytes: Vec<u8>, events: Option<u32>| {
            let held = events.map_or(String::new(), |events| format!(", with {events} events"));
            let reason = format!("{} bytes of the topic `{name}` are damaged{held}", bytes.len());
            (bytes.len() as u64, Content::Lost { reason, bytes })
        };
        let (size, content) = match segment.read(from)? {
            Found::Lines(lines, size) => (size, Content::Lines(lines)),
            Found::Damaged(bytes, events) => damaged(bytes, events),
            // The next publisher removes it.
            Found::Torn if after == starts.len() => return Ok(None),
            Found::Torn => damaged(segment.bytes(from, u64::MAX)?, None),
        };
        drop(lock);
        let end = from + size;
        if after == starts.len() && disk.is_some_and(|disk| !disk.bell.is_synced(name, end)) {
            segment.file.sync_data()?;
        }
        self.position = end;
        Ok(Some(content))
    }
}
