//! `key=value` text, also known as logfmt.

use weir_api::{
    Arena, Context, Diagnostic, Event, Example, Fields, FormatDef, FromWord, Options, Part, Printed, Record,
    Setting, Value, Writer, is_plain_number, json,
};

use crate::escapes::{self, split_unescaped, unescape};
use crate::linewise::{self, LineFormat, Reason};
use crate::pairs::{Leaves, Pairs, Typing, write_name};
use crate::text::Text;

pub fn definition() -> FormatDef {
    FormatDef {
        name: "kv",
        extensions: &["logfmt"],
        sniff: Some(sniff),
        reader: Some(Part::new(|ReadKv { separator, assignment, typing, text }| {
            if separator.0 == assignment.0 {
                return Err(Diagnostic::error("`--separator` and `--assignment` must differ"));
            }
            linewise::reader(Kv { separator: separator.0, assignment: assignment.0, typing }, text)
        })),
        writer: Some(Part::new(|options: WriteKv| Ok(Box::new(options) as Box<dyn Writer>))),
        examples: vec![
            Example {
                pipeline: "read kv",
                input: r#"level=warn msg="disk \"a\" is full" used=97.5 owner= retry"#,
                output: r#"{"level":"warn","msg":"disk \"a\" is full","used":97.5,"owner":"","retry":true}"#,
            },
            Example {
                pipeline: r#"read kv --separator ";" --assignment ":""#,
                input: "user: Ann Lee; port: 22",
                output: r#"{"user":"Ann Lee","port":22}"#,
            },
            Example {
                pipeline: "write kv",
                input: r#"{"msg":"two words","http":{"status":200},"tag":["a","b"]}"#,
                output: r#"msg="two words" http.status=200 tag=a tag=b"#,
            },
        ],
    }
}

/// Reads a line of `key=value` pairs, also known as logfmt.
///
/// Double or single quotes protect spaces, and a quoted value is always text. A word with no value is
/// `true`, and a key that repeats gets the list of its values. A line with no pair is rejected.
#[derive(Options)]
struct ReadKv {
    /// The character between pairs. A space stands for any white space.
    #[option(default = " ")]
    separator: Mark,
    /// The character between a key and its value.
    #[option(default = "=")]
    assignment: Mark,
    #[option(flatten)]
    typing: Typing,
    #[option(flatten)]
    text: Text,
}

struct Mark(u8);

impl FromWord for Mark {
    const PLACEHOLDER: &'static str = "CHARACTER";

    fn from_word(word: &str) -> Result<Self, String> {
        match word.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            &[byte] if !b"\"'\\\r\n".contains(&byte) => Ok(Self(byte)),
            _ => Err("one ASCII character other than a quote, a backslash or a line break".into()),
        }
    }
}

#[derive(Clone)]
struct Kv {
    separator: u8,
    assignment: u8,
    typing: Typing,
}

impl Kv {
    #[inline]
    fn separates(&self, byte: u8) -> bool {
        byte == self.separator || (self.separator == b' ' && byte.is_ascii_whitespace())
    }

    /// Takes off the white space that only pads a key or a value.
    #[inline]
    fn unpadded<'a>(&self, text: &'a str) -> &'a str {
        if self.separator == b' ' { text } else { text.trim_start_matches(' ') }
    }
}

/// The meaning of the quoted text at the start, and what follows it. `None` if there is no closing quote.
fn quoted<'a>(text: &'a str, arena: &'a Arena) -> Option<(&'a str, &'a str)> {
    let quote = text.bytes().next().filter(|first| matches!(first, b'"' | b'\''))?;
    let (inside, rest) = split_unescaped(&text[1..], quote)?;
    let whole = &text[..inside.len() + 2];
    // Where some escape is not JSON's, as in a Windows path, the sender escapes only quotes and backslashes.
    if quote == b'"' && inside.contains('\\') && json::parse(whole).is_ok() {
        return Some((json::unquote(whole, arena), rest));
    }
    Some((unescape(inside, arena, |after| escapes::literal(after, &[quote, b'\\'])), rest))
}

impl LineFormat for Kv {
    fn schema(&self) -> &str {
        ""
    }

    fn read<'a>(&'a self, line: &'a str, needed: &Fields, arena: &'a Arena) -> Result<Record<'a>, Reason> {
        let (mut pairs, mut rest, mut has_pair) = (Pairs::new((line.len() / 10).min(64), arena), line, false);
        while let Some(start) = rest.bytes().position(|byte| byte != b' ' && !self.separates(byte)) {
            rest = &rest[start..];
            let name;
            (name, rest) =
                rest.starts_with('"').then(|| quoted(rest, arena)).flatten().unwrap_or_else(|| {
                    let length =
                        rest.bytes().position(|byte| byte == self.assignment || self.separates(byte));
                    let (name, after) = rest.split_at(length.unwrap_or(rest.len()));
                    (name.trim_ascii_end(), after)
                });
            let mut value = Value::Bool(true);
            if rest.as_bytes().first() == Some(&self.assignment) {
                has_pair |= !name.is_empty();
                rest = self.unpadded(&rest[1..]);
                (value, rest) = match quoted(rest, arena) {
                    Some((text, after)) => (Value::Text(text), after),
                    None if rest.starts_with('"') => return Err("a quoted value has no closing quote".into()),
                    None => {
                        let length = rest.bytes().position(|byte| self.separates(byte));
                        let (text, after) = rest.split_at(length.unwrap_or(rest.len()));
                        (self.typing.value(text.trim_ascii_end()), after)
                    }
                };
            }
            if needed.wants(name) {
                pairs.push(name, value);
            }
        }
        if has_pair { Ok(pairs.finish()) } else { Err("there is no `key=value` pair".into()) }
    }
}

/// Only lines that are nothing but several pairs with plain keys count.
fn sniff(head: &[u8]) -> bool {
    let kv = Kv { separator: b' ', assignment: b'=', typing: Typing::default() };
    let is_plain = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-@".contains(&byte))
    };
    linewise::all_sampled(head, |line, arena| {
        kv.read(line, &Fields::All, arena).is_ok_and(|record| {
            record.len() > 1
                && record.fields().all(|field| {
                    is_plain(field.key.name()) && !matches!(field.value, Value::Bool(_) | Value::List(_))
                })
        })
    })
}

/// Writes each event as a line of `key=value` pairs, also known as logfmt.
///
/// A nested field gets a dotted name, and a list is a key that repeats. Text is quoted, with JSON's escapes,
/// where it could be taken for anything else. Null is an empty value, and `_` replaces what a key may not hold.
#[derive(Options)]
struct WriteKv {}

fn is_bare(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'=' | b'"' | b'\'')
}

impl Writer for WriteKv {
    fn print<'a>(&self, events: &[Event<'a>], _: &Setting, printed: &mut Printed, cx: &'a Context) {
        let mut leaves = Leaves::default();
        for event in events {
            let out = &mut printed.bytes;
            for (index, (name, value)) in leaves.of(event.record, &cx.arena).pairs().enumerate() {
                out.extend((index > 0).then_some(b' '));
                write_name(name, is_bare, out);
                out.push(b'=');
                match value.open(&cx.arena) {
                    Value::Null => {}
                    Value::Text(text) if text.is_empty() || is_plain_number(text) => {
                        json::write_string(text, out)
                    }
                    value => match value.display(&cx.arena) {
                        text if text.bytes().all(is_bare) => out.extend_from_slice(text.as_bytes()),
                        text => json::write_string(text, out),
                    },
                }
            }
            out.push(b'\n');
            printed.end_record();
        }
    }
}
