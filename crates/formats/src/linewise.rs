//! The splitter and decoder of every format that has one record on each line.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use weir_api::{
    Arena, Chunk, Context, Cut, Decoder, Event, Events, Fields, Reader, Record, Result, Splitter, Supply,
};

use crate::text::{BYTE_ORDER_MARK, Text};

/// Why a record is rejected.
pub type Reason = Cow<'static, str>;

/// How to get from a line to a record.
pub trait LineFormat: Clone + Send + Sync + 'static {
    /// Whether a record may have its length before it instead of a line break after it, as in RFC 6587.
    const COUNTED: bool = false;
    /// Whether some lines say how to read those after them. White space is data in such a format.
    const HEADERS: bool = false;

    fn schema(&self) -> &str;

    /// May leave out what is not `needed`, but fails all the same.
    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason>;

    /// The record of a line that [`Self::read`] failed on, if it is not to be rejected.
    fn salvage<'a>(&'a self, _line: &'a str, _arena: &'a Arena) -> Option<Record<'a>> {
        None
    }

    fn is_header(_line: &[u8]) -> bool {
        false
    }

    /// Takes in a header line. The format is cloned for each, so its clones must be cheap.
    fn obey(&mut self, _header: &str) -> Result<(), Reason> {
        Ok(())
    }
}

pub fn reader(format: impl LineFormat, text: Text) -> Result<Arc<dyn Reader>> {
    Ok(Arc::new(Linewise { format: Arc::new(format), text }))
}

/// The lines at the start of a file that hold any text, without a last one that may be cut off.
/// JSON has none, whatever its strings hold.
pub fn sample(head: &[u8]) -> impl Iterator<Item = &str> {
    let whole = &head[..memchr::memrchr(b'\n', head).unwrap_or(head.len())];
    let text = whole.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_json = text.trim_ascii_start().starts_with(['{', '[']);
    text.lines().map(content).filter(|line| !line.trim_ascii().is_empty()).take(if is_json { 0 } else { 32 })
}

/// Whether a file has first lines, and all of them pass.
pub fn all_sampled(head: &[u8], passes: impl Fn(&str, &Arena) -> bool) -> bool {
    let arena = Arena::new();
    sample(head).next().is_some() && sample(head).all(|line| passes(line, &arena))
}

#[derive(Clone)]
struct Linewise<F> {
    /// In a splitter, as the headers so far have left it.
    format: Arc<F>,
    text: Text,
}

/// The context of a piece that is not a run of lines. That of a run is the format to read it with.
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
        if F::HEADERS && F::is_header(text.as_bytes()) {
            return weir_api::parse_whole(self, text, cx);
        }
        self.format.read(content(text.strip_suffix('\n').unwrap_or(text)), &Fields::All, &cx.arena).ok()
    }
}

impl<F: LineFormat> Splitter for Linewise<F> {
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>> {
        crate::text::note_lone_returns(input, supply, cx);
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
        let is_header = |line: &[u8]| F::is_header(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line));
        let mut start = 0;
        if F::COUNTED || F::HEADERS {
            for end in memchr::memchr_iter(b'\n', input).map(|at| at + 1).chain(ended.then_some(input.len()))
            {
                let line = &input[start..end];
                if start == 0 && is_header(line) {
                    let header = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
                    let obeyed = Arc::make_mut(&mut self.format).obey(content(&header));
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
        } else {
            start = if ended { input.len() } else { memchr::memrchr(b'\n', input).map_or(0, |at| at + 1) };
        }
        Ok((start > 0 || ended).then(|| cut(start, self.format.clone())))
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

impl<F: LineFormat> Decoder for Linewise<F> {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let initial: &'a F = &self.format;
        for piece in chunk.pieces {
            let format = piece.context::<F>().unwrap_or(initial);
            let mut emit = |line: &'a str, bytes: Range<usize>| {
                let read = format.read(line, chunk.needed, &cx.arena);
                match read.or_else(|reason| format.salvage(line, &cx.arena).ok_or(reason)) {
                    Ok(record) => out.push(Event { schema: format.schema(), ..Event::read(record, bytes) }),
                    Err(_) if line.trim_ascii().is_empty() => {}
                    Err(reason) => cx.reject(bytes, reason),
                }
            };
            let (text, offset) = (&chunk.text[piece.bytes.clone()], piece.bytes.start);
            let unbroken = text.strip_suffix('\n').unwrap_or(text);
            match piece.context::<Special>() {
                Some(Special::Header) => {}
                Some(Special::Bad(reason)) => cx.reject(offset..offset + unbroken.len(), reason.clone()),
                Some(Special::Counted) => {
                    emit(unbroken.split_once(' ').unwrap_or_default().1, piece.bytes.clone())
                }
                None => {
                    let mut start = 0;
                    for end in memchr::memchr_iter(b'\n', unbroken.as_bytes()).chain([unbroken.len()]) {
                        let line = content(&text[start..end]);
                        if !(if F::HEADERS { line } else { line.trim_ascii_start() }).is_empty() {
                            emit(line, offset + start..offset + end);
                        }
                        start = end + 1;
                    }
                }
            }
        }
    }
}
