//! Reshaping strings. Lengths count characters, not bytes.

use weir_api::{Arena, ArenaString, ArenaVec, FunctionDef, Stop, Value, function};

use super::sequences::byte_offset;
use crate::support::limits::{Output, check_bytes};

pub static ALL: &[&FunctionDef] = &[
    &LOWER,
    &UPPER,
    &CAPITALIZE,
    &TRIM,
    &TRIM_START,
    &TRIM_END,
    &STARTS_WITH,
    &ENDS_WITH,
    &STRIP_PREFIX,
    &STRIP_SUFFIX,
    &JOIN,
    &PAD_START,
    &PAD_END,
    &TRUNCATE,
    &REPEAT,
];

/// Puts a string in lower case.
#[function(example(r#"lower("WEB-01.Café")"#, r#""web-01.café""#))]
fn lower<'a>(text: &'a str, arena: &'a Arena) -> &'a str {
    recase(text, u8::is_ascii_uppercase, str::make_ascii_lowercase, str::to_lowercase, arena)
}

/// Puts a string in upper case.
#[function(example(r#"upper("get")"#, r#""GET""#))]
fn upper<'a>(text: &'a str, arena: &'a Arena) -> &'a str {
    recase(text, u8::is_ascii_lowercase, str::make_ascii_uppercase, str::to_uppercase, arena)
}

fn recase<'a>(
    text: &'a str,
    changes: impl Fn(&u8) -> bool,
    ascii: impl Fn(&mut str),
    unicode: impl Fn(&str) -> String,
    arena: &'a Arena,
) -> &'a str {
    if !text.is_ascii() {
        return arena.alloc_str(&unicode(text));
    }
    if !text.as_bytes().iter().any(changes) {
        return text;
    }
    let copy = arena.alloc_str(text);
    ascii(copy);
    copy
}

/// Puts the first character in upper case and leaves the rest as it is.
#[function(example(r#"capitalize("failed SSH login")"#, r#""Failed SSH login""#))]
fn capitalize<'a>(text: &str, arena: &'a Arena) -> ArenaString<'a> {
    let (mut out, mut letters) = (ArenaString::with_capacity_in(text.len(), arena), text.chars());
    out.extend(letters.next().into_iter().flat_map(char::to_uppercase));
    out.push_str(letters.as_str());
    out
}

/// Removes white space, or any of the given characters, from both ends.
#[function(example(r#"trim("  root\n")"#, r#""root""#), example(r#"trim("[sshd]", "[]")"#, r#""sshd""#))]
fn trim<'a>(text: &'a str, characters: Option<&str>, arena: &Arena) -> &'a str {
    text.trim_matches(one_of(characters, arena))
}

/// Removes white space, or any of the given characters, from the start.
#[function(example(r#"trim_start("00420", "0")"#, r#""420""#))]
fn trim_start<'a>(text: &'a str, characters: Option<&str>, arena: &Arena) -> &'a str {
    text.trim_start_matches(one_of(characters, arena))
}

/// Removes white space, or any of the given characters, from the end.
#[function(example(r#"trim_end("example.com.", ".")"#, r#""example.com""#))]
fn trim_end<'a>(text: &'a str, characters: Option<&str>, arena: &Arena) -> &'a str {
    text.trim_end_matches(one_of(characters, arena))
}

fn one_of(characters: Option<&str>, arena: &Arena) -> impl Fn(char) -> bool {
    let sorted = characters.map(|characters| {
        let mut sorted = ArenaVec::from_iter_in(characters.chars(), arena);
        sorted.sort_unstable();
        sorted.into_bump_slice()
    });
    move |letter| {
        sorted.map_or_else(|| letter.is_whitespace(), |sorted| sorted.binary_search(&letter).is_ok())
    }
}

/// Tells whether a string begins with a prefix.
#[function(example(r#"starts_with("/admin/login", "/admin")"#, "true"))]
fn starts_with(text: &str, prefix: &str) -> bool {
    text.starts_with(prefix)
}

/// Tells whether a string ends with a suffix.
#[function(example(r#"ends_with("invoice.pdf.exe", ".pdf")"#, "false"))]
fn ends_with(text: &str, suffix: &str) -> bool {
    text.ends_with(suffix)
}

