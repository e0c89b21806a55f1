//! All rules of a file or folder, compiled together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rsigma_parser::{
    CollectionDiagnostic, FilterRule, FilterRuleTarget, LogSource, SigmaCollection, SigmaRule,
    parse_sigma_yaml,
};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use weir_api::{Arena, Diagnostic, Event, Result};

use crate::compile::{self, Outcome};
use crate::correlation::{self, Correlation};
use crate::fields::{Mapping, Names, View};
use crate::index::Index;
use crate::sources::{is_meant, kind_of};
use crate::test::Test;

/// What a match says of its rule.
const SHOWN: [&str; 11] = [
    "title",
    "id",
    "name",
    "status",
    "level",
    "description",
    "author",
    "references",
    "tags",
    "logsource",
    "falsepositives",
];
const MOST_NOTS: usize = 8;
/// How many kinds of event are remembered. Their names come from the input.
const MOST_KINDS: usize = 10_000;

/// What detection rules and correlations share.
pub struct Heading {
    pub id: Option<String>,
    pub name: Option<String>,
    /// Stays the same through a reload. A correlation's changes with what it counts.
    pub identity: u64,
    pub json: String,
    /// Its matches are given out, and not only counted by correlations.
    pub is_shown: bool,
    /// The correlations that count its matches, and which of their rules it is.
    pub feeds: Vec<(usize, usize)>,
}

impl Heading {
    pub fn new(rule: &impl Serialize, essence: &str) -> Self {
        let all = serde_json::to_value(rule).unwrap_or_default();
        let has_content = |value: &serde_json::Value| {
            !value.is_null() && *value != serde_json::json!([]) && *value != serde_json::json!({})
        };
        let mut shown: serde_json::Map<_, _> =
            SHOWN.iter().map(|key| (key.to_string(), all[key].clone())).collect();
        shown
            .values_mut()
            .filter_map(|value| value.as_object_mut())
            .for_each(|inner| inner.retain(|_, value| has_content(value)));
        shown.retain(|_, value| has_content(value));
        let [id, name, title] = ["id", "name", "title"].map(|key| all[key].as_str().map(str::to_owned));
        let known_as = id.as_ref().or(name.as_ref()).or(title.as_ref());
        let identity =
            xxhash_rust::xxh3::xxh3_64(serde_json::json!([known_as, essence]).to_string().as_bytes());
        Self {
            id,
            name,
            identity,
            json: serde_json::Value::from(shown).to_string(),
            is_shown: true,
            feeds: Vec::new(),
        }
    }

    pub fn is_called(&self, reference: &str) -> bool {
        [&self.id, &self.name].into_iter().flatten().any(|own| own == reference)
    }
}

pub struct Rulebook {
    /// First the detection rules', and then the correlations'.
    pub headings: Vec<Heading>,
    detections: Vec<(LogSource, Test)>,
    pub correlations: Vec<Correlation>,
    feeders: HashMap<u64, usize>,
    pub names: Names,
    /// Each names a rule that is left out, and why.
    pub complaints: Vec<String>,
    indexes: Mutex<Indexes>,
}

