//! The chart, rendered by Helm and held against Kubernetes's schemas.

use std::fs;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::binary::{Exit, Folder, SECRET};
use crate::support::generate::seeds;

impl Folder {
    fn chart(&self, options: &[&str]) -> Exit {
        self.feed(&[&["deploy", "kubernetes", "s", "--out", "chart"], options].concat(), "")
    }

    fn render(&self, options: &[&str]) -> Option<Vec<Value>> {
        self.write(
            "all.yaml",
            self.tool("helm/bin/helm", &[&["template", "shop", "chart"], options].concat())?.ok(),
        );
        self.documents("all.yaml")
    }
}

fn of_kind<'d>(documents: &'d [Value], kind: &str) -> &'d Value {
    documents.iter().rfind(|document| document["kind"] == kind).unwrap()
}

/// Lays the stack out in `pod/` as the mounts do.
fn mount(folder: &Folder, documents: &[Value]) {
    let pod = &of_kind(documents, "StatefulSet")["spec"]["template"]["spec"];
    let mounts = pod["containers"][0]["volumeMounts"].as_array().unwrap();
    for item in pod["volumes"][1]["configMap"]["items"].as_array().unwrap() {
        let (key, path) = (item["key"].as_str().unwrap(), item["path"].as_str().unwrap());
        assert!(mounts.iter().any(|mount| mount["subPath"] == path.split('/').next().unwrap()), "{path}");
        let data = of_kind(documents, "ConfigMap")["binaryData"][key].as_str().unwrap();
        folder.write(&format!("pod/{path}"), base64::engine::general_purpose::STANDARD.decode(data).unwrap());
    }
}

#[test]
fn a_shared_stack_passes_the_validators_and_refers_to_its_secrets() {
    let folder = Folder::new();
    folder.write(
        "s/weir.yaml",
        "topics: kafka k:9092 --auth weir:${secret(\"REGION\")}\nenvironments: {prod: {}}",
    );
    folder.write("s/modules/own/module.yaml", "runtime: js");
    folder.write("s/modules/own/src/index.js", "exports.handler = require('./more.js')");
    folder.write("s/modules/own/src/more.js", "module.exports = (event) => event // {{ fail }}");
    folder
        .pipeline("hook", r#"from webhook 0.0.0.0:8080 --token ${secret("TOKEN")} | module own | publish t"#);
    folder.pipeline("syslog", "from udp 0.0.0.0:5514 read syslog | publish t");
    folder.pipeline("inner", r#"from tcp :7000 --listen | set site = env("SITE") | publish t"#);
    folder.chart(&["--env", "prod"]).ends(0, "`inner` listens on loopback");
    let Some(linted) = folder.tool("helm/bin/helm", &["lint", "--strict", "chart"]) else { return };
    linted.ends(0, "");
    let documents =
        folder.render(&["--set", "autoscaling.enabled=true", "--set", "env.SITE=$(HOME)"]).unwrap();
    let validated =
        folder.tool("deployment/bin/kubernetes-validate", &["--strict", "all.yaml"]).unwrap().ends(0, "");
    assert_eq!(validated.matches("passed").count(), 7, "{validated}");
    assert!(!folder.read("all.yaml").contains(&SECRET[..9]));

    let container = &of_kind(&documents, "StatefulSet")["spec"]["template"]["spec"]["containers"][0];
    let secret = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "shop", "key": name}}});
    let site = json!({"name": "SITE", "value": "$$(HOME)"});
    assert_eq!(container["env"].as_array().unwrap()[1..], [site, secret("REGION"), secret("TOKEN")]);
    assert_eq!(container["args"][4], "--env=prod");
    let ports = json!([{"name": "udp-5514", "port": 5514, "protocol": "UDP"}, {"name": "tcp-8080", "port": 8080, "protocol": "TCP"}]);
    assert_eq!(of_kind(&documents, "Service")["spec"]["ports"], ports);
    mount(&folder, &documents);
    assert_eq!(
        folder.feed(&["check", "pod", "--env", "prod"], "").ok(),
        "the stack is valid, and has 3 pipelines\n"
    );
}

#[test]
fn a_stack_with_its_topics_on_disk_has_one_pod_and_a_new_chart_drops_old_files() {
    let folder = Folder::new();
    folder.feed(&["new", "s"], "").ok();
    folder.chart(&["--with", "input"]).ok();
    assert!(folder.path("chart/stack/input/logins.json").exists());
    fs::remove_file(folder.path("s/pipelines/alerts.weir")).unwrap();
    folder.chart(&[]).ok();
    assert!(!folder.path("chart/stack/pipelines/alerts.weir").exists());
    let Some(documents) = folder.render(&[]) else { return };
    assert_eq!(of_kind(&documents, "StatefulSet")["spec"]["replicas"], 1);
    folder.tool("deployment/bin/kubernetes-validate", &["--strict", "all.yaml"]).unwrap().ends(0, "");
    let several = folder.tool("helm/bin/helm", &["template", "chart", "--set", "replicas=2"]).unwrap();
    several.ends(1, "several pods would each do all the work");

    folder.chart(&["--with", "../chart"]).ends(2, "is not inside the stack");
    folder.chart(&["--name", "A b"]).ends(2, "cannot name a deployment");
    folder.write("s/weir.yaml", "topics: kafka k:9092 --auth weir:hunter2");
    folder.chart(&[]).ends(2, "holds a secret of `topics`");
}

#[test]
fn any_name_stays_text() {
    let pieces = [
        "no",
        "on",
        "1e3",
        "012",
        "1:20",
        ": ",
        " #",
        "{{ fail }}",
        "\"",
        "'",
        "- ",
        "é",
        "\u{85}",
        "*a",
        "2026-01-31",
        "~",
        "a",
    ];
    for mut random in seeds(1) {
        let folder = Folder::new();
        let mut name = || (0..random.usize(1..3)).filter_map(|_| random.choice(pieces)).collect::<String>();
        let names = std::collections::BTreeSet::from_iter((0..60).map(|_| name()));
        let values = names.iter().map(|name| format!("env({})", json!(name))).collect::<Vec<_>>().join(", ");
        folder.pipeline("p", &format!("subscribe t | set all = [{values}] | to log"));
        names.iter().for_each(|name| folder.write(&format!("s/data/{name}"), name));
        folder.chart(&["--with", "data"]).ok();
        let Some(documents) = folder.render(&[]) else { return };
        let values = &folder.documents("chart/values.yaml").unwrap()[0];
        assert!(values["env"].as_object().unwrap().keys().eq(&names));
        mount(&folder, &documents);
        names.iter().for_each(|name| assert_eq!(&folder.read(&format!("pod/data/{name}")), name));
    }
}
