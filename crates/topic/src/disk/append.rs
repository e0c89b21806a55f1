//! Adding frames to a topic, mending its end, and deleting its oldest segments.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::{Duration, Instant, SystemTime};

use weir_api::{Diagnostic, Fault};

use super::log::{Log, unless_gone};
use super::roster::marks_of;
use super::{Disk, frame};
use crate::{Publisher, Retention};

/// The most bytes of lines in a frame and of frames in a segment, unless a single event has more.
const FRAME: u64 = 64 << 10;
const SEGMENT: u64 = 32 << 20;
/// How much of the disk is left for cursors, dead letters and topics that are nearly empty.
const RESERVE: u64 = 64 << 20;
/// How often the segments' ages are looked at, and the user is told of dropped events.
const REVIEW: Duration = Duration::from_secs(60);

pub struct Appender {
    disk: Disk,
    log: Log,
    retention: Retention,
    overflows: bool,
    /// The last segment as this publisher left it.
    tail: Option<Range<u64>>,
    /// When it last found that the topic has room.
    reviewed: Option<Instant>,
    /// The segment that it has written to since the last sync, and a handle that will see a failure of that.
    unsynced: Option<(Range<u64>, File)>,
    warnings: Vec<Diagnostic>,
    /// The unread bytes that it has deleted since it last said so.
    dropped: (u64, Option<Instant>),
}

