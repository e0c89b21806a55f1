//! A service's HTTP API, for the sinks that post to it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use weir_api::{Fault, Result};

use crate::fault::{self, Direction};
use crate::location::{Location, shown};
use crate::{Access, Request, Session, http};

const LONGEST_ANSWER: usize = 64 << 20;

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

    /// For a service that says all with its status.
    pub fn tell(&self, request: Request) -> Result<(), Fault> {
        // A connection is used again only once its answer has been read.
        self.node().send(request).map(|mut response| _ = http::start_of_body(&mut response, 16 << 10))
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
