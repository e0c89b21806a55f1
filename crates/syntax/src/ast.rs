//! The syntax tree.

use std::sync::Arc;

use weir_value::Constant;

use crate::Span;

pub struct Program {
    pub declarations: Vec<Declaration>,
    pub pipeline: Vec<Call>,
}

pub enum Declaration {
    Let(Name, Expr),
    Def(Definition),
}

pub struct Definition {
    pub name: Name,
    pub params: Vec<Name>,
    pub body: Vec<Call>,
}

#[derive(Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// An operator, connector or format with its arguments.
pub struct Call {
    pub name: Name,
    /// Each argument under the name of its parameter. Those of a user's own operator have no name.
    pub args: Vec<(&'static str, Arg)>,
    pub span: Span,
}

pub struct Arg {
    pub kind: ArgKind,
    pub span: Span,
}

pub enum ArgKind {
    Flag,
    Word(Vec<Piece>),
    Expr(Expr),
    Assignment { target: Option<Expr>, value: Expr },
    SortKey { key: Expr, descending: bool },
    Block(Vec<Call>),
    Part(Call),
}

/// A part of a word or of an `f"…"` string.
pub enum Piece {
    Text(String),
    Expr(Expr),
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Literal(Arc<Constant>),
    /// The pattern, with its flags moved inside it.
    Regex(String),
    Format(Vec<Piece>),
    This,
    /// A field, or a lambda's parameter.
    Name(String),
    Variable(String),
    Meta(String),
    Member(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Conditional {
        then: Box<Expr>,
        condition: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Call(Name, Vec<Expr>),
    Lambda(Vec<Name>, Box<Expr>),
    /// A member with no name is spread.
    Record(Vec<(Option<String>, Expr)>),
    /// Each item, and whether it is spread.
    List(Vec<(bool, Expr)>),
}

/// `!=`, `!~` and `not in` are parsed as [`ExprKind::Not`] around their opposites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
    In,
    Otherwise,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}
