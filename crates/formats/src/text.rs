//! What all text formats share.

use weir_api::{FromWord, Options};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Default, Options)]
pub struct Text {
    /// The encoding of input that has no byte-order mark, such as `windows-1252` or `utf-16le`. UTF-8 by default.
    encoding: Option<Encoding>,
}

impl Text {
    pub fn encoding(&self) -> Option<&str> {
        self.encoding.map(|Encoding(name)| name)
    }
}

#[derive(Clone, Copy)]
struct Encoding(&'static str);

impl FromWord for Encoding {
    const PLACEHOLDER: &'static str = "NAME";

    fn from_word(word: &str) -> Result<Self, String> {
        let known = encoding_rs::Encoding::for_label_no_replacement(word.as_bytes());
        known
            .map(|encoding| Self(encoding.name()))
            .ok_or_else(|| "an encoding, such as latin1 or utf-16le".into())
    }
}
