//! `top` and `rare`: `summarize` and `sort` in one.

use weir_api::ast::Arg;
use weir_api::{
    Assignment, Diagnostic, Expr, FieldRef, FromArg, OperatorDef, Options, Path, Result, Scope, SortKey,
    Span, Step, Takes, parse_expression,
};

use crate::sort::Sort;
use crate::summarize::{Grouping, Outcome};

const INPUT: &str = "{\"port\":22}\n{\"port\":443}\n{\"port\":443}";

pub fn top() -> OperatorDef {
    OperatorDef::new("top", |Top { field }| field.steps(true)).example(
        "top port",
        INPUT,
        "{\"port\":443,\"count\":2}\n{\"port\":22,\"count\":1}",
    )
}

pub fn rare() -> OperatorDef {
    OperatorDef::new("rare", |Rare { field }| field.steps(false)).example(
        "rare port",
        INPUT,
        "{\"port\":22,\"count\":1}\n{\"port\":443,\"count\":2}",
    )
}

/// Counts each value of a field, the most common first. Ties come in the order in which they were first seen.
#[derive(Options)]
struct Top {
    /// A field, or `NAME = EXPR`.
    #[option(positional)]
    field: Counted,
}

/// Counts each value of a field, the least common first. Ties come in the order in which they were first seen.
#[derive(Options)]
struct Rare {
    /// A field, or `NAME = EXPR`.
    #[option(positional)]
    field: Counted,
}

struct Counted {
    key: Assignment,
    count: Outcome,
}

fn count() -> Path {
    Path::new(&["count"])
}

impl FromArg for Counted {
    const TAKES: Takes = Takes::Assignment;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let key = Assignment::from_arg(arg, scope)?;
        if key.target.as_ref().is_some_and(|target| target.roots()[0].name() == "count") {
            return Err(Diagnostic::error("the count needs this name")
                .help("name the value, as in `top value = count`"));
        }
        Ok(Self { key, count: Outcome::new(Some(count()), &parse_expression("count()")?, arg.span, scope)? })
    }
}

impl Counted {
    fn steps(self, descending: bool) -> Result<Vec<Step>> {
        let key = Expr::field(FieldRef::unwatched(count()), Span::default());
        Ok(vec![
            Step::ordered(Grouping::new(vec![self.key], vec![self.count])?),
            Step::ordered(Sort::by(SortKey { key, descending })),
        ])
    }
}
