//! A running node, and calls of its API.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use tokio_tungstenite::tungstenite::{WebSocket, client};

use super::binary::Folder;
use super::running::Running;
use super::services::free_port;
use super::wait_until;

pub struct Node {
    pub process: Running,
    pub port: u16,
    pub token: String,
}

impl Folder {
    /// Serves the stack in `s/`, and returns once its API answers.
    #[track_caller]
    pub fn serve(&self, options: &[&str]) -> Node {
        let port = free_port();
        let mut command =
            self.command(env!("CARGO_BIN_EXE_weir"), &["serve", "s", "--listen", &port.to_string()]);
        let process = Running::spawn(command.args(options).env_remove("WEIR_STATE"));
        process.says("listening on");
        Node { process, port, token: self.read("s/.weir/token").trim().to_owned() }
    }

    pub fn pipeline(&self, name: &str, text: &str) {
        self.write(&format!("s/pipelines/{name}.weir"), text);
    }

    #[track_caller]
    pub fn comes_to_hold(&self, name: &str, text: &str) {
        wait_until(|| self.read(name).contains(text));
    }
}

impl Node {
    /// `line` is such as `GET /`. Returns the status and the body.
    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> (u16, String) {
        self.send_bytes(line, headers, body.as_bytes())
    }

    fn send_bytes(&self, line: &str, headers: &[&str], body: &[u8]) -> (u16, String) {
        let mut head = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
        let defaults = [format!("Host: 127.0.0.1:{}", self.port), format!("Content-Length: {}", body.len())];
        let is_given = |default: &&str| headers.iter().any(|header| header.starts_with(&default[..5]));
        let defaults = defaults.iter().map(String::as_str).filter(|default| !is_given(default));
        head.extend(defaults.chain(headers.iter().copied()).flat_map(|header| [header, "\r\n"]));
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        stream.write_all(&[head.as_bytes(), b"\r\n", body].concat()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// `path` follows `/api/v1/`.
    pub fn call(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        self.call_with_bytes(method, path, body.as_bytes())
    }

    pub fn call_with_bytes(&self, method: &str, path: &str, body: &[u8]) -> (u16, Value) {
        let token = format!("Authorization: Bearer {}", self.token);
        let (status, body) = self.send_bytes(&format!("{method} /api/v1/{path}"), &[&token], body);
        (status, serde_json::from_str(&body).unwrap_or_default())
    }

    /// `path` follows `/api/v1/`, and has a query.
    pub fn tap(&self, path: &str) -> WebSocket<TcpStream> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        client(format!("ws://127.0.0.1:{}/api/v1/{path}&token={}", self.port, self.token), stream).unwrap().0
    }

    pub fn pipeline(&self, name: &str) -> Value {
        self.call("GET", &format!("pipelines/{name}"), "").1
    }

    #[track_caller]
    pub fn reaches(&self, name: &str, state: &str) {
        wait_until(|| self.pipeline(name)["state"] == state);
    }

    /// `sample` is a metric's name with its labels.
    pub fn metric(&self, sample: &str) -> Option<f64> {
        self.send("GET /metrics", &[], "")
            .1
            .lines()
            .find_map(|line| line.strip_prefix(sample)?.trim().parse().ok())
    }

    /// Whether the pipeline has delivered all that its topics hold.
    pub fn has_drained(&self, name: &str) -> bool {
        self.metric(&format!("weir_pipeline_unread_bytes{{pipeline=\"{name}\"}}")) == Some(0.0)
    }

    #[track_caller]
    pub fn becomes_ready(&self) {
        wait_until(|| self.send("GET /readyz", &[], "").0 == 200);
    }
}

/// Connects to a pipeline's listener, and sends it a text.
pub fn tell(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}
