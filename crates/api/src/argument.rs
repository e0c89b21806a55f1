//! The Rust types that a function may take and return. They supply its arity, type checks and null handling.

use std::net::IpAddr;

use regex::Regex;

use crate::{
    Arena, ArenaString, ArenaVec, Duration, Env, FunctionParam, Given, IpNet, Number, Record, Result, Stop,
    Term, Time, Value,
};

/// A parameter of a function. Unless it is a [`Value`], a null argument makes the result null.
pub trait Argument<'a>: Sized {
    /// What is compiled in advance.
    type Plan: Send + Sync + 'static;

    /// `None` for what the user does not write.
    fn describe(name: &'static str) -> Option<FunctionParam>;
    fn plan(given: &mut Given) -> Result<Self::Plan>;
    fn get(plan: &'a Self::Plan, env: &Env<'a>) -> Result<Self, Stop>;
}

fn required(name: &'static str, kind: &'static str) -> Option<FunctionParam> {
    Some(FunctionParam { name, kind, optional: false })
}

/// Declares the types that an opened value converts to: the name, the phrase for warnings, and how.
macro_rules! converted {
    ($($type:ty, $kind:literal, $phrase:literal, $convert:expr;)*) => {$(
        impl<'a> Argument<'a> for $type {
            type Plan = Term;

            fn describe(name: &'static str) -> Option<FunctionParam> {
                required(name, $kind)
            }

            fn plan(given: &mut Given) -> Result<Term> {
                given.term()
            }

            #[inline]
            fn get(plan: &'a Term, env: &Env<'a>) -> Result<Self, Stop> {
                let value = plan.open(env);
                let convert: fn(Value<'a>, &'a Arena) -> Option<Self> = $convert;
                convert(value, env.arena()).ok_or_else(|| Stop::not($phrase, value))
            }
        }
    )*};
}

converted! {
    Value<'a>, "any", "", |value, _| Some(value);
    &'a str, "string", "a string", Value::to_text;
    &'a [u8], "string or bytes", "a string or bytes", |value, arena| match value {
        Value::Bytes(bytes) => Some(bytes),
        other => other.to_text(arena).map(str::as_bytes),
    };
    bool, "bool", "true or false", |value, _| value.to_bool();
    Number<'a>, "number", "a number", |value, _| value.to_number();
    f64, "number", "a number", |value, _| value.to_number().map(Number::to_f64);
    i64, "integer", "a whole number", |value, _| value.to_number()?.to_int()?.try_into().ok();
    usize, "count", "a whole number from zero up", |value, _| value.to_number()?.to_int()?.try_into().ok();
    Time, "time", "a time", |value, _| value.to_time();
    Duration, "duration", "a duration", |value, _| value.to_duration();
    IpAddr, "ip", "an address", |value, _| value.to_ip();
    IpNet, "subnet", "a subnet", |value, _| value.to_subnet();
    &'a [Value<'a>], "list", "a list", |value, _| if let Value::List(items) = value { Some(items) } else { None };
    Record<'a>, "record", "a record", |value, _| if let Value::Record(record) = value { Some(record) } else { None };
}

/// An argument that may be left out.
impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    type Plan = Option<T::Plan>;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        T::describe(name).map(|param| FunctionParam { optional: true, ..param })
    }

    fn plan(given: &mut Given) -> Result<Self::Plan> {
        (!given.is_empty()).then(|| T::plan(given)).transpose()
    }

    #[inline]
    fn get(plan: &'a Self::Plan, env: &Env<'a>) -> Result<Self, Stop> {
        plan.as_ref().map(|plan| T::get(plan, env)).transpose()
    }
}

/// Where results are allocated. The user does not write it.
impl<'a> Argument<'a> for &'a Arena {
    type Plan = ();

    fn describe(_: &'static str) -> Option<FunctionParam> {
        None
    }

    fn plan(_: &mut Given) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn get((): &'a (), env: &Env<'a>) -> Result<Self, Stop> {
        Ok(env.arena())
    }
}

/// All remaining arguments, opened.
pub struct Rest<'a>(pub &'a [Value<'a>]);

impl<'a> Argument<'a> for Rest<'a> {
    type Plan = Vec<Term>;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, "any, …")
    }

    fn plan(given: &mut Given) -> Result<Vec<Term>> {
        std::iter::from_fn(|| (!given.is_empty()).then(|| given.term())).collect()
    }

    fn get(plan: &'a Vec<Term>, env: &Env<'a>) -> Result<Self, Stop> {
        Ok(Self(env.arena().alloc_slice_fill_iter(plan.iter().map(|term| term.open(env)))))
    }
}

