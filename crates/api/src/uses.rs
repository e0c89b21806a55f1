//! What a pipeline uses of the world outside, for those that decide where it runs and what it may reach.

use std::collections::BTreeSet;

use crate::ast::{ArgKind, Call};
use crate::{Kind, Scope, Span, Template};

/// One connector in a pipeline, with its constants filled in. Its words may hold secrets.
pub struct Use {
    pub connector: String,
    pub is_source: bool,
    pub span: Span,
    /// Each argument's name, and the stretches of fixed text between which events supply the rest.
    arguments: Vec<(&'static str, Vec<String>)>,
}

impl Use {
    /// `None` for a format.
    pub(crate) fn of(kind: Kind, call: &Call, scope: &Scope) -> Option<Self> {
        let stretches = |kind: &ArgKind| match kind {
            ArgKind::Word(pieces) => Template::compile(pieces, scope).ok().map(|template| {
                let stretches = template.stretches().map(str::to_owned).collect();
                template.at_start(scope).map_or(stretches, |word| vec![word])
            }),
            _ => None,
        };
        matches!(kind, Kind::Source | Kind::Target).then(|| Self {
            connector: call.name.text.clone(),
            is_source: matches!(kind, Kind::Source),
            span: call.span,
            arguments: Vec::from_iter(
                call.args.iter().map(|(name, arg)| (*name, stretches(&arg.kind).unwrap_or_default())),
            ),
        })
    }

    /// The names of the arguments that it was given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.iter().map(|(name, _)| *name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.given().any(|given| given == name)
    }

    /// The values of an argument that may be repeated, but for those that events fill in.
    pub fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let own =
            self.arguments.iter().filter(move |(given, stretches)| *given == name && stretches.len() == 1);
        own.map(|(_, stretches)| &*stretches[0])
    }

    /// Empty if it was not given.
    pub fn stretches(&self, name: &str) -> &[String] {
        self.arguments.iter().rfind(|(given, _)| *given == name).map_or(&[], |(_, stretches)| stretches)
    }

    /// `None` if it was not given, or events fill it in.
    pub fn word(&self, name: &str) -> Option<&str> {
        if let [word] = self.stretches(name) { Some(word) } else { None }
    }
}

/// The names that a text gives to `secret` and to `env`.
#[derive(Clone, Default)]
pub struct Asked {
    pub secrets: BTreeSet<String>,
    pub variables: BTreeSet<String>,
}

impl Asked {
    pub(crate) fn note(&mut self, function: &str, name: &str) {
        if function == "secret" { &mut self.secrets } else { &mut self.variables }.insert(name.to_owned());
    }

    pub fn extend(&mut self, more: Self) {
        self.secrets.extend(more.secrets);
        self.variables.extend(more.variables);
    }
}
