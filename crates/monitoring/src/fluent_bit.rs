//! Fluent Bit's HTTP output.

use reqwest::StatusCode;
use rmpv::ValueRef as Packed;
use weir_api::{Arena, ConnectorDef, Fault, Options, Part, Record, Value, json, time};
use weir_wire::socket::HostAndPort;
use weir_wire::webhook::{Dialect, Head, Listening};

use crate::lines::Lines;
use crate::protobuf::Malformed;
use crate::unpacking::Unpacking;

/// The library counts each level twice.
const DEEPEST: usize = 2 * 64;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "fluent-bit",
        source: Some(Part::new(|FromFluentBit { address, date_key, unpacking, listening }| {
            listening.source(address, Records { date_key, unpacking })
        })),
        remote_examples: &["from fluent-bit :9880 | parse log syslog | publish logs"],
        ..ConnectorDef::default()
    }
}

/// Takes records from Fluent Bit's `http` output, and answers 200 only once every sink has them safe.
///
/// Its `format` may be `msgpack`, `json`, `json_lines` or `json_stream`. Each event begins with the record's `time`.
/// A `time` that the record has of its own is kept, and Fluent Bit's then stays under its date key.
#[derive(Options)]
struct FromFluentBit {
    /// Where to listen. With no host it is 127.0.0.1; to listen on every address, give 0.0.0.0.
    #[option(positional, default = "127.0.0.1:9880")]
    address: HostAndPort,
    /// The output's `json_date_key`.
    #[option(default = "date")]
    date_key: String,
    #[option(flatten)]
    unpacking: Unpacking,
    #[option(flatten)]
    listening: Listening,
}

struct Records {
    date_key: String,
    unpacking: Unpacking,
}

impl Dialect for Records {
    fn refusal(&self, head: &Head) -> Option<(StatusCode, &'static str)> {
        Unpacking::refusal(head)
    }

    fn translate(&self, head: &Head, body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Fault> {
        let body = self.unpacking.unpack(&head.content_encoding, body, limit)?;
        let read = if head.media_type().ends_with("msgpack") { read_msgpack } else { read_json };
        Lines::of_body(|out| read(&body, &self.date_key, out))
    }
}

/// What is not a record is passed on as it is, to be rejected alone.
fn read_json(body: &[u8], date_key: &str, out: &mut Lines) -> Result<(), Malformed> {
    let (mut rest, mut arena) = (body.trim_ascii(), Arena::new());
    while !rest.is_empty() {
        let line = || rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len());
        let (text, after) = rest.split_at(json::skip_value(rest).unwrap_or_else(|_| line()));
        rest = after.trim_ascii_start();
        arena.reset();
        let Some(value) = str::from_utf8(text).ok().and_then(|text| json::parse(text).ok()) else {
            out.raw(text).raw("\n");
            continue;
        };
        let value = value.open(&arena);
        for value in if let Value::List(values) = value { values } else { std::slice::from_ref(&value) } {
            match value.to_record(&arena) {
                Some(record) => out.value(Value::Record(dated(record, date_key, &arena))),
                None => out.value(*value),
            }
            out.raw("\n").check()?;
        }
    }
    Ok(())
}

fn dated<'a>(record: Record<'a>, date_key: &str, arena: &'a Arena) -> Record<'a> {
    if record.get_named("time").is_some() {
        return record;
    }
    // Seconds, or with `epoch_ms` so many that they would be no time.
    let date = record.get_named(date_key).map(|date| date.open(arena)).and_then(|date| {
        date.to_time().or_else(|| weir_api::Time::from_millisecond(date.scaled(1)?.try_into().ok()?).ok())
    });
    let time = weir_api::Field::named("time", Value::Time(date.unwrap_or_else(time::now)), arena);
    let others = record.fields().filter(|field| date.is_none() || field.key.name() != date_key);
    Record::collect([time].into_iter().chain(others), arena)
}

/// Each entry is `[time, record]` or `[[time, metadata], record]`.
pub fn read_msgpack(mut body: &[u8], date_key: &str, out: &mut Lines) -> Result<(), Malformed> {
    const NO_ENTRY: Malformed = "an entry is not a time and a record";
    while !body.is_empty() {
        let entry = rmpv::decode::read_value_ref_with_max_depth(&mut body, DEEPEST)
            .map_err(|_| "it is cut off, nested more than 60 deep, or not MessagePack")?;
        let Packed::Array(entry) = entry else { return Err(NO_ENTRY) };
        let [head, Packed::Map(record)] = &entry[..] else { return Err(NO_ENTRY) };
        let nanoseconds =
            match if let Packed::Array(head) = head { head.first().ok_or(NO_ENTRY)? } else { head } {
                Packed::Ext(0, bytes) if let ([seconds, nanos], []) = bytes.as_chunks() => {
                    i128::from(i32::from_be_bytes(*seconds)) * 1_000_000_000
                        + i128::from(u32::from_be_bytes(*nanos))
                }
                Packed::Integer(seconds) => i128::from(seconds.as_i64().ok_or(NO_ENTRY)?) * 1_000_000_000,
                Packed::F64(seconds) => ((seconds * 1e6).round() as i128).saturating_mul(1000),
                _ => return Err(NO_ENTRY),
            };
        // Times of -1 and -2 mark the start and end of a group.
        if [-1_000_000_000, -2_000_000_000].contains(&nanoseconds) {
            continue;
        }
        let has_time = record.iter().any(|(name, _)| *name == Packed::from("time"));
        out.raw("{").key(if has_time { date_key } else { "time" }).time(nanoseconds)?;
        write_members(record, out);
        out.end_event()?;
    }
    Ok(())
}

fn write_members(members: &[(Packed, Packed)], out: &mut Lines) {
    for (name, value) in members {
        match name {
            Packed::String(name) => write(value, out.key(name.as_bytes())),
            other => write(value, out.key(other.to_string())),
        }
    }
}

fn write(value: &Packed, out: &mut Lines) {
    match value {
        Packed::Nil => out.value(Value::Null),
        Packed::Boolean(truth) => out.value(Value::Bool(*truth)),
        Packed::Integer(number) => _ = out.raw(number.to_string()),
        Packed::F32(number) => out.short_float(*number),
        Packed::F64(number) => out.float(*number),
        Packed::String(text) => out.text(text.as_bytes()),
        Packed::Binary(bytes) | Packed::Ext(_, bytes) => out.value(Value::Bytes(bytes)),
        Packed::Array(values) => {
            out.raw("[");
            values.iter().for_each(|value| write(value, out.next()));
            out.raw("]");
        }
        Packed::Map(members) => {
            write_members(members, out.raw("{"));
            out.raw("}");
        }
    }
}
