use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_api::{
    Args, Assignment, Context, Event, EventTime, Events, Expr, OperatorDef, Options, Param, Path, Result,
    Step, Value,
};

use super::{Arrival, Rule, TimeField, pack_into};
use crate::blocks::by::{Keyed, Limits};
use crate::clock::{Micros, as_value, micros};
use crate::stream::step;

static STATE: LazyLock<Path> = LazyLock::new(|| Path::new(&["state"]));
const EXPIRED: &str = "expired";

pub fn definition() -> OperatorDef {
    OperatorDef::new("expire", Expire::steps).example(
        r#"expire host --ttl 30s | where state == "expired""#,
        "{\"time\":0,\"host\":\"a\"}\n{\"time\":20,\"host\":\"b\"}\n{\"time\":40,\"host\":\"b\"}",
        r#"{"time":"1970-01-01T00:00:30Z","host":"a","state":"expired"}"#,
    )
}

/// Passes events on, and adds one whenever a key has had none for longer than its `ttl`.
///
/// That is the key's last event, with the `state` `expired` and the time at which it expired. An event that comes
/// with that state ends its key's watch. The end of the input expires nothing.
#[derive(Options)]
struct Expire {
    /// Fields or `NAME = EXPR`. By default, those of the `by` around it, or else `host` and `service`.
    #[option(positional)]
    keys: Option<Vec<Assignment>>,
    #[option(flatten)]
    usual: UsualKeys,
    #[option(flatten)]
    watch: Watch,
    #[option(flatten)]
    limits: Limits,
}

#[derive(Options)]
struct Watch {
    /// For an event with no `ttl` of its own, which is a duration or a number of seconds.
    #[option(default = "1min")]
    ttl: Duration,
    #[option(flatten)]
    time: TimeField,
}

struct UsualKeys(Vec<Assignment>);

impl Options for UsualKeys {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn bind(args: &Args) -> Result<Self> {
        let key = |name| {
            let (field, span) = (args.scope.optional_field(name), args.span);
            Assignment {
                target: Some(field.path.clone()),
                value: Expr::field(field, span),
                is_named: false,
                span,
            }
        };
        Ok(Self(["host", "service"].map(key).into()))
    }
}

impl Expire {
    fn steps(self) -> Result<Vec<Step>> {
        let is_implied = self.keys.is_none();
        let mut keyed =
            Keyed::new(self.keys.unwrap_or(self.usual.0), Box::new(self.watch.node()), &self.limits)?;
        keyed.is_implied = is_implied;
        Ok(vec![step(keyed)])
    }
}

/// For how long an event stands, if it says. One that has expired stands for no time.
pub fn life_of<'a>(event: &Event<'a>, cx: &'a Context) -> Option<Micros> {
    let field = |name| event.record.get_named(name).map(|value| value.open(&cx.arena));
    match field("state") {
        Some(Value::Text(EXPIRED)) => Some(0),
        _ => {
            field("ttl")?.to_duration().filter(|ttl| ttl.is_positive()).map(|ttl| micros(ttl.unsigned_abs()))
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Last {
    due: Option<Micros>,
    event: Vec<u8>,
}

impl Rule for Watch {
    type State = Last;

    fn time(&self) -> Option<&EventTime> {
        Some(&self.time.0)
    }

    fn see<'a>(
        &'a self,
        last: &mut Last,
        Arrival { event, now, cx, .. }: Arrival<'a>,
        out: &mut Events<'a>,
    ) -> Result<()> {
        let life = life_of(&event, cx).unwrap_or(micros(self.ttl));
        last.due = (life > 0).then_some(now + life);
        pack_into(&event, &mut last.event);
        out.push(event);
        Ok(())
    }

    fn due(&self, last: &Last) -> Option<Micros> {
        last.due
    }

    fn ring<'a>(&'a self, last: &mut Last, _: Micros, out: &mut Events<'a>, cx: &'a Context) -> Result<()> {
        let Last { due, event } = std::mem::take(last);
        let mut event = Event::unpack(&event, &cx.arena)?;
        if let Some(((field, _), due)) = self.time.0.find(event.record, &cx.arena).zip(due) {
            event.record = field.set(event.record, as_value(due), &cx.arena);
        }
        out.push(Event { record: STATE.set(event.record, Value::Text(EXPIRED), &cx.arena), ..event });
        Ok(())
    }
}
