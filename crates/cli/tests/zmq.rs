//! `zmq`, against pyzmq.

use std::io::Write;

use crate::support::binary::Folder;
use crate::support::contract::{Contract, events};
use crate::support::proxy::{Proxy, Trouble};
use crate::support::running::Running;
use crate::support::services::{free_port, is_bound, python};
use crate::support::{numbered, parse_lines, wait_until};

/// Runs Python with `socket` set up as in `SUB connect` or `XPUB bind`. A publisher waits for a subscriber.
fn peer(role: &str, port: u16, script: &str) -> Option<Running> {
    let (kind, verb) = role.split_once(' ').unwrap();
    let ready = if kind == "SUB" { "socket.subscribe(b'')" } else { "socket.recv()" };
    let whole = format!(
        "import json, time, zmq\ncontext = zmq.Context()\nsocket = context.socket(zmq.{kind})\nsocket.rcvhwm = 1\n\
         socket.{verb}('tcp://127.0.0.1:{port}')\n{ready}\n{script}\nsocket.close()\ncontext.term()"
    );
    Some(Running::spawn(&mut python(&whole)?))
}

/// Prints each message as a JSON string, up to the one that ends in `last`.
fn until(last: &str) -> String {
    format!(
        "while True:\n    text = socket.recv_string()\n    print(json.dumps(text))\n    if text.endswith({last:?}): break"
    )
}

fn messages(peer: Running) -> Vec<String> {
    parse_lines(&peer.wait().ok()).iter().map(|text| text.as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_publisher_waits_for_a_subscriber_and_drains_before_it_exits() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("events.json", numbered(0..100_000));
    for pipeline in ["from events.json | to zmq", "load events.json | save zmq"] {
        let weir = folder.listen("tcp", port, &format!("{pipeline} :{port}"));
        let Some(subscriber) = peer("SUB connect", port, &until(&numbered([99_999]))) else { return };
        weir.wait().ends(0, "");
        let messages = messages(subscriber);
        assert!(
            messages.len() > 1 && messages.iter().all(|text| text.starts_with('{') && text.ends_with("}\n"))
        );
        assert!(messages.concat() == numbered(0..100_000));
    }
}

#[test]
fn a_slow_subscriber_misses_nothing() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("wide.json", format!("{{\"a\":\"{}\"}}\n", "x".repeat(20_000)).repeat(1500) + "{}\n");
    let script = "time.sleep(1)\nprint(sum(1 for _ in iter(socket.recv, b'{}\\n')))";
    let Some(subscriber) = peer("SUB bind", port, script) else { return };
    folder.run(&format!("from wide.json | to zmq localhost:{port} --connect --batch-events 1")).ends(0, "");
    assert_eq!(subscriber.wait().ok(), "1500\n");
}

#[test]
fn a_publisher_holds_its_events_again_when_the_last_subscriber_has_left() {
    let (folder, port) = (Folder::new(), free_port());
    let mut weir =
        folder.listen("tcp", port, &format!("from stdin --follow | to zmq :{port} --separate write csv"));
    let mut stdin = weir.stdin();
    for n in 0..2 {
        stdin.write_all(numbered([n]).as_bytes()).unwrap();
        let Some(subscriber) = peer("SUB connect", port, &until("\n")) else { return };
        assert_eq!(messages(subscriber), [format!("n\n{n}\n")]);
        // weir has seen the subscriber go once it has closed its own end.
        wait_until(|| {
            std::fs::read_to_string("/proc/net/tcp").unwrap().lines().all(|line| {
                let columns: Vec<_> = line.split_whitespace().collect();
                !columns[1].ends_with(&format!(":{port:04X}")) || !["01", "08"].contains(&columns[3])
            })
        });
    }
    weir.stop().ends(0, "has left");
}

#[test]
fn a_subscriber_joins_messages_filters_and_outlasts_its_publishers() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.launch(&format!("from zmq :{port} --filter a read lines"));
    for script in [
        "for text in [b'a1 ', b'b\\n', b'a2\\n']: socket.send(text)",
        "socket.send_multipart([b'a', b'3\\n'])",
    ] {
        let Some(publisher) = peer("XPUB bind", port, script) else { return };
        publisher.wait().ok();
    }
    weir.says("no publisher is at");
    assert_eq!(weir.stop().ends(0, ""), "{\"line\":\"a1 a2\"}\n{\"line\":\"a3\"}\n");
}

