//! InfluxDB's line protocol, to the write paths of versions 1 and 2.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use weir_api::{
    Arena, Batching, Codec, ConnectorDef, Diagnostic, Env, EventTime, Fault, Labels, Limits, Message,
    Options, Part, Record, Refusal, Result, Secret, Sink, Target, Value, Word, json, time,
};
use weir_net::location::Location;
use weir_net::{Access, Encoding, Service, http};

use crate::usual::text;

/// InfluxDB asks for 5,000 lines in a request, and version 1 takes 25 MB.
const LIMITS: Limits =
    Limits { messages: 5_000, bytes: 4 << 20, age: Duration::from_secs(1), largest: usize::MAX };

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "influxdb",
        target: Some(Part::new(ToInfluxDb::build)),
        remote_examples: &[
            "from riemann | to influxdb --database metrics",
            r#"from prometheus | to influxdb https://influx.example.org --org ops --bucket metrics --token ${secret("WEIR_EXAMPLE_TOKEN")}"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Writes each event to InfluxDB as a point, at its own time or else at the present.
///
/// What is not a tag is a field: nested ones under dotted names, lists as JSON, and numbers as floats unless that
/// would round a whole one. InfluxDB keeps one point for each measurement, set of tags and time, so `--tags` must tell
/// apart the events of one instant.
#[derive(Options)]
struct ToInfluxDb {
    /// The server's URL, with no path.
    #[option(positional, default = "127.0.0.1:8086")]
    server: Location,
    /// For version 1: the database.
    database: Option<String>,
    /// For version 1: the retention policy, if not the database's own.
    retention_policy: Option<String>,
    /// For version 2: the bucket.
    bucket: Option<String>,
    /// For version 2: the organisation.
    org: Option<String>,
    /// For version 2: the API token.
    token: Option<Secret>,
    /// It may be filled from each event. By default, the `name`, or else the `service`, or else `events`.
    measurement: Option<Word>,
    /// The fields that become tags, with commas between them. A record's members do so under their own names.
    #[option(default = "host,service,attributes,resource")]
    tags: String,
    /// Compresses each request with `gzip`.
    compress: Option<Codec>,
    #[option(flatten)]
    batching: Batching,
    #[option(flatten)]
    access: Access,
}

impl ToInfluxDb {
    fn build(self) -> Result<Target> {
        let (path, query) = match (self.database, self.retention_policy, self.bucket, self.org) {
            (database @ Some(_), policy, None, None) => ("/write", [("db", database), ("rp", policy)]),
            (None, None, bucket @ Some(_), org) => ("/api/v2/write", [("bucket", bucket), ("org", org)]),
            _ => {
                let help = "give `--database` for version 1, or `--bucket` and `--org` for version 2";
                return Err(Diagnostic::error("it is not clear where the points go").help(help));
            }
        };
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"))]);
        if let Some(token) = self.token {
            headers.insert(AUTHORIZATION, http::sensitive(format!("Token {}", token.expose()))?);
        }
        Ok(Target::Messages(Box::new(Points {
            service: Service::new(&[self.server], &self.access, &headers)?,
            path,
            query: query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            encoding: Encoding::new(self.compress)?,
            limits: self.batching.over(LIMITS)?,
            measurement: self.measurement,
            tags: self.tags.split(',').map(|name| name.trim().to_owned()).collect(),
            time: EventTime::default(),
            last_stamp: 0.into(),
        })))
    }
}

struct Points {
    service: Service,
    path: &'static str,
    query: Vec<(&'static str, String)>,
    encoding: Encoding,
    limits: Limits,
    measurement: Option<Word>,
    tags: Vec<String>,
    time: EventTime,
    last_stamp: AtomicI64,
}

/// In the order of their names, in which InfluxDB wants tags.
type Named<'a> = BTreeMap<String, Value<'a>>;

impl Points {
    /// `path` leads to the record, and `tagged` is where in it the names of tags begin, if it is inside one.
    fn divide<'a>(
        &self,
        record: Record<'a>,
        path: &str,
        tagged: Option<usize>,
        point: &mut [Named<'a>; 2],
        arena: &'a Arena,
    ) {
        for field in record.without_repeats(arena).fields() {
            let name = format!("{path}{}", field.key.name());
            let is_listed = self.tags.contains(&name);
            match field.value.open(arena) {
                Value::Null => {}
                Value::Record(inner) => {
                    let tagged = tagged.or(is_listed.then_some(name.len() + 1));
                    self.divide(inner, &format!("{name}."), tagged, point, arena);
                }
                value => {
                    let short = tagged.map(|start| &name[start..]);
                    let is_free = |name: &&str| {
                        let is_taken = point.iter().any(|known| known.contains_key(*name));
                        !name.is_empty() && !is_taken && !self.tags.iter().any(|tag| tag == name)
                    };
                    let mut name = short.filter(is_free).unwrap_or(&name).to_owned();
                    // InfluxDB keeps `time` for itself.
                    while name.is_empty()
                        || name == "time"
                        || point.iter().any(|known| known.contains_key(&name))
                    {
                        name.push('_');
                    }
                    point[usize::from(!is_listed && tagged.is_none())].insert(name, value);
                }
            }
        }
    }

    /// No two are the same, so that no such point replaces another.
    fn stamp(&self) -> i64 {
        let now = time::now().as_nanosecond() as i64;
        self.last_stamp.fetch_max(now, Relaxed);
        self.last_stamp.fetch_add(1, Relaxed)
    }
}

/// A name or a tag's value. The protocol has no spelling for a control character, which becomes a space, or for a
/// last backslash, which is followed by one.
fn write_name(name: &str, special: &[u8], out: &mut Vec<u8>) {
    let (mut backslashes, end) = (0, name.ends_with('\\').then_some(b' '));
    for byte in name.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }).chain(end) {
        if special.contains(&byte) {
            out.extend(std::iter::repeat_n(b'\\', backslashes + 1));
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        out.push(byte);
    }
}

fn write_field<'a>(value: Value<'a>, out: &mut Vec<u8>, arena: &'a Arena) {
    let number = value.to_number().filter(|_| value.is_number());
    let exact = number.and_then(|number| number.to_int()).filter(|whole| whole.unsigned_abs() > 1 << 53);
    match (value, number.map(|number| number.to_f64())) {
        (Value::Bool(_), _) => json::write(value, out),
        _ if let Some(Ok(whole)) = exact.map(i64::try_from) => _ = write!(out, "{whole}i"),
        (_, Some(float)) if float.is_finite() => json::write(Value::Float(float), out),
        _ => {
            let text = value.display(arena).replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            _ = write!(out, "\"{text}\"");
        }
    }
}

