//! Compiling and running expressions.

use std::sync::LazyLock;

use weir_api::{Context, Event, Expr, Record, Registry, Scope, Value, json};

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry {
    functions: weir_functions::functions(),
    aggregates: weir_functions::aggregates(),
    ..Registry::default()
});

/// The error is the diagnostic's message.
pub fn compile(text: &str) -> Result<Expr, String> {
    let compiled = weir_syntax::parse_expression(text)
        .and_then(|parsed| Scope::empty(&REGISTRY, |scope| Expr::compile(&parsed, scope)));
    compiled.map_err(|error| error.message().to_owned())
}

/// The result as JSON, and the first warning.
pub fn evaluate(expr: &Expr, fields: &[(&str, Value)]) -> (String, Option<String>) {
    let cx = Context::new(usize::MAX);
    let event = Event::new(Record::from_pairs(fields.iter().copied(), &cx.arena));
    let result = json::to_string(expr.eval(&cx.env(&event)));
    (result, cx.notes.take().warnings.into_iter().next().map(|warning| warning.message))
}

/// Runs an expression on an event whose one field is `x`.
pub fn run(text: &str, x: Value) -> (String, Option<String>) {
    evaluate(&compile(text).unwrap_or_else(|error| panic!("{text}: {error}")), &[("x", x)])
}
