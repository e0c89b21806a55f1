//! Checking and decoding JSON with the library parser, one level at a time.

use std::fmt;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use crate::{Arena, ArenaVec, Field, Fields, Key, MAX_DEPTH, Record, Value};

/// Why text is not JSON.
#[derive(Debug)]
pub struct Invalid(JiterError);

impl Invalid {
    /// Whether more text could still make it valid.
    pub fn is_incomplete(&self, text_length: usize) -> bool {
        use JsonErrorType as E;
        // Half of a surrogate pair is reported where it stands, a few bytes before the end.
        self.0.index >= text_length
            || matches!(
                self.0.error_type,
                JiterErrorType::JsonError(
                    E::EofWhileParsingList
                        | E::EofWhileParsingObject
                        | E::EofWhileParsingString
                        | E::EofWhileParsingValue
                )
            )
    }

    /// How many bytes into the text the fault is.
    pub fn offset(&self) -> usize {
        self.0.index
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use JsonErrorType as E;
        match &self.0.error_type {
            JiterErrorType::JsonError(E::RecursionLimitExceeded) => {
                write!(out, "the JSON is nested deeper than the limit of {MAX_DEPTH} levels")
            }
            JiterErrorType::JsonError(E::NumberOutOfRange) => {
                out.write_str("a number is longer than the limit of 4300 digits")
            }
            _ if self.is_incomplete(usize::MAX) => out.write_str("invalid JSON: it is cut off"),
            other => write!(out, "invalid JSON: {other} at byte {} of the record", self.0.index + 1),
        }
    }
}

impl From<JiterError> for Invalid {
    fn from(error: JiterError) -> Self {
        Self(error)
    }
}

/// Checks the value at the start of `text` and returns its length.
pub fn skip_value(text: &[u8]) -> Result<usize, Invalid> {
    let mut parser = Jiter::new(text);
    parser.next_skip()?;
    check_depth(&text[..parser.current_index()], MAX_DEPTH)?;
    Ok(parser.current_index())
}

/// The library stops a level or two beyond the limit, by how it is called. This makes the limit exact for
/// a valid value that may nest `room` levels.
#[inline]
fn check_depth(value: &[u8], room: usize) -> Result<(), Invalid> {
    if value.len() <= 2 * room || memchr::memchr2_iter(b'[', b'{', value).nth(room).is_none() {
        return Ok(());
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, value.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == room => {
                let error_type = JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);
                return Err(Invalid(JiterError { error_type, index: 0 }));
            }
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

/// Checks that `text` is exactly one value.
pub fn parse(text: &str) -> Result<Value<'_>, Invalid> {
    let mut parser = Jiter::new(text.as_bytes());
    parser.next_skip()?;
    check_depth(&text.as_bytes()[..parser.current_index()], MAX_DEPTH)?;
    parser.finish()?;
    Ok(Value::Json(text.trim_ascii()))
}

/// Checks the whole object at the start of `text`. Returns its needed members, undecoded, and its length.
pub fn read_object<'a>(
    text: &'a str,
    needed: &Fields,
    arena: &'a Arena,
) -> Result<(Record<'a>, usize), Invalid> {
    let bytes = text.as_bytes();
    let mut parser = Jiter::new(bytes);
    let mut fields = ArenaVec::with_capacity_in(if matches!(needed, Fields::All) { 16 } else { 4 }, arena);
    let mut before_key = 0;
    let mut key_length = parser.next_object_bytes()?.map(<[u8]>::len);
    while let Some(length) = key_length {
        let quoted = key_after(text, before_key, length);
        let peek = parser.peek()?;
        let start = parser.current_index();
        parser.known_skip(peek)?;
        before_key = parser.current_index();
        if matches!(peek, Peek::Array | Peek::Object) {
            check_depth(&bytes[start..before_key], MAX_DEPTH - 1)?;
        }
        let name = unquote(quoted, arena);
        if needed.wants(name) {
            fields.push(Field {
                key: Key::spelled(name, quoted, arena),
                value: Value::Json(&text[start..before_key]),
            });
        }
        key_length = parser.next_key_bytes()?.map(<[u8]>::len);
    }
    Ok((Record::new(fields.into_bump_slice()), parser.current_index()))
}

