//! The writer of capture files.

use std::io::{self, Write};
use std::ops::Range;

use weir_api::{Context, Diagnostic, Document, Event, Options, Printed, Refused, Result, Setting, Writer};

use super::file_header::FileHeader;
use crate::packet::Packet;

const ETHERNET: u32 = 1;

/// Writes packets as a pcap file. It also takes the events of `decapsulate`, and those that have been through JSON.
///
/// A `pcap.file_header` event sets the byte order and the precision of times. Without one, the file is
/// little-endian with nanoseconds, and has the link type of the first packet. A packet of another link
/// type is rejected, as is an event that is no packet. One with no time gets the start of 1970.
#[derive(Options)]
pub struct WritePcap {}

/// What each printed record is. Its bytes are a packet's data.
enum Item {
    Header(FileHeader),
    Packet { linktype: u32, seconds: u32, nanos: u32, original_length: u32 },
    Refused(&'static str),
}

impl Writer for WritePcap {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, out: &mut Printed, cx: &'a Context) {
        let items = Vec::from_iter(events.iter().map(|event| {
            let record = event
                .record
                .get_named("pcap")
                .and_then(|inner| inner.to_record(&cx.arena))
                .unwrap_or(event.record);
            let item = match Packet::from_record(record, &cx.arena) {
                Some(Packet { linktype, timestamp, original_length, data }) => {
                    let time = timestamp.unwrap_or_default();
                    out.bytes.extend_from_slice(data);
                    match (u32::try_from(time.as_second()), u32::try_from(time.subsec_nanosecond())) {
                        (Ok(seconds), Ok(nanos)) => {
                            Item::Packet { linktype, seconds, nanos, original_length }
                        }
                        _ => Item::Refused("pcap holds only times from 1970 to 2106"),
                    }
                }
                None => FileHeader::from_record(record, &cx.arena).map_or(
                    Item::Refused("the event is no packet: that has `linktype` and `data`"),
                    Item::Header,
                ),
            };
            out.end_record();
            item
        }));
        out.detail = Some(Box::new(items));
    }

    fn document(&self, existing: &[u8]) -> Result<Box<dyn Document>> {
        match FileHeader::parse(existing) {
            None if !existing.is_empty() => Err(Diagnostic::error("it is not a classic pcap file")),
            header => Ok(Box::new(Capture(header))),
        }
    }

    fn is_binary(&self) -> bool {
        true
    }
}

/// The header that was written last.
struct Capture(Option<FileHeader>);

impl Document for Capture {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let items: &Vec<Item> = printed
            .detail
            .as_deref()
            .and_then(|detail| detail.downcast_ref())
            .expect("the records were printed as packets");
        let (mut bytes, mut refused) =
            (Vec::with_capacity(printed.extent(records.clone()).len() + 16 * records.len() + 24), Vec::new());
        for record in records {
            match items[record] {
                Item::Header(header) => bytes.extend(self.0.insert(header).bytes),
                Item::Refused(reason) => refused.push((record, reason.to_owned())),
                Item::Packet { linktype, seconds, nanos, original_length } => {
                    let header = self.0.get_or_insert_with(|| {
                        let header = FileHeader::for_linktype(linktype);
                        bytes.extend(header.bytes);
                        header
                    });
                    if header.linktype() != linktype {
                        refused.push((
                            record,
                            format!(
                                "the file has link type {}, and the packet {linktype}",
                                header.linktype()
                            ),
                        ));
                    } else if nanos % header.unit != 0 {
                        refused.push((
                            record,
                            "the file's times have microseconds, and the packet's nanoseconds".to_owned(),
                        ));
                    } else {
                        let data = &printed.bytes[printed.extent(record..record + 1)];
                        let words = [seconds, nanos / header.unit, data.len() as u32, original_length];
                        bytes.extend(
                            words.map(|word| header.order.arrange(word.to_le_bytes())).as_flattened(),
                        );
                        bytes.extend_from_slice(data);
                    }
                }
            }
        }
        out.write_all(&bytes).map(|()| refused)
    }

    /// Other tools do not take an empty file for a capture.
    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.0.is_some() {
            Ok(())
        } else {
            out.write_all(&self.0.insert(FileHeader::for_linktype(ETHERNET)).bytes)
        }
    }
}
