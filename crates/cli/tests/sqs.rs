//! SQS against moto and ministack, and against scripts for what they never do.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::aws::{Emulator, action, endpoint, refusal, success};
use crate::support::binary::Folder;
use crate::support::contract::Contract;
use crate::support::proxy::{Proxy, Trouble};
use crate::support::tls::{check_tls, tls_front};
use crate::support::web::{Web, answer};
use crate::support::{numbered, outage, parse_lines, sorted, wait_until};

const SCRIPT: &str = "sqs = connect('sqs')
def queue(name):
    return sqs.create_queue(QueueName=name, Attributes={'FifoQueue': 'true'} if name.endswith('.fifo') else {})['QueueUrl']
def put(name, text):
    lines, url = text.splitlines(), queue(name)
    for at in range(0, len(lines), 10):
        sqs.send_message_batch(QueueUrl=url, Entries=[{'Id': str(id), 'MessageBody': line} for id, line in enumerate(lines[at:at + 10])])
def take(name):
    text, url = '', queue(name)
    while got := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get('Messages'):
        text += ''.join(message['Body'] + '\\n' for message in got)
        sqs.delete_message_batch(QueueUrl=url, Entries=[{'Id': str(id), 'ReceiptHandle': message['ReceiptHandle']} for id, message in enumerate(got)])
    return text
def counts(name):
    found = sqs.get_queue_attributes(QueueUrl=queue(name), AttributeNames=['All'])['Attributes']
    return [int(found['ApproximateNumberOfMessages' + kind]) for kind in ['', 'NotVisible']]
queue('q')";

fn url(port: u16, name: &str) -> String {
    format!("{}/000000000000/{name}", endpoint(port))
}

/// Few and long messages, so that one of the many connections carries enough to be cut.
const COUNT: usize = 10;

#[test]
fn the_sink_keeps_the_contract() {
    let Some(Emulator { server, client }) = &Emulator::ministack(SCRIPT) else { return };
    let take = || client.call("take", &["q"]);
    let pipeline = |port, _: &str| format!("from events.json | to sqs {} --timeout 2s", url(port, "q"));
    Contract { speaks_http: true, ..Contract::of_sink(server.port, &pipeline, COUNT, &take) }
        .in_any_order()
        .check();
    let proxy = Proxy::new(server.port, Trouble::None);
    let sink = format!("to sqs {}", url(proxy.port, "q"));
    outage::check_oversized(&sink, 1 << 20, "the limit is 1048576", &take);
    outage::check_sink(&sink, &|meanwhile| proxy.interrupt(meanwhile), &outage::gathering(&take));
}

#[test]
fn the_source_keeps_the_contract() {
    let Some(Emulator { server, client }) = &Emulator::ministack(SCRIPT) else { return };
    let put = |text: &str| _ = client.call("put", &["q", text]);
    let source = |port| format!("from sqs {} --visibility 2s --timeout 2s", url(port, "q"));
    let pipeline = |port, _: &str| format!("{} --exit", source(port));
    Contract { speaks_http: true, ..Contract::of_source(server.port, &pipeline, COUNT, &put) }
        .in_any_order()
        .check();
    let proxy = Proxy::new(server.port, Trouble::None);
    outage::check_leased_source(
        &source(proxy.port),
        Some(Duration::from_secs(2)),
        &|meanwhile| proxy.interrupt(meanwhile),
        &put,
    );
}

