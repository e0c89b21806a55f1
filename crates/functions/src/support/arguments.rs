//! Kinds of argument beyond those of the API.

use weir_api::{Argument, Env, FunctionParam, Given, Number, Result, Stop, Term, Value};

pub fn required(name: &'static str, kind: &'static str) -> Option<FunctionParam> {
    Some(FunctionParam { name, kind, optional: false })
}

/// A value to move elsewhere. It is not opened, so it keeps its spelling.
pub struct Unopened<'a>(pub Value<'a>);

impl<'a> Argument<'a> for Unopened<'a> {
    type Plan = Term;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, "any")
    }

    fn plan(given: &mut Given) -> Result<Term> {
        given.term()
    }

    #[inline]
    fn get(plan: &'a Term, env: &Env<'a>) -> Result<Self, Stop> {
        Ok(Self(plan.eval(env)))
    }
}

/// A whole number of up to 128 bits.
pub struct Integer(pub i128);

impl<'a> Argument<'a> for Integer {
    type Plan = Term;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, "integer")
    }

    fn plan(given: &mut Given) -> Result<Term> {
        given.term()
    }

    #[inline]
    fn get(plan: &'a Term, env: &Env<'a>) -> Result<Self, Stop> {
        let value = plan.open(env);
        let whole = value.to_number().and_then(Number::to_int);
        whole.map(Self).ok_or_else(|| Stop::not("a whole number of up to 128 bits", value))
    }
}

/// An argument that a function may take any number of.
pub trait Repeatable<'a>: Argument<'a> {
    const KINDS: &'static str;
}

impl<'a> Repeatable<'a> for Unopened<'a> {
    const KINDS: &'static str = "any, …";
}

/// All remaining arguments. Each is evaluated only when the iterator reaches it.
pub struct Many<'a, T: Argument<'a>> {
    plans: &'a [T::Plan],
    env: Env<'a>,
}

impl<'a, T: Argument<'a>> Many<'a, T> {
    pub fn is_empty(&self) -> bool {
        self.plans.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<T, Stop>> {
        self.plans.iter().map(|plan| T::get(plan, &self.env))
    }
}

impl<'a> Many<'a, Unopened<'a>> {
    pub fn values(&self) -> impl Iterator<Item = Value<'a>> {
        self.plans.iter().map(|term| term.eval(&self.env))
    }
}

impl<'a, T: Repeatable<'a>> Argument<'a> for Many<'a, T> {
    type Plan = Vec<T::Plan>;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, T::KINDS)
    }

    fn plan(given: &mut Given) -> Result<Self::Plan> {
        std::iter::from_fn(|| (!given.is_empty()).then(|| T::plan(given))).collect()
    }

    fn get(plans: &'a Self::Plan, env: &Env<'a>) -> Result<Self, Stop> {
        Ok(Self { plans, env: *env })
    }
}

/// Declares an enum that a function takes as `&T` and the user writes as one of a few constant strings.
macro_rules! choice {
    ($type:ident { $first:ident = $first_word:literal $(, $variant:ident = $word:literal)* $(,)? }) => {
        #[derive(Clone, Copy, PartialEq)]
        enum $type {
            $first,
            $($variant),*
        }

        impl weir_api::Prepare for $type {
            const KIND: &'static str = concat!('"', $first_word, '"' $(, " | \"", $word, '"')*);

            fn prepare(literal: weir_api::Literal) -> Result<Self, String> {
                match literal {
                    weir_api::Literal::Value(weir_api::Value::Text($first_word)) => Ok(Self::$first),
                    $(weir_api::Literal::Value(weir_api::Value::Text($word)) => Ok(Self::$variant),)*
                    _ => Err(format!("expected one of {}", Self::KIND)),
                }
            }
        }
    };
}

pub(crate) use choice;
