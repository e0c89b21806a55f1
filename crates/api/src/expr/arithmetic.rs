//! `+ - * / %`. Integers are exact to 128 bits, and beyond that give no result rather than a wrong one.

use crate::ast::Operator::{self, Add, Divide, Multiply, Remainder, Subtract};
use crate::{Arena, ArenaString, Duration, Number, Stop, Value, time};

pub fn apply<'a>(
    operator: Operator,
    left: Value<'a>,
    right: Value<'a>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    let result = match (operator, left, right) {
        (Add, Value::Text(left), Value::Text(right)) => {
            let mut joined = ArenaString::with_capacity_in(left.len() + right.len(), arena);
            joined.extend([left, right]);
            Some(Value::Text(joined.into_bump_str()))
        }
        (Add, Value::List(left), Value::List(right)) => {
            Some(Value::List(arena.alloc_slice_copy(&[left, right].concat())))
        }
        _ => match (left.to_number(), right.to_number()) {
            (Some(left), Some(right)) => return numbers(operator, left, right, arena),
            _ => temporal(operator, spelled(left), spelled(right), arena),
        },
    };
    let verb = match operator {
        Add => "cannot be added to",
        Subtract => "cannot be reduced by",
        Multiply => "cannot be multiplied by",
        _ => "cannot be divided by",
    };
    result.ok_or_else(|| Stop::between(left, verb, right))
}

#[inline]
fn numbers<'a>(operator: Operator, left: Number, right: Number, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    if matches!(operator, Divide | Remainder) && right.to_f64() == 0.0 {
        return Err(Stop::unusable("division by zero"));
    }
    let result = match (operator, left, right) {
        (_, Number::Huge(_), _) | (_, _, Number::Huge(_)) => None,
        (Add, Number::Int(left), Number::Int(right)) => left.checked_add(right).map(Number::Int),
        (Subtract, Number::Int(left), Number::Int(right)) => left.checked_sub(right).map(Number::Int),
        (Multiply, Number::Int(left), Number::Int(right)) => left.checked_mul(right).map(Number::Int),
        (Remainder, Number::Int(left), Number::Int(right)) => left.checked_rem(right).map(Number::Int),
        (Divide, Number::Int(left), Number::Int(right)) if left.checked_rem(right) == Some(0) => {
            Some(Number::Int(left / right))
        }
        _ => Some(Number::Float(match (operator, left.to_f64(), right.to_f64()) {
            (Add, left, right) => left + right,
            (Subtract, left, right) => left - right,
            (Multiply, left, right) => left * right,
            (Divide, left, right) => left / right,
            (_, left, right) => left % right,
        })),
    };
    result.and_then(|number| number.to_value(arena)).ok_or_else(|| Stop::unusable("the result is too large"))
}

/// The time or duration that text spells, or else the value itself.
fn spelled(value: Value) -> Value {
    let Value::Text(text) = value else { return value };
    let time = || time::parse(text, time::default_zone()).map(Value::Time);
    time::parse_duration(text).map(Value::Duration).or_else(time).unwrap_or(value)
}

fn temporal<'a>(
    operator: Operator,
    left: Value<'a>,
    right: Value<'a>,
    arena: &'a Arena,
) -> Option<Value<'a>> {
    use Value::{Duration as Span, Time};
    let nanos = |duration: Duration| Number::Int(duration.as_nanos());
    let of_nanos = |value: Value| Some(Span(time::from_nanos(value.scaled(1)?)?));
    match (operator, left, right) {
        (Add, Time(time), Span(span)) | (Add, Span(span), Time(time)) => {
            time.checked_add(span).ok().map(Time)
        }
        (Subtract, Time(time), Span(span)) => time.checked_sub(span).ok().map(Time),
        (Subtract, Time(later), Time(earlier)) => Some(Span(later.duration_since(earlier))),
        (Divide, Span(left), Span(right)) => numbers(Divide, nanos(left), nanos(right), arena).ok(),
        (Add | Subtract | Remainder, Span(left), Span(right)) => {
            of_nanos(numbers(operator, nanos(left), nanos(right), arena).ok()?)
        }
        (Multiply, Span(span), factor) | (Multiply, factor, Span(span)) => {
            Some(Span(time::from_nanos(factor.scaled(span.as_nanos())?)?))
        }
        (Divide, Span(span), divisor) => {
            of_nanos(numbers(Divide, nanos(span), divisor.to_number()?, arena).ok()?)
        }
        // A number of seconds stays one, which is right whether it stands for a time or for a duration.
        (Add | Subtract, seconds, Span(span)) | (Add, Span(span), seconds) => {
            let span = numbers(Divide, nanos(span), Number::Int(1_000_000_000), arena).ok()?;
            numbers(operator, seconds.to_number()?, span.to_number()?, arena).ok()
        }
        _ => None,
    }
}
