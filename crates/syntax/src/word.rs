//! Shell-like words: the arguments of connectors and formats.

use crate::Result;
use crate::ast::{Expr, ExprKind, Piece};
use crate::literal::push_char;
use crate::scanner::{Scanner, continues_name};

impl<'t> Scanner<'t> {
    /// The next word as it is written, without regard to quotes.
    pub(crate) fn peek_word(&self) -> &'t str {
        let rest = self.ahead();
        &rest[..rest
            .find(|letter: char| letter.is_whitespace() || matches!(letter, '|' | '}'))
            .unwrap_or(rest.len())]
    }

    pub(crate) fn word(&mut self) -> Result<Vec<Piece>> {
        self.start();
        let mut pieces = Vec::new();
        let mut open_braces = 0_usize;
        if self.rest().starts_with("r\"") {
            self.at += 1;
            pieces.push(Piece::Text(self.string(false)?));
        }
        while let Some(letter) = self.rest().chars().next() {
            match letter {
                '|' => break,
                '}' if open_braces == 0 => break,
                _ if letter.is_whitespace() => break,
                '\'' => pieces.push(Piece::Text(self.string(false)?)),
                '"' => self.double_quoted(&mut pieces)?,
                '$' if self.eat_adjacent("${") => self.filled(&mut pieces)?,
                '$' if self.rest()[1..].starts_with(char::is_alphabetic) => {
                    let start = self.at;
                    self.at += 1;
                    let kind = ExprKind::Variable(self.take_while(continues_name).to_owned());
                    pieces.push(Piece::Expr(Expr { kind, span: self.since(start) }));
                }
                _ => {
                    open_braces = open_braces + usize::from(letter == '{') - usize::from(letter == '}');
                    self.next_char();
                    push_char(&mut pieces, letter);
                }
            }
        }
        Ok(pieces)
    }

    fn double_quoted(&mut self, pieces: &mut Vec<Piece>) -> Result<()> {
        let start = self.at;
        self.at += 1;
        while let Some(letter) = self.quoted_char(start, '"')? {
            match letter {
                '\\' if self.eat_adjacent("$") => push_char(pieces, '$'),
                '\\' => push_char(pieces, self.escape()),
                '$' if self.eat_adjacent("{") => self.filled(pieces)?,
                _ => push_char(pieces, letter),
            }
        }
        Ok(())
    }

    fn filled(&mut self, pieces: &mut Vec<Piece>) -> Result<()> {
        pieces.push(Piece::Expr(self.expression()?));
        self.expect("}")
    }
}
