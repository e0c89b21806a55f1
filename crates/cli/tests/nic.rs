//! `nic` and `show nics`, in a network of the test's own.

use std::net::UdpSocket;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;

use crate::support::binary::{Exit, Folder};
use crate::support::namespace::{frame, in_own_network, ip, is_capturing, transmit};
use crate::support::running::Running;
use crate::support::services::{free_port, python};
use crate::support::{parse_lines, wait_until};

fn capture(folder: &Folder, pipeline: &str) -> Running {
    let weir = folder.launch(pipeline);
    wait_until(is_capturing);
    weir
}

#[test]
fn frames_come_out_as_they_were_sent_and_a_signal_flushes_them() {
    in_own_network(|| {
        let (folder, frames) =
            (Folder::new(), [frame(None, b"plain"), frame(Some(42), b"tagged"), frame(Some(7), &[7; 200])]);
        let weir = capture(&folder, "from nic eth0 --snaplen 100");
        frames.iter().try_for_each(|frame| transmit(frame, 1))?;
        weir.signal(Signal::INT);
        let packets = parse_lines(&weir.wait().ok());
        let seen = packets.iter().map(|packet| {
            (
                BASE64_STANDARD.decode(packet["data"].as_str().unwrap()).unwrap(),
                packet["original_packet_length"].as_u64().unwrap(),
            )
        });
        let sent = frames.map(|frame| (frame[..frame.len().min(100)].to_vec(), frame.len() as u64));
        assert_eq!(Vec::from_iter(seen), sent);
        Some(())
    });
}

#[test]
fn loopback_gives_each_packet_once_also_with_cooked_headers() {
    in_own_network(|| {
        let (folder, socket) = (Folder::new(), UdpSocket::bind("127.0.0.1:9999").unwrap());
        for (interface, linktype) in [("lo", 1), ("any", 276)] {
            let weir = capture(
                &folder,
                &format!("from nic {interface} | decapsulate | select l = pcap.linktype, p = udp.dst_port"),
            );
            (0..3).for_each(|_| _ = socket.send_to(b"x", "127.0.0.1:9999").unwrap());
            assert_eq!(weir.stop().ok(), format!("{{\"l\":{linktype},\"p\":9999}}\n").repeat(3));
        }
        Some(())
    });
}

#[test]
fn a_file_header_comes_once_or_before_every_batch() {
    in_own_network(|| {
        for (option, headers) in [("", 1), ("--emit-file-headers", 2)] {
            let folder = Folder::new();
            let weir = capture(&folder, &format!("load nic eth0 {option} | save out.pcap"));
            for word in ["first", "second"] {
                transmit(&frame(None, word.as_bytes()), 1)?;
                wait_until(|| {
                    std::fs::read(folder.path("out.pcap")).is_ok_and(|bytes| bytes.ends_with(word.as_bytes()))
                });
            }
            weir.stop().ok();
            let counted =
                folder.run("from out.pcap read pcap -e | summarize n = count(), packets = count(data)").ok();
            assert_eq!(counted, format!("{{\"n\":{},\"packets\":2}}\n", headers + 2));
        }
        Some(())
    });
}

#[test]
fn every_packet_is_captured_or_counted_as_dropped() {
    in_own_network(|| {
        let weir = capture(&Folder::new(), "from nic eth0 --buffer-size 1Mi | select linktype");
        weir.signal(Signal::STOP);
        transmit(&frame(None, &[0; 1000]), 3000)?;
        weir.signal(Signal::CONT);
        let exit = weir.stop();
        let dropped = format!("dropped {} packets on eth0", 3000 - exit.stdout.lines().count());
        exit.ends(0, &dropped);
        Some(())
    });
}

#[test]
fn every_zmq_message_is_a_whole_capture() {
    in_own_network(|| {
        let script = "import sys, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b'')
socket.connect('tcp://127.0.0.1:' + sys.argv[1])
for number in range(999):
    message = socket.recv()
    open(f'{number}.pcap', 'wb').write(message)
    if message.endswith(b'last'): break";
        let (folder, port) = (Folder::new(), free_port());
        let weir = capture(&folder, &format!("load nic eth0 | save zmq :{port}"));
        let subscriber = Running::spawn(python(script)?.arg(port.to_string()).current_dir(folder.path(".")));
        transmit(&frame(None, &[1; 1400]), 1000)?;
        transmit(&frame(None, b"last"), 1)?;
        subscriber.wait().ok();
        weir.stop().ends(0, "");
        assert!(folder.files().len() > 4);
        assert_eq!(folder.run("from *.pcap read pcap | summarize n = count()").ok(), "{\"n\":1001}\n");
        Some(())
    });
}

#[test]
fn interfaces_are_listed_and_failures_say_what_to_do() {
    in_own_network(|| {
        let folder = Folder::new();
        ip("address add 10.0.0.2/30 dev eth0");
        let listed = folder.run(r#"show nics | where name != "far" | select name, a = addresses[0], loopback, up | sort name | write csv"#);
        assert_eq!(
            listed.ok(),
            "name,a,loopback,up\nany,,false,true\neth0,10.0.0.2,false,true\nlo,127.0.0.1,true,true\n"
        );
        let arguments = [
            "--bounding-set",
            "-net_raw",
            "--inh-caps",
            "-net_raw",
            env!("CARGO_BIN_EXE_weir"),
            "from nic eth0",
        ];
        Exit::of(folder.command("setpriv", &arguments).spawn().unwrap())
            .ends(1, "sudo setcap cap_net_raw=ep /");
        folder.run("from nic eth9").ends(1, "show nics");
        let weir = capture(&folder, "from nic eth0");
        ip("link set eth0 down");
        weir.says("eth0 is down; waiting");
        folder.run("from nic eth0").ends(1, "ip link set eth0 up");
        ip("link delete eth0");
        weir.wait().ends(1, "the interface is gone");
        Some(())
    });
}
