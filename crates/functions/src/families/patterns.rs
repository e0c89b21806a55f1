//! Finding, replacing and extracting parts of strings.

use regex::{CaptureLocations, Regex};
use weir_api::{Arena, ArenaVec, Field, FunctionDef, Key, Literal, Prepare, Record, Stop, Value, function};

use crate::support::limits::{Output, check_bytes, gather};
use crate::support::pattern::{Pattern, splice};

pub static ALL: &[&FunctionDef] =
    &[&CONTAINS, &INDEX_OF, &REPLACE, &SPLIT, &MATCHES, &FIND_ALL, &CAPTURE, &CAPTURE_ALL];

/// Tells whether a string holds some text, or a match of a regular expression.
///
/// To look for an item in a list, write `item in list`.
#[function(
    example(r#"contains("Failed password", "pass")"#, "true"),
    example(r#"contains("Failed", /fail/i)"#, "true")
)]
fn contains(text: &str, pattern: Pattern) -> bool {
    pattern.is_in(text)
}

/// Counts the characters before the first match, or gives null if there is none.
#[function(example(r#"index_of("root@db1", "@")"#, "4"), example(r#"index_of("root", /\d/)"#, "null"))]
fn index_of(text: &str, pattern: Pattern) -> Option<usize> {
    pattern.find_from(text, 0).map(|found| text[..found.start].chars().count())
}

/// Replaces every match, or only the first `count`.
///
/// With a regular expression, `$1` or `${name}` in the replacement stands for a group, and `$$` for a dollar
/// sign. The result is limited to 64 MiB.
#[function(
    example(r#"replace("a.b.c", ".", "_")"#, r#""a_b_c""#),
    example(r#"replace("root@db1", /(\w+)@(\w+)/, "$2/$1")"#, r#""db1/root""#)
)]
fn replace<'a>(
    text: &'a str,
    pattern: Pattern,
    replacement: &str,
    count: Option<usize>,
    arena: &'a Arena,
) -> Result<&'a str, Stop> {
    let found = pattern.find_all(text).take(count.unwrap_or(usize::MAX));
    let regex = match pattern {
        Pattern::Regex(regex) if replacement.contains('$') => regex,
        _ => return splice(text, found, arena, |_, out| out.push(replacement)),
    };
    let (mut groups, mut work) = (None, 0);
    splice(text, found, arena, |found, out| {
        // References to empty groups take time but no room, so they count as they are written.
        work = check_bytes(work + replacement.len())?;
        let groups = groups.get_or_insert_with(|| regex.capture_locations());
        regex.captures_read_at(groups, text, found.start);
        expand(replacement, out, |name| {
            let number =
                name.parse().ok().or_else(|| regex.capture_names().position(|known| known == Some(name)));
            number
                .filter(|&number| number < groups.len())
                .map(|number| group(text, groups, number).unwrap_or_default())
        })
    })
}

fn expand<'t>(mut rest: &str, out: &mut Output, group: impl Fn(&str) -> Option<&'t str>) -> Result<(), Stop> {
    while let Some((before, after)) = rest.split_once('$') {
        out.push(before)?;
        let (name, after) = match after.strip_prefix('{') {
            Some(inside) => inside.split_once('}').ok_or_else(|| Stop::unusable("a `${` is never closed"))?,
            None => after.split_at(after.bytes().take_while(u8::is_ascii_digit).count()),
        };
        if name.is_empty() {
            out.push("$")?;
            rest = after.strip_prefix('$').unwrap_or(after);
        } else {
            out.push(group(name).ok_or_else(|| Stop::not("a group of the pattern", Value::Text(name)))?)?;
            rest = after;
        }
    }
    out.push(rest)
}

fn group<'t>(text: &'t str, groups: &CaptureLocations, number: usize) -> Option<&'t str> {
    groups.get(number).map(|(start, end)| &text[start..end])
}

