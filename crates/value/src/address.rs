//! Reading and spelling IP addresses, several times faster than the standard library does for version 4.

use std::net::{IpAddr, Ipv4Addr};

/// Accepts what the standard library does.
#[inline]
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let dotted = || {
        let (mut octets, mut rest) = ([0; 4], text.as_bytes());
        for (index, octet) in octets.iter_mut().enumerate() {
            let digit = |byte: &u8| u32::from(byte - b'0');
            let number;
            (number, rest) = match if index == 0 { rest } else { rest.strip_prefix(b".")? } {
                [a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', rest @ ..] => {
                    (digit(a) * 100 + digit(b) * 10 + digit(c), rest)
                }
                [a @ b'1'..=b'9', b @ b'0'..=b'9', rest @ ..] => (digit(a) * 10 + digit(b), rest),
                [a @ b'0'..=b'9', rest @ ..] => (digit(a), rest),
                _ => return None,
            };
            *octet = number.try_into().ok()?;
        }
        rest.is_empty().then_some(octets.into())
    };
    dotted().or_else(|| text.parse().ok())
}

/// Each octet's digits and a dot, and how many bytes those take.
static OCTETS: [([u8; 4], u8); 256] = {
    let (mut table, mut index) = ([([0; 4], 0); 256], 0);
    while index < table.len() {
        let octet = index as u8;
        let skipped = (octet < 100) as u8 + (octet < 10) as u8;
        let digits =
            u32::from_le_bytes([b'0' + octet / 100, b'0' + octet / 10 % 10, b'0' + octet % 10, b'.']);
        table[index] = ((digits >> (8 * skipped)).to_le_bytes(), 4 - skipped);
        index += 1;
    }
    table
};

#[inline]
pub(crate) fn write_dotted(address: Ipv4Addr, out: &mut Vec<u8>) {
    let mut end = out.len();
    out.extend_from_slice(&[0; 16]);
    for octet in address.octets() {
        let (text, length) = OCTETS[usize::from(octet)];
        out[end..end + 4].copy_from_slice(&text);
        end += usize::from(length);
    }
    out.truncate(end - 1);
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_agree_with_the_library() {
        let parts = ["0", "7", "10", "25", "100", "255", "256", "01", "", "-", "é", "::1", "1.2"];
        for number in 0..parts.len().pow(4) {
            let text =
                [0, 1, 2, 3].map(|place| parts[number / parts.len().pow(place) % parts.len()]).join(".");
            assert_eq!(super::parse_address(&text), text.parse().ok(), "{text}");
            if let Ok(address) = text.parse() {
                let mut written = Vec::new();
                super::write_dotted(address, &mut written);
                assert_eq!(written, text.as_bytes());
            }
        }
    }
}
