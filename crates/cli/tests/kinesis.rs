//! Kinesis against kinesalite, and against scripts for what it never does.

use serde_json::json;

use crate::support::aws::{Emulator, action, endpoint, refusal, success};
use crate::support::binary::Folder;
use crate::support::contract::Contract;
use crate::support::tls::{check_tls, tls_front};
use crate::support::web::Web;
use crate::support::{numbered, outage, parse_lines};

const SCRIPT: &str = "kinesis = connect('kinesis')
def settle():
    while kinesis.describe_stream(StreamName='s')['StreamDescription']['StreamStatus'] != 'ACTIVE':
        time.sleep(0.01)
def shards():
    return [shard['ShardId'] for shard in kinesis.list_shards(StreamName='s')['Shards']]
def put(text, key='k'):
    kinesis.put_records(StreamName='s', Records=[{'Data': line, 'PartitionKey': key} for line in text.splitlines()])
seen = {}
def take():
    text = ''
    for shard in shards():
        while True:
            start = {'ShardIteratorType': 'AFTER_SEQUENCE_NUMBER', 'StartingSequenceNumber': seen[shard]} if shard in seen else {'ShardIteratorType': 'TRIM_HORIZON'}
            iterator = kinesis.get_shard_iterator(StreamName='s', ShardId=shard, **start)['ShardIterator']
            if not (records := kinesis.get_records(ShardIterator=iterator)['Records']):
                break
            text += ''.join(record['Data'].decode() + '\\n' for record in records)
            seen[shard] = records[-1]['SequenceNumber']
    return text
kinesis.create_stream(StreamName='s', ShardCount=2)
settle()";

fn stream(port: u16) -> String {
    format!("kinesis s --endpoint {}", endpoint(port))
}

#[test]
fn the_sink_keeps_the_contract() {
    let Some(Emulator { server, client }) = &Emulator::kinesalite(SCRIPT) else { return };
    let (take, sink) = (|| client.ask("take()"), format!("to {}", stream(server.port)));
    let pipeline = |port, _: &str| format!("from events.json | to {} --key k --timeout 3s", stream(port));
    Contract { speaks_http: true, ..Contract::of_sink(server.port, &pipeline, 400, &take) }.check();
    outage::check_oversized(&sink, 1 << 20, "ValidationException", &take);
    outage::check_sink(&sink, &|meanwhile| server.restart(meanwhile), &outage::gathering(&take));
}

#[test]
fn the_source_keeps_the_contract() {
    let Some(Emulator { server, client }) = &Emulator::kinesalite(SCRIPT) else { return };
    let put = |text: &str| _ = client.call("put", &[text]);
    // Reading takes nothing away.
    let once = std::cell::OnceCell::new();
    let fill = |text: &str| _ = once.get_or_init(|| put(text));
    let pipeline = |port, _: &str| format!("from {} --exit --start beginning --timeout 3s", stream(port));
    Contract { speaks_http: true, ..Contract::of_source(server.port, &pipeline, 400, &fill) }.check();
    let Some(Emulator { server, client }) = &Emulator::kinesalite(SCRIPT) else { return };
    let put = |text: &str| _ = client.call("put", &[text]);
    outage::check_source(
        &format!("from {}", stream(server.port)),
        &|meanwhile| server.restart(meanwhile),
        &put,
    );
}

#[test]
fn a_keys_order_outlasts_resharding_and_a_name_keeps_the_place() {
    let Some(Emulator { server, client }) = &Emulator::kinesalite(SCRIPT) else { return };
    let (folder, source) = (Folder::new(), format!("from {} --exit --name mine", stream(server.port)));
    let put = |numbers| client.call("put", &[&numbered(numbers)]);
    let reshard = |change: &str| {
        client.ask(&format!("[kinesis.{change}, settle()]"));
        // The emulator dates a new shard a second ahead.
        std::thread::sleep(std::time::Duration::from_millis(1100));
    };
    put(0..10);
    assert_eq!(folder.run(&source).ok(), numbered(0..10));
    put(10..20);
    reshard("merge_shards(StreamName='s', ShardToMerge=shards()[0], AdjacentShardToMerge=shards()[1])");
    put(20..30);
    reshard("split_shard(StreamName='s', ShardToSplit=shards()[2], NewStartingHashKey='1000')");
    put(30..40);
    assert_eq!(folder.run(&source).ok(), numbered(10..40));
    assert_eq!(folder.run(&source).ok(), "");
    let events = parse_lines(&folder.run(&format!("{source} --start beginning --meta m")).ok());
    assert_eq!((events.len(), &events[39]["m"]["key"]), (40, &json!("k")));
}

