//! Brotli streams, one after another. The library's reader takes only one, and reads beyond its end.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use brotli::enc::StandardAlloc;
use brotli::{BrotliDecompressStream, BrotliResult, BrotliState};
use weir_api::Stream;

pub struct BrotliStreams {
    input: BufReader<Stream>,
    /// None between two streams.
    open: Option<Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>>,
}

impl BrotliStreams {
    pub fn new(input: BufReader<Stream>) -> Self {
        Self { input, open: None }
    }
}

impl Read for BrotliStreams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            if buffer.is_empty() || (input.is_empty() && self.open.is_none()) {
                return Ok(0);
            }
            let heap = StandardAlloc::default();
            let state = self.open.get_or_insert_with(|| Box::new(BrotliState::new_strict(heap, heap, heap)));
            let (mut left, mut taken, mut room, mut given) = (input.len(), 0, buffer.len(), 0);
            match BrotliDecompressStream(
                &mut left, &mut taken, input, &mut room, &mut given, buffer, &mut 0, state,
            ) {
                BrotliResult::ResultSuccess => self.open = None,
                BrotliResult::ResultFailure => {
                    return Err(io::Error::new(ErrorKind::InvalidData, "it is not brotli"));
                }
                BrotliResult::NeedsMoreInput if input.is_empty() && given == 0 => {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
            }
            self.input.consume(taken);
            if given > 0 {
                return Ok(given);
            }
        }
    }
}
