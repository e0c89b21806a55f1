//! Compiling a program: constants, the user's own operators, and each call's steps.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use crate::ast::{self, ArgKind, Declaration, ExprKind};
use crate::{
    Args, Asked, Block, Constant, Diagnostic, Expr, FieldRef, Grammar, Kind, Options, Param, Path, Registry,
    Result, Secrets, Span, Stage, Use, Value, Watch,
};

const MAX_STAGES: usize = 5000;
const MAX_TERMS: usize = 2_000_000;
const MAX_EXPANSION_DEPTH: usize = 400;

#[derive(Default)]
pub struct Compiled {
    pub block: Block,
    pub references: Vec<(std::sync::Weak<dyn crate::Reference>, Span)>,
    /// Every field that the pipeline reads.
    pub watches: Vec<Arc<Watch>>,
    /// Whether an expression has `#schema` in it.
    pub reads_schema: bool,
    /// For each operator that is used inside one of the user's own, in order: its span, and then those of the
    /// calls that have led to it.
    pub expansions: Vec<Vec<Span>>,
    /// The files and folders that hold code which the pipeline runs.
    pub files: Vec<PathBuf>,
    pub uses: Vec<Use>,
    pub asked: Asked,
}

pub fn compile(text: &str, registry: &Registry, secrets: &Secrets) -> Result<Compiled> {
    secrets.find_in(text, registry);
    compile_program(&weir_syntax::parse(text, registry, None)?, &Shared::new(text, registry, secrets))
}

/// The name and extent of each declaration in a text that holds nothing else.
pub fn declarations(text: &str, registry: &Registry, secrets: &Secrets) -> Result<Vec<(String, Span)>> {
    secrets.find_in(text, registry);
    weir_syntax::parse_declarations(text, registry)
}

/// Reads a setting that is spelled like a part: any declarations, then `name` and its arguments.
pub fn bind<O: Options>(
    name: &'static str,
    text: &str,
    registry: &Registry,
    secrets: &Secrets,
) -> Result<(O, Asked)> {
    let program = weir_syntax::parse(text, &Only(name, O::params), None)?;
    let [call] = &program.pipeline[..] else {
        return Err(Diagnostic::error(format!("expected `{name}` and its arguments")));
    };
    with_declarations(&program, &Shared::new(text, registry, secrets), |scope| {
        Ok((O::bind(&Args { given: &call.args, span: call.span, scope })?, scope.shared.asked.take()))
    })
}

/// A grammar of one operator.
struct Only(&'static str, fn() -> Vec<Param>);

impl Grammar for Only {
    fn params(&self, kind: Kind, name: &str) -> Option<Vec<Param>> {
        self.names(kind).contains(&name).then(self.1)
    }

    fn names(&self, kind: Kind) -> Vec<&'static str> {
        matches!(kind, Kind::Operator).then_some(self.0).into_iter().collect()
    }

    fn connector_for(&self, _: Kind, _: &str) -> Option<&'static str> {
        None
    }
}

fn compile_program<'s>(program: &'s ast::Program, shared: &'s Shared<'s>) -> Result<Compiled> {
    Ok(Compiled {
        block: with_declarations(program, shared, |scope| scope.block(&program.pipeline))?,
        references: shared.references.take(),
        watches: shared.watches.take(),
        reads_schema: shared.reads_schema.get(),
        expansions: shared.expansions.take(),
        files: shared.files.take(),
        uses: shared.uses.take(),
        asked: shared.asked.take(),
    })
}

fn with_declarations<'s, T>(
    program: &'s ast::Program,
    shared: &'s Shared<'s>,
    work: impl FnOnce(&Scope) -> Result<T>,
) -> Result<T> {
    let (mut constants, mut definitions) = (Vec::new(), Vec::new());
    for declaration in &program.declarations {
        match declaration {
            Declaration::Def(definition) => definitions.push(definition),
            Declaration::Let(name, _) if constants.iter().any(|(known, _)| *known == name.text) => {
                let error = Diagnostic::error(format!("`${}` is already declared", name.text));
                return Err(error.at(name.span).help("choose another name"));
            }
            Declaration::Let(name, value) => {
                let scope = Scope { shared, constants: &constants, definitions: &[], call: None };
                let binding = match value.kind {
                    ExprKind::Regex(_) | ExprKind::Lambda(..) => Binding::Syntax(value),
                    _ => Expr::compile_any(value, &scope)?
                        .at_start(&scope)
                        .map(|(v, s)| Binding::Value(v, s))?,
                };
                constants.push((name.text.as_str(), binding));
            }
        }
    }
    work(&Scope { shared, constants: &constants, definitions: &definitions, call: None })
}

pub(crate) enum Binding<'s> {
    /// A value, and whether it is secret.
    Value(Arc<Constant>, bool),
    Syntax(&'s ast::Expr),
}