impl Sink for Points {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.service.open()
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let (arena, mut point) = (event.arena(), <[Named; 2]>::default());
        let measurement = match &self.measurement {
            Some(word) => word.text("the measurement", event)?,
            None => text(event, "name").or_else(|| text(event, "service")).unwrap_or("events"),
        };
        if measurement.is_empty() || measurement.starts_with('#') {
            return Err("a measurement cannot be empty or begin with `#`".into());
        }
        let (record, time) = match self.time.find(event.record, arena) {
            Some((field, time)) => (
                field.remove(event.record, arena).unwrap_or(event.record),
                i64::try_from(time.as_nanosecond())
                    .map_err(|_| "InfluxDB has no times before 1678 or after 2261")?,
            ),
            None => (event.record, self.stamp()),
        };
        self.divide(record, "", None, &mut point, arena);
        let [tags, fields] = point;
        if fields.is_empty() {
            return Err("a point needs a field that is not a tag".into());
        }
        labels.replace_body(|out| {
            write_name(measurement, b", ", out);
            for (name, value) in tags.iter().map(|(name, value)| (name, value.display(arena))) {
                if !value.is_empty() {
                    for (mark, text) in [(b',', &**name), (b'=', value)] {
                        out.push(mark);
                        write_name(text, b", =", out);
                    }
                }
            }
            for (number, (name, value)) in fields.into_iter().enumerate() {
                out.push(if number == 0 { b' ' } else { b',' });
                write_name(&name, b", =\"", out);
                out.push(b'=');
                write_field(value, out, arena);
            }
            _ = writeln!(out, " {time}");
        });
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut request = self.service.request(self.path, weir_api::bodies(messages).concat());
        request.url.query_pairs_mut().extend_pairs(&self.query);
        self.encoding.apply(&mut request)?;
        self.service.tell(request).map(|()| Vec::new())
    }
}