/// Removes a prefix, if the string has it.
#[function(example(r#"strip_prefix("www.example.com", "www.")"#, r#""example.com""#))]
fn strip_prefix<'a>(text: &'a str, prefix: &str) -> &'a str {
    text.strip_prefix(prefix).unwrap_or(text)
}

/// Removes a suffix, if the string has it.
#[function(example(r#"strip_suffix("DC01$", "$")"#, r#""DC01""#))]
fn strip_suffix<'a>(text: &'a str, suffix: &str) -> &'a str {
    text.strip_suffix(suffix).unwrap_or(text)
}

/// Joins the items of a list into one string, with a separator between them.
///
/// Nulls are left out, and lists and records are written as JSON. The result is limited to 64 MiB.
#[function(example(r#"join(["tcp", 443, null], "/")"#, r#""tcp/443""#))]
fn join<'a>(list: &'a [Value<'a>], separator: Option<&str>, arena: &'a Arena) -> Result<&'a str, Stop> {
    let texts = list.iter().filter(|item| !item.is_null()).map(|item| item.display(arena));
    let (texts, separator) = (ArenaVec::from_iter_in(texts, arena), separator.unwrap_or_default());
    let between = separator.len().saturating_mul(texts.len().saturating_sub(1));
    let size = texts.iter().fold(between, |size, text| size.saturating_add(text.len()));
    let mut out = Output::new(check_bytes(size)?, arena);
    for (index, text) in texts.iter().enumerate() {
        out.push(if index == 0 { "" } else { separator })?;
        out.push(text)?;
    }
    Ok(out.finish())
}

/// Fills a string on the left up to a number of characters, with spaces or with `fill`.
///
/// The result is limited to 64 MiB.
#[function(example(r#"pad_start(7, 3, "0")"#, r#""007""#))]
fn pad_start<'a>(text: &'a str, width: usize, fill: Option<&str>, arena: &'a Arena) -> Result<&'a str, Stop> {
    joined(padding(text, width, fill, arena)?, text, arena)
}

/// Fills a string on the right up to a number of characters, with spaces or with `fill`.
///
/// The result is limited to 64 MiB.
#[function(example(r#"pad_end("ok", 4)"#, r#""ok  ""#))]
fn pad_end<'a>(text: &'a str, width: usize, fill: Option<&str>, arena: &'a Arena) -> Result<&'a str, Stop> {
    joined(text, padding(text, width, fill, arena)?, arena)
}

fn padding<'a>(text: &str, width: usize, fill: Option<&str>, arena: &'a Arena) -> Result<&'a str, Stop> {
    let (missing, fill) = (width.saturating_sub(text.chars().count()), fill.unwrap_or(" "));
    if fill.is_empty() {
        return Err(Stop::unusable("an empty string cannot fill anything"));
    }
    let repeated = repeat(fill, missing.div_ceil(fill.chars().count()), arena)?;
    Ok(&repeated[..byte_offset(repeated, missing)])
}

fn joined<'a>(left: &'a str, right: &'a str, arena: &'a Arena) -> Result<&'a str, Stop> {
    if left.is_empty() || right.is_empty() {
        return Ok(if left.is_empty() { right } else { left });
    }
    let mut out = Output::new(check_bytes(left.len() + right.len())?, arena);
    out.push(left)?;
    out.push(right)?;
    Ok(out.finish())
}

/// Cuts a string after a number of characters, and adds `suffix` if anything was cut.
#[function(example(r#"truncate("connection reset", 10, "…")"#, r#""connection…""#))]
fn truncate<'a>(
    text: &'a str,
    length: usize,
    suffix: Option<&'a str>,
    arena: &'a Arena,
) -> Result<&'a str, Stop> {
    let kept = &text[..byte_offset(text, length)];
    joined(kept, suffix.filter(|_| kept.len() < text.len()).unwrap_or_default(), arena)
}

/// Repeats a string a number of times.
///
/// The result is limited to 64 MiB.
#[function(example(r#"repeat("=-", 3)"#, r#""=-=-=-""#))]
fn repeat<'a>(text: &str, count: usize, arena: &'a Arena) -> Result<&'a str, Stop> {
    let size = check_bytes(text.len().saturating_mul(count))?;
    let mut out = Output::new(size, arena);
    (0..count.min(size)).try_for_each(|_| out.push(text))?;
    Ok(out.finish())
}
