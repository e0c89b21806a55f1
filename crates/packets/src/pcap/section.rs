//! The records of a capture file, and what must be known to read them.

use weir_api::{Time, time};

use super::Order;
use super::file_header::{self, FileHeader};
use crate::packet::Packet;

/// Far above any real packet, and low enough that a damaged length is noticed.
const MAX_LENGTH: usize = 16 << 20;
const MAX_INTERFACES: usize = 1024;

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;

#[derive(Clone)]
pub enum Section {
    Classic(FileHeader),
    Ng(Order, Vec<Interface>),
}

#[derive(Clone, Copy)]
pub struct Interface {
    linktype: u32,
    snaplen: u32,
    ticks_per_second: i128,
    offset_seconds: i64,
}

/// What stands at the start of some bytes.
pub enum Next {
    /// A packet, or a block that says nothing about packets.
    Record(usize),
    /// A header or an interface, and what holds from there on.
    Change(usize, Section),
    Incomplete,
    Damaged(&'static str),
}

#[inline]
fn ng_order(bytes: &[u8]) -> Option<Order> {
    Order::Little.u32(bytes, 0).filter(|&kind| kind == SECTION_HEADER)?;
    [Order::Little, Order::Big].into_iter().find(|order| order.u32(bytes, 8) == Some(0x1a2b_3c4d))
}

pub fn begins_file(bytes: &[u8]) -> bool {
    FileHeader::recognise(bytes).is_some() || ng_order(bytes).is_some()
}

/// Another file may begin wherever a record can.
#[inline]
pub fn next(section: Option<&Section>, bytes: &[u8]) -> Next {
    if bytes.len() < 12 {
        return Next::Incomplete;
    }
    if FileHeader::recognise(bytes).is_some() {
        let header = FileHeader::parse(bytes);
        return header
            .map_or(Next::Incomplete, |header| Next::Change(file_header::LENGTH, Section::Classic(header)));
    }
    let (order, interfaces) = match (ng_order(bytes), section) {
        (Some(order), _) => (order, &[][..]),
        (None, Some(Section::Ng(order, interfaces))) => (*order, interfaces.as_slice()),
        (None, None) => return Next::Damaged("it does not begin with a pcap or pcapng header"),
        (None, Some(Section::Classic(header))) => {
            return match header.order.u32(bytes, 8).unwrap_or(0) as usize {
                MAX_LENGTH.. => Next::Damaged("a packet claims to be longer than the limit of 16 MiB"),
                length if bytes.len() < 16 + length => Next::Incomplete,
                length => Next::Record(16 + length),
            };
        }
    };
    let (kind, length) = (order.u32(bytes, 0).unwrap_or(0), order.u32(bytes, 4).unwrap_or(0) as usize);
    if !(12..MAX_LENGTH).contains(&length) || length % 4 != 0 {
        return Next::Damaged("a block has an impossible length");
    }
    match (order.u32(bytes, length - 4), kind) {
        (None, _) => Next::Incomplete,
        (Some(repeated), _) if repeated as usize != length => Next::Damaged("a block's two lengths differ"),
        (_, SECTION_HEADER) => Next::Change(length, Section::Ng(order, Vec::new())),
        (_, INTERFACE) => {
            match interface(order, &bytes[8..length - 4]).filter(|_| interfaces.len() < MAX_INTERFACES) {
                Some(added) => Next::Change(length, Section::Ng(order, [interfaces, &[added]].concat())),
                None => {
                    Next::Damaged("an interface is badly described, or there are more than the limit of 1024")
                }
            }
        }
        _ => Next::Record(length),
    }
}

fn interface(order: Order, body: &[u8]) -> Option<Interface> {
    const RESOLUTION: u16 = 9;
    const OFFSET: u16 = 14;
    let (linktype, snaplen) = (order.u16(body, 0)?.into(), order.u32(body, 4)?);
    let mut found = Interface { linktype, snaplen, ticks_per_second: 1_000_000, offset_seconds: 0 };
    let mut options = &body[8..];
    while let Some((code @ 1.., length)) = order.u16(options, 0).zip(order.u16(options, 2).map(usize::from)) {
        match (code, options.get(4..4 + length)?) {
            (RESOLUTION, &[power]) => {
                found.ticks_per_second =
                    if power < 0x80 { 10_i128 } else { 2 }.checked_pow((power & 0x7f).into())?
            }
            (OFFSET, value) => {
                found.offset_seconds = i64::from_le_bytes(order.arrange(value.try_into().ok()?))
            }
            _ => {}
        }
        options = options.get(4 + length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(found)
}

impl Section {
    /// Reads one whole record. `Ok(None)` if it is no packet.
    #[inline]
    pub fn packet<'a>(&self, record: &'a [u8]) -> Result<Option<Packet<'a>>, &'static str> {
        const BAD: &str = "the packet's block is too short, or names an interface that is not described";
        let (order, interfaces) = match self {
            Self::Ng(order, interfaces) => (*order, interfaces),
            Self::Classic(header) => {
                let word = |at| header.order.u32(record, at).unwrap_or(0);
                let nanos = word(4).checked_mul(header.unit).filter(|&nanos| nanos < 1_000_000_000);
                let timestamp = match nanos {
                    Some(nanos) => Time::new(word(0).into(), nanos as i32).ok(),
                    // Some writers let the fraction run over into the next seconds.
                    None => instant(
                        i128::from(word(0)) * 1_000_000_000 + i128::from(word(4)) * i128::from(header.unit),
                    ),
                };
                return Ok(Some(Packet {
                    linktype: header.linktype(),
                    timestamp,
                    original_length: word(12),
                    data: &record[16..],
                }));
            }
        };
        let (body, word) = (&record[8..record.len() - 4], |at: usize| {
            order.u32(&record[..record.len() - 4], 8 + at).ok_or(BAD)
        });
        let index = match order.u32(record, 0) {
            Some(ENHANCED_PACKET) => word(0)? as usize,
            Some(OBSOLETE_PACKET) => order.u16(body, 0).ok_or(BAD)?.into(),
            Some(SIMPLE_PACKET) => {
                let (interface, original_length) = (interfaces.first().ok_or(BAD)?, word(0)?);
                let captured = if interface.snaplen == 0 {
                    original_length
                } else {
                    original_length.min(interface.snaplen)
                };
                let data = body[4..].get(..captured as usize).ok_or(BAD)?;
                return Ok(Some(Packet {
                    linktype: interface.linktype,
                    timestamp: None,
                    original_length,
                    data,
                }));
            }
            _ => return Ok(None),
        };
        let (interface, original_length) = (interfaces.get(index).ok_or(BAD)?, word(16)?);
        let ticks = i128::from(word(4)?) << 32 | i128::from(word(8)?);
        let nanos = ticks * 1_000_000_000 / interface.ticks_per_second
            + i128::from(interface.offset_seconds) * 1_000_000_000;
        let timestamp = Some(instant(nanos).ok_or("the packet's time is out of range")?);
        Ok(Some(Packet {
            linktype: interface.linktype,
            timestamp,
            original_length,
            data: body[20..].get(..word(12)? as usize).ok_or(BAD)?,
        }))
    }
}

fn instant(nanos: i128) -> Option<Time> {
    Time::from_duration(time::from_nanos(nanos)?).ok()
}
