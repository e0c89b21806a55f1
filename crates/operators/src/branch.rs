//! The operators that decide where events go.

use weir_api::{Block, Expr, OperatorDef, Options, Step};

/// Sends each event down one of two branches.
///
/// Events that come out of a branch rejoin in their order; a branch that ends in a sink keeps its own.
/// With no `else`, the other events pass on unchanged.
#[derive(Options)]
struct If {
    /// Chooses the first branch.
    #[option(positional)]
    condition: Expr,
    /// The first branch.
    #[option(positional)]
    then: Block,
    /// The other branch, or another `if`.
    #[option(keyword)]
    #[option(name = "else")]
    otherwise: Option<Block>,
}

pub fn conditional() -> OperatorDef {
    OperatorDef::new("if", |If { condition, then, otherwise }| {
        Ok(vec![Step::Branch { condition: condition.into(), then, otherwise: otherwise.unwrap_or_default() }])
    })
    .example(
        r#"if port < 1024 { set kind = "system" } else { drop port }"#,
        "{\"port\":8080}\n{\"port\":22}",
        "{}\n{\"port\":22,\"kind\":\"system\"}",
    )
}

/// Sends a copy of every event down a side pipeline, and passes the event on.
#[derive(Options)]
struct Fork {
    /// The side pipeline. It must end in a sink.
    #[option(positional)]
    pipeline: Block,
}

pub fn fork() -> OperatorDef {
    OperatorDef::new("fork", |Fork { pipeline }| Ok(vec![Step::Fork(pipeline)])).example(
        "fork { where n > 1 | to stdout write lines } | discard",
        "{\"n\":1}\n{\"n\":2}",
        "2",
    )
}

/// Drops all events. It is a sink.
#[derive(Options)]
struct Discard {}

pub fn discard() -> OperatorDef {
    OperatorDef::new("discard", |Discard {}| Ok(vec![Step::Discard])).example(
        r#"if level == "debug" { discard }"#,
        "{\"level\":\"debug\"}\n{\"level\":\"error\"}",
        r#"{"level":"error"}"#,
    )
}
