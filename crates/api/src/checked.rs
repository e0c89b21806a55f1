//! Names with rules of their own, such as a topic, that a sink may fill from each event.

use crate::{Diagnostic, Env, Labels, Result, Template, Word};

/// The error says what is wrong with the name.
pub type Rule = fn(&str) -> Result<(), String>;

/// A word that is checked at the start if it is fixed, and otherwise for each event.
pub struct Checked {
    /// As in "the topic".
    what: &'static str,
    word: Option<Word>,
    rule: Rule,
}

impl Checked {
    pub fn new(what: &'static str, word: impl Into<Option<Word>>, rule: Rule) -> Result<Self> {
        let checked = Self { what, word: word.into(), rule };
        checked.as_fixed().map_or(Ok(()), rule).map_err(Diagnostic::error)?;
        Ok(checked)
    }

    pub fn or(self, default: &str) -> Self {
        Self { word: self.word.or_else(|| Some(Template::fixed(default).into())), ..self }
    }

    pub fn as_fixed(&self) -> Option<&str> {
        self.word.as_ref()?.as_fixed()
    }

    /// Whether events have a say in it.
    pub fn is_filled(&self) -> bool {
        self.word.is_some() && self.as_fixed().is_none()
    }

    /// Adds it as a label, which is absent if the word is.
    pub fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let Some(word) = self.word.as_ref().filter(|_| self.is_filled()) else {
            labels.push(self.as_fixed().map(str::as_bytes));
            return Ok(());
        };
        labels.push_with(|out| {
            let start = out.len();
            word.fill(self.what, event, out)?;
            (self.rule)(&String::from_utf8_lossy(&out[start..]))
        })
    }
}
