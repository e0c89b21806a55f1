//! `enrich`, and the tables that it reads.

use std::io::Write;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::support::binary::{Exit, Folder};
use crate::support::generate::seeds;
use crate::support::running::Running;
use crate::support::web::{Web, answer};
use crate::support::{parse_lines, wait_until};

/// The field `v` of each key's row.
fn found(folder: &Folder, options: &str, keys: &[Value]) -> Value {
    let input = String::from_iter(keys.iter().map(|key| format!("{}\n", json!({"k": key}))));
    let events = parse_lines(&folder.feed(&[&format!("enrich {options} --key k --into row")], input).ok());
    events.iter().map(|event| event["row"]["v"].clone()).collect()
}

fn with_table(name: &str, text: &str) -> Folder {
    let folder = Folder::new();
    folder.write(name, text);
    folder
}

#[test]
fn a_hit_adds_the_row_as_it_is_and_a_miss_changes_nothing() {
    let folder = with_table("t.json", r#"{"id":7,"big":18446744073709551616,"f":1.50,"in":{"a":[]}}"#);
    let input = "{\"id\":\"7\"}\n{\"id\":8, \"row\":1.0}\n{}\n";
    assert_eq!(
        folder.feed(&["enrich t.json --key id --into row"], input).ok(),
        "{\"id\":\"7\",\"row\":{\"id\":7,\"big\":18446744073709551616,\"f\":1.50,\"in\":{\"a\":[]}}}\n{\"id\":8,\"row\":1.0}\n{}\n"
    );
    assert_eq!(
        folder.feed(&["enrich t.json --key id --into a.b --select in.a | select a"], "{\"id\":7}").ok(),
        "{\"a\":{\"b\":{\"in\":{\"a\":[]}}}}\n"
    );
}

#[test]
fn keys_match_exactly_by_subnet_or_by_suffix() {
    let rows = "k,v\n12,a\n012,b\n2001:DB8:0::1,c\n10.0.0.0/8,d\n10.1.0.0/16,e\n10.1.0.1,f\n2001:db8::/32,g\n Bad.example ,h\n*.a.bad.example,i\n12,j\n";
    let folder = with_table("t.csv", rows);
    let keys = json!([
        12.0,
        "012",
        "2001:db8::1",
        "10.2.0.1",
        "10.1.9.9",
        "::ffff:10.1.0.1",
        "2001:db8::2",
        "11.0.0.1",
        "10.0.0.0/8",
        ["x", "012", 12],
        "bad.example"
    ]);
    assert_eq!(
        found(&folder, "t.csv", keys.as_array().unwrap()),
        json!(["j", "b", "c", "d", "e", "f", "g", null, "d", "b", null])
    );
    let names = json!([
        "BAD.example.",
        "x.y.bad.example",
        "x.a.bad.example",
        "notbad.example",
        "example",
        "192.0.2.12",
        "10.9.9.9"
    ]);
    assert_eq!(
        found(&folder, "t.csv --suffix", names.as_array().unwrap()),
        json!(["h", "h", "i", null, null, null, "d"])
    );
}

#[test]
fn the_longest_subnet_wins() {
    for mut rng in seeds(8) {
        let mut address = || Ipv4Addr::from_bits(rng.u32(..) & 0xc0c0_c0c3);
        let subnets =
            Vec::from_iter((0..200).map(|n| weir_api::IpNet::new(address().into(), 2 + n % 31).unwrap()));
        let addresses = Vec::from_iter((0..300).map(|_| std::net::IpAddr::from(address())));
        let rows = subnets.iter().enumerate().map(|(n, subnet)| format!("{subnet},{n}\n"));
        let folder = with_table("t.csv", &format!("net,v\n{}", String::from_iter(rows)));
        let longest = |address| {
            (0..subnets.len())
                .filter(|&n| subnets[n].contains(address))
                .max_by_key(|&n| subnets[n].prefix_len())
        };
        let keys = Vec::from_iter(addresses.iter().map(|address| json!(address.to_string())));
        assert_eq!(found(&folder, "t.csv", &keys), json!(Vec::from_iter(addresses.iter().map(longest))));
    }
}

#[test]
fn the_column_is_the_named_one_the_keys_namesake_or_the_first() {
    let folder = with_table("t.csv", "v;K;other\n1;a;b\n");
    assert_eq!(found(&folder, "t.csv", &[json!("a"), json!(1)]), json!([1, null]));
    assert_eq!(found(&folder, "t.csv --column Other", &[json!("a"), json!("b")]), json!([null, 1]));
    folder
        .feed(&["enrich t.csv --key k --into row --column absent"], "{}")
        .ends(1, "no row of the table has a key");
    folder
        .feed(&["enrich t.csv --key k --into row --select v, othr"], r#"{"k":"a"}"#)
        .ends(0, "did you mean `other`");
    folder.write("list.txt", "a\n\nb\n");
    let listed = folder.feed(&["enrich list.txt read lines -s --key k --into row"], r#"{"k":"b"}"#).ok();
    assert_eq!(listed, "{\"k\":\"b\",\"row\":{\"line\":\"b\"}}\n");
}

#[test]
fn a_table_that_cannot_be_read_whole_fails_the_run_before_it_writes() {
    let folder = with_table("t.json", "{\"k\":1}\n{\"k\":\n{\"k\":3}\n");
    folder.write("bad.mmdb", "text");
    folder.write("many.csv", String::from_iter((0..200_000).map(|n| format!("k{n},v\n"))));
    for (table, status, words) in [
        ("t.json", 1, "1 of the table's rows cannot be read"),
        ("absent.csv", 2, "absent.csv"),
        ("bad.mmdb", 1, "is no MaxMind database"),
        ("tcp :9 --listen", 2, "to table NAME"),
        ("many.csv", 1, "--select"),
    ] {
        folder
            .feed(
                &["--memory", "1Mi", &format!("enrich {table} --key k --into row | to out.json")],
                "{\"k\":1}",
            )
            .ends(status, words);
        assert!(!folder.path("out.json").exists());
    }
}

/// Sends the key `a` until its row has this value.
fn comes_to_find(weir: &Running, stdin: &mut impl Write, value: &str) {
    wait_until(|| {
        (stdin.write_all(b"{\"k\":\"a\"}\n").unwrap(), weir.has_printed(&format!("{{\"v\":\"{value}\"}}"))).1
    });
}

#[test]
fn a_changed_file_takes_over_only_when_it_is_whole() {
    let folder = with_table("t.json", r#"{"k":"a","v":"first"}"#);
    let mut weir = folder.launch("from stdin --follow | enrich t.json --key k --into row | select v = row.v");
    let mut stdin = weir.stdin();
    comes_to_find(&weir, &mut stdin, "first");
    folder.write("t.json", "{\"k\":\"a\",\"v\":\"broken\"}\n{\"k\"");
    weir.says("going on with what was read before");
    folder.write("t.json", "");
    weir.says("the table's file is empty");
    let mut slow = std::fs::File::create(folder.path("t.json")).unwrap();
    slow.write_all(b"{\"k\":\"b\"}\n").unwrap();
    for _ in 0..30 {
        stdin.write_all(b"{\"k\":\"a\"}\n").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    slow.write_all(br#"{"k":"a","v":"second"}"#).unwrap();
    drop(slow);
    comes_to_find(&weir, &mut stdin, "second");
    let mut values = parse_lines(&weir.stop().ends(0, ""));
    values.dedup();
    assert_eq!(values, [json!({"v": "first"}), json!({"v": "second"})]);
}

#[test]
fn a_table_from_the_web_is_read_again() {
    let web = Web::new(|number, _| answer(200, &[], format!("k,v\na,edition{}\n", number.min(2))));
    let pipeline = format!("enrich http://127.0.0.1:{}/t.csv --refresh 1ms --key k --into row", web.port);
    let folder = Folder::new();
    let mut weir = folder.launch(&format!("from stdin --follow | {pipeline} | select v = row.v"));
    let mut stdin = weir.stdin();
    comes_to_find(&weir, &mut stdin, "edition2");
    weir.stop().ends(0, "");
}

#[test]
fn a_fed_table_has_each_keys_latest_row_until_it_expires() {
    let folder = Folder::new();
    let feed = |options: &str, rows: &str| folder.feed(&[&format!("to table {options} --key id")], rows);
    let mut weir =
        folder.launch("from stdin --follow | enrich table t --key k --into row | select v = row.v");
    let mut stdin = weir.stdin();
    feed("t", r#"{"id":"a","v":"first"} {"id":"10.0.0.0/8","v":"net"} {"id":5,"v":"number"}"#).ok();
    comes_to_find(&weir, &mut stdin, "first");
    feed("other", r#"{"id":"a","v":"other"}"#).ok();
    feed("t", r#"{"id":"a","v":"second"} {"v":"keyless"}"#).ends(3, "the key is missing");
    comes_to_find(&weir, &mut stdin, "second");
    assert_eq!(
        found(&folder, "table t", &[json!("10.1.1.1"), json!("5"), json!("a")]),
        json!(["net", "number", "second"])
    );
    // Enough changes for the copy in memory to be made anew.
    feed("t", &String::from_iter((0..25_000).map(|n| format!("{{\"id\":\"n{n}\"}}\n")))).ok();
    feed("t", r#"{"id":"a","v":"third"}"#).ok();
    comes_to_find(&weir, &mut stdin, "third");
    assert!(!weir.has_printed("null"));
    feed("t --ttl 1ms", r#"{"id":"a","v":"brief"}"#).ok();
    wait_until(|| (stdin.write_all(b"{\"k\":\"a\"}\n").unwrap(), weir.has_printed("null")).1);
    assert!(!weir.stop().ends(0, "").contains("other"));
    assert_eq!(folder.run("from table t | summarize n = count()").ok(), "{\"n\":25002}\n");
}

/// Numbers by their value, and with no order of keys.
fn plain(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
        other => other.clone(),
    }
}

#[test]
fn maxmind_lookups_agree_with_the_sources_of_the_databases() {
    let Some(corpus) = std::env::var("WEIR_CORPUS").ok() else { return };
    let sources = std::fs::read_to_string(format!("{corpus}/SOURCES.md")).unwrap();
    for name in ["GeoLite2-City-Test", "GeoLite2-ASN-Test"] {
        let entries: Vec<serde_json::Map<_, _>> =
            serde_json::from_slice(&std::fs::read(format!("{corpus}/mmdb/{name}.json")).unwrap()).unwrap();
        let networks = Vec::from_iter(
            entries
                .iter()
                .flatten()
                .map(|(network, record)| (network.parse::<weir_api::IpNet>().unwrap(), record)),
        );
        assert!(sources.contains(&format!("| {} |", networks.len())));
        let addresses = networks
            .iter()
            .flat_map(|(network, _)| [network.network(), network.broadcast()])
            .chain(["10.0.0.1".parse().unwrap()]);
        let input = String::from_iter(addresses.map(|address| format!("{{\"k\":\"{address}\"}}\n")));
        let run = |rest: &str| {
            parse_lines(
                &Folder::new()
                    .feed(
                        &[&format!("enrich '{corpus}/mmdb/{name}.mmdb' --key k --into a.geo {rest}")],
                        &input,
                    )
                    .ends(0, ""),
            )
        };
        let (whole, narrowed) = (run(""), run("| select code = a.geo.country.iso_code"));
        for (event, narrowed) in whole.iter().zip(narrowed) {
            let address: std::net::IpAddr = event["k"].as_str().unwrap().parse().unwrap();
            let record = networks
                .iter()
                .rfind(|(network, _)| network.contains(&address))
                .map_or(&Value::Null, |(_, record)| record);
            assert_eq!(
                (plain(&event["a"]["geo"]), &narrowed["code"]),
                (plain(record), &record["country"]["iso_code"]),
                "{address}"
            );
        }
        assert_eq!(whole.len(), 2 * networks.len() + 1);
    }
    let all = Folder::new()
        .feed(
            &[&format!("enrich '{corpus}/mmdb/MaxMind-DB-test-decoder.mmdb' --key k --into a")],
            r#"{"k":"1.1.1.1"}"#,
        )
        .ok();
    for part in [
        r#""bytes":"AAAAKg==""#,
        r#""float":1.1,"#,
        r#""int32":-268435456"#,
        r#""uint128":1329227995784915872903807060280344576"#,
    ] {
        assert!(all.contains(part), "{all}");
    }
}

#[test]
fn functions_name_things() {
    let text = "00-1B-C5   (hex)\t\tAuthority\r\n001BC5     (base 16)\t\tAuthority\r\n\t\tA street\r\n\r\n\
        00-1B-C5   (hex)\t\tSmall\r\n003000-003FFF     (base 16)\t\tSmall\r\n";
    let folder = with_table("oui.txt", text);
    folder.write("oui.csv", "Organization Name;Assignment\n\"Acme, Inc.\";001BC5\nMedium; 001BC50\n");
    let key = r#""1522178d33a4cf80130a5b1649907d10d8988f837979652762574c2d2a842202""#;
    for (call, wanted) in [
        (r#"["00:1b:c5:00:30:01", "001B.C500.4001", "00-1B-C6-00-00-00"].map(mac => mac_vendor(mac, "oui.txt"))"#.to_owned(), json!(["Small", "Authority", null])),
        (r#"["001bc5000001", "001bc5100001"].map(mac => mac_vendor(mac, "oui.csv"))"#.into(), json!(["Medium", "Acme, Inc."])),
        ("[0, 17, 41, 47, 50, 58, 61, 89, 112, 115, 136, 143, 255].map(n => protocol_name(n))".into(), json!(["hopopt", "udp", "ipv6", "gre", "esp", "ipv6-icmp", null, "ospfigp", "vrrp", "l2tp", "udplite", "ethernet", null])),
        (r#"[port_name(80), port_name(443, 6), port_name(53, "udp"), port_name(514), port_name(53, 1), port_name(65000)]"#.into(), json!(["http", "https", "domain", "shell", null, null])),
        ("[8.8.8.8, 127.0.0.1, 224.0.0.1, 255.255.255.255, 2606:4700::1, ::1, fd00::1, 2001:db8::1].map(a => is_public(a))".into(), json!([true, false, false, false, true, false, false, false])),
        (r#"["a.b.github.io", "co.uk", "localhost", ""].map(name => registered_domain(name))"#.into(), json!(["b.github.io", null, null, null])),
        // The sample that Crypto-PAn's authors have published.
        (format!("[129.118.74.4, 130.132.252.244].map(a => crypto_pan(a, {key}))"), json!(["134.136.186.123", "133.68.164.234"])),
        (format!("[47, 48].map(n => mask(crypto_pan(2001:db8:2::1, {key}), n) == mask(crypto_pan(2001:db8:3::1, {key}), n))"), json!([true, false])),
    ] {
        assert_eq!(parse_lines(&folder.feed(&[&format!("select v = {call}")], "{}").ok())[0]["v"], wanted, "{call}");
    }
    folder.feed(&[r#"select v = crypto_pan(a, "short")"#], "").ends(2, "64 hexadecimal digits");
}

#[test]
fn the_key_of_crypto_pan_may_be_a_secret() {
    let (folder, pipeline) = (Folder::new(), r#"from in.json | set ip = crypto_pan(ip, secret("KEY"))"#);
    folder.write("in.json", r#"{"ip":"128.11.68.132"}"#);
    let mut weir = folder.command(env!("CARGO_BIN_EXE_weir"), &[pipeline]);
    weir.env("KEY", "1522178d33a4cf80130a5b1649907d10d8988f837979652762574c2d2a842202");
    assert_eq!(Exit::of(weir.spawn().unwrap()).ok(), "{\"ip\":\"135.242.180.132\"}\n");
}