fn read_array<'a>(text: &'a str, arena: &'a Arena) -> Result<&'a [Value<'a>], Invalid> {
    let mut parser = Jiter::new(text.as_bytes());
    let mut items = ArenaVec::new_in(arena);
    let mut next = parser.next_array()?;
    while let Some(peek) = next {
        let start = parser.current_index();
        parser.known_skip(peek)?;
        items.push(Value::Json(&text[start..parser.current_index()]));
        next = parser.array_step()?;
    }
    Ok(items.into_bump_slice())
}

/// The meaning of a valid JSON string.
#[inline]
pub fn unquote<'a>(quoted: &'a str, arena: &'a Arena) -> &'a str {
    let inner = &quoted[1..quoted.len() - 1];
    if super::needs_escape(inner.as_bytes()) { unescape(quoted, arena) } else { inner }
}

#[cold]
fn unescape<'a>(quoted: &str, arena: &'a Arena) -> &'a str {
    arena.alloc_str(Jiter::new(quoted.as_bytes()).next_str().expect(CHECKED))
}

const CHECKED: &str = "undecoded JSON was checked when it was read";

pub fn open_object<'a>(text: &'a str, arena: &'a Arena) -> Record<'a> {
    read_object(text, &Fields::All, arena).expect(CHECKED).0
}

/// Decodes the outer level of valid JSON.
#[inline(always)]
pub fn open<'a>(text: &'a str, arena: &'a Arena) -> Value<'a> {
    match text.as_bytes()[0] {
        b'"' => Value::Text(unquote(text, arena)),
        b'-'..=b'9' => Value::Number(text),
        _ => open_other(text, arena),
    }
}

fn open_other<'a>(text: &'a str, arena: &'a Arena) -> Value<'a> {
    match text.as_bytes()[0] {
        b'{' => Value::Record(open_object(text, arena)),
        b'[' => Value::List(read_array(text, arena).expect(CHECKED)),
        b'n' => Value::Null,
        first => Value::Bool(first == b't'),
    }
}

/// Decodes every list and record of valid JSON in one pass. Their other members stay undecoded.
pub fn open_deep<'a>(text: &'a str, arena: &'a Arena) -> Value<'a> {
    fn member<'a>(
        text: &'a str,
        parser: &mut Jiter<'a>,
        peek: Peek,
        arena: &'a Arena,
    ) -> Result<Value<'a>, JiterError> {
        let start = parser.current_index();
        Ok(match peek {
            Peek::Array => {
                let (mut items, mut next) = (ArenaVec::new_in(arena), parser.known_array()?);
                while let Some(peek) = next {
                    items.push(member(text, parser, peek, arena)?);
                    next = parser.array_step()?;
                }
                Value::List(items.into_bump_slice())
            }
            Peek::Object => {
                let (mut fields, mut before_key) = (ArenaVec::with_capacity_in(4, arena), start);
                let mut key_length = parser.next_object_bytes()?.map(<[u8]>::len);
                while let Some(length) = key_length {
                    let (quoted, peek) = (key_after(text, before_key, length), parser.peek()?);
                    let key = Key::spelled(unquote(quoted, arena), quoted, arena);
                    fields.push(Field { key, value: member(text, parser, peek, arena)? });
                    before_key = parser.current_index();
                    key_length = parser.next_key_bytes()?.map(<[u8]>::len);
                }
                Value::Record(Record::new(fields.into_bump_slice()))
            }
            _ => {
                parser.known_skip(peek)?;
                Value::Json(&text[start..parser.current_index()])
            }
        })
    }
    let mut parser = Jiter::new(text.as_bytes());
    parser.peek().and_then(|peek| member(text, &mut parser, peek, arena)).expect(CHECKED)
}

/// The first key from `start` on, with its quotes. `length` is without them.
#[inline(always)]
fn key_after(text: &str, start: usize, length: usize) -> &str {
    let quote = start + text.as_bytes()[start..].iter().take_while(|&&byte| byte != b'"').count();
    &text[quote..quote + length + 2]
}
