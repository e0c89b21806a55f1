//! What a plan's source asks of the rest of it, and which topics it reads and writes.

use weir_api::{Diagnostic, Facts, Result, Target, Topics};

use super::{Action, Plan, SinkPlan};

impl Plan {
    pub fn topics(&self) -> Topics {
        let mut topics =
            Topics { subscribes: self.segments[0].source.subscribes().cloned(), ..Topics::default() };
        for node in self.nodes() {
            if let Action::Sink(SinkPlan { target: Target::Objects(destination), .. }) = &node.action
                && destination.saver.is_topic()
            {
                let name = destination.name.as_fixed();
                topics.publishes.extend(name.map(str::to_owned));
                topics.publishes_by_event |= name.is_none();
            }
        }
        topics
    }

    /// The topic that a stage publishes to, unless events name it.
    pub fn topic_at(&self, stage: usize) -> Option<&str> {
        match &self.nodes().into_iter().find(|node| node.stage == stage)?.action {
            Action::Sink(SinkPlan { target: Target::Objects(to), .. }) if to.saver.is_topic() => {
                to.name.as_fixed()
            }
            _ => None,
        }
    }

    /// Whether its source goes on where an earlier run stopped.
    pub fn is_following(&self) -> bool {
        let source = &self.segments[0].source;
        source.following().is_some() || source.broker().is_some()
    }

    /// Its words with `location` for the source, and the same with the names that it writes to.
    pub(crate) fn identity(&self, location: &str) -> (String, String) {
        let names = self.nodes().into_iter().filter_map(|node| match &node.action {
            Action::Sink(SinkPlan { target: Target::Objects(destination), .. }) => {
                Some(destination.name.outline())
            }
            _ => None,
        });
        let text = [location]
            .into_iter()
            .chain(self.without_source.split_whitespace())
            .collect::<Vec<_>>()
            .join(" ");
        (text.clone(), names.fold(text, |identity, name| format!("{identity} {name}")))
    }

    /// Whether what a run has not delivered comes again, from a position or from a client.
    pub fn is_sent_again(&self) -> bool {
        self.is_following() || self.segments[0].source.has_waiting_clients()
    }

    fn has_operator(&self, test: impl Fn(Facts) -> bool) -> bool {
        self.nodes()
            .iter()
            .any(|node| matches!(&node.action, Action::Ordered(ordered) if test(ordered.operator.facts())))
    }

    pub(crate) fn has_state(&self) -> bool {
        self.has_operator(|facts| !facts.stateless)
    }

    /// Whether an operator's state is stored whatever the source.
    pub(crate) fn resumes(&self) -> bool {
        self.has_operator(|facts| facts.resumes)
    }

    pub(super) fn check_ends(&self) -> Result<()> {
        let (topics, source) = (self.topics(), self.stages[0].span);
        if let Some(topic) = topics.feeds(&topics).filter(|_| self.segments[0].facts.endless) {
            return Err(Diagnostic::error(format!("the pipeline feeds itself through the topic `{topic}`"))
                .label(source, "reads it")
                .help("publish to a topic that the pattern does not match"));
        }
        if !self.segments[0].source.has_waiting_clients() {
            return Ok(());
        }
        let holder = self.nodes().into_iter().find(|node| match &node.action {
            Action::Ordered(ordered) => ordered.operator.facts().ends_early,
            Action::Sink(sink) => sink.is_whole(),
            _ => false,
        });
        match holder.map(|node| node.stage).or(self.segments.get(1).map(|segment| segment.stage)) {
            None => Ok(()),
            Some(stage) => Err(Diagnostic::error(format!(
                "clients wait until their events are safe, but `{}` holds them until it ends",
                self.stages[stage].name
            ))
            .label(self.stages[stage].span, "would keep them waiting")
            .label(source, "answers the clients")
            .help("end this pipeline in `publish TOPIC`, and begin another with `subscribe TOPIC`")),
        }
    }
}
