//! The reader of capture files.

use std::sync::Arc;

use weir_api::{
    Chunk, Context, Cut, Decoder, Diagnostic, Event, Events, Options, Reader, Result, Splitter, Supply,
};

use super::file_header;
use super::section::{Next, Section, next};
use crate::packet;

/// Reads the packets of pcap and pcapng files, in either byte order, also several files back to back.
///
/// Each event is a `pcap.packet` with `linktype`, `timestamp`, `captured_packet_length`,
/// `original_packet_length` and `data`. A last packet that is cut off is rejected; other damage ends the
/// run, because nothing marks where the next packet begins.
#[derive(Clone, Options)]
pub struct ReadPcap {
    /// Also gives each pcap file's header, as a `pcap.file_header`, so that `write pcap` restores the same bytes.
    #[option(short = 'e')]
    emit_file_headers: bool,
}

impl Reader for ReadPcap {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(PcapSplitter(None))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(self.clone())
    }

    fn encoding(&self) -> Option<&str> {
        None
    }

    fn is_binary(&self) -> bool {
        true
    }
}

/// A piece holds the records of one section, and maybe before them the header or interface that began it.
struct PcapSplitter(Option<Arc<Section>>);

impl Splitter for PcapSplitter {
    fn split(&mut self, input: &[u8], supply: Supply, _: &Context) -> Result<Option<Cut>> {
        let mut length = 0;
        loop {
            match next(self.0.as_deref(), &input[length..]) {
                Next::Record(size) => length += size,
                Next::Change(size, section) if length == 0 => {
                    (length, self.0) = (size, Some(Arc::new(section)))
                }
                Next::Incomplete if supply == Supply::Ended => break length = input.len(),
                Next::Damaged(cause) if length == 0 => {
                    return Err(Diagnostic::error(format!("the capture cannot be read: {cause}")));
                }
                _ if length == 0 => return Ok(None),
                _ => break,
            }
        }
        Ok(Some(Cut { length, context: self.0.clone().map(|section| section as _) }))
    }
}

impl Decoder for ReadPcap {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        for piece in chunk.pieces {
            let (section, mut at) = (piece.context::<Section>(), piece.bytes.start);
            while at < piece.bytes.end {
                let rest = &chunk.bytes[at..piece.bytes.end];
                at += match (next(section, rest), section) {
                    (Next::Record(size), Some(section)) => {
                        match section.packet(&rest[..size]) {
                            Ok(Some(found)) => out.push(Event {
                                schema: packet::SCHEMA,
                                ..Event::read(found.to_record(&cx.arena), at..at + size)
                            }),
                            Ok(None) => {}
                            Err(reason) => cx.reject(at..at + size, reason),
                        }
                        size
                    }
                    (Next::Change(size, began), _) => {
                        if let (true, Section::Classic(header)) = (self.emit_file_headers, began) {
                            out.push(Event {
                                schema: file_header::SCHEMA,
                                ..Event::read(header.to_record(&cx.arena), at..at + size)
                            });
                        }
                        size
                    }
                    _ => {
                        cx.reject(at..piece.bytes.end, "the capture ends in the middle of a record");
                        rest.len()
                    }
                };
            }
        }
    }
}
