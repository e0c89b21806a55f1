//! The names of topics, and what a plan does with them.

use crate::FromWord;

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
