//! A message on its way to a sink, and what its event supplies beside the printed text.

use std::ops::Range;

use crate::{Env, Options, Word};

#[derive(Clone, Copy)]
pub struct Message<'m> {
    pub body: &'m [u8],
    bytes: &'m [u8],
    labels: &'m [Option<Range<usize>>],
}

impl<'m> Message<'m> {
    pub fn new(body: &'m [u8]) -> Self {
        Self { body, bytes: &[], labels: &[] }
    }

    /// In the order in which [`Sink::label`](crate::Sink::label) added them. One that is absent is `None`.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = Option<&'m [u8]>> + use<'m> {
        let bytes = self.bytes;
        self.labels.iter().map(move |label| label.clone().map(|label| &bytes[label]))
    }

    pub fn label(&self, index: usize) -> Option<&'m [u8]> {
        self.labels.get(index)?.clone().map(|label| &self.bytes[label])
    }

    /// A label that was filled from a word.
    pub fn text(&self, index: usize) -> Option<&'m str> {
        std::str::from_utf8(self.label(index)?).ok()
    }
}

/// The labels of a run of events.
#[derive(Default)]
pub struct Labels {
    bytes: Vec<u8>,
    labels: Vec<Option<Range<usize>>>,
    events: Vec<Labelled>,
    /// That of the event that is being labelled.
    body: Option<Range<usize>>,
}

struct Labelled {
    labels_end: usize,
    /// The error is why the event cannot be sent.
    body: Result<Option<Range<usize>>, Box<str>>,
}

impl Labels {
    fn write<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> (Range<usize>, T) {
        let start = self.bytes.len();
        let outcome = write(&mut self.bytes);
        (start..self.bytes.len(), outcome)
    }

    /// Adds a label, which `write` appends to the bytes of earlier ones.
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (label, outcome) = self.write(write);
        self.labels.push(Some(label));
        outcome
    }

    pub fn push(&mut self, label: Option<&[u8]>) {
        match label {
            Some(label) => self.push_with(|out| out.extend_from_slice(label)),
            None => self.labels.push(None),
        }
    }

    /// Adds a word as a label. `what` names it in the error, as in "the topic".
    pub fn fill<'a>(&mut self, what: &str, word: &'a Word, event: &Env<'a>) -> Result<(), String> {
        self.push_with(|out| word.fill(what, event, out))
    }

    /// The label is absent if the word is, or if the event lacks one of its values.
    pub fn fill_optional<'a>(&mut self, word: Option<&'a Word>, event: &Env<'a>) {
        let filled = word.map(|word| self.write(|out| word.fill("", event, out)));
        self.labels.push(filled.and_then(|(label, outcome)| outcome.ok().map(|()| label)));
    }

    /// Puts what `write` appends in the place of the event's printed text.
    pub fn replace_body<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let (body, outcome) = self.write(write);
        self.body = Some(body);
        outcome
    }

    /// The engine calls it after each event.
    pub fn end_event(&mut self, outcome: Result<(), String>) {
        let body = self.body.take();
        let body = outcome.map(|()| body).map_err(String::into_boxed_str);
        self.events.push(Labelled { labels_end: self.labels.len(), body });
    }

    /// The message of an event that is printed as `text`, or why there is none.
    pub fn message<'m>(&'m self, event: usize, text: &'m [u8]) -> Result<Message<'m>, &'m str> {
        let Some(Labelled { labels_end, body }) = self.events.get(event) else {
            return Ok(Message::new(text));
        };
        let start = event.checked_sub(1).map_or(0, |before| self.events[before].labels_end);
        let body = body.as_ref().map_err(|reason| &**reason)?.clone().map_or(text, |body| &self.bytes[body]);
        Ok(Message { body, bytes: &self.bytes, labels: &self.labels[start..*labels_end] })
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.labels.clear();
        self.events.clear();
    }
}

/// The option of every sink whose messages the user may spell out.
#[derive(Options)]
pub struct Payload {
    /// What is sent in place of the whole event, with `${…}` filled from it. If the text is JSON, values are
    /// quoted or escaped as their place needs.
    pub body: Option<Word>,
}

impl Payload {
    pub fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        self.body.iter().try_for_each(|body| labels.replace_body(|out| body.fill_body(event, out)))
    }
}

pub fn bodies<'m>(messages: &[Message<'m>]) -> Vec<&'m [u8]> {
    messages.iter().map(|message| message.body).collect()
}
