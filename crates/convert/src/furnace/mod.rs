//! A Furnace stack. Each source, tap, pipeline and sink is a pipeline, which reads a topic of its own.

mod step;

use std::path::Path;

use serde_json::Value;
use weir_api::{Diagnostic, Result};

use crate::Translation;
use crate::settings::{Settings, items};

/// The file by which a stack is known.
pub const STACK: &str = "stack.yaml";
pub const FILES: [&str; 6] =
    [STACK, "sources.yaml", "taps.yaml", "pipelines.yaml", "sinks.yaml", "pipes.yaml"];
const FIRST_PORT: usize = 8080;

/// Gives null for a file that is not there.
pub type Read<'r> = &'r dyn Fn(&Path) -> Result<Value>;

struct Stack<'r> {
    read: Read<'r>,
    name: String,
    environment: String,
    out: Translation,
}

/// A source, tap, pipeline or sink.
struct Part {
    kind: &'static str,
    name: String,
    operators: Vec<String>,
    /// The parts that it feeds.
    feeds: Vec<usize>,
}

impl Part {
    fn topic(&self, index: usize, all: &[Self]) -> String {
        let plain = |part: &Self| part.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let is_taken =
            all[..index].iter().any(|other| other.kind == self.kind && plain(other) == plain(self));
        format!("{}.{}{}", self.kind, plain(self), if is_taken { format!("_{index}") } else { String::new() })
    }
}

pub fn translate(read: Read, environment: Option<&str>) -> Result<Translation> {
    let mut stack = Stack::open(read, environment)?;
    let mut parts = Vec::<Part>::new();
    for kind in ["source", "tap", "pipeline", "sink"] {
        for (index, mut entry) in stack.entries(kind)?.into_iter().enumerate() {
            let name = entry.required("name")?;
            if parts.iter().any(|part| part.kind == kind && part.name == name) {
                return Err(entry.error("name", &format!("is that of another {kind}")));
            }
            let operators = match kind {
                "source" => vec![stack.source(&name, index, &mut entry)?],
                "tap" => {
                    let (source, tap) = (find(&parts, "source", &mut entry)?, parts.len());
                    parts[source].feeds.push(tap);
                    vec![stack.module(&name, &mut entry)?]
                }
                "pipeline" => stack.steps(&mut entry)?,
                _ => vec![stack.sink(&name, &mut entry)?],
            };
            parts.push(Part { kind, name, operators, feeds: Vec::new() });
        }
    }
    for mut pipe in stack.entries("pipe")? {
        let [from, to] = if pipe.has("tap") { ["tap", "pipeline"] } else { ["pipeline", "sink"] };
        let (from, to) = (find(&parts, from, &mut pipe)?, find(&parts, to, &mut pipe)?);
        parts[from].feeds.push(to);
        pipe.finish()?;
    }
    for (index, part) in parts.iter().enumerate() {
        let publish = |&fed: &usize| format!("publish {}", parts[fed].topic(fed, &parts));
        let start = (part.kind != "source").then(|| format!("subscribe {}", part.topic(index, &parts)));
        let mut operators: Vec<_> = start.into_iter().chain(part.operators.iter().cloned()).collect();
        match part.feeds.split_last() {
            Some((last, others)) => operators.extend(
                others.iter().map(|fed| format!("fork {{ {} }}", publish(fed))).chain([publish(last)]),
            ),
            None if part.kind == "sink" => {}
            // A source that no tap reads keeps its data.
            None if part.kind == "source" => continue,
            None => operators.push("discard".into()),
        }
        stack.out.add(&format!("{}-{}", part.kind, part.name), operators.join("\n| "));
    }
    Ok(stack.out)
}

/// The part that an entry names under its kind.
fn find(parts: &[Part], kind: &'static str, entry: &mut Settings) -> Result<usize> {
    let name = entry.required(kind)?;
    parts.iter().position(|part| part.kind == kind && part.name == name).ok_or_else(|| {
        let known = parts.iter().filter(|part| part.kind == kind).map(|part| &*part.name);
        entry.error(kind, &format!("names `{name}`, which is not in {kind}s.yaml")).suggest(&name, known)
    })
}

impl<'r> Stack<'r> {
    fn open(read: Read<'r>, chosen: Option<&str>) -> Result<Self> {
        let mut settings = Settings::of(read(Path::new(STACK))?, "stack")?;
        let mut known = settings.texts("environments")?;
        if known.is_empty() {
            known = ["dev", "staging", "production"].map(String::from).into();
        }
        let environment = chosen.unwrap_or(&known[0]).to_owned();
        if !known.contains(&environment) {
            return Err(Diagnostic::error(format!("{STACK} has no environment named `{environment}`"))
                .help(format!("choose from {}", known.join(", "))));
        }
        let mut out = Translation::default();
        if !items(read(Path::new("resources.yaml"))?).is_empty() {
            out.notes.push("weir makes nothing of resources.yaml, so what it lists must exist".into());
        }
        Ok(Self { read, name: settings.required("name")?, environment, out })
    }

    fn entries(&self, kind: &str) -> Result<Vec<Settings>> {
        let all = items((self.read)(Path::new(&format!("{kind}s.yaml")))?).into_iter().enumerate();
        all.map(|(index, entry)| Settings::of(entry, &format!("{kind}s[{index}]"))).collect()
    }

    fn source(&mut self, name: &str, index: usize, entry: &mut Settings) -> Result<String> {
        if let Some(own) = entry.filled("from")? {
            return Ok(format!("from {own}"));
        }
        let deployed = format!("{}-{name}-{}", self.name, self.environment);
        match &*entry.required("type")? {
            "KinesisStream" | "aws.kinesis.Stream" | "Stream" => {
                Ok(format!("from kinesis {}", self.out.word("name", &deployed)))
            }
            "aws.sqs.Queue" | "Queue" => {
                self.out.notes.push(format!(
                    "the queue {deployed} is looked for under SQS_URL, which ends in the account's number"
                ));
                Ok(format!("from sqs \"${{env(\"SQS_URL\")}}/{}\"", self.out.stretch("name", &deployed)))
            }
            "RestApi" => {
                let port = FIRST_PORT + index;
                self.out.notes.push(format!("the source {name} listens on 127.0.0.1:{port}"));
                Ok(format!("from webhook {port}"))
            }
            other => Err(entry
                .error("type", &format!("is `{other}`, which weir has no source for"))
                .help("add a connector to the entry, as in `from: s3://bucket/** --follow`")),
        }
    }

    fn steps(&mut self, pipeline: &mut Settings) -> Result<Vec<String>> {
        let (path, entries) = (pipeline.name("modules"), pipeline.items("modules"));
        if entries.is_empty() {
            return Err(pipeline.error("modules", "is empty"));
        }
        let step = |(index, entry)| {
            let mut entry = Settings::of(entry, &format!("{path}[{index}]"))?;
            self.module(&entry.required("name")?, &mut entry)
        };
        entries.into_iter().enumerate().map(step).collect()
    }

    fn sink(&mut self, name: &str, entry: &mut Settings) -> Result<String> {
        match (entry.filled("to")?, entry.filled("type")?.filter(|kind| kind != "Module")) {
            (Some(own), _) => Ok(format!("to {own}")),
            (None, None) => Ok(format!("to {}", self.module(name, entry)?)),
            (None, Some(other)) => Err(entry
                .error("type", &format!("is `{other}`, which weir has no sink for"))
                .help("add a connector to the entry, as in `to: s3://bucket/events.json`")),
        }
    }
}
