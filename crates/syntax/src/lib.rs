//! The language's text: spans, diagnostics, the syntax tree and its parser.
//!
//! The parser knows `name arguments`, not each operator: a [`Grammar`] tells it what a name takes.

pub mod ast;
mod diagnostic;
mod expression;
mod grammar;
mod literal;
mod pipeline;
mod scanner;
mod word;

pub use diagnostic::{Diagnostic, Excerpt, Span, nearest};
pub use grammar::{Arity, Grammar, Kind, Param, Place, Takes};
pub use pipeline::{parse, parse_declarations, parse_expression};

type Result<T> = std::result::Result<T, Diagnostic>;