pub(crate) struct Shared<'s> {
    pub text: &'s str,
    registry: &'s Registry,
    pub secrets: &'s Secrets,
    pub references: crate::reference::Enrolled,
    watches: RefCell<Vec<Arc<Watch>>>,
    pub reads_schema: Cell<bool>,
    expansions: RefCell<Vec<Vec<Span>>>,
    routes: Routes,
    files: RefCell<Vec<PathBuf>>,
    pub uses: RefCell<Vec<Use>>,
    pub asked: RefCell<Asked>,
    stages: Cell<usize>,
    terms: Cell<usize>,
    depth: Cell<usize>,
}

impl<'s> Shared<'s> {
    fn new(text: &'s str, registry: &'s Registry, secrets: &'s Secrets) -> Self {
        let zero = || Cell::new(0);
        Self {
            text,
            registry,
            secrets,
            references: Default::default(),
            watches: RefCell::default(),
            reads_schema: Cell::new(false),
            expansions: RefCell::default(),
            routes: Routes::default(),
            files: RefCell::default(),
            uses: RefCell::default(),
            asked: RefCell::default(),
            stages: zero(),
            terms: zero(),
            depth: zero(),
        }
    }
}

/// Numbers the ways from inside operators' blocks to their sinks.
#[derive(Clone, Default)]
pub struct Routes(std::rc::Rc<Cell<u8>>);

impl Routes {
    /// Neither 0 nor 255.
    pub fn next(&self) -> Result<u8> {
        self.0.update(|count| count.saturating_add(1));
        Some(self.0.get()).filter(|&number| number < u8::MAX).ok_or_else(|| {
            Diagnostic::error(
                "the blocks of `by`, `window` and `try` have more than the limit of 254 ways to sinks",
            )
            .help("end them in `publish TOPIC`, and write the sinks in other pipelines")
        })
    }
}

/// The names that are known at one place in a program.
#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub(crate) shared: &'s Shared<'s>,
    constants: &'s [(&'s str, Binding<'s>)],
    definitions: &'s [&'s ast::Definition],
    /// Inside a user's operator: its definition, its call, and the scope of that call.
    call: Option<(&'s ast::Definition, &'s ast::Call, &'s Scope<'s>)>,
}

impl<'s> Scope<'s> {
    pub fn empty<T>(registry: &Registry, work: impl FnOnce(&Scope) -> T) -> T {
        let secrets = Secrets::default();
        work(&Scope {
            shared: &Shared::new("", registry, &secrets),
            constants: &[],
            definitions: &[],
            call: None,
        })
    }

