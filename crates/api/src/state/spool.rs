//! Bytes put aside until later: in memory while they are few, then in a temporary file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use tempfile::{NamedTempFile, TempPath};

const IN_MEMORY: usize = 256 << 10;

/// It keeps no file open, so that thousands can be in use at once.
#[derive(Default)]
pub struct Spool {
    pub buffer: Vec<u8>,
    file: Option<TempPath>,
}

impl Spool {
    /// Moves the buffer to disk if it has grown large.
    pub fn settle(&mut self) -> io::Result<()> {
        if self.buffer.len() < IN_MEMORY { Ok(()) } else { self.write_out() }
    }

    /// Frees the buffer, unless it is tiny.
    pub fn rest(&mut self) -> io::Result<()> {
        if self.buffer.len() > 1024 {
            self.write_out()?;
        }
        self.buffer.shrink_to_fit();
        Ok(())
    }

    fn write_out(&mut self) -> io::Result<()> {
        let path = match &mut self.file {
            Some(path) => path,
            none => none.insert(NamedTempFile::with_prefix("weir-")?.into_temp_path()),
        };
        File::options().append(true).open(path)?.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    pub fn into_reader(self) -> io::Result<Box<dyn BufRead + Send>> {
        let rest = Cursor::new(self.buffer);
        Ok(match self.file {
            Some(path) => Box::new(BufReader::with_capacity(IN_MEMORY, File::open(path)?.chain(rest))),
            None => Box::new(rest),
        })
    }
}
