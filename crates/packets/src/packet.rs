//! The event that stands for one captured packet.

use std::sync::LazyLock;

use base64::Engine;
use weir_api::{Arena, Field, Key, Record, Time, Value};

pub const SCHEMA: &str = "pcap.packet";

pub static KEYS: LazyLock<[Key; 5]> = LazyLock::new(|| {
    ["linktype", "timestamp", "captured_packet_length", "original_packet_length", "data"].map(Key::new)
});

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub linktype: u32,
    pub timestamp: Option<Time>,
    pub original_length: u32,
    pub data: &'a [u8],
}

/// A field as a 32-bit number.
#[inline]
pub fn number<'a>(record: Record<'a>, key: &Key, arena: &'a Arena) -> Option<u32> {
    record.get(key)?.open(arena).to_number()?.to_int()?.try_into().ok()
}

impl<'a> Packet<'a> {
    #[inline]
    pub fn to_record(self, arena: &'a Arena) -> Record<'a> {
        let [linktype, timestamp, captured, original, data] = &*KEYS;
        Record::new(arena.alloc([
            Field { key: linktype, value: Value::Int(self.linktype.into()) },
            Field { key: timestamp, value: self.timestamp.map_or(Value::Null, Value::Time) },
            Field { key: captured, value: Value::Int(self.data.len() as i64) },
            Field { key: original, value: Value::Int(self.original_length.into()) },
            Field { key: data, value: Value::Bytes(self.data) },
        ]))
    }

    /// The link type and bytes of a packet's event, also one that has been through JSON.
    #[inline]
    pub fn frame(record: Record<'a>, arena: &'a Arena) -> Option<(u32, &'a [u8])> {
        let [linktype, .., data] = &*KEYS;
        let data = match record.get(data)?.open(arena) {
            Value::Bytes(bytes) => bytes,
            Value::Text(text) => {
                arena.alloc_slice_copy(&base64::engine::general_purpose::STANDARD.decode(text).ok()?)
            }
            _ => return None,
        };
        Some((number(record, linktype, arena)?, data))
    }

    pub fn from_record(record: Record<'a>, arena: &'a Arena) -> Option<Self> {
        let ((linktype, data), [_, timestamp, _, original, _]) = (Self::frame(record, arena)?, &*KEYS);
        let timestamp = match record.get(timestamp).unwrap_or_default().open(arena) {
            Value::Null => None,
            value => Some(value.to_time()?),
        };
        Some(Self {
            linktype,
            timestamp,
            original_length: number(record, original, arena).unwrap_or(data.len() as u32),
            data,
        })
    }
}