#[derive(Default)]
struct Indexes {
    by_kind: HashMap<String, Arc<Index>>,
    by_rules: HashMap<Vec<usize>, Arc<Index>>,
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = entry.map_err(|error| Diagnostic::error(format!("cannot read the rules: {error}")))?;
        let ending = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        if !entry.file_type().is_dir() && (entry.depth() == 0 || ending == "yml" || ending == "yaml") {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Also returns what is wrong with it, and with which rule.
fn parse(file: &Path) -> (SigmaCollection, Vec<String>) {
    let failed = |error: String| (SigmaCollection::new(), vec![error]);
    let text = match std::fs::read(file) {
        Ok(bytes) => encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
        Err(error) => return failed(error.to_string()),
    };
    // The parser bounds the depth of brackets, but not of this.
    let words = Vec::from_iter(text.split_whitespace());
    if words.windows(MOST_NOTS + 1).any(|run| run.iter().all(|word| *word == "not")) {
        return failed(format!("`not` stands more than {MOST_NOTS} times in a row"));
    }
    let complaint = |found: &CollectionDiagnostic| {
        let document = found.document.filter(|_| found.is_error()).and_then(|index| {
            yaml_serde::Value::deserialize(yaml_serde::Deserializer::from_str(&text).nth(index)?).ok()
        });
        let cause = Vec::from_iter(found.message.split_whitespace()).join(" ");
        document
            .as_ref()
            .and_then(|document| document["title"].as_str())
            .map_or(cause.clone(), |title| left_out(title, &cause))
    };
    parse_sigma_yaml(&text).map_or_else(
        |error| failed(error.to_string()),
        |all| {
            let complaints = all.diagnostics.iter().map(complaint).collect();
            (all, complaints)
        },
    )
}

fn left_out(title: &str, reason: &str) -> String {
    format!("the rule `{title}` is left out: {reason}")
}

fn applies(filter: &FilterRule, rule: &SigmaRule, heading: &Heading) -> bool {
    let parts =
        |source: &LogSource| [source.product.clone(), source.service.clone(), source.category.clone()];
    let fits = |source| {
        parts(source)
            .into_iter()
            .zip(parts(&rule.logsource))
            .all(|(own, other)| own.is_none() || own == other)
    };
    match &filter.rules {
        FilterRuleTarget::Any => filter.logsource.as_ref().is_none_or(fits),
        FilterRuleTarget::Specific(rules) => rules.iter().any(|reference| heading.is_called(reference)),
    }
}

impl Rulebook {
    pub fn load(path: &Path, mapping: Mapping) -> Result<Self> {
        let (mut names, mut complaints, mut headings, mut detections) =
            (Names::new(mapping), Vec::new(), Vec::new(), Vec::new());
        let parsed = Vec::from_iter(files(path)?.into_iter().map(|file| {
            let (all, mistakes) = parse(&file);
            complaints.extend(mistakes.iter().map(|mistake| format!("{}: {mistake}", file.display())));
            (all, file)
        }));
        let filters = Vec::from_iter(parsed.iter().flat_map(|(all, _)| &all.filters));
        let mut leave_out = |file: &Path, title: &str, reason: String| {
            complaints.push(format!("{}: {}", file.display(), left_out(title, &reason)))
        };
        for (rule, file) in
            parsed.iter().flat_map(|(all, file)| all.rules.iter().map(move |rule| (rule, file)))
        {
            let heading = Heading::new(rule, "");
            let own = filters
                .iter()
                .filter(|filter| applies(filter, rule, &heading))
                .map(|filter| &filter.detection);
            let tests =
                [&rule.detection].into_iter().chain(own).map(|all| compile::detections(all, &mut names));
            match tests.collect::<Outcome<_>>() {
                Ok(tests) => {
                    (headings.push(heading), detections.push((rule.logsource.clone(), Test::all(tests)))).1
                }
                Err(reason) => leave_out(file, &rule.title, reason),
            }
        }
        for (filter, file) in
            parsed.iter().flat_map(|(all, file)| all.filters.iter().map(move |one| (one, file)))
        {
            if let FilterRuleTarget::Specific(rules) = &filter.rules
                && !rules.iter().any(|name| headings.iter().any(|heading| heading.is_called(name)))
            {
                leave_out(file, &filter.title, "it filters no rule that can be used".into());
            }
        }
        let wanted =
            parsed.iter().flat_map(|(all, file)| all.correlations.iter().map(move |rule| (rule, &**file)));
        let correlations = correlation::link(wanted.collect(), &mut headings, &mut names, leave_out);
        let feeders = (0..detections.len())
            .filter(|&index| !headings[index].feeds.is_empty())
            .map(|index| (headings[index].identity, index))
            .collect();
        match (detections.is_empty(), complaints.first()) {
            (true, Some(first)) => Err(Diagnostic::error(format!("no rule can be used. {first}"))),
            (true, None) => Err(Diagnostic::error(format!("{} has no detection rule", path.display()))
                .help("rules are in files that end in .yml or .yaml")),
            (false, _) => Ok(Self {
                headings,
                detections,
                correlations,
                feeders,
                names,
                complaints,
                indexes: Mutex::default(),
            }),
        }
    }

    /// A detection rule that correlations count.
    pub fn feeder(&self, identity: u64) -> Option<&Heading> {
        self.feeders.get(&identity).map(|index| &self.headings[*index])
    }

    pub fn heading_of_correlation(&self, index: usize) -> &Heading {
        &self.headings[self.detections.len() + index]
    }

    fn index(&self, kind: &str) -> Arc<Index> {
        let Indexes { by_kind, by_rules } = &mut *self.indexes.lock();
        if let Some(index) = by_kind.get(kind) {
            return index.clone();
        }
        if by_kind.len() >= MOST_KINDS {
            by_kind.clear();
        }
        let rules =
            (0..self.detections.len()).filter(|&rule| is_meant(&self.detections[rule].0, kind)).collect();
        let build = |rules: &Vec<usize>| {
            Index::new(rules.iter().map(|&rule| (rule, &self.detections[rule].1))).into()
        };
        by_kind.entry(kind.into()).or_insert(by_rules.entry(rules).or_insert_with_key(build).clone()).clone()
    }

    pub fn matcher<'a>(&self, arena: &'a Arena) -> Matcher<'a, '_> {
        let (view, is_candidate) = (View::new(&self.names, arena), vec![false; self.detections.len()]);
        Matcher { book: self, arena, view, indexes: HashMap::default(), rules: Vec::new(), is_candidate }
    }
}

/// A rulebook at work on one batch.
pub struct Matcher<'a, 'b> {
    book: &'b Rulebook,
    arena: &'a Arena,
    view: View<'a, 'b>,
    indexes: HashMap<&'a str, Arc<Index>>,
    rules: Vec<usize>,
    is_candidate: Vec<bool>,
}

impl<'a, 'b> Matcher<'a, 'b> {
    /// The detection rules that match, in the order of their files.
    pub fn matches(&mut self, event: &Event<'a>) -> impl Iterator<Item = &'b Heading> + Clone {
        let Self { book, arena, view, indexes, rules, is_candidate } = self;
        let (book, kind) = (*book, kind_of(event, arena));
        view.show(event.record);
        rules.clear();
        indexes.entry(kind).or_insert_with(|| book.index(kind)).search(view, |rule| {
            if !std::mem::replace(&mut is_candidate[rule], true) {
                rules.push(rule);
            }
        });
        rules.retain(|&rule| (is_candidate[rule] = false, book.detections[rule].1.passes(view)).1);
        rules.sort_unstable();
        rules.iter().map(|&rule| &book.headings[rule])
    }
}
