//! `tcp`, `udp` and `unix`.

use std::io::{BufRead, BufReader, Read, Write, read_to_string};
use std::net::{Shutdown, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::support::binary::{Exit, Folder};
use crate::support::contract::{Contract, events};
use crate::support::proxy::Trouble;
use crate::support::services::{certificates, free_port, is_bound, listener, python};
use crate::support::{numbered, parse_lines, wait_until};

fn connect(port: u16, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

/// The port of a server that gives each client the events.
fn giver() -> u16 {
    let (listener, port) = listener();
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| _ = stream.unwrap().write_all(events().as_bytes()))
    });
    port
}

/// The port of a server that takes all, and what each client has sent.
fn taker() -> (u16, mpsc::Receiver<String>) {
    let ((listener, port), (sender, received)) = (listener(), mpsc::channel());
    std::thread::spawn(move || {
        listener
            .incoming()
            .try_for_each(|stream| sender.send(read_to_string(stream.unwrap()).unwrap_or_default()))
    });
    (port, received)
}

#[test]
fn the_tcp_source_keeps_the_contract() {
    Contract::bare(giver(), &|port, _| format!("from tcp :{port}"), None).check();
}

#[test]
fn the_tcp_sink_keeps_the_contract() {
    let (port, received) = taker();
    let pipeline = &|port, _: &str| format!("from events.json | to tcp://127.0.0.1:{port}");
    Contract::bare(port, pipeline, Some(&|| received.recv().unwrap())).check();
}

/// A Unix socket that leads to a port, and refuses connections for as long as that does.
fn socket_for(folder: &Folder, port: u16) -> String {
    let path = folder.path(&format!("{port}.sock"));
    _ = std::fs::remove_file(&path);
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
    socket.bind(&SockAddr::unix(&path).unwrap()).unwrap();
    if is_bound("tcp", port) {
        socket.listen(8).unwrap();
    }
    std::thread::spawn(move || {
        wait_until(|| is_bound("tcp", port));
        socket.listen(8).unwrap();
        for near in UnixListener::from(socket).incoming() {
            let (near, far) = (near.unwrap(), connect(port, ""));
            std::thread::scope(|scope| {
                scope.spawn(|| (std::io::copy(&mut &near, &mut &far), far.shutdown(Shutdown::Write)));
                _ = (std::io::copy(&mut &far, &mut &near), near.shutdown(Shutdown::Both));
            });
        }
    });
    path.display().to_string()
}

/// A run whose peer does this and is gone. A cut beyond the socket would be hidden by the buffers in between.
fn cut_unix(start: &str, peer: fn(UnixStream)) -> Exit {
    let folder = Folder::new();
    folder.write("events.json", events());
    let listener = UnixListener::bind(folder.path("peer.sock")).unwrap();
    std::thread::spawn(move || peer(listener.accept().unwrap().0));
    folder.feed(&["--rejects", "rejects.json", "--retry-delay", "1ms", &format!("{start} peer.sock")], "")
}

#[test]
fn the_unix_source_keeps_the_contract() {
    let folder = Folder::new();
    let pipeline = &|port, _: &str| format!("from unix {}", socket_for(&folder, port));
    let contract = Contract::bare(giver(), pipeline, None);
    contract.a_refused_connection_is_tried_again_and_then_reported();
    contract.delivers_through(Trouble::Slow);
    // To its reader a cut Unix socket has ended, so only the half record tells.
    let exit = cut_unix("from unix", |mut peer| peer.write_all(&events().as_bytes()[..100_003]).unwrap());
    let whole = events()[..100_003].rfind('\n').unwrap();
    assert!(exit.ends(0, "it is cut off") == events()[..=whole]);
}

