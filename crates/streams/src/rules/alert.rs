use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::ast::{Arg, ArgKind};
use weir_api::{
    Arena, Context, Event, EventTime, Events, Expr, FromArg, OperatorDef, Options, Path, Record, Result,
    Scope, Takes, Value,
};

use super::{Arrival, Rule, TimeField, pack_into};
use crate::clock::{Micros, as_value, micros};

pub const SCHEMA: &str = "weir.alert";
static FIELD: LazyLock<Path> = LazyLock::new(|| Path::new(&["alert"]));
static KEY: LazyLock<Path> = LazyLock::new(|| Path::new(&["alert", "key"]));

pub fn definition() -> OperatorDef {
    OperatorDef::new("alert", Alert::steps).example(
        "by host { alert load > 4 --for 10s } | select load, alert.state, alert.key",
        "{\"time\":0,\"host\":\"a\",\"load\":5}\n{\"time\":10,\"host\":\"a\",\"load\":6}\n\
         {\"time\":20,\"host\":\"a\",\"load\":7}\n{\"time\":30,\"host\":\"a\",\"load\":1}",
        "{\"load\":6,\"alert\":{\"state\":\"firing\",\"key\":\"a\"}}\n{\"load\":1,\"alert\":{\"state\":\"resolved\",\"key\":\"a\"}}",
    )
}

/// Gives one event when a condition has held for a while, and one when it no longer does.
///
/// A condition holds from an event that meets it until one that does not, so an alert also fires during silence.
/// The result is the last event, with the schema `weir.alert` and a record `alert`: its `state`, which is `firing`
/// or `resolved`; its `name`; the `time` of that change; `since` when the condition has held; and as its `key`, those
/// of the `by` around it, with `/` between them.
#[derive(Options)]
struct Alert {
    /// What is wrong.
    #[option(positional)]
    condition: Condition,
    /// How long it must hold. By default, the first event fires.
    #[option(name = "for")]
    length: Option<Duration>,
    /// Fires again this often, for as long as it holds.
    repeat: Option<Duration>,
    /// How long it must have stopped holding before the alert is resolved.
    calm: Option<Duration>,
    /// By default, the text of the condition.
    name: Option<String>,
    #[option(flatten)]
    time: TimeField,
}

struct Condition(Expr, String);

impl FromArg for Condition {
    const TAKES: Takes = Takes::Expression("COND");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        let ArgKind::Expr(expr) = &arg.kind else { unreachable!("it takes an expression") };
        Ok(Self(Expr::compile(expr, scope)?, scope.text(expr.span)))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Watch {
    /// `None` while all is well.
    since: Option<Micros>,
    is_firing: bool,
    /// Whether the last event met the condition.
    holds: bool,
    /// When the next event is to be given, by the events' own times and by the watermark.
    next: Option<(Micros, Micros)>,
    last: Vec<u8>,
}

/// Puts the keys of a `by` before those that the alert has.
pub fn with_key<'a>(record: Record<'a>, values: &[Value<'a>], arena: &'a Arena) -> Record<'a> {
    let Some(inner) = KEY.get(record, arena) else { return record };
    let text = |value: &Value<'a>| match value.open(arena) {
        Value::Null => String::new(),
        value => value.display(arena).replace('%', "%25").replace('/', "%2F"),
    };
    let parts = values.iter().map(text).chain(inner.open(arena).to_text(arena).map(str::to_owned));
    KEY.set(record, Value::Text(arena.alloc_str(&parts.collect::<Vec<_>>().join("/"))), arena)
}

impl Alert {
    /// Fires or resolves, as the last event says.
    fn give<'a>(
        &'a self,
        watch: &mut Watch,
        Arrival { event, time, now, cx }: Arrival<'a>,
        out: &mut Events<'a>,
    ) {
        let members = [
            ("state", Value::Text(if watch.holds { "firing" } else { "resolved" })),
            ("name", Value::Text(self.name.as_ref().unwrap_or(&self.condition.1))),
            ("time", as_value(time)),
            ("since", watch.since.map(as_value).unwrap_or_default()),
            ("key", Value::Null),
        ];
        let record =
            FIELD.set(event.record, Value::Record(Record::from_pairs(members, &cx.arena)), &cx.arena);
        out.push(Event { record, schema: SCHEMA, ..event });
        match watch.holds {
            true => (watch.is_firing, watch.next) = (true, after(self.repeat, time, now)),
            false => *watch = Watch::default(),
        }
    }
}

fn after(length: Option<Duration>, time: Micros, now: Micros) -> Option<(Micros, Micros)> {
    length.map(micros).map(|length| (time + length, now + length))
}

impl Rule for Alert {
    type State = Watch;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn see<'a>(&'a self, watch: &mut Watch, arrival: Arrival<'a>, out: &mut Events<'a>) -> Result<()> {
        let Arrival { event, time, now, cx } = arrival;
        let holds = self.condition.0.test(&cx.env(&event));
        let wait = |length| after(length, time, now).or(Some((time, now)));
        match (std::mem::replace(&mut watch.holds, holds), holds, watch.is_firing) {
            (_, false, false) => *watch = Watch::default(),
            (false, true, false) => (watch.since, watch.next) = (Some(time), wait(self.length)),
            // The first event was from the future.
            (true, true, false) if watch.since > Some(time) => {
                (watch.since, watch.next) = (Some(time), wait(self.length))
            }
            (true, false, true) => watch.next = wait(self.calm),
            (false, true, true) => watch.next = after(self.repeat, time, now),
            _ => {}
        }
        if watch.next.is_some_and(|(next, _)| next <= time) {
            self.give(watch, arrival, out);
        }
        if watch.next.is_some() {
            pack_into(&event, &mut watch.last);
        }
        Ok(())
    }

    fn due(&self, watch: &Watch) -> Option<Micros> {
        watch.next.map(|(_, due)| due)
    }

    fn ring<'a>(
        &'a self,
        watch: &mut Watch,
        now: Micros,
        out: &mut Events<'a>,
        cx: &'a Context,
    ) -> Result<()> {
        let (Some((time, due)), event) = (watch.next, Event::unpack(&watch.last, &cx.arena)?) else {
            return Ok(());
        };
        self.give(watch, Arrival { event, time, now: due, cx }, out);
        // A leap over many periods repeats it once.
        if watch.next.is_some_and(|(_, next)| next < now) {
            watch.next = after(self.repeat, time + (now - due), now);
        }
        Ok(())
    }

    fn holds(&self, watch: &Watch) -> bool {
        watch.is_firing
    }
}
