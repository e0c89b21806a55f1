//! The texts without which a regular expression cannot match.

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::pattern::fold_letter;

/// Folded texts, of which every match has one. The shortest is as long as can be found.
pub fn required(regex: &Hir) -> Option<Vec<String>> {
    if let Some(text) = literal(regex) {
        return (!text.is_empty()).then(|| vec![text]);
    }
    match regex.kind() {
        HirKind::Capture(group) => required(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => required(&repeated.sub),
        HirKind::Alternation(options) => {
            options.iter().map(required).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        HirKind::Concat(parts) => {
            let runs = parts.chunk_by(|one, next| literal(one).is_some() && literal(next).is_some());
            let of_run = |run: &[Hir]| match run {
                [part] => required(part),
                run => Some(vec![run.iter().filter_map(literal).collect()]),
            };
            runs.filter_map(of_run).max_by_key(|texts| texts.iter().map(String::len).min())
        }
        _ => None,
    }
}

/// The one folded text that it matches.
fn literal(regex: &Hir) -> Option<String> {
    match regex.kind() {
        HirKind::Literal(bytes) => {
            Some(std::str::from_utf8(&bytes.0).ok()?.chars().map(fold_letter).collect())
        }
        HirKind::Class(Class::Unicode(class)) => {
            let mut letters =
                class.ranges().iter().flat_map(|range| range.start()..=range.end()).map(fold_letter);
            letters.next().filter(|first| letters.all(|other| other == *first)).map(String::from)
        }
        _ => None,
    }
}
