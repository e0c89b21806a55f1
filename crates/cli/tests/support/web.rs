//! An HTTP server whose answers a test makes up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::services::{Server, certificates, listener, python};

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /a?b=c`.
    pub line: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Empty if there is none. The name is in lower case.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

/// A whole answer. Cutting it short makes a broken download.
pub fn answer(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, headers) =
        (body.as_ref(), headers.iter().flat_map(|header| [header, "\r\n"]).collect::<String>());
    let head = format!(
        "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

const LASTING: &str = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";

/// The one answer after which the connection stays open.
pub fn accepted() -> Vec<u8> {
    LASTING.into()
}

pub struct Web {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Web {
    /// `respond` gets each whole request, with its number from zero.
    pub fn new(respond: impl Fn(usize, &Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let ((listener, port), requests) = (listener(), Arc::<Mutex<Vec<Request>>>::default());
        let (seen, respond) = (requests.clone(), Arc::new(respond));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let (seen, respond) = (seen.clone(), respond.clone());
                std::thread::spawn(move || {
                    while let Ok(request) = read(&stream) {
                        let number = {
                            let mut seen = seen.lock();
                            seen.push(request.clone());
                            seen.len() - 1
                        };
                        let answer = respond(number, &request);
                        if stream.write_all(&answer).is_err() || !answer.starts_with(LASTING.as_bytes()) {
                            break;
                        }
                    }
                });
            }
        });
        Self { port, requests }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.requests().iter().map(Request::text).collect()
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?.replace(" HTTP/1.1", "");
    let headers = lines
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into())));
    let mut request = Request { line, headers: headers.collect(), body: Vec::new() };
    request.body.resize(request.header("content-length").parse().unwrap_or(0), 0);
    reader.read_exact(&mut request.body).map(|()| request)
}

/// Python's file server over TLS, with the files of [`certificates`] in its folder.
pub fn https_files(wants_certificate: bool) -> Option<Server> {
    let script = "import http.server as h, ssl, sys
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('server.pem', 'server.key')
tls.load_verify_locations('ca.pem')
tls.verify_mode = ssl.CERT_REQUIRED if sys.argv[2] == 'true' else ssl.CERT_NONE
server = h.ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1])), h.SimpleHTTPRequestHandler)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()";
    Some(Server::start(python(script)?, |command, port, folder| {
        certificates(folder);
        command.args([port.to_string(), wants_certificate.to_string()]);
    }))
}

/// A sink that keeps what it accepts, and answers 503 while it is down.
pub struct Collector {
    pub web: Web,
    is_down: Arc<AtomicBool>,
    accepted: Arc<Mutex<String>>,
}

impl Collector {
    pub fn new() -> Self {
        let (is_down, accepted) = (Arc::<AtomicBool>::default(), Arc::<Mutex<String>>::default());
        let (outage, accepting) = (is_down.clone(), accepted.clone());
        let web = Web::new(move |_, request| match outage.load(Relaxed) {
            true => answer(503, &[], ""),
            false => {
                accepting.lock().push_str(&request.text());
                answer(200, &[], "")
            }
        });
        Self { web, is_down, accepted }
    }

    /// The operator that writes to it.
    pub fn sink(&self) -> String {
        format!("to {} write json", self.web.url("/"))
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }

    pub fn accepted(&self) -> String {
        self.accepted.lock().clone()
    }
}
