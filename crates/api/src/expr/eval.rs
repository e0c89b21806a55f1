//! Evaluating terms.

use super::{Env, Node, Term, arithmetic, membership};
use crate::{ArenaString, ArenaVec, Field, Key, Record, Stop, Value, compare, equal};

impl Term {
    /// The value as it stands, to be moved elsewhere. It may still be undecoded JSON.
    #[inline(always)]
    pub fn eval<'a>(&'a self, env: &Env<'a>) -> Value<'a> {
        match &self.node {
            Node::Constant(constant) => constant.get(),
            Node::Field(field) => field.get(env.record, env.arena()).unwrap_or_default(),
            _ => self.compute(env).unwrap_or_else(|stop| self.give_up(stop, env)),
        }
    }

    /// The value, ready to be looked at.
    #[inline(always)]
    pub fn open<'a>(&'a self, env: &Env<'a>) -> Value<'a> {
        self.eval(env).open(env.arena())
    }

    /// The value as a condition. Null is false.
    pub fn test<'a>(&'a self, env: &Env<'a>) -> bool {
        match &self.node {
            Node::Shortcut(shortcut, whole) => {
                shortcut.test(env.record).unwrap_or_else(|| whole.test_values(env))
            }
            Node::Not(operand) => !operand.test(env),
            Node::All(operands) => operands.iter().all(|operand| operand.test(env)),
            Node::Any(operands) => operands.iter().any(|operand| operand.test(env)),
            _ => self.test_values(env),
        }
    }

    #[inline(never)]
    fn test_values<'a>(&'a self, env: &Env<'a>) -> bool {
        let arena = env.arena();
        let verdict = match &self.node {
            Node::Equal(operands) => return equal(operands[0].open(env), operands[1].open(env), arena),
            Node::InSet(item, set) => return set.contains(item.open(env), arena),
            Node::In(operands) => membership::contains(operands[1].open(env), operands[0].open(env), arena),
            Node::Order(operands, wanted) => {
                let (left, right) = (operands[0].open(env), operands[1].open(env));
                let order = compare(left, right).map(|order| wanted.contains(&order));
                order.ok_or_else(|| Stop::between(left, "cannot be ordered against", right))
            }
            Node::Matches(text, pattern) => {
                let value = text.open(env);
                value
                    .to_text(arena)
                    .map(|text| pattern.is_match(text))
                    .ok_or_else(|| Stop::not("a string", value))
            }
            _ => {
                let value = self.open(env);
                value.to_bool().ok_or_else(|| Stop::not("true or false", value))
            }
        };
        verdict.unwrap_or_else(|stop| {
            self.give_up(stop, env);
            false
        })
    }

    /// Counts the reason why this term has no value.
    pub fn give_up<'a>(&self, stop: Stop, env: &Env<'a>) -> Value<'a> {
        if let Stop::Unusable(reason) = stop {
            env.cx.warn(self.span, "unusable", || match self.sees_secret {
                true => "a value cannot be used here, and is not shown because it may be secret".into(),
                false => reason.into(),
            });
        }
        Value::Null
    }

    fn compute<'a>(&'a self, env: &Env<'a>) -> Result<Value<'a>, Stop> {
        let arena = env.arena();
        Ok(match &self.node {
            Node::Constant(_) | Node::Field(_) => self.eval(env),
            Node::This => Value::Record(env.record),
            Node::Schema if env.schema.is_empty() => Value::Null,
            Node::Schema => Value::Text(env.schema),
            Node::Route(number) => Value::Bool(env.route == *number),
            Node::Local(depth) => {
                let mut locals = std::iter::successors(env.locals, |local| local.outer);
                locals.nth(*depth).map(|local| local.value).unwrap_or_default()
            }
            Node::Slot(index) => env.record.field(*index).value,
            Node::Member(parent, path) => match parent.open(env) {
                Value::Record(record) => path.get(record, arena).unwrap_or_default(),
                _ => Value::Null,
            },
            Node::Index(operands) => index(operands[0].open(env), operands[1].open(env), env)?,
            Node::Otherwise(operands) => match operands[0].eval(env) {
                value if value.is_null() => operands[1].eval(env),
                value => value,
            },
            Node::Arithmetic(operator, operands) => {
                arithmetic::apply(*operator, operands[0].open(env), operands[1].open(env), arena)?
            }
            Node::Conditional(terms) => terms[if terms[0].test(env) { 1 } else { 2 }].eval(env),
            Node::Call(callable) | Node::Clock(callable) => callable.call(env)?,
            Node::Format(pieces) => {
                let texts =
                    ArenaVec::from_iter_in(pieces.iter().map(|piece| piece.eval(env).display(arena)), arena);
                let mut joined =
                    ArenaString::with_capacity_in(texts.iter().map(|text| text.len()).sum(), arena);
                texts.iter().for_each(|text| joined.push_str(text));
                Value::Text(joined.into_bump_str())
            }
            Node::Record(members, false) => Value::Record(record(members, env)),
            Node::Record(members, true) => Value::Record(record(members, env).without_repeats(arena)),
            Node::List(items) => Value::List(list(items, env)),
            Node::Not(_)
            | Node::All(_)
            | Node::Any(_)
            | Node::Equal(_)
            | Node::Order(..)
            | Node::Shortcut(..)
            | Node::Matches(..)
            | Node::In(_)
            | Node::InSet(..) => Value::Bool(self.test(env)),
        })
    }
}

/// A negative index counts from the end of a list.
fn index<'a>(parent: Value<'a>, index: Value<'a>, env: &Env<'a>) -> Result<Value<'a>, Stop> {
    let found = match parent {
        Value::List(items) => {
            let whole = index.to_number().and_then(|number| number.to_int());
            let whole = whole.ok_or_else(|| Stop::not("a whole number", index))?;
            let position = usize::try_from(if whole < 0 { whole + items.len() as i128 } else { whole });
            position.ok().and_then(|position| items.get(position).copied())
        }
        Value::Record(record) => {
            record.get_named(index.to_text(env.arena()).ok_or_else(|| Stop::not("a key", index))?)
        }
        other => return Err(Stop::not("a list or a record", other)),
    };
    Ok(found.unwrap_or_default())
}

fn record<'a>(members: &'a [(Option<Key<'static>>, Term)], env: &Env<'a>) -> Record<'a> {
    let mut fields = ArenaVec::with_capacity_in(members.len(), env.arena());
    for (key, term) in members {
        match (key, term.eval(env)) {
            (Some(key), value) => fields.push(Field { key, value }),
            (None, value) => match value.open(env.arena()) {
                Value::Record(spread) => fields.extend(spread.fields()),
                other => _ = term.give_up(Stop::not("a record", other), env),
            },
        }
    }
    Record::new(fields.into_bump_slice())
}

fn list<'a>(items: &'a [(bool, Term)], env: &Env<'a>) -> &'a [Value<'a>] {
    let mut values = ArenaVec::with_capacity_in(items.len(), env.arena());
    for (spread, term) in items {
        match (spread, term.eval(env)) {
            (false, value) => values.push(value),
            (true, value) => match value.open(env.arena()) {
                Value::List(spread) => values.extend_from_slice_copy(spread),
                other => _ = term.give_up(Stop::not("a list", other), env),
            },
        }
    }
    values.into_bump_slice()
}
