//! Downloading, paging and polling.

use std::collections::HashSet;
use std::io::{self, Cursor, Read};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{
    CONTENT_RANGE, DATE, ETAG, HeaderMap, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE,
    LAST_MODIFIED, RANGE,
};
use reqwest::{Method, Response, StatusCode};
use weir_api::{Content, Diagnostic, Fault, Inlet, Options, Result, Source, SourceFacts, Stream};
use weir_net::fault::Direction;
use weir_net::{Opened, block_on, download, http};
use xxhash_rust::xxh3::xxh3_128;

use super::items::Words;
use super::links;
use weir_net::location::shown;
use weir_net::{Access, Request, Session};

/// Fetches a URL, with a request written as for HTTPie.
///
/// The URL's name or the first bytes imply the format, as a file's do, or else `Content-Type` does.
///
/// A status of 400 or above is an error, but 408, 429 and most from 500 up are tried again, whatever the
/// method. A download that breaks off goes on where it was, so no event is lost or repeated; if the content
/// has changed by then, that is an error.
///
/// Redirects are followed, and so is a `Link` header with `rel="next"`. Another host or port is sent no
/// credentials, no body and none of your own headers.
#[derive(Options)]
pub struct FromHttp {
    /// The method is GET, or POST with a body. An item is `Header:value`, `parameter==value` for the query,
    /// or `member=text` or `member:=json` for the body, which is JSON unless `Content-Type` asks for a form.
    #[option(positional)]
    request: Words,
    /// Fetches again this often, and never ends. An answer that the server says is unchanged gives no events.
    /// Once a poll has worked, a failed one is a warning.
    interval: Option<Duration>,
    /// The answer is a live stream: each event is passed on as it comes, and the request is made again when
    /// it ends. What is sent in between is lost. The format is JSON unless one is given.
    follow: bool,
    /// Stops after this many pages.
    max_pages: Option<NonZeroU64>,
    #[option(flatten)]
    access: Access,
}

impl FromHttp {
    pub fn build(self, schemes: &[&str]) -> Result<Box<dyn Source>> {
        if self.follow && self.interval.is_some() {
            return Err(Diagnostic::error("give `--follow` or `--interval`, not both"));
        }
        Ok(Box::new(Fetcher {
            session: Arc::new(self.request.session(schemes, self.access, Direction::Reading)?),
            interval: self.interval,
            follow: self.follow,
            max_pages: self.max_pages.map_or(u64::MAX, NonZeroU64::get),
        }))
    }
}

struct Fetcher {
    session: Arc<Session>,
    interval: Option<Duration>,
    follow: bool,
    max_pages: u64,
}

