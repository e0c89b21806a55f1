//! A pipeline that is checked and ready to run. Nothing here changes during a run.

mod bridge;
mod build;
mod elsewhere;
mod ends;
mod explain;
mod split;
mod stubs;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

pub use bridge::Bridge;
pub use elsewhere::Outlet;
pub use split::SinkFacts;
use weir_api::{
    AnyOperator, Asked, Block, CodecDef, Compiled, Demand, Expr, Fields, Reader, Registry, Result, Secrets,
    Source, SourceFacts, Span, Stage, Step, Target, Transform, Use, Watch, Writer,
};

use crate::Settings;
use crate::counts::Role;

pub struct Plan {
    pub(crate) registry: Arc<Registry>,
    pub(crate) secrets: Arc<Secrets>,
    /// More than one only where the pipeline reads what it has written.
    pub(crate) segments: Vec<Segment>,
    pub(crate) stages: Vec<StageInfo>,
    pub(crate) watches: Vec<Arc<Watch>>,
    pub(crate) references: Vec<(std::sync::Weak<dyn weir_api::Reference>, Span)>,
    /// The run goes on until it is stopped.
    pub(crate) endless: bool,
    reads_schema: bool,
    /// See [`weir_api::Compiled::expansions`].
    expansions: Vec<Vec<Span>>,
    /// See [`weir_api::Compiled::files`].
    pub files: Vec<PathBuf>,
    uses: Vec<Use>,
    asked: Asked,
    /// The pipeline without its connector, and with stars for the secrets that it spells out.
    pub(crate) without_source: String,
}

pub struct StageInfo {
    pub name: String,
    /// The operator as it was written.
    pub text: String,
    pub span: Span,
    pub(crate) role: Role,
}

impl StageInfo {
    pub fn is_sink(&self) -> bool {
        self.role == Role::Writes
    }

    /// What a checkpoint calls its state. Where the pipeline may be edited, only the same text fits it.
    pub fn state_key(&self, settings: &Settings) -> &str {
        if settings.name.is_some() { &self.text } else { &self.name }
    }
}

pub(crate) struct Segment {
    pub source: Box<dyn Source>,
    pub facts: SourceFacts,
    pub codecs: Vec<&'static CodecDef>,
    pub reading: Reading,
    /// The stage that reading is counted under.
    pub stage: usize,
    pub needed: Fields,
    pub wants_schema: bool,
    pub nodes: Vec<Node>,
    /// Where it writes the next segment's input.
    pub bridge: Option<Bridge>,
}

pub(crate) enum Reading {
    /// The bytes are not read as events.
    Raw,
    Implied,
    Given(Arc<dyn Reader>),
}

pub(crate) struct Node {
    pub stage: usize,
    pub action: Action,
}

pub(crate) enum Action {
    Transform(Box<dyn Transform>),
    Ordered(Ordered),
    Branch { condition: Box<Expr>, then: Vec<Node>, otherwise: Vec<Node> },
    Fork(Vec<Node>),
    Discard,
    Sink(SinkPlan),
}

impl Action {
    pub fn has_state(&self) -> bool {
        matches!(self, Self::Ordered(ordered) if !ordered.operator.facts().stateless)
    }
}

pub(crate) struct Ordered {
    pub operator: Box<dyn AnyOperator>,
    /// When it is done, the stages after it see the end at once. Not so inside an `if`, where the order in
    /// which the branches rejoin would then depend on the batches.
    pub may_end_early: bool,
    /// When it is done nothing wants more input, because no sink comes before it.
    pub stops_input: bool,
}

pub(crate) struct SinkPlan {
    /// `None` for bytes that were never events.
    pub writer: Option<Box<dyn Writer>>,
    pub codec: Option<(&'static CodecDef, u32)>,
    pub target: Target,
}

impl SinkPlan {
    /// Whether what it writes can be read, and is safe, only once the output is committed.
    pub fn is_whole(&self) -> bool {
        matches!(&self.target, Target::Objects(destination)
            if destination.saver.is_whole() || self.writer.iter().any(|writer| writer.is_whole()))
    }
}

impl Plan {
    /// Checks a pipeline without touching its sources or sinks. Open ends become standard input and
    /// output, as JSON. `secrets` gathers what messages must leave out, also when this fails.
    pub fn new(text: &str, registry: Arc<Registry>, secrets: Arc<Secrets>) -> Result<Self> {
        let plan = Self::of_any_ends(text, registry, secrets)?;
        plan.check_ends().map(|()| plan)
    }

