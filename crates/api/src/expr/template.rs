//! Words with `${…}` in them.

use crate::{Arena, Diagnostic, Env, Expr, Fields, Result, Scope, Span, Value, ast};

/// A word that may be filled in from each event.
#[derive(Default)]
pub struct Template {
    /// Each stretch of fixed text, and the expression that follows it.
    filled: Vec<(String, Expr)>,
    tail: String,
    /// Each of those expressions as it is written.
    spelled: Vec<String>,
}

impl Template {
    pub fn fixed(text: &str) -> Self {
        Self { tail: text.to_owned(), ..Self::default() }
    }

    pub(crate) fn compile(pieces: &[ast::Piece], scope: &Scope) -> Result<Self> {
        let mut template = Self::default();
        for piece in pieces {
            match piece {
                ast::Piece::Text(text) => template.tail.push_str(text),
                ast::Piece::Expr(expr) => {
                    let expr = Expr::compile_any(expr, scope)?;
                    match expr.as_constant() {
                        Some(value) => append(value, expr.span, &mut template.tail)?,
                        None => {
                            template.spelled.push(scope.text(expr.span));
                            template.filled.push((std::mem::take(&mut template.tail), expr));
                        }
                    }
                }
            }
        }
        Ok(template)
    }

    /// Fills the word in before any event has come.
    pub(crate) fn at_start(self, scope: &Scope) -> Result<String> {
        let mut word = String::new();
        for (text, expr) in &self.filled {
            word.push_str(text);
            append(expr.at_start(scope)?.0.get(), expr.span, &mut word)?;
        }
        Ok(word + &self.tail)
    }

    pub fn as_fixed(&self) -> Option<&str> {
        self.filled.is_empty().then_some(&self.tail)
    }

    /// The word with `_` for whatever events supply.
    pub fn outline(&self) -> String {
        self.filled.iter().flat_map(|(text, _)| [text, "_"]).chain([self.tail.as_str()]).collect()
    }

    /// The stretches of fixed text, between which events supply the rest.
    pub fn stretches(&self) -> impl Iterator<Item = &str> {
        self.filled.iter().map(|(text, _)| text.as_str()).chain([self.tail.as_str()])
    }

    /// Replaces the fixed text at the start of the word.
    pub fn edit_start(&mut self, edit: impl FnOnce(&str) -> String) {
        let start = self.filled.first_mut().map_or(&mut self.tail, |(text, _)| text);
        *start = edit(start);
    }

    /// Replaces the fixed text at the end of the word.
    pub fn edit_end(&mut self, edit: impl FnOnce(&str) -> String) {
        self.tail = edit(&self.tail);
    }

    pub fn reads(&self) -> impl Iterator<Item = &Fields> {
        self.filled.iter().map(|(_, expr)| &expr.reads)
    }

    /// Why an event cannot fill in the value of this number. `what` names the word, as in "the topic".
    pub(crate) fn lacking(&self, index: usize, what: &str) -> String {
        format!("the event lacks a value for {what}: `{}`", self.spelled[index])
    }

    /// Appends the fixed text, and lets `write` append each value, which it gets with its number.
    pub(crate) fn fill<'a, E>(
        &'a self,
        env: &Env<'a>,
        out: &mut Vec<u8>,
        mut write: impl FnMut(usize, Value<'a>, &mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (index, (text, expr)) in self.filled.iter().enumerate() {
            out.extend_from_slice(text.as_bytes());
            write(index, expr.eval(env), out)?;
        }
        out.extend_from_slice(self.tail.as_bytes());
        Ok(())
    }

    /// Fills the word in as a path, in which each value stays one plain part of a name.
    pub fn fill_path<'a>(&'a self, env: &Env<'a>, out: &mut String) -> Result<(), String> {
        for ((text, expr), spelled) in self.filled.iter().zip(&self.spelled) {
            out.push_str(text);
            let supplied = expr.open(env).to_text(env.arena()).filter(|text| !text.is_empty());
            let unfit =
                || format!("`{spelled}` in the output's name is missing, empty, or not a single value");
            for (index, letter) in supplied.ok_or_else(unfit)?.char_indices() {
                if letter.is_ascii_control() || matches!((index, letter), (_, '/' | '\\' | '%') | (0, '.')) {
                    out.push_str(&format!("%{:02X}", u32::from(letter)));
                } else {
                    out.push(letter);
                }
            }
        }
        out.push_str(&self.tail);
        Ok(())
    }
}

fn append(value: Value, span: Span, word: &mut String) -> Result<()> {
    let arena = Arena::new();
    let text = value.to_text(&arena).ok_or_else(|| {
        Diagnostic::error(format!("this is {}, which cannot be part of a word", value.type_name()))
            .at(span)
            .help("give it a value, or a fallback as in `env(\"DIR\") ?? \"out\"`")
    })?;
    word.push_str(text);
    Ok(())
}
