use weir_api::{Context, Demand, Event, Events, FieldRef, OperatorDef, Options, Transform, Value};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Unroll>("unroll").example(
        "unroll ports",
        r#"{"host":"a","ports":[22,443]}"#,
        "{\"host\":\"a\",\"ports\":22}\n{\"host\":\"a\",\"ports\":443}",
    )
}

/// Gives one event for each item of a list, with the item in the list's place.
///
/// No event is lost: an empty list gives one with null, and anything that is not a list passes as it is.
#[derive(Options)]
struct Unroll {
    /// The list.
    #[option(positional)]
    field: FieldRef,
}

impl Transform for Unroll {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in std::mem::replace(events, Vec::with_capacity(events.len())) {
            let with = |item: &Value<'a>| Event {
                record: self.field.path.set(event.record, *item, &cx.arena),
                ..event
            };
            match self.field.get(event.record, &cx.arena).map(|value| value.open(&cx.arena)) {
                Some(Value::List([])) => events.push(with(&Value::Null)),
                Some(Value::List(items)) => events.extend(items.iter().map(with)),
                _ => events.push(event),
            }
        }
    }

    fn needs(&self, downstream: Demand) -> Demand {
        downstream.reading([&self.field.reads()])
    }
}
