//! `kafka` and `eventhub`, against librdkafka's mock cluster.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::support::binary::{Folder, SECRET};
use crate::support::client::Client;
use crate::support::contract::{Contract, WRONG};
use crate::support::outage::{check_oversized, check_sink, check_source, gathering};
use crate::support::services::{Server, certificates, python};
use crate::support::{numbered, parse_lines, sorted, wait_until};

const QUICK: &str = "-X session.timeout.ms=2000 -X heartbeat.interval.ms=200 -X fetch.wait.max.ms=20";

pub struct Kafka {
    pub client: Client,
    pub port: u16,
}

impl Kafka {
    pub fn new(topic: &str, partitions: usize) -> Option<Self> {
        let client = Client::new(include_str!("servers/kafka.py"), &[])?;
        client.ask(&format!("create({topic:?}, {partitions})"));
        Some(Self { port: client.ask("port").parse().unwrap(), client })
    }

    fn source(&self, options: &str) -> String {
        format!("from kafka :{} --topic t {QUICK} {options}", self.port)
    }

    fn sink(&self, options: &str) -> String {
        format!("to kafka :{} --topic t {options}", self.port)
    }

    fn put(&self, lines: &str) {
        self.client.call("put", &["t", lines]);
    }

    fn take(&self) -> String {
        self.client.ask("take('t')")
    }

    fn restart(&self, meanwhile: &dyn Fn()) {
        self.client.ask("set_up(False)");
        meanwhile();
        self.client.ask("set_up(True)");
    }

    /// Clients are sent to it until the test's own next call.
    pub fn front(&self, user: &str, password: &dyn Fn(u16) -> String) -> Option<Server> {
        let front = Server::start(python(include_str!("servers/sasl_front.py"))?, |command, port, folder| {
            certificates(folder);
            command.args([&port.to_string(), &self.port.to_string(), user, &password(port)]);
        });
        self.advertise(front.port);
        Some(front)
    }

    fn advertise(&self, port: u16) {
        self.client.ask(&format!("advertise({port})"));
    }
}

#[test]
fn the_sink_keeps_the_contract() {
    let Some(kafka) = Kafka::new("t", 1) else { return };
    let pipeline = |port, _: &str| {
        kafka.advertise(port);
        format!("from events.json | to kafka :{port} --topic t --timeout 3s")
    };
    Contract::of_sink(kafka.port, &pipeline, 2000, &|| kafka.take()).check();
}

#[test]
fn the_source_keeps_the_contract() {
    let (Some(kafka), round) = (Kafka::new("t", 1), Cell::new(0)) else { return };
    let fill = |lines: &str| {
        round.set(round.get() + 1);
        kafka.client.ask(&format!("create('t{}')", round.get()));
        kafka.client.call("put", &[&format!("t{}", round.get()), lines]);
    };
    let pipeline = |port, _: &str| {
        kafka.advertise(port);
        format!("from kafka :{port} --topic t{} --exit --timeout 3s {QUICK}", round.get())
    };
    Contract::of_source(kafka.port, &pipeline, 2000, &fill).check();
}

#[test]
fn outages_and_kills_lose_nothing() {
    let Some(kafka) = Kafka::new("t", 3) else { return };
    check_sink(&kafka.sink(""), &|meanwhile| kafka.restart(meanwhile), &gathering(&|| kafka.take()));
    let kafka = Kafka::new("t", 3).unwrap();
    check_source(&kafka.source(""), &|meanwhile| kafka.restart(meanwhile), &|lines| kafka.put(lines));
}

#[test]
fn a_message_that_is_too_large_or_refused_is_rejected_alone() {
    let Some(kafka) = Kafka::new("t", 1) else { return };
    check_oversized(&kafka.sink(""), 1_000_000, "too large", &|| kafka.take());
    // The broker refuses the request with both messages, and then the one with the first.
    kafka.client.ask("fail(0, 10, 10)");
    let sink = kafka.sink("-X linger.ms=200 -X enable.idempotence=false");
    Folder::new().feed(&[&sink], numbered(0..2)).ends(3, "1 record rejected");
    assert_eq!(kafka.take(), numbered([1]));
}

