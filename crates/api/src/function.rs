//! Functions: their definitions, and how a call's arguments are compiled. See [`macro@crate::function`].

use crate::ast::{self, ExprKind};
use crate::expr::Compiler;
use crate::{Diagnostic, Env, Literal, Prepare, Result, Scope, Term, Value};

pub struct FunctionDef {
    pub name: &'static str,
    pub doc: &'static str,
    pub params: fn() -> Vec<FunctionParam>,
    pub build: fn(&mut Given) -> Result<Callable>,
    /// Expressions and their results as JSON. Each one runs as a test.
    pub examples: &'static [(&'static str, &'static str)],
    /// The same arguments may give another result, so it is not computed in advance.
    pub volatile: bool,
    pub yields_secret: bool,
    /// Its result gives nothing away about a secret argument.
    pub hides_secrets: bool,
}

#[derive(Clone, Copy)]
pub struct FunctionParam {
    pub name: &'static str,
    pub kind: &'static str,
    pub optional: bool,
}

impl FunctionDef {
    pub const fn new(
        name: &'static str,
        doc: &'static str,
        params: fn() -> Vec<FunctionParam>,
        build: fn(&mut Given) -> Result<Callable>,
    ) -> Self {
        Self {
            name,
            doc,
            params,
            build,
            examples: &[],
            volatile: false,
            yields_secret: false,
            hides_secrets: false,
        }
    }

    pub fn signature(&self) -> String {
        let spell = |param: FunctionParam| {
            format!("{}{}: {}", param.name, if param.optional { "?" } else { "" }, param.kind)
        };
        format!("{}({})", self.name, (self.params)().into_iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}

/// Why something has no value. Either way the result is null.
#[derive(Debug)]
pub enum Stop {
    /// An operand was null.
    Null,
    /// It also earns a counted warning with this text.
    Unusable(Box<str>),
}

impl Stop {
    #[cold]
    pub fn unusable(reason: impl Into<Box<str>>) -> Self {
        Self::Unusable(reason.into())
    }

    /// `value` is not what was `expected`, such as "an address".
    #[inline]
    pub fn not(expected: &str, value: Value) -> Self {
        if value.is_null() {
            Self::Null
        } else {
            Self::unusable(format!("{} is not {expected}", value.excerpt()))
        }
    }

    pub(crate) fn between(left: Value, verb: &str, right: Value) -> Self {
        if left.is_null() || right.is_null() {
            return Self::Null;
        }
        let (left_type, right_type) = (left.type_name(), right.type_name());
        Self::unusable(format!(
            "the {left_type} {} {verb} the {right_type} {}",
            left.excerpt(),
            right.excerpt()
        ))
    }
}

/// A function with its arguments.
pub struct Callable(Box<dyn Call>);

trait Call: Send + Sync {
    fn call<'a>(&'a self, env: &Env<'a>) -> Result<Value<'a>, Stop>;
}

type Body<P> = for<'a> fn(&'a P, &Env<'a>) -> Result<Value<'a>, Stop>;

impl<P: Send + Sync> Call for (P, Body<P>) {
    fn call<'a>(&'a self, env: &Env<'a>) -> Result<Value<'a>, Stop> {
        (self.1)(&self.0, env)
    }
}

pub fn callable<P: Send + Sync + 'static>(plans: P, body: Body<P>) -> Callable {
    Callable(Box::new((plans, body)))
}

impl Callable {
    #[inline]
    pub(crate) fn call<'a>(&'a self, env: &Env<'a>) -> Result<Value<'a>, Stop> {
        self.0.call(env)
    }
}

/// The arguments of a call that have not been compiled yet.
pub struct Given<'g> {
    compiler: &'g mut Compiler,
    scope: &'g Scope<'g>,
    rest: &'g [ast::Expr],
    ran_out: bool,
}

impl<'g> Given<'g> {
    pub(crate) fn new(compiler: &'g mut Compiler, scope: &'g Scope<'g>, args: &'g [ast::Expr]) -> Self {
        Self { compiler, scope, rest: args, ran_out: false }
    }

    /// Runs `build`, and sees that it used exactly the arguments given.
    pub(crate) fn build<T>(
        mut self,
        build: impl FnOnce(&mut Self) -> Result<T>,
        usage: impl Fn() -> String,
    ) -> Result<T> {
        let with_usage = |error: Diagnostic| error.help(format!("call it as `{}`", usage()));
        match (build(&mut self), self.rest) {
            (Ok(_), [extra, ..]) => {
                Err(with_usage(Diagnostic::error("this argument is one too many").at(extra.span)))
            }
            (Err(error), _) if self.ran_out => Err(with_usage(error)),
            (built, _) => built,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    fn next(&mut self) -> Result<&'g ast::Expr> {
        self.ran_out = self.rest.is_empty();
        self.rest.split_off_first().ok_or_else(|| Diagnostic::error("an argument is missing"))
    }

    pub fn term(&mut self) -> Result<Term> {
        let expr = self.next()?;
        self.compiler.term(expr, self.scope)
    }

    pub(crate) fn at_lambda(&self) -> bool {
        self.rest.first().is_some_and(|next| matches!(self.scope.resolve(next).0.kind, ExprKind::Lambda(..)))
    }

    /// Whether the next argument is written as `/…/`.
    pub fn at_regex(&self) -> bool {
        self.rest.first().is_some_and(|next| matches!(self.scope.resolve(next).0.kind, ExprKind::Regex(_)))
    }

    /// The body of a lambda with `count` parameters.
    pub fn lambda(&mut self, count: usize) -> Result<Term> {
        let written = self.next()?;
        match self.scope.resolve(written) {
            (ast::Expr { kind: ExprKind::Lambda(params, body), .. }, home) if params.len() == count => {
                self.compiler.lambda(params, body, home)
            }
            _ => Err(Diagnostic::error(format!("expected a lambda with {count} parameter(s)"))
                .at(written.span)
                .help(if count == 1 {
                    "write it as `x => x.size > 1`"
                } else {
                    "write it as `(a, b) => a + b`"
                })),
        }
    }

    /// An argument that must be known at the start.
    pub fn prepared<T: Prepare>(&mut self) -> Result<T> {
        let written = self.next()?;
        let prepared = match &self.scope.resolve(written).0.kind {
            ExprKind::Regex(pattern) => T::prepare(Literal::Regex(pattern)),
            _ => match self.compiler.term(written, self.scope)?.as_constant() {
                Some(value) => {
                    if let Value::Text(text) = value {
                        T::announce(text, self.scope);
                    }
                    T::prepare(Literal::Value(value))
                }
                None => Err(format!("this {} must be the same for every event", T::KIND)),
            },
        };
        prepared.map_err(|message| Diagnostic::error(message).at(written.span))
    }
}
