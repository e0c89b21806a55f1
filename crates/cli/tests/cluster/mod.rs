//! Nodes that share a stack, against librdkafka's mock cluster.

mod check;
mod sharing;
mod topics;

use std::time::Duration;

use crate::kafka::Kafka;
use crate::support::binary::Folder;
use crate::support::node::Node;
use crate::support::running::Running;
use crate::support::services::free_port;

/// A rebalance of the mock cluster takes a session's length, and several may follow each other.
const LONG: Duration = Duration::from_secs(120);

struct Stack {
    folder: Folder,
    kafka: Kafka,
}

impl Stack {
    /// The mock cluster does not answer a request to make a topic, and waiting for that takes seconds.
    fn new(topics: &[&str]) -> Option<Self> {
        let (folder, kafka) = (Folder::new(), Kafka::new("raw", 4)?);
        for topic in ["weir-shares", "weir-state"].iter().chain(topics) {
            kafka.client.ask(&format!("create({topic:?}, 4)"));
        }
        let setting = "-X session.timeout.ms=2000 -X fetch.wait.max.ms=20 --takeover 6s";
        folder.write("s/weir.yaml", format!("topics: kafka :{} {setting}", kafka.port));
        Some(Self { folder, kafka })
    }

    /// Its pipelines find its name in `NODE`.
    fn start(&self, name: &str) -> Node {
        let (port, state) = (free_port(), format!("state-{name}"));
        let arguments = ["serve", "s", "--listen", &port.to_string(), "--state", &state, "--threads", "2"];
        let process =
            Running::spawn(self.folder.command(env!("CARGO_BIN_EXE_weir"), &arguments).env("NODE", name));
        process.says("listening on");
        Node { process, port, token: self.folder.read(&format!("{state}/token")).trim().to_owned() }
    }

    /// The whole lines that all nodes have written to `NODE.ENDING`.
    fn gathered(&self, ending: &str) -> String {
        let names = self.folder.files().into_iter().filter(|name| name.ends_with(ending));
        let texts = names.map(|name| self.folder.read(&name));
        texts.map(|text| text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned()).collect()
    }

    fn rejects(&self) -> String {
        self.gathered(".jsonl")
    }
}
