//! Literals: strings, regular expressions, numbers, durations, times and addresses.

use std::net::IpAddr;
use std::sync::Arc;

use weir_value::{Arena, Constant, IpNet, Number, Value, json, parse_quantity, time};

use crate::ast::{ExprKind, Piece};
use crate::scanner::{Scanner, continues_name};
use crate::{Diagnostic, Result};

pub(crate) fn literal(value: Value) -> ExprKind {
    ExprKind::Literal(Arc::new(Constant::new(value)))
}

pub(crate) fn push_char(pieces: &mut Vec<Piece>, letter: char) {
    match pieces.last_mut() {
        Some(Piece::Text(text)) => text.push(letter),
        _ => pieces.push(Piece::Text(letter.into())),
    }
}

impl Scanner<'_> {
    /// The next character of quoted text that began at `start`, or `None` at the closing `quote`.
    pub(crate) fn quoted_char(&mut self, start: usize, quote: char) -> Result<Option<char>> {
        match self.next_char() {
            Some(letter) => Ok(Some(letter).filter(|letter| *letter != quote)),
            None => Err(Diagnostic::error(format!("this `{quote}` is never closed"))
                .at(self.since(start))
                .help(format!("end it with another `{quote}`"))),
        }
    }

    /// What follows a backslash. An unknown escape keeps its backslash, so `"\d"` suits a pattern.
    pub(crate) fn escape(&mut self) -> char {
        let rest = self.rest();
        let code = |digits: Option<&str>| char::from_u32(u32::from_str_radix(digits?, 16).ok()?);
        let known = match rest.as_bytes() {
            [b'n', ..] => Some(('\n', 1)),
            [b'r', ..] => Some(('\r', 1)),
            [b't', ..] => Some(('\t', 1)),
            [same @ (b'\\' | b'"' | b'\''), ..] => Some((char::from(*same), 1)),
            [b'u', b'{', ..] => rest.find('}').and_then(|end| Some((code(rest.get(2..end))?, end + 1))),
            [b'u', ..] => code(rest.get(1..5)).map(|letter| (letter, 5)),
            _ => None,
        };
        let (letter, length) = known.unwrap_or(('\\', 0));
        self.at += length;
        letter
    }

    /// Reads from the opening quote, which is the next character.
    pub(crate) fn string(&mut self, escapes: bool) -> Result<String> {
        let start = self.at;
        let quote = self.next_char().unwrap_or('"');
        let mut text = String::new();
        while let Some(letter) = self.quoted_char(start, quote)? {
            text.push(if escapes && letter == '\\' { self.escape() } else { letter });
        }
        Ok(text)
    }

    pub(crate) fn format_string(&mut self) -> Result<ExprKind> {
        let start = self.at;
        let quote = self.next_char().unwrap_or('"');
        let mut pieces = Vec::new();
        while let Some(letter) = self.quoted_char(start, quote)? {
            match letter {
                '\\' => push_char(&mut pieces, self.escape()),
                '{' if self.eat_adjacent("{") => push_char(&mut pieces, '{'),
                '}' if self.eat_adjacent("}") => push_char(&mut pieces, '}'),
                '{' => {
                    pieces.push(Piece::Expr(self.expression()?));
                    self.expect("}")?;
                }
                _ => push_char(&mut pieces, letter),
            }
        }
        Ok(ExprKind::Format(pieces))
    }

    pub(crate) fn regex(&mut self) -> Result<ExprKind> {
        let start = self.at;
        self.next_char();
        let mut pattern = String::new();
        while let Some(letter) = self.quoted_char(start, '/')? {
            pattern.push(letter);
            pattern.extend(if letter == '\\' { self.next_char() } else { None });
        }
        match self.take_while(continues_name) {
            "" => Ok(ExprKind::Regex(pattern)),
            flags if flags.chars().all(|flag| "imsx".contains(flag)) => {
                Ok(ExprKind::Regex(format!("(?{flags}){pattern}")))
            }
            flags => Err(Diagnostic::error(format!("`{flags}` is not a flag of a regular expression"))
                .at(self.since(start))
                .help("the flags are i, m, s and x; a path or other plain text needs quotes")),
        }
    }

    /// Reads an address or subnet, if one is next.
    pub(crate) fn address(&mut self) -> Result<Option<ExprKind>> {
        let start = self.at;
        let run = self.take_while(|letter| letter.is_ascii_hexdigit() || matches!(letter, ':' | '.'));
        // In `10.0.0.1.family()`, the dot and the letters after it belong to the call.
        let shorter =
            run.rsplit_once('.').filter(|(_, name)| !name.starts_with(|c: char| c.is_ascii_digit()));
        let text = shorter.map_or(run, |(address, _)| address);
        let Ok(address) = text.parse::<IpAddr>() else {
            self.at = start;
            return Ok(None);
        };
        self.at = start + text.len();
        if !self.eat_adjacent("/") {
            return Ok(Some(literal(Value::Ip(address))));
        }
        let prefix = self.take_while(continues_name).parse().ok();
        match prefix.and_then(|prefix| IpNet::new(address, prefix).ok()) {
            Some(subnet) => Ok(Some(literal(Value::Subnet(subnet.trunc())))),
            None => Err(Diagnostic::error("this is not a subnet")
                .at(self.since(start))
                .help("the prefix length is at most 32 for IPv4 and 128 for IPv6")),
        }
    }

    /// Reads a literal that starts with a digit and is not an address.
    pub(crate) fn numeric(&mut self) -> Result<ExprKind> {
        let start = self.at;
        let is_date = matches!(
            self.rest().as_bytes(),
            [_, b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', _, _, b'-', ..]
        );
        loop {
            let run = self.take_while(continues_name);
            let is_exponent = run.ends_with(['e', 'E']) && !run.starts_with("0x");
            let joiners = if is_date {
                ".:+-"
            } else if is_exponent {
                ".+-"
            } else {
                "."
            };
            match self.rest().as_bytes() {
                [joiner, b'0'..=b'9', ..] if joiners.as_bytes().contains(joiner) => self.at += 1,
                _ => break,
            }
        }
        let text = &self.text[start..self.at].replace('_', "");
        let arena = Arena::new();
        let integer = |value| Number::Int(value).to_value(&arena);
        let value = if is_date {
            time::parse_iso(text, time::default_zone()).map(Value::Time)
        } else if let Some(digits) = text.strip_prefix("0x") {
            i128::from_str_radix(digits, 16).ok().and_then(integer)
        } else if json::parse(text).is_ok() {
            Some(text.parse().map_or(Value::Number(text), Value::Int))
        } else if text.bytes().all(|byte| byte.is_ascii_digit()) {
            None
        } else {
            time::parse_duration(text).map(Value::Duration).or_else(|| parse_quantity(text).and_then(integer))
        };
        value.map(literal).ok_or_else(|| {
            Diagnostic::error(format!("`{text}` is not a number, size, duration, time or address"))
                .at(self.since(start))
                .help("they look like 1.5, 10Mi, 5min, 2026-01-31T12:00:00Z and 10.0.0.1; text needs quotes")
        })
    }
}
