//! Definitions of the parts. One definition yields parsing, help, completions and the reference.

use std::io::{self, BufReader};
use std::sync::Arc;

use crate::{
    AggregateDef, Args, Compressor, Context, Diagnostic, FunctionDef, Grammar, Kind, Operator, Options,
    Param, Reader, Result, Scope, Source, Step, Stream, Target, Transform, Value, Writer, json, read_whole,
};

/// Something that is made from arguments.
pub struct Part<T> {
    pub doc: &'static str,
    pub params: Params,
    build: Build<T>,
}

type Params = fn() -> Vec<Param>;
type Build<T> = Box<dyn Fn(&Args) -> Result<T> + Send + Sync>;

impl<T: 'static> Part<T> {
    pub fn new<O: Options + 'static>(make: fn(O) -> Result<T>) -> Self {
        Self { doc: O::DOC, params: O::params, build: Box::new(move |args| make(O::bind(args)?)) }
    }

    /// Stands in for this part, whatever its arguments are.
    pub fn replace(&mut self, make: impl Fn() -> T + Send + Sync + 'static) {
        self.build = Box::new(move |_| Ok(make()));
    }

    /// The first paragraph of its documentation.
    pub fn summary(&self) -> &'static str {
        summary(self.doc)
    }

    pub(crate) fn build(&self, args: &Args) -> Result<T> {
        (self.build)(args).map_err(|error| error.at(args.span))
    }

    /// Builds it as if the user had given no arguments.
    pub fn with_defaults(&self, registry: &Registry) -> Result<T> {
        Scope::empty(registry, |scope| self.build(&Args { given: &[], span: Default::default(), scope }))
    }
}

/// The first paragraph of a part's documentation.
pub fn summary(doc: &str) -> &str {
    doc.split_once("\n\n").map_or(doc, |(first, _)| first)
}

/// A pipeline, what it gets on standard input, and what it prints. Each one runs as a test.
#[derive(Clone, Copy)]
pub struct Example {
    pub pipeline: &'static str,
    pub input: &'static str,
    pub output: &'static str,
}

pub struct OperatorDef {
    pub name: &'static str,
    pub part: Part<Vec<Step>>,
    pub examples: Vec<Example>,
}

impl OperatorDef {
    pub fn new<O: Options + 'static>(name: &'static str, steps: fn(O) -> Result<Vec<Step>>) -> Self {
        Self { name, part: Part::new(steps), examples: Vec::new() }
    }

    pub fn transform<O: Options + Transform>(name: &'static str) -> Self {
        Self::new(name, |options: O| Ok(vec![Step::transform(options)]))
    }

    pub fn ordered<O: Options + Operator>(name: &'static str) -> Self {
        Self::new(name, |options: O| Ok(vec![Step::ordered(options)]))
    }

    pub fn example(mut self, pipeline: &'static str, input: &'static str, output: &'static str) -> Self {
        self.examples.push(Example { pipeline, input, output });
        self
    }
}

#[derive(Default)]
pub struct ConnectorDef {
    pub name: &'static str,
    /// The URL schemes that stand for it. The empty one is a plain path, and `-` is a lone dash.
    pub schemes: &'static [&'static str],
    pub source: Option<Part<Box<dyn Source>>>,
    pub target: Option<Part<Target>>,
    pub examples: Vec<Example>,
    /// Pipelines that need a peer, so that the tests of the reference check them without running them.
    pub remote_examples: &'static [&'static str],
    /// What it adds to `show`.
    pub aspect: Option<Aspect>,
}

/// A name for `show`, and what gives its events.
pub type Aspect = (&'static str, fn(Rows) -> Result<()>);

/// Takes each event as a list of fields.
pub type Rows<'r> = &'r mut dyn FnMut(&[(&str, Value)]);

#[derive(Default)]
pub struct FormatDef {
    pub name: &'static str,
    /// The endings of file names that imply it, in lower case.
    pub extensions: &'static [&'static str],
    /// Recognises the format by a file's first bytes, where the name says nothing.
    pub sniff: Option<fn(&[u8]) -> bool>,
    pub reader: Option<Part<Arc<dyn Reader>>>,
    pub writer: Option<Part<Box<dyn Writer>>>,
    pub examples: Vec<Example>,
}

pub struct CodecDef {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// The ways in which its data begins. `None` stands for any byte. With no way, only a name tells it.
    pub magic: &'static [&'static [Option<u8>]],
    pub levels: std::ops::RangeInclusive<u32>,
    pub default_level: u32,
    /// Reads every member, and fails on one that is cut off.
    pub decoder: fn(BufReader<Stream>) -> io::Result<Stream>,
    /// Takes the level, and how many threads it may start. Any number above 0 gives the same bytes.
    pub encoder: fn(u32, usize) -> io::Result<Box<dyn Compressor>>,
}

