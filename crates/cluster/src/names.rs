//! The names of a stack's topics in Kafka, which allows fewer characters.

use std::fmt::Write;

pub const LONGEST: usize = 249;

/// `--` and two hexadecimal digits stand for a byte that Kafka does not take, and for a dash that could be
/// mistaken for the start of that.
pub fn escape(name: &str) -> String {
    let (bytes, mut escaped) = (name.as_bytes(), String::new());
    for (index, &byte) in bytes.iter().enumerate() {
        let is_lone_dash = byte == b'-' && bytes.get(index + 1).is_some_and(u8::is_ascii_alphanumeric);
        if byte.is_ascii_alphanumeric() || b"._".contains(&byte) || is_lone_dash {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "--{byte:02X}");
        }
    }
    escaped
}

/// `None` for a name that [`escape`] never gives.
pub fn unescape(escaped: &str) -> Option<String> {
    let mut pieces = escaped.split("--");
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok().filter(|name| escape(name) == escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_and_a_plain_one_stays() {
        assert_eq!(escape("auth-log.failed_1"), "auth-log.failed_1");
        assert_eq!(escape("a b-"), "a--20b--2D");
        let (mut random, letters) = (fastrand::Rng::with_seed(9), ['-', '-', '2', 'D', '.', '%', ' ', 'é']);
        for _ in 0..5000 {
            let name: String = (0..random.usize(1..8)).filter_map(|_| random.choice(letters)).collect();
            let escaped = escape(&name);
            assert!(escaped.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)));
            assert_eq!(unescape(&escaped), Some(name));
        }
    }
}