    fn of_any_ends(text: &str, registry: Arc<Registry>, secrets: Arc<Secrets>) -> Result<Self> {
        Self::of_compiled(weir_api::compile(text, &registry, &secrets)?, text, registry, secrets)
    }

    /// For a pipeline that has no text.
    pub(crate) fn of_steps(
        steps: impl IntoIterator<Item = Step>,
        registry: Arc<Registry>,
        secrets: Arc<Secrets>,
    ) -> Result<Self> {
        let stages =
            steps.into_iter().map(|step| Stage { step, name: "the table".into(), span: Span::default() });
        Self::of_compiled(
            Compiled { block: Block(stages.collect()), ..Compiled::default() },
            "",
            registry,
            secrets,
        )
    }

    fn of_compiled(
        compiled: Compiled,
        text: &str,
        registry: Arc<Registry>,
        secrets: Arc<Secrets>,
    ) -> Result<Self> {
        let (segments, stages, endless) = build::plan(compiled.block, &secrets.blank(text), &registry)?;
        let mut without_source = secrets.blank(text);
        let source = stages[0].span.range();
        let ends_source = |word: &&str| ["read", "|"].contains(word);
        let reading = without_source[source.clone()].split_whitespace().skip_while(|word| !ends_source(word));
        without_source.replace_range(source, &reading.collect::<Vec<_>>().join(" "));
        Ok(Self {
            without_source,
            registry,
            secrets,
            segments,
            stages,
            watches: compiled.watches,
            references: compiled.references,
            reads_schema: compiled.reads_schema,
            expansions: compiled.expansions,
            files: compiled.files,
            uses: compiled.uses,
            asked: compiled.asked,
            endless,
        })
    }

    /// Tells every stage what the later ones use.
    pub(crate) fn push_down(&mut self, settings: &Settings) {
        // An operator that goes by time rejects events, and what is stored of those must be whole.
        let stores_rejects =
            settings.rejects.is_some() || settings.name.is_some() || !self.segments[0].facts.replayable;
        let needs_all = stores_rejects && self.resumes();
        for segment in &mut self.segments {
            let mut wanted = demand(&mut segment.nodes, Demand::every(Fields::NONE));
            wanted.fields.merge(&if needs_all { Fields::All } else { Fields::NONE });
            (segment.needed, segment.wants_schema) =
                (wanted.fields, self.reads_schema || !wanted.ignores_schema);
        }
    }

    /// Every node, in the order of the text.
    pub(crate) fn nodes(&self) -> Vec<&Node> {
        let mut all = Vec::new();
        self.segments.iter().for_each(|segment| list(&segment.nodes, &mut all));
        all
    }
}

pub(crate) fn list<'p>(nodes: &'p [Node], all: &mut Vec<&'p Node>) {
    for node in nodes {
        all.push(node);
        match &node.action {
            Action::Branch { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|nodes| list(nodes, all))
            }
            Action::Fork(nodes) => list(nodes, all),
            _ => {}
        }
    }
}

fn demand(nodes: &mut [Node], downstream: Demand) -> Demand {
    let either = |first: Demand, second: Demand| Demand::every(first.fields).reading([&second.fields]);
    let nothing = || Demand::every(Fields::NONE);
    nodes.iter_mut().rfold(downstream, |downstream, node| match &mut node.action {
        Action::Transform(transform) => transform.needs(downstream),
        Action::Ordered(ordered) => ordered.operator.needs(downstream),
        Action::Branch { condition, then, otherwise } => {
            let after = Demand::every(downstream.fields);
            either(demand(then, after.clone()), demand(otherwise, after)).reading([&condition.reads])
        }
        Action::Fork(nodes) => either(downstream, demand(nodes, nothing())),
        Action::Discard => nothing(),
        // A sink may reject an event, and what it then stores must be whole.
        Action::Sink(sink) => Demand {
            ignores_schema: sink.writer.iter().all(|writer| writer.ignores_schema()),
            ..Demand::default()
        },
    })
}
