//! Where an element ends. Only tags of its own name count, so a fault inside it does not spread.

use memchr::{memchr, memmem};

use crate::documents::Front;
use crate::scan;
use crate::text::BYTE_ORDER_MARK;

/// The element that Windows wraps its events in, and the name of one.
const WRAPPER: &[u8] = b"Events";
const EVENT: &[u8] = b"Event";

enum Markup<'a> {
    Start(&'a [u8]),
    End(&'a [u8]),
    Empty(&'a [u8]),
    /// A comment, a declaration or the like.
    Other,
}

/// The markup at a `<`, and its length. `None` if the input ends inside it.
fn markup(input: &[u8]) -> Option<(Markup<'_>, usize)> {
    let until = |end: &[u8]| memmem::find(&input[2..], end).map(|at| (Markup::Other, 2 + at + end.len()));
    match input.get(1)? {
        b'?' => return until(b"?>"),
        b'!' if input.starts_with(b"<!--") => return until(b"-->"),
        b'!' if input.starts_with(b"<![CDATA[") => return until(b"]]>"),
        b'!' if b"<![CDATA[".starts_with(input) => return None,
        b'!' => {
            let end = memchr::memchr2(b'[', b'>', input)?;
            if input[end] == b'>' || !input.starts_with(b"<!DOCTYPE") {
                return Some((Markup::Other, end + 1));
            }
            let subset_end = end + memchr(b']', &input[end..])?;
            return Some((Markup::Other, subset_end + memchr(b'>', &input[subset_end..])? + 1));
        }
        _ => {}
    }
    let mut quote = None;
    let last = 1 + input[1..].iter().position(|&byte| {
        if matches!(byte, b'"' | b'\'') && quote.is_none_or(|open| open == byte) {
            quote = quote.xor(Some(byte));
        }
        byte == b'<' || (byte == b'>' && quote.is_none())
    })?;
    let is_end = input[1] == b'/';
    let mut words =
        input[1 + usize::from(is_end)..last].split(|byte| byte.is_ascii_whitespace() || *byte == b'/');
    let name = words.next().unwrap_or_default();
    let markup = match input[last - 1] {
        _ if is_end => Markup::End(name),
        b'/' => Markup::Empty(name),
        _ => Markup::Start(name),
    };
    Some((markup, last + usize::from(input[last] == b'>')))
}

pub fn front(input: &[u8], element: Option<&[u8]>, ended: bool) -> Option<Front> {
    let blank = input.len() - input.strip_prefix(BYTE_ORDER_MARK).unwrap_or(input).trim_ascii_start().len();
    if blank > 0 {
        return Some(Front::Filler(blank));
    }
    // What is neither an event nor markup goes to the parser to be rejected, unless it is to be ignored.
    let stray =
        |length| Some(if element.is_some() { Front::Filler(length) } else { Front::Document(length) });
    if input[0] != b'<' {
        return stray(memchr(b'<', input).or(ended.then_some(input.len()))?);
    }
    let is_event = |name: &[u8]| element.map_or(name != WRAPPER, |element| name == element);
    match markup(input)? {
        (Markup::Start(name), length) if is_event(name) => {
            element_length(input, name, length).map(Front::Document)
        }
        (Markup::Empty(name), length) if is_event(name) => Some(Front::Document(length)),
        (Markup::End(name), length) if name != WRAPPER => stray(length),
        (Markup::Other, length) if input.starts_with(b"<![") => stray(length),
        (_, length) => Some(Front::Filler(length)),
    }
}

fn element_length(input: &[u8], name: &[u8], mut done: usize) -> Option<usize> {
    let mut depth = 1_usize;
    for at in scan::positions(input, b'<') {
        let matters = match &input[at + 1..] {
            [b'!' | b'?', ..] => true,
            [b'/', tag @ ..] | tag => {
                tag.first() == name.first() && !tag.get(name.len()).is_some_and(u8::is_ascii_alphanumeric)
            }
        };
        if !matters || at < done {
            continue;
        }
        let (found, length) = markup(&input[at..])?;
        done = at + length;
        match found {
            // An event of Windows that begins a line follows one that was cut off.
            Markup::Start(EVENT) if name == EVENT && input[at - 1] == b'\n' => return Some(at),
            Markup::Start(inner) if inner == name => depth += 1,
            Markup::End(inner) if inner == name && depth == 1 => return Some(done),
            Markup::End(inner) if inner == name => depth -= 1,
            _ => {}
        }
    }
    None
}
