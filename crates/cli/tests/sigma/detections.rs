//! What one rule matches.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{matches, with_rules};
use crate::support::binary::Folder;
use crate::support::generate::seeds;

/// A selection, and the values of `a` that match it and that do not.
const SELECTIONS: &str = r#"
{"a":"Ab"} | ["aB", ["x", "AB"]] | ["abc", null, {"b":"ab"}]
{"a":"Straße Ω"} | ["STRAßE ω"] | ["strasse ω"]
{"a|cased":"Ab"} | ["Ab"] | ["ab"]
{"a":[80, true]} | [80, "80", 80.0, true, "True"] | [800, false]
{"a":""} | [""] | [null, "x"]
{"a":null} | [null, []] | ["", 0, {}]
{"a":"a*b?c"} | ["abxc", "a\n-bäc"] | ["abc", "xabxc"]
{"a":"ab*ba"} | ["abba"] | ["aba"]
{"a":"*"} | ["", 1] | [null]
{"a":"c:\\x\\*y\\\\*"} | ["c:\\x*y\\z"] | ["c:\\x\\ay\\z"]
{"a|contains|all":["b*d","c"]} | ["abcde", ["bd", "c"]] | ["bd", "dcb"]
{"a|startswith":"ab"} | ["ABc"] | ["cab"]
{"a|endswith":"ab"} | ["cAB"] | ["abc"]
{"a|exists":true} | [null, ""] | []
{"a|neq":["x","y"]} | ["z", null] | ["X"]
{"a|re":"^a\\d+(foo|bar)$"} | ["a12bar"] | ["A12bar", "abar"]
{"a|re|i|s":"a.b"} | ["A\nB"] | ["ab"]
{"a|re|m":"^b$"} | ["a\nb"] | ["ab"]
{"a|re":"(?i)ask|x?"} | ["", "q"] | [null]
{"a|cidr":["10.0.0.0/8","2001:db8::/32"]} | ["10.1.1.1", "2001:DB8::1"] | ["11.0.0.1", "ten"]
{"a|gt":5,"a|lte":7.5} | [6, "7.5"] | [5, 8, "x"]
{"a|hour":[22,23],"a|month":1} | ["2026-01-31T23:00:00Z"] | ["2026-01-31T23:00:00+03:00"]
{"a|base64":"cmd"} | ["Y21k"] | ["cmd"]
{"a|base64offset|contains":"/bin/sh"} | ["L2Jpbi9zaA==", "eC9iaW4vc2g=", "eHgvYmluL3NoeA=="] | ["L2Jpbi9iYXNo"]
{"a|wide|base64offset|contains":"ping"} | ["eABwAGkAbgBnACAA"] | ["cGluZw=="]
{"a|utf16|base64":"a"} | ["//5hAA=="] | ["YQA="]
{"a|contains|windash":" -e a-b"} | ["x /e a-b", "x –e a-b"] | ["x -e a/b"]
{"a|fieldref":"other"} | ["SAME"] | ["other", null]
{"a|fieldref|endswith":"other"} | ["the same"] | ["same thing"]
{"a.b":1} | [{"b":1}, [{"b":2}, {"b":1}]] | [1, {"b":2}]
["need*le", 77] | ["a Needle", {"deep":[{"x":177}]}] | ["need", {"needle":1}]
{"|all":["one","same"]} | ["someone"] | ["two"]
"#;

#[test]
fn each_modifier_means_what_the_specification_says() {
    for line in SELECTIONS.trim().lines() {
        let parts =
            Vec::from_iter(line.split(" | ").map(|part| serde_json::from_str::<Value>(part).unwrap()));
        let folder = with_rules(&[
            json!({"title": "t", "logsource": {"product": "any"}, "detection": {"it": parts[0], "condition": "it"}}),
        ]);
        let [hits, misses] = [1, 2].map(|part| {
            Vec::from_iter(parts[part].as_array().unwrap().iter().map(|a| json!({"a": a, "other": "same"})))
        });
        assert_eq!(
            matches(&folder, "sigma rules.yml | set this = event", &[misses, hits.clone()].concat()),
            hits,
            "{line}"
        );
    }
}

fn word(rng: &mut Rng, letters: &str, most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| rng.choice(letters.chars().collect::<Vec<_>>()).unwrap()).collect()
}

