//! Serving and converting the configurations of eevy and blob-to-queue.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::kafka::{Kafka, connection_string};
use crate::support::aws::{Emulator, endpoint};
use crate::support::binary::{Folder, SECRET};
use crate::support::clouds::Cloud;
use crate::support::running::Running;
use crate::support::services::{AZURITE_KEYS, free_port, is_bound, oauth2_mock};
use crate::support::web::{Web, answer};
use crate::support::{parse_lines, wait_until};

fn serve(folder: &Folder, file: &str, variables: &[(&str, String)]) -> Running {
    let mut command =
        folder.command(env!("CARGO_BIN_EXE_weir"), &["serve", file, "--listen", &free_port().to_string()]);
    Running::spawn(command.env_remove("WEIR_STATE").envs(variables.iter().cloned()))
}

fn post(port: u16, path: &str, body: &str) -> (u16, String) {
    wait_until(|| is_bound("tcp", port));
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn announce(port: u16, name: &str, message: Value) {
    assert_eq!(post(port, "/event/", &json!({"event": name, "message": message}).to_string()).0, 200);
}

/// The part of a seed from one text up to another. There is none outside the place where weir is developed.
fn seed(name: &str, from: &str, until: &str) -> Option<String> {
    let seeds = std::path::Path::new(&std::env::var_os("WEIR_CORPUS")?).join("../seeds");
    let text = std::fs::read_to_string(seeds.join(name)).ok()?;
    Some(text[text.find(from)?..].split(until).next()?.to_owned())
}

const EEVY: &str = "003_d31173ac0598a25a.txt";

#[test]
fn listeners_match_whole_segments_and_call_a_handler_as_often_as_they_name_it() {
    let (folder, port) = (Folder::new(), free_port());
    let patterns = ["_", "order", "order.*", "order.paid", "order.paid.*", "ord*"];
    let handler = |(index, _)| {
        format!("  h{index}: {{type: cli, bin: sh, args: [note, '{index}', '${{message.name}}']}}\n")
    };
    let listener = |(index, pattern)| format!("  '{pattern}': [h{index}, each]\n");
    let [handlers, listeners] = [&handler as &dyn Fn(_) -> _, &listener]
        .map(|line| patterns.iter().enumerate().map(line).collect::<String>());
    folder.write("e/note", "echo \"$2\" >>calls-$1");
    folder.write(
        "e/conf.yml",
        format!(
            "logs: {{event: events.log, handler: stdout, app: logs/app.log, level: info}}\nsources: [{{type: http, port: {port}}}]
handlers:\n{handlers}  each: {{type: cli, bin: sh, args: [note, each, '${{message.name}}']}}\nlisteners:\n{listeners}"
        ),
    );
    let running = serve(&folder, "e/conf.yml", &[]);
    running
        .says(&format!("port {port} listens on 127.0.0.1 only; for other machines, set `sources[0].bindIp`"));
    let names = ["order", "order.paid", "order.paid.card", "orders.paid", "Order", "order.", "ord*"];
    names.iter().for_each(|name| announce(port, name, json!({ "name": name })));
    assert_eq!(post(port, "/event", r#"{"message":{"name":"none"}}"#).0, 200);
    let expected = [
        ("0", "order order.paid order.paid.card orders.paid Order order. ord* none"),
        ("1", "order"),
        ("2", "order order.paid order.paid.card order."),
        ("3", "order.paid"),
        ("4", "order.paid order.paid.card"),
        ("5", "ord*"),
        (
            "each",
            "order order order order.paid order.paid order.paid order.paid order.paid.card order.paid.card order.paid.card orders.paid Order order. order. ord* ord* none",
        ),
    ];
    for (handler, calls) in expected {
        wait_until(|| folder.read(&format!("e/calls-{handler}")) == calls.replace(' ', "\n") + "\n");
    }

    let (status, echo) = post(
        port,
        "/event/?pretty=1",
        r#"{"id":"mine","event":"x","message":{"n":12345678901234567890123}}"#,
    );
    let id = serde_json::from_str::<Value>(&echo).unwrap()["id"].as_str().unwrap().to_owned();
    assert!(
        status == 200 && id.len() == 44 && echo.contains("\n    \"n\": 12345678901234567890123\n"),
        "{echo}"
    );
    assert_eq!(["{", "[]", "{}{}"].map(|body| post(port, "/event/", body).0), [400; 3]);
    assert_eq!(post(port, "/other", "{}").0, 404);
    folder.comes_to_hold("e/events.log", &id);
    running.prints(&format!(r#"{{\"handler\":\"h0\",\"event\":\"x\",\"id\":\"{id}\"}}"#));
    running.prints(r#""level":"error","pipeline":"handler-h0","message":"rejected events: the event lacks a value for an argument: `"#);
    running.stop().ends(0, "");
    assert!(
        folder.read("e/logs/app.log").contains("the node has stopped")
            && !folder.read("e/logs/app.log").contains(&id)
    );
}

#[test]
fn the_example_of_eevy_runs_on_sqs_and_lambda() {
    let Some(example) = seed(EEVY, "logs:\n", "\nThe above") else { return };
    let script = "sqs, functions = connect('sqs'), connect('lambda')
urls = {name: sqs.create_queue(QueueName=name)['QueueUrl'] for name in ['lambda', 'output']}
code = io.BytesIO()
def install(path):
    with zipfile.ZipFile(code, 'w') as archive:
        archive.writestr('f.py', f'import json\\ndef run(event, _):\\n    open({path!r}, \"w\").write(json.dumps(event))')
    functions.create_function(FunctionName='test', Runtime='python3.11', Handler='f.run', Role='arn:aws:iam::000000000000:role/r', Code={'ZipFile': code.getvalue()})
bodies = []
def output():
    for message in sqs.receive_message(QueueUrl=urls['output'], MaxNumberOfMessages=10, VisibilityTimeout=600).get('Messages', []):
        bodies.append(message['Body'])
    return ' '.join(sorted(bodies))
";
    let (Some(aws), folder, port) = (Emulator::ministack(script), Folder::new(), free_port()) else { return };
    aws.client.call("install", &[folder.path("invoked").to_str().unwrap()]);
    let example = example
        .replace("https://sqs.eu-west-1.amazonaws.com/999999999/lambda", &aws.client.ask("urls['lambda']"))
        .replace("https://sqs.eu-west-1.amazonaws.com/999999999999/output", &aws.client.ask("urls['output']"))
        .replace("eu-west-1", "us-east-1")
        .replace("8000", &port.to_string())
        .replace("/var/log/", "log/");
    folder.write("conf.yml", example);
    let running = serve(&folder, "conf.yml", &[("AWS_ENDPOINT_URL", endpoint(aws.server.port))]);
    announce(port, "test.event2", json!({"n": 1}));
    announce(port, "test.event2.anything", json!({"n": 2}));
    aws.client.ask(r#"sqs.send_message(QueueUrl=urls['lambda'], MessageBody='{"event":"application.up","message":{"n":3}}')"#);
    wait_until(|| aws.client.ask("output()") == r#"{"n":1} {"n":1} {"n":2} {"n":3}"#);
    folder.comes_to_hold("invoked", r#"{"n": 3}"#);
    assert_eq!((running.stop().ends(0, ""), folder.read("log/eevy/app.log")), (String::new(), String::new()));
}

#[test]
fn the_oauth2_example_of_eevy_needs_its_host_allowed() {
    let Some(example) = seed(EEVY, "- type: oauth2", "\nThese variables") else { return };
    let (Some(tokens), folder, port) = (oauth2_mock(), Folder::new(), free_port()) else { return };
    let web = Web::new(|number, _| answer(if number == 0 { 503 } else { 200 }, &[], ""));
    let handler = example.replace("test.dev/oauth/v2/token", &format!("localhost:{}/token", tokens.port));
    let write = |more: &str| {
        let handler = (handler.trim_end().to_owned() + more).replace('\n', "\n    ");
        folder.write(
            "conf.yml",
            format!("sources: [{{type: http, port: {port}}}]\nlisteners:\n  api.*:\n    {handler}\n"),
        )
    };
    write("");
    let running = serve(&folder, "conf.yml", &[]);
    running.says("at localhost only; list other hosts in `listeners.api.*[0].allowHosts`");
    let message = |verb| json!({"verb": verb, "body": "test", "url": web.url("/img/r5/resized")});
    announce(port, "api.testSqs", message("post"));
    running.says("is not among those of `--allow-host`, or of `allowHosts`");
    write("\n  allowHosts: [127.0.0.1]");
    running.says("reloaded; pipelines added, changed or removed: 1");
    running.says(r#""message":"stopped""#);
    ["delete", "post"].into_iter().for_each(|verb| announce(port, "api.testSqs", message(verb)));
    wait_until(|| web.requests().len() == 2);
    let request = &web.requests()[1];
    assert_eq!((&*request.line, &*request.text()), ("POST /img/r5/resized", "test"));
    assert!(request.header("authorization").starts_with("Bearer ey"));
    let exit = running.stop();
    assert!(exit.status == 0 && !exit.stderr.contains("testClientSecret"));
}

#[test]
fn a_setting_that_cannot_be_honoured_is_named() {
    let eevy = |handler: &str| {
        format!("sources: [{{type: http, port: 1}}]\nhandlers: {{h: {handler}}}\nlisteners: {{_: [h]}}")
    };
    let oauth = "type: oauth2, clientId: a, clientSecret: b, endPoint: 'http://h/'";
    let blobs = |more: &str| format!("accountName: a\ncontainerName: c\n{more}");
    for (text, said) in [
        (
            eevy("{type: cli, bin: '${message.program}'}"),
            "`handlers.h.bin` has a variable, but an event cannot choose the program",
        ),
        (eevy(&format!("{{{oauth}, tokenUrl: '${{message.url}}'}}")), "`handlers.h.tokenUrl` has a variable"),
        (eevy(&format!("{{{oauth}, tokenUrl: 'http://h/', verb: put}}")), "`handlers.h.verb` must be"),
        (eevy("{type: cli, bin: sh, args: [-c, 'echo ${message.a}']}"), "as the pipeline handler-h"),
        (eevy("{type: cli, bin: a, timout: 1}"), "did you mean `timeout`"),
        (eevy("{type: smtp}"), "`handlers.h.type` cannot be `smtp`"),
        (eevy("{type: sqs}"), "`handlers.h.url` is missing"),
        (eevy("{type: cli, bin: a}").replace("[h]", "[g]"), "names `g`, which is not among `handlers`"),
        (blobs("output: [kafak]"), "did you mean `kafka`"),
        (blobs("stdout: {format: avro}"), "`stdout.format` cannot be `avro`"),
        (blobs("format: raw"), "`format` cannot be `raw`"),
        (blobs("interval: soon"), "`interval` must be a whole number"),
        ("a: 1".into(), "not a configuration of"),
    ] {
        let folder = Folder::new();
        folder.write("c.yml", text);
        ["check", "convert", "serve"]
            .into_iter()
            .for_each(|command| _ = folder.feed(&[command, "c.yml"], "").ends(2, said));
    }
}

#[test]
fn what_is_converted_has_no_secret_and_is_a_stack() {
    let eevy = r#"sources: [{type: http, port: 1, bindIp: '::1'}]
handlers:
  a/b: {type: oauth2, clientId: a, clientSecret: S, tokenUrl: 'https://h/t', endPoint: 'https://h/x?api_key=S&n=${message.a-b.0}'}
  c: {type: cli, bin: send, args: [--token, S, --password=S, '$HOME ${other} "\'], message: '{"n": ${message.n}}'}
  d: {type: beanstalkd, host: h, port: 1, tube: '${message.tube}'}
listeners: {'*': [a/b, c, d]}"#;
    let blobs = "accountName: a\naccountKey: S\ncontainerName: c
output: [elasticsearch, eventhub, kafka, ampq, mqtt, redis, keyval, zeromq, fluent, logstash, fluxdb]
fluxdb: {bucket: b, org: o, token: S}
elasticsearch: {addresses: ['https://h:9200'], serviceToken: S, index: i, format: ecs}
eventhub: {connectionString: 'Endpoint=sb://h/;SharedAccessKeyName=n;SharedAccessKey=S', format: csv}
ampq: {server: 'ampq://u:S@h'}\nmqtt: {server: 'tcp://u:S@h:1883', topic: t}\nredis: {server: 'redis://u:S@h'}";
    for (text, count) in [(eevy, 4), (blobs, 1)] {
        let (folder, secret) = (Folder::new(), "c2VjcmV0LXNlY3JldA==");
        let text = [" S", "=S", ":S"]
            .iter()
            .fold(text.to_owned(), |text, mark| text.replace(mark, &format!("{}{secret}", &mark[..1])));
        folder.write("c.YML", text);
        let printed = folder.feed(&["convert", "c.YML"], "").ok();
        assert!(
            !printed.contains(&secret[..8]) && printed.matches("// pipelines/").count() == count,
            "{printed}"
        );
        folder.feed(&["convert", "c.YML", "--out", "s"], "").ok();
        folder.feed(&["check", "s"], "").ends(2, "the secret is missing");
        assert_eq!(folder.files().len(), count + 2);
    }
}

const NSG: &str = r#"{"time":"2025-06-15T15:13:00.0000000Z","systemId":"s","category":"NetworkSecurityGroupFlowEvent","resourceId":"/R","operationName":"O","properties":{"Version":2,"flows":[{"rule":"web","flows":[{"mac":"000D3A000001","flowTuples":[TUPLES]}]}]}}"#;
const VNET: &str = r#"{"time":"2025-06-15T15:13:00.0000000Z","flowLogVersion":4,"flowLogGUID":"g","macAddress":"M","category":"FlowLogFlowEvent","flowLogResourceID":"/F","targetResourceID":"/T","operationName":"O","flowRecords":{"flows":[{"aclID":"acl","flowGroups":[{"rule":"dns","flowTuples":["1750000020500,10.9.0.4,192.0.2.53,53124,53,17,O,D,X,1,71,,"]}]}]}}"#;

fn grow(cloud: &Cloud, name: &str, port: usize) {
    let tuple = format!("\"1750000010,10.9.0.4,203.0.113.9,{port},443,T,O,A,E,2,130,1,60\"");
    cloud.ask(&format!("grow({name:?}, {:?})", NSG.replace("TUPLES", &tuple)));
}

fn account(cloud: &Cloud) -> (&'static str, String) {
    ("AZURE_STORAGE_ENDPOINT", format!("http://127.0.0.1:{}/{}", cloud.server.port, AZURITE_KEYS.0))
}

fn ports(text: &str) -> String {
    let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
    parse_lines(whole).iter().map(|event| event["srcport"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_example_of_blob_to_queue_runs_and_resumes() {
    let Some(example) = seed("001_a874e21f298dab53.txt", "output: [", "\nMicrosoft") else { return };
    let (Some(cloud), folder) = (Cloud::azure(), Folder::new()) else { return };
    // The seed has its settings on one line, and a heading between them.
    let key = example.split("accountKey: \"").nth(1).unwrap().split('"').next().unwrap();
    let example = (example.replace("configure input", "").replace("\" ", "\"\n"))
        .replace(key, AZURITE_KEYS.1)
        .replace("blobstoragename", AZURITE_KEYS.0)
        .replace("insights-logs-networksecuritygroupflowevent", "logs");
    folder.write("blob-to-queue.yaml", example);
    cloud.ask(&format!("grow('v/PT1H.json', {VNET:?})"));
    let mut printed = String::new();
    for port in [1, 2] {
        grow(&cloud, "n/PT1H.json", port);
        let running = serve(&folder, "blob-to-queue.yaml", &[account(&cloud)]);
        wait_until(|| folder.read("flows.json").lines().count() == port + 1);
        printed += &running.stop().ends(0, "");
    }
    assert_eq!((ports(&printed), &printed), ("1 53124 2".to_owned(), &folder.read("flows.json")));
    let start = r#"{"time":"2025-06-15T15:13:00.0000000Z","flowlogversion":"#;
    assert_eq!(
        printed.replace(start, "").lines().take(2).collect::<Vec<_>>(),
        [
            r#""","flowlogguid":"","systemId":"s","macAddress":"","category":"NetworkSecurityGroupFlowEvent","resourceId":"/R","flowlogresourceid":"","targetresourceid":"","operationName":"O","Version":2,"aclid":"","rule":"web","flowTuples":null,"mac":"000D3A000001","unixtime":"1750000010","srcip":"10.9.0.4","dstip":"203.0.113.9","srcport":"1","dstport":"443","proto":6,"direction":"O","action":"A","state":"E","encryption":false,"srcpackets":2,"srcbytes":130,"dstpackets":1,"dstbytes":60}"#,
            r#""4","flowlogguid":"g","systemId":"","macAddress":"M","category":"FlowLogFlowEvent","resourceId":"","flowlogresourceid":"/F","targetresourceid":"/T","operationName":"O","Version":0,"aclid":"acl","rule":"dns","flowTuples":null,"mac":"M","unixtime":"1750000020500","srcip":"10.9.0.4","dstip":"192.0.2.53","srcport":"53124","dstport":"53","proto":17,"direction":"O","action":"D","state":"D","encryption":true,"srcpackets":1,"srcbytes":71,"dstpackets":0,"dstbytes":0}"#,
        ]
    );
}

#[test]
fn filters_policies_and_outputs_follow_the_saved_file() {
    let (Some(cloud), Some(kafka), folder) = (Cloud::azure(), Kafka::new("logs", 1), Folder::new()) else {
        return;
    };
    kafka.client.ask("create('t')");
    let write = |more: &str| {
        let (name, url) = (AZURITE_KEYS.0, account(&cloud).1);
        let filters =
            "path_prefix: [r=/A/x, r=/A/y]\npath_include: '**/*.{json,log}'\npath_filter: ['**/y=2022/**']";
        let start = format!(
            "accountname: {name}\naccountkey: {}\ncontainerName: logs\ncloud: {url}\ninterval: 1",
            AZURITE_KEYS.1
        );
        folder.write("b.yaml", format!("{start}\n{filters}\nfile: {{filename: out.json}}\n{more}"))
    };
    let names = [
        "r=/A/x1/P.json",
        "r=/A/y/y=2022/P.json",
        "r=/A/y/P.txt",
        "r=/A/z/P.json",
        "r=/B/x/P.json",
        "r=/A/y.log",
    ];
    names.iter().enumerate().for_each(|(port, name)| grow(&cloud, name, port));
    write("output: file");
    let running = serve(&folder, "b.yaml", &[]);
    wait_until(|| ports(&folder.read("out.json")) == "0 5");
    let (broker, hub) = (kafka.port, connection_string(9, SECRET));
    write(&format!(
        "output: [file, stdout, kafka, summary, eventhub]\nstdout: {{format: csv}}\nsummary: {{udp_timeout: 120}}
kafka: {{bootstrapserver: '127.0.0.1:{broker}', format: ecs}}\neventhub: {{connectionString: '{hub}'}}"
    ));
    running.says("reloaded; pipelines added, changed or removed: 3");
    running.says(r#""pipeline":"flows","message":"stopped""#);
    grow(&cloud, names[0], 6);
    running.prints(",web,,000D3A000001,1750000010,10.9.0.4,203.0.113.9,6,443,6,O,A,E,false,2,130,1,60\n");
    folder.comes_to_hold("summary.json", r#""packets_out":2,"bytes_out":130,"packets_in":1,"bytes_in":60"#);
    wait_until(|| kafka.client.ask("take('logs')").contains(r#""source":{"ip":"10.9.0.4","port":6"#));
    assert!(!running.stop().stderr.contains(SECRET));
    assert_eq!(ports(&folder.read("out.json")), "0 5 6");

    for (policy, saved, expected) in [("start_over", 2000, "0 6 5"), ("start_fresh", 2999, "")] {
        folder
            .write("timestamp.json", format!(r#"{{"year":{saved},"month":1,"day":2,"hour":3,"minute":4}}"#));
        std::fs::remove_file(folder.path("out.json")).unwrap();
        if policy == "start_fresh" {
            std::fs::remove_dir_all(folder.path(".weir")).unwrap();
        }
        write(&format!("output: file\nstartpolicy: {policy}"));
        let running = serve(&folder, "b.yaml", &[]);
        running.says("following");
        wait_until(|| ports(&folder.read("out.json")) == expected);
        running.stop().ends(0, "");
        assert_eq!(ports(&folder.read("out.json")), expected);
    }
}
