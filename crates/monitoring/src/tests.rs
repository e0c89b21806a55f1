//! Seeded properties of the decoders and of Riemann's query language.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use weir_api::{Context, Event, EventTime, Time, json};

use crate::lines::Lines;
use crate::otlp::Signal;
use crate::protobuf::{Malformed, put_bytes, put_message};
use crate::riemann::message;
use crate::riemann::query::Query;
use crate::tables::Item;
use crate::{fluent_bit, prometheus};

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count * std::env::var("WEIR_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())).map(Rng::with_seed)
}

fn event<'a>(text: &'a str, cx: &'a Context) -> Event<'a> {
    Event::new(json::parse(text).unwrap().to_record(&cx.arena).unwrap())
}

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..200)).map(|_| rng.choice(['a', '"', '\\', '\n', '\0', 'é', '😀']).unwrap()).collect()
}

/// Mostly with the fields that lead to events.
fn put_random(depth: u32, rng: &mut Rng, out: &mut Vec<u8>) {
    for _ in 0..rng.usize(..4) {
        let number = if rng.bool() { rng.u32(1..3) } else { rng.u32(1..17) };
        match rng.u8(..12) {
            0 => prost::encoding::uint64::encode(number, &(rng.u64(..) >> rng.u32(..64)), out),
            1 => prost::encoding::fixed64::encode(number, &rng.u64(..), out),
            2 => prost::encoding::fixed32::encode(number, &rng.u32(..), out),
            3 => put_bytes(number, text(rng).as_bytes(), out),
            _ if depth == 0 => put_bytes(number, &[], out),
            _ => put_message(number, out, |out| put_random(depth - 1, rng, out)),
        }
    }
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    match (rng.u8(..4), rng.choice(0..bytes.len())) {
        (0, Some(at)) => bytes.truncate(at),
        (1, Some(at)) => bytes[at] = rng.u8(..),
        _ => {}
    }
}

/// Returns how many events there are.
fn check(read: impl FnOnce(&mut Lines) -> Result<(), Malformed>) -> usize {
    let lines = String::from_utf8(Lines::of_body(read).unwrap_or_default()).unwrap();
    let is_event =
        |line: &str| serde_json::from_str::<Json>(line).is_ok_and(|event| event["time"].is_string());
    lines.lines().inspect(|line| assert!(is_event(line), "{line}")).count()
}

#[test]
fn any_message_is_refused_or_gives_whole_events() {
    let mut counts = [0; 5];
    for mut rng in seeds(20_000) {
        let mut bytes = Vec::new();
        put_random(6, &mut rng, &mut bytes);
        damage(&mut bytes, &mut rng);
        counts[0] += check(|out| message::read(&bytes, Time::UNIX_EPOCH, out).map(drop));
        counts[1] += check(|out| prometheus::receiver::read(&bytes, out));
        for (count, signal) in counts[2..].iter_mut().zip([Signal::Logs, Signal::Metrics, Signal::Traces]) {
            *count += check(|out| signal.read(Item::binary(&bytes), out));
        }
    }
    assert!(counts.iter().all(|count| *count > 0), "{counts:?}");
}

#[test]
fn damaged_msgpack_is_refused_or_gives_whole_events() {
    let entry = b"\x92\x92\xd7\0\0\0\0\x01\0\0\0\x02\x80\x83\xa1a\x93\x01\xc0\xca\x7f\x80\0\0\x07\xc4\x01x\xa1b\x81\xa1c\xc3";
    let read = |bytes: &[u8]| check(|out| fluent_bit::read_msgpack(bytes, "date", out));
    assert_eq!(read(&entry.repeat(2)), 2);
    let nested = |depth| [&b"\x92\x01\x81\xa1a"[..], &vec![0x91; depth], b"\xc0"].concat();
    assert_eq!([58, 100_000].map(|depth| read(&nested(depth))), [1, 0]);
    for mut rng in seeds(5_000) {
        let mut bytes = entry.repeat(2);
        (0..3).for_each(|_| damage(&mut bytes, &mut rng));
        read(&bytes);
    }
}

