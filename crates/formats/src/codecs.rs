//! Compression, as a table of library adapters.

use std::io::{self, BufRead, BufReader, Read, Write};

use liblzma::stream::{Check, MtStreamBuilder};
use liblzma::write::XzEncoder;
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use weir_api::{CodecDef, Compressor, Stream};

use crate::brotli_streams::BrotliStreams;
use crate::gzip_blocks::GzipBlocks;

/// Bytes that must match, with `_` for any.
macro_rules! magic {
    (@ _) => { None };
    (@ $byte:literal) => { Some($byte) };
    ($($byte:tt),*) => { &[$(magic!(@ $byte)),*] };
}

/// Adapts a library's encoder. They all have these two methods, but no trait for them.
macro_rules! compressor {
    ($encoder:expr) => {
        Box::new(Encoder {
            encoder: $encoder,
            output: |encoder| encoder.get_mut(),
            finish: |encoder| encoder.finish().map_err(io::Error::other),
        })
    };
}

pub static CODECS: &[CodecDef] = &[
    CodecDef {
        name: "gzip",
        extensions: &["gz", "gzip"],
        magic: &[magic!(0x1f, 0x8b)],
        levels: 0..=9,
        default_level: 6,
        decoder: |input| Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input))),
        encoder: |level, threads| Ok(Box::new(GzipBlocks::new(level, threads.max(1)))),
    },
    CodecDef {
        name: "zstd",
        extensions: &["zst", "zstd"],
        magic: &[magic!(0x28, 0xb5, 0x2f, 0xfd), magic!(0x50, 0x2a, 0x4d, 0x18)],
        levels: 1..=19,
        default_level: 3,
        decoder: |input| Ok(Box::new(zstd::Decoder::with_buffer(input)?)),
        encoder: |level, threads| {
            let mut encoder = zstd::Encoder::new(Vec::new(), level as i32)?;
            encoder.include_checksum(true)?;
            // Higher levels look further back than such small jobs allow.
            if threads > 0 && level <= 9 {
                encoder.multithread(threads as u32)?;
                encoder.set_parameter(zstd::zstd_safe::CParameter::JobSize(1 << 20))?;
            }
            Ok(compressor!(encoder))
        },
    },
    CodecDef {
        name: "bz2",
        extensions: &["bz2", "bzip2"],
        magic: &[
            magic!(b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, 0x53, 0x59),
            magic!(b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, 0x38, 0x50, 0x90),
        ],
        levels: 1..=9,
        default_level: 9,
        decoder: |input| Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(input))),
        encoder: |level, _| {
            Ok(compressor!(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(level))))
        },
    },
    CodecDef {
        name: "xz",
        extensions: &["xz"],
        magic: &[magic!(0xfd, b'7', b'z', b'X', b'Z', 0)],
        levels: 0..=9,
        default_level: 3,
        decoder: |input| Ok(Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input))),
        encoder: |level, threads| {
            // A thread takes 40 MB at level 3, and up to 700 MB above.
            if threads == 0 || level > 3 {
                return Ok(compressor!(XzEncoder::new(Vec::new(), level)));
            }
            let mut blocks = MtStreamBuilder::new();
            blocks.preset(level).threads(threads as u32).block_size(4 << 20).check(Check::Crc64);
            Ok(compressor!(XzEncoder::new_stream(Vec::new(), blocks.encoder()?)))
        },
    },
    CodecDef {
        name: "lz4",
        extensions: &["lz4"],
        magic: &[magic!(0x04, 0x22, 0x4d, 0x18)],
        levels: 1..=1,
        default_level: 1,
        decoder: |input| Ok(Box::new(Lz4Frames(FrameDecoder::new(input)))),
        encoder: |_, _| {
            let frame =
                FrameInfo::new().content_checksum(true).block_size(lz4_flex::frame::BlockSize::Max256KB);
            Ok(compressor!(FrameEncoder::with_frame_info(frame, Vec::new())))
        },
    },
    CodecDef {
        name: "brotli",
        extensions: &["br"],
        magic: &[],
        levels: 0..=11,
        default_level: 4,
        decoder: |input| Ok(Box::new(BrotliStreams::new(input))),
        encoder: |level, _| Ok(compressor!(brotli::CompressorWriter::new(Vec::new(), 64 << 10, level, 22))),
    },
];

/// The library's decoder stops at the end of each frame.
struct Lz4Frames(FrameDecoder<BufReader<Stream>>);

impl Read for Lz4Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
        }
    }
}

struct Encoder<E> {
    encoder: E,
    output: fn(&mut E) -> &mut Vec<u8>,
    finish: fn(E) -> io::Result<Vec<u8>>,
}

impl<E: Write + Send> Compressor for Encoder<E> {
    fn input(&mut self) -> &mut dyn Write {
        &mut self.encoder
    }

    fn output(&mut self) -> &mut Vec<u8> {
        (self.output)(&mut self.encoder)
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        (self.finish)(self.encoder)
    }
}
