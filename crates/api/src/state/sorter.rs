//! A stable sort of byte strings that spills to a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Diagnostic, Result};

/// Takes pairs of key and payload, then gives them back in the order of their keys.
#[derive(Default, Serialize, Deserialize)]
pub struct Sorter {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// With a limit: no key from this one on can be among the first.
    cutoff: Option<Vec<u8>>,
    /// How many entries have been given back, once that has begun.
    given: Option<usize>,
    spilled: Spilled,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    /// The key's first bytes, which settle most comparisons.
    prefix: u128,
    start: usize,
    key_length: u32,
    length: u32,
}

impl Entry {
    fn pair(self, bytes: &[u8]) -> (&[u8], &[u8]) {
        bytes[self.start..][..self.length as usize].split_at(self.key_length as usize)
    }
}

impl Sorter {
    /// Writes what it holds to disk first, if that is more than `budget` bytes.
    pub fn push(&mut self, key: &[u8], payload: &[u8], budget: usize) -> Result<()> {
        if self.size() > budget {
            self.spill().map_err(spill_failed)?;
        }
        if self.cutoff.as_deref().is_none_or(|cutoff| key < cutoff) {
            self.append(key, payload);
        }
        Ok(())
    }

    fn append(&mut self, key: &[u8], payload: &[u8]) {
        let mut prefix = [0; 16];
        prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        let (key_length, length) = (key.len() as u32, (key.len() + payload.len()) as u32);
        self.entries.push(Entry {
            prefix: u128::from_be_bytes(prefix),
            start: self.bytes.len(),
            key_length,
            length,
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(payload);
    }

    /// The bytes that it holds in memory.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.entries.as_slice())
    }

    /// Forgets entries that cannot be among the first `limit`, when enough have gathered to be worth it.
    /// Returns the key from which on entries are ignored.
    pub fn keep_first(&mut self, limit: usize) -> Option<&[u8]> {
        if self.entries.len() > limit.saturating_mul(2).max(256) {
            self.sort();
            let (bytes, entries) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.entries));
            self.cutoff = Some(entries[limit].pair(&bytes).0.to_vec());
            for (key, payload) in entries[..limit].iter().map(|entry| entry.pair(&bytes)) {
                self.append(key, payload);
            }
        }
        self.cutoff.as_deref()
    }

    fn sort(&mut self) {
        let rest = |entry: &Entry| (entry.pair(&self.bytes).0, entry.start);
        self.entries.sort_unstable_by(|left, right| {
            left.prefix.cmp(&right.prefix).then_with(|| match left.key_length.max(right.key_length) {
                ..=16 => (left.key_length, left.start).cmp(&(right.key_length, right.start)),
                _ => rest(left).cmp(&rest(right)),
            })
        });
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match &mut self.spilled.file {
            Some(file) => file,
            none => none.insert(Arc::new(tempfile::tempfile()?)),
        };
        let start = self.spilled.runs.last().map_or(0, |run| run.end);
        let end = start + (self.bytes.len() + 8 * self.entries.len()) as u64;
        let mut out = BufWriter::with_capacity(1 << 18, &**file);
        for entry in self.entries.drain(..) {
            out.write_all(&entry.key_length.to_le_bytes())?;
            out.write_all(&entry.length.to_le_bytes())?;
            out.write_all(&self.bytes[entry.start..][..entry.length as usize])?;
        }
        self.bytes.clear();
        self.spilled.runs.push(start..end);
        out.flush()
    }

    /// The next key and payload in order. Nothing may be pushed after the first call.
    pub fn pop(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.given.is_none() && self.spilled.file.is_some() {
            self.spill().and_then(|()| self.spilled.start_merge()).map_err(spill_failed)?;
            (self.bytes, self.entries) = Default::default();
        } else if self.given.is_none() {
            self.sort();
        }
        let given = self.given.get_or_insert(0);
        if self.spilled.file.is_some() {
            return self.spilled.pop().map_err(spill_failed);
        }
        *given += 1;
        Ok(self.entries.get(*given - 1).map(|entry| entry.pair(&self.bytes)))
    }
}

fn spill_failed(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot spill to {}: {error}", std::env::temp_dir().display()))
        .help("set TMPDIR to a folder with more room, or raise `--memory`")
}

/// Sorted runs, one after another in a file with no name.
#[derive(Default, Deserialize)]
#[serde(from = "()")]
struct Spilled {
    file: Option<Arc<File>>,
    runs: Vec<Range<u64>>,
    readers: Vec<BufReader<Run>>,
    /// The next key, run number and payload of each run that is not used up. Earlier runs win ties.
    heads: BinaryHeap<Reverse<Head>>,
    /// What was given last. Its run has not been advanced yet.
    current: Option<Head>,
}

type Head = (Vec<u8>, usize, Vec<u8>);

impl Spilled {
    fn start_merge(&mut self) -> io::Result<()> {
        let capacity = ((8 << 20) / self.runs.len()).clamp(1 << 10, 1 << 18);
        let file = self.file.clone().expect("runs were written");
        let runs = self.runs.iter().map(|bytes| Run { file: file.clone(), bytes: bytes.clone() });
        self.readers = runs.map(|run| BufReader::with_capacity(capacity, run)).collect();
        (0..self.readers.len()).try_for_each(|run| self.advance((Vec::new(), run, Vec::new())))
    }

    fn advance(&mut self, (mut key, run, mut payload): Head) -> io::Result<()> {
        let reader = &mut self.readers[run];
        if reader.buffer().is_empty() && reader.get_ref().bytes.is_empty() {
            return Ok(());
        }
        let mut lengths = [[0; 4]; 2];
        reader.read_exact(lengths.as_flattened_mut())?;
        let [key_length, length] = lengths.map(|bytes| u32::from_le_bytes(bytes) as usize);
        key.resize(key_length, 0);
        payload.resize(length - key_length, 0);
        reader.read_exact(&mut key)?;
        reader.read_exact(&mut payload)?;
        self.heads.push(Reverse((key, run, payload)));
        Ok(())
    }

    fn pop(&mut self) -> io::Result<Option<(&[u8], &[u8])>> {
        if let Some(used) = self.current.take() {
            self.advance(used)?;
        }
        self.current = self.heads.pop().map(|Reverse(head)| head);
        Ok(self.current.as_ref().map(|(key, _, payload)| (key.as_slice(), payload.as_slice())))
    }
}

impl From<()> for Spilled {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl Serialize for Spilled {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.file {
            None => out.serialize_unit(),
            Some(_) => Err(serde::ser::Error::custom("it has spilled to disk")),
        }
    }
}

struct Run {
    file: Arc<File>,
    bytes: Range<u64>,
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (buffer.len() as u64).min(self.bytes.end - self.bytes.start) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.bytes.start)?;
        self.bytes.start += count as u64;
        Ok(count)
    }
}
