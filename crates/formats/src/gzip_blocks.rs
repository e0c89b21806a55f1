//! One gzip member that several threads compress. Some readers stop after a file's first member.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use weir_api::Compressor;

/// Blocks share no history, so smaller ones would compress worse.
const BLOCK: usize = 1 << 20;
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub struct GzipBlocks {
    level: Compression,
    threads: usize,
    waiting: Vec<u8>,
    checksum: Crc,
    output: Vec<u8>,
}

impl GzipBlocks {
    pub fn new(level: u32, threads: usize) -> Self {
        let (level, output) = (Compression::new(level), HEADER.into());
        Self { level, threads, waiting: Vec::new(), checksum: Crc::new(), output }
    }

    fn compress(&mut self) -> io::Result<()> {
        // A flush ends on a whole byte and leaves the stream open, so the pieces can be joined.
        let level = self.level;
        let deflate = move |block: &[u8]| {
            let mut encoder = DeflateEncoder::new(Vec::new(), level);
            encoder
                .write_all(block)
                .and_then(|()| encoder.flush())
                .map(|()| std::mem::take(encoder.get_mut()))
        };
        self.checksum.update(&self.waiting);
        std::thread::scope(|scope| {
            let mut blocks = self.waiting.chunks(BLOCK);
            let first = blocks.next();
            let others = Vec::from_iter(blocks.map(|block| scope.spawn(move || deflate(block))));
            let joined = others.into_iter().map(|thread| thread.join().expect("deflating does not panic"));
            first.map(deflate).into_iter().chain(joined).try_for_each(|piece| self.output.write_all(&piece?))
        })?;
        self.waiting.clear();
        Ok(())
    }
}

impl Write for GzipBlocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.threads * BLOCK - self.waiting.len();
        let taken = bytes.len().min(room);
        self.waiting.extend_from_slice(&bytes[..taken]);
        if taken == room {
            self.compress()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Compressor for GzipBlocks {
    fn input(&mut self) -> &mut dyn Write {
        self
    }

    fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    fn finish(mut self: Box<Self>) -> io::Result<Vec<u8>> {
        self.compress()?;
        let [sum, length] = [self.checksum.sum(), self.checksum.amount()].map(u32::to_le_bytes);
        self.output.extend([&EMPTY_LAST_BLOCK[..], &sum, &length].concat());
        Ok(self.output)
    }
}
