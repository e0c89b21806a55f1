//! MQTT against Mosquitto, with Paho as the other client.

use std::io::{Read, Write};

use serde_json::json;

use crate::support::binary::{Folder, SECRET};
use crate::support::brokers::{Broker, LARGEST};
use crate::support::contract::Contract;
use crate::support::services::listener;
use crate::support::tls::check_tls;
use crate::support::{numbered, outage, parse_lines};

const SCRIPT: &str = "import paho.mqtt.client as mqtt, sys, uuid
def connect(name):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=not name)
    client.username_pw_set('weir', sys.argv[2])
    client.connect('127.0.0.1', int(sys.argv[1]))
    return client
def leave(client):
    client.disconnect()
    client.loop_forever()
def put(text):
    client = connect('')
    sent = [client.publish('events/in', line, 1) for line in text.splitlines()]
    while not all(message.is_published() for message in sent):
        client.loop()
    leave(client)
def take():
    client, got, mark = connect('paho'), [], str(uuid.uuid4())
    client.on_message = lambda _, __, message: got.append(message.payload.decode())
    client.subscribe('events/out/#', 1)
    client.publish('events/out/mark', mark, 1)
    while mark not in got:
        client.loop()
    leave(client)
    return ''.join(line + '\\n' for line in got if line.startswith('{'))
take()";

fn url(port: u16, password: &str) -> String {
    format!("mqtt://weir:{password}@127.0.0.1:{port}")
}

#[test]
fn the_sink_keeps_the_contract() {
    let Some(Broker { server, client, .. }) = &Broker::mosquitto(SCRIPT, "max_packet_size") else { return };
    let take = || client.ask("take()");
    let sink = |port, password: &str| format!("to {} --topic events/out/a", url(port, password));
    for version in ["5", "3.1.1"] {
        let pipeline = |port, password: &str| {
            format!("from events.json | {} --timeout 2s --protocol {version}", sink(port, password))
        };
        Contract { credential: Some(SECRET), ..Contract::of_sink(server.port, &pipeline, 500, &take) }
            .check();
    }
    outage::check_oversized(&sink(server.port, SECRET), LARGEST, "the broker's limit is 1048576", &take);
    outage::check_sink(
        &sink(server.port, SECRET),
        &|meanwhile| server.restart(meanwhile),
        &outage::gathering(&take),
    );
}

#[test]
fn the_source_keeps_the_contract() {
    let Some(Broker { server, client, .. }) = &Broker::mosquitto(SCRIPT, "max_packet_size") else { return };
    let (folder, put) = (Folder::new(), |text: &str| _ = client.call("put", &[text]));
    let source =
        |port, password: &str| format!("from {} --topic events/+ --client-id weir", url(port, password));
    let plain = source(server.port, SECRET);
    assert_eq!(folder.run(&format!("{plain} --exit")).ok(), "");
    let pipeline = |port, password: &str| format!("{} --exit --timeout 2s", source(port, password));
    Contract { credential: Some(SECRET), ..Contract::of_source(server.port, &pipeline, 500, &put) }.check();
    outage::check_source(&plain, &|meanwhile| server.restart(meanwhile), &put);

    put(&numbered(0..100));
    folder.run(&format!("{plain} --protocol 3.1.1 | head 50")).ends(1, "acknowledges too late");
    let reading = folder.launch(&format!("{plain} --protocol 3.1.1 --meta m"));
    reading.prints("{\"n\":99,");
    let events = parse_lines(&reading.stop().ok());
    assert_eq!((events.len(), &events[0]["m"]["topic"]), (100, &json!("events/in")));
    assert_eq!(folder.run(&format!("{plain} --exit")).ok(), "");
}

#[test]
fn what_the_broker_refuses_is_not_taken_for_delivered_and_a_topic_stays_text() {
    let Some(Broker { server, client, tls_port, .. }) = &Broker::mosquitto(SCRIPT, "message_size_limit")
    else {
        return;
    };
    let (folder, take) = (Folder::new(), || client.ask("take()"));
    let sink = format!("to mqtt {}", url(server.port, SECRET).replace("mqtt:", "tcp:"));
    let events = ["events/out/a", "events/out/#", "events/out/+", "events/out/\n", "$SYS/x", "forbidden"]
        .map(|topic| format!("{}\n", json!({"topic": topic})));
    folder.feed(&[&format!("{sink} --topic ${{topic}}")], events.concat()).ends(3, "5 records rejected");
    assert_eq!(take(), events[0]);
    folder.feed(&[&format!("{sink} --topic forbidden")], "{}").ends(1, "NotAuthorized");
    outage::check_oversized(&format!("{sink} --topic events/out/a"), LARGEST, "PacketTooLarge", &take);
    let secure = format!("mqtt {} --topic events/tls", url(*tls_port, SECRET).replace("mqtt:", "ssl:"));
    check_tls(server, &format!("to {secure}"), &format!("from {secure} --exit"));
}

#[test]
fn a_broker_that_lacks_version_5_is_spoken_to_in_the_older_one() {
    let (listener, port) = listener();
    let broker = std::thread::spawn(move || {
        [1, 0].map(|code| {
            let (mut stream, mut packet) = (listener.accept().unwrap().0, [0; 128]);
            assert!(stream.read(&mut packet).unwrap() > 8);
            let level = packet[8];
            stream.write_all(&[0x20, 2, 0, code]).unwrap();
            if code == 0 {
                let length = stream.read(&mut packet).unwrap();
                assert_eq!(&packet[..length], b"\x32\x07\0\x01t\0\x01{}");
                stream.write_all(&[0x40, 2, 0, 1]).unwrap();
                stream.read_to_end(&mut Vec::new()).unwrap();
            }
            level
        })
    });
    Folder::new().feed(&[&format!("to mqtt 127.0.0.1:{port} --topic t")], "{}").ok();
    assert_eq!(broker.join().unwrap(), [5, 4]);
}
