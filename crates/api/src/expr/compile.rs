//! From syntax to terms. Whatever does not depend on the event is computed here, once.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::HashSet;

use regex::Regex;

use super::membership::Set;
use super::shortcut::Shortcut;
use super::{Aggregation, Node, Term};
use crate::ast::{self, ExprKind, Operator, Piece};
use crate::{AggregateDef, Diagnostic, Fields, FunctionDef, Given, Key, Path, Result, Scope, Span, Value};

pub(crate) struct Compiler {
    pub reads: Fields,
    pub uses_event: bool,
    /// The aggregates met so far, while outside all of them in a result of `summarize`.
    pub aggregations: Option<Vec<Aggregation>>,
    /// The parameters of the enclosing lambdas, innermost last.
    locals: Vec<String>,
    /// How many terms so far can differ between evaluations, and how many are secret.
    varying: usize,
    secrets: usize,
}

/// Whether a node's value is secret.
enum Secrecy {
    /// It is if one of its operands is.
    Inherits,
    /// It gives nothing away about its operands.
    Hides,
    Yields,
}

impl Compiler {
    pub fn new(aggregations: Option<Vec<Aggregation>>) -> Self {
        Self {
            reads: Fields::NONE,
            uses_event: false,
            aggregations,
            locals: Vec::new(),
            varying: 0,
            secrets: 0,
        }
    }

