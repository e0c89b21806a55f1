//! `from webhook`.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{Ack, Fault};
use weir_engine::{Report, Settings};

use crate::support::binary::{Folder, SECRET};
use crate::support::generate::seeds;
use crate::support::mocks::{Memory, assert_complete, run_between, script};
use crate::support::running::Running;
use crate::support::services::{certificates, free_port, is_bound};
use crate::support::{numbered, parse_lines, wait_until};

struct Client(BufReader<TcpStream>);

impl Client {
    fn new(port: u16) -> io::Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok(Self(BufReader::new(socket)))
    }

    /// `start` is the method and the path. Each of `headers` ends in a line break.
    fn send(&mut self, start: &str, headers: &str, body: &[u8]) -> io::Result<()> {
        let head =
            format!("{start} HTTP/1.1\r\nHost: weir\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        self.0.get_mut().write_all(&[head.as_bytes(), body].concat())
    }

    /// The status, and the headers and body as one text.
    fn answer(&mut self) -> io::Result<(u16, String)> {
        let mut text = String::new();
        while !text.ends_with("}\n") {
            if self.0.read_line(&mut text)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok((text[9..12].parse().unwrap(), text))
    }

    fn post(&mut self, body: impl AsRef<[u8]>) -> io::Result<(u16, String)> {
        self.send("POST /", "", body.as_ref()).and_then(|()| self.answer())
    }
}

#[track_caller]
fn expect(port: u16, start: &str, headers: &str, body: impl AsRef<[u8]>, status: u16, fragment: &str) {
    let mut client = Client::new(port).unwrap();
    let answer = client.send(start, headers, body.as_ref()).and_then(|()| client.answer()).unwrap();
    assert!(answer.0 == status && answer.1.contains(fragment), "{}", answer.1);
}

fn listen(folder: &Folder, rest: &str) -> (u16, Running) {
    let port = free_port();
    (port, folder.listen("tcp", port, &format!("from webhook :{port} {rest}")))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::fast())
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// Runs a webhook into memory while `talk` is its client.
fn into_memory(options: &str, memory: &Memory, talk: impl FnOnce(u16)) -> Report {
    struct Stop(Arc<AtomicBool>);
    impl Drop for Stop {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (port, settings) = (free_port(), Settings { threads: 2, ..Settings::default() });
    let (pipeline, stop) =
        (format!("from webhook :{port} {options} | to mock"), Stop(settings.interrupt.clone()));
    std::thread::scope(|scope| {
        let running =
            scope.spawn(|| run_between(script(true, |_| Ok(())), &pipeline, memory.target(), settings));
        wait_until(|| is_bound("tcp", port));
        talk(port);
        drop(stop);
        running.join().unwrap()
    })
}

#[test]
fn each_body_is_a_whole_input_in_the_given_format() {
    let folder = Folder::new();
    let (port, json) = listen(&folder, "");
    let mut client = Client::new(port).unwrap();
    for body in [
        b"{\"n\":0}".to_vec(),
        b"[{\"n\": 1},\n {\"n\": 2}]".to_vec(),
        Vec::new(),
        gzip(&numbered(3..60_000)),
    ] {
        assert_eq!(client.post(body).unwrap().0, 200);
    }
    let chunked = "PUT /a/b HTTP/1.1\r\nHost: weir\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n{\"n\":\r\n6\r\n60000}\r\n0\r\n\r\n";
    client.0.get_mut().write_all(chunked.as_bytes()).unwrap();
    assert_eq!(client.answer().unwrap().0, 200);
    assert!(json.stop().ok() == numbered(0..=60_000));

    let (port, csv) = listen(&folder, "read csv");
    expect(port, "POST /", "", "a,b\n1,2", 200, "");
    expect(port, "POST /", "Content-Encoding: gzip\r\n", gzip("c\n3\n"), 200, "");
    assert_eq!(csv.stop().ok(), "{\"a\":1,\"b\":2}\n{\"c\":3}\n");
}

#[test]
fn a_bad_body_gets_its_reason_and_spoils_nothing_else() {
    let folder = Folder::new();
    let (port, weir) = listen(&folder, "");
    expect(
        port,
        "POST /",
        "",
        "{\"n\":0}\n{bad}\n{\"n\":1}\n",
        400,
        r#"{"error":"line 2: invalid JSON: key must"#,
    );
    expect(port, "POST /", "", "{\"n\":2}\n{\"n\":", 400, r#""accepted":1,"rejected":1}"#);
    expect(port, "POST /", "", &gzip(&numbered(0..1000))[..100], 400, "cut off");
    expect(port, "POST /", "", b"PK\x03\x04....", 400, "zip archive");
    expect(port, "POST /", "", numbered([3]), 200, "");
    assert_eq!(parse_lines(&folder.feed(&["rejects", "list"], "").ok())[0]["data"], "{bad}");
    assert_eq!(weir.stop().ends(3, "2 records rejected"), numbered(0..4));
}

#[test]
fn requests_past_a_limit_are_refused_whole() {
    let folder = Folder::new();
    let (port, weir) = listen(&folder, "--max-body 10k");
    expect(port, "POST /", "", numbered(0..100_000), 413, "limit of 10000 bytes");
    expect(port, "POST /", "", gzip(&"{}\n".repeat(4000)), 413, "limit of 10000 bytes");
    let mut wordy = Client::new(port).unwrap();
    wordy.send("POST /", &format!("X: {}\r\n", "x".repeat(64 << 10)), b"{}").unwrap();
    assert!(wordy.0.fill_buf().unwrap().starts_with(b"HTTP/1.1 431"));
    expect(port, "GET /", "", "", 405, "allow: POST, PUT");
    expect(port, "POST /", "Content-Encoding: br\r\n", "{}", 415, "gzip");
    expect(port, "POST /", "Origin: https://example.org\r\n", "{}", 403, "--token");
    expect(port, "POST /", "", format!("{:10000}", "{\"n\":0}"), 200, "");
    assert_eq!(weir.stop().ok(), numbered([0]));
}

#[test]
fn clients_past_the_limit_or_too_slow_are_turned_away() {
    let folder = Folder::new();
    let (port, weir) = listen(&folder, "--max-connections 1");
    let mut first = Client::new(port).unwrap();
    assert_eq!(first.post("{}").unwrap().0, 200);
    expect(port, "POST /", "", "{}", 503, "too many clients");
    assert_eq!(weir.stop().ends(0, "`--max-connections` is 1"), "{}\n");

    let (port, _weir) = listen(&folder, "--timeout 300ms");
    let mut slow = Client::new(port).unwrap();
    slow.0.get_mut().write_all(b"POST / HTTP/1.1\r\nHost: weir\r\nContent-Length: 9\r\n\r\n{").unwrap();
    assert_eq!(slow.answer().unwrap().0, 408);
}

#[test]
fn a_token_is_checked_and_never_shown() {
    let folder = Folder::new();
    let (port, weir) = listen(&folder, "--token ${secret(\"TOKEN\")}");
    for headers in ["", "Authorization: Bearer \r\n", &format!("Authorization: Bearer {}\r\n", &SECRET[..20])]
    {
        expect(port, "POST /?token=", headers, "{}", 401, "www-authenticate: Bearer");
    }
    expect(port, "POST /", &format!("Authorization: bearer {SECRET}\r\n"), numbered([0]), 200, "");
    expect(port, &format!("POST /in?a=b&token={SECRET}"), "Origin: null\r\n", "{\"n\":1}\nbad", 400, "");
    let exit = weir.stop();
    assert!(!(folder.feed(&["rejects", "list"], "").ok() + &exit.stderr).contains("hunter2"));
    assert_eq!(exit.ends(3, ""), numbered(0..2));
}

#[test]
fn it_speaks_tls_and_can_ask_for_a_certificate() {
    let folder = Folder::new();
    certificates(&folder.path("."));
    let (port, weir) = listen(&folder, "--certfile server.pem --keyfile server.key --cacert ca.pem");
    let send = format!("to https://127.0.0.1:{port}/ --cacert ca.pem");
    folder.feed(&[&send], "{}\n").ends(1, "");
    folder.feed(&[&format!("{send} --certfile client.pem --keyfile client.key")], numbered(0..3)).ok();
    assert_eq!(weir.stop().ends(0, ""), numbered(0..3));
}

#[test]
fn a_pipeline_that_would_keep_clients_waiting_is_refused() {
    for rest in ["head 1", "fork { to a.parquet } | to b.json", "write csv | read csv"] {
        Folder::new().run(&format!("from webhook :8080 | {rest}")).ends(2, "`publish TOPIC`");
    }
}

#[test]
fn success_follows_the_sync() {
    let memory = Memory::default();
    let report = into_memory("", &memory, |port| {
        std::thread::scope(|scope| {
            for first in [0, 100, 200, 300] {
                let (mut client, memory) = (Client::new(port).unwrap(), &memory);
                scope.spawn(move || {
                    for line in (first..first + 100).map(|n| numbered([n])) {
                        assert_eq!(client.post(&line).unwrap().0, 200);
                        let stored = memory.0.lock();
                        assert!(String::from_utf8_lossy(&stored.bytes[..stored.synced]).contains(&line));
                    }
                });
            }
        });
    });
    assert_complete(&report);
    assert_eq!(memory.text().lines().count(), 400);
}

#[test]
fn a_source_that_waits_is_answered_with_no_tick() {
    let (memory, ticks) =
        (Memory::default(), Settings { tick: Duration::from_secs(3600), ..Settings::default() });
    let source = script(true, |inlet| {
        let (tell, told) = std::sync::mpsc::channel();
        let receipt = inlet.submit("peer", b"{}\n{}".to_vec(), 100)?;
        inlet.confirm(Ack::new(move |outcome| tell.send(outcome).unwrap()))?;
        assert_eq!(told.recv_timeout(Duration::from_secs(30)), Ok(weir_api::Outcome::Delivered));
        assert_eq!(receipt.lock().events, 2);
        Ok::<_, Fault>(())
    });
    assert_complete(&run_between(source, "from mock | to mock", memory.target(), ticks));
    assert_eq!(memory.0.lock().synced, 6);
}

#[test]
fn a_failed_sync_asks_the_client_to_send_again() {
    let memory = Memory::default();
    memory.0.lock().fails_to_sync = true;
    let report = into_memory("", &memory, |port| expect(port, "POST /", "", "{}", 503, "retry-after: 1"));
    assert!(report.ending.unwrap_err().message().contains("the disk is gone"));
}

#[test]
fn a_stalled_sink_turns_clients_away_until_it_goes_on() {
    let memory = Memory::default();
    let report = into_memory("--max-body 2k --max-pending 4k --timeout 50ms", &memory, |port| {
        let post = |body: String| {
            Client::new(port).and_then(|mut client| client.post(body)).map_or(0, |answer| answer.0)
        };
        let (stall, mut statuses) = (memory.0.lock(), BTreeSet::new());
        wait_until(|| {
            statuses.insert(post(format!("{:1900}", "{}")));
            statuses.contains(&429)
        });
        assert!(statuses.contains(&503) && !statuses.contains(&200), "{statuses:?}");
        drop(stall);
        wait_until(|| post(numbered([1])) == 200);
    });
    assert_complete(&report);
    assert!(memory.text().ends_with(&numbered([1])));
}

/// `WEIR_ROUNDS=20` makes that 600 kills.
#[test]
fn no_acknowledged_event_is_lost_through_a_topic_to_two_sinks_whatever_is_killed() {
    for mut rng in seeds(1) {
        let (folder, port) = (Folder::new(), free_port());
        let pipelines = [
            &format!("from webhook :{port} | publish in.${{n % 2}} --max-size 256Ki"),
            "subscribe in.* | to a.json",
            "subscribe in.* | deduplicate n | to b.json",
        ];
        let mut running = pipelines.map(|pipeline| Some(folder.launch(pipeline)));
        let (next, acknowledged, is_over) =
            (AtomicUsize::new(0), Mutex::new(BTreeSet::new()), AtomicBool::new(false));
        let post = || {
            let first = next.fetch_add(10, Relaxed);
            let answer = Client::new(port).and_then(|mut client| client.post(numbered(first..first + 10)));
            let is_safe = answer.is_ok_and(|answer| answer.0 == 200);
            acknowledged.lock().extend((first as u64..first as u64 + 10).filter(|_| is_safe));
            is_safe
        };
        wait_until(|| {
            post() && folder.feed(&["topics", "list"], "").ok().matches("subscribe in").count() == 4
        });
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !is_over.load(Relaxed) {
                        std::thread::sleep(Duration::from_millis(if post() { 1 } else { 10 }));
                    }
                });
            }
            for _ in 0..30 {
                std::thread::sleep(Duration::from_millis(rng.u64(..150)));
                let which = rng.usize(..4) % 3;
                drop(running[which].take());
                running[which] = Some(folder.launch(pipelines[which]));
            }
            is_over.store(true, Relaxed);
        });
        wait_until(post);
        wait_until(|| folder.feed(&["topics", "list"], "").ok().matches("\"unread_bytes\":0").count() == 4);
        for file in ["a.json", "b.json"] {
            let arrived =
                parse_lines(&folder.read(file)).iter().map(|event| event["n"].as_u64().unwrap()).collect();
            assert_eq!(acknowledged.lock().difference(&arrived).next(), None, "{file}");
        }
    }
}
