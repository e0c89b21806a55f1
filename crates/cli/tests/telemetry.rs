//! OTLP, remote write, Fluent Bit and InfluxDB, with real peers where there are any.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::Contract;
use crate::support::services::{Server, free_port, peer, program};
use crate::support::web::{Web, accepted, answer};
use crate::support::{parse_lines, wait_until};

/// Returns the status and the body.
fn post(port: u16, path: &str, headers: &[&str], body: impl AsRef<[u8]>) -> (u16, String) {
    let (body, headers) =
        (body.as_ref(), headers.iter().flat_map(|header| [header, "\r\n"]).collect::<String>());
    let head = format!("POST {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    stream.read_to_end(&mut answer).unwrap();
    let answer = String::from_utf8_lossy(&answer);
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

const JSON: &str = "Content-Type: application/json";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

#[track_caller]
fn assert_has(event: &Value, wanted: Value) {
    wanted
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(&event[name], value, "{name} of {event}"));
}

#[test]
fn the_opentelemetry_sdk_sends_all_three_signals() {
    let Some(mut python) = peer("opentelemetry", include_str!("servers/otlp_sender.py")) else { return };
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.listen("tcp", port, &format!("from otlp :{port} --token {SECRET}"));
    python.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"));
    python.env("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer%20{SECRET}"));
    let output = python.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let events = parse_lines(&running.stop().stdout);
    let [span, log, sum, histogram, exponential] = &events[..] else { panic!("{events:?}") };
    events.iter().for_each(|event| {
        assert_has(event, json!({"host": "web1", "service": "shop", "scope": {"name": "lib"}}))
    });
    assert_has(
        span,
        json!({"signal": "span", "time": "2001-09-09T01:46:40.00000025Z", "name": "pay", "metric": 250,
        "kind": "server", "state": "error", "description": "declined", "attributes": {"n": -3, "ok": false, "ids": [1.5, 2.5]},
        "events": [{"time": "2001-09-09T01:46:40.000000005Z", "name": "retry"}]}),
    );
    assert_eq!(span["trace_id"].as_str().unwrap().len(), 32);
    assert_has(
        log,
        json!({"signal": "log", "time": "2001-09-09T01:46:40Z", "severity": "WARN", "severity_number": 13,
        "message": {"said": ["é"]}, "trace_id": span["trace_id"], "span_id": span["span_id"]}),
    );
    assert_has(
        sum,
        json!({"name": "stock", "type": "sum", "temporality": "cumulative", "metric": -2, "attributes": {"item": "x"}}),
    );
    assert_has(
        histogram,
        json!({"unit": "s", "count": 1, "sum": 1.5, "max": 1.5, "bounds": [1.0, 2.0], "counts": [0, 1, 0]}),
    );
    assert_has(
        exponential,
        json!({"type": "exponential_histogram", "count": 1, "positive": {"offset": -3, "counts": [1]}}),
    );
}

