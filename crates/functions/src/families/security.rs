//! Making text safe to store, show or share.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use weir_api::{Arena, ArenaVec, FunctionDef, Record, Stop, Value, function};

use crate::support::arguments::{Many, Unopened};
use crate::support::limits::gather;
use crate::support::pattern::{Pattern, splice};

pub static ALL: &[&FunctionDef] = &[&REDACT, &DEFANG, &REFANG, &STRIP_ANSI, &ENTROPY];

fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}

/// Replaces every match with `[REDACTED]`, in a string or in all strings inside a list or record.
///
/// With no patterns it covers e-mail addresses, bearer tokens, and card numbers: 13 to 19 digits that start
/// with 2 to 6 and pass the Luhn check, also with spaces or dashes between them. Keys, and values that are
/// not strings, stay as they are. A string is limited to a million matches.
#[function(
    example(
        r#"redact("ann@example.com paid with 4111 1111 1111 1111")"#,
        r#""[REDACTED] paid with [REDACTED]""#
    ),
    example(
        r#"redact({url: "/a?key=s3cr3t", status: 200}, /key=\w+/)"#,
        r#"{"url":"/a?[REDACTED]","status":200}"#
    )
)]
fn redact<'a>(
    value: Unopened<'a>,
    patterns: Many<'a, Pattern<'a>>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    static USUAL: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"[\w.%+-]+@[\w-]+(?:\.[\w-]+)+", r"(?i-u)\bbearer[ \t]+[a-z0-9._~+/-]+=*"].map(built_in)
    });
    let mut wanted = ArenaVec::new_in(arena);
    for pattern in patterns.iter() {
        match pattern {
            Ok(pattern) => wanted.push(pattern),
            Err(Stop::Null) => {}
            Err(unusable) => return Err(unusable),
        }
    }
    if patterns.is_empty() {
        wanted.extend(USUAL.iter().map(Pattern::Regex));
    }
    let redactor = Redactor { patterns: &wanted, covers_cards: patterns.is_empty(), arena };
    Ok(redactor.value(value.0)?.unwrap_or(value.0))
}

struct Redactor<'r, 'a> {
    patterns: &'r [Pattern<'a>],
    covers_cards: bool,
    arena: &'a Arena,
}

