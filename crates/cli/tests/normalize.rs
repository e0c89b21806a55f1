//! `normalize`: what each source becomes, and that the names and types are those of the schema.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::corpus::listed;
use crate::support::binary::Folder;
use crate::support::parse_lines;

const PACKET: &str = r#"{"linktype":101,"timestamp":"2026-02-01T08:30:00Z","original_packet_length":28,"data":"RQAAHAAAAABAEQAAwAACAcYzZAfDUAA1AAgAAA=="}"#;
const VPC_FLOW: &str =
    "2 012345678901 eni-1 192.0.2.1 198.51.100.7 50000 53 17 2 120 1769934600 1769934660 REJECT OK";
/// The names under which `normalize ecs` keeps the originals.
const ORIGINALS: [&str; 8] = ["zeek", "suricata", "azure", "aws", "syslog", "cef", "access", "packet"];

/// Each source's stages and input, all at the same moment, and a part of what it must become.
fn sources() -> Vec<(&'static str, &'static str, Value)> {
    let flow = |more: Value| {
        let mut wanted = json!({"/source/ip": "192.0.2.1", "/destination/ip": "198.51.100.7", "/destination/port": 53, "/network/transport": "udp"});
        wanted.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        wanted
    };
    vec![
        (
            "read aws-vpc-flow",
            VPC_FLOW,
            flow(
                json!({"/event/action": "denied", "/cloud/account/id": "012345678901", "/aws/vpcflow/log_status": "OK"}),
            ),
        ),
        (
            "read azure-flow-logs",
            r#"{"records":[{"time":"2026-02-01T08:31:00Z","properties":{"Version":2,"flows":[{"rule":"dns","flows":[{"mac":"000D3A000001","flowTuples":["1769934600,192.0.2.1,198.51.100.7,50000,53,U,O,A,E,1,60,1,90"]}]}]}}]}"#,
            flow(
                json!({"/event/action": "allowed", "/network/bytes": 150, "/rule/name": "dns", "/azure/state": "end"}),
            ),
        ),
        (
            "read zeek-tsv",
            "#separator \\x09\n#path\tconn\n#fields\tts\tid.orig_h\tid.resp_h\tid.resp_p\tproto\tduration\thistory\n#types\ttime\taddr\taddr\tport\tenum\tinterval\tstring\n1769934600.0\t192.0.2.1\t198.51.100.7\t53\tudp\t0.25\tDd",
            flow(
                json!({"/event/duration": 250_000_000, "/event/dataset": "zeek.conn", "/zeek/history": "Dd"}),
            ),
        ),
        (
            "read json",
            r#"{"_path":"dns","ts":1769934600,"id.orig_h":"192.0.2.1","id.resp_h":"198.51.100.7","id.resp_p":53,"proto":"udp","query":"a.example","answers":["b.example","203.0.113.9"]}"#,
            flow(
                json!({"/dns/question/name": "a.example", "/dns/resolved_ip": ["203.0.113.9"], "/event/dataset": "zeek.dns"}),
            ),
        ),
        (
            "read zeek-json",
            r#"{"_path":"ssl","ts":1769934600,"version":"TLSv12","server_name":"a.example"}"#,
            json!({"/tls": {"version": "1.2", "version_protocol": "tls", "client": {"server_name": "a.example"}}}),
        ),
        (
            "read zeek-json",
            r#"{"_path":"http","ts":1769934600,"method":"GET","host":"a.example","uri":"/x","status_code":404}"#,
            json!({"/url": {"domain": "a.example", "original": "/x"}, "/http/response/status_code": 404}),
        ),
        (
            "read suricata",
            r#"{"timestamp":"2026-02-01T09:30:00.000000+0100","event_type":"alert","src_ip":"192.0.2.1","dest_ip":"198.51.100.7","dest_port":53,"proto":"UDP","alert":{"signature_id":7,"signature":"Odd query","severity":1}}"#,
            flow(
                json!({"/event/kind": "alert", "/event/severity": 73, "/rule/id": "7", "/message": "Odd query"}),
            ),
        ),
        (
            "read cef",
            "CEF:0|Acme|Wall|1|17|Odd query|8|rt=1769934600000 src=192.0.2.1 dst=198.51.100.7 dpt=53 proto=UDP cs1=kept",
            flow(json!({"/event/severity": 73, "/observer/vendor": "Acme", "/cef/extension/cs1": "kept"})),
        ),
        (
            "read syslog",
            "<35>1 2026-02-01T08:30:00Z db1 sshd 812 - - login failed",
            json!({"/event/severity": 73, "/process": {"name": "sshd", "pid": 812}, "/log/syslog/priority": 35, "/message": "login failed"}),
        ),
        (
            "read access",
            r#"192.0.2.1 - ann [01/Feb/2026:08:30:00 +0000] "GET /a?b=1 HTTP/1.1" 403 12"#,
            json!({"/source/ip": "192.0.2.1", "/url/path": "/a", "/url/query": "b=1", "/event/outcome": "failure", "/user/name": "ann"}),
        ),
        (
            "read cloudtrail",
            r#"{"Records":[{"eventTime":"2026-02-01T08:30:00Z","eventSource":"s3.amazonaws.com","eventName":"GetObject","sourceIPAddress":"AWS Internal","errorCode":"AccessDenied"}]}"#,
            json!({"/event/action": "GetObject", "/event/outcome": "failure", "/source": {"address": "AWS Internal"}}),
        ),
        (
            "write pcap | read pcap",
            PACKET,
            flow(json!({"/network/bytes": 28, "/packet/udp/src_port": 50000})),
        ),
    ]
}