#[test]
fn keys_headers_and_topics_come_from_events_and_go_back_into_them() {
    let (Some(kafka), folder) = (Kafka::new("t", 4), Folder::new()) else { return };
    let sink = format!(
        "to kafka :{} --topic ${{to}} --key ${{host}} --header user=${{user}} --header fixed=yes --body ${{n}}",
        kafka.port
    );
    let input = r#"{"to":"t","n":1,"host":"foobar","user":"a=b"} {"to":"t/../x","n":2}"#;
    folder.feed(&[&sink], input).ends(3, "a topic's name has");
    // Java's murmur2 of `foobar` is -790332482.
    assert_eq!(kafka.client.ask("describe('t')"), r#"[[2,"foobar",[["user","a=b"],["fixed","yes"]],"1"]]"#);
    assert_eq!(
        folder.run(&(kafka.source("--exit --meta k") + "| set k.time = time(k.time) <= now()")).ok(),
        r#"{"value":1,"k":{"topic":"t","partition":2,"offset":0,"time":true,"key":"foobar","headers":{"user":"a=b","fixed":"yes"}}}"#
            .to_owned()
            + "\n"
    );
}

#[test]
fn each_message_is_a_whole_input() {
    let (Some(kafka), folder) = (Kafka::new("t", 1), Folder::new()) else { return };
    let bodies = r#"[b'{"a":', b'1}', __import__('gzip').compress(b'[{"n":0},{"n":1}]'), b'\x1f\x8b\x08cut', None,
        '{\n"n": 2}'.encode('utf-16'), b'{"n":3}\n{"n":4}\n']"#;
    kafka.client.ask(&format!("send('t', [{{'value': body}} for body in {}])", bodies.replace('\n', "")));
    let exit = folder.feed(&["--rejects", "rejects.json", &kafka.source("--exit")], "");
    assert_eq!(exit.ends(0, "rejected").replace("{\"value\":1}\n", ""), numbered(0..5));
    assert_eq!(parse_lines(&folder.read("rejects.json")).len(), 3);
    kafka.client.ask("create('c') or send('c', [{'value': 'a,b\\n1,2'}, {'value': 'b;c\\n3;4\\n'}])");
    let tables = folder.run(&kafka.source("--exit read csv").replace("--topic t", "--topic c"));
    assert_eq!(tables.ok(), "{\"a\":1,\"b\":2}\n{\"b\":3,\"c\":4}\n");
}

#[test]
fn offsets_are_committed_only_behind_delivery() {
    let (Some(kafka), folder) = (Kafka::new("t", 2), Folder::new()) else { return };
    kafka.put(&numbered(0..10));
    let read = |options| sorted(&folder.run(&kafka.source(options)).ok());
    assert_eq!([read("--exit"), read("--exit")], [numbered(0..10), numbered(0..10)]);
    folder.run(&(kafka.source("--exit --group g") + "| to http 127.0.0.1:9")).ends(1, "gave up");
    assert_eq!([read("--exit --group g"), read("--exit --group g")], [numbered(0..10), String::new()]);
    assert_eq!(read("--exit --group g --start beginning"), numbered(0..10));
    assert_eq!(read("--exit --start end"), "");
    folder.run(&kafka.source("-X enable.auto.commit=true")).ends(2, "would let messages be lost");
    folder.run(&kafka.source("-X no.such=1")).ends(2, "No such configuration property");
}

#[test]
fn two_pipelines_each_get_everything_and_keep_their_state() {
    let (Some(kafka), folder) = (Kafka::new("t", 2), Folder::new()) else { return };
    kafka.put(&numbered(0..4));
    let pipelines = [kafka.source(""), kafka.source("| deduplicate n")];
    let running = pipelines.each_ref().map(|pipeline| folder.launch(pipeline));
    for running in running {
        (0..4).for_each(|n| running.prints(&numbered([n])));
        running.stop().ends(0, "");
    }
    kafka.put(&numbered([2, 3, 4, 5]));
    let running = folder.launch(&pipelines[1]);
    (4..6).for_each(|n| running.prints(&numbered([n])));
    assert_eq!(sorted(&running.stop().ends(0, "")), numbered(4..6));
}

