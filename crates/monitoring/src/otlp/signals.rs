//! The events of an export request.

use weir_api::time;

use crate::lines::Lines;
use crate::protobuf::Malformed;
use crate::tables::Kind::*;
use crate::tables::{Item, Kind, Table};

const RESOURCE: Table = &[(1, "attributes", "resource", Attributes)];
const SCOPE: Table = &[(
    1,
    "scope",
    "scope",
    Record(&[
        (1, "name", "name", Text),
        (2, "version", "version", Text),
        (3, "attributes", "attributes", Attributes),
    ]),
)];

const LOG: Table = &[
    (2, "severityNumber", "severity_number", Unsigned),
    (3, "severityText", "severity", Text),
    (12, "eventName", "name", Text),
    (5, "body", "message", Any),
    (9, "traceId", "trace_id", Id),
    (10, "spanId", "span_id", Id),
    (8, "flags", "flags", Unsigned),
    (11, "observedTimeUnixNano", "observed_time", Time),
    (6, "attributes", "attributes", Attributes),
    (7, "droppedAttributesCount", "dropped_attributes", Unsigned),
];

const SPAN: Table = &[
    (5, "name", "name", Text),
    (6, "kind", "kind", Words(&["unspecified", "internal", "server", "client", "producer", "consumer"])),
    (7, "startTimeUnixNano", "start_time", Time),
    (1, "traceId", "trace_id", Id),
    (2, "spanId", "span_id", Id),
    (4, "parentSpanId", "parent_span_id", Id),
    (3, "traceState", "trace_state", Text),
    (16, "flags", "flags", Unsigned),
    (9, "attributes", "attributes", Attributes),
    (11, "events", "events", List(&Record(SPAN_EVENT))),
    (13, "links", "links", List(&Record(LINK))),
    (10, "droppedAttributesCount", "dropped_attributes", Unsigned),
    (12, "droppedEventsCount", "dropped_events", Unsigned),
    (14, "droppedLinksCount", "dropped_links", Unsigned),
];
const SPAN_EVENT: Table = &[
    (1, "timeUnixNano", "time", Time),
    (2, "name", "name", Text),
    (3, "attributes", "attributes", Attributes),
];
const LINK: Table = &[
    (1, "traceId", "trace_id", Id),
    (2, "spanId", "span_id", Id),
    (3, "traceState", "trace_state", Text),
    (4, "attributes", "attributes", Attributes),
];
const STATES: Kind = Words(&["unset", "ok", "error"]);

const METRIC: Table =
    &[(1, "name", "name", Text), (2, "description", "description", Text), (3, "unit", "unit", Text)];
const SERIES: Table = &[
    (2, "aggregationTemporality", "temporality", Words(&["unspecified", "delta", "cumulative"])),
    (3, "isMonotonic", "is_monotonic", Flag),
];
/// A metric has one of these fields. The table is that of its data points.
const TYPES: [(u32, &str, &str, Table); 5] = [
    (5, "gauge", "gauge", NUMBER),
    (7, "sum", "sum", NUMBER),
    (9, "histogram", "histogram", HISTOGRAM),
    (10, "exponentialHistogram", "exponential_histogram", EXPONENTIAL),
    (11, "summary", "summary", SUMMARY),
];
const POINT: Table = &[(2, "startTimeUnixNano", "start_time", Time)];
const NUMBER: Table = &[
    (4, "asDouble", "metric", Float),
    (6, "asInt", "metric", Signed),
    (7, "attributes", "attributes", Attributes),
    (5, "exemplars", "exemplars", EXEMPLARS),
    (8, "flags", "flags", Unsigned),
];
const HISTOGRAM: Table = &[
    (4, "count", "count", Fixed),
    (5, "sum", "sum", Float),
    (11, "min", "min", Float),
    (12, "max", "max", Float),
    (7, "explicitBounds", "bounds", List(&Float)),
    (6, "bucketCounts", "counts", List(&Fixed)),
    (9, "attributes", "attributes", Attributes),
    (8, "exemplars", "exemplars", EXEMPLARS),
    (10, "flags", "flags", Unsigned),
];
const EXPONENTIAL: Table = &[
    (4, "count", "count", Fixed),
    (5, "sum", "sum", Float),
    (12, "min", "min", Float),
    (13, "max", "max", Float),
    (6, "scale", "scale", Zigzag),
    (7, "zeroCount", "zero_count", Fixed),
    (14, "zeroThreshold", "zero_threshold", Float),
    (8, "positive", "positive", BUCKETS),
    (9, "negative", "negative", BUCKETS),
    (1, "attributes", "attributes", Attributes),
    (11, "exemplars", "exemplars", EXEMPLARS),
    (10, "flags", "flags", Unsigned),
];
const BUCKETS: Kind =
    Record(&[(1, "offset", "offset", Zigzag), (2, "bucketCounts", "counts", List(&Unsigned))]);
