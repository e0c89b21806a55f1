use std::io::Cursor;

use weir_api::ast::Arg;
use weir_api::{
    Arena, Content, Diagnostic, Fault, FromArg, Inlet, OperatorDef, Options, Record, Registry, Result, Scope,
    Source, SourceFacts, Step, Takes, Value, json, summary,
};

pub fn definition() -> OperatorDef {
    OperatorDef::new("show", |Show { aspect }| Ok(vec![Step::Load(Box::new(aspect)), Step::Read(None)]))
        .example(
            r#"show formats | where name == "table" | select name, read, write"#,
            "",
            r#"{"name":"table","read":false,"write":true}"#,
        )
}

/// Describes weir itself, as events.
#[derive(Options)]
struct Show {
    /// `operators`, `connectors`, `formats`, `functions`, `mappings` (those of `normalize`), `nics` or `version`.
    #[option(positional)]
    aspect: Listing,
}

/// JSON lines.
struct Listing(Vec<u8>);

type Row = fn(&Registry, &mut dyn FnMut(&[(&str, Value)]));

const ASPECTS: [(&str, Row); 6] = [
    ("operators", |registry, row| {
        for def in &registry.operators {
            row(&[("name", Value::Text(def.name)), ("summary", Value::Text(def.part.summary()))]);
        }
    }),
    ("connectors", |registry, row| {
        for def in &registry.connectors {
            let (load, save) = (
                def.source.as_ref().map(|part| part.summary()),
                def.target.as_ref().map(|part| part.summary()),
            );
            row(&two_way(def.name, ("load", load), ("save", save)));
        }
    }),
    ("formats", |registry, row| {
        for def in &registry.formats {
            let (read, write) = (
                def.reader.as_ref().map(|part| part.summary()),
                def.writer.as_ref().map(|part| part.summary()),
            );
            row(&two_way(def.name, ("read", read), ("write", write)));
        }
    }),
    ("functions", |registry, row| {
        let functions = registry.functions.iter().map(|def| (def.name, false, def.signature(), def.doc));
        let aggregates = registry.aggregates.iter().map(|def| (def.name, true, def.signature(), def.doc));
        for (name, aggregate, signature, doc) in functions.chain(aggregates) {
            let (name, signature, summary) =
                (Value::Text(name), Value::Text(&signature), Value::Text(summary(doc)));
            row(&[
                ("name", name),
                ("aggregate", Value::Bool(aggregate)),
                ("signature", signature),
                ("summary", summary),
            ]);
        }
    }),
    ("mappings", |_, row| {
        for (name, text, _) in crate::normalize::MAPPINGS {
            row(&[("name", Value::Text(name)), ("text", Value::Text(text))]);
        }
    }),
    ("version", |_, row| row(&[("version", Value::Text(env!("CARGO_PKG_VERSION")))])),
];

/// Each direction is its name and, if the part has it, its summary.
fn two_way<'a>(
    name: &'a str,
    inward: (&'a str, Option<&'a str>),
    outward: (&'a str, Option<&'a str>),
) -> [(&'a str, Value<'a>); 4] {
    let has = |(direction, summary): (&'a str, Option<&str>)| (direction, Value::Bool(summary.is_some()));
    [
        ("name", Value::Text(name)),
        has(inward),
        has(outward),
        ("summary", Value::Text(inward.1.or(outward.1).unwrap_or_default())),
    ]
}

impl FromArg for Listing {
    const TAKES: Takes = Takes::Word("ASPECT");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let word = String::from_arg(arg, scope)?;
        let added = || scope.registry().connectors.iter().filter_map(|def| def.aspect);
        let mut lines = Vec::new();
        let mut row = |pairs: &[(&str, Value)]| {
            json::write_record(Record::from_pairs(pairs.iter().copied(), &Arena::new()), &mut lines);
            lines.push(b'\n');
        };
        if let Some((_, rows)) = ASPECTS.iter().find(|(name, _)| *name == word) {
            rows(scope.registry(), &mut row);
        } else if let Some((_, rows)) = added().find(|(name, _)| *name == word) {
            rows(&mut row)?;
        } else {
            let names: Vec<_> =
                ASPECTS.iter().map(|(name, _)| *name).chain(added().map(|(name, _)| name)).collect();
            return Err(Diagnostic::error(format!("there is no aspect named `{word}`"))
                .help(format!("choose from {}", names.join(", ")))
                .suggest(&word, names));
        }
        Ok(Self(lines))
    }
}

impl Source for Listing {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        inlet.pour(None, Content::Stream(Box::new(Cursor::new(self.0.clone()))))
    }
}