#[test]
fn the_unix_sink_keeps_the_contract() {
    let (folder, (port, received)) = (Folder::new(), taker());
    let pipeline = &|port, _: &str| format!("from events.json | to unix {}", socket_for(&folder, port));
    let take = || received.recv().unwrap();
    let contract = Contract::bare(port, pipeline, Some(&take));
    contract.a_refused_connection_is_tried_again_and_then_reported();
    contract.delivers_through(Trouble::Slow);
    cut_unix("from events.json | to unix", |mut peer| peer.read_exact(&mut [0; 100_003]).unwrap())
        .ends(1, "the connection was cut");
}

#[test]
fn each_connection_has_its_own_header_compression_and_unfinished_record() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("from tcp :{port} --listen read csv"));
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!("0100007F:{port:04X} ")), "it listens on more than loopback");
    let mut first = connect(port, "a,b\n1,par");
    let mut second = flate2::write::GzEncoder::new(connect(port, ""), Default::default());
    second.write_all(b"c\n2").and_then(|()| second.finish()).unwrap();
    weir.prints("{\"c\":2}\n");
    first.write_all(b"ted\n").unwrap();
    assert_eq!(weir.stop().ok(), "{\"c\":2}\n{\"a\":1,\"b\":\"parted\"}\n");
}

#[test]
fn a_signal_flushes_all_that_clients_have_sent_in_the_order_of_each() {
    for signal in [Signal::INT, Signal::TERM] {
        let (folder, port) = (Folder::new(), free_port());
        let weir =
            folder.listen("tcp", port, &format!("from tcp :{port} --listen read syslog | to file out.json"));
        let _idle = connect(port, "");
        std::thread::scope(|scope| {
            for host in 0..4 {
                let lines: String = (0..5000).map(|n| format!("<14>1 - h{host} app - - - {n}\n")).collect();
                scope.spawn(move || connect(port, lines));
            }
        });
        weir.signal(signal);
        weir.wait().ok();
        let events = parse_lines(&folder.read("out.json"));
        for host in 0..4 {
            let own = events.iter().filter(|event| event["hostname"] == format!("h{host}"));
            assert!(
                own.map(|event| event["message"].as_str().unwrap().parse::<usize>().unwrap()).eq(0..5000)
            );
        }
    }
}

#[test]
fn a_listener_that_is_to_stop_lets_go_of_its_port_while_clients_keep_coming() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("s/weir.yaml", "");
    folder.pipeline("in", &format!("from tcp :{port} --listen | to in.json"));
    let node = folder.serve(&[]);
    wait_until(|| is_bound("tcp", port));
    std::fs::remove_dir_all(folder.path("s/pipelines")).unwrap();
    node.call("POST", "reload", "");
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn bad_clients_do_not_end_a_listener() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("from tcp :{port} --listen read lines"));
    connect(port, b"\x1f\x8b\x08\0garbage that is no archive");
    weir.says("compressed data");
    connect(port, b"PK\x03\x04 an archive");
    weir.says("zip archive");
    let reset = connect(port, "whole\nhal");
    weir.prints("whole");
    socket2::SockRef::from(&reset).set_linger(Some(Duration::ZERO)).unwrap();
    drop(reset);
    weir.says("broken off inside this record");
    connect(port, "good");
    weir.prints("good");
    assert_eq!(weir.stop().ends(3, "1 record rejected"), "{\"line\":\"whole\"}\n{\"line\":\"good\"}\n");
}

#[test]
fn a_stream_that_cannot_be_cut_into_records_ends_only_its_connection() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("from tcp :{port} --listen read pcap | select data"));
    connect(port, "GET / HTTP/1.1\r\nHost: a scanner of ports\r\n\r\n");
    weir.says("rejected");
    folder.feed(&[&format!("to tcp :{port} write pcap")], r#"{"linktype":1,"data":"AQID"}"#).ok();
    assert_eq!(weir.stop().ends(3, ""), "{\"data\":\"AQID\"}\n");
}

