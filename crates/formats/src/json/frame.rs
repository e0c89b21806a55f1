//! Where JSON records begin and end. Splitter and decoder take the same steps, so they always agree.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use weir_api::json::{self, Invalid};

use crate::text::BYTE_ORDER_MARK;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Top,
    /// In an array, before an item. `wrappers` objects close after the array does.
    BeforeItem {
        wrappers: usize,
    },
    AfterItem {
        wrappers: usize,
    },
}

pub enum Step {
    /// An object that the caller has read.
    Object,
    /// A valid value that is no object.
    Other(Range<usize>),
    /// A valid array that does not begin with an object.
    Items(Range<usize>),
    Bad(Range<usize>, Fault),
    /// Punctuation or white space.
    Between,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Invalid,
    Unclosed,
    NoArray,
}

pub struct Frames<'a> {
    pub bytes: &'a [u8],
    /// Whether no more bytes follow.
    pub ended: bool,
    /// The keys that lead to the array of records, if one is wrapped in objects.
    pub wrapper: &'a [String],
    pub at: usize,
    pub place: Place,
}

/// Whether an object may follow this byte inside another value.
fn expects_value(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b':')
}

/// A place near the end where a record is sure to begin, whatever came before: a line that starts with
/// `{` where no value could go on with one.
pub fn sure_start(bytes: &[u8]) -> Option<usize> {
    let starts = memchr::memrchr_iter(b'\n', bytes)
        .map(|newline| newline + 1)
        .filter(|&at| bytes.get(at) == Some(&b'{'));
    starts.take(4).find(|&at| bytes[..at].trim_ascii_end().last().is_some_and(|&last| !expects_value(last)))
}

impl Frames<'_> {
    /// Takes one step, or none if the bytes run out first. `object` checks the object at an offset and
    /// returns its length.
    #[inline(always)]
    pub fn step(&mut self, object: impl FnOnce(usize) -> Result<usize, Invalid>) -> Option<Step> {
        let (first, start) = self.token(self.at)?;
        let is_after_comma = first == b',' && matches!(self.place, Place::AfterItem { .. });
        let (first, start) = if is_after_comma { self.token(start + 1)? } else { (first, start) };
        let after = match self.place {
            _ if first != b'{' => return self.unusual(first, start),
            Place::Top if !self.wrapper.is_empty() => return self.open_wrapper(start),
            Place::Top => Place::Top,
            Place::AfterItem { .. }
                if !is_after_comma && start > self.at && self.bytes[start - 1] == b'\n' =>
            {
                return self.moved(start, Place::Top, Step::Bad(start..start, Fault::Unclosed));
            }
            Place::BeforeItem { wrappers } | Place::AfterItem { wrappers } => Place::AfterItem { wrappers },
        };
        match object(start) {
            Ok(length) => self.moved(start + length, after, Step::Object),
            Err(error) => self.invalid(start, &error),
        }
    }

    /// Between records, a form feed is white space too, as it is to all that trims them.
    #[inline(always)]
    fn token(&self, mut at: usize) -> Option<(u8, usize)> {
        loop {
            match *self.bytes.get(at)? {
                byte if byte.is_ascii_whitespace() => at += 1,
                byte => return Some((byte, at)),
            }
        }
    }

    #[inline(always)]
    fn moved(&mut self, at: usize, place: Place, step: Step) -> Option<Step> {
        (self.at, self.place) = (at, place);
        Some(step)
    }

    #[cold]
    fn unusual(&mut self, first: u8, start: usize) -> Option<Step> {
        let rest = &self.bytes[start..];
        let (Place::BeforeItem { wrappers } | Place::AfterItem { wrappers }) = self.place else {
            return self.unusual_at_top(first, start);
        };
        if first == b']' {
            let mut parser = Jiter::new(&rest[1..]);
            return match (0..wrappers)
                .try_for_each(|_| find_key(&mut parser, None, false).map(drop))
                .map_err(Invalid::from)
            {
                Ok(()) => self.moved(start + 1 + parser.current_index(), Place::Top, Step::Between),
                Err(error) if !self.ended && error.is_incomplete(rest.len() - 1) => None,
                Err(_) => self.moved(start + 1, Place::Top, Step::Bad(start..start + 1, Fault::Unclosed)),
            };
        }
        match json::skip_value(rest).map(|length| (start + length, self.token(start + length))) {
            Ok((_, None)) if !self.ended => None,
            // A missing comma is forgiven before an object, because the decoder's piece may end before it.
            Ok((end, None | Some((b',' | b']' | b'{', _)))) => {
                self.moved(end, Place::AfterItem { wrappers }, Step::Other(start..end))
            }
            Ok(_) => self.bad(start, Fault::Invalid),
            Err(error) => self.invalid(start, &error),
        }
    }

    fn unusual_at_top(&mut self, first: u8, start: usize) -> Option<Step> {
        let rest = &self.bytes[start..];
        if rest.starts_with(BYTE_ORDER_MARK) {
            return self.moved(start + BYTE_ORDER_MARK.len(), Place::Top, Step::Between);
        }
        if first == b'[' {
            return match self.token(start + 1) {
                Some((b'{', _)) => self.moved(start + 1, Place::BeforeItem { wrappers: 0 }, Step::Between),
                _ => match json::skip_value(rest) {
                    Ok(length) => self.moved(start + length, Place::Top, Step::Items(start..start + length)),
                    Err(error) => self.invalid(start, &error),
                },
            };
        }
        // Anything else is a value only if it is alone on its line, or `404 Not Found` would yield an event.
        let line = rest[..memchr::memchr(b'\n', rest).or(self.ended.then_some(rest.len()))?].trim_ascii_end();
        match json::skip_value(line) {
            Ok(length) if length == line.len() => {
                self.moved(start + length, Place::Top, Step::Other(start..start + length))
            }
            _ => self.bad(start, Fault::Invalid),
        }
    }

    #[cold]
    fn open_wrapper(&mut self, start: usize) -> Option<Step> {
        let rest = &self.bytes[start..];
        let mut parser = Jiter::new(rest);
        let mut descend = || {
            for key in self.wrapper {
                if parser.peek()? != Peek::Object || !find_key(&mut parser, Some(key), true)? {
                    return Ok(false);
                }
            }
            Ok(parser.peek()? == Peek::Array)
        };
        match descend().map_err(|error: JiterError| Invalid::from(error)) {
            Ok(true) => {
                let place = Place::BeforeItem { wrappers: self.wrapper.len() };
                self.moved(start + parser.current_index() + 1, place, Step::Between)
            }
            Ok(false) => match json::skip_value(rest) {
                Ok(length) => {
                    self.moved(start + length, Place::Top, Step::Bad(start..start + length, Fault::NoArray))
                }
                Err(error) => self.invalid(start, &error),
            },
            Err(error) => self.invalid(start, &error),
        }
    }

    #[cold]
    fn invalid(&mut self, start: usize, error: &Invalid) -> Option<Step> {
        if !self.ended && error.is_incomplete(self.bytes.len() - start) {
            None
        } else {
            self.bad(start, Fault::Invalid)
        }
    }

    fn bad(&mut self, start: usize, fault: Fault) -> Option<Step> {
        let rest = &self.bytes[start..];
        let length = bad_length(rest, self.place != Place::Top).or(self.ended.then_some(rest.len()))?;
        let bad = rest[..length].trim_ascii_end();
        let place = match self.place {
            Place::Top => Place::Top,
            Place::BeforeItem { wrappers } | Place::AfterItem { wrappers } => match bad.last() {
                Some(&last) if expects_value(last) => Place::BeforeItem { wrappers },
                _ => Place::AfterItem { wrappers },
            },
        };
        let end = start + bad.len().max(1);
        self.moved(end, place, Step::Bad(start..end, fault))
    }
}