#[test]
fn a_subscriber_that_binds_can_read_each_message_apart() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("from zmq :{port} --bind --separate read lines"));
    let Some(publisher) = peer("XPUB connect", port, "socket.send(b'a')\nsocket.send(b'b')") else { return };
    publisher.wait().ok();
    assert_eq!(weir.stop().ok(), "{\"line\":\"a\"}\n{\"line\":\"b\"}\n");
    folder.run("from zmq --bind --connect").ends(2, "not both");
}

#[test]
fn a_subscriber_comes_back_after_a_message_that_is_too_long() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.launch(&format!("from zmq :{port}"));
    let script = "socket.send(bytes(65 << 20))\nwhile socket.recv()[0] != 1: pass\nsocket.send(b'{}')";
    let Some(_publisher) = peer("XPUB bind", port, script) else { return };
    weir.prints("{}");
    assert_eq!(weir.stop().ends(0, ""), "{}\n");
}

#[test]
fn a_bad_network_delays_or_loses_messages_but_never_tears_one() {
    for trouble in [Trouble::Refuse, Trouble::Slow, Trouble::Cut(100_003)] {
        let (folder, port) = (Folder::new(), free_port());
        let mut publisher =
            folder.listen("tcp", port, &format!("from stdin --follow | to zmq :{port} --batch-events 999"));
        let (proxy, mut stdin) = (Proxy::new(port, trouble), publisher.stdin());
        let subscriber = folder.launch(&format!("from zmq :{}", proxy.port));
        let feeding =
            std::thread::spawn(move || stdin.write_all(events().as_bytes()).map(|()| stdin).unwrap());
        if trouble == Trouble::Refuse {
            subscriber.says("no publisher is at");
            proxy.mend();
        }
        let mut stdin = feeding.join().unwrap();
        wait_until(|| (stdin.write_all(b"{}\n").unwrap(), subscriber.has_printed("{}")).1);
        let has_warned = publisher.stop().stderr.contains("what was on its way to it is lost");
        assert_eq!(has_warned, trouble == Trouble::Cut(100_003), "{trouble:?}");
        let arrived = subscriber.stop().ends(0, "").replace("{}\n", "");
        let numbers = Vec::from_iter(parse_lines(&arrived).iter().map(|event| event["n"].as_u64().unwrap()));
        assert!(numbers.is_sorted_by(|one, next| one < next) && numbers.len() > 7000, "{trouble:?}");
        assert_eq!(arrived == events(), trouble != Trouble::Cut(100_003), "{trouble:?}");
    }
}

#[test]
fn the_subscriber_keeps_the_contract() {
    let port = free_port();
    let script = r#"socket.setsockopt(zmq.XPUB_VERBOSE, 1)
while True:
    for first in range(0, 30000, 1000):
        socket.send(b''.join(b'{"n":%d}\n' % n for n in range(first, first + 1000)))
    while socket.recv()[0] != 1: pass"#;
    let Some(_publisher) = peer("XPUB bind", port, script) else { return };
    wait_until(|| is_bound("tcp", port));
    let pipeline = &|port, _: &str| format!("from zmq :{port} | head 30000");
    let contract = Contract::bare(port, pipeline, None);
    contract.waits_for_its_peer("no publisher is at");
    contract.delivers_through(Trouble::Slow);
    let arrived = contract.cut().ends(0, "what was published in between is lost");
    assert_eq!(parse_lines(&arrived).len(), 30_000);
}

#[test]
fn the_publisher_keeps_the_contract() {
    let (folder, port) = (Folder::new(), free_port());
    let path = folder.path("heard.json");
    let script = format!(
        "while True:\n    message = socket.recv()\n    with open({path:?}, 'ab') as file: file.write(message)"
    );
    let Some(_subscriber) = peer("SUB bind", port, &script) else { return };
    wait_until(|| is_bound("tcp", port));
    let take = || {
        folder.comes_to_hold("heard.json", &numbered([29_999]));
        (folder.read("heard.json"), std::fs::remove_file(&path).unwrap()).0
    };
    let pipeline = &|port, _: &str| format!("from events.json | to zmq :{port} --connect");
    let contract = Contract::bare(port, pipeline, Some(&take));
    contract.waits_for_its_peer("no subscriber is at");
    contract.delivers_through(Trouble::Slow);
}