#[test]
fn a_client_past_the_limit_is_turned_away_until_another_leaves() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("from tcp :{port} --listen --max-connections 1"));
    let first = connect(port, numbered([1]));
    weir.prints(&numbered([1]));
    assert_eq!(connect(port, "").read(&mut [0]).unwrap(), 0);
    weir.says("`--max-connections` is 1");
    drop(first);
    wait_until(|| (connect(port, numbered([2])), weir.has_printed(&numbered([2]))).1);
    folder.run(&format!("from tcp :{port} --listen")).ends(1, "stop the program that has the port");
}

#[test]
fn bytes_of_two_clients_are_not_mixed() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("tcp", port, &format!("load tcp :{port} --listen"));
    let mut first = connect(port, "one");
    weir.prints("one");
    connect(port, "three\n");
    std::thread::sleep(Duration::from_millis(100));
    first.write_all(b" two\n").unwrap();
    drop(first);
    assert_eq!(weir.stop().ok(), "one two\nthree\n");
}

#[test]
fn a_source_that_follows_connects_again() {
    let (folder, (listener, port)) = (Folder::new(), listener());
    let weir = folder.launch(&format!("from tcp :{port} --follow"));
    (0..3).for_each(|n| listener.accept().unwrap().0.write_all(numbered([n]).as_bytes()).unwrap());
    drop(listener);
    weir.prints(&numbered(0..3));
    assert_eq!(weir.stop().ends(0, "closed the connection; trying again"), numbered(0..3));
}

#[test]
fn a_sink_notices_a_peer_that_has_left_and_gives_the_next_a_header() {
    let (folder, (listener, port)) = (Folder::new(), listener());
    let mut weir = folder.launch(&format!("from stdin --follow | to tcp :{port} write csv"));
    let mut stdin = weir.stdin();
    for n in 0..2 {
        stdin.write_all(numbered([n]).as_bytes()).unwrap();
        let lines = BufReader::new(listener.accept().unwrap().0).lines().take(2).map(Result::unwrap);
        assert_eq!(lines.collect::<Vec<_>>(), ["n", &n.to_string()]);
    }
    weir.stop().ends(0, "closed the connection");
}

#[test]
fn a_sink_that_listens_holds_its_events_for_a_client() {
    let (folder, port) = (Folder::new(), free_port());
    folder.write("events.json", events());
    let weir = folder.listen("tcp", port, &format!("from events.json | to tcp :{port} --listen"));
    assert!(read_to_string(connect(port, "")).unwrap() == events());
    weir.wait().ok();
}

#[test]
fn a_stopped_run_whose_peer_is_gone_says_what_was_not_delivered() {
    let mut weir = Folder::new().launch(&format!("from stdin --follow | to tcp :{}", free_port()));
    let mut stdin = weir.stdin();
    stdin.write_all(numbered([1]).as_bytes()).unwrap();
    weir.says("trying again");
    weir.stop().ends(1, "stopped before all was delivered");
}

#[test]
fn a_tls_listener_takes_only_clients_that_its_authority_has_signed() {
    let script = "import socket, ssl, sys
tls = ssl.create_default_context(cafile='ca.pem')
tls.load_cert_chain('client.pem', 'client.key')
with tls.wrap_socket(socket.create_connection(('127.0.0.1', int(sys.argv[1]))), server_hostname='127.0.0.1') as link:
    link.sendall(open('events.json', 'rb').read())";
    let (folder, port, Some(mut openssl)) = (Folder::new(), free_port(), python(script)) else { return };
    [".", "other"].into_iter().for_each(|name| certificates(&folder.path(name)));
    folder.write("events.json", events());
    let pipeline = format!("from tcp :{port} -l --certfile server.pem --keyfile server.key --cacert ca.pem");
    let weir = folder.listen("tcp", port, &pipeline);
    let send = |options: &str| folder.feed(&[&format!("to tls://127.0.0.1:{port} {options}")], "{\"a\":1}");
    connect(port, "{\"plain\":true}\n");
    send("").ends(1, "--cacert");
    send("--cacert other/ca.pem").ends(1, "--cacert");
    send("--cacert ca.pem").ends(1, "client certificate");
    send("--cacert ca.pem --certfile other/client.pem --keyfile other/client.key")
        .ends(1, "client certificate");
    send("--cacert ca.pem --certfile client.pem --keyfile server.key").ends(1, "belong together");
    folder.feed(&[&format!("to tcp localhost:{port} --cacert ca.pem")], "{}").ends(1, "not valid for name");
    send("--insecure --certfile client.pem --keyfile client.key").ok();
    assert!(openssl.arg(port.to_string()).current_dir(folder.path(".")).status().unwrap().success());
    assert!(weir.stop().ends(0, "TLS failed") == format!("{{\"a\":1}}\n{}", events()));
}

