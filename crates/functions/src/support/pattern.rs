//! What to look for in a string: plain text, which may come from the event, or a `/regex/`.

use std::ops::Range;

use memchr::memmem::{self, Finder};
use regex::Regex;
use weir_api::{Arena, Argument, Env, FunctionParam, Given, Result, Stop, Term, Value};

use super::arguments::{Repeatable, required};
use super::limits::Output;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    Regex(&'a Regex),
    Constant(&'a Finder<'static>),
    Text(&'a str),
}

pub enum PatternPlan {
    Regex(Regex),
    Constant(Box<Finder<'static>>),
    Text(Term),
}

impl<'a> Argument<'a> for Pattern<'a> {
    type Plan = PatternPlan;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, "string or regex")
    }

    fn plan(given: &mut Given) -> Result<PatternPlan> {
        if given.at_regex() {
            return given.prepared().map(PatternPlan::Regex);
        }
        let term = given.term()?;
        Ok(match term.as_constant() {
            Some(Value::Text(text)) => PatternPlan::Constant(Finder::new(text).into_owned().into()),
            _ => PatternPlan::Text(term),
        })
    }

    #[inline]
    fn get(plan: &'a PatternPlan, env: &Env<'a>) -> Result<Self, Stop> {
        Ok(match plan {
            PatternPlan::Regex(regex) => Self::Regex(regex),
            PatternPlan::Constant(finder) => Self::Constant(finder),
            PatternPlan::Text(term) => Self::Text(Argument::get(term, env)?),
        })
    }
}

impl<'a> Repeatable<'a> for Pattern<'a> {
    const KINDS: &'static str = "string or regex, …";
}

impl Pattern<'_> {
    #[inline]
    pub fn is_in(self, text: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.is_match(text),
            _ => self.find_from(text, 0).is_some(),
        }
    }

    #[inline]
    pub fn find_from(self, text: &str, start: usize) -> Option<Range<usize>> {
        let rest = text.as_bytes().get(start..)?;
        let (offset, length) = match self {
            Self::Regex(regex) => return regex.find_at(text, start).map(|found| found.range()),
            Self::Constant(finder) => (finder.find(rest)?, finder.needle().len()),
            Self::Text(needle) => (memmem::find(rest, needle.as_bytes())?, needle.len()),
        };
        Some(start + offset..start + offset + length)
    }

    /// The matches that do not overlap. An empty one that touches the match before it does not count.
    pub fn find_all(self, text: &str) -> impl Iterator<Item = Range<usize>> {
        std::iter::successors(self.find_from(text, 0), move |last| {
            let next = self.find_from(text, last.end)?;
            if next.end > last.end {
                return Some(next);
            }
            self.find_from(text, last.end + text[last.end..].chars().next()?.len_utf8())
        })
    }
}

/// Rewrites stretches of `text`, which come in order and do not overlap. With none, nothing is copied.
pub fn splice<'a>(
    text: &'a str,
    stretches: impl Iterator<Item = Range<usize>>,
    arena: &'a Arena,
    mut rewrite: impl FnMut(Range<usize>, &mut Output) -> Result<(), Stop>,
) -> Result<&'a str, Stop> {
    let mut stretches = stretches.peekable();
    if stretches.peek().is_none() {
        return Ok(text);
    }
    let (mut out, mut copied) = (Output::new(text.len(), arena), 0);
    for stretch in stretches {
        out.push(&text[copied..stretch.start])?;
        copied = stretch.end;
        rewrite(stretch, &mut out)?;
    }
    out.push(&text[copied..])?;
    Ok(out.finish())
}
