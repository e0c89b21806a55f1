//! `to etcd` against the real server, and `logstash`, `fluent` and `splunk` against stand-ins.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::Contract;
use crate::support::outage::{check_oversized, check_sink};
use crate::support::proxy::{Proxy, Trouble};
use crate::support::services::{Server, free_port, program, python};
use crate::support::tls::tls_front;
use crate::support::web::{Web, answer};
use crate::support::{numbered, parse_lines, wait_until};

fn contract<'c>(
    port: u16,
    pipeline: &'c dyn Fn(u16, &str) -> String,
    take: &'c dyn Fn() -> String,
) -> Contract<'c> {
    Contract { credential: Some(SECRET), ..Contract::of_sink(port, pipeline, 300, take) }
}

fn collector(protocol: &str, key: Option<&str>) -> Option<Server> {
    Some(Server::start(python(include_str!("servers/collector.py"))?, |command, port, _| {
        command.args([protocol, &port.to_string()]).args(key);
    }))
}

fn kept(server: &Server) -> String {
    let text = std::fs::read_to_string(server.path("events.json")).unwrap_or_default();
    text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned()
}

fn take(server: &Server) -> String {
    (kept(server), std::fs::write(server.path("events.json"), "")).0
}

#[test]
fn logstash_keeps_the_contract_and_outlasts_outages() {
    let Some(server) = collector("logstash", None) else { return };
    let pipeline = |port, _: &str| format!("from events.json | to logstash 127.0.0.1:{port} --timeout 3s");
    Contract { credential: None, ..contract(server.port, &pipeline, &|| take(&server)) }.check();
    let sink = format!("to logstash 127.0.0.1:{}", server.port);
    check_sink(&sink, &|meanwhile| server.restart(meanwhile), &|| kept(&server));
    Folder::new().feed(&[&format!("{sink} write csv")], "{}").ends(1, "only JSON");
}

#[test]
fn fluent_keeps_the_contract_and_outlasts_outages() {
    let Some(server) = collector("fluent", Some(SECRET)) else { return };
    let sink = |port, key: &str| format!("to fluent 127.0.0.1:{port} --shared-key {key} --timeout 3s");
    contract(server.port, &|port, key| format!("from events.json | {}", sink(port, key)), &|| take(&server))
        .check();
    check_oversized(&sink(server.port, SECRET), 6_000_000, "the limit is 6000000", &|| take(&server));
    check_sink(&sink(server.port, SECRET), &|meanwhile| server.restart(meanwhile), &|| kept(&server));
}

