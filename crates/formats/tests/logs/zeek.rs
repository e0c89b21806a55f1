use serde_json::{Value as Json, json};

use crate::harness::*;
use crate::properties::{check_reader, for_awkward_texts};

const TWO_LOGS: &str = "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n\
    #open\t2024-05-06-07-08-09\n#fields\tts\tid.orig_h\tid.orig_p\tduration\tlocal\ttags\n\
    #types\ttime\taddr\tport\tinterval\tbool\tset[string]\n\
    1600000000.000003\t2001:db8::7\t8443\t-\tT\ta,b\\x2cc\n1600000001.500000\t192.0.2.9\t53\t0.250000\tF\t-\n\
    #close\t2024-05-06-08-00-00\n\
    #separator \\x7c\n#unset_field|none\n#path|ranges\n#fields|net|size|delta|ratio\n#types|subnet|count|int|double\n\
    198.51.100.0/25|18446744073709551614|-3|none\n";

#[test]
fn each_header_gives_the_names_and_types_of_its_rows() {
    let outcome = read("zeek-tsv", TWO_LOGS);
    assert_eq!(outcome.schemas, ["zeek.conn", "zeek.conn", "zeek.ranges"]);
    let expected = [
        json!({"ts": "2020-09-13T12:26:40.000003Z", "id": {"orig_h": "2001:db8::7", "orig_p": 8443}, "duration": null, "local": true, "tags": ["a", "b,c"]}),
        json!({"ts": "2020-09-13T12:26:41.5Z", "id": {"orig_h": "192.0.2.9", "orig_p": 53}, "duration": "250ms", "local": false, "tags": null}),
        json!({"net": "198.51.100.0/25", "size": 18446744073709551614_u64, "delta": -3, "ratio": null}),
    ];
    assert_eq!(outcome.events, expected);
}

#[test]
fn markers_differ_from_their_escaped_lookalikes() {
    let log = "#fields\tnote\tlist\n#types\tstring\tvector[string]\n-\t-\n(empty)\t(empty)\n\\x2d\t\\x28empty),-\n\\\\x41\\x41\\xff\t\\xc3\\xa9\n";
    let expected = [
        json!({"note": null, "list": null}),
        json!({"note": "", "list": []}),
        json!({"note": "-", "list": ["(empty)", null]}),
        json!({"note": "\\x41A\\xff", "list": ["é"]}),
    ];
    assert_eq!(events("zeek-tsv", log), expected);
}

#[test]
fn a_bad_row_is_rejected_alone() {
    let outcome = read(
        "zeek-tsv",
        "early\n#fields\ta\tn\n#types\taddr\tcount\n::1\t1\t2\n::1\nx\t1\n::1\t-1\n# note\n::2\t2\n",
    );
    assert_eq!(outcome.events, [json!({"a": "::2", "n": 2})]);
    assert_eq!(outcome.rejected(), ["early", "::1\t1\t2", "::1", "x\t1", "::1\t-1", "# note"]);
}