/// A lambda with `N` parameters.
pub struct Lambda<'a, const N: usize = 1> {
    body: &'a Term,
    env: Env<'a>,
}

impl<'a, const N: usize> Lambda<'a, N> {
    /// The result may still be undecoded JSON.
    pub fn call(&self, args: [Value<'a>; N]) -> Value<'a> {
        self.body.eval(&args.into_iter().fold(self.env, Env::with_local))
    }

    pub fn test(&self, args: [Value<'a>; N]) -> bool {
        self.body.test(&args.into_iter().fold(self.env, Env::with_local))
    }
}

impl<'a, const N: usize> Argument<'a> for Lambda<'a, N> {
    type Plan = Term;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, if N == 1 { "x => …" } else { "(a, b) => …" })
    }

    fn plan(given: &mut Given) -> Result<Term> {
        given.lambda(N)
    }

    fn get(body: &'a Term, env: &Env<'a>) -> Result<Self, Stop> {
        Ok(Self { body, env: *env })
    }
}

/// An argument that is known at the start.
#[derive(Clone, Copy)]
pub enum Literal<'a> {
    /// Written as `/…/`.
    Regex(&'a str),
    Value(Value<'a>),
}

/// A type that is built once, from a constant argument. A function takes it as `&T`.
pub trait Prepare: Sized + Send + Sync + 'static {
    const KIND: &'static str;

    /// The error becomes a diagnostic that points at the argument.
    fn prepare(literal: Literal) -> Result<Self, String>;

    /// Tells the plan that the text is a secret, or names a file.
    fn announce(_text: &str, _scope: &crate::Scope) {}
}

impl<'a, T: Prepare> Argument<'a> for &'a T {
    type Plan = T;

    fn describe(name: &'static str) -> Option<FunctionParam> {
        required(name, T::KIND)
    }

    fn plan(given: &mut Given) -> Result<T> {
        given.prepared()
    }

    #[inline]
    fn get(plan: &'a T, _: &Env<'a>) -> Result<Self, Stop> {
        Ok(plan)
    }
}

impl Prepare for Regex {
    const KIND: &'static str = "regex";

    fn prepare(literal: Literal) -> Result<Self, String> {
        match literal {
            Literal::Regex(pattern) | Literal::Value(Value::Text(pattern)) => regex(pattern),
            Literal::Value(other) => Err(format!("{} is not a regular expression", other.excerpt())),
        }
    }
}

pub(crate) fn regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().next_back().unwrap_or_default();
        format!("the regular expression is invalid: {}", cause.trim_start_matches("error: "))
    })
}

/// What a function returns. `None` is null with no warning.
pub trait Returned<'a> {
    fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop>;
}

macro_rules! returned {
    ($($type:ty, $convert:expr;)*) => {$(
        impl<'a> Returned<'a> for $type {
            #[inline]
            fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop> {
                let convert: fn(Self, &'a Arena) -> Value<'a> = $convert;
                Ok(convert(self, arena))
            }
        }
    )*};
}

returned! {
    Value<'a>, |value, _| value;
    &'a str, |text, _| Value::Text(text);
    String, |text, arena| Value::Text(arena.alloc_str(&text));
    ArenaString<'a>, |text, _| Value::Text(text.into_bump_str());
    bool, |value, _| Value::Bool(value);
    i64, |value, _| Value::Int(value);
    usize, |count, _| Value::from(count as u64);
    Time, |time, _| Value::Time(time);
    Duration, |duration, _| Value::Duration(duration);
    IpAddr, |address, _| Value::Ip(address);
    IpNet, |subnet, _| Value::Subnet(subnet);
    &'a [Value<'a>], |items, _| Value::List(items);
    ArenaVec<'a, Value<'a>>, |items, _| Value::List(items.into_bump_slice());
    Record<'a>, |record, _| Value::Record(record);
}

impl<'a> Returned<'a> for Number<'a> {
    fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        self.to_value(arena).ok_or_else(|| Stop::unusable("the result is not a finite number"))
    }
}

impl<'a> Returned<'a> for f64 {
    fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        Number::Float(self).into_value(arena)
    }
}

impl<'a, T: Returned<'a>> Returned<'a> for Option<T> {
    #[inline]
    fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        self.ok_or(Stop::Null)?.into_value(arena)
    }
}

impl<'a, T: Returned<'a>> Returned<'a> for Result<T, Stop> {
    #[inline]
    fn into_value(self, arena: &'a Arena) -> Result<Value<'a>, Stop> {
        self?.into_value(arena)
    }
}
