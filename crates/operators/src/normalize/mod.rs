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
    OperatorDef::new("normalize", |Normalize { mapping }| {
        Ok(mapping
            .block
            .0
            .into_iter()
            .map(|stage| stage.step)
            .chain([Step::transform(mapping.check)])
            .collect())
    })
    .example(
        "normalize ecs | select source, network",
        r#"{"_path":"conn","ts":1769860800.5,"id.orig_h":"192.0.2.1","id.orig_p":50000,"proto":"tcp"}"#,
        r#"{"source":{"ip":"192.0.2.1","port":50000},"network":{"transport":"tcp"}}"#,
    )
}

/// Gives events from different sources the same field names, so that later steps work for all of them.
///
/// `ecs` is the Elastic Common Schema. It covers Azure and AWS flow logs, Zeek, Suricata, syslog, CEF, access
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

struct Mapping {
    block: Block,
    check: Check,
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
        Ok(Self {
            block: scope.embed(text, arg.span)?,
            check: Check { mark: Path::new(&[mark]), span: arg.span },
        })
    }
}

/// Counts the events that the mapping did not know.
struct Check {
    mark: Path,
    span: Span,
}

impl Transform for Check {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in events.iter().filter(|event| self.mark.get(event.record, &cx.arena).is_none()) {
            cx.warn(self.span, "unmapped", || match event.schema {
                "" => "an event is from no known source, so it passed on unchanged; `read FORMAT` names its source".into(),
                schema => format!("there is no mapping for `{schema}`, so the event passed on unchanged"),
            });
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        downstream.fields.add(&self.mark);
        downstream
    }
}
