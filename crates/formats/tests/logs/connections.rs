use serde_json::{Value as Json, json};
use weir_api::{Context, Drain, Duration, Event, Fields, Step, Time, Turn};

use crate::azure_flow::nsg;
use crate::harness::*;

/// The state is saved and restored after every batch, and the clock jumps an hour ahead if `waits`.
fn connections(records: &[Json], waits: bool) -> Vec<Json> {
    let Ok(Step::Ordered(operator)) = step("connections") else { panic!("it is an ordered operator") };
    let (mut state, mut outcome, cx) = (operator.start(), Outcome::default(), Context::new(usize::MAX));
    let input = json!({"records": records}).to_string();
    feed(
        &*reader("azure-flow-logs"),
        input.as_bytes(),
        &Fields::All,
        || 200,
        |events, _| {
            let copy = |event: &Event| {
                let mut packed = Vec::new();
                event.pack(&mut packed);
                Event::unpack(&packed, &cx.arena).unwrap()
            };
            let mut events = events.iter().map(copy).collect();
            operator.push(Turn::new(|| Some(&mut *state)), &mut events, &cx).unwrap();
            outcome.add(&events);
            state = operator.restore(&operator.save(&mut *state).unwrap()).unwrap();
        },
    )
    .unwrap();
    let mut events = Vec::new();
    if waits {
        for hours in [0, 1] {
            operator.tick(&mut *state, Time::UNIX_EPOCH + Duration::from_hours(hours), &mut events, &cx);
        }
    } else {
        while operator.finish(&mut *state, &mut events, &cx).unwrap() == Drain::More {}
    }
    outcome.add(&events);
    outcome.events
}

#[test]
fn tuples_add_up_from_the_interfaces_side() {
    let outbound = [
        "100,10.0.0.4,192.0.2.1,5000,443,T,O,A,B,,,,",
        "400,10.0.0.4,192.0.2.1,5000,443,T,O,A,C,7,700,9,4000",
    ];
    let ends = [
        "430,10.0.0.4,192.0.2.1,5000,443,T,O,A,E,1,50,2,80",
        "431,192.0.2.2,10.0.0.4,6000,22,T,I,A,E,1,2,3,4",
    ];
    let found = connections(&[nsg("M", &outbound), nsg("M", &ends)], false);
    let expected = json!({
        "time": "1970-01-01T00:01:40Z", "end_time": "1970-01-01T00:07:10Z", "duration": "330s", "mac": "M", "protocol": 6,
        "local_ip": "10.0.0.4", "local_port": 5000, "remote_ip": "192.0.2.1", "remote_port": 443, "direction": "outbound",
        "action": "allowed", "rule": "R", "packets_out": 8, "bytes_out": 750, "packets_in": 11, "bytes_in": 4080,
        "partial": false, "ended": true,
    });
    assert_eq!((found.len(), &found[0]), (2, &expected));
    assert_has(
        &found[1],
        json!({"local_port": 22, "packets_in": 1, "bytes_in": 2, "bytes_out": 4, "partial": true}),
    );
}

#[test]
fn silence_is_judged_by_the_interfaces_own_times() {
    let records = [
        nsg("A", &["100,10.0.0.4,192.0.2.1,1,1,T,O,A,B,,,,"]),
        nsg("B", &["9000,10.0.0.5,192.0.2.1,2,1,T,O,D,B,,,,"]),
        nsg("A", &["400,10.0.0.4,192.0.2.1,1,1,T,O,A,C,1,1,1,1", "9000,10.0.0.4,192.0.2.1,3,1,T,O,A,B,,,,"]),
        nsg("A", &["9001,10.0.0.4,192.0.2.1,3,1,T,O,A,B,,,,"]),
    ];
    for waits in [false, true] {
        let found = connections(&records, waits);
        assert_eq!(Vec::from_iter(found.iter().map(|event| &event["local_port"])), [2, 1, 3, 3]);
        assert_has(&found[0], json!({"action": "denied", "bytes_in": null}));
        assert_has(&found[1], json!({"duration": "5min", "partial": false, "ended": false}));
    }
}

#[test]
fn the_corpus_keeps_every_byte() {
    let total = |events: &[Json], names: [&str; 2]| -> u64 {
        events.iter().flat_map(|event| names.map(|name| event[name].as_u64().unwrap_or(0))).sum()
    };
    for (name, bytes, _) in corpus("azure-flow") {
        let summed = connections(&events("json --array records", &bytes), false);
        let tuples = events("azure-flow-logs", &bytes);
        assert_eq!(
            total(&summed, ["bytes_in", "bytes_out"]),
            total(&tuples, ["src_bytes", "dst_bytes"]),
            "{name}"
        );
    }
}
