use serde_json::{Value as Json, json};
use weir_api::Fields;

use crate::harness::*;
use crate::properties::check_reader;

pub fn nsg(mac: &str, tuples: &[&str]) -> Json {
    let flows =
        json!([{"rule": "R", "flows": [{"mac": mac, "flowTuples": tuples}]}, {"rule": "Idle", "flows": []}]);
    json!({"time": "2020-09-13T12:30:00.1234567Z", "resourceid": "/G", "properties": {"Version": 2, "flows": flows}})
}

fn vnet(tuples: &[&str]) -> Json {
    let flows = json!([{"aclID": "acl", "flowGroups": [{"flowTuples": tuples, "rule": "V"}]}]);
    json!({"flowRecords": {"flows": flows}, "macAddress": "M2", "flowLogVersion": 4})
}

fn blob() -> String {
    let old = nsg(
        "M1",
        &[
            "1600000000,192.0.2.1,10.0.0.4,4000,22,T,I,D",
            "1600000001,10.0.0.4,2001:db8::1,4001,53,U,O,A,B,,,,",
        ],
    );
    let new = vnet(&[
        "1600000002250,10.0.0.4,192.0.2.2,1,2,47,O,C,NX,3,5000000000,4,60",
        "1600000003,192.0.2.3,10.0.0.4,1,2,6,I,D,X,0,0,0,0",
    ]);
    json!({"records": [old, new]}).to_string()
}

#[test]
fn every_version_gives_the_same_fields() {
    let outcome = read("azure-flow-logs", blob());
    assert_eq!(outcome.schemas, ["azure.nsg_flow", "azure.nsg_flow", "azure.vnet_flow", "azure.vnet_flow"]);
    let first = json!({
        "time": "2020-09-13T12:26:40Z", "src_ip": "192.0.2.1", "dst_ip": "10.0.0.4", "src_port": 4000, "dst_port": 22,
        "protocol": 6, "direction": "inbound", "action": "denied", "state": null, "src_packets": null, "src_bytes": null,
        "dst_packets": null, "dst_bytes": null, "rule": "R", "mac": "M1", "record_time": "2020-09-13T12:30:00.1234567Z",
        "resourceid": "/G", "Version": 2,
    });
    assert_eq!(outcome.events[0].to_string(), first.to_string());
    assert_has(
        &outcome.events[1],
        json!({"protocol": 17, "action": "allowed", "state": "begin", "src_bytes": null}),
    );
    let third = json!({
        "time": "2020-09-13T12:26:42.25Z", "protocol": 47, "action": "allowed", "state": "continue", "src_bytes": 5000000000_u64,
        "dst_packets": 4, "rule": "V", "mac": "M2", "encryption": "NX", "aclID": "acl", "flowLogVersion": 4,
    });
    assert_has(&outcome.events[2], third);
    assert_has(
        &outcome.events[3],
        json!({"time": "2020-09-13T12:26:43Z", "action": "denied", "state": null}),
    );
}

#[test]
fn a_bad_tuple_or_record_is_rejected_alone() {
    let good = "1600000000,192.0.2.1,10.0.0.4,4000,22,T,I,A";
    let outcome = read(
        "azure-flow-logs",
        json!({"records": [{"other": 1}, nsg("M", &["1,2", good]), nsg("M", &[])]}).to_string(),
    );
    assert_eq!((outcome.rejected(), outcome.events.len()), (vec![r#"{"other":1}"#, r#""1,2""#], 1));
    let mut wide = nsg("M", &[good]);
    wide["note"] = "x".repeat(20_000).into();
    assert!(read("azure-flow-logs", wide.to_string()).rejects[0].1.contains("limit"));
}

#[test]
fn records_come_out_before_the_document_ends() {
    let (blob, mut batches) = (blob(), Vec::new());
    feed(
        &*reader("azure-flow-logs"),
        blob.as_bytes(),
        &Fields::All,
        || 50,
        |events, _| batches.push(events.len()),
    )
    .unwrap();
    assert_eq!(Vec::from_iter(batches.into_iter().filter(|&count| count > 0)), [2, 2]);
}

#[test]
fn properties() {
    check_reader("azure-flow-logs", &blob());
}

#[test]
fn the_corpus_is_read() {
    check_corpus("azure-flow", "azure-flow-logs", &[]);
}
