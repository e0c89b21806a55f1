//! What a source of columns can learn from a condition, to pass over events that cannot meet it.

use std::cmp::Ordering;

use super::{Node, Term};
use crate::{Context, Event, Field, Path, Record, Value, compare};

/// Every event that meets the condition gets through; others may too.
pub enum Sieve<'t> {
    /// With no members, it lets everything through.
    All(Vec<Sieve<'t>>),
    Any(Vec<Sieve<'t>>),
    Schema(SchemaTest<'t>),
    Field(FieldTest<'t>),
}

pub struct SchemaTest<'t>(&'t Term);

/// A test of one field, which fails where that is missing, null or a record.
pub struct FieldTest<'t> {
    pub path: &'t Path,
    term: &'t Term,
    /// What the field is compared with.
    other: Option<&'t Term>,
}

impl Term {
    pub fn sieve(&self) -> Sieve<'_> {
        match &self.node {
            Node::Shortcut(_, whole) => whole.sieve(),
            Node::All(terms) => Sieve::All(terms.iter().map(Self::sieve).collect()),
            Node::Any(terms) => Sieve::Any(terms.iter().map(Self::sieve).collect()),
            Node::Not(term) if matches!(term.sieve(), Sieve::Schema(_)) => Sieve::Schema(SchemaTest(self)),
            _ => match self.subject() {
                Some((Term { node: Node::Schema, .. }, _)) => Sieve::Schema(SchemaTest(self)),
                Some((Term { node: Node::Field(field), .. }, other)) => {
                    Sieve::Field(FieldTest { path: &field.path, term: self, other })
                }
                _ => Sieve::All(Vec::new()),
            },
        }
    }

    /// The one operand that depends on the event, and the other.
    fn subject(&self) -> Option<(&Self, Option<&Self>)> {
        match &self.node {
            Node::Matches(text, _) => Some((text, None)),
            Node::InSet(item, set) => set.members().iter().all(is_single).then_some((item, None)),
            Node::In(operands) if operands[1].is_steady() => Some((&operands[0], None)),
            Node::Equal(operands) | Node::Order(operands, _) => match &**operands {
                [subject, other] | [other, subject] if other.is_steady() => Some((subject, Some(other))),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether it is a single value that depends on nothing but the clock.
    fn is_steady(&self) -> bool {
        match &self.node {
            Node::Constant(constant) => is_single(&constant.get()),
            Node::Arithmetic(_, operands) => operands.iter().all(Self::is_steady),
            Node::Clock(_) => true,
            _ => false,
        }
    }

    /// An event that earns a warning gets through, so that the warning is given.
    fn may_pass(&self, event: &Event, cx: &Context) -> bool {
        self.test(&cx.env(event)) | (cx.notes.borrow_mut().warnings.drain(..).len() > 0)
    }
}

fn is_single(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::List(_) | Value::Record(_) | Value::Json(_))
}

impl Sieve<'_> {
    pub fn is_open(&self) -> bool {
        match self {
            Self::All(members) => members.iter().all(Self::is_open),
            Self::Any(members) => members.iter().any(Self::is_open),
            Self::Schema(_) | Self::Field(_) => false,
        }
    }
}

impl SchemaTest<'_> {
    pub fn may_pass(&self, schema: &str, cx: &Context) -> bool {
        self.0.may_pass(&Event { schema, ..Event::new(Record::EMPTY) }, cx)
    }
}

impl FieldTest<'_> {
    pub fn may_pass(&self, value: Value, cx: &Context) -> bool {
        self.term.may_pass(&Event::new(Record::new(&[Field { key: self.path.dotted(), value }])), cx)
    }

    /// Whether a number, time or duration from `low` to `high` may pass.
    pub fn may_pass_between(&self, low: Value, high: Value, cx: &Context) -> bool {
        match (&self.term.node, self.other(cx)) {
            (Node::Order(..), _) => self.may_pass(low, cx) || self.may_pass(high, cx),
            (Node::Equal(_), Some(other)) => {
                compare(high, other) != Some(Ordering::Less) && compare(low, other) != Some(Ordering::Greater)
            }
            _ => true,
        }
    }

    /// Whether it takes any value of the field as a time.
    pub fn is_of_times(&self, cx: &Context) -> bool {
        matches!(self.other(cx), Some(Value::Time(_)))
    }

    /// The values that the field must equal, if that is all the test asks.
    pub fn candidates<'a>(&'a self, cx: &'a Context) -> Option<&'a [Value<'a>]> {
        match &self.term.node {
            Node::Equal(_) => Some(cx.arena.alloc([self.other(cx)?])),
            Node::InSet(_, set) if !set.has_subnets() => Some(set.members()),
            _ => None,
        }
    }

    /// Counts towards the warning about a field that no event has, by the names that some events do have.
    pub fn note_names<'a>(&'a self, names: impl IntoIterator<Item = &'a str>, cx: &'a Context) {
        let record = Record::from_pairs(names.into_iter().map(|name| (name, Value::Null)), &cx.arena);
        self.term.may_pass(&Event::new(record), cx);
    }

    fn other<'a>(&'a self, cx: &'a Context) -> Option<Value<'a>> {
        Some(self.other?.open(&cx.env(&Event::new(Record::EMPTY))))
    }
}
