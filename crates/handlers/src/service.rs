//! What sinks that post to a service's HTTP API share.

use std::io::Write;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use weir_api::{Diagnostic, Fault, Result, Time};
use weir_net::fault::{self, Direction};
use weir_net::location::{Location, shown};
use weir_net::{Access, Request, Session, http};

const LONGEST_ANSWER: usize = 64 << 20;
pub const JSON_LINES: &str = "application/x-ndjson";

/// The nodes of one service. The next is tried when one fails.
pub struct Service {
    nodes: Vec<Session>,
    current: AtomicUsize,
}

impl Service {
    pub fn new(locations: &[Location], access: &Access, headers: &HeaderMap) -> Result<Self> {
        let node = |location: &Location| {
            let (url, login) = location.parse(&["http", "https"])?;
            let mut request =
                Request { method: Method::POST, url, headers: headers.clone(), body: Vec::new() };
            request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            Session::new(request, login, access.clone(), Direction::Writing)
        };
        Ok(Self { nodes: locations.iter().map(node).collect::<Result<_>>()?, current: 0.into() })
    }

    /// Reads the certificates.
    pub fn open(&self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.client(false).map(drop))
    }

    fn node(&self) -> &Session {
        &self.nodes[self.current.load(Relaxed) % self.nodes.len()]
    }

    pub fn name(&self) -> &str {
        shown(&self.node().request.url)
    }

    /// A request for `path` below the node's URL, unless that already ends in it.
    pub fn request(&self, path: &str, body: Vec<u8>) -> Request {
        let mut request = Request { body, ..self.node().request.clone() };
        let base = request.url.path().trim_end_matches('/');
        request.url.set_path(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
        request
    }

    /// An answer that is not the service's own, as from a proxy's login page, has accepted nothing.
    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, Fault> {
        let name = self.name();
        let answer = self.node().send(request).and_then(|mut response| {
            let body = http::start_of_body(&mut response, LONGEST_ANSWER)
                .map_err(|error| fault::of_transport(name, &error))?;
            serde_json::from_slice(&body).map_err(|_| {
                let said = fault::excerpt(&String::from_utf8_lossy(&body));
                Fault::retry(format!("{name} does not answer as the service would (check the URL): {said}"))
            })
        });
        if matches!(answer, Err(Fault::Retry { .. })) {
            self.current.fetch_add(1, Relaxed);
        }
        answer
    }
}

pub fn only_json(media_type: &str) -> Result<()> {
    match media_type {
        JSON_LINES => Ok(()),
        _ => Err(Diagnostic::error("this sink takes only JSON").help("leave out `write`")),
    }
}

/// JSON on one line. It can have a line break only as white space.
pub fn push_line(json: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(json);
    memchr::memchr_iter(b'\n', json).for_each(|at| out[start + at] = b' ');
    out.push(b'\n');
}

/// Gives each event a name that no other has, which it keeps when it is sent again.
pub struct Serials {
    run: String,
    count: AtomicU64,
}

impl Default for Serials {
    fn default() -> Self {
        let run = format!("{:011x}{:012x}", Time::now().as_millisecond(), fastrand::u64(..1 << 48));
        Self { run, count: 0.into() }
    }
}

impl Serials {
    pub fn write_next(&self, out: &mut Vec<u8>) {
        _ = write!(out, "{}{:010x}", self.run, self.count.fetch_add(1, Relaxed));
    }
}
