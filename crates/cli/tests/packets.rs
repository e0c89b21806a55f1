//! Capture files, and the layers inside packets.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::binary::Folder;
use crate::support::generate::seeds;
use crate::support::mocks::{chunked, run};
use crate::support::parse_lines;

const PORTS: &[u8] = &[0xc3, 0x50, 0, 53, 0, 8, 0, 0];

fn ipv4(protocol: u8, flags: u16, payload: &[u8]) -> Vec<u8> {
    let length = (20 + payload.len() as u16).to_be_bytes();
    [
        &[0x45, 0],
        &length[..],
        &[0, 7],
        &flags.to_be_bytes(),
        &[64, protocol, 0, 0, 192, 0, 2, 1, 198, 51, 100, 7],
        payload,
    ]
    .concat()
}

fn ipv6(next: u8, payload: &[u8]) -> Vec<u8> {
    let address = |last: u16| std::net::Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last).octets();
    [&[0x60, 0, 0, 0, 0, payload.len() as u8, next, 64], &address(1)[..], &address(2), payload].concat()
}

fn ethernet(kind: u16, payload: &[u8]) -> Vec<u8> {
    [&[2, 0, 0, 0, 0, 0xbb, 2, 0, 0, 0, 0, 0xaa], &kind.to_be_bytes()[..], payload].concat()
}

/// Frames with their link types, and a part of what each must give.
fn frames() -> Vec<(u32, Vec<u8>, Value)> {
    let (udp, ports) = (ipv4(17, 0, PORTS), json!({"src_port": 50000, "dst_port": 53}));
    let tunnel = |port: u16, header: &[u8]| {
        ipv4(17, 0, &[&[0, 9], &port.to_be_bytes()[..], &[0; 4], header, &ethernet(0x0800, &udp)].concat())
    };
    let tags = [&[0xe0, 10, 0x81, 0, 0, 20, 0x81, 0, 0, 30, 8, 0], &udp[..]].concat();
    vec![
        (
            1,
            ethernet(0x0806, &[0; 28]),
            json!({"/ether": {"src": "02-00-00-00-00-AA", "dst": "02-00-00-00-00-BB", "type": 2054}, "/ip": null}),
        ),
        (
            1,
            ethernet(0x88a8, &tags),
            json!({"/vlan": {"outer": 10, "inner": 30, "ids": [10, 20, 30]}, "/ether/type": 2048, "/udp": ports}),
        ),
        (
            1,
            ethernet(0x8847, &[&[0, 1, 0, 64, 0, 2, 1, 64], &udp[..]].concat()),
            json!({"/mpls/labels": [16, 32], "/udp": ports}),
        ),
        (
            0,
            [&[2, 0, 0, 0], &udp[..]].concat(),
            json!({"/ether": null, "/ip": {"src": "192.0.2.1", "dst": "198.51.100.7", "type": 17}}),
        ),
        (113, [&[0; 14][..], &[8, 0], &udp].concat(), json!({"/udp": ports})),
        (276, [&[8, 0][..], &[0; 18], &udp].concat(), json!({"/udp": ports})),
        (
            101,
            ipv4(6, 0x2000, PORTS),
            json!({"/fragment": {"id": 7, "offset": 0, "more": true}, "/tcp": ports}),
        ),
        (101, ipv4(6, 185, PORTS), json!({"/fragment/offset": 1480, "/tcp": null, "/community_id": null})),
        (101, [ipv4(6, 0, &[]), vec![9; 8]].concat(), json!({"/ip/type": 6, "/tcp": null})),
        (
            101,
            ipv6(0, &[&[44, 0, 0, 0, 0, 0, 0, 0, 17, 0, 0, 1, 0, 0, 0, 5], PORTS].concat()),
            json!({"/ip/src": "2001:db8::1", "/fragment/id": 5, "/udp": ports}),
        ),
        (101, ipv6(58, &[128, 0, 0, 0]), json!({"/icmp": {"type": 128, "code": 0}})),
        (
            101,
            tunnel(4789, &[8, 0, 0, 0, 0, 0, 42, 0]),
            json!({"/tunnel": {"type": "vxlan", "id": 42}, "/inner/udp": ports}),
        ),
        (
            101,
            tunnel(6081, &[1, 0, 0x65, 0x58, 0, 1, 0, 0, 0, 0, 0, 0]),
            json!({"/tunnel": {"type": "geneve", "id": 256}, "/inner/udp": ports}),
        ),
        (
            101,
            ipv4(47, 0, &[&[0x20, 0, 8, 0, 0, 0, 0, 9], &udp[..]].concat()),
            json!({"/tunnel": {"type": "gre", "id": 9}, "/inner/udp": ports}),
        ),
        (147, udp.clone(), json!({"/ip": null, "/pcap/linktype": 147})),
    ]
}