#[test]
fn messages_stay_hidden_while_they_are_held_and_come_back_when_the_run_fails() {
    // Not moto, where deletions that overlap undo each other.
    let Some(Emulator { server, client }) = &Emulator::ministack(SCRIPT) else { return };
    let (folder, queue) = (Folder::new(), client.call("queue", &["q"]));
    client.call("put", &["q", &numbered(0..25)]);
    let held = folder.launch(&format!("from sqs {queue} --visibility 3s | head 26"));
    wait_until(|| client.call("counts", &["q"]) == "[0,25]");
    std::thread::sleep(Duration::from_secs(4));
    assert_eq!(client.call("take", &["q"]), "");
    held.stop();
    wait_until(|| client.call("counts", &["q"]) == "[25,0]");

    folder
        .run(&format!("from sqs {queue} --visibility 1h --exit | to http://127.0.0.1:9/"))
        .ends(1, "gave up");
    assert_eq!(client.call("counts", &["q"]), "[25,0]");
    let events = parse_lines(&folder.run(&format!("from sqs {queue} --exit --meta m")).ok());
    let mut numbers: Vec<_> = events.iter().map(|event| event["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..25));
    assert!(events.iter().all(|event| event["m"]["system"]["SentTimestamp"].is_string()));
    assert_eq!(client.call("counts", &["q"]), "[0,0]");
    folder.run(&format!("from sqs {queue}-not")).ends(1, "check the name");

    let Some(front) = tls_front(server.port) else { return };
    let place = format!("{} --endpoint https://127.0.0.1:{}", client.call("queue", &["other"]), front.port);
    check_tls(&front, &format!("to sqs {place}"), &format!("from sqs {place} --exit"));
}

#[test]
fn a_fifo_queue_keeps_order_and_equal_events() {
    let Some(Emulator { server: _server, client }) = &Emulator::moto(SCRIPT) else { return };
    let (folder, queue) = (Folder::new(), client.call("queue", &["q.fifo"]));
    let events = numbered((0..45).chain([44]));
    folder.feed(&[&format!("to sqs {queue}")], &events).ok();
    folder.run(&format!("from sqs {queue} --exit")).ends(1, "holds the rest of the queue back");
    let reading = folder.launch(&format!("from sqs {queue}"));
    reading.prints(&numbered([44, 44]));
    assert_eq!(reading.stop().ok(), events);
    assert_eq!(client.call("counts", &["q.fifo"]), "[0,0]");
}

#[test]
fn notifications_lead_to_objects_and_none_is_poison() {
    let setup = "
s3 = connect('s3')
s3.create_bucket(Bucket='logs')
def store(key, data):
    s3.put_object(Bucket='logs', Key=key, Body=data)
store('by sns.json', '{\"n\":3}')
arn = sqs.get_queue_attributes(QueueUrl=queue('q'), AttributeNames=['QueueArn'])['Attributes']['QueueArn']
s3.put_bucket_notification_configuration(Bucket='logs', NotificationConfiguration={'QueueConfigurations': [{'QueueArn': arn, 'Events': ['s3:ObjectCreated:*', 's3:ObjectRemoved:*']}]})
store('a b+c=é%.json', '{\"n\":0}')
store('day.csv.gz', gzip.compress(b'n\\n1\\n2\\n'))
store('cut.json.gz', gzip.compress(b'{\"n\":9}')[:12])
store('junk.parquet', 'not at all')
store('gone.json', '{\"n\":9}')
s3.delete_object(Bucket='logs', Key='gone.json')
record = {'eventName': 'ObjectCreated:Put', 's3': {'bucket': {'name': 'logs'}, 'object': {'key': 'by+sns.json', 'size': 7}}}
put('q', json.dumps({'Type': 'Notification', 'Message': json.dumps({'Records': [record]})}) + '\\nhello')";
    let Some(Emulator { server: _server, client }) = &Emulator::moto(&[SCRIPT, setup].concat()) else {
        return;
    };
    let (folder, pipeline) =
        (Folder::new(), format!("from sqs {} --s3 --exit", client.call("queue", &["q"])));
    let exit = folder.feed(&["--rejects", "rejects.json", &pipeline], "");
    assert_eq!(sorted(&exit.ends(0, "records rejected")), numbered(0..4));
    let rejects = folder.read("rejects.json");
    for named in ["s3://logs/cut.json.gz", "s3://logs/junk.parquet", "s3://logs/gone.json", "hello"] {
        assert!(rejects.contains(named), "{named} is not in {rejects}");
    }
    assert_eq!(client.call("counts", &["q"]), "[0,0]");
}

#[test]
fn a_notification_stays_in_the_queue_while_its_object_is_forbidden() {
    let web = Web::new(|number, request| match number {
        _ if request.line.starts_with("GET") => answer(403, &[], "<Code>AccessDenied</Code>"),
        0 => {
            let object = json!({"bucket": {"name": "logs"}, "object": {"key": "a.json", "size": 7}});
            let body = json!({"Records": [{"eventName": "ObjectCreated:Put", "s3": object}]});
            success(json!({"Messages": [{"ReceiptHandle": "r", "Body": body.to_string()}]}))
        }
        _ => success(json!({})),
    });
    Folder::new().run(&format!("from sqs {} --s3", url(web.port, "q"))).ends(1, "AccessDenied");
    assert!(web.requests().iter().all(|request| !request.header("x-amz-target").contains("Delete")));
    assert_eq!(action(&web.requests()[0]).1["WaitTimeSeconds"], 20);
}

/// Accepts the entries for which `failure` has no code.
fn batch_answer(asked: &Value, failure: impl Fn(&str) -> Option<(&'static str, bool)>) -> Vec<u8> {
    let (mut successful, mut failed) = (Vec::new(), Vec::new());
    for entry in asked["Entries"].as_array().unwrap() {
        match failure(entry["MessageBody"].as_str().unwrap()) {
            Some((code, own)) => failed.push(json!({"Id": entry["Id"], "Code": code, "SenderFault": own})),
            None => successful.push(json!({"Id": entry["Id"], "MessageId": "m", "MD5OfMessageBody": ""})),
        }
    }
    success(json!({"Successful": successful, "Failed": failed}))
}

fn entries(web: &Web, key: &str) -> Vec<Vec<String>> {
    let of = |asked: Value| {
        asked["Entries"].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().to_owned()).collect()
    };
    web.requests().iter().map(|request| of(action(request).1)).collect()
}

#[test]
fn only_the_entries_that_may_succeed_are_sent_again() {
    let web = Web::new(|number, request| match number {
        0 => refusal(400, "RequestThrottled"),
        _ => batch_answer(&action(request).1, |body| match (number, body) {
            (_, "1") => Some(("InvalidMessageContents", true)),
            (1, "2") => Some(("InternalError", false)),
            _ => None,
        }),
    });
    let pipeline = format!("to sqs {} --body ${{n}}", url(web.port, "q.fifo"));
    Folder::new().feed(&[&pipeline], numbered(0..4)).ends(3, "InvalidMessageContents");
    assert_eq!(
        entries(&web, "MessageBody").iter().map(|bodies| bodies.concat()).collect::<Vec<_>>(),
        ["0123", "0123", "2"]
    );
    let ids = entries(&web, "MessageDeduplicationId");
    assert!(ids[0] == ids[1] && ids[0][2] == ids[2][0] && ids[0][1] != ids[0][2], "{ids:?}");
}

#[test]
fn requests_stay_within_ten_messages_and_a_mebibyte() {
    let web = Web::new(|_, request| batch_answer(&action(request).1, |_| None));
    let long = format!("{{\"n\":\"{}\"}}\n", "x".repeat(400 << 10)).repeat(5);
    Folder::new().feed(&[&format!("to sqs {}", url(web.port, "q"))], numbered(0..35) + &long).ok();
    let requests = entries(&web, "MessageBody");
    assert!(requests.iter().all(|bodies| bodies.len() <= 10 && bodies.concat().len() <= 1 << 20));
    assert_eq!(requests.concat().len(), 40);
}

#[test]
fn an_event_chooses_the_queue_and_region_but_no_host() {
    let elsewhere = Web::new(|_, _| refusal(500, "InternalError"));
    let web = Web::new(|_, request| match action(request).1 {
        asked if asked["QueueUrl"].as_str().unwrap().ends_with("missing") => {
            refusal(400, "QueueDoesNotExist")
        }
        asked => batch_answer(&asked, |_| None),
    });
    let events = [("q", "eu-west-1"), ("missing", "eu-west-1"), ("q", "127.0.0.1/")]
        .map(|(name, region)| format!("{}\n", json!({"queue": url(elsewhere.port, name), "region": region})));
    let pipeline = format!("to sqs ${{queue}} --region ${{region}} --endpoint {}", endpoint(web.port));
    let exit = Folder::new().feed(&[&pipeline], events.concat());
    assert!(exit.stderr.contains("QueueDoesNotExist") && exit.stderr.contains("not the name of a region"));
    exit.ends(3, "2 records rejected");
    assert!(elsewhere.requests().is_empty());
    let signatures: Vec<_> =
        web.requests().iter().map(|it| it.header("authorization").contains("/eu-west-1/sqs/")).collect();
    assert_eq!(signatures, [true, true]);
    // A queue that the user has named is a matter of the set-up, and loses no event.
    Folder::new().feed(&[&format!("to sqs {}", url(web.port, "missing"))], "{}").ends(1, "gave up");
}
