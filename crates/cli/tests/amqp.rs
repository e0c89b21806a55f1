//! AMQP against RabbitMQ, with pika as the other client.

use serde_json::json;

use crate::support::binary::{Folder, SECRET};
use crate::support::brokers::{Broker, LARGEST};
use crate::support::contract::Contract;
use crate::support::tls::check_tls;
use crate::support::{numbered, outage, parse_lines, sorted, wait_until};

const SCRIPT: &str = "import pika, sys
def do(work):
    with pika.BlockingConnection(pika.URLParameters(f'amqp://weir:{sys.argv[2]}@127.0.0.1:{sys.argv[1]}/')) as connection:
        return work(connection.channel())
def put(text, queue='weir'):
    def work(channel):
        channel.queue_declare(queue, durable=True)
        channel.tx_select()
        for line in text.splitlines():
            channel.basic_publish('', queue, line, pika.BasicProperties(delivery_mode=2, headers={'by': ['pika', 1]}))
        channel.tx_commit()
    do(work)
def take(queue='weir'):
    def work(channel):
        text = ''
        while (body := channel.basic_get(queue, auto_ack=True)[2]) is not None:
            text += body.decode() + '\\n'
        return text
    return do(work)
put('')";

fn url(port: u16, password: &str) -> String {
    format!("amqp://weir:{password}@127.0.0.1:{port}")
}

#[test]
fn the_sink_keeps_the_contract_and_no_unroutable_message_vanishes() {
    let Some(Broker { server, client, .. }) = &Broker::rabbitmq(SCRIPT) else { return };
    let (take, sink) = (|| client.ask("take()"), format!("to {}", url(server.port, SECRET)));
    let pipeline =
        |port, password: &str| format!("from events.json | to {} --timeout 4s", url(port, password));
    Contract { credential: Some(SECRET), ..Contract::of_sink(server.port, &pipeline, 500, &take) }.check();
    outage::check_oversized(&sink, LARGEST, "larger than configured max size", &take);

    let folder = Folder::new();
    client.ask("do(lambda channel: channel.queue_bind('weir', 'amq.topic', 'odd.1'))");
    let pipeline = format!("{sink} --exchange amq.topic --routing-key odd.${{n % 2}}");
    folder.feed(&["--rejects", "rejects.json", &pipeline], numbered(0..100)).ends(0, "50 records rejected");
    assert_eq!(take(), numbered((1..100).step_by(2)));
    let rejected: Vec<_> =
        parse_lines(&folder.read("rejects.json")).iter().map(|letter| letter["data"].clone()).collect();
    assert_eq!(rejected, numbered((0..100).step_by(2)).lines().map(|line| json!(line)).collect::<Vec<_>>());
    folder
        .feed(&[&format!("{sink} --exchange amq.topic --routing-key none")], "{}")
        .ends(1, "bind one to the exchange");
    folder.feed(&[&format!("{sink} --exchange none")], "{}").ends(1, "no exchange");

    // A queue with settings of its own is left as it is, and what it refuses is held.
    client.ask("do(lambda channel: channel.queue_declare('short', durable=True, arguments={'x-max-length': 1, 'x-overflow': 'reject-publish'}))");
    folder.feed(&[&format!("{sink} --queue short")], numbered(0..2)).ends(1, "is the queue full?");
    outage::check_sink(&sink, &|meanwhile| server.restart(meanwhile), &outage::gathering(&take));
}

#[test]
fn the_source_keeps_the_contract_and_reads_past_its_window() {
    let Some(Broker { server, client, tls_port, .. }) = &Broker::rabbitmq(SCRIPT) else { return };
    let (put, source) =
        (|text: &str| _ = client.call("put", &[text]), format!("from {}", url(server.port, SECRET)));
    let pipeline =
        |port, password: &str| format!("from {} --exit --prefetch 70 --timeout 2s", url(port, password));
    Contract { credential: Some(SECRET), ..Contract::of_source(server.port, &pipeline, 500, &put) }.check();

    let folder = Folder::new();
    put(&numbered(0..50));
    let events = parse_lines(&folder.run(&format!("{source} --prefetch 10 --meta m | head 45")).ok());
    assert_eq!((events.len(), &events[44]["m"]["headers"]), (45, &json!({"by": ["pika", 1]})));
    assert!(client.ask("take()").ends_with(&numbered(45..50)));

    // Each file that is complete opens the window a little.
    put(&numbered(0..5000));
    let writing = folder.launch(&format!("{source} --prefetch 20 | to file out.parquet --max-age 100ms"));
    wait_until(|| folder.run("from out*.parquet").stdout.lines().count() >= 5000);
    writing.stop().ok();
    assert_eq!(sorted(&folder.run("from out*.parquet").ok()), numbered(0..5000));

    let secure = url(*tls_port, SECRET).replace("amqp:", "amqps:");
    let route = "--exchange amq.topic --routing-key a.b";
    check_tls(server, &format!("to {secure} {route}"), &format!("from {secure} {route} --exit"));
    outage::check_source(&source, &|meanwhile| server.restart(meanwhile), &put);
}