#[test]
fn otlp_takes_json_and_refuses_what_it_cannot_read() {
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.listen("tcp", port, &format!("from otlp :{port} --max-body 2Mi"));
    let logs = |resource: Value, records: Value| {
        let resource = json!({"attributes": [{"key": "service.name", "value": resource}]});
        let body = json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]});
        post(port, "/v1/logs", &[JSON], body.to_string())
    };
    let record = json!({"timeUnixNano": "1000000000000000001", "traceId": "AB01", "body": {"intValue": "-5"}, "new": 1});
    assert_eq!(logs(json!({"stringValue": "s"}), json!([record])), (200, "{}".into()));
    let deep = (0..65).fold(json!({}), |inner, _| json!({"arrayValue": {"values": inner}}));
    assert!(
        matches!(logs(deep, json!([{}])), (400, said) if said.contains(r#"{"message":"#) && said.contains("64 deep"))
    );
    assert_eq!(logs(json!({}), json!([record, 7])).0, 400);
    assert_eq!(logs(json!({"stringValue": "x".repeat(1 << 20)}), json!(vec![json!({}); 40])).0, 413);
    let protobuf = ["Content-Type: application/x-protobuf"];
    assert_eq!(post(port, "/v1/traces", &protobuf, ""), (200, String::new()));
    let refused = [("/v1/traces", &protobuf[..]), ("/v1/other", &protobuf), ("/v1/logs", &[FORM])];
    assert_eq!(refused.map(|(path, headers)| post(port, path, headers, "\n\x05").0), [400, 404, 415]);
    assert_eq!(
        running.stop().stdout,
        "{\"time\":\"2001-09-09T01:46:40.000000001Z\",\"signal\":\"log\",\"service\":\"s\",\"message\":-5,\
         \"trace_id\":\"ab01\",\"resource\":{\"service.name\":\"s\"}}\n"
    );
}

#[test]
fn fluent_bit_is_read_in_each_of_its_formats() {
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.listen("tcp", port, &format!("from fluent-bit :{port}"));
    let record = r#"{"date":1.5,"log":"a"}"#;
    for body in [
        format!("[{record}]"),
        record.repeat(2),
        r#"{"date":"1970-01-01T00:00:01.500000Z","log":"a"}"#.into(),
    ] {
        assert_eq!(post(port, "/", &[JSON], body).0, 200);
    }
    let entry = b"\x92\x92\xd7\0\0\0\0\x01\x1d\xcd\x65\0\x80\x81\xa3log\xa1a";
    assert_eq!(post(port, "/", &["Content-Type: application/msgpack"], entry).0, 200);
    assert_eq!(post(port, "/", &[JSON], format!("{record}\n{{oops\n{record}\n")).0, 400);
    assert_eq!(post(port, "/", &[JSON], r#"{"date":1,"time":"own"}"#).0, 200);
    let expected =
        "{\"time\":\"1970-01-01T00:00:01.5Z\",\"log\":\"a\"}\n".repeat(7) + "{\"date\":1,\"time\":\"own\"}\n";
    assert_eq!(running.stop().stdout, expected);
}

fn victoria_metrics(program_name: &str, arguments: &[&str]) -> Option<Server> {
    Some(Server::start(program(&format!("victoria-metrics/usr/bin/{program_name}"))?, |command, port, _| {
        command.arg(format!("-httpListenAddr=127.0.0.1:{port}")).args(arguments);
    }))
}

#[test]
fn vmagent_writes_to_weir() {
    let (folder, port) = (Folder::new(), free_port());
    let url = format!("-remoteWrite.url=http://127.0.0.1:{port}/api/v1/write");
    let running = folder.listen("tcp", port, &format!("from prometheus :{port}"));
    let Some(agent) = victoria_metrics("vmagent", &[&url, "-remoteWrite.tmpDataPath=queue"]) else { return };
    assert_eq!(
        post(
            agent.port,
            "/api/v1/import/prometheus",
            &[],
            "up{job=\"é\"} 0 1700000000123\nlimit +Inf 1700000000000\n"
        )
        .0,
        204
    );
    running.prints("limit");
    assert_eq!(
        post(port, "/", &["Content-Type: application/x-protobuf;proto=io.prometheus.write.v2.Request"], "").0,
        415
    );
    assert_eq!(
        [&b"\xff\xff\xff\x7f"[..], b"\x05x", b"\0"].map(|body| post(port, "/", &[], body).0),
        [413, 400, 204]
    );
    assert_eq!(
        running.stop().stdout,
        "{\"time\":\"2023-11-14T22:13:20.123Z\",\"name\":\"up\",\"metric\":0.0,\"attributes\":{\"job\":\"é\"}}\n\
         {\"time\":\"2023-11-14T22:13:20Z\",\"name\":\"limit\",\"metric\":\"+Inf\",\"attributes\":{}}\n"
    );
}

#[test]
fn a_native_histogram_keeps_its_buckets() {
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.listen("tcp", port, &format!("from prometheus :{port} | drop time"));
    let field = |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    // A count of 3 and the schema -1; one span from 1, of two buckets; their deltas 2 and -1; the time.
    let histogram =
        [&[0x08, 3, 0x20, 1][..], &field(11, &[0x08, 2, 0x10, 2]), &field(12, &[4, 1]), &[0x78, 1]].concat();
    let request = field(
        1,
        &[field(1, &[field(1, b"__name__"), field(2, b"h")].concat()), field(4, &histogram)].concat(),
    );
    // Snappy's form for one short literal.
    assert_eq!(
        post(port, "/", &[], [&[request.len() as u8, (request.len() as u8 - 1) << 2][..], &request].concat())
            .0,
        204
    );
    let histogram = &parse_lines(&running.stop().ok())[0]["histogram"];
    let found = ["count", "schema", "positive_spans", "positive_deltas"].map(|name| &histogram[name]);
    assert_eq!(json!(found), json!([3, -1, [{"offset": 1, "length": 2}], [2, -1]]));
}

/// It would end a tag, a field and a line.
const AWKWARD: &str = "a,b=c \"d\\,e\nevil v=1";

#[test]
fn victoria_metrics_returns_what_weir_wrote() {
    let Some(server) =
        victoria_metrics("victoria-metrics", &["-storageDataPath=data", "-retentionPeriod=100y"])
    else {
        return;
    };
    let events = [(20, 2.5), (10, 1.0)].map(|(second, metric)| {
        json!({"time": 1_700_000_000 + second, "host": AWKWARD, "service": "cpu load", "metric": metric, "attributes": {"a.b": 1}})
    });
    for sink in ["prometheus", "influxdb --bucket b --org o --token t --measurement m --compress gzip"] {
        Folder::new()
            .feed(&[&format!("to {sink} 127.0.0.1:{}", server.port)], json!(events).to_string())
            .ok();
    }
    let mut series = Vec::new();
    wait_until(|| {
        post(server.port, "/internal/force_flush", &[], "");
        series = parse_lines(&post(server.port, "/api/v1/export", &[FORM], "match[]={__name__=~\".%2B\"}").1);
        series.len() >= 2
    });
    series.sort_by_key(|series| series["metric"]["__name__"].to_string());
    let labels = [
        json!({"__name__": "cpu_load", "host": AWKWARD, "service": "cpu load", "a_b": "1"}),
        json!({"__name__": "m_metric", "host": AWKWARD.replace('\n', " "), "service": "cpu load", "a.b": "1"}),
    ];
    let times = [1_700_000_010_000_u64, 1_700_000_020_000];
    assert_eq!(
        series,
        labels.map(|labels| json!({"metric": labels, "values": [1, 2.5], "timestamps": times}))
    );
}

#[test]
fn influxdb_returns_what_weir_wrote() {
    let Some(influxd) = program("influxdb/usr/bin/influxd") else { return };
    let server = Server::start(influxd, |command, port, folder| {
        let configuration = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:{}'\n[meta]\ndir = 'meta'
             [data]\ndir = 'data'\nwal-dir = 'wal'\n[monitor]\nstore-enabled = false\n[http]\nbind-address = '127.0.0.1:{port}'",
            free_port()
        );
        std::fs::write(folder.join("influxdb.conf"), configuration).unwrap();
        command.args(["run", "-config", "influxdb.conf"]);
    });
    let query = |text: &str| {
        let answer = post(server.port, "/query?db=flows&epoch=s", &[FORM], format!("q={text}")).1;
        serde_json::from_str::<Value>(&answer).unwrap()["results"][0]["series"].take()
    };
    query("CREATE DATABASE flows");
    let events = json!([
        {"time": 1, "service": "m", "host": "a,b=c \n\\", "metric": 1, "in": {"text": AWKWARD, "id": 9007199254740993_u64}},
        {"time": 2, "service": "m", "metric": "a conflict"},
        {"time": 3, "service": "m", "metric": 0.5, "up": true},
        {"n": 1},
        {"n": 2},
    ]);
    let (folder, sink) = (Folder::new(), format!("to influxdb 127.0.0.1:{} --database flows", server.port));
    folder.feed(&[&sink], events.to_string()).ends(3, "field type conflict");
    let expected = json!({
        "name": "m",
        "columns": ["time", "host", "in.id", "in.text", "metric", "service", "up"],
        "values": [
            [1, "a,b=c  \\\\ ", 9007199254740993_u64, AWKWARD.replace('\n', "\\n"), 1, "m", null],
            [3, null, null, null, 0.5, "m", true],
        ],
    });
    assert_eq!(query("SELECT * FROM m")[0], expected);
    assert_eq!(query("SELECT count(n) FROM events")[0]["values"][0][1], 2);

    let configuration = format!(
        "accountName: a\naccountKey: a2V5\ncontainerName: flows\noutput: fluxdb\nfluxdb: {{server: '127.0.0.1:{}'}}",
        server.port
    );
    folder.write("b.yaml", configuration);
    let converted = folder.feed(&["convert", "b.yaml"], "").ok();
    let sink = converted[converted.find("to influxdb").unwrap()..].lines().next().unwrap();
    let tuples = [1, 2].map(|port| format!("1750000010,10.9.0.4,203.0.113.9,{port},443,T,O,A,E,2,130,1,60"));
    let log = json!({"records": [{"time": "2025-06-15T15:13:00Z", "category": "NetworkSecurityGroupFlowEvent",
        "properties": {"Version": 2, "flows": [{"rule": "web", "flows": [{"mac": "M", "flowTuples": tuples}]}]}}]});
    folder.feed(&[&format!("read azure-flow-logs | {sink}")], log.to_string()).ok();
    let flows = query("SELECT src_port, src_bytes FROM flows");
    assert_eq!(flows[0]["values"], json!([[1750000010, "1", 130], [1750000010, "2", 130]]));
}

#[test]
fn influxdb_keeps_the_contract() {
    let kept = Arc::<Mutex<String>>::default();
    let keeping = kept.clone();
    let web = Web::new(move |_, request| {
        if request.line != "POST /api/v2/write?bucket=b&org=o"
            || request.header("authorization") != format!("Token {SECRET}")
        {
            return answer(401, &[], "");
        }
        for line in request.text().lines() {
            let (n, pad) = line.split(' ').nth(1).unwrap()[2..].split_once(".0,pad=").unwrap();
            keeping.lock().push_str(&format!("{{\"n\":{n},\"pad\":{pad}}}\n"));
        }
        accepted()
    });
    let pipeline = |port, key: &str| {
        format!(
            "from events.json | to influxdb 127.0.0.1:{port} --bucket b --org o --token {key} --timeout 2s"
        )
    };
    let take = || std::mem::take(&mut *kept.lock());
    Contract {
        credential: Some(SECRET),
        speaks_http: true,
        ..Contract::of_sink(web.port, &pipeline, 300, &take)
    }
    .check();
}

#[test]
fn prometheus_keeps_the_contract() {
    let (folder, port) = (Folder::new(), free_port());
    let receiver = format!(
        "from prometheus :{port} --token {SECRET} | select n = int(metric), pad = attributes.pad | to out.json"
    );
    let _running = folder.listen("tcp", port, &receiver);
    // The digests keep the request from being compressed to less than the proxy waits for.
    let shaping =
        "select name = sha256(string(n)), host = sha256(string(-n)), metric = n, attributes = {pad: pad}";
    let pipeline = |port, key: &str| {
        format!("from events.json | {shaping} | to prometheus 127.0.0.1:{port} --bearer {key} --timeout 2s")
    };
    let take = folder.news_in("out.json");
    let contract = Contract::of_sink(port, &pipeline, 1000, &take).in_any_order();
    Contract { credential: Some(SECRET), speaks_http: true, ..contract }.check();
}