/// Cuts a string at each match, into at most `parts` parts.
///
/// An empty separator cuts between all characters. The result is limited to a million items.
#[function(
    example(r#"split("a, b,c", /,\s*/)"#, r#"["a","b","c"]"#),
    example(r#"split("q=a=b", "=", 2)"#, r#"["q","a=b"]"#)
)]
fn split<'a>(
    text: &'a str,
    separator: Pattern,
    parts: Option<usize>,
    arena: &'a Arena,
) -> Result<ArenaVec<'a, Value<'a>>, Stop> {
    let cuts = parts.unwrap_or(usize::MAX).checked_sub(1);
    let cuts = cuts.ok_or_else(|| Stop::unusable("a string cannot be split into 0 parts"))?;
    let found = separator.find_all(text).filter(|found| found.end > 0 && found.start < text.len());
    let mut start = 0;
    let pieces = found.take(cuts).chain(std::iter::once(text.len()..text.len()));
    gather(pieces.map(|cut| Value::Text(&text[std::mem::replace(&mut start, cut.end)..cut.start])), arena)
}

/// Tells whether a regular expression matches anywhere in a string, as `=~` does.
#[function(example(r#"matches("web-01", /^web-\d+$/)"#, "true"))]
fn matches(text: &str, pattern: &Regex) -> bool {
    pattern.is_match(text)
}

/// Lists every match of a regular expression.
///
/// The result is limited to a million items.
#[function(example(r#"find_all("ports 22 and 443", /\d+/)"#, r#"["22","443"]"#))]
fn find_all<'a>(text: &'a str, pattern: &Regex, arena: &'a Arena) -> Result<ArenaVec<'a, Value<'a>>, Stop> {
    gather(pattern.find_iter(text).map(|found| Value::Text(found.as_str())), arena)
}

/// Extracts the groups of the first match, or gives null if there is none.
///
/// Named groups make a record. Without names the result is a list of the groups, or of the whole match if
/// there are no groups. A group that took no part in the match is null; the others are strings.
#[function(
    example(r#"capture("root@db1", /(?<user>\w+)@(?<host>\w+)/)"#, r#"{"user":"root","host":"db1"}"#),
    example(r#"capture("HTTP/1.1", /(\d)\.(\d)/)"#, r#"["1","1"]"#)
)]
fn capture<'a>(text: &'a str, pattern: &'a Extractor, arena: &'a Arena) -> Option<Value<'a>> {
    let mut groups = pattern.regex.capture_locations();
    pattern.regex.captures_read(&mut groups, text)?;
    Some(pattern.extract(text, &groups, arena))
}

/// Lists the groups of every match, each as `capture` gives them.
///
/// The result is limited to a million items.
#[function(example(r#"capture_all("a=1 b=2", /(\w)=(\d)/)"#, r#"[["a","1"],["b","2"]]"#))]
fn capture_all<'a>(
    text: &'a str,
    pattern: &'a Extractor,
    arena: &'a Arena,
) -> Result<ArenaVec<'a, Value<'a>>, Stop> {
    let mut groups = pattern.regex.capture_locations();
    let extracted = pattern.regex.find_iter(text).map(|found| {
        pattern.regex.captures_read_at(&mut groups, text, found.start());
        pattern.extract(text, &groups, arena)
    });
    gather(extracted, arena)
}

/// A regular expression, with the number and key of each named group.
struct Extractor {
    regex: Regex,
    named: Vec<(usize, Key<'static>)>,
}

impl Prepare for Extractor {
    const KIND: &'static str = Regex::KIND;

    fn prepare(literal: Literal) -> Result<Self, String> {
        let regex = Regex::prepare(literal)?;
        let names = regex.capture_names().enumerate();
        let named = names.filter_map(|(number, name)| Some((number, Key::new(name?)))).collect();
        Ok(Self { regex, named })
    }
}

impl Extractor {
    fn extract<'a>(&'a self, text: &'a str, groups: &CaptureLocations, arena: &'a Arena) -> Value<'a> {
        let value = |number| group(text, groups, number).map_or(Value::Null, Value::Text);
        if self.named.is_empty() {
            let first = usize::from(groups.len() > 1);
            return Value::List(arena.alloc_slice_fill_iter((first..groups.len()).map(value)));
        }
        let fields = self.named.iter().map(|(number, key)| Field { key, value: value(*number) });
        Value::Record(Record::collect(fields, arena))
    }
}
