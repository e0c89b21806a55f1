//! Numbered events go through a webhook, a topic and two sinks, while one thing after another goes wrong.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::binary::Folder;
use crate::support::generate::seeds;
use crate::support::namespace::on_own_disk;
use crate::support::node::Node;
use crate::support::services::free_port;
use crate::support::web::Collector;
use crate::support::{parse_lines, wait_until};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Reload,
    Kill,
    Terminate,
    HalfFrame,
    Garbage,
    FullDisk,
    KillOnFullDisk,
}

#[test]
fn no_acknowledged_event_is_lost_to_kills_reloads_outages_or_torn_writes() {
    use Fault::*;
    conserves(&Folder::new(), &[Reload, Kill, Terminate, HalfFrame, Garbage], 15);
}

#[test]
fn no_acknowledged_event_is_lost_to_a_full_disk() {
    let folder = Folder::new();
    fs::create_dir(folder.path("s")).unwrap();
    on_own_disk(&folder.path("s"), "32m", || {
        conserves(&folder, &[Fault::FullDisk, Fault::KillOnFullDisk], 4)
    });
}

#[test]
fn a_webhook_that_writes_to_a_file_mends_it_only_after_a_kill() {
    let (folder, port) = (Folder::new(), free_port());
    folder.pipeline("p", &format!("from webhook :{port} | to out.json"));
    let unfinished = [(Signal::KILL, "{\"n\":"), (Signal::TERM, "a note"), (Signal::TERM, "")];
    for (n, (signal, text)) in unfinished.into_iter().enumerate() {
        let node = folder.serve(&[]);
        wait_until(|| post(port, n).unwrap_or(false));
        node.process.signal(signal);
        node.process.wait();
        append(&folder.path("s/out.json"), text.as_bytes()).unwrap();
    }
    assert_eq!(folder.read("s/out.json"), event(0) + &event(1) + "a note\n" + &event(2));
}

/// The client sends each number below `limit` until it is acknowledged.
#[derive(Default)]
struct Client {
    acknowledged: AtomicUsize,
    limit: AtomicUsize,
}

fn conserves(folder: &Folder, faults: &[Fault], rounds: u64) {
    let (port, collector, client) = (free_port(), Collector::new(), Arc::<Client>::default());
    let texts = [
        ("in", format!("from webhook :{port} | publish t")),
        ("file", "subscribe t | to out.json".to_owned()),
        ("web", format!("subscribe t | {}", collector.sink())),
    ];
    texts.iter().for_each(|(name, text)| folder.pipeline(name, text));
    let sending = Arc::downgrade(&client);
    let sender = std::thread::spawn(move || {
        while let Some(client) = sending.upgrade() {
            let next = client.acknowledged.load(Relaxed);
            if next < client.limit.load(Relaxed) && post(port, next).unwrap_or(false) {
                client.acknowledged.fetch_add(1, Relaxed);
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    });
    let serve = || folder.serve(&["--stop-timeout", "300ms"]);
    let end = |node: Node, signal| {
        node.process.signal(signal);
        node.process.wait();
    };
    let (mut node, ballast) = (serve(), folder.path("s/ballast"));
    node.becomes_ready();
    for ((round, mut rng), fault) in seeds(rounds).enumerate().zip(faults.iter().cycle()) {
        println!("round {round}: {fault:?}");
        collector.set_down(rng.u8(0..3) == 0);
        let goal = client.acknowledged.load(Relaxed) + rng.usize(1..20);
        client.limit.store(usize::MAX, Relaxed);
        wait_until(|| client.acknowledged.load(Relaxed) >= goal);
        match fault {
            Fault::Reload => {
                let (name, text) = &texts[rng.usize(..texts.len())];
                assert_eq!(
                    node.call("PUT", &format!("pipelines/{name}"), &format!("{text} // {round}")).0,
                    200
                );
            }
            Fault::Kill | Fault::Terminate => {
                end(node, if matches!(fault, Fault::Kill) { Signal::KILL } else { Signal::TERM });
                node = serve();
            }
            Fault::HalfFrame | Fault::Garbage => {
                end(node, Signal::KILL);
                tear(&folder.path("s/.weir/topics/t"), |position| match fault {
                    Fault::HalfFrame => frame(position, &event(0))[..rng.usize(1..1000)].to_vec(),
                    _ => (0..rng.usize(1..1000)).map(|_| rng.u8(..)).collect(),
                });
                append(&folder.path("s/out.json"), &event(0).as_bytes()[..rng.usize(1..1000)]).unwrap();
                node = serve();
            }
            Fault::FullDisk | Fault::KillOnFullDisk => {
                // The node makes room by deleting what is read, so the ballast has to keep growing.
                wait_until(|| {
                    while append(&ballast, &[1; 64 << 10]).is_ok() {}
                    ["No space left", "is full"].iter().any(|words| node.process.has_said(words))
                });
                if matches!(fault, Fault::KillOnFullDisk) {
                    end(node, Signal::KILL);
                    node = serve();
                }
                fs::remove_file(&ballast).unwrap();
            }
        }
        collector.set_down(false);

        // One request may be under way, so the second is a fresh one.
        client.limit.store(0, Relaxed);
        let count = client.acknowledged.load(Relaxed) + 2;
        client.limit.store(count, Relaxed);
        wait_until(|| client.acknowledged.load(Relaxed) >= count);
        wait_until(|| node.has_drained("file") && node.has_drained("web"));
        for text in [folder.read("s/out.json"), collector.accepted()] {
            assert!(text.ends_with('\n'));
            let arrived: BTreeSet<_> =
                parse_lines(&text).iter().map(|event| event["n"].as_u64().unwrap()).collect();
            assert_eq!((0..count as u64).find(|n| !arrived.contains(n)), None);
        }
        if matches!(fault, Fault::FullDisk | Fault::KillOnFullDisk) {
            // The next round waits for words in the log, and so needs a new one.
            node.process.stop().ends(0, "");
            node = serve();
            node.becomes_ready();
        }
    }
    drop(client);
    sender.join().unwrap();
    node.process.stop().ends(0, "");
}

/// It is long enough for a few to fill a block of the disk.
fn event(n: usize) -> String {
    format!("{{\"n\":{n},\"pad\":\"{}\"}}\n", "x".repeat(1000))
}

/// Whether a webhook has answered that the event is safe.
fn post(port: u16, n: usize) -> io::Result<bool> {
    let (mut stream, body, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, event(n), String::new());
    let head =
        format!("POST / HTTP/1.1\r\nHost: weir\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    stream.read_to_string(&mut answer).map(|_| answer.starts_with("HTTP/1.1 2"))
}

fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).create(true).open(path)?.write_all(bytes)
}

/// Adds to a topic's last segment what `torn` makes for the position of its end.
fn tear(topic: &Path, torn: impl FnOnce(u64) -> Vec<u8>) {
    let paths = topic.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let last = paths.filter(|path| path.extension().is_some_and(|ending| ending == "log")).max().unwrap();
    let start: u64 = last.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    append(&last, &torn(start + last.metadata().unwrap().len())).unwrap();
}

/// As `docs/topics.md` defines it.
fn frame(position: u64, line: &str) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let (length, count) = ((line.len() as u32).to_le_bytes(), 1u32.to_le_bytes());
    let head =
        [&b"\xffwt\x01"[..], &position.to_le_bytes(), &length, &count, &checksum(line.as_bytes())].concat();
    [&head, &checksum(&head)[..], line.as_bytes()].concat()
}