/// A selection, and a regular expression that means the same.
fn selection(rng: &mut Rng) -> (Value, &'static str, regex::Regex) {
    let (field, text) = (["x", "y"][rng.usize(..2)], word(rng, "aaBbc*?", 4));
    let glob = text.replace('*', ".*").replace('?', ".");
    let own = format!(
        "{}({}|{}){}",
        word(rng, "abB.", 2),
        word(rng, "abc", 2),
        word(rng, "ab", 3),
        ["", "?", "+c"][rng.usize(..3)]
    );
    let (modifier, value, regex) = match rng.usize(..7) {
        0 => ("", text, format!("(?i)^{glob}$")),
        1 => ("|contains", text, format!("(?i){glob}")),
        2 => ("|startswith", text, format!("(?i)^{glob}")),
        3 => ("|endswith|cased", text, format!("{glob}$")),
        4 => ("|re", own.clone(), own),
        5 => ("|re|i", own.clone(), format!("(?i){own}")),
        _ => ("|re", format!("(?i){own}"), format!("(?i){own}")),
    };
    (json!({format!("{field}{modifier}"): value}), field, regex::Regex::new(&regex).unwrap())
}

type Meaning = fn([bool; 3]) -> bool;

#[test]
fn rules_that_are_compiled_together_match_as_each_would_alone() {
    let conditions: [(&str, Meaning); 9] = [
        ("s1", |[one, ..]| one),
        ("s1 or s2 and _t", |[one, two, three]| one || (two && three)),
        ("(s1 or s2) and not _t", |[one, two, three]| (one || two) && !three),
        ("not s1 and s2", |[one, two, _]| !one && two),
        ("not (s1 or not s2)", |[one, two, _]| !one && two),
        ("all of them", |[one, two, _]| one && two),
        ("1 of s* and _t", |[one, two, three]| (one || two) && three),
        ("not 1 of *2 or all of s*", |[one, two, _]| !two || one),
        ("2 of s* or _t", |[one, two, three]| (one && two) || three),
    ];
    for mut rng in seeds(6) {
        let rules =
            Vec::from_iter((0..90).map(|n| (conditions[n % 9], [(); 3].map(|()| selection(&mut rng)))));
        let written = rules.iter().enumerate().map(|(n, ((condition, _), [one, two, three]))| {
            json!({"title": format!("r{n}"), "logsource": {"product": "any"}, "detection": {"s1": one.0, "s2": two.0, "_t": three.0, "condition": condition}})
        });
        let events = Vec::from_iter(
            (0..150).map(|n| json!({"n": n, "x": word(&mut rng, "aAbBc", 5), "y": word(&mut rng, "abc", 3)})),
        );
        let mut wanted = Vec::new();
        for (event, (n, ((_, meaning), selections))) in
            events.iter().flat_map(|event| rules.iter().enumerate().map(move |rule| (event, rule)))
        {
            if meaning(
                selections.each_ref().map(|(_, field, regex)| regex.is_match(event[field].as_str().unwrap())),
            ) {
                wanted.push(json!({"n": event["n"], "title": format!("r{n}")}));
            }
        }
        let found = matches(
            &with_rules(&Vec::from_iter(written)),
            "sigma rules.yml | select n = event.n, title = rule.title",
            &events,
        );
        assert!(
            found == wanted && !found.is_empty(),
            "{:?}",
            found.iter().zip(&wanted).find(|(one, other)| one != other)
        );
    }
}

