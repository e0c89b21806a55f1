//! What `weir deploy aws` writes and refuses.

use serde_json::{Value, json};

use crate::support::binary::{Exit, Folder, SECRET};

const QUEUE: &str = "https://sqs.eu-west-1.amazonaws.com/123456789012";

/// Each statement of a role as `ACTIONS on RESOURCE`, with the parts of an ARN joined.
fn grants(template: &Value, role: &str) -> Vec<String> {
    fn spell(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(spell).collect::<Vec<_>>().join(" "),
            _ if let Some(parts) = value["Fn::Join"][1].as_array() => parts.iter().map(spell).collect(),
            _ => format!("<{}>", spell(value.get("Ref").unwrap_or(&value["Fn::GetAtt"][0]))),
        }
    }
    let statements = &template["Resources"][role]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"];
    let spell =
        |statement: &Value| format!("{} on {}", spell(&statement["Action"]), spell(&statement["Resource"]));
    statements.as_array().unwrap().iter().map(spell).collect()
}

#[test]
fn every_trigger_passes_the_linter_and_each_role_has_only_what_its_pipeline_uses() {
    let folder = Folder::new();
    let settings = "topics: kafka k:1 --auth ${secret(\"UNSET\")}\nvariables: {lake: a-test}\nenvironments: {prod: {lake: a-lake}}";
    folder.write("s/weir.yaml", settings);
    folder.write("s/.env", SECRET);
    folder.write("s/key.pem", SECRET);
    folder.pipeline("hook", r#"from webhook :80 --token ${secret("TOKEN")} | publish raw.web --key host"#);
    folder.pipeline("signed", "from webhook :81 | publish raw.signed");
    folder.pipeline("trails", "from s3://trails/AWSLogs/**/*.gz --follow | publish raw.trails");
    folder.pipeline("new-logs", &format!("from sqs {QUEUE}/new.fifo --s3 | to lambda on-${{kind}}"));
    folder.pipeline(
        "new_logs",
        r#"from kinesis flows | set r = env("REGION") | to kinesis copy --region eu-west-1"#,
    );
    folder.pipeline(
        "archive",
        &format!("subscribe raw.* | fork {{ to sqs {QUEUE}/out }} | to s3://${{$lake}}/by/${{host}}.json"),
    );
    folder.deploy_aws(&["--out", "out", "--env", "prod"]).ok();
    let bundle = std::fs::read(folder.path("out/function.zip")).unwrap();
    let Some(linted) = folder.tool("deployment/bin/cfn-lint", &["out/template.yaml"]) else { return };
    assert_eq!((linted.status, &*linted.stdout), (0, ""));

    let template = &folder.documents("out/template.yaml").unwrap()[0];
    let receive = "sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueAttributes";
    assert_eq!(
        grants(template, "RoleTrails")[1..],
        [
            "sqs:SendMessage on <Rejects>",
            &format!("{receive} on <NotificationsTrails>"),
            "s3:GetObject on arn:<AWS::Partition>:s3:::trails/AWSLogs/*",
            "sqs:SendMessage on <QueueRawTrailsb57cb5>",
        ]
    );
    let archive = grants(template, "RoleArchive");
    assert_eq!(
        archive[archive.len() - 2..],
        [
            "sqs:SendMessage on arn:<AWS::Partition>:sqs:eu-west-1:123456789012:out",
            "s3:PutObject s3:AbortMultipartUpload on arn:<AWS::Partition>:s3:::a-lake/by/*",
        ]
    );
    let variables = |name: &str| &template["Resources"][name]["Properties"]["Environment"]["Variables"];
    assert_eq!(variables("FunctionHook")["TOKEN"], "{{resolve:secretsmanager:weir/shop/prod/TOKEN}}");
    assert_eq!(variables("FunctionTrails")["TOKEN"], Value::Null);
    let checks =
        ["UrlHook", "UrlSigned"].map(|url| template["Resources"][url]["Properties"]["AuthType"].clone());
    assert_eq!(checks, [json!("NONE"), json!("AWS_IAM")]);
    assert!(!(folder.read("out/template.yaml") + &folder.read("out/deploy.sh")).contains(&SECRET[..9]));
    let listed =
        folder.tool("deployment/bin/python", &["-m", "zipfile", "-l", "out/function.zip"]).unwrap().ok();
    assert!(
        listed.contains("stack/pipelines/hook.weir") && !listed.contains(".env") && !listed.contains(".pem")
    );

    // Promoting rests on every environment having the same bundle.
    folder.deploy_aws(&["--out", "out"]).ok();
    assert!(std::fs::read(folder.path("out/function.zip")).unwrap() == bundle);
    assert!(folder.read("out/template.yaml").contains("a-test/by/"));
}

#[test]
fn what_cannot_run_on_lambda_is_refused_with_the_reason() {
    for (pipeline, reason) in [
        ("from tcp :1 --listen | to log", "`tcp` has no trigger on Lambda"),
        ("from s3://b/a.json | to log", "this source ends"),
        ("from s3://b/ --follow --skip x | to log", "cannot have `--skip`"),
        ("from s3://b/logs/ --follow | to s3://b/logs/out.json", "would start itself for ever"),
        ("subscribe t | by host { changed x } | to log", "keeps nothing from one batch to the next"),
        ("subscribe t | try { enumerate } catch { discard } | to log", "keeps nothing"),
        ("subscribe t | to out.json", "which Lambda discards"),
        ("subscribe t | enrich table leases --key a --into b | to log", "cannot be a function's table"),
        ("subscribe t | import", "has no state folder"),
        ("subscribe t | to exec true", "runs a program"),
        ("subscribe t | module slow.py | to log", "the module `slow` may run as a process"),
        ("subscribe t | module ../outer.js | to log", "is not inside the stack"),
        ("subscribe t | publish a.${x}", "events cannot name a topic"),
        ("subscribe t | to sqs ${queue}", "must name one queue"),
        ("subscribe t.* | to log", "matches no topic"),
        ("subscribe t --start end | to log", "cannot move a trigger"),
        (
            "subscribe t | set a = crypto_pan(a, \"hunter2-hunter2-hunter2-hunter2-\") | to log",
            "holds a secret of `p`",
        ),
        ("subscribe t | to http https://a.example --bearer hunter2", "holds a secret of `p`"),
        ("subscribe t | to s3://b/${secret(\"TOKEN\")}/x.json", "a secret names"),
    ] {
        let folder = Folder::new();
        folder.write("s/slow.py", "def handler(event):\n    return event\n");
        folder.write("outer.js", "exports.handler = (event) => event");
        folder.pipeline("p", pipeline);
        let Exit { status, stderr, .. } = folder.deploy_aws(&["--out", "out"]);
        assert!(
            status == 2 && stderr.contains(reason) && !stderr.contains("hunter2"),
            "{pipeline}: {stderr}"
        );
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn a_file_of_the_users_is_never_replaced() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | try { set a = 1 } catch { discard } | to log");
    folder.write("out/template.yaml", "mine");
    folder.deploy_aws(&["--out", "out"]).ends(1, "weir has not written it");
    assert_eq!(folder.read("out/template.yaml"), "mine");
}

#[test]
fn a_password_for_kafka_stays_out_of_the_bundle_though_lambda_does_not_use_it() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | to log");
    for options in ["--auth weir:hunter2", "-X sasl.password=hunter2"] {
        folder.write("s/weir.yaml", format!("topics: kafka k:9092 {options}"));
        folder.deploy_aws(&["--out", "out"]).ends(2, "holds a secret of `topics`");
    }
}

#[test]
fn no_other_environment_and_no_stray_file_brings_a_password_along() {
    let folder = Folder::new();
    folder.pipeline("p", "subscribe t | set maker = mac_vendor(mac, \"oui.csv\") | to http ${$url}");
    folder.write(
        "s/oui.csv",
        std::fs::read(crate::support::project().join("examples/detection/tables/vendors.csv")).unwrap(),
    );
    folder.write("s/pipelines/p.weir.bak", "subscribe t | to http https://a.example --bearer hunter2");
    let settings =
        "variables: {url: https://a.example}\nenvironments: {live: {url: 'https://ann:hunter2@a.example'}}";
    folder.write("s/weir.yaml", settings);
    let chart = || folder.feed(&["deploy", "kubernetes", "s", "--out", "out"], "");
    chart().ends(2, "holds a secret of `p`");
    folder.write("s/weir.yaml", settings.replace("ann:hunter2@", ""));
    chart().ok();
    let copied = Vec::from_iter(folder.files().into_iter().filter(|name| name.starts_with("out/stack/")));
    assert_eq!(copied, ["out/stack/oui.csv", "out/stack/pipelines/p.weir", "out/stack/weir.yaml"]);
}

#[test]
fn a_lone_script_goes_into_the_bundle() {
    let folder = Folder::new();
    folder.write("s/modules/same.js", "exports.handler = (event) => event");
    folder.pipeline("p", "from sqs https://sqs.eu-west-1.amazonaws.com/1/q | module same | to log");
    folder.deploy_aws(&["--out", "out"]).ends(0, "");
    let bundle = std::fs::read(folder.path("out/function.zip")).unwrap();
    assert!(bundle.windows(15).any(|name| name == b"modules/same.js"));
}

#[test]
fn a_variable_that_names_a_bucket_is_no_parameter() {
    let folder = Folder::new();
    folder.pipeline(
        "p",
        r#"from sqs https://sqs.eu-west-1.amazonaws.com/1/q | to s3://${env("REGION")}/x.json"#,
    );
    folder.deploy_aws(&["--out", "out"]).ends(0, "");
    let template = folder.read("out/template.yaml");
    assert!(template.contains(":s3:::north/x*") && !template.contains("VariableREGION"), "{template}");
}
