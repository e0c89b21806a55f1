//! `normalize`: mappings that are written in weir's own language.

use weir_api::ast::Arg;
use weir_api::{
    Block, Context, Demand, Diagnostic, Events, FromArg, OperatorDef, Options, Path, Result, Scope, Span,
    Step, Takes, Transform,
};

/// Each mapping's name, its text, and a field that every event it has mapped has.
pub const MAPPINGS: [(&str, &str, &str); 3] = [
    ("ecs", include_str!("ecs.weir"), "ecs"),
    ("ocsf", include_str!("ocsf.weir"), "class_uid"),
    ("furnace", include_str!("furnace.weir"), "network"),
];

pub fn definition() -> OperatorDef {
    OperatorDef::new("normalize", |Normalize { mapping }| Ok(vec![Step::transform(mapping)])).example(
        "normalize ecs | select source, network",
        r#"{"_path":"conn","ts":1769860800.5,"id.orig_h":"192.0.2.1","id.orig_p":50000,"proto":"tcp"}"#,
        r#"{"source":{"ip":"192.0.2.1","port":50000},"network":{"transport":"tcp"}}"#,
    )
}

/// Gives events from different sources the same field names, so that later steps work for all of them.
///
/// `ecs` is the Elastic Common Schema. It covers Azure and AWS flow logs, `connections`, Zeek, Suricata, syslog, CEF, access
/// logs, CloudTrail and packets. The original event is kept whole under its source's name, such as `zeek`,
/// and `event.severity` is on one scale: 1 for information, 21 low, 47 medium, 73 high and 99 critical.
/// `ocsf` gives the Network, DNS and HTTP Activity of the Open Cybersecurity Schema Framework 1.5. It covers the flow
/// logs, Zeek, Suricata, CEF with addresses, access logs and packets, and keeps the original under `unmapped`.
/// `furnace` gives flow logs and packets the names that Furnace modules expect, with the original under `tag`.
///
/// An event from any other source passes on unchanged, with a counted warning. To adapt a mapping, print it
/// with `show mappings | where name == "ecs" | select text | write lines`, and run your copy with `weir -f`.
#[derive(Options)]
struct Normalize {
    /// `ecs`, `ocsf` or `furnace`.
    #[option(positional)]
    mapping: Mapping,
}

/// It is one stage, however many its text has.
struct Mapping {
    block: Block,
    /// An event that lacks it is from a source that the mapping does not know.
    mark: Path,
    span: Span,
}

impl FromArg for Mapping {
    const TAKES: Takes = Takes::Word("SCHEMA");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let word = String::from_arg(arg, scope)?;
        let (_, text, mark) =
            MAPPINGS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&word)).ok_or_else(|| {
                let names = MAPPINGS.map(|(name, ..)| name).join(", ");
                Diagnostic::error(format!("there is no mapping named `{word}`"))
                    .help(format!("choose from {names}"))
            })?;
        Ok(Self { block: scope.embed(text, arg.span)?, mark: Path::new(&[mark]), span: arg.span })
    }
}

const SIMPLE: &str = "a mapping only branches, and gives one event for each";

fn apply<'a>(block: &'a Block, events: &mut Events<'a>, cx: &'a Context) {
    for stage in &block.0 {
        match &stage.step {
            _ if events.is_empty() => {}
            Step::Transform(transform) => transform.apply(events, cx),
            Step::Branch { condition, then, otherwise } => {
                let (sides, mut parts) = (
                    Vec::from_iter(events.iter().map(|event| !condition.test(&cx.env(event)))),
                    [Vec::new(), Vec::new()],
                );
                events.drain(..).zip(&sides).for_each(|(event, side)| parts[usize::from(*side)].push(event));
                [then, otherwise]
                    .into_iter()
                    .zip(&mut parts)
                    .for_each(|(block, part)| apply(block, part, cx));
                let mut parts = parts.map(Vec::into_iter);
                events.extend(sides.iter().map(|side| parts[usize::from(*side)].next().expect(SIMPLE)));
            }
            _ => unreachable!("{SIMPLE}"),
        }
    }
}

fn needs(block: &Block, downstream: Demand) -> Demand {
    block.0.iter().rfold(downstream, |downstream, stage| match &stage.step {
        Step::Transform(transform) => transform.needs(downstream),
        Step::Branch { condition, then, otherwise } => {
            let [first, second] =
                [then, otherwise].map(|block| needs(block, Demand::every(downstream.fields.clone())));
            Demand::every(first.fields).reading([&second.fields, &condition.reads])
        }
        _ => unreachable!("{SIMPLE}"),
    })
}

impl Transform for Mapping {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        apply(&self.block, events, cx);
        for event in events.iter().filter(|event| self.mark.get(event.record, &cx.arena).is_none()) {
            cx.warn(self.span, "unmapped", || match event.schema {
                "" => "an event is from no known source, so it passed on unchanged; `read FORMAT` names its source".into(),
                schema => format!("there is no mapping for `{schema}`, so the event passed on unchanged"),
            });
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        downstream.fields.add(&self.mark);
        needs(&self.block, downstream)
    }
}
