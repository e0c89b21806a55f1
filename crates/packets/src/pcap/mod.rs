//! Capture files: pcap and pcapng.

mod file_header;
mod read;
mod section;
mod write;

use std::sync::Arc;

use weir_api::{Example, FormatDef, Part, Reader, Writer};

pub fn definition() -> FormatDef {
    FormatDef {
        name: "pcap",
        extensions: &["pcap", "pcapng", "cap"],
        sniff: Some(section::begins_file),
        reader: Some(Part::new(|options: read::ReadPcap| Ok(Arc::new(options) as Arc<dyn Reader>))),
        writer: Some(Part::new(|options: write::WritePcap| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![Example {
            pipeline: "write pcap | read pcap",
            input: r#"{"linktype":1,"timestamp":"2026-01-31T12:00:00.5Z","data":"AQID"}"#,
            output: r#"{"linktype":1,"timestamp":"2026-01-31T12:00:00.5Z","captured_packet_length":3,"original_packet_length":3,"data":"AQID"}"#,
        }],
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Little,
    Big,
}

impl Order {
    /// Turns little-endian bytes into this order, and back.
    #[inline]
    fn arrange<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }

    #[inline]
    fn u16(self, bytes: &[u8], at: usize) -> Option<u16> {
        Some(u16::from_le_bytes(self.arrange(*bytes.get(at..)?.first_chunk()?)))
    }

    #[inline]
    fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(self.arrange(*bytes.get(at..)?.first_chunk()?)))
    }
}
