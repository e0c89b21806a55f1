//! A Helm chart. Its templates are the same for every stack, and what users wrote reaches them only as values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use weir_api::{Diagnostic, Use};
use weir_node::{Folder, Problem, Stack};

use crate::contents::Contents;
use crate::{Order, Written, yaml};

macro_rules! chart {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../chart/", $path)))),*] };
}

const TEMPLATES: [(&str, &str); 5] = chart![
    "templates/_helpers.tpl",
    "templates/configmap.yaml",
    "templates/scaling.yaml",
    "templates/service.yaml",
    "templates/statefulset.yaml"
];
const VALUES: &str = include_str!("../chart/values.yaml");
/// A ConfigMap holds 1 MiB, and so does the record of a release, which has the files twice.
const LARGEST: usize = 500 << 10;
const API_PORT: u16 = 5160;

pub fn write(folder: &Folder, stack: &Stack, order: &Order) -> Result<Written, Vec<Problem>> {
    let (Contents { units, files }, mut written) = (Contents::of(folder, stack, order)?, Written::default());
    if files.values().map(|(bytes, _)| bytes.len()).sum::<usize>() > LARGEST {
        let error = Diagnostic::error("the stack's files are above the limit of 500 KiB for a chart");
        return Err(vec![
            error.help("put large modules into the image, and name them by absolute path").into(),
        ]);
    }
    let (mut ports, mut asked) = (BTreeSet::new(), stack.asked());
    for unit in &units {
        let name = &unit.pipeline.name;
        asked.extend(unit.plan.asked().clone());
        match unit.plan.source_use().and_then(|used| listener(used, unit.plan.source().has_waiting_clients()))
        {
            Some((Some(API_PORT), "TCP")) => {
                return Err(vec![
                    Diagnostic::error(format!("`{name}` listens on {API_PORT}, the port of the API")).into(),
                ]);
            }
            Some((Some(port), protocol)) => _ = ports.insert((port, protocol)),
            Some((None, _)) => written.warnings.push(
                Diagnostic::warning(format!(
                    "`{name}` listens on loopback, so nothing outside its pod reaches it"
                ))
                .help("give it an address such as `0.0.0.0:8080`"),
            ),
            None => {}
        }
        for module in unit.processes(folder) {
            written.warnings.push(
                Diagnostic::warning(format!("the module `{module}` may run as a process")).help(
                    "weir's own image has no language or shell, so set `image` to one that has what it needs",
                ),
            );
        }
    }
    let key = |index: usize| format!("file-{index}");
    let listed = files.keys().enumerate().map(|(index, path)| json!({"key": key(index), "path": path}));
    let mounts: BTreeSet<_> = files.keys().filter_map(|path| path.split('/').next()).collect();
    let facts = json!({
        "environment": order.environment,
        "isShared": stack.shared_topics().is_some(),
        "ports": Vec::from_iter(ports.iter().map(|(port, protocol)| json!({"port": port, "protocol": protocol}))),
        "secrets": Vec::from_iter(&asked.secrets),
        "mounts": mounts,
        "files": Vec::from_iter(listed),
    });
    let version = env!("CARGO_PKG_VERSION");
    let chart = json!({
        "apiVersion": "v2",
        "name": order.name,
        "description": "A weir stack",
        "version": "1.0.0",
        "appVersion": version,
    });
    let variables: Map<_, _> = asked.variables.into_iter().map(|name| (name, Value::Null)).collect();
    let values = VALUES.to_owned() + &yaml::document(&json!({"env": variables}));
    let texts = [
        ("Chart.yaml", yaml::document(&chart)),
        ("stack.yaml", yaml::document(&facts)),
        ("values.yaml", values),
    ];
    let mut all: BTreeMap<PathBuf, Vec<u8>> = TEMPLATES.map(|(path, text)| (path.into(), text.into())).into();
    all.extend(texts.map(|(path, text)| (path.into(), text.into())));
    all.extend(files.into_iter().map(|(path, (bytes, _))| (PathBuf::from("stack").join(path), bytes)));
    Ok(Written { files: all.into_iter().collect(), ..written })
}

/// For a source that listens: its port, unless that is on loopback, and its protocol.
fn listener(used: &Use, has_clients: bool) -> Option<(Option<u16>, &'static str)> {
    let listens = match &*used.connector {
        "tcp" => used.has("listen") || used.has("keep-listening"),
        "zmq" => used.has("bind"),
        other => has_clients || other == "udp" || other == "riemann",
    };
    let address = used.word("address").or(used.word("endpoint")).unwrap_or_default();
    let (host, port) = address.rsplit("//").next()?.rsplit_once(':').unwrap_or_default();
    let is_loopback = ["", "localhost", "[::1]"].contains(&host) || host.starts_with("127.");
    let protocol = if used.connector == "udp" { "UDP" } else { "TCP" };
    listens.then(|| (port.parse().ok().filter(|_| !is_loopback), protocol))
}
