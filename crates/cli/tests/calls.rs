//! The sinks that make a call for each event: `exec`, and `http` with words that events fill.

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::Contract;
use crate::support::outage::check_sink;
use crate::support::proxy::{Proxy, Trouble};
use crate::support::web::{Collector, Web, answer};
use crate::support::{numbered, parse_lines, sorted, wait_until};

fn script(folder: &Folder, text: &str) -> String {
    folder.write("script", text);
    "to exec sh script".to_owned()
}

#[test]
fn a_program_gets_values_as_whole_arguments_and_the_event_as_input() {
    let folder = Folder::new();
    let exec = script(&folder, r#"printf '[%s]' "$@" >>out; cat >>out"#);
    let event = r#"{"a":"x y; $(touch hacked) \"","n":-1,"r":{"k":[1]}}"#;
    folder.feed(&[&format!("{exec} '--flag' ${{a}} ${{n}} r=${{r}}")], event).ok();
    folder.feed(&[&format!(r#"{exec} --body '{{"in":"'${{a}}'","as":'${{a}}'}}'"#)], r#"{"a":"q\""}"#).ok();
    let expected = format!(r#"[--flag][x y; $(touch hacked) "][-1][r={{"k":[1]}}]{event}"#);
    assert_eq!(folder.read("out"), expected + "\n" + r#"[]{"in":"q\"","as":"q\""}"#);
    assert_eq!(folder.files(), ["out", "script"]);
}

#[test]
fn an_event_chooses_no_program_code_or_option() {
    let folder = Folder::new();
    let exec = script(&folder, r#"echo "$@" >>out"#);
    folder.run("to exec ${program}").ends(2, "");
    for code in
        [r#"sh "-c" "echo ${a}""#, r#"env bash "-e" "-lc" "--" ${a}"#, r#"/usr/bin/python3.11 "-c" ${a}"#]
    {
        folder.run(&format!("to exec {code}")).ends(2, "would be run as code");
    }
    folder
        .feed(&[&format!("{exec} ${{a}}")], r#"{"a":"--all"} {"a":"b"} {"a":"\u0000"} {}"#)
        .ends(3, "3 records rejected");
    folder.feed(&[&format!("{exec} '--' ${{a}}")], r#"{"a":"--all"}"#).ok();
    folder.feed(&[r#"to exec sh "-c" 'echo "$1" >>out' sh ${a}"#], r#"{"a":"`id`"}"#).ok();
    assert_eq!(folder.read("out"), "b\n-- --all\n`id`\n");
    folder.feed(&["to exec ./missing"], "{}").ends(1, "check its path");
}

#[test]
fn a_program_that_fails_is_run_again_and_then_its_event_is_rejected() {
    let folder = Folder::new();
    let exec = script(&folder, "echo $1 >>runs; [ $1 != 1 ] || { seq 100000; echo no good >&2; exit 7; }");
    let exit = folder.feed(&["--rejects", "rejects.json", &format!("{exec} ${{n}}")], numbered(0..3));
    exit.ends(0, "1 record rejected");
    assert_eq!(folder.read("runs"), "0\n1\n1\n1\n2\n");
    let reason = parse_lines(&folder.read("rejects.json"))[0]["reason"].as_str().unwrap().to_owned();
    assert!(
        reason.starts_with("sh ended with exit status: 7") && reason.ends_with("100000 no good"),
        "{reason}"
    );
}

#[test]
fn a_timeout_kills_all_that_the_program_has_started() {
    let folder = Folder::new();
    let exec = script(&folder, "sleep 300 & echo $! >child; wait");
    let long = format!("{{\"unread\":\"{}\"}}", "x".repeat(1 << 20));
    folder.feed(&[&format!("{exec} --timeout 1s --attempts 1")], long).ends(1, "was killed after 1s");
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", folder.read("child").trim()));
    wait_until(|| state().ok().is_none_or(|stat| stat.contains(") Z")));
}

#[test]
fn programs_run_side_by_side_up_to_the_number_of_jobs() {
    let folder = Folder::new();
    // None ends before three have begun.
    let exec = script(
        &folder,
        "mkdir -p on; touch on/$1; echo >>begun; until [ $(wc -l <begun) -ge 3 ]; do sleep 0.01; done
         ls on | wc -l >>counts; cat >>out; rm on/$1",
    );
    folder.feed(&[&format!("{exec} ${{n}} --jobs 3")], numbered(0..12)).ok();
    assert_eq!(
        (sorted(&folder.read("out")), folder.read("counts").lines().max()),
        (numbered(0..12), Some("3"))
    );
}

#[test]
fn kills_lose_no_call_of_a_program() {
    let folder = Folder::new();
    let sink = format!(r#"to exec sh "-c" 'cat >>{}' --jobs 4"#, folder.path("out").display());
    check_sink(&sink, &|meanwhile| meanwhile(), &|| folder.read("out"));
}

#[test]
fn requests_for_each_event_keep_the_contract() {
    let collector = Collector::new();
    let (lines, done) = (|| collector.accepted().replace('}', "}\n"), std::cell::Cell::new(0));
    let take = || lines()[done.replace(lines().len())..].to_owned();
    let pipeline =
        |port, _: &str| format!("from events.json | to http PUT 127.0.0.1:{port}/${{n}} --timeout 2s");
    let port = collector.web.port;
    Contract { speaks_http: true, ..Contract::of_sink(port, &pipeline, 1, &take) }.check();
    let proxy = Proxy::new(port, Trouble::None);
    let sink = format!("to http 127.0.0.1:{}/${{n}} --jobs 4", proxy.port);
    check_sink(&sink, &|meanwhile| proxy.interrupt(meanwhile), &lines);
}

#[test]
fn values_stay_in_their_place_of_a_request() {
    let web = Web::new(|_, request| answer(if request.line.contains("gone") { 404 } else { 200 }, &[], ""));
    let sink = format!(
        "to http ${{verb}} {}/${{id}} X-Who:${{who}} q==${{id}} fixed==1 --body ${{who}}",
        web.url("/a")
    );
    let input = r#"{"verb":"put","id":"../b?c=d#e f","who":"ann"} {"verb":"GET","id":7,"who":{"k":1}}
        {"verb":"connect","id":1,"who":1} {"verb":"put","id":"..","who":1} {"verb":"put","id":1,"who":"a\r\nX-Evil: 1"}
        {"verb":"put","id":"gone","who":1}"#;
    Folder::new().feed(&[&sink], input).ends(3, "4 records rejected");
    let seen: Vec<_> = (web.requests().iter())
        .map(|request| {
            [&request.line, request.header("x-who"), request.header("content-type"), &request.text()]
                .join(" | ")
        })
        .collect();
    assert_eq!(
        seen,
        [
            "PUT /a/..%2Fb%3Fc%3Dd%23e%20f?fixed=1&q=..%2Fb%3Fc%3Dd%23e+f | ann | text/plain; charset=utf-8 | ann",
            "GET /a/7?fixed=1&q=7 | {\"k\":1} |  | ",
            "PUT /a/gone?fixed=1&q=gone | 1 | application/json | 1",
        ]
    );
    let form =
        format!("to {} Content-Type:application/x-www-form-urlencoded --body a=${{a}}&b=2", web.url("/"));
    Folder::new().feed(&[&form], r#"{"a":"1&b=3"}"#).ok();
    assert_eq!(web.bodies()[3], "a=1%26b%3D3&b=2");
}

#[test]
fn an_event_chooses_only_among_the_allowed_hosts() {
    let other = Web::new(|_, _| answer(200, &[], ""));
    let away = format!("Location: {}", other.url("/"));
    let web = Web::new(move |_, request| {
        if request.line.contains("away") { answer(307, &[&away], "") } else { answer(200, &[], "") }
    });
    let folder = Folder::new();
    for url in ["${url}", "http://${host}/a", "http://localhost${rest}", "localhost:${port}/a"] {
        folder.run(&format!("to http {url}")).ends(2, "--allow-host");
    }
    let login = format!("http://127.0.0.1:{}@127.0.0.1:{}/", web.port, other.port);
    let urls = [web.url("/a?b=c"), other.url("/"), login, web.url("/away"), "file:///etc/hosts".into()];
    let input: String = urls.iter().map(|url| format!("{{\"url\":{url:?}}}")).collect();
    let sink = format!("to http ${{url}} --allow-host 127.0.0.1:{} --bearer {SECRET}", web.port);
    folder.feed(&[&sink], input).ends(3, "is not among those of `--allow-host`");
    let requests = web.requests();
    assert_eq!(
        (&*requests[0].line, requests[0].header("authorization")),
        ("POST /a?b=c", &*format!("Bearer {SECRET}"))
    );
    assert_eq!((requests.len(), other.requests().len()), (2, 0));
}

#[test]
fn a_stop_with_the_sink_down_keeps_what_no_source_would_send_again() {
    let (folder, port) = (Folder::new(), crate::support::services::free_port());
    let running = folder.listen(
        "tcp",
        port,
        &format!("from tcp :{port} --listen | to http 127.0.0.1:9 --batch-events 2"),
    );
    drop(crate::support::node::tell(port, &numbered(0..5)));
    running.says("trying again");
    running.stop().ends(1, "5 records rejected");
    assert_eq!(
        folder.feed(&["rejects", "list"], "").ends(0, "").matches("stopped before all was delivered").count(),
        5
    );
}