/// Skips an object's members up to the value of `wanted`, or else to the object's end. Keys are taken as
/// bytes, because the splitter's input may hold broken UTF-8 where the decoder's has been repaired.
fn find_key(parser: &mut Jiter, wanted: Option<&str>, at_start: bool) -> Result<bool, JiterError> {
    let is_wanted = |key: &[u8]| {
        let unescaped =
            |name| Jiter::new(&[b"\"", key, b"\""].concat()).next_str().is_ok_and(|key| key == name);
        wanted.is_some_and(|name| if key.contains(&b'\\') { unescaped(name) } else { key == name.as_bytes() })
    };
    let mut key = if at_start { parser.next_object_bytes()? } else { parser.next_key_bytes()? };
    while key.is_some_and(|key| !is_wanted(key)) {
        parser.next_skip()?;
        key = parser.next_key_bytes()?;
    }
    Ok(key.is_some())
}

/// How much of `bytes` an invalid record takes, so that its neighbours are still read: its line, or if
/// it is indented or in an array, up to its closing bracket or the line on which the next one begins.
fn bad_length(bytes: &[u8], in_array: bool) -> Option<usize> {
    let (mut depth, mut objects, mut in_string, mut escaped, mut last) = (0_usize, 0_u64, false, false, b' ');
    let (mut first_line, mut line_start) = (true, None);
    for (at, &byte) in bytes.iter().enumerate() {
        if byte == b'\n' {
            if !in_array && (depth == 0 || (first_line && !matches!(last, b'{' | b'['))) {
                return Some(at);
            }
            (in_string, escaped, first_line, line_start) = (false, false, false, Some(at + 1));
        }
        if byte.is_ascii_whitespace() {
            continue;
        }
        let starts_line = line_start.take();
        let begins_next = match starts_line {
            Some(_) if in_array => !expects_value(last) || (objects & 1 == 1 && last != b':'),
            Some(start) => start == at,
            None => !in_string && depth == 0 && last == b'}' && bytes[0] == b'{',
        };
        let ends_item = in_array && !in_string && depth == 0 && at > 0 && matches!(byte, b',' | b']');
        if ends_item || (byte == b'{' && begins_next) {
            return Some(at);
        }
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => {
                (depth, objects) = (depth + 1, objects << 1 | u64::from(byte == b'{'))
            }
            b'}' | b']' if !in_string => (depth, objects) = (depth.saturating_sub(1), objects >> 1),
            _ => {}
        }
        last = byte;
    }
    None
}