#[test]
fn names_nest_unless_a_column_is_in_the_way() {
    let event = event("zeek-tsv", "#fields\ta.x\tb\tb.c\ta.y\n1\t2\t3\t4\n");
    assert_eq!(event.to_string(), r#"{"a":{"x":1,"y":4},"b":2,"b.c":3}"#);
}

#[test]
fn a_change_of_type_starts_a_new_header_but_a_null_does_not() {
    let input = "{\"v\":null}\n{\"v\":1}\n{\"v\":0.5}\n{\"v\":\"x\"}\n{\"v\":null}\n";
    let written = convert("json", "zeek-tsv -d", input);
    assert_eq!(
        Vec::from_iter(written.lines().filter(|line| line.starts_with("#types"))),
        ["#types\tdouble", "#types\tstring"]
    );
    assert_eq!(events("zeek-tsv", &written), events("json", input));
    assert_eq!(convert_in_blocks("json", "zeek-tsv -d", input.as_bytes(), 1), written);
}

#[test]
fn standard_columns_keep_their_types_while_their_values_fit() {
    let log = |types: &str, row: &str| {
        format!("#path\tconn\n#fields\tid.orig_p\tproto\ttunnel_parents\n#types\t{types}\n{row}\n")
    };
    for log in [log("port\tenum\tset[string]", "53\tudp\t-"), log("string\tcount\tbool", "dns\t17\tT")] {
        assert!(convert("zeek-tsv", "zeek-tsv -d", &log).ends_with(&log), "{log}");
    }
}

#[test]
fn a_log_is_closed_before_the_next_is_opened() {
    let written = convert("zeek-tsv", "zeek-tsv", TWO_LOGS);
    let before_next = written.split("\n#separator").next().unwrap().lines().last().unwrap();
    assert!(before_next.starts_with("#close\t2"), "{written}");
    assert!(!convert("zeek-tsv", "zeek-tsv -d", TWO_LOGS).contains("#close"));
}

#[test]
fn what_is_written_reads_back() {
    assert_eq!(
        read("zeek-tsv", convert("zeek-tsv", "zeek-tsv -s ; -u NIL", TWO_LOGS)),
        read("zeek-tsv", TWO_LOGS)
    );
    for_awkward_texts(|one, other| {
        let original = json!({"first": one, "list": [one, other], "single": [other], "last": other});
        assert_eq!(event("zeek-tsv", write("zeek-tsv", &original)), original);
    });
}

#[test]
fn properties() {
    check_reader("zeek-tsv", TWO_LOGS);
}

#[test]
fn the_corpus_is_read_and_written_back() {
    check_corpus("zeek", "zeek-tsv", &[]);
    for (name, bytes, _) in corpus("zeek").into_iter().filter(|(_, _, count)| *count < 1000) {
        assert!(
            read("zeek-tsv", convert("zeek-tsv", "zeek-tsv", &bytes)) == read("zeek-tsv", &bytes),
            "{name}"
        );
    }
}

/// Zeek's JSON has intervals as seconds with more digits, and escapes more bytes in its strings.
fn agrees(ours: &Json, theirs: &Json) -> bool {
    let time = |text: &str| text.parse::<weir_api::Time>().ok();
    let escaped = |text: &str| {
        let spell = |c: char| {
            if c.is_ascii_control() && !"\t\n\r\x08\x0c".contains(c) {
                format!("\\x{:02x}", c as u8)
            } else {
                c.into()
            }
        };
        String::from_iter(text.chars().map(spell))
    };
    match (ours, theirs) {
        (Json::Array(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agrees(ours, theirs))
        }
        (Json::String(ours), Json::String(theirs)) => {
            escaped(ours) == escaped(theirs)
                || time(ours)
                    .zip(time(theirs))
                    .is_some_and(|(ours, theirs)| ours.duration_since(theirs).abs().as_micros() <= 1)
        }
        (_, Json::Number(theirs)) => {
            let seconds =
                ours.as_str().and_then(weir_api::time::parse_duration).map(|ours| ours.as_secs_f64());
            seconds.or(ours.as_f64()).is_some_and(|ours| (ours - theirs.as_f64().unwrap()).abs() < 1e-6)
        }
        _ => ours == theirs,
    }
}

#[test]
fn the_corpus_agrees_with_the_json_of_the_same_run() {
    let logs = corpus("zeek");
    for (name, bytes, _) in corpus("zeek-json").into_iter().filter(|(name, ..)| name.starts_with("wrccdc")) {
        let (_, log, _) = logs.iter().find(|(log, ..)| *log == name.replace(".json", ".log")).unwrap();
        let (ours, theirs) = (events("zeek-tsv", log), events("json", bytes));
        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let fields = theirs.as_object().unwrap().iter().filter(|(key, _)| !key.starts_with('_'));
            assert_eq!(count_set(ours), fields.clone().count(), "{name}: {ours}");
            for (key, value) in fields {
                let found = ours.pointer(&format!("/{}", key.replace('.', "/"))).unwrap();
                assert!(agrees(found, value), "{name}: `{key}` is {found}, not {value}");
            }
        }
    }
}

fn count_set(value: &Json) -> usize {
    value.as_object().map_or(usize::from(!value.is_null()), |fields| fields.values().map(count_set).sum())
}
