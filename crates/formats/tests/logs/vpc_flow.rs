use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

const LOG: &str = "2 001122334455 eni-0a1 192.0.2.1 2001:db8::2 4000 22 6 3 180 1600000000 1600000060 REJECT OK\n\
    2 001122334455 eni-0a1 - - - - - - - 1600000000 1600000060 - NODATA\n\
    flow-direction pkt-srcaddr tcp-flags\ningress 192.0.2.3 19\n";

#[test]
fn version_two_is_the_default_until_a_header_comes() {
    let found = events("aws-vpc-flow", LOG);
    let first = json!({
        "version": 2, "account_id": "001122334455", "interface_id": "eni-0a1", "srcaddr": "192.0.2.1", "dstaddr": "2001:db8::2",
        "srcport": 4000, "dstport": 22, "protocol": 6, "packets": 3, "bytes": 180, "start": "2020-09-13T12:26:40Z",
        "end": "2020-09-13T12:27:40Z", "action": "REJECT", "log_status": "OK",
    });
    assert_eq!(found[0], first);
    assert_has(&found[1], json!({"srcaddr": null, "bytes": null, "log_status": "NODATA"}));
    assert_eq!(
        found[2..],
        [json!({"flow_direction": "ingress", "pkt_srcaddr": "192.0.2.3", "tcp_flags": 19})]
    );
}

#[test]
fn lines_that_do_not_fit_are_rejected_alone() {
    let outcome = read("aws-vpc-flow --fields srcaddr,bytes", "::1 1 1\n::1\nhost 1\n::1 9\n");
    assert_eq!((outcome.rejects.len(), outcome.events), (3, vec![json!({"srcaddr": "::1", "bytes": 9})]));
}

#[test]
fn properties() {
    check_reader("aws-vpc-flow", LOG);
}
