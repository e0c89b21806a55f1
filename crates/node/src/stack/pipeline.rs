//! One pipeline of a stack, checked.

use std::sync::Arc;

use weir_api::{Diagnostic, Publication, Registry, Secrets, Span, Topics};
use weir_cluster::{Cluster, Role};
use weir_engine::{Plan, Probe};

use super::program::{Prelude, Program};
use super::{Config, Folder};
use crate::Problem;

#[derive(Clone)]
pub struct Pipeline {
    pub name: String,
    /// Its file, with stars for the secrets.
    pub shown: String,
    /// Each stage's operator and text.
    pub stages: Vec<(String, String)>,
    /// Where each stage stands in its program.
    spans: Vec<Span>,
    pub outlets: Vec<Outlet>,
    /// See [`Plan::steps`].
    pub steps: Vec<usize>,
    pub probe: Arc<Probe>,
    pub topics: Topics,
    pub is_endless: bool,
    /// Those that can have a queue.
    pub sinks: Vec<Sink>,
    /// Where the stack's topics are, and how nodes share the pipeline, if they do.
    pub shared: Option<(Arc<Cluster>, Role)>,
    pub publications: Vec<Publication>,
    part: Part,
    text: String,
    /// All of the stack that it depends on.
    essence: String,
    /// The stamp of its modules' files.
    modules: u64,
    prelude: Arc<Prelude>,
    path: String,
    pub registry: Arc<Registry>,
}

/// A stage at which events leave the pipeline.
#[derive(Clone)]
pub struct Outlet {
    pub stage: usize,
    /// The one that it publishes to, unless events name it.
    pub topic: Option<String>,
}

#[derive(Clone)]
pub struct Sink {
    pub stage: usize,
    /// Of its text, which may spell a secret out, and of the calls that it has come from.
    pub digest: String,
    /// Of its text alone.
    pub own_digest: String,
    /// While it is down, it would hold other sinks back, or hold the only copy of some events.
    pub needs_queue: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Queue {
    /// The sink's stage.
    pub stage: usize,
    /// The name of the pipeline that delivers to it.
    pub name: String,
    /// These are as [`Plan::split_off`] takes them.
    pub text: String,
    pub size: u64,
}

/// How much of its file a pipeline runs.
#[derive(Clone, PartialEq, Eq)]
enum Part {
    /// All but the sinks behind these queues.
    Main(Vec<Queue>),
    Delivery(Queue),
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

    /// All that the plan was made from.
    pub fn text(&self) -> &str {
        &self.program.text
    }

    pub fn spells_secret(&self) -> bool {
        self.secrets.blank(self.text()) != self.text()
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
        config: &Config,
        folder: &Folder,
    ) -> Result<Self, Box<Problem>> {
        let path = folder.show_pipeline(name);
        let (mut plan, Locator { program, secrets }) =
            plan(prelude.before(path.clone(), text), &folder.registry)?;
        Ok(Self {
            name: name.to_owned(),
            shown: secrets.mask(&secrets.blank(&program.text)[program.own().1]),
            stages: stages_of(&plan, &secrets),
            spans: plan.stages().iter().map(|stage| stage.span).collect(),
            outlets: outlets_of(&plan, &secrets),
            steps: plan.steps(),
            sinks: sinks_of(&mut plan, &program, config.cluster.is_some()),
            shared: config.cluster.clone().map(|cluster| (cluster, Role::of(&plan))),
            publications: plan.publications(),
            part: Part::Main(Vec::new()),
            probe: Arc::new(Probe::new(&plan)),
            topics: plan.topics(),
            is_endless: plan.is_endless(),
            text: text.to_owned(),
            essence: prelude.essence(text),
            modules: folder.watch(&plan.files),
            prelude: prelude.clone(),
            path,
            registry: folder.registry.clone(),
        })
    }

    /// Refuses it if it would be wrong on several nodes. `published` is every `publish` of the stack.
    pub(super) fn check_split(&self, published: &[(String, Publication)]) -> Result<(), Box<Problem>> {
        let (plan, Locator { program, secrets }) = self.plan()?;
        weir_cluster::check_split(&plan, &program.text, &self.registry, published)
            .map_err(|error| program.mistake(error, &secrets))
    }

    /// A plan serves one run. Each looks the secrets up anew.
    pub fn plan(&self) -> Result<(Plan, Locator), Box<Problem>> {
        let (mut plan, locator) = plan(self.prelude.before(self.path.clone(), &self.text), &self.registry)?;
        let mut split_off = |queue: &Queue| {
            plan.split_off(queue.stage, &queue.text, queue.size)
                .map_err(|error| Box::new(locator.problem(&error)))
        };
        match &self.part {
            Part::Main(queues) => queues.iter().try_for_each(|queue| split_off(queue).map(drop))?,
            Part::Delivery(queue) => plan = split_off(queue)?,
        }
        Ok((plan, locator))
    }

