//! An operator. The struct declares its arguments, and the doc comments become `weir help`.

use weir_api::{Context, Events, OperatorDef, Options, Transform, Value, compare};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Keep>("keep_if_greater_than").example(
        "keep_if_greater_than 5",
        "{\"metric\":3}\n{\"metric\":8}",
        r#"{"metric":8}"#,
    )
}

/// Keeps the events whose `metric` is above a threshold.
#[derive(Options)]
struct Keep {
    /// An event with just this metric is dropped.
    #[option(positional)]
    threshold: weir_api::Expr,
}

/// A `Transform` runs on every core. An operator with state implements `Operator` instead.
impl Transform for Keep {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        events.retain(|event| {
            let metric =
                event.record.get_named("metric").map_or(Value::Null, |metric| metric.open(&cx.arena));
            compare(metric, self.threshold.open(&cx.env(event))).is_some_and(|order| order.is_gt())
        });
    }
}
