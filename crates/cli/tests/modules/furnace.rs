//! Furnace stacks.

use super::Bench;
use super::serving::post_until;
use crate::support::aws::{Emulator, endpoint};
use crate::support::binary::Folder;
use crate::support::running::Running;
use crate::support::services::free_port;
use crate::support::wait_until;

fn stack(source: &str) -> Folder {
    let folder = Folder::new();
    let write = |name: &str, text: &str| folder.write(&format!("s/{name}"), text);
    write("stack.yaml", "name: shop\nplatform: { type: aws }\nenvironments: [dev, live]");
    write("sources.yaml", &format!("---\n- name: orders\n  {source}"));
    write("taps.yaml", "- { name: entry, module: mark, source: orders, config: { label: tap, stray: 1 } }");
    write(
        "pipelines.yaml",
        "- name: left\n  modules:\n    - { name: mark, config: { label: 0, password: opensesame } }\n\
         - name: right\n  modules:\n    - name: late",
    );
    write("sinks.yaml", "- { name: file, to: out.json }\n- { name: shown, module: batch }");
    write(
        "pipes.yaml",
        "- { tap: entry, pipeline: left }\n- { tap: entry, pipeline: right }\n- { pipeline: left, sink: file }\n\
         - { pipeline: right, sink: file }\n- { pipeline: right, sink: shown }",
    );
    write("modules/mark/module.yaml", "runtime: nodejs8.10");
    write(
        "modules/mark/config.yaml",
        "config-groups:\n  default:\n    label: { mandatory: true }\n    password: { type: password }",
    );
    write(
        "modules/mark/src/index.js",
        "exports.handler = (e) => ({ way: [e.way, process.env.LABEL].join('/') })",
    );
    write("src/late/function.yaml", "runtime: nodejs12.x");
    write(
        "src/late/src/index.js",
        "exports.handler = async (e) => ({ way: e.way + '/' + process.env.STACK_ENV })",
    );
    write("modules/batch/module.yaml", "runtime: nodejs8.10\ncategory: sink");
    let batch = "exports.unpackAndProcess = (records) => { console.log(Buffer.from(records[0].kinesis.data, 'base64').toString()); return [] }";
    write("modules/batch/src/index.js", batch);
    folder
}

#[test]
fn a_stack_is_served_as_it_is() {
    let port = free_port();
    let folder = stack(&format!("from: webhook {port}"));
    let node = folder.serve(&["--env", "live", "--log-format", "text"]);
    post_until(&folder, port, "s/out.json", r#"{"way":"/tap/0"}"#);
    folder.comes_to_hold("s/out.json", r#"{"way":"/tap/live"}"#);
    node.process.says(r#"batch: {"way":"/tap/live"}"#);
    folder.write("s/src/late/src/index.js", "exports.handler = () => ({ way: 'saved' })");
    post_until(&folder, port, "s/out.json", "saved");
    folder.write("s/taps.yaml", "- { name: entry, module: mark, source: orders, config: { label: edited } }");
    post_until(&folder, port, "s/out.json", "/edited/0");
}

/// Serves the stack on an emulator, whose script has `send()` for a message to the source.
fn takes_a_message(kind: &str, aws: &Emulator, variables: &[(&str, String)]) {
    let (folder, port) = (stack(&format!("type: {kind}")), free_port().to_string());
    let mut command = folder.command(env!("CARGO_BIN_EXE_weir"), &["serve", "s", "--listen", &port]);
    command.env_remove("WEIR_STATE").env("AWS_ENDPOINT_URL", endpoint(aws.server.port));
    let running = Running::spawn(command.envs(variables.iter().cloned()));
    wait_until(|| (aws.client.ask("send()"), folder.read("s/out.json").contains(r#"{"way":"in/tap/0"}"#)).1);
    folder.comes_to_hold("s/out.json", r#"{"way":"in/tap/dev"}"#);
    running.stop().ends(0, "");
}

#[test]
fn a_stack_reads_its_stream() {
    let script = r#"kinesis = connect('kinesis')
kinesis.create_stream(StreamName='shop-orders-dev', ShardCount=1)
kinesis.get_waiter('stream_exists').wait(StreamName='shop-orders-dev', WaiterConfig={'Delay': 1})
send = lambda: kinesis.put_record(StreamName='shop-orders-dev', Data='{"way":"in"}', PartitionKey='k')"#;
    Emulator::kinesalite(script).iter().for_each(|aws| takes_a_message("KinesisStream", aws, &[]));
}

#[test]
fn a_stack_reads_its_queue() {
    let script = r#"sqs = connect('sqs')
url = sqs.create_queue(QueueName='shop-orders-dev')['QueueUrl']
send = lambda: sqs.send_message(QueueUrl=url, MessageBody='{"way":"in"}')"#;
    let Some(aws) = Emulator::ministack(script) else { return };
    takes_a_message("aws.sqs.Queue", &aws, &[("SQS_URL", aws.client.ask("url.rsplit('/', 1)[0]"))]);
}

#[test]
fn a_stack_is_converted_with_its_modules_and_without_its_secrets() {
    let folder = stack("type: KinesisStream");
    let printed = folder.feed(&["convert", "s"], "").ends(0, "`taps[0].config.stray` is left out");
    assert!(printed.contains("from kinesis \"shop-orders-dev\"\n| publish tap.entry\n"), "{printed}");
    assert!(
        printed.contains("| fork { publish pipeline.left }\n| publish pipeline.right\n")
            && !printed.contains("opensesame")
    );
    folder.feed(&["convert", "s", "--out", "new"], "").ends(0, "");
    let mut check = folder.command(env!("CARGO_BIN_EXE_weir"), &["check", "new"]);
    let checked = check.env("WEIR_PIPELINES_0__MODULES_0__CONFIG_PASSWORD", "opensesame").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&checked.stdout),
        "the stack is valid, and has 6 pipelines\n",
        "{checked:?}"
    );
}

#[test]
fn mistakes_in_a_stack_are_refused() {
    for (file, text, words) in [
        ("pipes.yaml", "- { tap: entri, pipeline: left }", "`pipes[0].tap` names `entri`"),
        ("pipes.yaml", "- { tap: entry }", "`pipes[0].pipeline` is missing"),
        ("taps.yaml", "- { name: mark, source: nowhere }", "not in sources.yaml"),
        ("pipelines.yaml", "- { name: left, modules: [] }", "is empty"),
        ("sources.yaml", "- { name: orders, type: Timer }", "has no source for"),
        ("sinks.yaml", "- { name: file, type: AwsFirehose }", "has no sink for"),
        ("sinks.yaml", "- { name: absent }", "not under modules/ or src/"),
    ] {
        let folder = stack("type: Stream");
        folder.write(&format!("s/{file}"), text);
        folder.feed(&["convert", "s"], "").ends(2, words);
    }
}

#[test]
fn a_tap_that_unpacks_compressed_records_gets_them_so() {
    let Some(bench) = Bench::new("node") else { return };
    let unpack =
        "JSON.parse(require('zlib').gunzipSync(Buffer.from(record.kinesis.data, 'base64'))).logEvents";
    bench.write(
        "tap.js",
        format!("#!/usr/bin/env node\nexports.unpackAndProcess = (all) => all.flatMap((record) => {unpack})"),
    );
    assert_eq!(bench.pass("module tap.js", r#"{"logEvents":[{"n":1},{"n":2}]}"#).0, "{\"n\":1}\n{\"n\":2}\n");
}