impl<'a> Redactor<'_, 'a> {
    /// `None` if nothing in the value matches, so that it keeps its spelling.
    fn value(&self, value: Value<'a>) -> Result<Option<Value<'a>>, Stop> {
        Ok(match value.open_deep(self.arena) {
            Value::Text(text) => self.text(text)?.map(Value::Text),
            Value::List(items) => {
                let copy = self.arena.alloc_slice_copy(items);
                self.members(copy.iter_mut())?.then_some(Value::List(copy))
            }
            Value::Record(record) => {
                let copy = record.to_vec(0, self.arena).into_bump_slice_mut();
                self.members(copy.iter_mut().map(|field| &mut field.value))?
                    .then_some(Value::Record(Record::new(copy)))
            }
            _ => None,
        })
    }

    /// Whether any of them changed.
    fn members<'m>(&self, mut members: impl Iterator<Item = &'m mut Value<'a>>) -> Result<bool, Stop>
    where
        'a: 'm,
    {
        members.try_fold(false, |changed, member| {
            Ok(self.value(*member)?.map(|redacted| *member = redacted).is_some() || changed)
        })
    }

    fn text(&self, text: &'a str) -> Result<Option<&'a str>, Stop> {
        let matches = self.patterns.iter().flat_map(|pattern| pattern.find_all(text));
        let cards = card_numbers(if self.covers_cards { text.as_bytes() } else { &[] });
        let mut found = gather(matches.filter(|found| !found.is_empty()).chain(cards), self.arena)?;
        if found.is_empty() {
            return Ok(None);
        }
        found.sort_unstable_by_key(|found| found.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        splice(text, found.into_iter(), self.arena, |_, out| out.push("[REDACTED]")).map(Some)
    }
}

/// Every stretch that could be a card number. They may overlap.
fn card_numbers(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..text.len())
        .filter(|&at| matches!(text[at], b'2'..=b'6') && (at == 0 || !text[at - 1].is_ascii_alphanumeric()));
    starts.filter_map(|start| Some(start..start + card_length(&text[start..])?))
}

/// The length of the longest card number at the start of `text`.
fn card_length(text: &[u8]) -> Option<usize> {
    // The Luhn sum of the digits so far, and the sum that doubles the other half of them.
    let (mut sum, mut other_sum, mut count, mut longest) = (0, 0, 0, None);
    for (at, &byte) in text.iter().enumerate() {
        let next = text.get(at + 1);
        if byte.is_ascii_digit() && count < 19 {
            let digit = byte - b'0';
            (sum, other_sum, count) = (other_sum + digit, sum + digit * 2 % 10 + digit / 5, count + 1);
            if count >= 13 && sum % 10 == 0 && !next.is_some_and(u8::is_ascii_alphanumeric) {
                longest = Some(at + 1);
            }
        } else if !(matches!(byte, b' ' | b'-') && next.is_some_and(u8::is_ascii_digit)) {
            break;
        }
    }
    longest
}

/// Rewrites a host, address or URL so that chat and mail clients do not link it.
#[function(example(r#"defang("https://bad.example/a")"#, r#""hxxps[://]bad[.]example/a""#))]
fn defang<'a>(indicator: &'a str, arena: &'a Arena) -> Result<&'a str, Stop> {
    const CHANGES: &[(&str, &str)] =
        &[("http://", "hxxp[://]"), ("https://", "hxxps[://]"), ("://", "[://]"), (".", "[.]"), ("@", "[@]")];
    substitute(refang(indicator, arena)?, CHANGES, arena)
}

/// Undoes `defang`, and other common ways to disarm an indicator, such as `(.)`, `[dot]` and `[at]`.
#[function(example(r#"refang("hxxp://bad[.]example")"#, r#""http://bad.example""#))]
fn refang<'a>(indicator: &'a str, arena: &'a Arena) -> Result<&'a str, Stop> {
    const MARKS: &[(&str, &str)] = &[
        ("[.]", "."),
        ("(.)", "."),
        ("{.}", "."),
        ("[dot]", "."),
        ("(dot)", "."),
        ("[://]", "://"),
        ("[:]", ":"),
        ("[@]", "@"),
        ("[at]", "@"),
    ];
    const SCHEMES: &[(&str, &str)] =
        &[("hxxp://", "http://"), ("hxxps://", "https://"), ("fxp://", "ftp://")];
    substitute(substitute(indicator, MARKS, arena)?, SCHEMES, arena)
}

/// Makes all the changes in one pass, whatever the case of the text. Each starts with an ASCII character
/// that is no capital.
fn substitute<'a>(text: &'a str, changes: &[(&str, &str)], arena: &'a Arena) -> Result<&'a str, Stop> {
    let change_at = |at: usize| {
        let is_here = |old: &str| {
            text.as_bytes()
                .get(at..at + old.len())
                .is_some_and(|here| here.eq_ignore_ascii_case(old.as_bytes()))
        };
        changes.iter().find(|(old, _)| is_here(old))
    };
    let firsts = changes.iter().fold(0_u128, |set, (old, _)| set | 1 << old.as_bytes()[0]);
    let may_begin =
        |at: &usize| firsts.unbounded_shr(text.as_bytes()[*at].to_ascii_lowercase().into()) & 1 == 1;
    let find_from =
        |start| (start..text.len()).filter(may_begin).find_map(|at| Some(at..at + change_at(at)?.0.len()));
    let found = std::iter::successors(find_from(0), |last| find_from(last.end));
    splice(text, found, arena, |found, out| out.push(change_at(found.start).map_or("", |(_, new)| new)))
}

/// Removes a terminal's escape sequences, such as colours and window titles.
#[function(example(r#"strip_ansi("\u001b[1;31mERROR\u001b[0m")"#, r#""ERROR""#))]
fn strip_ansi<'a>(text: &'a str, arena: &'a Arena) -> Result<&'a str, Stop> {
    static SEQUENCE: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"));
    if !text.contains('\x1b') {
        return Ok(text);
    }
    splice(text, Pattern::Regex(&SEQUENCE).find_all(text), arena, |_, _| Ok(()))
}

/// Measures how random a string looks: its Shannon entropy in bits per byte, from 0 to 8.
#[function(example(r#"entropy("aaaa")"#, "0.0"), example(r#"entropy("x7Qp")"#, "2.0"))]
fn entropy(data: &[u8]) -> f64 {
    let mut counts = [0_usize; 256];
    data.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares = counts.iter().filter(|&&count| count > 0).map(|&count| count as f64 / data.len() as f64);
    shares.fold(0.0, |bits, share| bits - share * share.log2())
}