#[test]
fn a_start_at_the_end_is_remembered_until_there_is_a_checkpoint() {
    let web = Web::new(|_, request| match action(request).0 {
        "ListShards" => success(json!({"Shards": [{"ShardId": "one"}]})),
        "GetShardIterator" => success(json!({"ShardIterator": "i"})),
        _ => success(json!({"Records": [], "NextShardIterator": "i"})),
    });
    let folder = Folder::new();
    for start in ["end", "stored"] {
        folder.run(&format!("from {} --exit --start {start}", stream(web.port))).ok();
    }
    let [first, second] = [1, 4].map(|number| action(&web.requests()[number]).1);
    assert!(first["ShardIteratorType"] == "AT_TIMESTAMP" && first == second, "{first} {second}");
}

#[test]
fn tls_is_verified() {
    let Some(Emulator { server, .. }) = &Emulator::kinesalite(SCRIPT) else { return };
    let Some(front) = tls_front(server.port) else { return };
    let stream = format!("kinesis s --endpoint https://127.0.0.1:{}", front.port);
    check_tls(&front, &format!("to {stream}"), &format!("from {stream} --exit"));
}

#[test]
fn throttled_records_are_sent_again_for_as_long_as_some_get_through() {
    let web = Web::new(|_, request| {
        let count = action(request).1["Records"].as_array().unwrap().len();
        let throttled = json!({"ErrorCode": "ProvisionedThroughputExceededException"});
        let records = [json!({"SequenceNumber": "1"})].into_iter().chain(std::iter::repeat(throttled));
        success(json!({"Records": records.take(count).collect::<Vec<_>>()}))
    });
    Folder::new().feed(&[&format!("to {}", stream(web.port))], numbered(0..12)).ends(0, "ThroughputExceeded");
    let counts: Vec<_> =
        web.requests().iter().map(|it| action(it).1["Records"].as_array().unwrap().len()).collect();
    assert_eq!(counts, (1..=12).rev().collect::<Vec<_>>());
}

#[test]
fn paging_throttling_and_an_expired_iterator_lose_and_repeat_nothing() {
    let record =
        |sequence: &str, data: &str| json!([{"SequenceNumber": sequence, "Data": data, "PartitionKey": "k"}]);
    let web = Web::new(move |number, request| match (number, action(request)) {
        (_, ("ListShards", asked)) if asked["NextToken"].is_null() => {
            success(json!({"Shards": [{"ShardId": "child", "ParentShardId": "parent"}], "NextToken": "t"}))
        }
        (_, ("ListShards", _)) => success(json!({"Shards": [{"ShardId": "parent"}]})),
        (_, ("GetShardIterator", asked)) => {
            let after = asked["StartingSequenceNumber"].as_str().unwrap_or_default();
            success(json!({"ShardIterator": format!("{}{after}", asked["ShardId"].as_str().unwrap())}))
        }
        (3, _) => refusal(400, "ProvisionedThroughputExceededException"),
        (_, (_, asked)) => match asked["ShardIterator"].as_str().unwrap() {
            "parent" => success(json!({"Records": record("1", "YQ=="), "NextShardIterator": "old"})),
            "old" => refusal(400, "ExpiredIteratorException"),
            "parent1" => success(json!({"Records": record("2", "Yg==")})),
            "child" => success(json!({"Records": [], "NextShardIterator": "gap", "MillisBehindLatest": 5})),
            "gap" => success(json!({"Records": record("3", "Yw=="), "NextShardIterator": "end"})),
            _ => success(json!({"Records": [], "NextShardIterator": "end", "MillisBehindLatest": 0})),
        },
    });
    let lines = Folder::new().run(&format!("from {} --exit read lines", stream(web.port))).ok();
    assert_eq!(parse_lines(&lines), ["a", "b", "c"].map(|line| json!({"line": line})));
}
