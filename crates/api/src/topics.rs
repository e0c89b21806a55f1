//! The names of topics, and what a plan does with them.

use std::sync::Arc;

use crate::ast::{Arg, ArgKind};
use crate::{Expr, FromArg, FromWord, Result, Scope, Span, Takes};

/// The topics that a subscriber reads: `a.b` is that one, `a.*` is `a` and all below it, and `*` or `_` is all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern(String);

impl TopicPattern {
    /// How the names of sinks' queues begin. `*` passes over them, and no event can spell this, as its `%` is escaped.
    pub const QUEUES: &str = "%queue.";

    pub fn new(pattern: &str) -> Self {
        Self(pattern.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_wildcard(&self) -> bool {
        matches!(&*self.0, "*" | "_") || self.0.ends_with(".*")
    }

    pub fn matches(&self, topic: &str) -> bool {
        match self.0.strip_suffix(".*") {
            Some(stem) => {
                topic.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
            None if self.is_wildcard() => !topic.starts_with(Self::QUEUES),
            None => self.0 == topic,
        }
    }
}

impl FromWord for TopicPattern {
    const PLACEHOLDER: &'static str = "PATTERN";

    fn from_word(word: &str) -> Result<Self, String> {
        let is_unmatchable = word.is_empty() || word.starts_with('.') || word.contains(['/', '\\']);
        match is_unmatchable || word.starts_with("*.") || word.contains(".*.") {
            true => {
                Err("a pattern, such as `a.b`, `a.*` or `*`, in which only the last part may be a star"
                    .into())
            }
            false => Ok(Self::new(word)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topics {
    pub subscribes: Option<TopicPattern>,
    /// The topics that the pipeline's text names.
    pub publishes: Vec<String>,
    /// Whether events name topics too. A cycle through those is ended by the events' count of hops.
    pub publishes_by_event: bool,
}

impl Topics {
    /// A topic that this pipeline names and the other one reads.
    pub fn feeds(&self, other: &Self) -> Option<&str> {
        let pattern = other.subscribes.as_ref()?;
        self.publishes.iter().map(String::as_str).find(|topic| pattern.matches(topic))
    }
}

/// Events with equal values of these stay together when a topic is divided.
pub type TopicKey = Arc<[KeyPart]>;

pub struct KeyPart {
    pub value: Expr,
    /// As it is written, on one line.
    pub text: String,
}

impl FromArg for KeyPart {
    const TAKES: Takes = Expr::TAKES;

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let span = if let ArgKind::Expr(expr) = &arg.kind { scope.resolve(expr).0.span } else { arg.span };
        Ok(Self { value: Expr::from_arg(arg, scope)?, text: scope.text(span) })
    }
}

/// One `publish`.
#[derive(Clone)]
pub struct Publication {
    /// The fixed text of the topic's name, between which events supply the rest.
    pub stretches: Vec<String>,
    pub key: Option<TopicKey>,
    pub span: Span,
}

impl Publication {
    pub fn name(&self) -> Option<&str> {
        if let [name] = &self.stretches[..] { Some(name) } else { None }
    }

    /// It errs towards yes where events name the topic.
    pub fn may_feed(&self, pattern: &TopicPattern) -> bool {
        let start = self.stretches.first().map_or("", String::as_str);
        let stem = pattern.0.strip_suffix(".*").unwrap_or(&pattern.0);
        match self.name() {
            Some(name) => pattern.matches(name),
            None => stem.starts_with(start) || (pattern.is_wildcard() && pattern.matches(start)),
        }
    }

    /// The key as it is written, or nothing.
    pub fn key_text(&self) -> String {
        self.key.iter().flat_map(|key| key.iter()).map(|part| &*part.text).collect::<Vec<_>>().join(", ")
    }
}