fn as_event(linktype: u32, frame: &[u8]) -> String {
    format!(
        "{}\n",
        json!({"linktype": linktype, "data": base64::engine::general_purpose::STANDARD.encode(frame)})
    )
}

#[test]
fn each_layer_is_found() {
    for (linktype, frame, wanted) in frames() {
        let event = &parse_lines(
            &run("read json | decapsulate | write json", as_event(linktype, &frame), chunked(4096, 1)).output,
        )[0];
        for (pointer, value) in wanted.as_object().unwrap() {
            assert_eq!(event.pointer(pointer).unwrap_or(&Value::Null), value, "{pointer} of {event}");
        }
    }
}

#[test]
fn damaged_frames_still_give_an_event_each() {
    let mut input = String::new();
    for (mut rng, (linktype, frame, _)) in seeds(3000).zip(frames().iter().cycle()) {
        let mut frame = frame.clone();
        (0..rng.usize(..4)).for_each(|_| *rng.choice(frame.iter_mut()).unwrap() = rng.u8(..));
        input += &as_event(*linktype, &frame[..rng.usize(..2 * frame.len()).min(frame.len())]);
    }
    let seen = run("read json | decapsulate | write json", input, chunked(1 << 16, 2));
    assert_eq!((seen.error, seen.output.lines().count()), (None, 3000));
}

/// A file of each kind and byte order, each with one packet at 1,000.25 seconds.
fn captures() -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for word in [u32::to_le_bytes, u32::to_be_bytes] {
        let words = |values: &[u32]| values.iter().flat_map(|&value| word(value)).collect::<Vec<_>>();
        let halves = |first: u32, second: u32| {
            if word(1)[0] == 1 { first | second << 16 } else { first << 16 | second }
        };
        for (magic, fraction) in [(0xa1b2_c3d4, 250_000), (0xa1b2_3c4d, 250_000_000)] {
            files.push(
                [
                    words(&[magic, halves(2, 4), 0, 0, 65535, 101, 1000, fraction, 3, 60]),
                    vec![0xff, 0xfe, b'\n'],
                ]
                .concat(),
            );
        }
        let section = words(&[0x0a0d_0d0a, 28, 0x1a2b_3c4d, halves(1, 0), !0, !0, 28]);
        let in_milliseconds =
            [words(&[1, 28, halves(101, 0), 0, halves(9, 1)]), vec![3, 0, 0, 0], words(&[28])].concat();
        let packet =
            [words(&[6, 36, 0, 0, 1_000_250, 3, 60]), vec![0xff, 0xfe, b'\n', 0], words(&[36])].concat();
        files.push([section, in_milliseconds, words(&[0xbad, 12, 12]), packet].concat());
    }
    files
}

#[test]
fn files_back_to_back_read_alike_in_any_chunks() {
    let packet = r#"{"linktype":101,"timestamp":"1970-01-01T00:16:40.25Z","captured_packet_length":3,"original_packet_length":60,"data":"//4K"}"#;
    for chunk in [1, 7, 50, 4096] {
        let seen = run("read pcap | write json", captures().concat(), chunked(chunk, 2));
        assert_eq!((seen.output, seen.rejects.len()), (format!("{packet}\n").repeat(6), 0));
    }
}

#[test]
fn a_cut_or_damaged_capture_is_never_read_in_silence() {
    let whole = captures().concat();
    let seen = run("read pcap | write json", &whole[..whole.len() - 5], chunked(64, 1));
    assert_eq!((seen.output.lines().count(), seen.rejects.len()), (5, 1));
    assert!(
        run("read pcap | write json", "this is not a capture", chunked(64, 1))
            .error
            .unwrap()
            .contains("pcap")
    );
    for mut rng in seeds(300) {
        let mut damaged = whole.clone();
        damaged[rng.usize(..whole.len())] = rng.u8(..);
        let [small, large] =
            [3, 4096].map(|chunk| run("read pcap | write json", &damaged, chunked(chunk, 1)));
        assert!(large.error.as_ref().is_none_or(|error| !error.contains("fault of its own")), "{large:?}");
        assert_eq!(small, large);
    }
}

