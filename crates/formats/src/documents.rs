//! The reader of formats whose splitter cuts one document at a time for a library to parse.

use std::sync::Arc;

use weir_api::{
    Chunk, Context, Cut, Decoder, Event, Events, Overflow, Reader, Result, Span, Splitter, Supply,
};

use crate::linewise::Reason;
use crate::text::Text;

/// The length of what stands at the start of the input.
pub enum Front {
    Document(usize),
    /// Something that holds no events, such as a comment.
    Filler(usize),
}

pub trait DocumentFormat: Clone + Send + Sync + 'static {
    /// What to do about a document that is too long.
    const HINT: &'static str;

    /// `None` if more input is needed to tell. If none comes, the rest counts as a document.
    fn front(&self, input: &[u8], ended: bool) -> Option<Front>;

    /// What to say about an input that has no document, if that points to a mistake.
    fn complaint(&self) -> Option<String> {
        None
    }

    /// Adds the document's events, or none if it fails.
    fn read<'a>(&self, document: &'a str, out: &mut Events<'a>, cx: &'a Context) -> Result<(), Reason>;
}

pub fn reader(format: impl DocumentFormat, text: Text) -> Result<Arc<dyn Reader>> {
    Ok(Arc::new(Documents { format, text, may_complain: true }))
}

#[derive(Clone)]
struct Documents<F> {
    format: F,
    text: Text,
    /// In a splitter, until a document comes.
    may_complain: bool,
}

/// The context of a piece that is not a document.
struct Filler;

impl<F: DocumentFormat> Reader for Documents<F> {
    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(self.clone())
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(self.clone())
    }

    fn encoding(&self) -> Option<&str> {
        self.text.encoding()
    }

    fn parse<'a>(&'a self, mut text: &'a str, cx: &'a Context) -> Option<weir_api::Record<'a>> {
        let mut events = Vec::new();
        while !text.is_empty() {
            let front = self.format.front(text.as_bytes(), true).unwrap_or(Front::Document(text.len()));
            let (Front::Document(length) | Front::Filler(length)) = front;
            if let Front::Document(_) = front {
                self.format.read(&text[..length], &mut events, cx).ok()?;
            }
            text = &text[length..];
        }
        events.pop().filter(|_| events.is_empty()).map(|event| event.record)
    }
}

impl<F: DocumentFormat> Splitter for Documents<F> {
    fn split(&mut self, input: &[u8], supply: Supply, cx: &Context) -> Result<Option<Cut>> {
        let ended = supply == Supply::Ended;
        let front = if input.is_empty() {
            ended.then_some(Front::Filler(0))
        } else {
            self.format.front(input, ended)
        };
        Ok(front.or(ended.then_some(Front::Document(input.len()))).map(|front| match front {
            Front::Document(length) => {
                self.may_complain = false;
                Cut { length, context: None }
            }
            Front::Filler(length) => {
                if ended
                    && length == input.len()
                    && std::mem::take(&mut self.may_complain)
                    && let Some(complaint) = self.format.complaint()
                {
                    cx.warn(Span::default(), "no document", || complaint);
                }
                Cut { length, context: Some(Arc::new(Filler)) }
            }
        }))
    }

    fn overflow(&self, _: &[u8]) -> Overflow {
        Overflow { skip_line: false, hint: Some(F::HINT) }
    }
}

impl<F: DocumentFormat> Decoder for Documents<F> {
    fn decode<'a>(&'a mut self, chunk: Chunk<'a>, out: &mut Events<'a>, cx: &'a Context) {
        for piece in chunk.pieces.iter().filter(|piece| piece.context.is_none()) {
            let before = out.len();
            match self.format.read(&chunk.text[piece.bytes.clone()], out, cx) {
                Ok(()) => {
                    if let [only] = &mut out[before..] {
                        *only = Event { origin: piece.bytes.clone().into(), ..*only };
                    }
                }
                Err(reason) => cx.reject(piece.bytes.clone(), reason),
            }
        }
    }
}

/// Text from a library that lasts as long as the batch.
pub fn lasting<'a>(text: std::borrow::Cow<'a, str>, arena: &'a weir_api::Arena) -> &'a str {
    match text {
        std::borrow::Cow::Borrowed(text) => text,
        std::borrow::Cow::Owned(text) => arena.alloc_str(&text),
    }
}
