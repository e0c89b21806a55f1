//! `summarize`. Keys and arguments are evaluated on every core, and added up in input order.

mod groups;

use std::sync::LazyLock;

use groups::{Groups, Rows};
use weir_api::ast::{self, Arg, ArgKind};
use weir_api::state::hash;
use weir_api::{
    Aggregation, Assignment, Context, Demand, Diagnostic, Drain, Event, Events, Expr, Facts, Field, Fields,
    Flow, FromArg, Key, Operator, OperatorDef, Options, Path, Record, Result, Scope, Span, Step, Takes, Turn,
    Value, group_key,
};

use crate::builder::Builder;

pub fn definition() -> OperatorDef {
    OperatorDef::new("summarize", |Summarize { results, by }| {
        Ok(vec![Step::ordered(Grouping::new(by.unwrap_or_default(), results.unwrap_or_default())?)])
    })
    .example(
        "summarize n = count(), kb = sum(bytes) / 1000 by host",
        "{\"host\":\"a\",\"bytes\":1500}\n{\"host\":\"b\",\"bytes\":200}\n{\"host\":\"a\",\"bytes\":500}",
        "{\"host\":\"a\",\"n\":2,\"kb\":2}\n{\"host\":\"b\",\"n\":1,\"kb\":0.2}",
    )
}

/// Gives one event for each group: its keys, then its results.
///
/// Groups come in the order in which they were first seen. With no `by` there is exactly one, even for
/// no input. What does not fit in the memory budget goes to a temporary file.
#[derive(Options)]
struct Summarize {
    /// Aggregates, or expressions over them. One with no name is named by its text.
    #[option(positional)]
    results: Option<Vec<Outcome>>,
    /// Fields or `NAME = EXPR`. A missing key is null, which is a group like any other.
    #[option(keyword)]
    by: Option<Vec<Assignment>>,
}

/// One result of a group.
pub struct Outcome {
    target: Option<Path>,
    value: Expr,
    aggregations: Vec<Aggregation>,
    span: Span,
}

impl Outcome {
    pub fn new(target: Option<Path>, value: &ast::Expr, span: Span, scope: &Scope) -> Result<Self> {
        let (value, aggregations) = Expr::compile_summary(value, scope)?;
        Ok(Self { target, value, aggregations, span })
    }
}

impl FromArg for Outcome {
    const TAKES: Takes = Takes::Assignment;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Assignment { target, value } = &arg.kind else { unreachable!("it takes an assignment") };
        Self::new(scope.target(target.as_ref(), value)?, value, arg.span, scope)
    }
}

pub struct Grouping {
    keys: Vec<Expr>,
    aggregations: Vec<Aggregation>,
    /// Each result, and which of the aggregations are its own.
    results: Vec<(Expr, std::ops::Range<usize>)>,
    builder: Builder,
}

impl Grouping {
    pub fn new(keys: Vec<Assignment>, outcomes: Vec<Outcome>) -> Result<Self> {
        if keys.is_empty() && outcomes.is_empty() {
            return Err(Diagnostic::error("`summarize` has nothing to compute")
                .help("try `summarize n = count() by FIELD`"));
        }
        let mut plan = Self {
            keys: Vec::new(),
            aggregations: Vec::new(),
            results: Vec::new(),
            builder: Builder::default(),
        };
        for key in keys {
            plan.builder.add(key.target, key.span)?;
            plan.keys.push(key.value);
        }
        for outcome in outcomes {
            plan.builder.add(outcome.target, outcome.span)?;
            let first = plan.aggregations.len();
            plan.aggregations.extend(outcome.aggregations);
            plan.results.push((outcome.value, first..plan.aggregations.len()));
        }
        Ok(plan)
    }

    /// Builds a group's event from its keys and the results of the aggregations, in one list.
    fn event<'a>(&'a self, values: &[Value<'a>], cx: &'a Context) -> Event<'a> {
        static SLOT: LazyLock<Key> = LazyLock::new(|| Key::new(""));
        let (keys, aggregated) = values.split_at(self.keys.len());
        let slots =
            &*cx.arena.alloc_slice_fill_iter(aggregated.iter().map(|&value| Field { key: &SLOT, value }));
        let result = |index: usize| {
            let (value, own) = &self.results[index - keys.len()];
            value.eval(&cx.env(&Event::new(Record::new(&slots[own.clone()]))))
        };
        Event::new(
            self.builder.build(|index| keys.get(index).copied().unwrap_or_else(|| result(index)), &cx.arena),
        )
    }
}

impl Operator for Grouping {
    type State = Groups;

    fn facts(&self) -> Facts {
        Facts { needs_end: true, absorbs: true, ..Facts::default() }
    }

    fn push<'a>(&'a self, turn: Turn<Groups>, events: &mut Events<'a>, cx: &'a Context) -> Result<Flow> {
        let mut rows = Rows::with_capacity(events.len(), self);
        for event in &*events {
            let env = cx.env(event);
            rows.hashes.push(hash(rows.keys.push_with(|key| {
                for expr in &self.keys {
                    group_key(*rows.key_values.push_mut(expr.eval(&env)), key, &cx.arena);
                }
            })));
        }
        for Aggregation { aggregate, argument } in &self.aggregations {
            rows.arguments.extend(events.iter().map(|event| {
                let env = cx.env(event);
                aggregate
                    .prepare(argument.eval(&env), &cx.arena)
                    .unwrap_or_else(|stop| argument.give_up(stop, &env))
            }));
        }
        events.clear();
        turn.take()?.add(self, &rows, cx).map(|()| Flow::Continue)
    }

    fn finish<'a>(&'a self, groups: &mut Groups, out: &mut Events<'a>, cx: &'a Context) -> Result<Drain> {
        let mut values = Vec::new();
        Drain::batch(out, cx, || {
            values.clear();
            Ok(groups.next(self, &mut values, cx)?.then(|| self.event(&values, cx)))
        })
    }

    fn take_keys(&mut self, keys: &mut Vec<Assignment>) {
        let mut builder = Builder::default();
        let added = keys.iter().try_for_each(|key| builder.add(key.target.clone(), key.span));
        if let Ok(builder) = added.and_then(|()| builder.followed_by(&self.builder)) {
            self.keys.splice(..0, keys.drain(..).map(|key| key.value));
            self.builder = builder;
        }
    }

    fn size(&self, groups: &Groups) -> Option<usize> {
        Some(groups.size(self))
    }

    fn needs(&mut self, _: Demand) -> Demand {
        let exprs = self.keys.iter().chain(self.results.iter().map(|(value, _)| value));
        Demand { ignores_schema: true, ..Demand::every(Fields::NONE) }.reading(exprs.map(|expr| &expr.reads))
    }
}