#[test]
fn file_headers_restore_the_same_bytes() {
    let (folder, classic) = (Folder::new(), [0, 1, 3, 4].map(|index| captures()[index].clone()).concat());
    folder.write("in", &classic);
    folder.run("from in read pcap -e | to packets.json").ok();
    folder.run("from packets.json | to out.pcap").ok();
    assert_eq!(std::fs::read(folder.path("out.pcap")).unwrap(), classic);

    (0..2).for_each(|_| _ = folder.run("from in | decapsulate | to twice.pcap --append").ok());
    assert_eq!(
        folder.run("from twice.pcap read pcap -e | top kind = #schema | write lines").ok(),
        "pcap.packet 8\npcap.file_header 1\n"
    );
    folder
        .feed(&["to mixed.pcap"], as_event(1, b"a") + &as_event(101, b"b") + "{}")
        .ends(3, "2 records rejected");
}

#[test]
fn dns_tls_and_http_fields_agree_with_tshark() {
    const FIELDS: [(&str, &str); 8] = [
        ("dns.qry.name", "dns.questions.map(one => one.name)"),
        ("dns.a", r#"dns.answers.filter(one => one.type == "A").map(one => one.data)"#),
        ("dns.cname", r#"dns.answers.filter(one => one.type == "CNAME").map(one => one.data)"#),
        ("dns.count.answers", "[length(dns.answers)]"),
        ("tls.handshake.extensions_server_name", "[tls.server_name]"),
        ("http.request.method", "[http.method]"),
        ("http.request.uri", "[http.uri]"),
        ("http.request.version", r#"[f"HTTP/{http.version}" if http.version != null else null]"#),
    ];
    let (folder, mut filled) = (crate::support::binary::Folder::new(), [0; FIELDS.len()]);
    let captures = std::env::var("WEIR_CORPUS").into_iter().flat_map(|corpus| {
        [
            "wikipedia",
            "ech",
            "vxlan-encapsulated-http",
            "mixed-vlan-mpls",
            "irc-starttls",
            "gre-sample",
            "community-id/udp",
            "community-id/tcp",
        ]
        .map(|name| format!("{corpus}/pcap/{name}.pcap"))
    });
    let hello = r#"import base64, json, ssl, struct
out = ssl.MemoryBIO()
try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname='a.example').do_handshake()
except ssl.SSLWantReadError: hello = out.read()
packet = struct.pack('!BxH5xB2x8xHH8xBB6x', 0x45, 40 + len(hello), 6, 50000, 443, 0x50, 0x18) + hello
print(json.dumps({'linktype': 101, 'timestamp': 1, 'data': base64.b64encode(packet).decode()}))"#;
    folder.feed(&["to hello.pcap"], folder.command("python3", &["-c", hello]).output().unwrap().stdout).ok();
    for capture in captures.chain(["hello.pcap".into()]) {
        let mut tshark = folder.command(
            "tshark",
            &[
                "-n",
                "--disable-protocol",
                "icmp",
                "-o",
                "tcp.desegment_tcp_streams:false",
                "-o",
                "tcp.analyze_sequence_numbers:false",
                "-T",
                "fields",
                "-r",
                &capture,
            ],
        );
        tshark.args(FIELDS.iter().flat_map(|(name, _)| ["-e", name]));
        let Some(theirs) =
            tshark.output().ok().or_else(|| crate::support::services::skip("tshark is not installed"))
        else {
            return;
        };
        let cells =
            Vec::from_iter(FIELDS.map(|(_, ours)| format!(r#"compact({ours} ?? []).join(",") ?? """#)))
                .join(", ");
        let ours = folder
            .run(&format!(
                "from '{capture}' | decapsulate | set this = inner ?? this | select cells = [{cells}]"
            ))
            .ends(0, "");
        let (ours, theirs) = (crate::support::parse_lines(&ours), String::from_utf8(theirs.stdout).unwrap());
        assert_eq!(ours.len(), theirs.lines().count());
        // The first form of HTTP has no version, and cannot be told from other text.
        for (ours, theirs) in
            ours.iter().zip(theirs.lines()).filter(|(_, theirs)| !theirs.ends_with("GET\t/\t"))
        {
            for (column, theirs) in theirs.split('\t').enumerate() {
                let ours = ours["cells"][column].as_str().unwrap();
                // tshark also lists the addresses of the sections after the answers.
                // And it shows a version that is cut off.
                assert!(
                    theirs == ours
                        || (column == 1 && theirs.starts_with(ours))
                        || (column == 7 && ours.is_empty() && theirs.len() < 8),
                    "{capture}: {ours} is not {theirs}"
                );
                filled[column] += usize::from(!ours.is_empty());
            }
        }
    }
    assert!(filled.iter().all(|count| *count > 0) || std::env::var("WEIR_CORPUS").is_err(), "{filled:?}");
}
