//! Compiled expressions.

mod arithmetic;
mod compile;
mod eval;
mod field;
mod membership;
mod shortcut;
mod sieve;
mod template;
mod word;

use std::cmp::Ordering;
use std::sync::Arc;

use regex::Regex;

pub(crate) use compile::Compiler;
pub use field::{FieldRef, Watch};
pub use sieve::{FieldTest, SchemaTest, Sieve};
pub use template::Template;
pub use word::Word;

use crate::ast::{self, Operator};
use crate::{
    AnyAggregate, Arena, Callable, Constant, Context, Diagnostic, Event, Fields, Key, Path, Record, Result,
    Scope, Span, Value,
};

/// A whole expression. It gives null, with a counted warning, where a value cannot be used.
pub struct Expr {
    term: Term,
    /// The fields that it looks at.
    pub reads: Fields,
    depends_on_event: bool,
}

/// One aggregate inside a result of `summarize`.
pub struct Aggregation {
    pub aggregate: Arc<dyn AnyAggregate>,
    pub argument: Term,
}

/// An expression or a part of one.
pub struct Term {
    node: Node,
    pub span: Span,
    secret: bool,
    /// It is made from a secret, so messages must not show their values.
    sees_secret: bool,
}

enum Node {
    Constant(Arc<Constant>),
    Field(FieldRef),
    This,
    Schema,
    /// Whether the event is on this route.
    Route(u8),

    /// A lambda's parameter, counted from the innermost.
    Local(usize),
    /// The result of an aggregate, which stands at this index in the event.
    Slot(usize),
    Member(Box<Term>, Path),
    Index(Box<[Term; 2]>),
    Not(Box<Term>),
    All(Vec<Term>),
    Any(Vec<Term>),
    Equal(Box<[Term; 2]>),
    /// True if the operands are ordered in one of two ways.
    Order(Box<[Term; 2]>, [Ordering; 2]),
    /// A comparison that has a quick way to its answer for most events.
    Shortcut(shortcut::Shortcut, Box<Term>),
    Matches(Box<Term>, Regex),
    In(Box<[Term; 2]>),
    InSet(Box<Term>, membership::Set),
    Otherwise(Box<[Term; 2]>),
    Arithmetic(Operator, Box<[Term; 2]>),
    /// The condition, then each result.
    Conditional(Box<[Term; 3]>),
    Call(Callable),
    /// A call of `now`.
    Clock(Callable),
    Format(Vec<Term>),
    /// The members, and whether two of them may have the same key.
    Record(Vec<(Option<Key<'static>>, Term)>, bool),
    List(Vec<(bool, Term)>),
}

/// What an expression can see.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub record: Record<'a>,
    pub schema: &'a str,
    pub(crate) route: u8,
    pub(crate) locals: Option<&'a Local<'a>>,
    pub cx: &'a Context,
}

pub(crate) struct Local<'a> {
    value: Value<'a>,
    outer: Option<&'a Local<'a>>,
}

impl<'a> Env<'a> {
    #[inline]
    pub fn arena(&self) -> &'a Arena {
        &self.cx.arena
    }

    pub(crate) fn with_local(self, value: Value<'a>) -> Self {
        Self { locals: Some(self.arena().alloc(Local { value, outer: self.locals })), ..self }
    }
}

impl Expr {
    /// Compiles an expression whose value may end up in events, so it must not be secret.
    pub fn compile(expr: &ast::Expr, scope: &Scope) -> Result<Self> {
        Self::compile_any(expr, scope).and_then(|expr| expr.term.refuse_secret().map(|()| expr))
    }

    pub(crate) fn compile_any(expr: &ast::Expr, scope: &Scope) -> Result<Self> {
        let mut compiler = Compiler::new(None);
        let term = compiler.term(expr, scope)?;
        Ok(Self { term, depends_on_event: compiler.uses_event, reads: compiler.reads })
    }

    /// Compiles an expression over aggregates. Evaluate it on a record of their results, in the order
    /// of the returned list; [`Expr::reads`] is what their arguments read.
    pub fn compile_summary(expr: &ast::Expr, scope: &Scope) -> Result<(Self, Vec<Aggregation>)> {
        let mut compiler = Compiler::new(Some(Vec::new()));
        let term = compiler.term(expr, scope)?;
        term.refuse_secret()?;
        let aggregations = compiler.aggregations.unwrap_or_default();
        Ok((Self { term, depends_on_event: true, reads: compiler.reads }, aggregations))
    }

    /// Reads a field that no text of the user's names.
    pub fn field(field: FieldRef, span: Span) -> Self {
        let reads = field.reads();
        Self {
            term: Term { node: Node::Field(field), span, secret: false, sees_secret: false },
            reads,
            depends_on_event: true,
        }
    }

    /// Whether an event is on this route.
    pub fn route(number: u8, span: Span) -> Self {
        let term = Term { node: Node::Route(number), span, secret: false, sees_secret: false };
        Self { term, reads: Fields::NONE, depends_on_event: true }
    }

    /// The field that it reads, if that is all it does.
    pub fn as_field(&self) -> Option<&FieldRef> {
        if let Node::Field(field) = &self.term.node { Some(field) } else { None }
    }

    /// Its value before any event has come, and whether that is secret.
    pub(crate) fn at_start(&self, scope: &Scope) -> Result<(Arc<Constant>, bool)> {
        if !self.depends_on_event {
            return Ok((self.term.evaluate_once()?, self.term.secret));
        }
        let text = &scope.shared.text[self.term.span.range()];
        let help = match self.as_field() {
            Some(_) => format!(
                "`{text}` is a field; write `${text}` for a constant or `env(\"{text}\")` for a variable"
            ),
            None => "use only literals, constants and functions of them here".to_owned(),
        };
        Err(Diagnostic::error("this is needed at the start, but depends on an event")
            .at(self.term.span)
            .help(help))
    }
}

impl std::ops::Deref for Expr {
    type Target = Term;

    #[inline]
    fn deref(&self) -> &Term {
        &self.term
    }
}

impl Term {
    pub(crate) fn constant(value: Value, span: Span) -> Self {
        Self { node: Node::Constant(Arc::new(Constant::new(value))), span, secret: false, sees_secret: false }
    }

    pub fn as_constant(&self) -> Option<Value<'_>> {
        if let Node::Constant(constant) = &self.node { Some(constant.get()) } else { None }
    }

    /// Evaluates with no event. What would be a warning in a run is an error here.
    fn evaluate_once(&self) -> Result<Arc<Constant>> {
        if let Node::Constant(constant) = &self.node {
            return Ok(constant.clone());
        }
        let cx = Context::new(usize::MAX);
        let value = Constant::new(self.eval(&cx.env(&Event::new(Record::EMPTY))));
        match cx.notes.take().warnings.into_iter().next() {
            Some(warning) => Err(Diagnostic::error(warning.message).at(warning.span)),
            None => Ok(Arc::new(value)),
        }
    }

    pub(crate) fn refuse_secret(&self) -> Result<()> {
        if !self.secret {
            return Ok(());
        }
        Err(Diagnostic::error("this would put a secret into events")
            .at(self.span)
            .help("a secret can be compared with `==`, hashed, used as a key, or given to a connector"))
    }
}
