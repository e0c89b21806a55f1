//! The texts without which a regular expression cannot match.

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::pattern::fold_letter;

/// How many texts a part may be spelled out as.
const MOST: usize = 64;

/// Folded texts, of which every match has one. The shortest is as long as can be found.
pub fn required(regex: &Hir) -> Option<Vec<String>> {
    let found = spelled_out(regex).or_else(|| match regex.kind() {
        HirKind::Capture(group) => required(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => required(&repeated.sub),
        HirKind::Alternation(options) => {
            options.iter().map(required).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        HirKind::Concat(parts) => {
            let spellings = Vec::from_iter(parts.iter().map(spelled_out));
            let runs = spellings.split(Option::is_none).filter_map(|run| joined(run.iter().cloned()));
            runs.chain(parts.iter().filter_map(required))
                .max_by_key(|texts| texts.iter().map(String::len).min())
        }
        _ => None,
    });
    found.filter(|texts| texts.iter().all(|text| !text.is_empty()))
}

/// All that it matches, folded.
fn spelled_out(regex: &Hir) -> Option<Vec<String>> {
    match regex.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(vec![String::new()]),
        HirKind::Literal(bytes) => {
            Some(vec![std::str::from_utf8(&bytes.0).ok()?.chars().map(fold_letter).collect()])
        }
        HirKind::Class(Class::Unicode(class)) => {
            let mut letters =
                class.ranges().iter().flat_map(|range| range.start()..=range.end()).map(fold_letter);
            letters.next().filter(|first| letters.all(|other| other == *first)).map(|only| vec![only.into()])
        }
        HirKind::Capture(group) => spelled_out(&group.sub),
        HirKind::Alternation(options) => {
            Some(options.iter().map(spelled_out).collect::<Option<Vec<_>>>()?.concat())
        }
        HirKind::Concat(parts) => joined(parts.iter().map(spelled_out)),
        _ => None,
    }
}

fn joined(mut parts: impl Iterator<Item = Option<Vec<String>>>) -> Option<Vec<String>> {
    parts.try_fold(vec![String::new()], |starts, ends| {
        let ends = ends.filter(|ends| starts.len() * ends.len() <= MOST)?;
        Some(starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect())
    })
}
