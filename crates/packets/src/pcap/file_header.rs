//! The header of a classic pcap file.

use weir_api::{Arena, Key, Record, Value};

use super::Order;
use crate::packet::number;

pub const SCHEMA: &str = "pcap.file_header";
pub const LENGTH: usize = 24;

const MICROSECONDS: u32 = 0xa1b2_c3d4;
const NANOSECONDS: u32 = 0xa1b2_3c4d;
/// Each field's name and width in bytes.
const FIELDS: [(&str, usize); 7] = [
    ("magic_number", 4),
    ("major_version", 2),
    ("minor_version", 2),
    ("reserved1", 4),
    ("reserved2", 4),
    ("snaplen", 4),
    ("linktype", 4),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileHeader {
    pub bytes: [u8; LENGTH],
    pub order: Order,
    /// How many nanoseconds one unit of a packet's fraction of a second is.
    pub unit: u32,
}

impl FileHeader {
    /// The version is checked too, because a packet's time can have the bytes of a magic number.
    #[inline]
    pub fn recognise(bytes: &[u8]) -> Option<(Order, u32)> {
        let (order, unit) = kind(Order::Little.u32(bytes, 0)?)?;
        (order.u16(bytes, 4)? == 2 && order.u16(bytes, 6)? <= 4).then_some((order, unit))
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (order, unit) = Self::recognise(bytes)?;
        Some(Self { bytes: *bytes.first_chunk()?, order, unit })
    }

    /// Has nanoseconds, so that no time is rounded.
    pub fn for_linktype(linktype: u32) -> Self {
        let words = [NANOSECONDS, 2 | 4 << 16, 0, 0, 256 << 10, linktype].map(u32::to_le_bytes);
        Self::parse(words.as_flattened()).expect("this is a header")
    }

    /// Without the bits above it, which tell of frame checksums.
    pub fn linktype(&self) -> u32 {
        self.order.u32(&self.bytes, 20).unwrap_or(0) & 0xffff
    }

    /// The magic number is always given as a little-endian machine reads it, so that it tells the byte order.
    pub fn to_record<'a>(self, arena: &'a Arena) -> Record<'a> {
        let mut at = 0;
        let pairs = FIELDS.map(|(name, width)| {
            let order = if at == 0 { Order::Little } else { self.order };
            let value = if width == 2 {
                order.u16(&self.bytes, at).map(u32::from)
            } else {
                order.u32(&self.bytes, at)
            };
            at += width;
            (name, Value::Int(value.unwrap_or(0).into()))
        });
        Record::from_pairs(pairs, arena)
    }

    pub fn from_record<'a>(record: Record<'a>, arena: &'a Arena) -> Option<Self> {
        record.get_named(FIELDS[0].0)?;
        let value = |name| number(record, Key::in_arena(name, arena), arena);
        let magic = value(FIELDS[0].0)?;
        let ((order, _), mut bytes) = (kind(magic)?, magic.to_le_bytes().to_vec());
        for (name, width) in &FIELDS[1..] {
            match width {
                2 => bytes.extend(order.arrange(u16::try_from(value(name)?).ok()?.to_le_bytes())),
                _ => bytes.extend(order.arrange(value(name)?.to_le_bytes())),
            }
        }
        Self::parse(&bytes)
    }
}

#[inline]
fn kind(magic: u32) -> Option<(Order, u32)> {
    match (magic, magic.swap_bytes()) {
        (MICROSECONDS, _) => Some((Order::Little, 1000)),
        (NANOSECONDS, _) => Some((Order::Little, 1)),
        (_, MICROSECONDS) => Some((Order::Big, 1000)),
        (_, NANOSECONDS) => Some((Order::Big, 1)),
        _ => None,
    }
}
