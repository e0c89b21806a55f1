//! Correlation rules.

use std::io::Write;

use serde_json::{Value, json};

use super::{lines, matches, with_rules};
use crate::support::binary::Folder;
use crate::support::generate::seeds;
use crate::support::{parse_lines, wait_until};

const SHOWN: &str = r#"sigma rules.yml | select t = rule.title, g = values(correlation.group).join("/"), n = correlation.count, at = to_epoch(correlation.window_end)"#;

/// The rules `a` and `b` match events of that kind.
fn with_correlations(correlations: &[(&str, Value)]) -> Folder {
    let plain = ["a", "b"].map(
        |name| json!({"title": name, "name": name, "logsource": {"product": "any"}, "detection": {"it": {"kind": name}, "condition": "it"}}),
    );
    let correlations =
        correlations.iter().map(|(name, body)| json!({"title": name, "name": name, "correlation": body}));
    with_rules(&Vec::from_iter(correlations.chain(plain)))
}

/// Each event is its time, kind, host and user. Each match is its title, group, count and time.
fn fired(folder: &Folder, events: &str) -> String {
    let event = |event: &str| {
        let parts = Vec::from_iter(event.split(' '));
        json!({"time": parts[0].parse::<i64>().unwrap(), "kind": parts[1], "host": parts.get(2), "user": parts.get(3)})
    };
    let found = matches(folder, SHOWN, &Vec::from_iter(events.split(", ").map(event)));
    let spell = |one: &Value| {
        format!(
            "{} {} {} {}",
            one["t"].as_str().unwrap(),
            one["g"].as_str().unwrap_or("-"),
            one["n"],
            one["at"].as_f64().unwrap_or(0.0)
        )
    };
    Vec::from_iter(found.iter().map(spell)).join(", ")
}

fn of(kind: &str, rules: &[&str], condition: Value) -> Value {
    let mut body = json!({"type": kind, "rules": rules, "group-by": ["host"], "timespan": "10s", "condition": condition});
    body.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    body
}

#[test]
fn each_type_counts_what_it_should() {
    for (body, events, wanted) in [
        (
            of("event_count", &["a", "b"], json!({"gt": 2})),
            "9 a x, 19 b x, 11 a y, 12 a x, 13 a, 20 a x, 30 a x, 31 a x, 32 a x",
            "c x 3 19, c x 3 32",
        ),
        (
            of("value_count", &["a", "b"], json!({"field": "user", "gte": 2})),
            "0 a x u, 1 a x u, 2 a x, 12 a x v, 13 a y u, 14 a x u",
            "c x 2 14",
        ),
        (of("temporal", &["a", "b"], json!(null)), "0 b x, 1 b x, 2 a y, 5 a x, 13 b y", "c x 2 5"),
        (of("temporal", &["a", "b"], json!({"gte": 1})), "0 b x, 5 a x", "c x 1 0"),
        (
            of("temporal_ordered", &["a", "b"], json!(null)),
            "0 b x, 5 a x, 1 a y, 9 a y, 15 b y, 16 b x",
            "c y 2 15",
        ),
        (of("temporal_ordered", &["a", "a", "b"], json!(null)), "0 a x, 1 b x, 2 a x, 3 b x", "c x 3 3"),
        (
            of("event_count", &["a", "b"], json!({"gte": 2, "lt": 3})),
            "0 a x, 1 a y, 2 a x, 3 a y, 4 a y, 11 a x",
            "c x 2 10",
        ),
        (
            of("value_count", &["a", "b"], json!({"field": "user", "eq": 1})),
            "0 a x u, 1 a x u, 2 a y u, 3 a y v",
            "c x 1 10",
        ),
    ] {
        assert_eq!(fired(&with_correlations(&[("c", body.clone())]), events), wanted, "{body}");
    }
}

#[test]
fn correlations_chain_and_take_aliases() {
    let folder = with_correlations(&[
        ("broken", of("temporal_ordered", &["many", "b"], json!(null))),
        ("many", of("event_count", &["a"], json!({"gte": 2}))),
    ]);
    assert_eq!(fired(&folder, "0 a x, 1 b x, 2 a x, 9 a x, 18 b x, 19 a y, 20 b y"), "broken x 2 18");
    let mut aliased = of("temporal", &["a", "b"], json!(null));
    (aliased["group-by"], aliased["aliases"], aliased["generate"]) =
        (json!(["who"]), json!({"who": {"a": "host", "b": "user"}}), json!(true));
    assert_eq!(
        fired(&with_correlations(&[("c", aliased)]), "0 a x y, 1 b x y, 2 b y x"),
        "a - null 0, b - null 0, b - null 0, c x 2 2"
    );
}

#[test]
fn counts_equal_a_model_in_any_order_of_arrival() {
    for mut rng in seeds(16) {
        let (least, counts_values) = (rng.usize(1..5), rng.bool());
        let body = if counts_values {
            of("value_count", &["a", "b"], json!({"field": "user", "gte": least}))
        } else {
            of("event_count", &["a", "b"], json!({"gte": least}))
        };
        let mut events =
            Vec::from_iter((0..300).map(|time| (time, rng.u8(..4), rng.u8(..6))).filter(|event| event.1 < 2));
        let mut wanted = Vec::<(i64, u8)>::new();
        for &(time, host, _) in &events {
            let mut users = Vec::from_iter(
                events
                    .iter()
                    .filter(|other| other.1 == host && (time - 10..=time).contains(&other.0))
                    .map(|other| other.2),
            );
            users.sort();
            users.dedup_by(|one, other| counts_values && one == other);
            if users.len() >= least
                && !wanted.iter().any(|earlier| earlier.1 == host && time - earlier.0 <= 10)
            {
                wanted.push((time, host));
            }
        }
        rng.shuffle(&mut events);
        let input = Vec::from_iter(events.iter().map(|(time, host, user)| format!("{time} a {host} {user}")))
            .join(", ");
        let wanted =
            Vec::from_iter(wanted.iter().map(|(time, host)| format!("c {host} {least} {time}"))).join(", ");
        assert_eq!(fired(&with_correlations(&[("c", body)]), &input), wanted);
    }
}

#[test]
fn a_live_count_outlasts_a_restart_and_tells_of_what_it_cannot_use() {
    let folder = with_correlations(&[("c", of("event_count", &["a", "b"], json!({"gte": 3})))]);
    let pipeline = "from log.json --follow | fork { to seen.json } | sigma rules.yml --lateness 1s | select n = correlation.count";
    let add = |times: &[Value]| {
        let events = Vec::from_iter(times.iter().map(|time| json!({"time": time, "kind": "a", "host": "x"})));
        let mut log =
            std::fs::File::options().create(true).append(true).open(folder.path("log.json")).unwrap();
        log.write_all(lines(&events).as_bytes()).unwrap();
    };
    add(&[json!(1000), json!(1001)]);
    let weir = folder.launch(pipeline);
    folder.comes_to_hold("seen.json", "1001");
    assert_eq!(weir.stop().ends(0, ""), "");
    add(&[json!(1002), json!(1004)]);
    let weir = folder.launch(pipeline);
    wait_until(|| weir.has_printed("3"));
    add(&[json!(5), json!(null)]);
    weir.says("too late for its correlation");
    weir.says("has no time");
    assert_eq!(parse_lines(&weir.stop().stdout), [json!({"n": 3})]);
}
