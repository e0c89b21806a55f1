//! Cutting a stream of bytes into messages that a late subscriber can read.

use weir_api::MAX_RECORD;

const PCAP_HEADER: usize = 24;
const PACKET_HEADER: usize = 16;
/// The type of the pcapng block that begins a section.
const SECTION: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const INTERFACE: usize = 1;
/// A shorter text with no line break at all is taken for a whole message.
const SHORT: usize = 64 << 10;

#[derive(Default)]
pub struct Framer {
    kind: Option<Kind>,
    /// The start of a record that is not whole yet.
    tail: Vec<u8>,
    /// What a reader needs before the next packet.
    header: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Kind {
    Pcap,
    Pcapng,
    /// With whether a line has ended yet.
    Text(bool),
    Unknown,
}

/// One whole piece of a capture, with its length.
enum Piece {
    Header(usize),
    /// It is added to the header.
    Interface(usize),
    Packet(usize),
}

impl Framer {
    /// The message that these bytes complete. It may be empty.
    pub fn next(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.tail.extend_from_slice(bytes);
        let kind = self.kind.get_or_insert_with(|| match bytes {
            _ if is_pcap_header(bytes) => Kind::Pcap,
            _ if bytes.starts_with(&SECTION) && bytes.contains(&0) => Kind::Pcapng,
            _ if bytes.contains(&0) => Kind::Unknown,
            _ => Kind::Text(false),
        });
        let (mut message, whole) = match kind {
            Kind::Pcap => self.packets(pcap_piece),
            Kind::Pcapng => self.packets(pcapng_piece),
            Kind::Text(has_lines) => {
                let end = memchr::memrchr(b'\n', &self.tail).map(|at| at + 1);
                *has_lines |= end.is_some();
                (
                    Vec::new(),
                    end.unwrap_or(if *has_lines || self.tail.len() >= SHORT { 0 } else { self.tail.len() }),
                )
            }
            Kind::Unknown => (Vec::new(), self.tail.len()),
        };
        message.extend(self.tail.drain(..whole));
        if self.tail.len() > MAX_RECORD / 2 {
            self.kind = Some(Kind::Unknown);
            message.append(&mut self.tail);
        }
        message
    }

    /// What is left at the end of the stream.
    pub fn rest(&self) -> &[u8] {
        &self.tail
    }

    /// Returns the header that the tail lacks, and how much of the tail is whole.
    fn packets(&mut self, piece: fn(&[u8], &[u8]) -> Option<Piece>) -> (Vec<u8>, usize) {
        let (mut lacking, mut whole) = (Vec::new(), 0);
        while let Some(piece) = piece(&self.tail[whole..], &self.header) {
            let (Piece::Header(length) | Piece::Interface(length) | Piece::Packet(length)) = piece;
            let Some(bytes) = self.tail[whole..].get(..length) else { break };
            if whole == 0 && !matches!(piece, Piece::Header(_)) {
                lacking.clone_from(&self.header);
            }
            match piece {
                Piece::Header(_) => self.header = bytes.to_vec(),
                Piece::Interface(_) if self.header.len() < SHORT => self.header.extend_from_slice(bytes),
                _ => {}
            }
            whole += length;
        }
        (lacking, whole)
    }
}

/// The version is part of it, because a packet's time can have the bytes of a magic number.
fn is_pcap_header(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xd4, 0xc3, 0xb2, 0xa1, 2, 0, ..=4, 0, ..]
            | [0x4d, 0x3c, 0xb2, 0xa1, 2, 0, ..=4, 0, ..]
            | [0xa1, 0xb2, 0xc3, 0xd4, 0, 2, 0, ..=4, ..]
            | [0xa1, 0xb2, 0x3c, 0x4d, 0, 2, 0, ..=4, ..]
    )
}

fn number(bytes: &[u8], at: usize, is_big_endian: bool) -> Option<usize> {
    let word = *bytes.get(at..)?.first_chunk()?;
    Some(if is_big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) } as usize)
}

fn pcap_piece(bytes: &[u8], header: &[u8]) -> Option<Piece> {
    if is_pcap_header(bytes) {
        return Some(Piece::Header(PCAP_HEADER));
    }
    Some(Piece::Packet(PACKET_HEADER + number(bytes, 8, *header.first()? == 0xa1)?))
}

fn pcapng_piece(bytes: &[u8], header: &[u8]) -> Option<Piece> {
    let begins_section = bytes.starts_with(&SECTION);
    let is_big_endian = *if begins_section { bytes } else { header }.get(8)? == 0x1a;
    let length = number(bytes, 4, is_big_endian).filter(|&length| length >= 12)?;
    Some(match number(bytes, 0, is_big_endian)? {
        _ if begins_section => Piece::Header(length),
        INTERFACE => Piece::Interface(length),
        _ => Piece::Packet(length),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn wherever_a_capture_is_cut_each_message_has_the_header_and_whole_packets() {
        let pcap = (words(&[0xa1b2_c3d4, 2 | 4 << 16, 0, 0, 100, 1]), words(&[1, 2, 4, 4, 0x0a0a_0a0a]));
        let pcapng = (
            words(&[0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, !0, !0, 28, 1, 20, 1, 100, 20]),
            words(&[6, 36, 0, 1, 2, 4, 4, 0x0a0a_0a0a, 36]),
        );
        for (header, packet) in [pcap, pcapng] {
            let stream = [header.clone(), packet.repeat(3)].concat();
            for cut in header.len()..stream.len() {
                let (mut framer, before) = (Framer::default(), (cut - header.len()) / packet.len());
                let expected =
                    [before, 3 - before].map(|count| [header.clone(), packet.repeat(count)].concat());
                assert_eq!([&stream[..cut], &stream[cut..]].map(|part| framer.next(part)), expected, "{cut}");
            }
        }
    }

    #[test]
    fn text_is_cut_after_lines_once_it_has_any() {
        let mut framer = Framer::default();
        let messages =
            ["ping", "a\nb", "c", "\nd"].map(|part| String::from_utf8(framer.next(part.as_bytes())).unwrap());
        assert_eq!((messages.join("|"), framer.rest()), ("ping|a\n||bc\n".into(), &b"d"[..]));
    }
}
