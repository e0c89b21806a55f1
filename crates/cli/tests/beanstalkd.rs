//! beanstalkd, with greenstalk as the other client.

use std::time::Duration;

use crate::support::binary::Folder;
use crate::support::brokers::Broker;
use crate::support::contract::Contract;
use crate::support::tls::check_tls;
use crate::support::{numbered, outage, wait_until};

const SCRIPT: &str = "import greenstalk, sys
def connect(tube='t'):
    return greenstalk.Client(('127.0.0.1', int(sys.argv[1])), use=tube, watch=tube)
def put(text, ttr=60):
    with connect() as client:
        for line in text.splitlines():
            client.put(line, priority=1024, ttr=int(ttr))
def take(tube='t'):
    with connect(tube) as client:
        jobs = [client.reserve(0) for _ in range(client.stats_tube(tube)['current-jobs-ready'])]
        for job in jobs:
            client.delete(job)
    return ''.join(job.body + '\\n' for job in jobs)
def stat(name):
    with connect() as client:
        return client.stats()[name]";

fn tube(port: u16) -> String {
    format!("beanstalkd 127.0.0.1:{port} --tube t")
}

#[test]
fn the_sink_keeps_the_contract_and_a_tube_stays_text() {
    let Some(Broker { server, client, .. }) = &Broker::beanstalkd(SCRIPT) else { return };
    let (take, sink) = (|| client.ask("take()"), format!("to {}", tube(server.port)));
    let pipeline = |port, _: &str| format!("from events.json | to {} --timeout 2s", tube(port));
    Contract::of_sink(server.port, &pipeline, 500, &take).check();
    outage::check_oversized(&sink, 65535, "JOB_TOO_BIG", &take);

    let events = "{\"to\":1}\n{\"to\":\"1\\r\\nquit\"}\n{\"to\":2}\n{}\n";
    Folder::new().feed(&[&format!("{sink}${{to}} --body job-${{to}}")], events).ends(3, "2 records rejected");
    assert_eq!(["t1", "t2"].map(|tube| client.call("take", &[tube])), ["job-1\n", "job-2\n"]);
    outage::check_sink(&sink, &|meanwhile| server.restart(meanwhile), &outage::gathering(&take));
}

#[test]
fn the_source_keeps_the_contract() {
    let Some(Broker { server, client, tls_port, companion }) = &Broker::beanstalkd(SCRIPT) else { return };
    let put = |text: &str| _ = client.call("put", &[text]);
    let pipeline = |port, _: &str| format!("from {} --exit --timeout 2s", tube(port));
    Contract::of_source(server.port, &pipeline, 500, &put).check();
    outage::check_source(
        &format!("from {}", tube(server.port)),
        &|meanwhile| server.restart(meanwhile),
        &put,
    );
    let secure = format!("{} --tls", tube(*tls_port));
    check_tls(companion.as_ref().unwrap(), &format!("to {secure}"), &format!("from {secure} --exit"));
}

#[test]
fn jobs_are_touched_while_they_are_held_however_many_they_are() {
    let Some(Broker { server, client, .. }) = &Broker::beanstalkd(SCRIPT) else { return };
    let (folder, source) = (Folder::new(), format!("from {}", tube(server.port)));
    client.call("put", &[&numbered(0..20), "3"]);
    let holding = folder.launch(&format!("{source} | head 21"));
    wait_until(|| client.call("stat", &["current-jobs-reserved"]) == "20");
    std::thread::sleep(Duration::from_secs(4));
    assert_eq!(client.call("stat", &["job-timeouts"]), "0");
    holding.stop();
    folder.feed(&[&format!("to {}", tube(server.port))], numbered(20..9000)).ok();
    assert_eq!(folder.run(&format!("{source} --exit")).ok(), numbered(0..9000));
    assert_eq!(client.ask("take()"), "");
}
