//! The splitter and decoder of every format that has one record on each line.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use weir_api::{
    Arena, Chunk, Context, Cut, Decoder, Event, Events, Fields, Reader, Record, Result, Splitter, Supply,
};

use crate::line_ends::{breaks, line_end};
use crate::text::{BYTE_ORDER_MARK, Text};

/// How long a live input must be quiet before a record of joined lines counts as complete.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a record is rejected.
pub type Reason = Cow<'static, str>;

/// How to get from a line to a record.
pub trait LineFormat: Clone + Send + Sync + 'static {
    /// Whether a record may have its length before it instead of a line break after it, as in RFC 6587.
    const COUNTED: bool = false;
    /// Whether some lines say how to read those after them. White space is data in such a format.
    const HEADERS: bool = false;
    /// Whether padding and byte-order marks are data.
    const VERBATIM: bool = false;

    fn schema(&self) -> &str;

    /// Whether a line holds no record.
    #[inline]
    fn skips(&self, line: &str) -> bool {
        (if Self::HEADERS { line } else { line.trim_ascii_start() }).is_empty()
    }

    /// Whether any line [`Self::continues`].
    fn joins(&self) -> bool {
        false
    }

    /// Whether a line belongs to the record before it.
    fn continues(&self, _line: &str) -> bool {
        false
    }

    /// May leave out what is not `needed`, but fails all the same.
    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason>;

    /// The record of a line that [`Self::read`] failed on, if it is not to be rejected.
    fn salvage<'a>(&'a self, _line: &'a str, _arena: &'a Arena) -> Option<Record<'a>> {
        None
    }

    fn is_header(_line: &[u8]) -> bool {
        false
    }

    /// Spares the splitter a look at each line, where that can be told faster.
    fn may_hold_header(_lines: &[u8]) -> bool {
        Self::HEADERS
    }

    /// Takes in a header line. The format is cloned for each, so its clones must be cheap.
    fn obey(&mut self, _header: &str) -> Result<(), Reason> {
        Ok(())
    }
}

pub fn reader(format: impl LineFormat, text: Text) -> Result<Arc<dyn Reader>> {
    Ok(Arc::new(Linewise { lines: Arc::new(Lines { format, end: b'\n' }), text, knows_end: false }))
}

/// The lines at the start of a file that hold any text, without a last one that may be cut off.
/// JSON has none, whatever its strings hold.
pub fn sample(head: &[u8]) -> impl Iterator<Item = &str> {
    let head = if matches!(head.trim_ascii_start(), [b'{' | b'[', ..]) { &[] } else { head };
    let end = line_end(head, true).unwrap_or(b'\n');
    let whole = &head[..memchr::memrchr(end, head).unwrap_or(head.len())];
    let text = str::from_utf8(whole)
        .unwrap_or_else(|_| whole.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
    let lines = text.split(char::from(end)).map(content);
    lines.filter(|line| !line.trim_ascii().is_empty()).take(32)
}

/// Whether a file has first lines, and all of them pass.
pub fn all_sampled(head: &[u8], passes: impl Fn(&str, &Arena) -> bool) -> bool {
    let arena = Arena::new();
    sample(head).next().is_some() && sample(head).all(|line| passes(line, &arena))
}

#[derive(Clone)]
struct Linewise<F> {
    /// In a splitter, as the input so far has left it.
    lines: Arc<Lines<F>>,
    text: Text,
    knows_end: bool,
}

/// The context of a run of lines.
#[derive(Clone)]
struct Lines<F> {
    format: F,
    /// What ends a line, as a line feed always does.
    end: u8,
}

/// The context of a piece that is not a run of lines.
enum Special {
    Header,
    /// One record after its length. Only the splitter can count, as the decoder's text has been repaired.
    Counted,
    Bad(Reason),
}

impl<F: LineFormat> Reader for Linewise<F> {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(self.clone())
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(self.clone())
    }

    fn encoding(&self) -> Option<&str> {
        self.text.encoding()
    }

    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        if F::VERBATIM || (F::HEADERS && F::is_header(text.as_bytes())) {
            return weir_api::parse_whole(self, text, cx);
        }
        self.lines.format.read(content(text.strip_suffix('\n').unwrap_or(text)), &Fields::All, &cx.arena).ok()
    }
}

