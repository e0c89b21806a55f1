//! What a correlation rule counts, and which rules feed it.

use std::path::Path;

use rsigma_parser::{ConditionOperator, CorrelationCondition, CorrelationRule, CorrelationType, WindowMode};
use weir_streams::{Micros, micros};

use crate::compile::Outcome;
use crate::fields::{FieldId, Names};
use crate::rulebook::Heading;

pub struct Correlation {
    pub counting: Counting,
    pub span: Micros,
    pub group_by: Vec<String>,
    /// For each of its rules: the fields of the group, and then those whose values are counted.
    pub fields: Vec<Vec<FieldId>>,
    bounds: Vec<(ConditionOperator, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counting {
    Events,
    Values,
    Rules,
    RulesInOrder,
}

impl Correlation {
    /// The count from which on it always holds, if there is nothing more to its condition.
    pub fn threshold(&self) -> Option<u64> {
        let least = |&(operator, bound): &(ConditionOperator, u64)| match operator {
            ConditionOperator::Gte => Some(bound),
            ConditionOperator::Gt => Some(bound.saturating_add(1)),
            _ => None,
        };
        self.bounds.iter().map(least).try_fold(1, |most, least| Some(least?.max(most)))
    }

    pub fn holds(&self, count: u64) -> bool {
        self.bounds.iter().all(|&(operator, bound)| match operator {
            ConditionOperator::Lt => count < bound,
            ConditionOperator::Lte => count <= bound,
            ConditionOperator::Gt => count > bound,
            ConditionOperator::Gte => count >= bound,
            ConditionOperator::Eq => count == bound,
            ConditionOperator::Neq => count != bound,
        })
    }

    /// `sources` are the headings of its rules.
    fn new(rule: &CorrelationRule, sources: &[&Heading], names: &mut Names) -> Outcome<Self> {
        let counting = match rule.correlation_type {
            CorrelationType::EventCount => Counting::Events,
            CorrelationType::ValueCount => Counting::Values,
            CorrelationType::Temporal => Counting::Rules,
            CorrelationType::TemporalOrdered => Counting::RulesInOrder,
            other => return Err(format!("weir has no correlation of the type {}", other.as_str())),
        };
        let (CorrelationCondition::Threshold { predicates, field, .. }, WindowMode::Sliding, [_, ..]) =
            (&rule.condition, rule.window, sources)
        else {
            return Err(
                "weir takes a list of rules, a timespan, and a condition of bounds such as `gte`".into()
            );
        };
        let (every_rule, counted) =
            (vec![(ConditionOperator::Gte, sources.len() as u64)], field.as_deref().unwrap_or_default());
        // Where there is no condition, the parser asks for as many as there are different rules.
        let different = rule.rules.iter().collect::<std::collections::BTreeSet<_>>().len() as u64;
        let is_plain = matches!(counting, Counting::Rules | Counting::RulesInOrder)
            && predicates[..] == [(ConditionOperator::Gte, different)];
        let bounds = if is_plain { every_rule.clone() } else { predicates.clone() };
        if counted.is_empty() == (counting == Counting::Values) {
            return Err("a value_count needs a `field` in its condition, and no other type takes one".into());
        } else if counting == Counting::RulesInOrder && bounds != every_rule {
            return Err("an ordered correlation needs all of its rules, so it takes no condition".into());
        }
        let mut fields_of = |source: &&Heading| {
            let aliased = |name: &String| {
                let aliases =
                    rule.aliases.iter().filter(|alias| alias.alias == *name).flat_map(|alias| &alias.mapping);
                names.id(aliases
                    .filter(|(reference, _)| source.is_called(reference))
                    .map(|(_, field)| field)
                    .min()
                    .unwrap_or(name))
            };
            rule.group_by.iter().chain(counted).map(aliased).collect::<Outcome<_>>()
        };
        let (span, fields) = (
            micros(std::time::Duration::from_secs(rule.timespan.seconds)),
            sources.iter().map(&mut fields_of).collect::<Outcome<_>>()?,
        );
        Ok(Self { counting, span, group_by: rule.group_by.clone(), fields, bounds })
    }
}

/// Adds a heading for each correlation that can be used. Each comes after those that feed it.
pub fn link(
    mut wanted: Vec<(&CorrelationRule, &Path)>,
    headings: &mut Vec<Heading>,
    names: &mut Names,
    mut leave_out: impl FnMut(&Path, &str, String),
) -> Vec<Correlation> {
    let (mut correlations, mut generated) = (Vec::new(), Vec::new());
    let find = |reference: &String, headings: &[Heading]| {
        Vec::from_iter((0..headings.len()).filter(|&index| headings[index].is_called(reference)))
    };
    let missing = |rule: &CorrelationRule, headings: &[Heading]| {
        rule.rules.iter().find(|reference| find(reference, headings).len() != 1).cloned()
    };
    while let Some(next) = wanted.iter().position(|(rule, _)| missing(rule, headings).is_none()) {
        let (rule, file) = wanted.remove(next);
        let sources = Vec::from_iter(rule.rules.iter().flat_map(|reference| find(reference, headings)));
        // What is only there to be counted is no alert, even if it cannot be counted.
        sources.iter().for_each(|&source| headings[source].is_shown = false);
        generated.extend(sources.iter().copied().filter(|_| rule.generate));
        let essence = serde_json::json!([
            rule.correlation_type,
            rule.rules,
            rule.group_by,
            rule.timespan.seconds,
            rule.condition
        ]);
        let heading = Heading::new(rule, &essence.to_string());
        if headings.iter().any(|earlier| earlier.identity == heading.identity) {
            leave_out(file, &rule.title, "another has its id or title, and counts the same".into());
            continue;
        }
        match Correlation::new(rule, &Vec::from_iter(sources.iter().map(|&source| &headings[source])), names)
        {
            Ok(correlation) => {
                for (place, &source) in sources.iter().enumerate() {
                    headings[source].feeds.push((correlations.len(), place));
                }
                headings.push(heading);
                correlations.push(correlation);
            }
            Err(reason) => leave_out(file, &rule.title, reason),
        }
    }
    generated.into_iter().for_each(|source| headings[source].is_shown = true);
    for (rule, file) in wanted {
        let reference = missing(rule, headings).unwrap_or_default();
        leave_out(
            file,
            &rule.title,
            format!("`{reference}` is not the id or name of just one rule that can be used"),
        );
    }
    correlations
}
