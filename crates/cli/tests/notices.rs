//! `to pagerduty` and `to slack` against stand-ins, and `to email` against aiosmtpd.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::Contract;
use crate::support::running::Running;
use crate::support::services::{Server, certificates, free_port, is_bound, peer};
use crate::support::web::{Request, Web, accepted, answer};
use crate::support::{parse_lines, wait_until};

/// Keeps the bodies that `refusal` has nothing against. The second part takes them away.
fn stand_in(refusal: fn(&Request, &Value) -> Option<Vec<u8>>) -> (Web, impl Fn() -> Vec<Value>) {
    let kept = Arc::<Mutex<Vec<Value>>>::default();
    let keeping = kept.clone();
    let web = Web::new(move |_, request| {
        let body = serde_json::from_slice(&request.body).unwrap();
        refusal(request, &body).unwrap_or_else(|| {
            keeping.lock().push(body);
            accepted()
        })
    });
    (web, move || std::mem::take(&mut *kept.lock()))
}

fn pagerduty() -> (Web, impl Fn() -> Vec<Value>) {
    stand_in(|request, body| {
        let is_within = |text: &Value, limit| text.as_str().is_none_or(|text| text.len() <= limit);
        let is_valid = request.line == "POST /v2/enqueue"
            && request.body.len() <= 512_000
            && is_within(&body["dedup_key"], 255)
            && is_within(&body["payload"]["summary"], 1024);
        match body["routing_key"] == SECRET {
            true => (!is_valid).then(|| answer(400, &[], "Event object is invalid")),
            false => Some(answer(400, &[], "Invalid routing key")),
        }
    })
}

fn slack() -> (Web, impl Fn() -> Vec<Value>) {
    stand_in(|request, _| (!request.line.ends_with(SECRET)).then(|| answer(403, &[], "invalid_token")))
}

fn contract(port: u16, pipeline: &dyn Fn(u16, &str) -> String, speaks_http: bool, take: &dyn Fn() -> String) {
    Contract { credential: Some(SECRET), speaks_http, ..Contract::of_sink(port, pipeline, 20, take) }.check();
}

#[test]
fn a_hot_service_pages_once_and_resolves_and_one_that_flaps_does_not() {
    let ((web, take), folder, port) = (pagerduty(), Folder::new(), free_port());
    let pipeline = format!(
        "from riemann 127.0.0.1:{port} | by host, service {{ alert metric > 0.9 --for 60s }} | to pagerduty"
    );
    let mut command = folder.command(env!("CARGO_BIN_EXE_weir"), &[&pipeline]);
    command.env("PAGERDUTY_ENDPOINT", web.url("")).env_remove("PAGERDUTY_ROUTING_KEY");
    Running::spawn(&mut command).wait().ends(1, "PAGERDUTY_ROUTING_KEY");
    let _running = Running::spawn(command.env("PAGERDUTY_ROUTING_KEY", SECRET));
    wait_until(|| is_bound("tcp", port));
    let send = |steps: std::ops::Range<u64>, hot: f64| {
        let events = steps.flat_map(|step| {
            let flapping = if step % 4 == 3 { 0.2 } else { 0.99 };
            [("hot", hot), ("flapping", flapping)].map(|(service, metric)| {
                json!({"time": 1_700_000_000 + 10 * step, "host": "a", "service": service, "metric": metric}).to_string()
            })
        });
        folder.feed(&[&format!("to riemann 127.0.0.1:{port}")], events.collect::<String>()).ok();
    };
    send(0..32, 0.95);
    let (pages, key) = (take(), "metric > 0.9/a/hot");
    let [page] = &pages[..] else { panic!("{pages:?}") };
    assert_eq!(json!([page["event_action"], page["dedup_key"]]), json!(["trigger", key]));
    assert_eq!(
        json!(["summary", "source", "severity", "timestamp"].map(|name| &page["payload"][name])),
        json!(["a/hot: metric > 0.9 is firing (0.95)", "a", "critical", "2023-11-14T22:14:20.000Z"])
    );
    send(32..64, 0.3);
    assert_eq!(take(), [json!({"routing_key": SECRET, "event_action": "resolve", "dedup_key": key})]);
}

#[test]
fn other_events_page_by_their_state_whatever_their_size() {
    let ((web, take), long) = (pagerduty(), "é".repeat(300_000));
    let events = [
        json!({"host": "a/b", "service": "c", "state": "warning"}),
        json!({"host": "a", "service": "b/c", "state": "expired"}),
        json!({"host": "a", "service": "b/c", "state": "ok"}),
        json!({"message": "no key"}),
        json!({"host": long, "service": 1}),
        json!({"host": long, "service": 2}),
    ];
    let pipeline = format!("to pagerduty --routing-key {SECRET} --endpoint {}", web.url("/v2/enqueue"));
    Folder::new().feed(&[&pipeline], json!(events).to_string()).ok();
    let pages: Vec<_> = take()
        .iter()
        .map(|page| json!([page["event_action"], page["payload"]["severity"], page["dedup_key"]]))
        .collect();
    let expected = json!([
        ["trigger", "warning", "a%2Fb/c"],
        ["trigger", "critical", "a/b%2Fc"],
        ["resolve", null, "a/b%2Fc"],
        ["trigger", "critical", null],
    ]);
    assert_eq!(json!(pages[..4]), expected);
    assert_ne!(pages[4], pages[5]);
}