#[test]
fn fluent_gets_each_event_with_its_tag_time_and_types() {
    let Some(server) = collector("fluent", None) else { return };
    let Some(front) = tls_front(server.port) else { return };
    let event = r#"{"ts":"1970-01-01T00:01:00.000000255Z","app":"a b","all":[null,true,-1,18446744073709551615,1.5,{}],"huge":HUGE}"#;
    let sink = format!("to fluent tls://127.0.0.1:{} --tag log.${{app}}", front.port);
    Folder::new().feed(&[&sink], r#"{"app":1}"#).ends(1, "TLS failed");
    let sink = format!("{sink} --cacert {}", front.path("ca.pem").display());
    Folder::new().feed(&[&sink], event.replace("HUGE", "18446744073709551616")).ok();
    assert_eq!(kept(&server), event.replace("HUGE", "\"18446744073709551616\"") + "\n");
    assert_eq!(
        std::fs::read_to_string(server.path("envelopes.json")).unwrap(),
        "[\"log.a b\",0,\"0000003c000000ff\"]\n"
    );
}

/// It takes the events before one that is empty, and refuses that by its number.
fn splunk() -> (Web, Arc<Mutex<String>>) {
    let taken = Arc::<Mutex<String>>::default();
    let store = taken.clone();
    let web = Web::new(move |_, request| {
        if request.header("authorization") != format!("Splunk {SECRET}") {
            return answer(403, &[], r#"{"text":"Invalid token","code":4}"#);
        } else if request.body.len() > 1_000_000 {
            return answer(413, &[], "too large");
        }
        for (number, envelope) in parse_lines(&request.text()).into_iter().enumerate() {
            let code = if envelope["index"] == "closed" { 7 } else { 13 };
            if code == 7 || envelope["event"] == json!({}) {
                return answer(
                    400,
                    &[],
                    json!({"text": "no", "code": code, "invalid-event-number": number}).to_string(),
                );
            }
            store.lock().push_str(&format!("{}\n", envelope["event"]));
        }
        answer(200, &[], r#"{"text":"Success","code":0}"#)
    });
    (web, taken)
}

#[test]
fn splunk_keeps_the_contract_and_outlasts_outages() {
    let (web, taken) = splunk();
    let take = || std::mem::take(&mut *taken.lock());
    let sink = |port, token: &str| format!("to splunk 127.0.0.1:{port} --token {token} --timeout 3s");
    let pipeline = |port, token: &str| format!("from events.json | {}", sink(port, token));
    Contract { speaks_http: true, ..contract(web.port, &pipeline, &take) }.check();
    check_oversized(&sink(web.port, SECRET), 1_000_000, "413", &take);
    let proxy = Proxy::new(web.port, Trouble::None);
    check_sink(&sink(proxy.port, SECRET), &|meanwhile| proxy.interrupt(meanwhile), &|| taken.lock().clone());
}

#[test]
fn splunk_refuses_events_one_by_one_but_a_wrong_index_loses_none() {
    let ((web, taken), folder) = (splunk(), Folder::new());
    let sink = format!("to splunk {} --token {SECRET}", web.url("/services/collector"));
    let input: String = (0..20).map(|n| numbered([n]) + "{}").collect();
    folder.feed(&[&sink], input).ends(3, "20 records rejected");
    assert_eq!(*taken.lock(), numbered(0..20));
    folder.feed(&[&format!("{sink} --index closed")], numbered(0..1)).ends(1, "gave up");
    folder
        .feed(&[&format!("{sink} --host ${{line}} --source ${{none}} write lines")], r#"{"line":"a\"b"}"#)
        .ends(0, "");
    folder.feed(&[&sink], r#"{"time":"2026-01-31T12:00:00.25Z"}"#).ok();
    let requests = web.requests();
    let [.., lines, timed] = &requests[..] else { panic!() };
    assert_eq!(
        (&*lines.line, &*lines.text()),
        ("POST /services/collector/event", "{\"host\":\"a\\\"b\",\"event\":\"a\\\"b\"}\n")
    );
    assert!(timed.text().starts_with(r#"{"time":1769860800.250000,"event":{"#));
}

#[test]
fn splunk_is_asked_until_it_has_indexed_a_batch() {
    let web = Web::new(|number, _| match number {
        0 => answer(200, &[], r#"{"text":"Success","code":0,"ackId":7}"#),
        _ => answer(200, &[], json!({"acks": {"7": number == 3}}).to_string()),
    });
    Folder::new().feed(&[&format!("to splunk {} --token {SECRET}", web.url(""))], numbered(0..1)).ok();
    let requests = web.requests();
    assert_eq!(
        (requests.len(), &*requests[3].line, &*requests[3].text()),
        (4, "POST /services/collector/ack", r#"{"acks":[7]}"#)
    );
    assert!(requests.iter().all(|request| request.header("x-splunk-request-channel").len() == 36));
}

#[test]
fn etcd_keeps_the_contract_and_outlasts_outages() {
    let Some(etcd) = program("etcd/bin/etcd") else { return };
    let server = Server::start(etcd, |command, port, _| {
        let [own, peers] = [port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        command.args([
            "--listen-client-urls",
            &own,
            "--advertise-client-urls",
            &own,
            "--listen-peer-urls",
            &peers,
        ]);
        command.args(["--bcrypt-cost", "4"]);
    });
    let control = |arguments: &str| {
        let mut command = program("etcd/bin/etcdctl").unwrap();
        command.args([format!("--endpoints=127.0.0.1:{}", server.port), format!("--user=root:{SECRET}")]);
        let output = command.args(arguments.split(' ')).env("NO_PROXY", "*").output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    wait_until(|| control(&format!("user add root:{SECRET}")).is_some());
    control("auth enable").unwrap();
    let values = || control("get --prefix --print-value-only /").unwrap_or_default();
    let take = || (values(), control("del --prefix /")).0;
    let sink = |port, password: &str| format!("to etcd 127.0.0.1:{port} --auth root:{password} --timeout 3s");
    let keyed = |port, password: &str| sink(port, password) + " --key /${n??0.5}";
    let pipeline = |port, password: &str| format!("from events.json | {}", keyed(port, password));
    Contract { speaks_http: true, ..contract(server.port, &pipeline, &take) }.in_any_order().check();
    for size in [1_600_000, 3_000_000] {
        check_oversized(&keyed(server.port, SECRET), size, "large", &take);
    }

    let input = r#"{"k":"a/b","v":1} {"k":"a/b","v":2}"#;
    Folder::new().feed(&[&(sink(server.port, SECRET) + " --key k/${k} --body ${v}")], input).ok();
    Folder::new().feed(&[&sink(server.port, SECRET)], "{}{}").ok();
    assert_eq!(control("get --prefix k/").unwrap(), "k/a%2Fb\n2\n");
    let unnamed: Value = serde_json::from_str(&control("get --prefix weir/ -w json").unwrap()).unwrap();
    assert_eq!(unnamed["count"], 2);
    check_sink(&keyed(server.port, SECRET), &|meanwhile| server.restart(meanwhile), &values);
}
