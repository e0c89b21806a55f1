//! One pipeline of a stack, checked.

use std::sync::Arc;

use weir_api::{Diagnostic, Registry, Secrets, Span, Topics};
use weir_engine::{Plan, Probe};

use super::Folder;
use super::program::{Prelude, Program};
use crate::Problem;

pub struct Pipeline {
    pub name: String,
    /// Its file, with stars for the secrets.
    pub shown: String,
    /// Each stage's operator and text.
    pub stages: Vec<(String, String)>,
    pub probe: Arc<Probe>,
    pub topics: Topics,
    pub is_endless: bool,
    text: String,
    /// All of the stack that it depends on.
    essence: String,
    prelude: Arc<Prelude>,
    path: String,
    registry: Arc<Registry>,
}

/// Puts the diagnostics of one plan in their places.
pub struct Locator {
    program: Program,
    secrets: Arc<Secrets>,
}

impl Locator {
    pub fn problem(&self, diagnostic: &Diagnostic) -> Problem {
        self.program.problem(diagnostic, &self.secrets)
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }
}

impl Pipeline {
    pub(super) fn new(
        name: &str,
        text: &str,
        prelude: &Arc<Prelude>,
        folder: &Folder,
    ) -> Result<Self, Box<Problem>> {
        let path = folder.show(Folder::path_of(name));
        let (plan, Locator { program, secrets }) =
            plan(prelude.before(path.clone(), text), &folder.registry)?;
        Ok(Self {
            name: name.to_owned(),
            shown: secrets.mask(&secrets.blank(&program.text)[program.own().1]),
            stages: plan
                .stages()
                .iter()
                .map(|stage| (stage.name.clone(), secrets.mask(&stage.text)))
                .collect(),
            probe: Arc::new(Probe::new(&plan)),
            topics: plan.topics(),
            is_endless: plan.is_endless(),
            text: text.to_owned(),
            essence: prelude.essence(text),
            prelude: prelude.clone(),
            path,
            registry: folder.registry.clone(),
        })
    }

    /// A plan serves one run. Each looks the secrets up anew.
    pub fn plan(&self) -> Result<(Plan, Locator), Box<Problem>> {
        plan(self.prelude.before(self.path.clone(), &self.text), &self.registry)
    }

    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.essence == other.essence
    }

    /// Whether a text has a word in which [`shown`](Self::shown) has put stars for a secret.
    pub fn has_its_stars(&self, text: &str) -> bool {
        let mut words = self.shown.split_whitespace();
        words.any(|word| word.contains("***") && !self.text.contains(word) && text.contains(word))
    }
}

fn plan(program: Program, registry: &Arc<Registry>) -> Result<(Plan, Locator), Box<Problem>> {
    let secrets = Arc::<Secrets>::default();
    match Plan::new(&program.text, registry.clone(), secrets.clone())
        .and_then(|plan| refuse_open_ends(plan, &program))
    {
        Ok(plan) => Ok((plan, Locator { program, secrets })),
        Err(error) => Err(program.mistake(error, &secrets)),
    }
}

fn refuse_open_ends(plan: Plan, program: &Program) -> Result<Plan, Diagnostic> {
    let own = program.own().1;
    let mut written = plan.stages().iter().map(|stage| stage.span).filter(|span| *span != Span::default());
    let source = &plan.stages()[0];
    let (message, span, help) = if plan.lacks_source() {
        ("this pipeline has no source", written.next(), "in a stack, begin it with `from` or `subscribe`")
    } else if plan.lacks_sink() {
        (
            "this pipeline has no sink",
            written.next_back(),
            "in a stack, end it with `to`, `publish` or `discard`",
        )
    } else if matches!(source.text.split(' ').collect::<Vec<_>>()[..], ["from" | "load", "stdin" | "-", ..]) {
        ("a stack has no standard input", Some(source.span), "follow a file, or listen on a socket")
    } else {
        return Ok(plan);
    };
    // A stage of a shared operator is not where the mistake is.
    let whole = Span::new(own.start, program.text.trim_end().len());
    let span = span.filter(|span| span.range().start >= own.start).unwrap_or(whole);
    Err(Diagnostic::error(message).at(span).help(help))
}