fn normalized(stages: &str, input: &str) -> Value {
    parse_lines(&Folder::new().feed(&[stages], input).ok()).remove(0)
}

#[test]
fn every_source_gets_the_same_names() {
    for (stages, input, wanted) in sources() {
        let event = normalized(&format!("{stages} | normalize ecs"), input);
        assert_eq!(event["@timestamp"], "2026-02-01T08:30:00Z", "{event}");
        for (pointer, value) in wanted.as_object().unwrap() {
            assert_eq!(event.pointer(pointer), Some(value), "{pointer} of {event}");
        }
        assert_eq!(normalized(&format!("{stages} | normalize ecs | normalize ecs"), input), event);
    }
}

#[test]
fn flows_and_packets_get_the_names_of_furnace() {
    for (stages, input, bytes) in
        [("read aws-vpc-flow", VPC_FLOW, 120), ("write pcap | read pcap", PACKET, 28)]
    {
        let event = normalized(&format!("{stages} | normalize furnace"), input);
        let found =
            ["/time", "/network/src_ipv4", "/network/dst_port", "/network/ip/proto", "/network/ip/bytes"]
                .map(|pointer| event.pointer(pointer));
        assert_eq!(json!(found), json!(["2026-02-01T08:30:00Z", "192.0.2.1", 53, 17, bytes]));
    }
}

fn connections() -> String {
    format!("from {}/examples/logs/PT1H.json | connections", crate::support::project().display())
}

#[test]
fn the_source_of_a_connection_is_the_end_that_began_it() {
    let stages = "normalize ecs | select s = source.ip, sent = source.bytes, port = destination.port, ns = event.duration";
    assert_eq!(
        parse_lines(&Folder::new().run(&format!("{} | {stages}", connections())).ok()),
        [
            json!({"s": "10.0.1.23", "sent": 1840, "port": 443, "ns": 36_000_000_000_u64}),
            json!({"s": "203.0.113.66", "sent": 0, "port": 22, "ns": 0})
        ]
    );
}

#[test]
fn an_unknown_source_passes_with_a_warning() {
    assert_eq!(Folder::new().feed(&["normalize ecs"], "{\"a\":1}").ends(0, "no known source"), "{\"a\":1}\n");
}

