//! From a list of steps to a plan: checking what each takes and gives, and closing open ends.

use std::collections::VecDeque;

use weir_api::{
    Block, CodecDef, Diagnostic, Fields, Framing, Registry, Result, SourceFacts, Span, Stage, Step, Target,
    Writer,
};

use super::{Action, Bridge, Node, Ordered, Reading, Segment, SinkPlan, StageInfo};
use crate::counts::Role;

/// How long an endless run fills an output that is of no use until it is finished, unless told otherwise.
const WHOLE_OUTPUT_AGE: std::time::Duration = std::time::Duration::from_secs(60);

/// The names of the stages that close open ends.
pub const OPEN_START: &str = "from stdin";
pub const OPEN_END: &str = "to stdout";

/// Returns the segments, every stage, and whether the run is endless.
pub fn plan(block: Block, text: &str, registry: &Registry) -> Result<(Vec<Segment>, Vec<StageInfo>, bool)> {
    let mut planner = Planner {
        text,
        registry,
        stages: Vec::new(),
        sinks: 0,
        stops: false,
        facts: SourceFacts::default(),
        next: None,
    };
    let mut steps = VecDeque::from(block.0);
    match steps.front().map(|stage| &stage.step) {
        Some(Step::Load(_)) => {}
        first => {
            let takes_bytes = matches!(
                first,
                Some(Step::Decompress(_) | Step::Read(_) | Step::Compress(..) | Step::Save(_))
            );
            let stdin = registry
                .connector("stdin")
                .and_then(|def| def.source.as_ref())
                .ok_or_else(|| open_end("source"))?;
            if !takes_bytes {
                steps.push_front(implicit(OPEN_START, Step::Read(None)));
            }
            steps.push_front(implicit(OPEN_START, Step::Load(stdin.with_defaults(registry)?)));
        }
    }
    let mut segments = Vec::new();
    while !steps.is_empty() {
        segments.push(planner.segment(&mut steps)?);
    }
    let endless = segments[0].facts.endless && !planner.stops;
    Ok((segments, planner.stages, endless))
}

fn implicit(name: &str, step: Step) -> Stage {
    Stage { step, name: name.to_owned(), span: Span::default() }
}

fn open_end(missing: &str) -> Diagnostic {
    Diagnostic::error(format!("the pipeline has no {missing}"))
}

struct Planner<'p> {
    text: &'p str,
    registry: &'p Registry,
    stages: Vec<StageInfo>,
    /// How many sinks have come so far.
    sinks: usize,
    /// Whether an operator stops the input when it is done.
    stops: bool,
    facts: SourceFacts,
    /// The bridge that the current segment ends in.
    next: Option<Bridge>,
}

/// What is known about the events at one place in the pipeline.
#[derive(Clone, Copy)]
struct Stream {
    /// The source, if they never end.
    endless: Option<Span>,
    in_block: bool,
    in_if: bool,
    /// The operator that has taken them all.
    ended_by: Option<Span>,
}

type Steps = VecDeque<Stage>;

