//! A download that outlasts its connections.

use std::io::{self, Read};
use std::sync::Arc;

use weir_api::{Diagnostic, Fault, Stream, Supervisor};
use xxhash_rust::xxh3::Xxh3Default;

/// The first read gives this much, if there is as much, so that what the bytes imply never depends on timing.
const HEAD: usize = 8 << 10;

/// One connection's part of an object. Its stream must fail, not end, when it is cut short.
pub enum Opened {
    /// From the offset that was asked for, of an object that is known to be the same.
    Rest(Stream),
    /// From the start. What was read before is passed over, and must not have changed.
    Whole(Stream),
}

/// Reads `first`, and after each fault that allows it, what `reopen` gives for the offset that is reached.
pub fn download(
    name: &str,
    first: Stream,
    reopen: impl FnMut(u64) -> Result<Opened, Fault> + Send + 'static,
    supervisor: Arc<dyn Supervisor>,
) -> Stream {
    let (name, stream, reopen) = (name.to_owned(), Some(first), Box::new(reopen));
    Box::new(Download { name, stream, reopen, supervisor, offset: 0, digest: Xxh3Default::new() })
}

struct Download {
    name: String,
    stream: Option<Stream>,
    reopen: Box<dyn FnMut(u64) -> Result<Opened, Fault> + Send>,
    supervisor: Arc<dyn Supervisor>,
    offset: u64,
    /// Of all that has been read.
    digest: Xxh3Default,
}

impl Download {
    fn fault(&self, error: io::Error) -> Fault {
        error.downcast().unwrap_or_else(|error| crate::fault::of_transport(&self.name, &error))
    }

    fn resume(&mut self) -> Result<Stream, Fault> {
        let mut stream = match (self.reopen)(self.offset)? {
            Opened::Rest(stream) => return Ok(stream),
            Opened::Whole(stream) => stream,
        };
        let (mut known, mut digest, mut buffer) =
            (stream.by_ref().take(self.offset), Xxh3Default::new(), vec![0; 64 << 10]);
        while let count @ 1.. = known.read(&mut buffer).map_err(|error| self.fault(error))? {
            digest.update(&buffer[..count]);
        }
        if digest.digest128() != self.digest.digest128() {
            let error = Diagnostic::error("it changed on the server while its download was broken off");
            return Err(error.help("run the pipeline again to read it as it is now").into());
        }
        Ok(stream)
    }

    fn attempt(&mut self, buffer: &mut [u8]) -> Result<usize, Fault> {
        let mut stream = self.stream.take().map_or_else(|| self.resume(), Ok)?;
        let count = stream.read(buffer).map_err(|error| self.fault(error))?;
        self.digest.update(&buffer[..count]);
        (self.offset, self.stream) = (self.offset + count as u64, Some(stream));
        Ok(count)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (supervisor, mut length) = (self.supervisor.clone(), 0);
        loop {
            let count =
                supervisor.persist(|| self.attempt(&mut buffer[length..])).map_err(io::Error::other)?;
            length += count;
            if count == 0 || length == buffer.len() || self.offset >= HEAD as u64 {
                return Ok(length);
            }
        }
    }
}