#[test]
fn a_printed_mapping_runs_as_it_is() {
    let (folder, input) = (Folder::new(), sources()[3].1);
    folder.run(r#"show mappings | where name == "ecs" | select text | to mine.weir write lines"#).ok();
    assert_eq!(
        folder.feed(&["-f", "mine.weir"], input).ends(0, ""),
        folder.feed(&["normalize ecs"], input).ok()
    );
}

fn check(name: &str, value: &Value, schema: &HashMap<String, (String, bool)>) {
    let Some((kind, is_array)) = schema.get(name).filter(|(kind, _)| kind != "object" || !value.is_object())
    else {
        let members = value.as_object().unwrap_or_else(|| panic!("ECS has no field {name}"));
        return members.iter().for_each(|(key, member)| check(&format!("{name}.{key}"), member, schema));
    };
    assert_eq!(value.is_array(), *is_array, "{name} is {value}");
    for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        let fits = match kind.as_str() {
            "long" | "integer" => item.is_i64(),
            "boolean" => item.is_boolean(),
            "object" => item.is_object(),
            "ip" => item.as_str().is_some_and(|text| text.parse::<std::net::IpAddr>().is_ok()),
            "date" => item.as_str().is_some_and(|text| text.parse::<weir_api::Time>().is_ok()),
            _ => item.is_string(),
        };
        assert!(fits, "{name} is {item}, which is no {kind}");
    }
}

#[test]
fn names_and_types_are_those_of_the_published_schema() {
    let Some(corpus) = std::env::var("WEIR_CORPUS").ok() else { return };
    let folder = Folder::new();
    let fields = parse_lines(&folder.run(&format!("from '{corpus}/schema/ecs-fields.csv'")).ok());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let schema = fields
        .iter()
        .map(|field| (text(&field["Field"]), (text(&field["Type"]), field["Normalization"] == "array")))
        .collect();
    let events = all_sources("ecs");
    for (name, value) in events
        .iter()
        .flat_map(|event| event.as_object().unwrap())
        .filter(|(name, _)| !ORIGINALS.contains(&name.as_str()))
    {
        check(name, value, &schema);
    }
}

/// The events of `sources`, and a sample of the corpus.
fn all_sources(mapping: &str) -> Vec<Value> {
    let folder = Folder::new();
    let mut events: Vec<_> = sources()
        .iter()
        .map(|(stages, input, _)| {
            parse_lines(&folder.feed(&[&format!("{stages} | normalize {mapping}")], input).ends(0, ""))
                .remove(0)
        })
        .collect();
    events.extend(parse_lines(&folder.run(&format!("{} | normalize {mapping}", connections())).ok()));
    let parts = [
        ("zeek", "zeek-tsv"),
        ("zeek-json", "zeek-json"),
        ("suricata", "suricata"),
        ("azure-flow", "azure-flow-logs"),
        ("cloudtrail", "cloudtrail"),
        ("cef", "cef"),
        ("syslog", "syslog"),
        ("access", "access"),
        ("pcap", "pcap"),
    ];
    for (part, format) in parts {
        let is_input = |name: &str| !name.contains("expected") && !name.contains("baseline");
        let files: String = listed(part)
            .iter()
            .map(|(path, _)| format!("'{}' ", path.display()))
            .filter(|name| is_input(name))
            .collect();
        let exit = folder.run(&format!("from {files} read {format} | enumerate n | where n < 600 or n % 200 == 0 | drop n | normalize {mapping}"));
        let before = events.len();
        events.extend(parse_lines(&exit.stdout));
        let warnings = exit.stderr.split("warning").filter(|warning| warning.contains("normalize"));
        let unexpected =
            warnings.filter(|warning| mapping == "ecs" || !warning.contains("no mapping")).count();
        assert!(events.len() > before && unexpected == 0, "{part}: {}", exit.stderr);
    }
    events
}

