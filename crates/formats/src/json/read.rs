//! The JSON reader.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use weir_api::{
    Chunk, Context, Cut, Decoder, Event, Events, Field, Fields, Key, Options, Overflow, Reader, Record,
    Result, Row, Splitter, Supply, Value, json,
};

use super::frame::{Fault, Frames, Place, Step, sure_start};
use super::scan::Index;
use super::shapes::{MAX_MARKS, Shapes};
use crate::text::Text;

/// Reads JSON objects: one on each line, indented, back to back, or as the items of an array of any size.
///
/// Key order, repeated keys and the spelling of numbers and strings are kept. A value that is not an
/// object becomes `{"value": …}`. An invalid record is rejected alone, and reading goes on after it.
#[derive(Default, Options)]
pub struct ReadJson {
    /// Reads the items of the array under this key, such as `Records` or `hits.hits`, and ignores the
    /// other members of the object around it.
    array: Option<String>,
    #[option(flatten)]
    text: Text,
    /// Whether an object without the array is a record itself.
    #[option(skip)]
    takes_bare: bool,
}

impl ReadJson {
    /// For a format that is made of JSON records, which may come wrapped in an array under a key.
    pub fn for_format(array: Option<&str>, text: Text) -> Self {
        Self { array: array.map(str::to_owned), text, takes_bare: true }
    }

    fn wrapper(&self) -> Vec<String> {
        self.array.iter().flat_map(|path| path.split('.')).map(str::to_owned).collect()
    }
}

impl Reader for ReadJson {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(JsonSplitter {
            wrapper: self.wrapper(),
            place: Place::Top,
            shapes: Shapes::default(),
            index: Index::default(),
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(JsonDecoder {
            wrapper: self.wrapper(),
            takes_bare: self.takes_bare,
            ..JsonDecoder::default()
        })
    }

    fn encoding(&self) -> Option<&str> {
        self.text.encoding()
    }

    fn footer(&self, end: &[u8]) -> usize {
        let mut closers = std::iter::repeat_n(b"}", self.wrapper().len()).chain([b"]"]);
        let before = closers.try_fold(end, |rest, closer| rest.trim_ascii_end().strip_suffix(closer));
        before.map_or(0, |before| end.len() - before.trim_ascii_end().len())
    }

    fn parse<'a>(&'a self, text: &'a str, cx: &'a Context) -> Option<Record<'a>> {
        let text = text.trim_ascii();
        json::read_object(text, &Fields::All, &cx.arena)
            .ok()
            .filter(|(_, length)| *length == text.len())
            .map(|(record, _)| record)
    }
}

/// Where a piece begins and ends. A piece with no context is at the top level at both ends.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bounds {
    start: Place,
    end: Place,
}

struct JsonSplitter {
    wrapper: Vec<String>,
    place: Place,
    shapes: Shapes,
    index: Index,
}

impl JsonSplitter {
    /// Steps over whole records, and returns where the last one ends.
    fn walk(&mut self, bytes: &[u8]) -> (usize, Place) {
        let mut frames = Frames { bytes, ended: false, wrapper: &self.wrapper, at: 0, place: self.place };
        let (shapes, mut marks) = (&mut self.shapes, [0; MAX_MARKS]);
        let scanner = self.index.of(bytes);
        shapes.review();
        let mut object = |start| match shapes.scan(&scanner, start, &mut marks) {
            Some(hit) => Ok(hit.end - start),
            None => {
                json::skip_value(&bytes[start..]).inspect(|&length| shapes.missed(&bytes[start..][..length]))
            }
        };
        let mut cut = (0, self.place);
        while let Some(step) = frames.step(&mut object) {
            // Only the object after it shows that a bracket opens an array of records, so the two stay together.
            if !matches!((step, frames.place), (Step::Between, Place::BeforeItem { wrappers: 0 })) {
                cut = (frames.at, frames.place);
            }
        }
        let is_blank = frames.place == Place::Top && bytes[frames.at..].trim_ascii().is_empty();
        if is_blank { (bytes.len(), Place::Top) } else { cut }
    }
}

impl Splitter for JsonSplitter {
    fn split(&mut self, input: &[u8], supply: Supply, _: &Context) -> Result<Option<Cut>> {
        let sure = if supply == Supply::Ended { Some(input.len()) } else { sure_start(input) };
        let (length, end) = sure.map_or_else(|| self.walk(input), |length| (length, Place::Top));
        let bounds = Bounds { start: std::mem::replace(&mut self.place, end), end };
        let context = (bounds != Bounds::default()).then(|| Arc::new(bounds) as _);
        Ok((length > 0 || sure.is_some()).then_some(Cut { length, context }))
    }

