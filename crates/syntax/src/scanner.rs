//! The parser's position in the text. What a token is depends on where it stands, so there is no lexer.

use crate::ast::Name;
use crate::{Diagnostic, Result, Span};

/// How deep blocks and expressions may nest, and how long a chain such as `a + b + …` may be.
const MAX_NESTING: usize = 128;

#[derive(Clone)]
pub(crate) struct Scanner<'t> {
    pub text: &'t str,
    pub at: usize,
    pub depth: usize,
    /// For text that the user did not write: the place in theirs that stands for all of it.
    pub pinned: Option<Span>,
}

pub(crate) fn starts_name(letter: char) -> bool {
    letter.is_alphabetic() || matches!(letter, '_' | '@')
}

pub(crate) fn continues_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

impl<'t> Scanner<'t> {
    pub fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    /// The text from the next token on. It consumes nothing, so that spans end at their last token.
    pub fn ahead(&self) -> &'t str {
        let mut rest = self.rest();
        loop {
            rest = rest.trim_start();
            let before = &self.text[..self.text.len() - rest.len()];
            let opens = |opener| {
                let is_gap = |letter: Option<char>| letter.is_none_or(char::is_whitespace);
                rest.strip_prefix(opener)
                    .filter(|after| is_gap(before.chars().next_back()) && is_gap(after.chars().next()))
            };
            if let Some(comment) = opens("//") {
                rest = &comment[comment.find('\n').unwrap_or(comment.len())..];
            } else if let Some((_, after)) = opens("/*").and_then(|comment| comment.split_once("*/")) {
                rest = after;
            } else {
                return rest;
            }
        }
    }

    /// Moves to the next token and returns its offset.
    pub fn start(&mut self) -> usize {
        self.at = self.text.len() - self.ahead().len();
        self.at
    }

    pub fn since(&self, start: usize) -> Span {
        self.pinned.unwrap_or(Span::new(start, self.at))
    }

    pub fn next_char(&mut self) -> Option<char> {
        let letter = self.rest().chars().next()?;
        self.at += letter.len_utf8();
        Some(letter)
    }

    pub fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'t str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|letter| !keep(letter)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// Consumes `token` if it is right here.
    pub fn eat_adjacent(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    /// Consumes `token` if it is next. One that ends in a letter must not run on into a longer name.
    pub fn eat(&mut self, token: &str) -> bool {
        let after = self.ahead().strip_prefix(token);
        let after =
            after.filter(|after| !(token.ends_with(continues_name) && after.starts_with(continues_name)));
        after.inspect(|after| self.at = self.text.len() - after.len()).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let rest = self.ahead();
        let start = self.text.len() - rest.len();
        let word = rest.find(|letter| !continues_name(letter)).unwrap_or(rest.len());
        match &rest[..rest.ceil_char_boundary(word.max(1).min(rest.len()))] {
            "" => Diagnostic::error(format!("expected {what}, but the text ends")).at(self.since(self.at)),
            found => Diagnostic::error(format!("expected {what}, but found `{found}`"))
                .at(Span::new(start, start + found.len())),
        }
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        if !self.ahead().starts_with(starts_name) {
            return Err(self.expected(what));
        }
        let start = self.start();
        self.next_char();
        self.take_while(continues_name);
        Ok(Name { text: self.text[start..self.at].to_owned(), span: self.since(start) })
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.ahead().starts_with(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_NESTING {
            return Ok(());
        }
        Err(Diagnostic::error(format!("this nests deeper than the limit of {MAX_NESTING} levels"))
            .at(self.since(self.at))
            .help("compute it in steps with `set`"))
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.depth;
        self.deepen()?;
        let parsed = parse(self);
        self.depth = outer;
        parsed
    }
}
