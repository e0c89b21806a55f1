//! Stacks that `deploy.sh` applies to ministack, which runs their functions.

use serde_json::{Value, json};

use crate::support::aws::{Emulator, endpoint};
use crate::support::binary::{Exit, Folder, SECRET};
use crate::support::services::program;
use crate::support::{numbered, parse_lines, sorted, wait_for};

const LONG: std::time::Duration = std::time::Duration::from_secs(90);

const SCRIPT: &str = "import base64
s3, sqs, stacks, functions = map(connect, ['s3', 'sqs', 'cloudformation', 'lambda'])
for name in ['code', 'lake', 'trails']:
    s3.create_bucket(Bucket=name)
inbox = sqs.create_queue(QueueName='inbox', Attributes={'VisibilityTimeout': '1'})['QueueUrl']
def output(name, stack='shop-dev'):
    outputs = stacks.describe_stacks(StackName=stack)['Stacks'][0]['Outputs']
    return next(each['OutputValue'] for each in outputs if each['OutputKey'] == name)
def send(lines):
    sqs.send_message_batch(QueueUrl=inbox, Entries=[{'Id': str(n), 'MessageBody': line} for n, line in enumerate(lines.splitlines())])
def stored(prefix):
    names = [each['Key'] for each in s3.list_objects_v2(Bucket='lake', Prefix=prefix).get('Contents', [])]
    return ''.join(s3.get_object(Bucket='lake', Key=name)['Body'].read().decode() for name in names)
letters = []
def rejects():
    found = sqs.receive_message(QueueUrl=output('Rejects'), MaxNumberOfMessages=10, VisibilityTimeout=600)
    letters.extend(each['Body'] + chr(10) for each in found.get('Messages', []))
    return ''.join(letters)
def invoke(name, event):
    return functions.invoke(FunctionName=output(name), Payload=event)['Payload'].read().decode()";

struct Cloud {
    folder: Folder,
    emulator: Emulator,
}

impl Cloud {
    fn new() -> Option<Self> {
        let folder = Folder::new();
        folder.write("s/weir.yaml", "environments: {dev: {stage: dev}, prod: {stage: prod}}");
        program("deployment/bin/aws")?;
        Some(Self { folder, emulator: Emulator::ministack(SCRIPT)? })
    }

    fn deploy(&self, environment: &str, arguments: &[&str]) -> Exit {
        self.folder.deploy_aws(&["--out", environment, "--env", environment]).ok();
        let script = self.folder.path(&format!("{environment}/deploy.sh"));
        let tools = program("deployment/bin").unwrap();
        let mut command = self.folder.command(script.to_str().unwrap(), arguments);
        command.env("PATH", format!("{}:/usr/bin:/bin", tools.get_program().display()));
        command
            .env("AWS_ENDPOINT_URL", endpoint(self.emulator.server.port))
            .env("AWS_DEFAULT_REGION", "us-east-1");
        Exit::of(command.spawn().unwrap())
    }

    fn call(&self, function: &str, texts: &[&str]) -> String {
        self.emulator.client.call(function, texts)
    }

    #[track_caller]
    fn comes_to(&self, function: &str, texts: &[&str], is_right: impl Fn(&str) -> bool) -> String {
        let mut text = String::new();
        wait_for(LONG, || {
            std::thread::sleep(LONG / 500);
            text = self.call(function, texts);
            is_right(&text)
        });
        text
    }

    fn invoke(&self, function: &str, event: Value) -> Value {
        serde_json::from_str(&self.call("invoke", &[function, &event.to_string()])).unwrap()
    }
}

