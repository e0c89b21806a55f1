//! A chunk's bytes as text.

use std::borrow::Cow;

/// Bytes that are not UTF-8 become U+FFFD, and offsets can be traced back to the original.
pub struct Text<'b> {
    pub text: Cow<'b, str>,
    /// Where each replacement ends, in the text and in the original bytes.
    pub replacements: Vec<(usize, usize)>,
}

impl<'b> Text<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
            return Self { text: text.into(), replacements: Vec::new() };
        }
        let (mut text, mut replacements, mut original) =
            (String::with_capacity(bytes.len() + 64), Vec::new(), 0);
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            original += chunk.valid().len() + chunk.invalid().len();
            if !chunk.invalid().is_empty() {
                text.push(char::REPLACEMENT_CHARACTER);
                replacements.push((text.len(), original));
            }
        }
        Self { text: text.into(), replacements }
    }

    pub fn offset_in_original(&self, offset: usize) -> usize {
        let before = &self.replacements[..self.replacements.partition_point(|&(end, _)| end <= offset)];
        before.last().map_or(offset, |(end, original)| offset - end + original)
    }

    pub fn offset_in_text(&self, offset: usize) -> usize {
        let before = &self.replacements[..self.replacements.partition_point(|&(_, end)| end <= offset)];
        before.last().map_or(offset, |(end, original)| offset - original + end)
    }
}
