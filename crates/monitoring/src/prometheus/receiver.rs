use reqwest::StatusCode;
use weir_api::{Fault, Options, Result, Source};
use weir_wire::socket::HostAndPort;
use weir_wire::webhook::{Dialect, Head, Listening};

use super::{NAME, STALE};
use crate::lines::Lines;
use crate::protobuf::{Malformed, WRONG_TYPE, Wire, fields, pair, repeated};
use crate::tables::Kind::*;
use crate::tables::{Item, Kind, Table};
use crate::unpacking::Unpacking;

const SPANS: Kind = List(&Record(&[(1, "", "offset", Zigzag), (2, "", "length", Unsigned)]));
const HISTOGRAM: Table = &[
    (1, "", "count", Unsigned),
    (2, "", "count", Float),
    (3, "", "sum", Float),
    (4, "", "schema", Zigzag),
    (5, "", "zero_threshold", Float),
    (6, "", "zero_count", Unsigned),
    (7, "", "zero_count", Float),
    (8, "", "negative_spans", SPANS),
    (9, "", "negative_deltas", List(&Zigzag)),
    (10, "", "negative_counts", List(&Float)),
    (11, "", "positive_spans", SPANS),
    (12, "", "positive_deltas", List(&Zigzag)),
    (13, "", "positive_counts", List(&Float)),
    (16, "", "custom_values", List(&Float)),
];

/// Takes samples by Prometheus's remote write, at any path, and answers 204 only once every sink has them safe.
///
/// Each is an event with its `time`, `name` and `metric`, and its other labels as `attributes`. The mark at the end of
/// a series has the `state` `expired` in place of a metric, and a native histogram has a `histogram`. Exemplars and
/// metadata are passed over.
#[derive(Options)]
pub struct FromPrometheus {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional, default = "127.0.0.1:9201")]
    address: HostAndPort,
    #[option(flatten)]
    unpacking: Unpacking,
    #[option(flatten)]
    listening: Listening,
}

impl FromPrometheus {
    pub fn build(self) -> Result<Box<dyn Source>> {
        self.listening.source(self.address, Writes(self.unpacking))
    }
}

struct Writes(Unpacking);

impl Dialect for Writes {
    fn refusal(&self, head: &Head) -> Option<(StatusCode, &'static str)> {
        let message = head.content_type.split_once("proto=").map(|(_, name)| name.trim_matches(['"', ' ']));
        match (message, &*head.content_encoding) {
            (None | Some("prometheus.writerequest"), "" | "snappy" | "zstd") => None,
            _ => Some((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send version 1 of remote write, compressed with snappy",
            )),
        }
    }

    fn translate(&self, head: &Head, body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Fault> {
        let body =
            self.0.unpack(if head.content_encoding == "zstd" { "zstd" } else { "snappy" }, body, limit)?;
        Lines::of_body(|out| read(&body, out))
    }

    fn success(&self) -> StatusCode {
        StatusCode::NO_CONTENT
    }
}

pub fn read(request: &[u8], out: &mut Lines) -> Result<(), Malformed> {
    for series in repeated(request, 1) {
        let (series, mut name, mut labels) = (series?, Lines::default(), Lines::default());
        for label in repeated(series, 1) {
            match pair(label?)? {
                [key, value] if key == NAME.as_bytes() => name.key("name").text(value),
                [key, value] => labels.key(key).text(value),
            }
        }
        for field in fields(series) {
            let (number @ (2 | 4), sample) = field? else { continue };
            let sample = Item::Binary(sample);
            let milliseconds = sample.count(if number == 2 { 2 } else { 15 }, "")? as i64;
            out.raw("{").key("time").time(i128::from(milliseconds) * 1_000_000)?;
            out.members(&name);
            match sample.get(if number == 2 { 1 } else { 3 }, "")?.unwrap_or(Item::Binary(Wire::Fixed64(0))) {
                Item::Binary(Wire::Fixed64(STALE)) => out.key("state").text(b"expired"),
                _ if number == 4 => sample.write(Record(HISTOGRAM), out.key("histogram"))?,
                Item::Binary(Wire::Fixed64(bits)) => out.key("metric").float(f64::from_bits(bits)),
                _ => return Err(WRONG_TYPE),
            }
            out.key("attributes").raw("{").raw(&labels.0).raw("}").end_event()?;
        }
    }
    Ok(())
}
