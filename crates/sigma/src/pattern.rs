//! Sigma's strings: wildcards, letter case and encodings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::Finder;
use regex::{Regex, RegexBuilder};
use weir_api::{Arena, ArenaString};

const DASHES: [char; 5] = ['-', '/', '–', '—', '―'];

/// One letter for all that differ only in case.
pub fn fold_letter(letter: char) -> char {
    fn only(mut letters: impl ExactSizeIterator<Item = char>) -> Option<char> {
        (letters.len() == 1).then(|| letters.next())?
    }
    let upper = only(letter.to_uppercase()).unwrap_or(letter);
    only(upper.to_lowercase()).unwrap_or(upper)
}

#[inline]
pub fn fold<'a>(text: &'a str, arena: &'a Arena) -> &'a str {
    let (all, has_capital) =
        text.bytes().fold((0, false), |(all, has), byte| (all | byte, has | byte.is_ascii_uppercase()));
    if !all.is_ascii() {
        ArenaString::from_iter_in(text.chars().map(fold_letter), arena).into_bump_str()
    } else if has_capital {
        let copy = arena.alloc_str(text);
        copy.make_ascii_lowercase();
        copy
    } else {
        text
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Letter(char),
    /// `*`
    Any,
    /// `?`
    One,
    /// What may begin an option of a Windows program.
    Dash,
}

pub fn letters(text: &str) -> Vec<Sign> {
    text.chars().map(Sign::Letter).collect()
}

/// `None` if there is a wildcard.
pub fn plain(signs: &[Sign]) -> Option<String> {
    signs.iter().map(|sign| if let Sign::Letter(letter) = sign { Some(*letter) } else { None }).collect()
}

/// Lets a dash or slash that begins a word stand for any of them.
pub fn windash(signs: &mut [Sign]) {
    let is_word = |sign: Option<&Sign>| matches!(sign, Some(Sign::Letter(letter)) if letter.is_alphanumeric() || *letter == '_');
    for at in 0..signs.len() {
        if matches!(signs[at], Sign::Letter('-' | '/'))
            && !is_word(signs[..at].last())
            && is_word(signs.get(at + 1))
        {
            signs[at] = Sign::Dash;
        }
    }
}

pub fn base64(bytes: &[u8]) -> Vec<Sign> {
    letters(&STANDARD.encode(bytes))
}

/// For each of the three places where the bytes may begin, the digits that depend on them alone.
pub fn base64_inside(bytes: &[u8]) -> [Vec<Sign>; 3] {
    [0, 1, 2].map(|before| {
        let digits = base64(&[&[0, 0][..before], bytes].concat());
        digits.get((8 * before).div_ceil(6)..8 * (before + bytes.len()) / 6).unwrap_or_default().to_vec()
    })
}

pub struct Pattern {
    form: Form,
    /// Its longest stretch without a wildcard, folded.
    pub longest: String,
}

enum Form {
    Whole(String),
    /// What it begins and ends with, and what lies between stars.
    Starred(String, Vec<Finder<'static>>, String),
    Other(Regex),
}

impl Pattern {
    /// Unless it `is_cased`, it is for folded text.
    pub fn new(signs: &[Sign], is_cased: bool) -> Result<Self, String> {
        let folded = signs.iter().map(|sign| {
            if let Sign::Letter(letter) = sign { Sign::Letter(fold_letter(*letter)) } else { *sign }
        });
        let folded = Vec::from_iter(folded);
        let longest =
            folded.split(|sign| !matches!(sign, Sign::Letter(_))).max_by_key(|run| run.len()).and_then(plain);
        let signs = if is_cased { signs } else { &folded };
        let runs: Option<Vec<_>> = signs.split(|sign| *sign == Sign::Any).map(plain).collect();
        let form = match runs.as_deref() {
            Some([whole]) => Form::Whole(whole.clone()),
            Some([start, inner @ .., end]) => Form::Starred(
                start.clone(),
                inner.iter().map(|run| Finder::new(run).into_owned()).collect(),
                end.clone(),
            ),
            _ => {
                let spell = |sign: &Sign| match sign {
                    Sign::Letter(letter) => regex::escape(&letter.to_string()),
                    Sign::Any => ".*".into(),
                    Sign::One => ".".into(),
                    Sign::Dash => format!("[{}]", String::from_iter(DASHES)),
                };
                let regex = format!("^{}$", String::from_iter(signs.iter().map(spell)));
                Form::Other(
                    RegexBuilder::new(&regex)
                        .dot_matches_new_line(true)
                        .build()
                        .map_err(|error| error.to_string())?,
                )
            }
        };
        Ok(Self { form, longest: longest.unwrap_or_default() })
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.form, Form::Whole(_))
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        match &self.form {
            Form::Whole(whole) => text == whole,
            Form::Starred(start, inner, end) => {
                let middle =
                    text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).map(str::as_bytes);
                let after = |rest: &'_ [u8], run: &Finder| Some(run.find(rest)? + run.needle().len());
                middle.is_some_and(|middle| {
                    inner.iter().try_fold(0, |at, run| Some(at + after(&middle[at..], run)?)).is_some()
                })
            }
            Form::Other(regex) => regex.is_match(text),
        }
    }
}