impl CodecDef {
    /// Makes one whole member.
    pub fn compress(&self, bytes: &[u8], level: u32) -> io::Result<Vec<u8>> {
        let mut member = (self.encoder)(level, 0)?;
        member.input().write_all(bytes)?;
        member.finish()
    }
}

#[derive(Default)]
pub struct Registry {
    pub operators: Vec<OperatorDef>,
    pub connectors: Vec<ConnectorDef>,
    pub formats: Vec<FormatDef>,
    pub codecs: &'static [CodecDef],
    pub functions: Vec<&'static FunctionDef>,
    pub aggregates: Vec<&'static AggregateDef>,
}

impl Registry {
    pub fn operator(&self, name: &str) -> Option<&OperatorDef> {
        self.operators.iter().find(|operator| operator.name == name)
    }

    pub fn connector(&self, name: &str) -> Option<&ConnectorDef> {
        self.connectors.iter().find(|connector| connector.name == name)
    }

    pub fn format(&self, name: &str) -> Option<&FormatDef> {
        self.formats.iter().find(|format| format.name == name)
    }

    /// One document of settings. A text with nothing but comments is an empty one.
    pub fn yaml_as_json(&self, text: &str) -> Result<String> {
        let text = text.trim_start_matches('\u{feff}');
        if text.lines().map(str::trim).all(|line| line.is_empty() || line == "---" || line.starts_with('#')) {
            return Ok("{}".into());
        }
        let yaml = self.format("yaml").and_then(|format| format.reader.as_ref());
        let reader = yaml.ok_or_else(|| Diagnostic::error("there is no YAML reader"))?.with_defaults(self)?;
        let cx = Context::new(usize::MAX);
        let record = read_whole(&*reader, text, &cx).map_err(|reason| {
            Diagnostic::error(reason.unwrap_or_else(|| "it must be one document of settings".into()))
        })?;
        Ok(json::to_string(Value::Record(record)))
    }

    /// The format and codec that a name such as `day.csv.gz` or `day.json.1` implies.
    pub fn implied_by(&self, name: &str) -> (Option<&FormatDef>, Option<&'static CodecDef>) {
        let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
        let mut endings = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev().peekable();
        let codec =
            endings.peek().and_then(|last| self.codecs.iter().find(|codec| codec.extensions.contains(last)));
        let is_counter = |ending: &&str| ending.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let ending = endings.skip(codec.is_some().into()).find(|ending| !is_counter(ending));
        (
            ending.and_then(|ending| self.formats.iter().find(|format| format.extensions.contains(&ending))),
            codec,
        )
    }

    fn params_of(&self, kind: Kind) -> Vec<(&'static str, Params)> {
        let (connectors, formats) = (self.connectors.iter(), self.formats.iter());
        match kind {
            Kind::Operator => self.operators.iter().map(|def| (def.name, def.part.params)).collect(),
            Kind::Source => {
                connectors.filter_map(|def| Some((def.name, def.source.as_ref()?.params))).collect()
            }
            Kind::Target => {
                connectors.filter_map(|def| Some((def.name, def.target.as_ref()?.params))).collect()
            }
            Kind::Reader => formats.filter_map(|def| Some((def.name, def.reader.as_ref()?.params))).collect(),
            Kind::Writer => formats.filter_map(|def| Some((def.name, def.writer.as_ref()?.params))).collect(),
        }
    }
}

impl Grammar for Registry {
    fn params(&self, kind: Kind, name: &str) -> Option<Vec<Param>> {
        self.params_of(kind).into_iter().find(|(known, _)| *known == name).map(|(_, params)| params())
    }

    fn names(&self, kind: Kind) -> Vec<&'static str> {
        self.params_of(kind).into_iter().map(|(name, _)| name).collect()
    }

    fn connector_for(&self, kind: Kind, location: &str) -> Option<&'static str> {
        // The name of a connector that only works in the other direction is not a path.
        let is_plain = location != "-" && self.connector(location).is_none();
        let scheme =
            location.split_once("://").map_or(if is_plain { "" } else { location }, |(scheme, _)| scheme);
        let stands_for = |name: &&str| self.connector(name).is_some_and(|def| def.schemes.contains(&scheme));
        self.names(kind).into_iter().find(stands_for)
    }
}
