//! Taking a valid object apart into its shape.

use weir_api::{Arena, Key, Layout, Mark, Slot, json};

use super::shapes::{MAX_MARKS, Shape};

const MAX_DEPTH: usize = 32;
const MAX_OBJECT: usize = 64 << 10;

pub struct Outline<'t> {
    /// The text before each value, and after the last.
    pub texts: Vec<&'t str>,
    root: Object<'t>,
    /// Whether the texts hold white space outside their keys.
    spaced: bool,
    keys: usize,
}

struct Object<'t> {
    /// Each key as it is spelled.
    members: Vec<(&'t str, Member<'t>)>,
    extent: (Mark, Mark),
}

enum Member<'t> {
    Value(Mark, Mark),
    Object(Object<'t>),
}

struct Walk<'t> {
    text: &'t str,
    at: usize,
    /// Where the last value ended.
    mark: usize,
    texts: Vec<&'t str>,
    spaced: bool,
    keys: usize,
}

impl<'t> Outline<'t> {
    /// `None` if the object is too large or too deep to be a shape.
    pub fn new(text: &'t str) -> Option<Self> {
        let mut walk = Walk { text, at: 0, mark: 0, texts: Vec::new(), spaced: false, keys: 0 };
        let root = walk.object(0).filter(|_| text.len() <= MAX_OBJECT)?;
        walk.texts.push(&text[walk.mark..]);
        Some(Self { texts: walk.texts, root, spaced: walk.spaced, keys: walk.keys })
    }

    pub fn shape(&self) -> Shape {
        Shape { layout: self.root.layout(&Arena::new()), spaced: self.spaced }
    }

    /// About how many bytes the shape's layout takes.
    pub fn layout_size(&self) -> usize {
        let objects = self.keys + 2 - self.texts.len();
        objects * size_of::<Layout>()
            + self.keys * 128
            + 2 * self.texts.iter().map(|text| text.len()).sum::<usize>()
    }
}

impl Object<'_> {
    fn layout(&self, arena: &Arena) -> Layout {
        let fields = self.members.iter().map(|(quoted, member)| {
            let slot = match member {
                Member::Value(start, end) => Slot::Json(*start, *end),
                Member::Object(object) => Slot::Nested(object.layout(arena).into()),
            };
            (Key::spelled(json::unquote(quoted, arena), quoted, arena).to_static(), slot)
        });
        Layout::new(fields.collect(), Some(self.extent))
    }
}

impl<'t> Walk<'t> {
    fn here(&self) -> Mark {
        Mark { index: self.texts.len() as u32, plus: (self.at - self.mark) as i32 }
    }

    /// Steps over punctuation and white space, and returns the byte after them.
    fn advance(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b',' | b':' => {}
                byte if byte.is_ascii_whitespace() => self.spaced = true,
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    fn value(&mut self) -> Option<&'t str> {
        let rest = &self.text[self.at..];
        let value = &rest[..json::skip_value(rest.as_bytes()).ok()?];
        self.at += value.len();
        Some(value)
    }

    fn object(&mut self, depth: usize) -> Option<Object<'t>> {
        let (start, mut members) = (self.here(), Vec::new());
        self.at += 1;
        while self.advance()? != b'}' {
            self.keys += 1;
            if depth == MAX_DEPTH || self.keys >= MAX_MARKS {
                return None;
            }
            let key = self.value()?;
            if self.advance()? == b'{' {
                members.push((key, Member::Object(self.object(depth + 1)?)));
                continue;
            }
            let value_start = self.here();
            self.texts.push(&self.text[self.mark..self.at]);
            self.value()?;
            self.mark = self.at;
            members.push((key, Member::Value(value_start, self.here())));
        }
        self.at += 1;
        Some(Object { members, extent: (start, self.here()) })
    }
}