    /// Plans another text with the stack's variables and operators.
    pub fn plan_beside(&self, text: &str) -> Result<Plan, Diagnostic> {
        Plan::new(&self.prelude.before(self.path.clone(), text).text, self.registry.clone(), Arc::default())
    }

    /// The pipeline that fills these queues, and one for each that delivers from it.
    pub fn split(&self, queues: Vec<Queue>) -> Result<Vec<Self>, Box<Problem>> {
        let mut parts: Vec<_> =
            queues.iter().map(|queue| (queue.name.clone(), Part::Delivery(queue.clone()))).collect();
        parts.push((self.name.clone(), Part::Main(queues)));
        let make = |(name, part)| {
            let mut made = Self { name, part, ..self.clone() };
            let (plan, locator) = made.plan()?;
            (made.stages, made.topics) = (stages_of(&plan, &locator.secrets), plan.topics());
            made.probe = Arc::new(Probe::new(&plan));
            if made.is_delivery() {
                made.spans = plan.stages().iter().map(|stage| stage.span).collect();
                (made.outlets, made.steps) = (outlets_of(&plan, &locator.secrets), plan.steps());
                made.shared = None;
                made.shown = made.stages.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join(" | ");
            }
            if let Part::Main(queues) = &made.part {
                let sinks = queues.iter().map(|queue| plan.stages()[queue.stage].span);
                made.essence = made.prelude.essence(&locator.program.own_text_without(sinks));
            }
            Ok(made)
        };
        parts.into_iter().map(make).collect()
    }

    pub fn is_delivery(&self) -> bool {
        matches!(self.part, Part::Delivery(_))
    }

    /// The subscriber whose backlog waits for a stage.
    pub fn subscriber_at(&self, stage: usize) -> Option<&str> {
        match &self.part {
            _ if stage == 0 => Some(&self.name),
            Part::Main(queues) => queues.iter().find(|queue| queue.stage == stage).map(|queue| &*queue.name),
            Part::Delivery(_) => None,
        }
    }

    /// The stage that a problem points into.
    pub fn stage_of(&self, problem: &Problem) -> Option<usize> {
        let start = problem.span?.range().start;
        self.spans.iter().rposition(|span| span.range().contains(&start))
    }

    /// It takes over the counts and taps of one that does the same.
    pub fn in_place_of(&self, old: &Self) -> Self {
        Self { probe: old.probe.clone(), ..self.clone() }
    }

    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.essence == other.essence && self.modules == other.modules && self.part == other.part
    }

    /// Whether a text has a word in which [`shown`](Self::shown) has put stars for a secret.
    pub fn has_its_stars(&self, text: &str) -> bool {
        let mut words = self.shown.split_whitespace();
        words.any(|word| word.contains("***") && !self.text.contains(word) && text.contains(word))
    }
}

fn stages_of(plan: &Plan, secrets: &Secrets) -> Vec<(String, String)> {
    plan.stages().iter().map(|stage| (stage.name.clone(), secrets.mask(&stage.text))).collect()
}

fn outlets_of(plan: &Plan, secrets: &Secrets) -> Vec<Outlet> {
    let sinks = plan.stages().iter().enumerate().filter(|(_, stage)| stage.is_sink());
    sinks
        .map(|(stage, _)| Outlet { stage, topic: plan.topic_at(stage).map(|topic| secrets.mask(topic)) })
        .collect()
}

/// A node that `is_shared` may never come back, so it queues nothing that its source could send to another.
fn sinks_of(plan: &mut Plan, program: &Program, is_shared: bool) -> Vec<Sink> {
    let (all, is_only_copy) = (plan.sinks(), !plan.is_sent_again());
    let digest_of = |stage: usize, callers: &[Span]| {
        let spans = [&plan.stages()[stage].span].into_iter().chain(callers);
        let words: Vec<_> = spans.flat_map(|span| program.text[span.range()].split_whitespace()).collect();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(words.join(" ").as_bytes()))
    };
    (all.iter().filter(|sink| plan.is_endless() && sink.can_be_queued && (is_only_copy || !is_shared)))
        .map(|sink| Sink {
            stage: sink.stage,
            digest: digest_of(sink.stage, &sink.callers),
            own_digest: digest_of(sink.stage, &[]),
            needs_queue: (sink.is_remote && (all.len() > 1 || is_only_copy))
                || (sink.opens_late && is_only_copy),
        })
        .collect()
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

pub fn reads_stdin(plan: &Plan) -> bool {
    let words: Vec<_> = plan.stages()[0].text.split(' ').collect();
    plan.lacks_source() || matches!(words[..], ["from" | "load", "stdin" | "-", ..])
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
    } else if reads_stdin(&plan) {
        ("a stack has no standard input", Some(source.span), "follow a file, or listen on a socket")
    } else {
        return Ok(plan);
    };
    // A stage of a shared operator is not where the mistake is.
    let whole = Span::new(own.start, program.text.trim_end().len());
    let span = span.filter(|span| span.range().start >= own.start).unwrap_or(whole);
    Err(Diagnostic::error(message).at(span).help(help))
}