#[test]
fn network_dns_and_http_events_get_their_ocsf_class() {
    let wanted = [
        json!({"/type_uid": 400106, "/action_id": 2, "/connection_info/protocol_num": 17, "/cloud/provider": "aws", "/unmapped/log_status": "OK"}),
        json!({"/type_uid": 400102, "/connection_info/direction_id": 2, "/traffic/bytes_out": 60, "/traffic/bytes_in": 90, "/firewall_rule/name": "dns"}),
        json!({"/type_uid": 400106, "/duration": 250, "/dst_endpoint/port": 53, "/metadata/product/name": "Zeek"}),
        json!({"/type_uid": 400306, "/query/hostname": "a.example", "/answers/1/rdata": "203.0.113.9"}),
        json!({"/class_uid": null}),
        json!({"/class_uid": null}),
        json!({"/type_uid": 400106, "/severity_id": 4, "/is_alert": true, "/message": "Odd query"}),
        json!({"/type_uid": 400106, "/metadata/product/vendor_name": "Acme"}),
        json!({"/class_uid": null}),
        json!({"/type_uid": 400203, "/http_request/url/path": "/a", "/http_request/url/query_string": "b=1", "/http_response/code": 403}),
        json!({"/class_uid": null}),
        json!({"/type_uid": 400106, "/src_endpoint/ip": "192.0.2.1", "/traffic/packets": 1}),
    ];
    for ((stages, input, _), wanted) in sources().into_iter().zip(wanted) {
        let run = |more: &str| Folder::new().feed(&[&format!("{stages} {more}")], input).ends(0, "");
        let event = parse_lines(&run("| normalize ocsf")).remove(0);
        for (pointer, value) in wanted.as_object().unwrap() {
            assert_eq!(event.pointer(pointer).unwrap_or_default(), value, "{pointer} of {event}");
        }
        match event["class_uid"] {
            Value::Null => assert_eq!(run("| normalize ocsf"), run("")),
            _ => assert_eq!(event["time"], 1_769_934_600_000_i64),
        }
        assert_eq!(run("| normalize ocsf | normalize ocsf"), run("| normalize ocsf"));
    }
}

fn check_ocsf(object: &Value, definition: &Value, schema: &Value, profiles: &[Value]) {
    let is_in_use =
        |attribute: &Value| attribute["profile"].is_null() || profiles.contains(&attribute["profile"]);
    for (name, attribute) in definition["attributes"].as_object().unwrap() {
        assert!(
            attribute["requirement"] != "required" || !is_in_use(attribute) || object.get(name).is_some(),
            "{object} lacks {name}"
        );
    }
    let one_of = definition["constraints"]["at_least_one"].as_array();
    assert!(
        one_of.is_none_or(|names| names.iter().any(|name| object.get(name.as_str().unwrap()).is_some())),
        "{object} lacks one of {one_of:?}"
    );
    for (name, value) in object.as_object().unwrap().iter().filter(|(name, _)| *name != "unmapped") {
        let attribute = &definition["attributes"][name];
        assert!(
            attribute.is_object() && is_in_use(attribute) && attribute["deprecated"].is_null(),
            "{name} does not belong in {object}"
        );
        assert_eq!(value.is_array(), attribute["is_array"] == true, "{name} is {value}");
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let kind = attribute["object_type"].as_str().or(attribute["type"].as_str()).unwrap();
            let fits = match kind {
                _ if schema["objects"][kind].is_object() => {
                    (check_ocsf(item, &schema["objects"][kind], schema, profiles), true).1
                }
                "integer_t" | "long_t" | "timestamp_t" | "port_t" => item.is_i64(),
                "boolean_t" => item.is_boolean(),
                "ip_t" => item.as_str().is_some_and(|text| text.parse::<std::net::IpAddr>().is_ok()),
                _ => item.is_string(),
            };
            let is_listed = attribute["enum"]
                .as_object()
                .is_none_or(|values| values.contains_key(item.to_string().trim_matches('"')));
            assert!(fits && is_listed, "{name} is {item}, which is no {kind} of the schema's, in {object}");
        }
    }
}

#[test]
fn ocsf_events_are_valid_by_the_published_schema() {
    let Some(corpus) = std::env::var("WEIR_CORPUS").ok() else { return };
    let schema: Value = serde_json::from_slice(
        &std::fs::read(format!("{corpus}/schema/ocsf-1.5.0-network-dns-http.json")).unwrap(),
    )
    .unwrap();
    let events = all_sources("ocsf");
    for class in schema["classes"].as_object().unwrap().values() {
        let own = Vec::from_iter(events.iter().filter(|event| event["class_uid"] == class["uid"]));
        assert!(own.len() > 100, "{}", class["name"]);
        own.iter().for_each(|event| {
            check_ocsf(
                event,
                class,
                &schema,
                event["metadata"]["profiles"].as_array().map_or(&[], Vec::as_slice),
            )
        });
    }
}