impl<F: LineFormat> Splitter for Linewise<F> {
    fn split(&mut self, input: &[u8], supply: Supply, _: &Context) -> Result<Option<Cut>> {
        let ended = supply == Supply::Ended;
        let cut = |length, context: Arc<dyn Any + Send + Sync>| Cut { length, context: Some(context) };
        if let Some(length) = F::COUNTED.then(|| counted_length(input)).flatten() {
            return Ok(match character_end(input, length, ended) {
                Some(length) => Some(cut(length, Arc::new(Special::Counted))),
                None => ended.then(|| {
                    cut(
                        input.len(),
                        Arc::new(Special::Bad("the message is shorter than its length says".into())),
                    )
                }),
            });
        }
        if !self.knows_end {
            let Some(end) = line_end(input, ended) else { return Ok(None) };
            (Arc::make_mut(&mut self.lines).end, self.knows_end) = (end, true);
        }
        let mut ends = breaks(input, self.lines.end).map(|at| at + 1);
        let is_header = |line: &[u8]| F::is_header(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line));
        let mut start = 0;
        if F::COUNTED || F::may_hold_header(input) {
            for end in ends.chain(ended.then_some(input.len())) {
                let line = &input[start..end];
                if start == 0 && is_header(line) {
                    let header = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
                    let obeyed = Arc::make_mut(&mut self.lines).format.obey(content(&header));
                    return Ok(Some(cut(
                        end,
                        Arc::new(obeyed.map_or_else(Special::Bad, |()| Special::Header)),
                    )));
                }
                if is_header(line) || (F::COUNTED && counted_length(line).is_some()) {
                    break;
                }
                start = end;
            }
        } else if ended {
            start = input.len();
        } else if !self.lines.format.joins()
            || matches!(supply, Supply::Paused(quiet) if quiet >= JOIN_TIMEOUT)
        {
            start = ends.next_back().unwrap_or(0);
        } else {
            let mut lines = ends.clone().rev().skip(1).zip(ends.rev());
            let begins = |&(start, end): &(usize, usize)| {
                !self.lines.continues(&String::from_utf8_lossy(&input[start..end - 1]))
            };
            start = lines.find(begins).map_or(0, |(start, _)| start);
        }
        Ok((start > 0 || ended).then(|| cut(start, self.lines.clone())))
    }

    fn lead_in(&self) -> Option<Vec<u8>> {
        (!F::HEADERS && self.knows_end && self.lines.end == b'\n').then(|| b"\n".to_vec())
    }
}

/// The whole length of a record that begins as `57 <14>` does.
#[inline]
fn counted_length(input: &[u8]) -> Option<usize> {
    let digits = input.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    let [b' ', b'<', b'0'..=b'9', ..] = input[digits..] else { return None };
    let count = input[..digits].iter().fold(0, |count, digit| count * 10 + usize::from(digit - b'0'));
    (count > 2).then_some(digits + 1 + count)
}

/// `length`, or more if a wrong count would cut a character in two. `None` if the input is too short.
fn character_end(input: &[u8], mut length: usize, ended: bool) -> Option<usize> {
    let is_inner = |byte: &u8| byte & 0xc0 == 0x80;
    let lead = input.get(..length)?.iter().rposition(|byte| !is_inner(byte))?;
    while length < lead + input[lead].leading_ones() as usize {
        match input.get(length) {
            Some(byte) if is_inner(byte) => length += 1,
            None if !ended => return None,
            _ => break,
        }
    }
    Some(length)
}

/// A line without its carriage return, padding, or the byte-order mark of a file that was joined on.
#[inline]
fn content(line: &str) -> &str {
    let line = line.strip_suffix('\r').unwrap_or(line);
    let line = line.strip_prefix('\u{feff}').unwrap_or(line);
    if line.starts_with('\0') || line.ends_with('\0') { line.trim_matches('\0') } else { line }
}

impl<F: LineFormat> Lines<F> {
    #[inline]
    fn content(line: &str) -> &str {
        if F::VERBATIM { line.strip_suffix('\r').unwrap_or(line) } else { content(line) }
    }

    fn continues(&self, line: &str) -> bool {
        self.format.continues(Self::content(line))
    }

    /// Calls `visit` with each record and where it is in `text`, which is not empty.
    #[inline]
    fn each<'a>(&self, text: &'a str, arena: &'a Arena, mut visit: impl FnMut(&'a str, Range<usize>)) {
        let text = text.strip_suffix(['\n', char::from(self.end)]).unwrap_or(text);
        let mut ends = breaks(text.as_bytes(), self.end).chain([text.len()]).peekable();
        let mut start = 0;
        while let Some(mut end) = ends.next() {
            let mut record = Self::content(&text[start..end]);
            if self.format.joins() {
                while let Some(next) = ends.next_if(|&next| self.continues(&text[end + 1..next])) {
                    end = next;
                }
                record = Self::content(&text[start..end]);
                if record.contains('\r') {
                    record =
                        arena.alloc_str(&record.replace(if self.end == b'\r' { "\r" } else { "\r\n" }, "\n"));
                }
            }
            if !self.format.skips(record) {
                visit(record, start..end);
            }
            start = end + 1;
        }
    }
}

impl<F: LineFormat> Decoder for Linewise<F> {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let initial: &'a Lines<F> = &self.lines;
        for piece in chunk.pieces.iter().filter(|piece| !piece.bytes.is_empty()) {
            let lines @ Lines { format, .. } = piece.context::<Lines<F>>().unwrap_or(initial);
            let (text, offset) = (&chunk.text[piece.bytes.clone()], piece.bytes.start);
            let mut emit = |line: &'a str, Range { start, end }| {
                let (read, bytes) =
                    (format.read(line, chunk.needed, &cx.arena), offset + start..offset + end);
                match read.or_else(|reason| format.salvage(line, &cx.arena).ok_or(reason)) {
                    Ok(record) => out.push(Event { schema: format.schema(), ..Event::read(record, bytes) }),
                    Err(_) if line.trim_ascii().is_empty() => {}
                    Err(reason) => cx.reject(bytes, reason),
                }
            };
            let unbroken = text.strip_suffix('\n').unwrap_or(text);
            match piece.context::<Special>() {
                Some(Special::Header) => {}
                Some(Special::Bad(reason)) => cx.reject(offset..offset + unbroken.len(), reason.clone()),
                Some(Special::Counted) => emit(unbroken.split_once(' ').unwrap_or_default().1, 0..text.len()),
                None => lines.each(text, &cx.arena, emit),
            }
        }
    }
}