#[test]
fn pagerduty_keeps_the_contract() {
    let (web, take) = pagerduty();
    let pipeline = |port, key: &str| {
        format!(
            "from events.json | to pagerduty --endpoint 127.0.0.1:{port} --routing-key {key} --timeout 2s"
        )
    };
    contract(web.port, &pipeline, true, &|| {
        take().iter().map(|page| format!("{}\n", page["payload"]["custom_details"])).collect()
    });
}

#[test]
fn slack_keeps_the_contract_and_an_event_mentions_no_one() {
    let (web, take) = slack();
    let sink =
        |port, key: &str| format!("to slack --webhook http://127.0.0.1:{port}/services/{key} --timeout 2s");
    let texts = || take().iter().map(|post| format!("{}\n", post["text"].as_str().unwrap())).collect();
    contract(web.port, &|port, key| format!("from events.json | {}", sink(port, key)), true, &texts);
    let pipeline = format!(r#"{} --text "<!here> ${{user}}""#, sink(web.port, SECRET));
    Folder::new()
        .feed(&[&pipeline], r#"{"user":"<!channel> & <http://x|y>"} {"host":"<@a>","state":"ok"}"#)
        .ends(0, "");
    assert_eq!(texts(), "<!here> &lt;!channel&gt; &amp; &lt;http://x|y&gt;\n&lt;@a&gt; is ok\n");
}

/// `mode` is `plain`, `starttls` or `smtps`.
fn smtp(mode: &str) -> Option<Server> {
    Some(Server::start(peer("monitoring", include_str!("servers/smtp.py"))?, |command, port, folder| {
        certificates(folder);
        command.args([mode, &port.to_string(), SECRET]);
    }))
}

fn mails(server: &Server) -> Vec<Value> {
    let text = std::fs::read_to_string(server.path("mails.json")).unwrap_or_default();
    std::fs::write(server.path("mails.json"), "").unwrap();
    parse_lines(&text)
}

const ENVELOPE: &str = "--from weir@example.org --to a@example.org,b@example.org --timeout 2s";

#[test]
fn email_keeps_the_contract() {
    let Some(server) = smtp("starttls") else { return };
    let trust = server.path("ca.pem").display().to_string();
    let pipeline = |port, key: &str| {
        format!("from events.json | to email 127.0.0.1:{port} {ENVELOPE} --auth weir:{key} --cacert {trust}")
    };
    let bodies = || {
        mails(&server).iter().map(|mail| format!("{}\n", mail["body"].as_str().unwrap().trim_end())).collect()
    };
    contract(server.port, &pipeline, false, &bodies);
}

#[test]
fn an_event_adds_no_header_and_a_login_needs_tls() {
    let (Some(plain), Some(secure), folder) = (smtp("plain"), smtp("smtps"), Folder::new()) else { return };
    let sink = format!("to email 127.0.0.1:{} {ENVELOPE} --subject ${{s}} --body ${{b}}", plain.port);
    let events = r#"{"s":"spam","b":""} {"s":"é\r\nBcc: c@example.org","b":"one\r\n.\r\nRSET\n.\rtwo"}"#;
    folder.feed(&[&sink], events).ends(3, "554");
    let mail = &mails(&plain)[0];
    assert_eq!(mail["to"], json!(["a@example.org", "b@example.org"]));
    assert_eq!(
        json!([mail["headers"]["Subject"], mail["headers"]["Bcc"]]),
        json!(["é  Bcc: c@example.org", null])
    );
    assert_eq!(mail["body"].as_str().unwrap().trim_end(), "one\r\n.\r\nRSET\r\n.\r\ntwo");
    folder
        .feed(&["--retry-delay", "1ms", &format!("{sink} --auth weir:{SECRET}")], events)
        .ends(1, "offers no TLS");
    let sink = format!("to email smtps://127.0.0.1:{} {ENVELOPE}", secure.port);
    folder.feed(&[&sink], "{}").ends(1, "certificate");
    folder
        .feed(
            &[&format!("{sink} --cacert {}", secure.path("ca.pem").display())],
            r#"{"host":"a","state":"ok"}"#,
        )
        .ok();
    assert_eq!(mails(&secure)[0]["headers"]["Subject"], "a is ok");
}