impl Planner<'_> {
    fn register(&mut self, name: &str, span: Span, role: Role) -> usize {
        let written = self.text[span.range()].split_whitespace().collect::<Vec<_>>().join(" ");
        let text = match name {
            "if" | "fork" => written.split_once(" {").map_or(&*written, |(head, _)| head).to_owned(),
            _ if written.is_empty() => name.to_owned(),
            _ => written,
        };
        self.stages.push(StageInfo { name: name.to_owned(), text, span, role });
        self.stages.len() - 1
    }

    fn segment(&mut self, steps: &mut Steps) -> Result<Segment> {
        let Some(Stage { step: Step::Load(source), name, span }) = steps.pop_front() else {
            unreachable!("a segment begins with its source");
        };
        let (mut codecs, mut reading, mut last) = (Vec::new(), Reading::Raw, span);
        // `from x | read csv` plainly means `from x read csv`.
        let takes_bytes = |stage: &Stage| matches!(stage.step, Step::Decompress(_) | Step::Read(_));
        while let Some(stage) =
            steps.pop_front_if(|stage| takes_bytes(stage) && !matches!(reading, Reading::Given(_)))
        {
            match stage.step {
                Step::Decompress(codec) => (reading, _) = (Reading::Raw, codecs.push(codec)),
                Step::Read(reader) => reading = reader.map_or(Reading::Implied, Reading::Given),
                _ => {}
            }
            last = stage.span;
        }
        self.facts = source.facts();
        let (facts, stage) = (
            self.facts,
            self.register(&name, if span == Span::default() { last } else { span.to(last) }, Role::Filters),
        );
        let mut stream =
            Stream { endless: facts.endless.then_some(span), in_block: false, in_if: false, ended_by: None };
        let mut nodes = Vec::new();
        if !matches!(reading, Reading::Raw) {
            nodes = self.events(steps, &mut stream)?;
        }
        if stream.ended_by.is_none() {
            let output = if matches!(reading, Reading::Raw) { Printing::Bytes } else { Printing::Implied };
            nodes.push(self.sink(output, last, steps, &mut stream)?);
        }
        if let (Some(extra), Some(sink), None) = (steps.front(), stream.ended_by, &self.next) {
            return Err(after_the_end(extra, sink));
        }
        Ok(Segment {
            source,
            facts,
            codecs,
            reading,
            stage,
            needed: Fields::All,
            wants_schema: true,
            nodes,
            bridge: self.next.take(),
        })
    }

    /// Plans steps until they run out or one of them takes all the events.
    fn events(&mut self, steps: &mut Steps, stream: &mut Stream) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        while stream.ended_by.is_none()
            && let Some(Stage { step, name, span }) = steps.pop_front()
        {
            let role = match &step {
                Step::Write(_) | Step::Print(_) => {
                    steps.push_front(Stage { step, name, span });
                    nodes.push(self.sink(Printing::Implied, span, steps, stream)?);
                    continue;
                }
                Step::Ordered(operator) if operator.facts().absorbs => Role::Absorbs,
                Step::Ordered(operator) if operator.facts().needs_end => Role::Holds,
                _ => Role::Filters,
            };
            let stage = self.register(&name, span, role);
            let action = match step {
                Step::Transform(transform) => Action::Transform(transform),
                Step::Ordered(operator) => {
                    let facts = operator.facts();
                    if let Some(source) = stream.endless.filter(|_| facts.needs_end) {
                        return Err(Diagnostic::error(format!(
                            "`{name}` needs all of its input, but this input never ends"
                        ))
                        .label(span, "waits for the last event")
                        .label(source, "keeps giving events")
                        .help(format!(
                            "put it in a window, as in `window 1min {{ {name} … }}`, or put `head` before it"
                        )));
                    }
                    let may_end_early = facts.ends_early && !stream.in_if;
                    let stops_input = may_end_early && !stream.in_block && self.sinks == 0;
                    stream.endless.take_if(|_| may_end_early);
                    self.stops |= stops_input;
                    Action::Ordered(Ordered { operator, may_end_early, stops_input })
                }
                Step::Branch { condition, then, otherwise } => {
                    let inside = Stream { in_if: true, ..*stream };
                    let ((then, first), (otherwise, second)) =
                        (self.block(then, inside)?, self.block(otherwise, inside)?);
                    stream.ended_by = first.and(second).map(|_| span);
                    Action::Branch { condition, then, otherwise }
                }
                Step::Fork(block) => match self.block(block, *stream)? {
                    (nodes, Some(_)) => Action::Fork(nodes),
                    (_, None) => {
                        return Err(Diagnostic::error("the events of this `fork` go nowhere")
                            .at(span)
                            .help("end it in a sink, such as `to FILE`"));
                    }
                },
                Step::Discard => {
                    stream.ended_by = Some(span);
                    Action::Discard
                }
                Step::Load(_) => return Err(misplaced_source(&name, span)),
                _ => {
                    let help = if name == "read" {
                        "to read a field's text, use `parse FIELD FORMAT`"
                    } else {
                        "put `write FORMAT` before it"
                    };
                    return Err(Diagnostic::error(format!("`{name}` takes bytes, but gets events"))
                        .at(span)
                        .help(help));
                }
            };
            nodes.push(Node { stage, action });
        }
        Ok(nodes)
    }

    /// Also returns the operator that ends the block, if one does.
    fn block(&mut self, block: Block, outer: Stream) -> Result<(Vec<Node>, Option<Span>)> {
        let (mut steps, mut stream) = (VecDeque::from(block.0), Stream { in_block: true, ..outer });
        let nodes = self.events(&mut steps, &mut stream)?;
        match steps.front().zip(stream.ended_by) {
            Some((extra, sink)) => Err(after_the_end(extra, sink)),
            None => Ok((nodes, stream.ended_by)),
        }
    }

    /// Plans the steps that write, compress and save. `before` is the operator whose output they take.
    fn sink(
        &mut self,
        mut printing: Printing,
        mut before: Span,
        steps: &mut Steps,
        stream: &mut Stream,
    ) -> Result<Node> {
        let (mut codec, mut implies_codec): (Option<(&'static CodecDef, u32)>, _) = (None, false);
        let first = steps.front().map_or(Span::default(), |stage| stage.span);
        let (target, name, last) = loop {
            let Some(Stage { step, name, span }) = steps.pop_front() else {
                if stream.in_block {
                    return Err(Diagnostic::error("these bytes go nowhere")
                        .at(before)
                        .help("add `| save CONNECTOR`"));
                }
                let stdout = self
                    .registry
                    .connector("stdout")
                    .and_then(|def| def.target.as_ref())
                    .ok_or_else(|| open_end("sink"))?;
                break (
                    stdout.with_defaults(self.registry)?,
                    OPEN_END.to_owned(),
                    if first == Span::default() { first } else { before },
                );
            };
            match (step, &printing, codec) {
                (Step::Save(target), ..) => break (target, name, span),
                (Step::Write(writer), Printing::Implied, _) => printing = Printing::Given(writer),
                (Step::Print(Some(writer)), Printing::Implied, _) => {
                    (printing, implies_codec) = (Printing::Given(writer), true)
                }
                // `write csv | to x` plainly means `to x write csv`.
                (Step::Print(None), Printing::Implied | Printing::Given(_), _) => implies_codec = true,
                (Step::Compress(chosen, level), _, None) => codec = Some((chosen, level)),
                (step @ (Step::Compress(..) | Step::Decompress(_) | Step::Read(_)), ..)
                    if !stream.in_block =>
                {
                    let (bridge, source) = Bridge::new(SourceFacts {
                        endless: stream.endless.is_some(),
                        may_trickle: true,
                        ..self.facts
                    })?;
                    steps.push_front(Stage { step, name: name.clone(), span });
                    steps.push_front(implicit(&name, Step::Load(source)));
                    break (self.next.insert(bridge).target(), "write".to_owned(), before);
                }
                (Step::Compress(..) | Step::Decompress(_) | Step::Read(_), ..) => {
                    return Err(Diagnostic::error("a block cannot read back what it has written")
                        .at(span)
                        .help("use `parse FIELD FORMAT`, or do this outside the block"));
                }
                (Step::Load(_), ..) => return Err(misplaced_source(&name, span)),
                _ => {
                    return Err(Diagnostic::error(format!("`{name}` takes events, but gets bytes"))
                        .at(span)
                        .label(before, "gives bytes")
                        .help(if name == "to" {
                            "use `save` for bytes, or put `read FORMAT` before it"
                        } else {
                            "put `read FORMAT` before it"
                        }));
                }
            }
            before = span;
        };
        let span = first.to(last);
        let (format, named_codec) = match &target {
            Target::Objects(destination) => self.registry.implied_by(&destination.name.outline()),
            Target::Messages(sink) => self.registry.implied_by(sink.name()),
        };
        let writer = match printing {
            Printing::Bytes => None,
            Printing::Given(writer) => Some(writer),
            Printing::Implied => {
                if let (None, Target::Objects(destination)) = (format, &target) {
                    refuse_foreign_ending(&destination.name.outline()).map_err(|error| error.at(span))?;
                }
                let format =
                    format.or_else(|| self.registry.format("json")).ok_or_else(|| open_end("format"))?;
                let unwritable = || {
                    Diagnostic::error(format!("weir cannot write `{}`", format.name))
                        .at(span)
                        .help("add `write FORMAT`")
                };
                Some(format.writer.as_ref().ok_or_else(unwritable)?.with_defaults(self.registry)?)
            }
        };
        let codec = codec.or(named_codec.filter(|_| implies_codec).map(|codec| (codec, codec.default_level)));
        let mut plan = SinkPlan { writer, codec, target };
        if stream.endless.is_some() {
            plan.prepare_for_no_end();
        }
        let needs_events = match &plan.target {
            Target::Objects(destination) => {
                destination.name.as_fixed().is_none() || destination.rotation.is_set()
            }
            Target::Messages(sink) if codec.is_some() && sink.framing() == Framing::Events => {
                return Err(Diagnostic::error("messages cannot be compressed one by one").at(span));
            }
            Target::Messages(sink) => sink.framing() != Framing::Stream,
        };
        if needs_events && plan.writer.is_none() {
            return Err(Diagnostic::error(
                "this sink needs to know where each event ends, but gets only bytes",
            )
            .at(span)
            .help("use `from` and `to`"));
        }
        // Stopping through a bridge is not exact, so it is done only where the run could not end otherwise.
        let counts = self.next.is_none() || stream.endless.is_none();
        (self.sinks, stream.ended_by) = (self.sinks + usize::from(counts), Some(last));
        Ok(Node { stage: self.register(&name, span, Role::Writes), action: Action::Sink(plan) })
    }
}

impl SinkPlan {
    /// An output that cannot be added to becomes a series.
    pub(super) fn prepare_for_no_end(&mut self) {
        if let (true, Target::Objects(destination)) = (self.is_whole(), &mut self.target) {
            destination.rotation.age.get_or_insert(WHOLE_OUTPUT_AGE);
        }
    }
}

enum Printing {
    Bytes,
    Implied,
    Given(Box<dyn Writer>),
}

/// JSON is the default, but not under a name that promises something else.
fn refuse_foreign_ending(name: &str) -> Result<()> {
    const FOREIGN: [&str; 13] =
        ["xlsx", "xls", "ods", "arrow", "avro", "orc", "db", "sqlite", "zip", "tar", "7z", "pdf", "html"];
    match name.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase()) {
        Some(ending) if FOREIGN.contains(&&*ending) => {
            Err(Diagnostic::error(format!("weir cannot write .{ending} files"))
                .help("use .json or .csv, or add `write FORMAT`"))
        }
        _ => Ok(()),
    }
}

fn misplaced_source(name: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("`{name}` must be the first operator"))
        .at(span)
        .help("one source can read several files: `from a.json b.json`")
}

fn after_the_end(extra: &Stage, sink: Span) -> Diagnostic {
    Diagnostic::error(format!("no events reach `{}`", extra.name))
        .at(extra.span)
        .label(sink, "takes them all")
        .help("to keep the events, put the sink in `fork { … }`")
}