#[test]
fn a_tls_client_trusts_a_certificate_that_is_named_although_it_is_an_authority() {
    let (folder, port, key) = (Folder::new(), free_port(), rcgen::KeyPair::generate().unwrap());
    let mut own = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    own.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    folder.write("both.pem", own.self_signed(&key).unwrap().pem() + &key.serialize_pem());
    folder.write("events.json", events());
    let server =
        folder.listen("tcp", port, &format!("from events.json | to tcp :{port} -l --certfile both.pem"));
    assert!(folder.run(&format!("from tcp :{port} --cacert both.pem")).ok() == events());
    server.wait().ok();
}

#[test]
fn a_datagram_cannot_spoil_the_next() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("udp", port, &format!("from udp :{port} read syslog | select message"));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in ["<14>1 - - - - - - one", "999999 <14>short", "", "<14>1 - - - - - - two\n"] {
        socket.send_to(datagram.as_bytes(), ("127.0.0.1", port)).unwrap();
    }
    let from = format!("rejected {}", socket.local_addr().unwrap());
    assert_eq!(weir.stop().ends(3, &from), "{\"message\":\"one\"}\n{\"message\":\"two\"}\n");
}

#[test]
fn in_a_burst_each_reject_names_its_own_sender_and_line() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("udp", port, &format!("from udp :{port} | where n > 0"));
    let sockets = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    weir.signal(Signal::STOP);
    for (sender, datagram) in [(0, "{\"n\":1}"), (1, "{\"n\":2}\nbad"), (0, "{\"n\":"), (1, "{\"n\":3}")] {
        sockets[sender].send_to(datagram.as_bytes(), ("127.0.0.1", port)).unwrap();
    }
    weir.signal(Signal::CONT);
    let (exit, [first, second]) = (weir.stop(), sockets.map(|socket| socket.local_addr().unwrap()));
    assert!(exit.stderr.contains(&format!("rejected {first}:1:")), "{}", exit.stderr);
    assert_eq!(exit.ends(3, &format!("rejected {second}:2:")), numbered(1..4));
}

#[test]
fn a_datagram_in_a_burst_reads_as_it_does_alone() {
    for (format, datagrams) in [
        ("lines", ["b\rc\r", "d"]),
        ("csv --header a,b", ["1,2\r3,4\r", "5,\"6"]),
        ("csv --header a,b", ["1,2", "3,4"]),
        ("syslog", ["8 <13>abc", "7 <13>abc"]),
        ("yaml", ["b: [", "c: 1"]),
        ("json", ["[{\"a\":1},", "{\"a\":2}"]),
    ] {
        let sockets = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        // A compressed datagram, here an empty one, has its whole burst read one by one.
        let [together, alone] =
            [&b""[..], b"\x1f\x8b\x08\0\0\0\0\0\0\xff\x03\0\0\0\0\0\0\0\0\0"].map(|last| {
                let (folder, port) = (Folder::new(), free_port());
                let weir = folder.listen("udp", port, &format!("from udp :{port} read {format}"));
                weir.signal(Signal::STOP);
                for (socket, datagram) in
                    sockets.iter().cycle().zip(datagrams.map(str::as_bytes).into_iter().chain([last]))
                {
                    socket.send_to(datagram, ("127.0.0.1", port)).unwrap();
                }
                weir.signal(Signal::CONT);
                let events = weir.stop().stdout;
                let letters = crate::support::parse_lines(&folder.feed(&["rejects", "list"], "").ok());
                (
                    events,
                    Vec::from_iter(
                        letters.iter().map(|letter| {
                            ["source", "line", "offset", "data"].map(|name| letter[name].clone())
                        }),
                    ),
                )
            });
        assert_eq!(together, alone, "{format}");
    }
}

