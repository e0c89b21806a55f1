//! What an event has to tell a person: one from `alert`, or a check with a `state`.

use std::time::Duration;

use weir_api::{Env, EventTime, Limits, Time, Value};

use crate::usual::{field, member, text};

/// One at a time and at once, so that a recovery never passes its alert.
pub const ONE_BY_ONE: Limits =
    Limits { messages: 1, bytes: 1 << 20, age: Duration::ZERO, largest: usize::MAX };

pub struct Notice<'a> {
    /// `firing` or `resolved` for an alert, and otherwise the event's own.
    state: Option<&'a str>,
    /// The alert's name and key, or else the host and service.
    subject: [Option<&'a str>; 2],
    /// When an alert changed.
    changed: Option<Time>,
    is_alert: bool,
    event: &'a Env<'a>,
}

impl<'a> Notice<'a> {
    pub fn of(event: &'a Env<'a>) -> Self {
        let alert = field(event, "alert").and_then(|alert| alert.to_record(event.arena()));
        let of_alert = |name| member(alert?, name, event);
        let spelled = |name| of_alert(name).map(|value| value.display(event.arena()));
        match spelled("state") {
            state @ Some("firing" | "resolved") => {
                let changed = of_alert("time").and_then(Value::to_time);
                Self { state, subject: ["name", "key"].map(spelled), changed, is_alert: true, event }
            }
            _ => {
                let subject = ["host", "service"].map(|name| text(event, name));
                Self { state: text(event, "state"), subject, changed: None, is_alert: false, event }
            }
        }
    }

    pub fn is_over(&self) -> bool {
        self.state
            .is_some_and(|state| state.eq_ignore_ascii_case(if self.is_alert { "resolved" } else { "ok" }))
    }

    pub fn time(&self, own: &EventTime) -> Option<Time> {
        self.changed.or_else(|| own.of(self.event.record, self.event.arena()))
    }

    /// The same for a problem and its end, and for no other problem.
    pub fn key(&self) -> Option<String> {
        let escape = |part: Option<&str>| part.unwrap_or_default().replace('%', "%25").replace('/', "%2F");
        match self.subject {
            [None, None] => None,
            [name, None] if self.is_alert => Some(escape(name)),
            [name, Some(key)] if self.is_alert => Some(format!("{}/{key}", escape(name))),
            subject => Some(subject.map(escape).join("/")),
        }
    }

    /// Such as `web1/cpu: metric > 0.9 is firing (0.95)`. An event that has none of the usual fields is its JSON.
    pub fn summary(&self) -> String {
        let subject = match self.subject {
            [name, Some(key)] if self.is_alert => format!("{key}: {}", name.unwrap_or("an alert")),
            subject => subject.into_iter().flatten().collect::<Vec<_>>().join(" "),
        };
        let said = ["description", "message"].into_iter().find_map(|name| text(self.event, name));
        if subject.is_empty() {
            return said
                .unwrap_or_else(|| Value::Record(self.event.record).display(self.event.arena()))
                .into();
        }
        let state = self.state.map(|state| format!(" is {state}"));
        let metric = text(self.event, "metric").map(|metric| format!(" ({metric})"));
        [Some(subject), state, metric, said.map(|said| format!(": {said}"))].into_iter().flatten().collect()
    }
}

/// At most `limit` bytes, with a mark where it is cut.
pub fn shortened(text: &str, limit: usize) -> String {
    match text.len() > limit {
        true => format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())]),
        false => text.to_owned(),
    }
}