#[test]
fn members_that_come_and_go_share_the_messages_and_lose_none() {
    let Some(kafka) = Kafka::new("t", 4) else { return };
    let folders = [Folder::new(), Folder::new()];
    let start = |member: usize| folders[member].launch(&(kafka.source("--group g") + "| to out.json"));
    let seen = || folders.iter().map(|folder| folder.read("out.json")).collect::<String>();
    let count = Cell::new(0);
    let put_until = |condition: &dyn Fn() -> bool| {
        wait_until(|| {
            kafka.put(&numbered(count.replace(count.get() + 20)..count.get()));
            condition()
        })
    };
    let first = start(0);
    put_until(&|| !seen().is_empty());
    let second = start(1);
    put_until(&|| !folders[1].read("out.json").is_empty());
    first.stop().ends(0, "");
    put_until(&|| true);
    wait_until(|| seen().lines().collect::<BTreeSet<_>>().len() == count.get());
    second.stop().ends(0, "");
    assert_eq!(Folder::new().run(&kafka.source("--group g --exit")).ends(0, ""), "");
}

#[test]
fn tls_and_sasl_are_checked() {
    let (Some(kafka), folder) = (Kafka::new("t", 1), Folder::new()) else { return };
    let Some(front) = kafka.front("ann", &|_| SECRET.into()) else { return };
    let trust = format!("--cacert {}", front.path("ca.pem").display());
    let ends = [format!("to kafka :{} -t t", front.port), format!("from kafka :{} -t t --exit", front.port)];
    for end in &ends {
        folder.feed(&[&format!("{end} --tls --auth ann:{SECRET}")], numbered(0..3)).ends(1, "certificate");
        let refused = folder.feed(&[&format!("{end} {trust} --auth ann:{WRONG}")], numbered(0..3));
        assert!(!refused.stderr.contains(WRONG));
        refused.ends(1, "credentials");
    }
    let outputs =
        ends.map(|end| folder.feed(&[&format!("{end} {trust} --auth ann:{SECRET}")], numbered(0..3)).ok());
    assert_eq!(outputs, [String::new(), numbered(0..3)]);
    let raw = folder.run(&format!("from kafka -t t -X sasl.password={SECRET} --no-such-option"));
    assert!(!raw.stderr.contains(&SECRET[..10]), "{}", raw.stderr);
}

pub fn connection_string(port: u16, key: &str) -> String {
    format!("Endpoint=sb://127.0.0.1:{port}/;SharedAccessKeyName=all;SharedAccessKey={key};EntityPath=t")
}

#[test]
fn an_event_hub_is_reached_with_its_connection_string() {
    let (Some(kafka), folder) = (Kafka::new("t", 1), Folder::new()) else { return };
    let Some(front) = kafka.front("$ConnectionString", &|port| connection_string(port, SECRET)) else {
        return;
    };
    let hub = |key| {
        format!(
            "eventhub '{}' --cacert {}",
            connection_string(front.port, key),
            front.path("ca.pem").display()
        )
    };
    folder.feed(&[&format!("to {}", hub(SECRET))], numbered(0..3)).ok();
    assert_eq!(folder.run(&format!("from {} --exit", hub(SECRET))).ok(), numbered(0..3));
    for (rest, status, said) in [("--exit", 1, "credentials"), ("--no-such-option", 2, "no option")] {
        let exit = folder.run(&format!("from {} {rest}", hub(WRONG)));
        assert!(!exit.stderr.contains(&WRONG[..10]), "{}", exit.stderr);
        exit.ends(status, said);
    }
    assert_eq!(kafka.take(), numbered(0..3));
}