#[test]
fn every_datagram_is_read_or_counted_as_dropped() {
    let (folder, port) = (Folder::new(), free_port());
    let weir = folder.listen("udp", port, &format!("from udp :{port} --buffer-size 10k"));
    let socket = UdpSocket::bind("127.0.0.1:0")
        .and_then(|socket| socket.connect(("127.0.0.1", port)).map(|()| socket))
        .unwrap();
    socket.send(b"{}").unwrap();
    weir.prints("{}");
    weir.signal(Signal::STOP);
    (1..5000).for_each(|_| _ = socket.send(b"{}").unwrap());
    weir.signal(Signal::CONT);
    let exit = weir.stop();
    let dropped = format!("dropped {} datagrams", 5000 - exit.stdout.lines().count());
    exit.ends(0, &dropped);
}

#[test]
fn each_event_is_one_datagram_and_one_that_is_too_long_is_rejected() {
    let (folder, socket) = (Folder::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (input, port) = (format!("a\n{}\nb\n", "x".repeat(65_508)), socket.local_addr().unwrap().port());
    folder
        .feed(&[&format!("read lines | to udp://127.0.0.1:{port} write lines")], input)
        .ends(3, "the limit is 65507");
    let mut buffer = [0; 9];
    assert_eq!([(); 2].map(|()| (socket.recv(&mut buffer).unwrap(), buffer[0])), [(1, b'a'), (1, b'b')]);
    folder.feed(&[&format!("to udp :{}", free_port())], "{}").ends(1, "refused");
}

#[test]
fn a_unix_listener_replaces_only_a_stale_socket_and_removes_its_own() {
    let folder = Folder::new();
    folder.write("file", "precious");
    folder.run("from unix file --listen").ends(1, "choose another path");
    drop(UnixListener::bind(folder.path("s")).unwrap());
    let weir = folder.launch("from unix s --listen");
    wait_until(|| UnixStream::connect(folder.path("s")).is_ok());
    folder.run("from unix s --listen").ends(1, "choose another path");
    folder.feed(&["to unix://s"], numbered(0..3)).ok();
    assert_eq!(weir.stop().ok(), numbered(0..3));
    assert_eq!((folder.files(), folder.read("file")), (vec!["file".into()], "precious".into()));
}

#[test]
fn unix_sockets_connect_and_carry_datagrams() {
    let folder = Folder::new();
    let (server, weir) = (UnixListener::bind(folder.path("s")).unwrap(), folder.launch("from unix s"));
    server.accept().unwrap().0.write_all(numbered(0..3).as_bytes()).unwrap();
    assert_eq!(weir.wait().ok(), numbered(0..3));
    let weir = folder.launch("from unix d --datagram");
    wait_until(|| UnixDatagram::unbound().unwrap().send_to(b"{\"n\":0}", folder.path("d")).is_ok());
    folder.feed(&["to unix d --datagram"], numbered(1..100)).ok();
    assert_eq!(weir.stop().ok(), numbered(0..100));
}

#[test]
fn a_listener_for_one_client_is_finite() {
    let (folder, port) = (Folder::new(), free_port());
    folder.run(&format!("from tcp :{port} --listen | sort n")).ends(2, "never ends");
    let weir = folder.listen("tcp", port, &format!("from tcp :{port} --listen --once | sort n"));
    connect(port, numbered([2, 0, 1]));
    assert_eq!(weir.wait().ok(), numbered(0..3));
}