#[test]
fn an_event_survives_riemanns_encoding() {
    for mut rng in seeds(500) {
        let metric = if rng.bool() { json!(rng.i64(..)) } else { json!(f64::from(rng.i16(..)) + 0.1) };
        let sent = json!({
            "time": Time::from_microsecond(rng.i64(-1 << 50..1 << 55)).unwrap().to_string(),
            "host": text(&mut rng),
            "description": text(&mut rng),
            "metric": metric,
            "tags": [text(&mut rng), text(&mut rng)],
            "attributes": {text(&mut rng): text(&mut rng)},
        });
        let (cx, spelled, mut bytes, mut lines) =
            (Context::new(0), sent.to_string(), Vec::new(), Lines::default());
        message::put_event(&cx.env(&event(&spelled, &cx)), &EventTime::default(), &mut bytes);
        assert_eq!(message::read(&bytes, Time::UNIX_EPOCH, &mut lines), Ok(None));
        assert_eq!(serde_json::from_slice::<Json>(&lines.0).unwrap(), sent);
    }
}

const EVENT: &str = r#"{"time":100,"host":"web.1","state":"ok","metric":2,"ttl":"1min","tags":["db"],"attributes":{"n":"5","notes":"a\"b"}}"#;
const TERMS: [(&str, bool); 20] = [
    ("true", true),
    ("nil", false),
    ("host", true),
    ("service = nil", true),
    ("service != \"x\"", true),
    ("state=\"ok\"", true),
    ("metric = 2.0", true),
    ("metric_f >= 2", true),
    ("metric < -1e3", false),
    ("1 < metric", true),
    ("host > 1", false),
    ("n = 5", false),
    ("notes = \"a\\\"b\"", true),
    ("time <= 100", true),
    ("ttl = 60", true),
    ("host =~ \"%b._\"", false),
    ("host =~ \"w%.1\"", true),
    ("host ~= \"b\\\\.\\\\d\"", true),
    ("tagged \"db\"", true),
    ("tagged \"d\"", false),
];

/// A query with no more parentheses than it needs, and its truth. `or` has the level 0, `and` 1 and a term 2.
fn query(level: u8, depth: u8, rng: &mut Rng) -> (String, bool) {
    match if depth == 0 { 3 } else { rng.u8(..4) } {
        own @ (0 | 1) => {
            let [left, right] = [(); 2].map(|()| query(own, depth - 1, rng));
            let (word, truth) = if own == 0 { ("or", left.1 || right.1) } else { ("and", left.1 && right.1) };
            let text = format!("{} {word} {}", left.0, right.0);
            (if own < level { format!("({text})") } else { text }, truth)
        }
        2 => {
            let (text, truth) = query(2, depth - 1, rng);
            (format!("not {text}"), !truth)
        }
        _ => rng.choice(TERMS).map(|(text, truth)| (text.to_owned(), truth)).unwrap(),
    }
}

#[test]
fn a_query_means_what_its_tree_does() {
    let (cx, time) = (Context::new(0), EventTime::default());
    let holds =
        |text: &str| Query::parse(text).map(|query| query.matches(&cx.env(&event(EVENT, &cx)), &time));
    for mut rng in seeds(500) {
        let (text, truth) = query(0, 4, &mut rng);
        assert_eq!(holds(&text), Ok(truth), "{text}");
        assert!(holds(&format!("({text}")).is_err() && holds(&format!("{text} and")).is_err(), "{text}");
        let mut bytes = text.into_bytes();
        damage(&mut bytes, &mut rng);
        _ = holds(&String::from_utf8_lossy(&bytes));
    }
    let excesses = [
        ("(", 5_000, "64 deep"),
        ("not ", 100, "64 deep"),
        ("a or ", 5_000, "longer"),
        ("a ~= \"\" or ", 101, "patterns"),
    ];
    for (part, count, reason) in excesses {
        assert!(holds(&(part.repeat(count) + "a")).unwrap_err().contains(reason), "{part}");
    }
}
