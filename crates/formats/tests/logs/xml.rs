use serde_json::json;

use crate::harness::*;
use crate::properties::check_reader;

const WINDOWS: &str = "<?xml version='1.0'?>\n<Events><Event xmlns='urn:x'><System><Provider Name='Audit'/>\
    <EventID Qualifiers='16'>7036</EventID><TimeCreated SystemTime='2022-03-04T05:06:07.1234567Z'/></System>\r\n\
    <EventData><Data Name='Command'>a &amp;&#x41; <![CDATA[</Event>]]></Data><Data Name='Blank'/><Data>x</Data></EventData></Event>\n\
    <!-- <Event> --><Event><System/><Event a='>'/></Event></Events>\n";

#[test]
fn windows_events_get_named_data_and_a_time() {
    let outcome = read("xml", WINDOWS);
    let expected = json!({
        "timestamp": "2022-03-04T05:06:07.1234567Z",
        "System": {"Provider": {"Name": "Audit"}, "EventID": 7036, "Qualifiers": 16, "TimeCreated": {"SystemTime": "2022-03-04T05:06:07.1234567Z"}},
        "EventData": {"Command": "a &A </Event>", "Blank": null, "Data": "x"},
    });
    assert_eq!(outcome.events, [expected, json!({"System": null, "Event": {"a": ">"}})]);
    assert_eq!(
        (outcome.schemas, outcome.rejects),
        (vec!["windows.event".into(), "xml.Event".into()], vec![])
    );
}

#[test]
fn an_element_can_be_picked_from_any_depth() {
    let text = "<!DOCTYPE r [<!ELEMENT r ANY>]><r>note<g><i n='007'>1<i>2</i></i></g><item/><i>3</i></r>";
    assert_eq!(events("xml --element i", text), [json!({"n": "007", "i": 2, "text": 1}), json!({"text": 3})]);
    assert_eq!(parse("xml --raw", "<?xml version='1.0'?> <a b='1'/> "), Some(json!({"b": "1"})));
}

#[test]
fn a_bad_element_is_rejected_alone() {
    let outcome = read(
        "xml",
        "<a><b></a>\nstray\n<a>&own;</a>\n<a x='1></a>\n<Event><b>\n<Event n='1'/>\n<Event>2</Event>\n<a>",
    );
    assert_eq!(outcome.events, [json!({"text": 2})]);
    assert_eq!(
        outcome.rejected(),
        ["<a><b></a>", "stray", "<a>&own;</a>", "<a x='1></a>", "<Event><b>\n<Event n='1'/>", "<a>"]
    );
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth: usize| read("xml", "<a>".repeat(depth) + &"</a>".repeat(depth));
    assert_eq!(nested(100).events.len(), 1);
    assert!(nested(100_000).rejects[0].1.contains("limit of 100"));
}

#[test]
fn properties() {
    check_reader("xml", WINDOWS);
    check_reader("xml --element Data", WINDOWS);
}

#[test]
fn character_data_hides_tags_wherever_the_input_is_cut() {
    let input = b"<r><![CDATA[ > <i>1</i>]]><i>2</i></r>";
    let outcome = read_with(&*reader("xml --element i"), input, &weir_api::Fields::All, || 1);
    assert_eq!((outcome.events, outcome.rejects), (vec![json!({"text": 2})], vec![]));
}