    pub fn term(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Term> {
        let (resolved, home) = scope.resolve(expr);
        if !std::ptr::eq(resolved, expr) {
            // An operator's argument cannot see the lambdas that its body wraps around it.
            let locals = std::mem::take(&mut self.locals);
            let term = self.term(resolved, home);
            self.locals = locals;
            return term;
        }
        let (span, varying, secrets) = (expr.span, self.varying, self.secrets);
        let (node, secrecy) =
            scope.deeper(span, || self.node(expr, scope)).map_err(|error| error.at(span))?;
        let sees_secret = self.secrets > secrets;
        match secrecy {
            Secrecy::Inherits => {}
            Secrecy::Hides => self.secrets = secrets,
            Secrecy::Yields => self.secrets += 1,
        }
        let mut term = Term { node, span, secret: self.secrets > secrets, sees_secret };
        if self.varying == varying {
            term.node = Node::Constant(term.evaluate_once()?);
        }
        if let Some(shortcut) = shortcut(&term.node) {
            term =
                Term { secret: term.secret, sees_secret, node: Node::Shortcut(shortcut, term.into()), span };
        }
        if let (true, Some(Value::Text(secret))) = (term.secret, term.as_constant()) {
            scope.shared.secrets.add(secret);
        }
        Ok(term)
    }

    pub fn lambda(&mut self, params: &[ast::Name], body: &ast::Expr, scope: &Scope) -> Result<Term> {
        let outer = self.locals.len();
        self.locals.extend(params.iter().map(|param| param.text.clone()));
        let body = self.term(body, scope);
        self.locals.truncate(outer);
        body
    }

    fn boxed<const N: usize>(&mut self, exprs: [&ast::Expr; N], scope: &Scope) -> Result<Box<[Term; N]>> {
        let terms = self.terms(exprs, scope)?.into_boxed_slice();
        Ok(terms.try_into().unwrap_or_else(|_| unreachable!("there is a term for each expression")))
    }

    fn terms<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.term(expr, scope)).collect()
    }

    fn node(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<(Node, Secrecy)> {
        if let Some(segments) = scope.segments(expr) {
            return Ok((self.field(&segments, expr, scope)?, Secrecy::Inherits));
        }
        let node = match &expr.kind {
            ExprKind::Literal(constant) => Node::Constant(constant.clone()),
            ExprKind::Variable(name) => {
                let (value, secret) = scope.constant(name)?;
                self.secrets += usize::from(secret);
                Node::Constant(value)
            }
            ExprKind::Meta(name) if name == "schema" => {
                scope.shared.reads_schema.set(true);
                self.of_event(Node::Schema)?
            }
            ExprKind::Meta(name) => {
                return Err(
                    Diagnostic::error(format!("events have no `#{name}`")).help("did you mean `#schema`?")
                );
            }
            ExprKind::Regex(_) => {
                return Err(Diagnostic::error("a regular expression is not a value")
                    .help("match it with `=~`, or give it to a function that takes one; text needs quotes"));
            }
            ExprKind::Lambda(..) => {
                return Err(
                    Diagnostic::error("a lambda is not a value").help("give it to a function such as `map`")
                );
            }
            ExprKind::This | ExprKind::Name(_) => unreachable!("these are fields"),
            ExprKind::Member(parent, name) => {
                Node::Member(self.term(parent, scope)?.into(), Path::new(&[name]))
            }
            ExprKind::Index(parent, index) => Node::Index(self.boxed([parent, index], scope)?),
            ExprKind::Not(operand) => Node::Not(self.term(operand, scope)?.into()),
            ExprKind::Negate(operand) => {
                let minus_one = Term::constant(Value::Int(-1), expr.span);
                Node::Arithmetic(Operator::Multiply, [self.term(operand, scope)?, minus_one].into())
            }
            ExprKind::All(operands) => Node::All(self.terms(operands, scope)?),
            ExprKind::Any(operands) => Node::Any(self.terms(operands, scope)?),
            ExprKind::Binary(operator, left, right) => {
                let secrecy = if *operator == Operator::Equal { Secrecy::Hides } else { Secrecy::Inherits };
                return Ok((self.binary(*operator, left, right, scope)?, secrecy));
            }
            ExprKind::Conditional { then, condition, otherwise } => {
                Node::Conditional(self.boxed([condition, then, otherwise], scope)?)
            }
            ExprKind::Call(name, args) => return self.call(name, args, expr.span, scope),
            ExprKind::Format(pieces) => {
                let piece = |piece: &Piece| match piece {
                    Piece::Text(text) => Ok(Term::constant(Value::Text(text), expr.span)),
                    Piece::Expr(expr) => self.term(expr, scope),
                };
                Node::Format(pieces.iter().map(piece).collect::<Result<_>>()?)
            }
            ExprKind::Record(members) => {
                let compiled = members
                    .iter()
                    .map(|(name, value)| Ok((name.as_deref().map(Key::new), self.term(value, scope)?)));
                let names: HashSet<_> = members.iter().filter_map(|(name, _)| name.as_deref()).collect();
                Node::Record(compiled.collect::<Result<_>>()?, names.len() < members.len())
            }
            ExprKind::List(items) => {
                let compiled = items.iter().map(|(spread, item)| Ok((*spread, self.term(item, scope)?)));
                Node::List(compiled.collect::<Result<_>>()?)
            }
        };
        Ok((node, Secrecy::Inherits))
    }

    fn field(&mut self, segments: &[String], expr: &ast::Expr, scope: &Scope) -> Result<Node> {
        let mut root = expr;
        while let ExprKind::Member(parent, _) | ExprKind::Index(parent, _) = &root.kind {
            root = parent;
        }
        if let ExprKind::Name(name) = &root.kind
            && let Some(depth) = self.locals.iter().rev().position(|local| local == name)
        {
            self.varying += 1;
            let local = Term { node: Node::Local(depth), span: root.span, secret: false, sees_secret: false };
            return Ok(if segments.len() == 1 {
                local.node
            } else {
                Node::Member(local.into(), Path::new(&segments[1..]))
            });
        }
        if segments.is_empty() {
            self.reads = Fields::All;
            return self.of_event(Node::This);
        }
        let path = Path::new(segments);
        self.reads.add(&path);
        self.of_event(Node::Field(scope.watch(path, expr.span)))
    }

    fn of_event(&mut self, node: Node) -> Result<Node> {
        if self.aggregations.is_some() {
            return Err(Diagnostic::error("a group has many values of this").help(
                "put it inside an aggregate such as `sum(…)` or `first(…)`, or group by it with `by`",
            ));
        }
        self.varying += 1;
        self.uses_event = true;
        Ok(node)
    }

    fn binary(
        &mut self,
        operator: Operator,
        left: &ast::Expr,
        right: &ast::Expr,
        scope: &Scope,
    ) -> Result<Node> {
        if operator == Operator::Matches {
            let left = self.term(left, scope)?;
            let pattern = Given::new(self, scope, std::slice::from_ref(right)).prepared::<Regex>()?;
            return Ok(Node::Matches(left.into(), pattern));
        }
        let operands = self.boxed([left, right], scope)?;
        Ok(match operator {
            Operator::Equal => Node::Equal(operands),
            Operator::Less => Node::Order(operands, [Less, Less]),
            Operator::LessOrEqual => Node::Order(operands, [Less, Equal]),
            Operator::Greater => Node::Order(operands, [Greater, Greater]),
            Operator::GreaterOrEqual => Node::Order(operands, [Greater, Equal]),
            Operator::Otherwise => Node::Otherwise(operands),
            Operator::In => match *operands {
                [left, Term { node: Node::Constant(list), .. }] if matches!(list.get(), Value::List(_)) => {
                    Node::InSet(left.into(), Set::new(list))
                }
                operands => Node::In(operands.into()),
            },
            _ => Node::Arithmetic(operator, operands),
        })
    }

    fn call(
        &mut self,
        name: &ast::Name,
        args: &[ast::Expr],
        span: Span,
        scope: &Scope,
    ) -> Result<(Node, Secrecy)> {
        let registry = scope.registry();
        if let Some(aggregate) = registry.aggregates.iter().find(|def| def.name == name.text) {
            return Ok((self.aggregate(aggregate, args, span, scope)?, Secrecy::Inherits));
        }
        let Some(function) = registry.functions.iter().find(|def| def.name == name.text) else {
            let known = registry
                .functions
                .iter()
                .map(|def| def.name)
                .chain(registry.aggregates.iter().map(|def| def.name));
            return Err(Diagnostic::error(format!("there is no function named `{}`", name.text))
                .at(name.span)
                .help("`weir help functions` lists them")
                .suggest(&name.text, known));
        };
        let callable = Given::new(self, scope, args).build(function.build, || function.signature())?;
        if let ("secret" | "env", [asked]) = (function.name, args)
            && let Some(Value::Text(asked)) = self.term(asked, scope)?.as_constant()
        {
            scope.shared.asked.borrow_mut().note(function.name, asked);
        }
        self.varying += usize::from(function.volatile);
        let secrecy = match function {
            FunctionDef { yields_secret: true, .. } => Secrecy::Yields,
            FunctionDef { hides_secrets: true, .. } => Secrecy::Hides,
            _ => Secrecy::Inherits,
        };
        Ok((if function.name == "now" { Node::Clock(callable) } else { Node::Call(callable) }, secrecy))
    }

    /// In a result of `summarize` an aggregate works on the group; anywhere else, on a list.
    fn aggregate(
        &mut self,
        def: &AggregateDef,
        args: &[ast::Expr],
        span: Span,
        scope: &Scope,
    ) -> Result<Node> {
        let Some(mut aggregations) = self.aggregations.take() else {
            return Given::new(self, scope, args)
                .build(|given| def.over_list(given), || def.list_usage())
                .map(Node::Call);
        };
        let locals = std::mem::take(&mut self.locals);
        aggregations.push(
            Given::new(self, scope, args).build(|given| def.over_group(given, span), || def.signature())?,
        );
        self.varying += 1;
        self.locals = locals;
        Ok(Node::Slot(self.aggregations.insert(aggregations).len() - 1))
    }
}

fn shortcut(node: &Node) -> Option<Shortcut> {
    let (operands, wanted) = match node {
        Node::Equal(operands) => (operands, [Equal, Equal]),
        Node::Order(operands, wanted) => (operands, *wanted),
        _ => return None,
    };
    let Node::Field(field) = &operands[0].node else { return None };
    Shortcut::new(field, operands[1].as_constant()?, wanted)
}
