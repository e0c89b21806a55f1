//! Expressions, from the loosest binding to the tightest.

use weir_value::Value;

use crate::ast::{Expr, ExprKind, Name, Operator};
use crate::literal::literal;
use crate::scanner::{Scanner, continues_name, starts_name};
use crate::{Diagnostic, Result};

/// Each spelling, its meaning and whether it is negated. Longer spellings come first.
const COMPARISONS: [(&str, Operator, bool); 9] = [
    ("==", Operator::Equal, false),
    ("!=", Operator::Equal, true),
    ("=~", Operator::Matches, false),
    ("!~", Operator::Matches, true),
    ("<=", Operator::LessOrEqual, false),
    (">=", Operator::GreaterOrEqual, false),
    ("<", Operator::Less, false),
    (">", Operator::Greater, false),
    ("in", Operator::In, false),
];

const LEVELS: [&[(&str, Operator)]; 3] = [
    &[("??", Operator::Otherwise)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

impl Scanner<'_> {
    pub(crate) fn expression(&mut self) -> Result<Expr> {
        self.nested(|this| {
            let start = this.start();
            if let Some(params) = this.lambda_params() {
                let body = this.expression()?;
                return Ok(this.node(start, ExprKind::Lambda(params, body.into())));
            }
            let then = this.disjunction()?;
            if !this.eat("if") {
                return Ok(then);
            }
            let condition = this.disjunction()?.into();
            this.expect("else")?;
            let otherwise = this.expression()?.into();
            Ok(this.node(start, ExprKind::Conditional { then: then.into(), condition, otherwise }))
        })
    }

    fn node(&self, start: usize, kind: ExprKind) -> Expr {
        Expr { kind, span: self.since(start) }
    }

    fn lambda_params(&mut self) -> Option<Vec<Name>> {
        let mut trial = self.clone();
        let params = match trial.eat("(") {
            true => trial.list(")", |trial| trial.name("")).ok()?,
            false => vec![trial.name("").ok()?],
        };
        trial.eat("=>").then(|| {
            *self = trial;
            params
        })
    }

    fn disjunction(&mut self) -> Result<Expr> {
        self.joined(["or", "||"], ExprKind::Any, |this| {
            this.joined(["and", "&&"], ExprKind::All, Self::negation)
        })
    }

    fn joined(
        &mut self,
        spellings: [&str; 2],
        join: fn(Vec<Expr>) -> ExprKind,
        operand: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let start = self.start();
        let mut operands = vec![operand(self)?];
        while spellings.iter().any(|spelling| self.eat(spelling)) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { self.node(start, join(operands)) })
    }

    fn negation(&mut self) -> Result<Expr> {
        let start = self.start();
        if self.eat("not") || self.eat("!") {
            let operand = self.nested(Self::negation)?;
            return Ok(self.node(start, ExprKind::Not(operand.into())));
        }
        let left = self.binary(0)?;
        let Some((operator, negated)) = self.comparison()? else { return Ok(left) };
        let right = self.binary(0)?;
        let compared = self.node(start, ExprKind::Binary(operator, left.into(), right.into()));
        if self.comparison()?.is_some() {
            return Err(Diagnostic::error("comparisons cannot be chained")
                .at(self.since(start))
                .help("join them with `and`, as in `1 < x and x < 9`"));
        }
        Ok(if negated { self.node(start, ExprKind::Not(compared.into())) } else { compared })
    }

    fn comparison(&mut self) -> Result<Option<(Operator, bool)>> {
        if self.eat("not") {
            self.expect("in")?;
            return Ok(Some((Operator::In, true)));
        }
        let found = COMPARISONS.iter().find(|(spelling, ..)| self.eat(spelling));
        Ok(found.map(|&(_, operator, negated)| (operator, negated)))
    }

    fn binary(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let (start, outer) = (self.start(), self.depth);
        let mut left = self.binary(level + 1)?;
        while !self.at_long_option()
            && let Some(&(_, operator)) = operators.iter().find(|(spelling, _)| self.eat(spelling))
        {
            self.deepen()?;
            let right = self.binary(level + 1)?;
            left = self.node(start, ExprKind::Binary(operator, left.into(), right.into()));
        }
        self.depth = outer;
        Ok(left)
    }

    pub(crate) fn at_long_option(&self) -> bool {
        self.ahead().strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
    }

    fn signed(&mut self) -> Result<Expr> {
        let (start, outer) = (self.start(), self.depth);
        if !self.at_long_option() && self.eat("-") {
            let operand = self.nested(Self::signed)?;
            return Ok(self.node(start, ExprKind::Negate(operand.into())));
        }
        let kind = self.primary()?;
        let mut expr = self.node(start, kind);
        loop {
            let kind = if self.eat_adjacent("[") {
                let index = self.expression()?;
                self.expect("]")?;
                ExprKind::Index(expr.into(), index.into())
            } else if !self.ahead().starts_with("...") && self.eat(".") {
                let name = self.field_name()?;
                match self.eat_adjacent("(") {
                    true => self.call(name, Some(expr))?,
                    false => ExprKind::Member(expr.into(), name.text),
                }
            } else {
                self.depth = outer;
                return Ok(expr);
            };
            self.deepen()?;
            expr = self.node(start, kind);
        }
    }

    fn field_name(&mut self) -> Result<Name> {
        let start = self.start();
        if self.rest().starts_with('`') {
            return Ok(Name { text: self.string(false)?, span: self.since(start) });
        }
        self.name("a field name").map_err(|error| error.help("put an unusual name in backticks"))
    }

    fn call(&mut self, name: Name, receiver: Option<Expr>) -> Result<ExprKind> {
        let args = self.list(")", Self::expression)?;
        Ok(ExprKind::Call(name, receiver.into_iter().chain(args).collect()))
    }

    fn primary(&mut self) -> Result<ExprKind> {
        if let Some(address) = self.address()? {
            return Ok(address);
        }
        match self.rest().as_bytes() {
            [b'"' | b'\'', ..] => Ok(literal(Value::Text(&self.string(true)?))),
            [prefix @ (b'r' | b'f'), b'"' | b'\'', ..] => {
                self.at += 1;
                if *prefix == b'f' {
                    self.format_string()
                } else {
                    Ok(literal(Value::Text(&self.string(false)?)))
                }
            }
            [b'`', ..] => Ok(ExprKind::Name(self.string(false)?)),
            [b'/', ..] => self.regex(),
            [b'0'..=b'9', ..] => self.numeric(),
            _ if self.eat("$") => Ok(ExprKind::Variable(self.name("a name after `$`")?.text)),
            _ if self.eat("#") => Ok(ExprKind::Meta(self.take_while(continues_name).to_owned())),
            _ if self.eat("(") => {
                let inner = self.expression()?;
                self.expect(")").map(|()| inner.kind)
            }
            _ if self.eat("[") => {
                Ok(ExprKind::List(self.list("]", |this| Ok((this.eat("..."), this.expression()?)))?))
            }
            _ if self.eat("{") => Ok(ExprKind::Record(self.list("}", Self::member)?)),
            _ if self.rest().starts_with(starts_name) => {
                let name = self.name("")?;
                Ok(match name.text.as_str() {
                    "null" => literal(Value::Null),
                    "true" | "false" => literal(Value::Bool(name.text == "true")),
                    "this" => ExprKind::This,
                    _ if self.eat_adjacent("(") => self.call(name, None)?,
                    _ => ExprKind::Name(name.text),
                })
            }
            _ => Err(self.expected("a value").help("write a field, a literal or a function call here")),
        }
    }

    fn member(&mut self) -> Result<(Option<String>, Expr)> {
        if self.eat("...") {
            return Ok((None, self.expression()?));
        }
        self.start();
        let name =
            if self.rest().starts_with(['"', '\'']) { self.string(true)? } else { self.field_name()?.text };
        self.expect(":")?;
        Ok((Some(name), self.expression()?))
    }
}