#[test]
fn two_stages_go_from_a_queue_to_a_bucket_and_a_failing_record_is_tried_again_alone() {
    let Some(cloud) = Cloud::new() else { return };
    let module = "exports.handler = (event) => {
        if (event.n === 3) throw new Error(`no ${event.n}`);
        return {...event, double: 2 * event.n} }";
    cloud.folder.write("s/modules/double/module.yaml", "runtime: js");
    cloud.folder.write("s/modules/double/src/index.js", module);
    let inbox = "https://sqs.us-east-1.amazonaws.com/000000000000/inbox";
    cloud.folder.pipeline(
        "first",
        &format!("from sqs {inbox} | module double | set at = 10.0.0.1 | publish doubled"),
    );
    cloud.folder.pipeline(
        "second",
        "subscribe doubled | where type_of(at) == \"ip\" | drop at | to s3://lake/${$stage}/out.json",
    );
    cloud.deploy("dev", &["apply", "code"]).ends(0, "");

    cloud.call("send", &[&(numbered(0..8) + "not JSON")]);
    let letters = parse_lines(&cloud.comes_to("rejects", &[], |letters| letters.lines().count() == 2));
    let facts =
        |letter: &Value| (letter["stage"].clone(), letter["data"].as_str().unwrap().trim().to_owned());
    assert_eq!(
        letters.iter().map(facts).collect::<Vec<_>>(),
        [(json!("from"), "not JSON".into()), (json!("module"), "{\"n\":3}".into())]
    );
    assert!(letters[1]["reason"].as_str().unwrap().contains("no 3"));
    let others: String =
        (0..8).filter(|n| *n != 3).map(|n| format!("{{\"n\":{n},\"double\":{}}}\n", 2 * n)).collect();
    assert_eq!(
        sorted(&cloud.comes_to("stored", &["dev/"], |text| text.lines().count() >= 7)),
        sorted(&others)
    );

    let message = |n: usize, attempt: u8, queue: &str| {
        let attributes = json!({"ApproximateReceiveCount": attempt.to_string()});
        json!({"eventSource": "aws:sqs", "eventSourceARN": queue, "messageId": format!("m{n}"), "body": numbered([n]), "attributes": attributes})
    };
    let failures = |attempt, queue| {
        let answer = cloud
            .invoke("FunctionFirst", json!({"Records": ([2, 3, 4].map(|n| message(n, attempt, queue)))}));
        Vec::from_iter(
            answer["batchItemFailures"].as_array().unwrap().iter().map(|each| each["itemIdentifier"].clone()),
        )
    };
    assert_eq!(
        (failures(2, "q"), failures(1, "q.fifo"), failures(3, "q")),
        (vec![json!("m3")], vec![json!("m3"), json!("m4")], vec![])
    );
    assert_eq!(
        cloud.invoke("FunctionFirst", json!({}))["errorMessage"],
        "the event is not from this function's trigger"
    );

    cloud.deploy("prod", &["promote", "dev"]).ends(0, "");
    assert_eq!(cloud.call("output", &["CodeKey", "shop-prod"]), cloud.call("output", &["CodeKey"]));
    cloud.folder.pipeline("second", "subscribe doubled | discard");
    cloud.deploy("prod", &["promote", "dev"]).ends(1, "dev runs another bundle");
}

#[test]
fn requests_and_new_objects_go_through_a_stream() {
    let Some(cloud) = Cloud::new() else { return };
    cloud
        .folder
        .pipeline("hook", r#"from webhook :80 --path /in --token ${secret("TOKEN")} | publish all --key n"#);
    cloud.folder.pipeline("trails", "from s3://trails/logs/*.csv --follow | publish all --key n");
    cloud.folder.write("s/tables/known.csv", "n,name\n0,a\n1,a\n2,a\n3,a\n4,a\n9,a\n");
    let rule =
        "title: any\nlogsource: {product: any}\ndetection: {chosen: {known.name: a}, condition: chosen}";
    cloud.folder.write("s/rules/any.yml", rule);
    let detecting = "enrich tables/*.csv --key n --into known | sigma rules | select n = event.n";
    cloud.folder.pipeline("archive", &format!("subscribe all | {detecting} | to s3://lake/all.json"));
    cloud.emulator.client.ask(&format!(
        "connect('secretsmanager').create_secret(Name='weir/shop/dev/TOKEN', SecretString={SECRET:?})"
    ));
    cloud.deploy("dev", &["apply", "code"]).ends(0, "");

    let request = |method: &str, path: &str, token: &str, body: &str| {
        let (context, headers) =
            (json!({"http": {"method": method}}), json!({"authorization": format!("Bearer {token}")}));
        let answer = cloud.invoke(
            "FunctionHook",
            json!({"requestContext": context, "rawPath": path, "headers": headers, "body": body}),
        );
        format!("{} {}", answer["statusCode"], answer["body"].as_str().unwrap())
    };
    assert!(request("POST", "/in", "wrong", "{\"n\":9}").starts_with("401"));
    assert!(request("POST", "/other", SECRET, "{\"n\":9}").starts_with("404"));
    assert!(request("GET", "/in", SECRET, "{\"n\":9}").starts_with("405"));
    assert_eq!(request("POST", "/in", SECRET, &numbered(0..2)), "200 {\"accepted\":2}");
    assert!(request("POST", "/in", SECRET, "{\"n\":2}\n{oops\n").ends_with("\"accepted\":1,\"rejected\":1}"));
    for (key, text) in [("logs/other.txt", "n\n9\n"), ("logs/a b.csv", "n\n3\n4\n")] {
        cloud
            .emulator
            .client
            .ask(&format!("s3.put_object(Bucket='trails', Key={key:?}, Body={text:?}) and 0"));
    }
    assert_eq!(sorted(&cloud.comes_to("stored", &["all"], |text| text.lines().count() >= 5)), numbered(0..5));
    assert!(cloud.call("rejects", &[]).contains("{oops"));
}
