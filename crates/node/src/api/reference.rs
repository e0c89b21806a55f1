//! The registry, as an editor needs it.

use serde_json::{Value, json};
use weir_api::{Param, Part, Place, Registry, summary};

fn entry(name: &str, synopsis: &str, doc: &str, params: &[Param]) -> Value {
    let options = params.iter().filter(|param| matches!(param.place, Place::Option(_)));
    let options: Vec<_> =
        options.map(|param| json!({"name": param.name, "usage": param.usage(), "doc": param.doc})).collect();
    json!({"name": name, "synopsis": synopsis, "summary": summary(doc), "options": options})
}

fn parts<'r, T: 'r>(lead: &str, all: impl Iterator<Item = (&'r str, Option<&'r Part<T>>)>) -> Vec<Value> {
    let describe = |(name, part): (&str, Option<&Part<T>>)| {
        let params = (part?.params)();
        Some(entry(name, &Param::synopsis(&format!("{lead}{name}"), &params), part?.doc, &params))
    };
    all.filter_map(describe).collect()
}

pub fn describe(registry: &Registry) -> Value {
    let (connectors, formats) = (registry.connectors.iter(), registry.formats.iter());
    let functions = registry.functions.iter().map(|def| entry(def.name, &def.signature(), def.doc, &[]));
    let aggregates = registry.aggregates.iter().map(|def| entry(def.name, &def.signature(), def.doc, &[]));
    json!({
        "operators": parts("", registry.operators.iter().map(|def| (def.name, Some(&def.part)))),
        "sources": parts("from ", connectors.clone().map(|def| (def.name, def.source.as_ref()))),
        "sinks": parts("to ", connectors.map(|def| (def.name, def.target.as_ref()))),
        "readers": parts("read ", formats.clone().map(|def| (def.name, def.reader.as_ref()))),
        "writers": parts("write ", formats.map(|def| (def.name, def.writer.as_ref()))),
        "functions": functions.chain(aggregates).collect::<Vec<_>>(),
    })
}
