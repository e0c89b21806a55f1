//! A shortcut for the YAML that programs mostly write: indented mappings and lists in ASCII, with plain keys
//! and each scalar on one line. The library reads every other document, and alone says what is invalid.

use weir_api::{Arena, ArenaVec, Value};

use super::{mapping, plain};
use crate::scan;

const MAX_DEPTH: usize = 32;
const MAX_KEY: usize = 128;

pub fn read<'a>(document: &'a str, arena: &'a Arena) -> Option<Value<'a>> {
    let is_odd = |byte: u8| !matches!(byte, b' '..=b'~' | b'\n');
    // With no early exit, this becomes vector instructions.
    if document.bytes().fold(false, |found, byte| found | is_odd(byte)) {
        return None;
    }
    let (body, mut start) = (document.strip_prefix("---\n").unwrap_or(document), 0);
    let mut lines = scan::positions(body, b'\n').chain([body.len()]).filter_map(|end| {
        let line = body[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
        let text = line.trim_ascii_start();
        (!text.is_empty() && !text.starts_with('#')).then_some((line.len() - text.len(), text))
    });
    let mut blocks = Blocks { line: lines.next(), lines, arena };
    // A line that belongs nowhere ends every block, and is left over.
    blocks.block(0, 1).filter(|_| blocks.line.is_none())
}

struct Blocks<'a, L> {
    /// The indentation and text of what is to be read next.
    line: Option<(usize, &'a str)>,
    lines: L,
    arena: &'a Arena,
}

impl<'a, L: Iterator<Item = (usize, &'a str)>> Blocks<'a, L> {
    fn text_at(&self, indent: usize) -> Option<&'a str> {
        self.line.filter(|(found, _)| *found == indent).map(|(_, text)| text)
    }

    fn item_at(&self, indent: usize) -> Option<&'a str> {
        self.text_at(indent)?.strip_prefix("- ")
    }

    fn block(&mut self, indent: usize, depth: usize) -> Option<Value<'a>> {
        match self.item_at(indent) {
            _ if depth > MAX_DEPTH => None,
            Some(_) => self.list(indent, depth),
            None => self.mapping(indent, depth),
        }
    }

    fn list(&mut self, indent: usize, depth: usize) -> Option<Value<'a>> {
        let mut items = ArenaVec::new_in(self.arena);
        while let Some(item) = self.item_at(indent) {
            items.push(if entry(item).is_some() {
                self.line = Some((indent + 2, item));
                self.block(indent + 2, depth + 1)?
            } else {
                self.line = self.lines.next();
                scalar(item)?
            });
        }
        Some(Value::List(items.into_bump_slice()))
    }

    fn mapping(&mut self, indent: usize, depth: usize) -> Option<Value<'a>> {
        let mut members = ArenaVec::with_capacity_in(8, self.arena);
        while let Some((key, text)) = self.text_at(indent).and_then(entry) {
            self.line = self.lines.next();
            members.push(plain(key));
            members.push(match self.line {
                _ if !text.is_empty() => scalar(text)?,
                Some((inner, _)) if inner > indent || self.item_at(indent).is_some() => {
                    self.block(inner, depth + 1)?
                }
                _ => Value::Null,
            });
        }
        (!members.is_empty()).then(|| mapping(members.into_bump_slice(), self.arena))
    }
}

/// The key of `key: value`, and the value's text.
fn entry(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"_.-/".contains(&byte))?;
    let (key, rest) = text.split_at(length);
    let value = rest.strip_prefix(':').filter(|value| value.is_empty() || value.starts_with(' '))?;
    let is_plain = (1..=MAX_KEY).contains(&length) && !key.starts_with(['-', '.']);
    is_plain.then(|| (key, value.trim_ascii_start()))
}

fn scalar(text: &str) -> Option<Value<'_>> {
    match text.as_bytes() {
        [quote @ (b'"' | b'\''), inside @ .., last] if last == quote => {
            let is_literal = !inside.iter().any(|byte| byte == quote || *byte == b'\\');
            is_literal.then(|| Value::Text(&text[1..text.len() - 1]))
        }
        [.., b':'] => None,
        bytes @ ([b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'/' | b'~', ..]
        | [b'-', b'0'..=b'9', ..]) => {
            let is_whole = !bytes.windows(2).any(|pair| matches!(pair, b": " | b" #"));
            is_whole.then(|| plain(text))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use weir_api::json;

    use super::*;

    #[test]
    fn what_it_reads_is_what_the_library_does() {
        const STARTS: [&str; 12] =
            ["a:", "a:", "b: ", "b: ", "True: ", "- ", "- ", "- c: ", "- c:", "-", "", "# "];
        const PARTS: [&str; 24] = [
            "x", "1.50", "-3", "~", "null", " ", ":", "#", "\"", "'", "\"q r\"", "''", "\\", "-", "...",
            "---", "[", "}", ",", "&", "*", "|", "%", "\t",
        ];
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(9), 0);
        for _ in 0..150_000 {
            let mut document = String::from(["", "---\n"][rng.usize(..2)]);
            for line in 0..rng.usize(1..6) {
                document += &" ".repeat(if line == 0 { 0 } else { [0, 0, 1, 2, 2, 4][rng.usize(..6)] });
                let start = STARTS[rng.usize(..STARTS.len())];
                document += start;
                let most = if rng.u8(..4) == 0 { PARTS.len() } else { 5 };
                document.extend(
                    (0..rng.usize(..4)).filter(|_| !start.ends_with(':')).map(|_| PARTS[rng.usize(..most)]),
                );
                document.push('\n');
            }
            document.truncate(document.len() - rng.usize(..2));
            let arena = Arena::new();
            if let Some(value) = read(&document, &arena) {
                let expected =
                    crate::yaml::load(&document, &arena).map(|roots| json::to_string(Value::List(&roots)));
                assert_eq!(Ok(json::to_string(Value::List(&[value]))), expected, "{document:?}");
                taken += usize::from(document.lines().count() > 2);
            }
        }
        assert!(taken > 3000, "only {taken} longer documents were read");
    }
}