impl Source for Fetcher {
    fn facts(&self) -> SourceFacts {
        let endless = self.follow || self.interval.is_some();
        SourceFacts {
            endless,
            may_trickle: false,
            replayable: !endless && self.session.request.method == Method::GET,
        }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        if self.follow {
            let name = shown(&self.session.request.url);
            return Err(match inlet.serve(name, body(self.session.send(self.session.request.clone())?)) {
                Ok(()) => Fault::retry(format!("{name} ended its answer")),
                Err(Fault::Fatal(error)) => Fault::retry(error.message()),
                Err(other) => other,
            });
        }
        let (supervisor, mut begun) = (inlet.supervisor(), Instant::now());
        let mut known = self.poll(inlet, None)?;
        while let Some(interval) = self.interval {
            supervisor.sleep_until(begun + interval)?;
            begun = Instant::now();
            match self.poll(inlet, known.clone()) {
                Ok(version) => known = version,
                Err(Fault::Fatal(error)) if !supervisor.is_stopping() => supervisor
                    .warn(Diagnostic::warning(error.message()).help("weir tries again at the next poll")),
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }
}

impl Fetcher {
    /// Reads every page, unless the content is still `known`. Returns the version of an answer with one page.
    fn poll(&self, inlet: &dyn Inlet, known: Option<Version>) -> Result<Option<Version>, Fault> {
        let (supervisor, mut request) = (inlet.supervisor(), self.session.request.clone());
        let mut seen = HashSet::from([xxh3_128(request.url.as_str().as_bytes())]);
        for page in 1.. {
            let mut asked = request.clone();
            asked.headers.extend(known.clone().filter(|_| page == 1).map(|version| match version {
                Version::Tag(tag) => (IF_NONE_MATCH, tag),
                Version::Time(time) => (IF_MODIFIED_SINCE, time),
            }));
            let response = supervisor.persist(|| self.session.send(asked.clone()))?;
            if response.status() == StatusCode::NOT_MODIFIED {
                return Ok(known);
            }
            let version = Version::of(response.headers()).filter(|_| request.method == Method::GET);
            let next = links::next(response.headers()).filter(|_| page < self.max_pages);
            let next = next.map(|target| Session::follow(&response, target));
            self.read(inlet, &request, response, version.clone())?;
            match next.transpose()? {
                None => return Ok(version.filter(|_| page == 1)),
                // Some servers mark the end of a growing log with a page that links to itself.
                Some(url) if url == request.url => break,
                Some(url) if seen.insert(xxh3_128(url.as_str().as_bytes())) => request.url = url,
                Some(url) => {
                    let error =
                        Diagnostic::error(format!("the pages of {} go round in a circle", shown(&url)));
                    return Err(error.help(format!("add `--max-pages {page}`")).into());
                }
            }
        }
        Ok(None)
    }

    fn read(
        &self,
        inlet: &dyn Inlet,
        request: &Request,
        response: Response,
        version: Option<Version>,
    ) -> Result<(), Fault> {
        let (session, request, name) = (self.session.clone(), request.clone(), shown(&request.url));
        // A weak tag does not vouch for the bytes, and a range of the user's own shifts every offset.
        let version = version.filter(|version| {
            !version.value().as_bytes().starts_with(b"W/") && !request.headers.contains_key(RANGE)
        });
        let reopen = move |offset| {
            if request.method != Method::GET {
                let error = Diagnostic::error(format!(
                    "the answer broke off, and a {} is not made again to get the rest",
                    request.method
                ));
                return Err(error.help("run the pipeline again if the request is safe to repeat").into());
            }
            if let Some(version) = &version {
                let mut ranged = request.clone();
                ranged
                    .headers
                    .insert(RANGE, format!("bytes={offset}-").try_into().expect("digits fit in a header"));
                ranged.headers.insert(IF_RANGE, version.value().clone());
                match session.send(ranged)? {
                    response if response.status() == StatusCode::OK => {
                        return Ok(Opened::Whole(body(response)));
                    }
                    response if is_rest(&response, offset, version) => {
                        return Ok(Opened::Rest(body(response)));
                    }
                    _ => {}
                }
            }
            session.send(request.clone()).map(|response| Opened::Whole(body(response)))
        };
        inlet.expect(1, response.content_length().unwrap_or(0));
        let media_type =
            response.headers().get(reqwest::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = media_type.unwrap_or_default().to_owned();
        inlet.pour(
            Some(name),
            Content::Typed(download(name, body(response), reopen, inlet.supervisor()), media_type),
        )
    }
}

/// Whether the answer holds all from `offset` on. A server may ignore `If-Range`, or give only a part.
fn is_rest(response: &Response, offset: u64, version: &Version) -> bool {
    let numbers = || {
        let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
        range.split(['-', '/']).map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()
    };
    let stated =
        response.headers().get(if matches!(version, Version::Tag(_)) { ETAG } else { LAST_MODIFIED });
    response.status() == StatusCode::PARTIAL_CONTENT
        && stated.is_none_or(|stated| stated == version.value())
        && matches!(numbers().as_deref(), Some(&[first, last, length]) if first == offset && length.checked_sub(1) == Some(last))
}

/// What tells one content of a URL from another.
#[derive(Clone)]
enum Version {
    Tag(HeaderValue),
    Time(HeaderValue),
}

impl Version {
    fn of(headers: &HeaderMap) -> Option<Self> {
        headers.get(ETAG).cloned().map(Self::Tag).or_else(|| {
            // Within the same second it could change again and keep its time.
            let time = headers.get(LAST_MODIFIED)?;
            (http::date(time)? < http::date(headers.get(DATE)?)?).then(|| Self::Time(time.clone()))
        })
    }

    fn value(&self) -> &HeaderValue {
        let (Self::Tag(value) | Self::Time(value)) = self;
        value
    }
}

fn body(response: Response) -> Stream {
    Box::new(Body { response, chunk: Box::new(io::empty()) })
}

struct Body {
    response: Response,
    chunk: Stream,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.chunk.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            match block_on(self.response.chunk()) {
                Ok(Some(chunk)) => self.chunk = Box::new(Cursor::new(chunk)),
                Ok(None) => return Ok(0),
                Err(error) => return Err(io::Error::other(Fault::retry(weir_net::fault::describe(&error)))),
            }
        }
    }
}
