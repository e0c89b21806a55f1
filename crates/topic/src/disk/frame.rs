//! The frames that a segment is made of: a header, and then whole lines.

use std::io;

pub const HEADER: usize = 28;
/// No UTF-8 holds its first byte.
const MAGIC: &[u8; 3] = b"\xffwt";
const VERSION: u8 = 1;

#[derive(Clone, Copy)]
pub struct Header {
    length: u32,
    pub events: u32,
    checksum: u32,
}

/// Replaces `out` with the frame of these lines, which is to stand at `position` in its topic.
pub fn make(lines: &[u8], position: u64, out: &mut Vec<u8>) {
    out.clear();
    out.extend(MAGIC.iter().chain(&[VERSION]));
    out.extend(position.to_le_bytes());
    for word in [lines.len() as u32, bytecount::count(lines, b'\n') as u32, crc32fast::hash(lines)] {
        out.extend(word.to_le_bytes());
    }
    out.extend(crc32fast::hash(out).to_le_bytes());
    out.extend_from_slice(lines);
}

impl Header {
    /// `None` unless `bytes` begin with a sound header that was written for this position.
    pub fn parse(bytes: &[u8], position: u64) -> io::Result<Option<Self>> {
        let Some(header) = bytes.first_chunk::<HEADER>() else { return Ok(None) };
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        if !header.starts_with(MAGIC) || word(6) != crc32fast::hash(&header[..HEADER - 4]) {
            return Ok(None);
        }
        if header[3] != VERSION {
            return Err(io::Error::other(format!("it has version {}, which needs a newer weir", header[3])));
        }
        let is_in_place = header[4..12] == position.to_le_bytes();
        Ok(is_in_place.then(|| Self { length: word(3), events: word(4), checksum: word(5) }))
    }

    /// Where the first sound header in `bytes` is. They begin at `position`.
    pub fn find(bytes: &[u8], position: u64) -> io::Result<Option<usize>> {
        for at in memchr::memmem::find_iter(bytes, MAGIC) {
            if Self::parse(&bytes[at..], position + at as u64)?.is_some() {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Of the whole frame.
    pub fn size(self) -> usize {
        HEADER + self.length as usize
    }

    /// Whether `bytes`, which begin with this header, hold all of its lines unharmed.
    pub fn is_met_by(self, bytes: &[u8]) -> bool {
        bytes.get(HEADER..self.size()).is_some_and(|lines| crc32fast::hash(lines) == self.checksum)
    }
}
