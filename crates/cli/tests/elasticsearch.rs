//! `to elasticsearch`, against OpenSearch and against scripted answers.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::binary::{Folder, SECRET};
use crate::support::client::Client;
use crate::support::contract::{Contract, WRONG};
use crate::support::outage::{check_oversized, check_sink};
use crate::support::services::{Server, free_port, program};
use crate::support::web::{Web, answer};
use crate::support::{numbered, parse_lines, wait_for};

const CLIENT: &str = "import json, sys, warnings, opensearchpy
warnings.simplefilter('ignore')
client = opensearchpy.OpenSearch(sys.argv[1], timeout=60)
def is_ready():
    try:
        return client.cluster.health(wait_for_status='yellow')['status'] != 'red'
    except opensearchpy.TransportError:
        return False
def documents(index):
    if not is_ready() or not client.indices.exists(index=index):
        return ''
    client.indices.refresh(index=index)
    hits = client.search(index=index, size=10000, body={'sort': {'_id': {'unmapped_type': 'keyword'}}})['hits']['hits']
    return ''.join(json.dumps(hit['_source'], separators=(',', ':')) + '\\n' for hit in hits)
def take(index):
    return (documents(index), client.indices.delete(index=index, ignore_unavailable=True))[0]
";

/// It refuses to run as root, so root runs it as another user of a namespace of its own.
fn opensearch() -> Option<(Server, Client)> {
    let program = program("opensearch/bin/opensearch")?;
    let home = std::path::Path::new(program.get_program()).ancestors().nth(2)?.to_owned();
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "unshare" } else { "env" });
    command
        .args(rustix::process::geteuid().is_root().then_some("--map-user=1000"))
        .arg(program.get_program())
        .process_group(0);
    let server = Server::start(command, |command, port, folder| {
        std::fs::create_dir_all(home.join("libexec/opensearch/plugins")).unwrap();
        let config = folder.join("config");
        Command::new("cp")
            .arg("-rL")
            .arg(home.join("libexec/opensearch/config"))
            .arg(&config)
            .status()
            .unwrap();
        let options = std::fs::read_to_string(config.join("jvm.options")).unwrap();
        let options = options.replace("logs/", &format!("{}/", folder.display()));
        std::fs::write(
            config.join("jvm.options"),
            options + "\n-Xms384m\n-Xmx384m\n-XX:TieredStopAtLevel=1\n-Djava.net.preferIPv4Stack=true\n",
        )
        .unwrap();
        let settings = format!(
            "network.host=127.0.0.1 http.port={port} transport.port={} discovery.type=single-node http.max_content_length=2mb
             cluster.routing.allocation.disk.threshold_enabled=false path.data={1}/data path.logs={1}/logs",
            free_port(),
            folder.display()
        );
        command.args(settings.split_whitespace().map(|setting| format!("-E{setting}"))).envs([
            ("OPENSEARCH_JAVA_HOME", &*home.join("lib/jvm")),
            ("OPENSEARCH_PATH_CONF", &config),
            ("OPENSEARCH_TMPDIR", folder),
        ]);
    });
    let client = Client::new(CLIENT, &[&format!("http://127.0.0.1:{}", server.port)])?;
    wait_for(Duration::from_secs(120), || client.ask("is_ready()") == "true");
    Some((server, client))
}

/// One test, as the server is slow to start.
#[test]
fn opensearch_gets_each_event_once() {
    let (Some((server, client)), folder) = (opensearch(), Folder::new()) else { return };
    let sink =
        |options: &str| format!("to opensearch :{} {options}", server.port).replace(" :", " 127.0.0.1:");
    let take = |index| client.call("take", &[index]);

    let input = r#"{"n":1,"at":"a"} {"n":"many","at":"a"} {"n":2,"at":"b"} {"n":3,"at":".hidden"} {"n":4,"at":"UPPER"}"#;
    let exit = folder.feed(
        &["--rejects", "rejects.json", &sink("--index ${at} --compress gzip write json --pretty")],
        input,
    );
    exit.ends(0, "3 records rejected");
    assert_eq!([take("a"), take("b")], ["{\"n\":1,\"at\":\"a\"}\n", "{\"n\":2,\"at\":\"b\"}\n"]);
    assert!(folder.read("rejects.json").contains("mapper_parsing_exception: failed to parse field [n]"));

    for (version, options, kept) in [(1, "", 1), (2, "", 2), (3, "--create", 2)] {
        folder
            .feed(&[&sink(&format!("--id ${{k}} {options}"))], format!(r#"{{"k":"a\"/b","v":{version}}}"#))
            .ok();
        assert_eq!(parse_lines(&client.ask("documents('weir')")), [json!({"k": "a\"/b", "v": kept})]);
    }

    client.ask(
        "client.indices.put_index_template(name='s', body={'index_patterns': ['logs-*'], 'data_stream': {}})",
    );
    let stamped = "{\"@timestamp\":\"2026-01-31T12:00:00Z\"}\n".repeat(2);
    folder.feed(&[&sink("--index logs-x")], stamped.clone() + "{}").ends(3, "timestamp");
    assert_eq!(client.ask("documents('logs-x')"), stamped);

    check_oversized(&sink("--index big"), 2 << 20, "413", &|| take("big"));
    let pipeline = |port, _: &str| {
        format!("from events.json | to elasticsearch 127.0.0.1:{port} --index c --timeout 10s")
    };
    let delivered = || {
        let documents = take("c");
        assert_eq!(documents.lines().count(), 1000, "a request that was sent again has added documents");
        documents
    };
    Contract { speaks_http: true, ..Contract::of_sink(server.port, &pipeline, 1000, &delivered) }
        .in_any_order()
        .check();
    check_sink(&sink("--index o"), &|meanwhile| server.restart(meanwhile), &|| client.ask("documents('o')"));
}

#[test]
fn only_the_items_that_may_be_retried_are_sent_again() {
    let web = Web::new(|number, request| {
        let statuses: &[u16] = [&[201, 429, 400, 503, 409][..], &[403, 201], &[201]][number];
        let item = |status| json!({"create": {"status": status, "error": {"type": "trouble", "reason": "as scripted"}}});
        assert_eq!(request.header("authorization"), format!("ApiKey {SECRET}"));
        answer(200, &[], json!({"items": statuses.iter().map(item).collect::<Vec<_>>()}).to_string())
    });
    let sink =
        format!("to elasticsearch 127.0.0.1:9 {} --api-key {SECRET} --pipeline p", web.url("/behind/"));
    Folder::new().feed(&[&sink], numbered(0..5)).ends(3, "answered 400, trouble: as scripted");
    let sent: Vec<Vec<Value>> = web.bodies().iter().map(|body| parse_lines(body)).collect();
    assert_eq!(sent[1], [&sent[0][2..4], &sent[0][6..8]].concat());
    assert_eq!(sent[2], sent[0][2..4]);
    assert!(
        web.requests()[0].line.starts_with("POST /behind/_bulk?")
            && web.requests()[0].line.ends_with("&pipeline=p")
    );
}

#[test]
fn a_refused_login_or_a_foreign_answer_accepts_nothing() {
    for (status, said) in [(401, "credentials"), (200, "does not answer as the service would")] {
        let web = Web::new(move |_, request| {
            answer(status, &[], format!("<p>{}", request.header("authorization")))
        });
        let exit = Folder::new()
            .feed(&[&format!("to elasticsearch {} --api-key {WRONG}", web.url(""))], numbered(0..1));
        assert!(!exit.stderr.contains(WRONG), "{}", exit.stderr);
        exit.ends(1, said);
    }
}
