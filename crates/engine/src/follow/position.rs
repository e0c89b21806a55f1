//! How far one object is read, and what shows that it is still the same one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_api::{Object, Supply};

/// How many bytes before a position are compared when an object has grown.
const WINDOW: usize = 256;
/// How many of its first bytes tell an object from every other.
pub const HEAD: u64 = 16 << 10;

/// It is stored, so a change to its fields needs a migration of the bookmarks. Offsets and checksums are
/// of the bytes after decompression and decoding.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub series: Arc<str>,
    /// The object, as it was listed when it was last read.
    pub version: Box<str>,
    pub size: u64,
    /// Nothing of that version is left to read.
    pub is_done: bool,
    /// Where the next record starts.
    pub offset: u64,
    pub lines: u64,
    /// `None` for bytes that were passed over unread.
    pub proof: Option<Proof>,
    pub shortcut: Option<Shortcut>,
}

/// Checksums of all bytes before the offset, of the first [`HEAD`], and of the last few.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Proof {
    pub whole: u32,
    pub head: Option<u32>,
    pub window: u32,
    pub window_length: u32,
}

/// What it takes to go on at the offset without reading what lies before.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shortcut {
    /// The format, if the object implied it.
    pub format: Option<String>,
    pub lead_in: Vec<u8>,
}

impl Position {
    pub fn at_start(object: &Object) -> Self {
        Self { series: object.series.clone(), proof: Some(Proof::default()), ..Self::default() }
    }

    pub fn at_end(object: &Object) -> Self {
        let (version, size) = (object.version.clone(), object.size);
        Self { version, size, offset: size, is_done: true, proof: None, ..Self::at_start(object) }
    }
}

/// Moves a position along as a lane is cut.
#[derive(Clone)]
pub struct Tracker {
    pub key: Arc<str>,
    pub position: Position,
    /// The last bytes before the offset.
    pub window: Vec<u8>,
    pub format: Option<String>,
    /// Its offsets are those of the object itself.
    pub is_plain: bool,
    pub has_ended: bool,
    /// Where the current version's records end, once that is known, and whether a footer follows them.
    pub end: Option<(u64, bool)>,
}

impl Tracker {
    pub fn new(object: &Object, position: Position, format: Option<String>, is_plain: bool) -> Self {
        Self {
            key: object.key.clone(),
            position,
            window: Vec::new(),
            format,
            is_plain,
            has_ended: false,
            end: None,
        }
    }

    pub fn advance(&mut self, bytes: &[u8], supply: Supply, lead_in: Option<Vec<u8>>) {
        // What closes the object moves when it grows, so the position stays before it.
        if !(supply == Supply::Ended && matches!(self.end, Some((_, true)))) {
            self.add(bytes);
            let shortcut = |lead_in| Shortcut { format: self.format.clone(), lead_in };
            self.position.shortcut = lead_in.filter(|_| self.is_plain).map(shortcut);
        }
        self.has_ended |= supply == Supply::Ended;
        self.position.is_done =
            self.has_ended || self.end.is_some_and(|(end, _)| end == self.position.offset);
    }

    fn add(&mut self, bytes: &[u8]) {
        let position = &mut self.position;
        let proof = position.proof.get_or_insert_default();
        if let Some(rest_of_head) =
            HEAD.checked_sub(position.offset).and_then(|length| bytes.get(..length as usize))
        {
            proof.head = Some(checksum(proof.whole, rest_of_head));
        }
        self.window.extend_from_slice(&bytes[bytes.len().saturating_sub(WINDOW)..]);
        self.window.drain(..self.window.len().saturating_sub(WINDOW));
        (proof.window, proof.window_length) = (checksum(0, &self.window), self.window.len() as u32);
        proof.whole = checksum(proof.whole, bytes);
        position.offset += bytes.len() as u64;
        position.lines += bytecount::count(bytes, b'\n') as u64;
    }
}

pub fn checksum(before: u32, bytes: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new_with_initial(before);
    sum.update(bytes);
    sum.finalize()
}
