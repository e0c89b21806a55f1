//! Finding the few rules that an event could match, in one pass over each field.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;

use crate::fields::{FieldId, View};
use crate::test::Test;

/// Up to this many bytes of texts get the fastest automaton, which takes some hundred bytes for each.
const MOST_FOR_TABLE: usize = 50_000;

pub struct Index {
    fields: Vec<(FieldId, Clues)>,
    /// The rules that have no clues.
    always: Vec<usize>,
}

struct Clues {
    whole: HashMap<String, Vec<usize>>,
    /// With the rules of each of its texts.
    inside: Option<(AhoCorasick, Vec<Vec<usize>>)>,
}

impl Index {
    pub fn new<'t>(rules: impl Iterator<Item = (usize, &'t Test)>) -> Self {
        let (mut fields, mut always) =
            (BTreeMap::<FieldId, [HashMap<String, Vec<usize>>; 2]>::new(), Vec::new());
        for (rule, test) in rules {
            match test.clues() {
                Some(clues) => clues.into_iter().for_each(|clue| {
                    fields.entry(clue.field).or_default()[usize::from(clue.is_whole)]
                        .entry(clue.text.into())
                        .or_default()
                        .push(rule)
                }),
                None => always.push(rule),
            }
        }
        let fields = fields.into_iter().map(|(field, [inside, whole])| {
            let (texts, rules): (Vec<_>, Vec<_>) = inside.into_iter().unzip();
            let kind = (texts.iter().map(String::len).sum::<usize>() <= MOST_FOR_TABLE)
                .then_some(AhoCorasickKind::DFA);
            let automaton =
                (!texts.is_empty()).then(|| AhoCorasick::builder().kind(kind).build(&texts).ok()).flatten();
            always.extend(rules.iter().flatten().filter(|_| automaton.is_none()));
            (field, Clues { whole, inside: automaton.map(|automaton| (automaton, rules)) })
        });
        Self { fields: fields.collect(), always }
    }

    /// Calls `found` at least once for each rule that may match.
    #[inline]
    pub fn search(&self, view: &mut View, mut found: impl FnMut(usize)) {
        let mut found = |rules: &[usize]| rules.iter().for_each(|rule| found(*rule));
        found(&self.always);
        for (field, Clues { whole, inside }) in &self.fields {
            for leaf in view.leaves(*field) {
                if !whole.is_empty() {
                    whole.get(leaf.folded).into_iter().for_each(|rules| found(rules));
                }
                if let Some((automaton, rules)) = inside {
                    automaton
                        .find_overlapping_iter(leaf.folded)
                        .for_each(|text| found(&rules[text.pattern()]));
                }
            }
        }
    }
}