    pub fn registry(&self) -> &'s Registry {
        self.shared.registry
    }

    /// Makes a node start the pipeline anew when one of these files, or one in these folders, is saved.
    pub fn depend_on(&self, paths: &[PathBuf]) {
        self.shared.files.borrow_mut().extend_from_slice(paths);
    }

    /// Compiles a program that weir ships, as if all of it stood at `span`. It sees none of the user's
    /// names, and the fields that it misses earn no warning.
    pub fn embed(&self, text: &str, span: Span) -> Result<Block> {
        let program = weir_syntax::parse(text, self.registry(), Some(span))?;
        let compiled =
            compile_program(&program, &Shared::new(self.shared.text, self.registry(), self.shared.secrets))?;
        compiled.watches.iter().for_each(|watch| watch.silence());
        self.shared.reads_schema.update(|reads| reads || compiled.reads_schema);
        Ok(compiled.block)
    }

    pub(crate) fn block(&self, calls: &[ast::Call]) -> Result<Block> {
        let mut stages = Vec::new();
        for call in calls {
            self.shared.stages.set(self.shared.stages.get() + 1);
            if self.shared.stages.get() > MAX_STAGES {
                let message = format!("the pipeline has more than the limit of {MAX_STAGES} operators");
                return Err(Diagnostic::error(message).at(call.span).help("split it into several pipelines"));
            }
            let name = &call.name.text;
            if let Some(operator) = self.registry().operator(name) {
                if self.call.is_some() {
                    let callers = std::iter::successors(self.call, |(.., caller)| caller.call);
                    let spans = [call.span].into_iter().chain(callers.map(|(_, call, _)| call.span));
                    self.shared.expansions.borrow_mut().push(spans.collect());
                }
                let steps = operator.part.build(&Args { given: &call.args, span: call.span, scope: self })?;
                stages.extend(steps.into_iter().map(|step| Stage {
                    step,
                    name: name.clone(),
                    span: call.span,
                }));
                continue;
            }
            let definition = self.definitions.iter().find(|definition| definition.name.text == *name);
            let definition = definition.expect("the parser knows no other operators");
            if definition.params.len() != call.args.len() {
                let (takes, got) = (definition.params.len(), call.args.len());
                return Err(Diagnostic::error(format!("`{name}` takes {takes} argument(s), but gets {got}"))
                    .at(call.span)
                    .label(definition.name.span, "defined here"));
            }
            let inside = Scope { call: Some((definition, call, self)), ..*self };
            stages.extend(self.deeper(call.span, || inside.block(&definition.body))?.0);
        }
        Ok(Block(stages))
    }

    /// Bounds how far the user's own operators can blow a short text up.
    pub(crate) fn deeper<T>(&self, span: Span, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        let Shared { terms, depth, .. } = self.shared;
        terms.set(terms.get() + 1);
        if terms.get() > MAX_TERMS || depth.get() > MAX_EXPANSION_DEPTH {
            return Err(Diagnostic::error("the pipeline is too large once its own operators are filled in")
                .at(span)
                .help(format!("the limits are {MAX_TERMS} terms and {MAX_EXPANSION_DEPTH} levels")));
        }
        depth.set(depth.get() + 1);
        let compiled = compile();
        depth.set(depth.get() - 1);
        compiled
    }

    /// Follows `$name` to the text that it stands for, and the scope of that text.
    pub(crate) fn resolve<'e>(&'e self, expr: &'e ast::Expr) -> (&'e ast::Expr, &'e Scope<'e>) {
        let ExprKind::Variable(name) = &expr.kind else { return (expr, self) };
        if let Some((definition, call, caller)) = self.call
            && let Some(index) = definition.params.iter().position(|param| param.text == *name)
            && let ArgKind::Expr(argument) = &call.args[index].1.kind
        {
            return caller.resolve(argument);
        }
        match self.constants.iter().find(|(known, _)| known == name) {
            Some((_, Binding::Syntax(syntax))) => (syntax, self),
            _ => (expr, self),
        }
    }

    /// The value of `$name`, and whether it is secret.
    pub(crate) fn constant(&self, name: &str) -> Result<(Arc<Constant>, bool)> {
        if let Some((_, Binding::Value(value, secret))) =
            self.constants.iter().find(|(known, _)| *known == name)
        {
            return Ok((value.clone(), *secret));
        }
        let params =
            self.call.iter().flat_map(|(definition, ..)| &definition.params).map(|param| &*param.text);
        Err(Diagnostic::error(format!("`${name}` is not declared"))
            .help(format!("write `let ${name} = …;` first, or `env(\"{name}\")` for the environment's"))
            .suggest(name, self.constants.iter().map(|(known, _)| *known).chain(params)))
    }

    /// The names that lead to a field, if that is all the expression is. `this` has none.
    pub(crate) fn segments(&self, expr: &ast::Expr) -> Option<Vec<String>> {
        let (expr, scope) = self.resolve(expr);
        let (parent, name) = match &expr.kind {
            ExprKind::This => return Some(Vec::new()),
            ExprKind::Name(name) => return Some(vec![name.clone()]),
            ExprKind::Member(parent, name) => (parent, name.clone()),
            ExprKind::Index(parent, index) => match &scope.resolve(index).0.kind {
                ExprKind::Literal(constant) => match constant.get() {
                    Value::Text(name) => (parent, name.to_owned()),
                    _ => return None,
                },
                _ => return None,
            },
            _ => return None,
        };
        let mut segments = scope.segments(parent).filter(|segments| segments.len() < Path::MAX_SEGMENTS)?;
        segments.push(name);
        Some(segments)
    }

    pub(crate) fn path(&self, expr: &ast::Expr) -> Result<Path> {
        match self.segments(expr) {
            Some(segments) if !segments.is_empty() => Ok(Path::new(&segments)),
            _ => Err(Diagnostic::error("expected a field")
                .at(expr.span)
                .help("write it as `a` or `a.b`, and put an unusual name in backticks")),
        }
    }

    /// Where an assignment's value goes: `None` for `this`. An unnamed value is named by its own text.
    pub fn target(&self, target: Option<&ast::Expr>, value: &ast::Expr) -> Result<Option<Path>> {
        match (self.segments(target.unwrap_or(value)), target) {
            (Some(segments), _) => Ok((!segments.is_empty()).then(|| Path::new(&segments))),
            (None, Some(target)) => self.path(target).map(Some),
            (None, None) => Ok(Some(Path::new(&[&self.shared.text[value.span.range()]]))),
        }
    }

    pub fn routes(&self) -> Routes {
        self.shared.routes.clone()
    }

    /// What the user has written there, on one line.
    pub fn text(&self, span: Span) -> String {
        self.shared.text[span.range()].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// A field that an operator reads unless the user names another.
    pub fn field(&self, name: &str, span: Span) -> FieldRef {
        self.watch(Path::new(&[name]), span)
    }

    /// The same, where its absence earns no warning.
    pub fn optional_field(&self, name: &str) -> FieldRef {
        let path = Path::new(&[name]);
        let watch = Watch::new(&path, Span::default());
        watch.silence();
        FieldRef::new(path, Arc::new(watch))
    }

    pub(crate) fn watch(&self, path: Path, span: Span) -> FieldRef {
        let mut watches = self.shared.watches.borrow_mut();
        let known = watches.iter().rev().take(1000).find(|watch| watch.name == path.dotted().name()).cloned();
        let watch = known.unwrap_or_else(|| watches.push_mut(Arc::new(Watch::new(&path, span))).clone());
        FieldRef::new(path, watch)
    }
}