/// Why nothing can be added now.
enum Obstacle {
    /// With the name of the slowest subscriber.
    Topic(Option<String>),
    Disk,
    Error(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        if is_full(&error) { Self::Disk } else { Self::Error(error) }
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl Appender {
    pub fn new(disk: Disk, log: Log, retention: Retention) -> Self {
        let (warnings, dropped) = (Vec::new(), (0, None));
        Self {
            disk,
            log,
            retention,
            overflows: false,
            tail: None,
            reviewed: None,
            unsynced: None,
            warnings,
            dropped,
        }
    }

    fn segment_size(&self) -> u64 {
        (self.retention.size / 8).min(SEGMENT)
    }

    /// Writes frames for as long as they fit the last segment, and at least one.
    fn add(&mut self, lines: &mut &[u8]) -> Result<(), Obstacle> {
        let folder = match unless_gone(self.log.lock())? {
            Some(folder) => folder,
            None => super::make_folder(&self.log.folder).and_then(|()| self.log.lock())?,
        };
        let most = FRAME.min(self.segment_size() / 2) as usize;
        let size = (frame::HEADER + first_lines(lines, most).len()) as u64;
        let room = rustix::fs::fstatvfs(&folder).map_err(io::Error::from)?;
        let reserve = RESERVE.min(room.f_blocks.saturating_mul(room.f_frsize) / 8);
        let is_tight = room.f_bavail.saturating_mul(room.f_frsize) < reserve;
        let is_reviewed = !is_tight && self.reviewed.is_some_and(|when| when.elapsed() < REVIEW);
        let mut tail = match self.tail.clone() {
            Some(tail) if is_reviewed && self.goes_on(&tail, size) => tail,
            _ => {
                self.reviewed = None;
                let (tail, held) = self.review(&folder, size)?;
                // The subscriber that would make room may itself publish, so a small topic may use the reserve.
                if is_tight && held > reserve / 8 {
                    return Err(Obstacle::Disk);
                }
                self.reviewed = Some(Instant::now());
                tail
            }
        };
        let file = match self.unsynced.take() {
            Some((known, file)) if known.start == tail.start => file,
            _ => File::options().write(true).open(self.log.path(tail.start))?,
        };
        let (mut bytes, mut outcome, before) = (Vec::new(), Ok(()), tail.end);
        while !lines.is_empty() && outcome.is_ok() {
            let first = first_lines(lines, most);
            frame::make(first, tail.end, &mut bytes);
            if tail.end > before && (is_tight || !self.fits(&tail, bytes.len() as u64)) {
                break;
            }
            outcome = file.write_all_at(&bytes, tail.end - tail.start);
            match outcome {
                Ok(()) => (tail.end, *lines) = (tail.end + bytes.len() as u64, &lines[first.len()..]),
                Err(_) => file.set_len(tail.end - tail.start)?,
            }
        }
        (self.tail, self.unsynced) = (Some(tail.clone()), Some((tail, file)));
        Ok(outcome?)
    }

    fn fits(&self, tail: &Range<u64>, size: u64) -> bool {
        tail.is_empty() || tail.end - tail.start + size <= self.segment_size()
    }

    /// Whether the segment has room, and no one else has added to it or begun the next.
    fn goes_on(&self, tail: &Range<u64>, size: u64) -> bool {
        self.fits(tail, size)
            && fs::metadata(self.log.path(tail.start)).is_ok_and(|file| file.len() == tail.end - tail.start)
            && !self.log.path(tail.end).exists()
    }

    /// Returns a last segment that has room for `size` bytes, and how much the topic holds.
    fn review(&mut self, folder: &File, size: u64) -> Result<(Range<u64>, u64), Obstacle> {
        let (mut starts, marks) = (self.log.starts()?, self.disk.roster.marks(&self.log)?);
        let last = starts.last().map(|&start| self.mend(start)).transpose()?;
        // No position is used twice, even if files have been cut or deleted.
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let end =
            last.as_ref().map_or(since_1970, |(tail, _)| tail.end).max(marks.last().map_or(0, |mark| mark.0));
        let is_young = |tail: &Range<u64>, age: Duration| tail.is_empty() || age < self.retention.age / 4;
        let tail = match last {
            Some((tail, age)) if tail.end == end && self.fits(&tail, size) && is_young(&tail, age) => tail,
            last => {
                begin_segment(&self.log, folder, last.map(|(tail, _)| tail.start), end)?;
                self.disk.bell.ring(&self.log.name, end);
                starts.push(end);
                end..end
            }
        };
        self.tail = Some(tail.clone());
        starts.pop();
        let files =
            starts.iter().map(|&start| fs::metadata(self.log.path(start))).collect::<io::Result<Vec<_>>>()?;
        let (mut held, read) = (files.iter().map(fs::Metadata::len).sum::<u64>(), marks.first());
        for (start, file) in starts.into_iter().zip(files) {
            let is_over = held + self.segment_size() > self.retention.size;
            let unread = (start + file.len()).saturating_sub(read.map_or(0, |(mark, _)| *mark).max(start));
            let is_kept = unread > 0 && !self.retention.drops_unread;
            if is_kept && is_over && !self.overflows {
                return Err(Obstacle::Topic(read.map(|(_, subscriber)| subscriber.name.clone())));
            }
            if is_kept || !(is_over || file.modified()?.elapsed().unwrap_or_default() > self.retention.age) {
                break;
            }
            fs::remove_file(self.log.path(start))?;
            (held, self.dropped.0) = (held - file.len(), self.dropped.0 + unread);
        }
        Ok((tail.clone(), held + tail.end - tail.start))
    }

    /// Cuts a torn frame off the last segment. Also returns its age.
    fn mend(&mut self, start: u64) -> io::Result<(Range<u64>, Duration)> {
        let segment = self.log.segment(start)?;
        let checked = self.tail.take().filter(|known| known.start == start && known.end <= segment.end);
        if checked.is_none() {
            // Whoever made it may have been killed before its name was safe.
            File::open(&self.log.folder)?.sync_all()?;
        }
        let end = segment.whole_until(checked.map_or(start, |known| known.end))?;
        if end < segment.end {
            File::options().write(true).open(self.log.path(start))?.set_len(end - start)?;
            self.warnings.push(Diagnostic::warning(format!(
                "removed {} bytes of an unfinished write from the end of the topic `{}`",
                segment.end - end,
                self.log.name
            )));
        }
        let file = segment.file.metadata()?;
        Ok((start..end, file.created().or_else(|_| file.modified())?.elapsed().unwrap_or_default()))
    }

    /// Deletes all that every subscriber has read, in every topic. Returns whether there was any.
    fn make_room_on_disk(&mut self) -> io::Result<bool> {
        let (mut has_deleted, known) = (false, self.disk.roster.all()?);
        for log in self.disk.logs()? {
            let Some(folder) = unless_gone(log.lock())? else { continue };
            let read = marks_of(&known, &log).first().map_or(0, |(mark, _)| *mark);
            let (starts, may_drop) =
                (log.starts()?, self.retention.drops_unread && log.name == self.log.name);
            for (index, &start) in starts.iter().enumerate() {
                let end = log.segment(start)?.end;
                let unread = end.saturating_sub(read.max(start));
                if start == end || (unread > 0 && !(may_drop && index == 0)) {
                    break;
                }
                if index + 1 == starts.len() {
                    begin_segment(&log, &folder, Some(start), end)?;
                }
                fs::remove_file(log.path(start))?;
                (self.dropped.0, has_deleted) = (self.dropped.0 + unread, true);
            }
        }
        Ok(has_deleted)
    }
}

/// Only the last segment may have frames that are not synced.
fn begin_segment(log: &Log, folder: &File, last: Option<u64>, start: u64) -> io::Result<()> {
    last.map_or(Ok(()), |last| log.segment(last)?.file.sync_data())?;
    File::options().write(true).create_new(true).mode(0o600).open(log.path(start))?;
    folder.sync_all()
}

/// As many whole lines as fit in `most` bytes, and at least one.
fn first_lines(lines: &[u8], most: usize) -> &[u8] {
    let last =
        memchr::memrchr(b'\n', &lines[..most.min(lines.len())]).or_else(|| memchr::memchr(b'\n', lines));
    &lines[..last.map_or(lines.len(), |last| last + 1)]
}

impl Publisher for Appender {
    fn append(&mut self, lines: &mut &[u8]) -> Result<(), Fault> {
        while !lines.is_empty() {
            let Err(obstacle) = self.add(lines) else { continue };
            // Subscribers must hear of what there is, to make room.
            self.sync()?;
            let (name, size) = (self.log.name.clone(), self.retention.size);
            let cause = match obstacle {
                Obstacle::Error(error) => return Err(self.log.failed(error)),
                Obstacle::Topic(None) => {
                    format!("the topic `{name}` is full at {size} bytes, and has no subscriber")
                }
                Obstacle::Topic(Some(slowest)) => {
                    format!(
                        "the topic `{name}` is full at {size} bytes, and `{slowest}` has yet to read the oldest"
                    )
                }
                Obstacle::Disk => match self.make_room_on_disk() {
                    Ok(true) => continue,
                    Err(error) if !is_full(&error) => return Err(self.log.failed(error)),
                    _ => format!("the disk of the topic `{name}` is full"),
                },
            };
            self.disk.bell.wait_for_room();
            return Err(Fault::Waiting(cause));
        }
        Ok(())
    }

    fn overflow(&mut self) {
        self.overflows = true;
    }

    fn sync(&mut self) -> Result<(), Fault> {
        let Some((written, file)) = self.unsynced.take() else { return Ok(()) };
        file.sync_data().map_err(|error| self.log.failed(error))?;
        self.disk.bell.ring(&self.log.name, written.end);
        Ok(())
    }

    fn warnings(&mut self) -> Vec<Diagnostic> {
        if self.dropped.0 > 0 && self.dropped.1.is_none_or(|told| told.elapsed() >= REVIEW) {
            let (bytes, _) = std::mem::replace(&mut self.dropped, (0, Some(Instant::now())));
            let message =
                format!("`--drop-unread` has deleted {bytes} unread bytes of the topic `{}`", self.log.name);
            self.warnings.push(Diagnostic::warning(message));
        }
        std::mem::take(&mut self.warnings)
    }
}