    fn lead_in(&self) -> Option<Vec<u8>> {
        let (wrappers, item) = match self.place {
            Place::Top => return Some(Vec::new()),
            Place::BeforeItem { wrappers: 0 } => return None,
            Place::BeforeItem { wrappers } => (wrappers, "["),
            Place::AfterItem { wrappers } => (wrappers, "[{}"),
        };
        let opened =
            self.wrapper.iter().take(wrappers).map(|key| format!("{{{}:", json::to_string(Value::Text(key))));
        Some(opened.chain([item.to_owned()]).collect::<String>().into_bytes())
    }

    fn overflow(&self, input: &[u8]) -> Overflow {
        let is_one_line = memchr::memchr(b'\n', input.trim_ascii_start()).is_none();
        let hint = "if it wraps an array of events, name that with `read json --array KEY`";
        Overflow { skip_line: is_one_line && self.place == Place::Top, hint: Some(hint) }
    }
}

#[derive(Default)]
struct JsonDecoder {
    wrapper: Vec<String>,
    takes_bare: bool,
    shapes: Shapes,
    index: Index,
    marks: Vec<u32>,
    /// The events whose records wait for the shapes and marks to stand still.
    shaped: Vec<Shaped>,
}

struct Shaped {
    event: usize,
    shape: u32,
    marks: Range<usize>,
    spaced: bool,
}

impl Decoder for JsonDecoder {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        let Self { wrapper, takes_bare, shapes, index, marks, shaped } = self;
        let (text, mut used) = (chunk.text, 0);
        shapes.review();
        let mut scanner = index.of(text.as_bytes());
        for piece in chunk.pieces {
            let bounds = piece.context::<Bounds>().copied().unwrap_or_default();
            let bytes = &text.as_bytes()[..piece.bytes.end];
            scanner.bytes = bytes;
            let mut frames =
                Frames { bytes, ended: true, wrapper, at: piece.bytes.start, place: bounds.start };
            while let Some(step) = frames.step(|start| {
                if marks.len() < used + MAX_MARKS {
                    marks.resize(used + 8 * MAX_MARKS, 0);
                }
                let room = marks[used..].first_chunk_mut().expect("room was made");
                let (record, length) = match shapes.scan(&scanner, start, room) {
                    Some(hit) => {
                        let marks = used..used + hit.marks;
                        used = marks.end;
                        shaped.push(Shaped { event: out.len(), shape: hit.shape, marks, spaced: hit.spaced });
                        (Record::EMPTY, hit.end - start)
                    }
                    None => json::read_object(&text[start..bytes.len()], chunk.needed, &cx.arena)
                        .inspect(|(_, length)| shapes.missed(&bytes[start..][..*length]))?,
                };
                out.push(Event::read(record, start..start + length));
                Ok(length)
            }) {
                match step {
                    Step::Object => {}
                    Step::Bad(bytes, Fault::NoArray) if *takes_bare => {
                        unusual(Step::Other(bytes), text, wrapper, out, cx)
                    }
                    _ => unusual(step, text, wrapper, out, cx),
                }
            }
            if frames.place != Place::Top && bounds.end == Place::Top {
                unusual(Step::Bad(bytes.len()..bytes.len(), Fault::Unclosed), text, wrapper, out, cx);
            }
        }
        let (shapes, marks): (&'a Shapes, &'a [u32]) = (shapes, marks);
        for found in shaped.drain(..) {
            let shape = shapes.get(found.shape);
            let row = Row { text, marks: &marks[found.marks], compact: !(found.spaced || shape.spaced) };
            out[found.event].record = Record::from_row(&shape.layout, cx.arena.alloc(row));
        }
    }
}

#[cold]
fn unusual<'a>(step: Step, text: &'a str, wrapper: &[String], out: &mut Events<'a>, cx: &'a Context) {
    static VALUE: LazyLock<Key> = LazyLock::new(|| Key::new("value"));
    let mut emit = |value: Value<'a>, bytes: Range<usize>| {
        let record = match value.open(&cx.arena) {
            Value::Record(record) => record,
            _ => Record::new(cx.arena.alloc([Field { key: &VALUE, value }])),
        };
        out.push(Event::read(record, bytes));
    };
    match step {
        Step::Object | Step::Between => {}
        Step::Other(bytes) => emit(Value::Json(&text[bytes.clone()]), bytes),
        Step::Items(bytes) => {
            if let Value::List(items) = json::open(&text[bytes.clone()], &cx.arena) {
                items.iter().for_each(|item| emit(*item, bytes.clone()));
            }
        }
        Step::Bad(bytes, Fault::Unclosed) => {
            cx.reject(bytes, "invalid JSON: an array of records is cut off here")
        }
        Step::Bad(bytes, Fault::NoArray) => {
            cx.reject(bytes, format!("there is no array under `{}`", wrapper.join(".")))
        }
        Step::Bad(bytes, Fault::Invalid) => {
            let reason = json::parse(&text[bytes.clone()]).err().map(|error| error.to_string());
            cx.reject(bytes, reason.unwrap_or_else(|| "invalid JSON: a comma is missing after this".into()));
        }
    }
}