const SUMMARY: Table = &[
    (4, "count", "count", Fixed),
    (5, "sum", "sum", Float),
    (
        6,
        "quantileValues",
        "quantiles",
        List(&Record(&[(1, "quantile", "quantile", Float), (2, "value", "value", Float)])),
    ),
    (7, "attributes", "attributes", Attributes),
    (8, "flags", "flags", Unsigned),
];
const EXEMPLARS: Kind = List(&Record(&[
    (2, "timeUnixNano", "time", Time),
    (3, "asDouble", "metric", Float),
    (6, "asInt", "metric", Signed),
    (5, "traceId", "trace_id", Id),
    (4, "spanId", "span_id", Id),
    (7, "filteredAttributes", "attributes", Attributes),
]));

#[derive(Clone, Copy)]
pub enum Signal {
    Logs,
    Metrics,
    Traces,
}

/// What all the events of one scope have: members before their own, and after.
struct Origin<'o> {
    before: &'o Lines,
    after: [&'o Lines; 2],
}

impl Origin<'_> {
    /// A time of zero is missing.
    fn event(
        &self,
        time: i128,
        out: &mut Lines,
        own: impl FnOnce(&mut Lines) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        out.raw("{").key("time").time(if time == 0 { time::now().as_nanosecond() } else { time })?;
        out.members(self.before);
        own(out)?;
        self.after.iter().for_each(|members| out.members(members));
        out.end_event()
    }
}

impl Signal {
    pub fn read(self, request: Item, out: &mut Lines) -> Result<(), Malformed> {
        let (signal, [resources, scopes, items], read): (_, _, fn(Item, &Origin, &mut Lines) -> _) =
            match self {
                Self::Logs => ("log", ["resourceLogs", "scopeLogs", "logRecords"], log),
                Self::Metrics => ("metric", ["resourceMetrics", "scopeMetrics", "metrics"], metric),
                Self::Traces => ("span", ["resourceSpans", "scopeSpans", "spans"], span),
            };
        request.each(1, resources, |group| {
            let (mut before, mut of_resource) = (Lines::default(), Lines::default());
            before.key("signal").text(signal.as_bytes());
            if let Some(resource) = group.get(1, "resource")? {
                resource.members(RESOURCE, &mut of_resource)?;
                for (attribute, key) in [("host.name", "host"), ("service.name", "service")] {
                    resource.each(1, "attributes", |pair| {
                        match (pair.get(1, "key")?, pair.get(2, "value")?) {
                            (Some(name), Some(value)) if name.text()? == attribute.as_bytes() => {
                                value.write(Any, before.key(key))
                            }
                            _ => Ok(()),
                        }
                    })?;
                }
            }
            group.each(2, scopes, |scope| {
                let mut of_scope = Lines::default();
                scope.members(SCOPE, &mut of_scope)?;
                let origin = Origin { before: &before, after: [&of_resource, &of_scope] };
                scope.each(2, items, |item| read(item, &origin, out))
            })
        })
    }
}

fn log(record: Item, origin: &Origin, out: &mut Lines) -> Result<(), Malformed> {
    let time = match record.count(1, "timeUnixNano")? {
        0 => record.count(11, "observedTimeUnixNano")?,
        time => time,
    };
    origin.event(time, out, |out| record.members(LOG, out))
}

fn span(span: Item, origin: &Origin, out: &mut Lines) -> Result<(), Malformed> {
    let (start, end) = (span.count(7, "startTimeUnixNano")?, span.count(8, "endTimeUnixNano")?);
    let status = span.get(15, "status")?.unwrap_or(Item::binary(&[]));
    origin.event(end, out, |out| {
        match status.get(3, "code")? {
            Some(code) => code.write(STATES, out.key("state"))?,
            None => out.key("state").text(b"unset"),
        }
        status.members(&[(2, "message", "description", Text)], out)?;
        if start > 0 && end > 0 {
            out.key("metric").raw((end - start).to_string());
        }
        span.members(SPAN, out)
    })
}

fn metric(metric: Item, origin: &Origin, out: &mut Lines) -> Result<(), Malformed> {
    for (number, name, word, table) in TYPES {
        let (Some(series), mut shared) = (metric.get(number, name)?, Lines::default()) else { continue };
        metric.members(METRIC, &mut shared)?;
        shared.key("type").text(word.as_bytes());
        series.members(SERIES, &mut shared)?;
        series.each(1, "dataPoints", |point| {
            origin.event(point.count(3, "timeUnixNano")?, out, |out| {
                out.members(&shared);
                [POINT, table].into_iter().try_for_each(|table| point.members(table, out))
            })
        })?;
    }
    Ok(())
}
