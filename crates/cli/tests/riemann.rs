//! `from riemann` and `to riemann`, with `riemann-client` and with frames that are spelled out.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use serde_json::{Value, json};

use crate::support::binary::Folder;
use crate::support::contract::Contract;
use crate::support::services::{certificates, free_port, is_bound, peer};
use crate::support::web::Collector;
use crate::support::{parse_lines, wait_until};

/// One event, with the service `a` and the metric 3.
const FRAME: &[u8] = b"\0\0\0\x07\x32\x05\x1a\x01a\x68\x06";
const OK: &[u8] = b"\0\0\0\x02\x10\x01";

fn connect(port: u16, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

fn assert_acknowledged(stream: &mut TcpStream, count: usize) {
    let mut answers = vec![0; count * OK.len()];
    stream.read_exact(&mut answers).unwrap();
    assert_eq!(answers, OK.repeat(count));
}

#[test]
fn the_python_client_sends_and_queries() {
    let script = r#"
import json, sys
from riemann_client.client import Client
from riemann_client.transport import RiemannError, TCPTransport, UDPTransport
port = int(sys.argv[1])
with Client(TCPTransport('127.0.0.1', port)) as client:
    client.event(host='a', service='cpu', state='ok', metric_f=0.1)
    client.events(
        dict(host='a', service='cpu', state='critical', metric_d=0.95, tags=['db'], time=1700000000,
             description='é', attributes={'zone': 'eu'}),
        dict(host='b', service='web 1', state='ok', metric_sint64=-7, ttl=3600),
        dict(host='old', service='cpu', time=1700000000, ttl=60),
        dict(host='gone', service='cpu'),
        dict(host='gone', service='cpu', state='expired'))
    print(json.dumps(client.query('tagged "db" and (metric > 0.9 or state != "ok")'), default=list))
    for query in ['true', 'service =~ "web%" and metric = -7', 'zone ~= "^e" and time < 1800000000', 'not host']:
        print(json.dumps([event['host'] for event in client.query(query)]))
    try:
        client.query('host =')
    except RiemannError as error:
        print(json.dumps(str(error)))
with Client(UDPTransport('127.0.0.1', port)) as client:
    client.event(host='by udp')"#;
    let (Some(mut python), folder, port) = (peer("monitoring", script), Folder::new(), free_port()) else {
        return;
    };
    let running = folder.listen("tcp", port, &format!("from riemann :{port} | fork {{ index }} | to stdout"));
    let output = python.arg(port.to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers = parse_lines(&String::from_utf8_lossy(&output.stdout));
    let found = &answers[0][0];
    let fields = ["time", "state", "metric_d", "tags", "description", "attributes"].map(|name| &found[name]);
    assert_eq!(json!(fields), json!([1700000000, "critical", 0.95, ["db"], "é", {"zone": "eu"}]));
    let error = "parse error: expected a field or a value at the end";
    assert_eq!(json!(answers[1..]), json!([["a", "b"], ["b"], ["a"], [], error]));
    running.prints("by udp");
    let printed = running.stop().ends(0, "");
    assert!(
        printed
            .lines()
            .next()
            .unwrap()
            .ends_with(r#"Z","host":"a","service":"cpu","state":"ok","metric":0.1}"#)
    );
    assert_eq!(
        printed.lines().nth(1).unwrap(),
        r#"{"time":"2023-11-14T22:13:20Z","host":"a","service":"cpu","state":"critical","description":"é","metric":0.95,"tags":["db"],"attributes":{"zone":"eu"}}"#
    );
}

#[test]
fn frames_are_answered_in_order_however_they_are_cut() {
    let (folder, port) = (Folder::new(), free_port());
    let running =
        folder.listen("tcp", port, &format!("from riemann :{port} --max-frame 1k | select service, metric"));
    let mut stream = connect(port, &[&FRAME.repeat(500)[..], b"\0\0\0\0", &FRAME[..2]].concat());
    assert_acknowledged(&mut stream, 501);
    FRAME[2..].iter().for_each(|byte| stream.write_all(&[*byte]).unwrap());
    assert_acknowledged(&mut stream, 1);
    // The first event of the second frame is sound, and is not taken either.
    for (bad, reason) in
        [(&b"\x7f\0\0\0"[..], "`--max-frame` is 1000"), (b"\0\0\0\x04\x32\0\x32\x09", "cut off")]
    {
        let (mut stream, mut rest) = (connect(port, &[FRAME, bad].concat()), Vec::new());
        assert_acknowledged(&mut stream, 1);
        stream.read_to_end(&mut rest).unwrap();
        assert!(
            rest[4..].starts_with(b"\x10\0") && String::from_utf8_lossy(&rest).contains(reason),
            "{rest:?}"
        );
    }
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"\x32\x09", ("127.0.0.1", port)).unwrap();
    let exit = running.stop();
    assert_eq!(exit.stdout, "{\"service\":\"a\",\"metric\":3}\n".repeat(503));
    assert_eq!(folder.feed(&["rejects", "list"], "").stdout.matches("cannot be read").count(), 3);
}

#[test]
fn nothing_is_acknowledged_while_a_sink_is_down() {
    let (folder, port, collector) = (Folder::new(), free_port(), Collector::new());
    collector.set_down(true);
    let _running =
        folder.listen("tcp", port, &format!("from riemann :{port} | select metric | {}", collector.sink()));
    let mut stream = connect(port, FRAME);
    wait_until(|| collector.web.requests().len() > 2);
    stream.set_nonblocking(true).unwrap();
    assert!(stream.peek(&mut [0]).is_err());
    stream.set_nonblocking(false).unwrap();
    collector.set_down(false);
    assert_acknowledged(&mut stream, 1);
    assert_eq!(collector.accepted(), "{\"metric\":3}\n");
}

#[test]
fn events_survive_tls_and_udp() {
    let event = json!({"time": "2026-01-31T12:00:00.000001Z", "host": "a", "metric": 9007199254740993_u64, "ttl": 1.5,
        "tags": ["x"], "attributes": {"k": "v"}, "more": {"n": 1}});
    let mut expected = event.clone();
    expected["attributes"]["more"] =
        expected.as_object_mut().unwrap().remove("more").unwrap().to_string().into();
    let folder = Folder::new();
    certificates(&folder.path(""));
    let [server, client] =
        ["server", "client"].map(|end| format!("--cacert ca.pem --certfile {end}.pem --keyfile {end}.key"));
    for (scheme, protocol, listening, sending) in [("tls", "tcp", &*server, &*client), ("udp", "udp", "", "")]
    {
        let port = free_port();
        let running = folder.listen(protocol, port, &format!("from riemann {scheme}://:{port} {listening}"));
        assert!(is_bound("tcp", port) != is_bound("udp", port));
        let sink = format!("to riemann {scheme}://127.0.0.1:{port}");
        if scheme == "tls" {
            assert_eq!(folder.feed(&[&format!("{sink} --cacert ca.pem")], "{}").status, 1);
        }
        folder.feed(&[&format!("{sink} {sending}")], event.to_string()).ok();
        running.prints("\n");
        assert_eq!(serde_json::from_str::<Value>(&running.stop().stdout).unwrap(), expected);
    }
}

#[test]
fn the_sink_keeps_the_contract() {
    let (folder, port) = (Folder::new(), free_port());
    let receiver =
        format!("from riemann :{port} | select n = int(attributes.n), pad = attributes.pad | to out.json");
    let _running = folder.listen("tcp", port, &receiver);
    let pipeline = |port, _: &str| format!("from events.json | to riemann 127.0.0.1:{port} --timeout 2s");
    Contract::of_sink(port, &pipeline, 300, &folder.news_in("out.json")).check();
}
