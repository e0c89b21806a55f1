//! Redis's streams and lists, with redis-py as the other client.

use std::time::Duration;

use crate::support::binary::{Folder, SECRET};
use crate::support::brokers::{Broker, LARGEST};
use crate::support::contract::Contract;
use crate::support::tls::check_tls;
use crate::support::{numbered, outage, parse_lines, wait_until};

/// The stream's key is `stream`, and the list's is `list`.
const SCRIPT: &str = "import redis, sys, time
def db():
    while True:
        try:
            client = redis.Redis('127.0.0.1', int(sys.argv[1]), 2, username='weir', password=sys.argv[2], decode_responses=True)
            client.dbsize()
            return client
        except redis.BusyLoadingError:
            time.sleep(0.01)
def put(kind, text):
    with db().pipeline() as batch:
        for line in text.splitlines():
            batch.xadd(kind, {'data': line}) if kind == 'stream' else batch.rpush(kind, line)
        batch.execute()
def take(kind):
    with db().pipeline() as batch:
        items, _ = (batch.xrange(kind) if kind == 'stream' else batch.lrange(kind, 0, -1)).delete(kind).execute()
    return ''.join((item[1]['data'] if kind == 'stream' else item) + '\\n' for item in items)";

fn place(port: u16, password: &str, kind: &str) -> String {
    format!("redis://weir:{password}@127.0.0.1:{port}/2 --{kind} {kind}")
}

fn check_both_ends(kind: &str, options: &str) {
    let Some(Broker { server, client, tls_port, .. }) = &Broker::redis(SCRIPT) else { return };
    let (take, put) = (|| client.call("take", &[kind]), |text: &str| _ = client.call("put", &[kind, text]));
    let (plain, restart) =
        (place(server.port, SECRET, kind), |meanwhile: &dyn Fn()| server.restart(meanwhile));
    let pipeline =
        |port, password: &str| format!("from events.json | to {} --timeout 2s", place(port, password, kind));
    Contract { credential: Some(SECRET), ..Contract::of_sink(server.port, &pipeline, 500, &take) }.check();
    outage::check_oversized(&format!("to {plain}"), LARGEST, "the server's limit is 1048576", &take);
    outage::check_sink(&format!("to {plain}"), &restart, &outage::gathering(&take));
    take();

    let pipeline =
        |port, password: &str| format!("from {} {options} --exit --timeout 2s", place(port, password, kind));
    Contract { credential: Some(SECRET), ..Contract::of_source(server.port, &pipeline, 500, &put) }.check();
    outage::check_leased_source(
        &format!("from {plain} {options} --visibility 1s"),
        Some(Duration::from_secs(1)),
        &restart,
        &put,
    );
    take();

    let secure = place(*tls_port, SECRET, kind).replace("redis:", "rediss:");
    check_tls(server, &format!("to {secure}"), &format!("from {secure} --exit"));
    take();

    // What one run holds goes to no other, however long it takes, and comes back in order if the run fails.
    let (folder, source) = (Folder::new(), format!("from {plain} {options} --visibility 2s"));
    put(&numbered(0..100));
    let holding = folder.launch(&format!("{source} | head 101"));
    let is_all_held = match kind {
        "list" => "db().llen('list') == 0",
        _ => "[group['pending'] for group in db().xinfo_groups('stream')] == [100]",
    };
    wait_until(|| client.ask(is_all_held) == "true");
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(folder.run(&format!("{source} --exit")).ok(), "");
    holding.stop();
    assert_eq!(folder.run(&format!("{source} --exit")).ok(), numbered(0..100));
    assert_eq!(client.ask("db().keys('*weir*')"), "[]");
}

#[test]
fn streams_keep_the_contract() {
    check_both_ends("stream", "--group g");
}

#[test]
fn lists_keep_the_contract() {
    check_both_ends("list", "");
}

#[test]
fn each_pipeline_has_a_group_and_an_entry_may_have_any_fields() {
    let Some(Broker { server, client, .. }) = &Broker::redis(SCRIPT) else { return };
    let (folder, source) = (Folder::new(), format!("from {} --exit", place(server.port, SECRET, "stream")));
    client.ask("db().xadd('stream', {'user': 'ada', 'data': '{\"n\":1}'}, '1-1')");
    assert_eq!(folder.run(&source).ok(), "{\"user\":\"ada\",\"data\":\"{\\\"n\\\":1}\"}\n");
    assert_eq!(folder.run(&source).ok(), "");
    assert_eq!(
        folder.run(&format!("{source} --field data --meta m | select n, id = m.id")).ok(),
        "{\"n\":1,\"id\":\"1-1\"}\n"
    );
    assert_eq!(client.ask("[group['consumers'] for group in db().xinfo_groups('stream')]"), "[0,0]");
}

#[test]
fn a_key_of_another_type_rejects_only_the_event_that_chose_it_and_a_full_server_can_be_drained() {
    let Some(Broker { server, client, .. }) = &Broker::redis(SCRIPT) else { return };
    let (folder, list) = (Folder::new(), place(server.port, SECRET, "list"));
    client.ask("db().set('list1', 'text')");
    folder.feed(&[&format!("to {list}${{n}}")], numbered(0..3)).ends(3, "1 record rejected");
    assert_eq!(client.ask("[db().llen(key) for key in ['list0', 'list2']]"), "[1,1]");
    folder.feed(&[&format!("to {list}1")], "{}").ends(1, "WRONGTYPE");
    client.ask("db().config_set('maxmemory', 1)");
    folder.feed(&[&format!("to {list}")], "{}").ends(1, "OOM");
    assert_eq!(parse_lines(&folder.run(&format!("from {list}2 --exit")).ok())[0]["n"], 2);
}
