//! One topic's folder. A position counts the bytes of its segments, each of which is named by its first.
//!
//! Whoever changes the segments locks the folder, and whoever reads them shares that lock. So an unfinished frame
//! is never one that is being written.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_api::{Diagnostic, Fault};

use super::frame::{HEADER, Header};

/// How much is read at once, unless a single frame is larger.
const WINDOW: u64 = 320 << 10;

#[derive(Clone)]
pub struct Log {
    pub name: Arc<str>,
    pub folder: Arc<Path>,
}

pub struct Segment {
    pub file: File,
    pub start: u64,
    pub end: u64,
}

/// What stands at a position.
pub enum Found {
    /// The lines of one or more frames, and how many bytes those take up.
    Lines(Vec<u8>, u64),
    /// Bytes that are no sound frame, and how many events they held if that is known.
    Damaged(Vec<u8>, Option<u32>),
    /// The segment ends inside a frame.
    Torn,
}

impl Log {
    pub fn new(topics: &Path, name: &str) -> Self {
        Self { name: name.into(), folder: topics.join(name).into() }
    }

    /// The lock is held until the result is dropped.
    pub fn lock(&self) -> io::Result<File> {
        File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder))
    }

    pub fn lock_shared(&self) -> io::Result<File> {
        File::open(&self.folder).and_then(|folder| folder.lock_shared().map(|()| folder))
    }

    pub fn path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:020}.log"))
    }

    /// Of the segments, in order.
    pub fn starts(&self) -> io::Result<Vec<u64>> {
        let names = super::names_in(&self.folder)?;
        let mut starts: Vec<_> =
            names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();
        starts.sort_unstable();
        Ok(starts)
    }

    pub fn segment(&self, start: u64) -> io::Result<Segment> {
        let file = File::open(self.path(start))?;
        Ok(Segment { end: start + file.metadata()?.len(), file, start })
    }

    /// Where the oldest frame begins and the last whole one ends.
    pub fn extent(&self) -> io::Result<std::ops::Range<u64>> {
        let _lock = self.lock_shared()?;
        let starts = self.starts()?;
        let Some((&first, &last)) = starts.first().zip(starts.last()) else { return Ok(0..0) };
        Ok(first..self.segment(last)?.whole_until(last)?)
    }

    fn mark_path(&self, subscriber: &str) -> PathBuf {
        self.folder.join(format!("{subscriber}.mark"))
    }

    /// A position that the subscriber's stored cursor has reached. Zero if none is known.
    pub fn mark(&self, subscriber: &str) -> u64 {
        let bytes = fs::read(self.mark_path(subscriber)).unwrap_or_default();
        let position = bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        if bytes == spell(position) { position } else { 0 }
    }

    /// It is written in place, and so needs no room. It needs no sync either, since an older one is as true.
    pub fn set_mark(&self, subscriber: &str, position: u64) -> io::Result<()> {
        let file =
            File::options().write(true).create(true).truncate(false).open(self.mark_path(subscriber))?;
        file.write_all_at(&spell(position), 0)
    }

    pub fn remove_mark(&self, subscriber: &str) -> io::Result<()> {
        unless_gone(fs::remove_file(self.mark_path(subscriber))).map(drop)
    }

    pub fn failed(&self, error: io::Error) -> Fault {
        Diagnostic::error(format!("cannot use the topic in {}: {error}", self.folder.display()))
            .help("`--state DIR` chooses another state folder")
            .into()
    }
}

fn spell(position: u64) -> Vec<u8> {
    let word = position.to_le_bytes();
    [&word[..], &crc32fast::hash(&word).to_le_bytes()].concat()
}

pub fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Segment {
    /// At most `length` of them.
    pub fn bytes(&self, position: u64, length: u64) -> io::Result<Vec<u8>> {
        let (mut file, length) = (&self.file, length.min(self.end - position));
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(position - self.start))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// `position` is before the end.
    pub fn read(&self, position: u64) -> io::Result<Found> {
        let mut bytes = self.bytes(position, WINDOW)?;
        let first = match Header::parse(&bytes, position)? {
            None if bytes.len() < HEADER => return Ok(Found::Torn),
            None => {
                // A header that the window cuts is seen by the next read.
                let sure = bytes.len() - if position + WINDOW < self.end { HEADER } else { 0 };
                bytes.truncate(Header::find(&bytes, position)?.unwrap_or(sure));
                return Ok(Found::Damaged(bytes, None));
            }
            Some(header) if position + header.size() as u64 > self.end => return Ok(Found::Torn),
            Some(header) => header,
        };
        if first.size() > bytes.len() {
            bytes = self.bytes(position, first.size() as u64)?;
        }
        let (mut used, mut kept) = (0, 0);
        while let Some(header) = Header::parse(&bytes[used..], position + used as u64)?
            && header.is_met_by(&bytes[used..])
        {
            bytes.copy_within(used + HEADER..used + header.size(), kept);
            (used, kept) = (used + header.size(), kept + header.size() - HEADER);
        }
        bytes.truncate(if used == 0 { first.size() } else { kept });
        Ok(if used == 0 {
            Found::Damaged(bytes, Some(first.events))
        } else {
            Found::Lines(bytes, used as u64)
        })
    }

    /// Where it ends, leaving out a torn frame. `position` is that of a frame.
    pub fn whole_until(&self, mut position: u64) -> io::Result<u64> {
        while position < self.end {
            position += match self.read(position)? {
                Found::Lines(_, size) => size,
                Found::Damaged(bytes, _) => bytes.len() as u64,
                Found::Torn => break,
            };
        }
        Ok(position)
    }
}
