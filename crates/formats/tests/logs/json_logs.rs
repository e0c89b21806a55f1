use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

const EVE: &str =
    "{\"event_type\":\"dns\",\"n\":1.50,\"p\":\"\\/\"}\n{\"event_type\":7}\n{\"event_type\":\"alert\"}\n";
const ZEEK: &str =
    "{\"_path\":\"rdp\",\"id.orig_h\":\"::1\"}\n{\"ts\":1.10,\"conn_state\":\"S0\"}\n{\"ts\":2}\n";
const TRAIL: &str =
    "{\"Records\":[{\"eventName\":\"A\"},{\"eventName\":\"B\"}]}\n{\"eventName\":\"C\"}\n{\"Records\":[]}\n";

#[test]
fn sensor_events_only_gain_a_schema() {
    assert_eq!(read("suricata", EVE).schemas, ["suricata.dns", "suricata", "suricata.alert"]);
    assert_eq!(read("zeek-json", ZEEK).schemas, ["zeek.rdp", "zeek.conn", "zeek"]);
    assert_eq!(
        (convert("suricata", "json", EVE), convert("zeek-json", "json", ZEEK)),
        (EVE.into(), ZEEK.into())
    );
}

#[test]
fn cloudtrail_records_may_be_wrapped_or_bare() {
    assert_eq!(events("cloudtrail", TRAIL), ["A", "B", "C"].map(|name| json!({"eventName": name})));
    assert_eq!(read("cloudtrail", TRAIL).schemas, ["aws.cloudtrail"; 3]);
    assert_eq!(parse("cloudtrail", r#"{"Records":[{"a":1}]}"#), Some(json!({"a": 1})));
}

#[test]
fn properties() {
    check_reader("suricata", EVE);
    check_reader("zeek-json", ZEEK);
    check_reader("cloudtrail", TRAIL);
}

#[test]
fn the_corpus_is_read() {
    check_corpus("suricata", "suricata", &[]);
    check_corpus("zeek-json", "zeek-json", &[]);
    check_corpus("cloudtrail", "cloudtrail", &[]);
}

#[test]
fn a_form_feed_between_records_is_white_space_wherever_the_input_is_cut() {
    let input = b"\x0c\x0c{\"n\":1}\x0c\n\x0c\x0c\x0cbad\n[\x0c{\"n\":2}]\x0c";
    for block in [1, 2, 100] {
        let outcome = read_with(&*reader("json"), input, &weir_api::Fields::All, || block);
        assert_eq!(
            (outcome.rejected(), &outcome.events),
            (vec!["bad"], &vec![json!({"n": 1}), json!({"n": 2})])
        );
    }
}

#[test]
fn broken_text_around_the_records_does_not_hide_them() {
    let input =
        b"{\"\xff\":\"\xff\",\n\"Rec\\u006frds\":[{\"n\":1},\n{\"\xff\":2}],\n\"\xfe\":\"\xfe\"}\n{\"n\":3}";
    for block in [1, 7, 100] {
        let outcome = read_with(&*reader("cloudtrail"), input, &weir_api::Fields::All, || block);
        assert_eq!(outcome.rejects, []);
        assert_eq!(outcome.events, [json!({"n": 1}), json!({"\u{fffd}": 2}), json!({"n": 3})]);
    }
}
