//! Words that a sink fills from each event.

use crate::ast::Arg;
use crate::{Env, FromArg, Result, Scope, Takes, Template, Value, json};

/// A value is filled in as its text, and a record or list as its JSON. Null has no text.
pub struct Word {
    pub template: Template,
    /// If the word is a JSON record or list: whether each value stands inside a string.
    in_string: Option<Vec<bool>>,
}

impl FromArg for Word {
    const TAKES: Takes = Takes::Word("TEXT");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        Template::from_arg(arg, scope).map(Self::from)
    }
}

impl From<Template> for Word {
    fn from(template: Template) -> Self {
        let sample = template.stretches().collect::<Vec<_>>().join("0");
        let is_json = sample.trim_start().starts_with(['{', '[']) && json::parse(sample.trim()).is_ok();
        let (mut is_inside, mut is_escaped) = (false, false);
        let ends_inside = |stretch: &str| {
            for byte in stretch.bytes() {
                is_inside ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
            }
            is_inside
        };
        let in_string = is_json.then(|| template.stretches().map(ends_inside).collect());
        Self { template, in_string }
    }
}

impl Word {
    pub fn as_fixed(&self) -> Option<&str> {
        self.template.as_fixed()
    }

    /// Whether the event supplies its first character.
    pub fn begins_with_value(&self) -> bool {
        self.as_fixed().is_none() && self.template.stretches().next() == Some("")
    }

    /// Like [`fill`](Self::fill), into the event's arena.
    pub fn text<'a>(&'a self, what: &str, event: &Env<'a>) -> Result<&'a str, String> {
        if let Some(fixed) = self.as_fixed() {
            return Ok(fixed);
        }
        let mut text = Vec::new();
        self.fill(what, event, &mut text)?;
        Ok(event.arena().alloc_str(&String::from_utf8_lossy(&text)))
    }

    /// `what` names the word in the error, as in "the topic".
    pub fn fill<'a>(&'a self, what: &str, event: &Env<'a>, out: &mut Vec<u8>) -> Result<(), String> {
        self.fill_with(what, event, out, |_, text, out| out.extend_from_slice(text.as_bytes()))
    }

    /// `write` gets the number and text of each value, and escapes it for its place.
    pub fn fill_with<'a>(
        &'a self,
        what: &str,
        event: &Env<'a>,
        out: &mut Vec<u8>,
        mut write: impl FnMut(usize, &str, &mut Vec<u8>),
    ) -> Result<(), String> {
        self.template.fill(event, out, |index, value, out| {
            write(index, text_of(value, event).ok_or_else(|| self.template.lacking(index, what))?, out);
            Ok(())
        })
    }

    /// Like [`fill`](Self::fill), but no value can change the structure of a word that is JSON.
    pub fn fill_body<'a>(&'a self, event: &Env<'a>, out: &mut Vec<u8>) -> Result<(), String> {
        let Some(in_string) = &self.in_string else { return self.fill("the body", event, out) };
        self.template.fill(event, out, |index, value, out| {
            if !in_string[index] {
                json::write(value, out);
                return Ok(());
            }
            let start = out.len();
            json::write_string(
                text_of(value, event).ok_or_else(|| self.template.lacking(index, "the body"))?,
                out,
            );
            out.pop();
            out.remove(start);
            Ok(())
        })
    }
}

fn text_of<'a>(value: Value<'a>, event: &Env<'a>) -> Option<&'a str> {
    let value = value.open(event.arena());
    (!value.is_null()).then(|| value.display(event.arena()))
}