#[test]
fn a_rule_finds_its_fields_in_raw_and_normalised_events_of_its_source() {
    let rule = |title, source, selection| json!({"title": title, "logsource": source, "detection": {"it": selection, "condition": "it"}});
    let folder = with_rules(&[
        rule("dns", json!({"category": "dns"}), json!({"query": "a.example", "dst_port": 53})),
        rule("zeek", json!({"product": "zeek", "service": "dns"}), json!({"id.orig_h|cidr": "10.0.0.0/8"})),
        rule(
            "web",
            json!({"category": "webserver"}),
            json!({"cs-method": "GET", "c-uri|contains": "x", "sc-status": 404}),
        ),
        rule(
            "process",
            json!({"product": "windows", "category": "process_creation"}),
            json!({"Image|endswith": "cmd.exe"}),
        ),
        rule("never", json!({"product": "okta"}), json!({"absent": null})),
    ]);
    let sysmon = |number| {
        format!(
            "<Event><System><EventID>{number}</EventID><Channel>Microsoft-Windows-Sysmon/Operational</Channel></System><EventData><Data Name='Image'>cmd.exe</Data></EventData></Event>"
        )
    };
    for (format, input, wanted) in [
        (
            "json",
            r#"{"_path":"dns","ts":1,"id.orig_h":"10.0.0.1","id.resp_p":53,"query":"a.example"}"#,
            "dns\nzeek\n",
        ),
        ("json", r#"{"_path":"conn","ts":1,"id.orig_h":"10.0.0.1","id.resp_p":53,"query":"a.example"}"#, ""),
        (
            "suricata",
            r#"{"timestamp":1,"flow_id":1,"event_type":"dns","src_ip":"10.0.0.1","dest_port":53,"dns":{"queries":[{"rrname":"a.example"}]}}"#,
            "dns\n",
        ),
        ("access", r#"192.0.2.1 - - [01/Feb/2026:08:30:00 +0000] "GET /x HTTP/1.1" 404 12"#, "web\n"),
        ("xml", &sysmon(1), "process\n"),
        ("xml", &sysmon(3), ""),
    ] {
        for stages in [
            "",
            "| normalize ecs",
            "| normalize ecs | write json | read json",
            "| normalize ocsf",
            "| normalize ocsf | write json | read json",
        ] {
            let pipeline =
                format!("read {format} {stages} | sigma rules.yml | select line = rule.title | write lines");
            assert_eq!(folder.feed(&[&pipeline], input).ends(0, ""), wanted, "{input} {stages}");
        }
    }
    folder.write("map.yml", "query: [asked, q.name]\ndst_port: p\n");
    let found = matches(
        &folder,
        "sigma rules.yml --fields map.yml | select t = rule.title",
        &[json!({"q": {"name": "a.example"}, "p": 53})],
    );
    assert_eq!(found, [json!({"t": "dns"}), json!({"t": "never"})]);
}

/// A rule of the corpus, and events that match it and that do not.
const CORPUS: &str = r#"
net_firewall_cleartext_protocols | [{"dst_port":23,"action":"ACCEPT"},{"dst_port":80,"blocked":false}] | [{"dst_port":22,"action":"accept"},{"dst_port":23,"action":"deny"}]
proxy_ua_empty | [{"c-useragent":""},{"_path":"http","user_agent":""}] | [{"c-useragent":"curl"},{}]
web_source_code_enumeration | [{"uri":"/app/.GIT/config"}] | [{"uri":"/.github/x"},{"_path":"dns","query":".git/"}]
zeek_dns_mining_pools | [{"query":"eu.monerohash.com","rejected":false}] | [{"query":"monerohash.com","answers":["192.0.2.1","127.0.0.1"]},{"query":"monerohash.com","rejected":true},{"query":"monerohash.com.example"}]
zeek_dns_nkn | [{"query":"mainnet-seed-0001.nkn.org"}] | [{"query":"www.nkn.org"},{"query":"seed.example"}]
zeek_dns_susp_zbit_flag | [{"Z":1,"query":"a.example","qtype_name":"A","id.resp_p":53}] | [{"Z":0,"query":"a.example"},{"Z":1,"query":"a.local"},{"Z":1,"query":"a.example","id":{"resp_p":137}},{"Z":1,"query":"a.example","answers":["x\\x00"]}]
zeek_http_executable_download_from_webdav | [{"user_agent":"Microsoft-WebDAV-MiniRedir","uri":"/a.exe"},{"uri":"/webdav/a","resp_mime_types":["application/x-dosexec"]}] | [{"user_agent":"curl","uri":"/a.exe"},{"uri":"/webdav/a.txt"}]
zeek_rdp_public_listener | [{"_path":"rdp","id.orig_h":"198.51.100.7"}] | [{"_path":"rdp","id.orig_h":"10.0.0.1"},{"_path":"rdp","id.orig_h":"::1"},{"_path":"conn","id.orig_h":"198.51.100.7"}]
"#;

#[test]
fn each_rule_of_the_corpus_matches_what_it_describes() {
    let rules = crate::corpus::listed("sigma");
    for (path, _) in &rules {
        let line =
            CORPUS.lines().find(|line| line.split(' ').next() == path.file_stem().unwrap().to_str()).unwrap();
        let [hits, misses] = [1, 2]
            .map(|part| serde_json::from_str::<Vec<Value>>(line.split(" | ").nth(part).unwrap()).unwrap());
        let stages = format!("sigma '{}' | set this = event", path.display());
        assert_eq!(matches(&Folder::new(), &stages, &[misses, hits.clone()].concat()), hits, "{line}");
    }
}
