//! Making a request for each event, with its method, URL, items and body filled from the event.

use std::sync::OnceLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use url::Url;
use weir_api::{
    Diagnostic, Env, Fault, FromWord, Jobs, Labels, Limits, Message, Refusal, Result, Sink, Word, json,
};
use weir_net::fault::Direction;
use weir_net::http::{self, FORM};
use weir_net::location::Location;
use weir_net::{Access, Request, Session};

use super::items::{Filled, METHODS, Words};
use super::target::JSON_LINES;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The labels of a message. Its items follow them.
const METHOD: usize = 0;
const URL: usize = 1;

/// A host that events may choose, perhaps with its port, or after `*.` any below it.
pub struct AllowedHost {
    name: String,
    port: Option<u16>,
}

impl FromWord for AllowedHost {
    const PLACEHOLDER: &'static str = "HOST";

    fn from_word(word: &str) -> Result<Self, String> {
        let url = Url::parse(&format!("any://{word}"))
            .ok()
            .filter(|url| url.path().is_empty() && url.username().is_empty());
        let name =
            url.as_ref().and_then(Url::host_str).filter(|name| !name.trim_start_matches("*.").contains('*'));
        match name {
            Some(name) => {
                Ok(Self { name: name.to_ascii_lowercase(), port: url.as_ref().and_then(Url::port) })
            }
            None => Err("a host, such as `api.example.org`, `localhost:8080` or `*.example.org`".into()),
        }
    }
}

impl AllowedHost {
    fn admits(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        self.name.strip_prefix('*').map_or(host == self.name, |domain| host.ends_with(domain))
            && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
    }
}

pub struct Caller {
    /// It has all of the request that no event supplies.
    session: Session,
    filled: Filled,
    /// The fixed parameters, for a URL that is filled in.
    query: Vec<(String, String)>,
    body: Option<Word>,
    schemes: &'static [&'static str],
    /// `None` if the host is fixed.
    hosts: Option<Vec<AllowedHost>>,
    jobs: Jobs,
    media_type: OnceLock<&'static str>,
}

impl Caller {
    pub fn new(
        mut words: Words,
        schemes: &'static [&'static str],
        access: Access,
        body: Option<Word>,
        hosts: Option<Vec<AllowedHost>>,
        jobs: Jobs,
    ) -> Result<Self> {
        let (filled, query) = (std::mem::take(&mut words.filled), words.query.clone());
        let start = filled.url.as_ref().and_then(|url| url.template.stretches().next());
        let chooses_host = start.is_some_and(|start| {
            !start.split_once("://").map_or(start, |(_, rest)| rest).contains(['/', '?'])
        });
        if chooses_host && hosts.is_none() {
            return Err(Diagnostic::error("an event could choose any host")
                .help("list the hosts that it may choose with `--allow-host HOST`"));
        }
        if chooses_host {
            words.location.0 = Location("host.invalid".into());
        }
        let is_chosen = filled.url.is_some() || filled.method.is_some();
        let session = words.session(
            schemes,
            access,
            if is_chosen { Direction::Calling } else { Direction::Writing },
        )?;
        Ok(Self {
            session,
            filled,
            query,
            body,
            schemes,
            hosts: hosts.filter(|_| chooses_host),
            jobs,
            media_type: OnceLock::new(),
        })
    }

    /// A value that begins the word is a URL. Any other stays inside its part of one.
    fn url<'a>(&'a self, word: &'a Word, event: &Env<'a>) -> Result<Url, String> {
        let (mut text, mut climbs) = (Vec::new(), false);
        word.fill_with("the URL", event, &mut text, |_, value, out| match out.is_empty() {
            true => out.extend(value.bytes()),
            false => {
                climbs |= matches!(value, "." | "..") && !out.contains(&b'?');
                out.extend(utf8_percent_encode(value, ESCAPED).flat_map(str::bytes));
            }
        })?;
        let (url, login) = Location(String::from_utf8_lossy(&text).into_owned())
            .parse(self.schemes)
            .map_err(|error| format!("the event's URL is of no use: {}", error.message()))?;
        match &self.hosts {
            _ if climbs => Err("a value in the URL would leave its place in the path".into()),
            Some(_) if login.is_some() => Err("the event's URL has a login".into()),
            Some(hosts) if !hosts.iter().any(|host| host.admits(&url)) => Err(format!(
                "the host {} is not among those of `--allow-host`, or of `allowHosts` in a conf.yml",
                &url[url::Position::BeforeHost..url::Position::AfterPort]
            )),
            _ => Ok(url),
        }
    }

    fn request(&self, message: &Message) -> Result<Request, Fault> {
        let mut request = self.session.request.clone();
        let unfit = |what: &str| Fault::Reject(format!("the event's value does not fit in {what}"));
        if let Some(method) = message.label(METHOD) {
            request.method = Method::from_bytes(method).map_err(|_| unfit("the method"))?;
        }
        if let Some(url) = message.text(URL) {
            request.url = Url::parse(url).map_err(|_| unfit("the URL"))?;
            self.query
                .iter()
                .for_each(|(name, value)| _ = request.url.query_pairs_mut().append_pair(name, value));
        }
        for (index, item) in self.filled.items.iter().enumerate() {
            let value = message.text(URL + 1 + index).unwrap_or_default();
            if item.is_header {
                let header = HeaderName::try_from(&item.name).ok().zip(HeaderValue::try_from(value).ok());
                let (name, value) = header.ok_or_else(|| unfit(&format!("the header {}", item.name)))?;
                request.headers.append(name, value);
            } else {
                request.url.query_pairs_mut().append_pair(&item.name, value);
            }
        }
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let is_json =
                || std::str::from_utf8(message.body).is_ok_and(|text| json::parse(text.trim()).is_ok());
            let media_type = match (&self.body, self.media_type.get()) {
                (None, Some(&JSON_LINES)) => "application/json",
                (None, Some(printed)) => printed,
                _ if is_json() => "application/json",
                _ => "text/plain; charset=utf-8",
            };
            request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
            request.body = message.body.to_vec();
        }
        Ok(request)
    }
}

impl Sink for Caller {
    fn limits(&self) -> Limits {
        self.jobs.limits()
    }

    fn open(&self, media_type: &'static str) -> Result<()> {
        self.media_type.get_or_init(|| media_type);
        self.session.client(false).map(drop)
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let method = self.filled.method.as_ref().map(|word| word.text("the method", event)).transpose()?;
        if method.is_some_and(|name| !METHODS.iter().any(|known| known.eq_ignore_ascii_case(name))) {
            return Err(format!("the event's method is not one of {}", METHODS.join(", ")));
        }
        let method = method.map(str::to_ascii_uppercase);
        labels.push(method.as_ref().map(String::as_bytes));
        let url = self.filled.url.as_ref().map(|word| self.url(word, event)).transpose()?;
        labels.push(url.as_ref().map(|url| url.as_str().as_bytes()));
        self.filled.items.iter().try_for_each(|item| labels.fill(&item.name, &item.value, event))?;
        let is_form = self
            .session
            .request
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(FORM.as_bytes()));
        match &self.body {
            _ if ["GET", "HEAD"]
                .contains(&method.as_deref().unwrap_or(self.session.request.method.as_str())) =>
            {
                Ok(())
            }
            Some(body) if is_form => labels.replace_body(|out| {
                body.fill_with("the body", event, out, |_, value, out| {
                    out.extend(utf8_percent_encode(value, ESCAPED).flat_map(str::bytes))
                })
            }),
            Some(body) => labels.replace_body(|out| body.fill_body(event, out)),
            None => Ok(()),
        }
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        Ok(self.jobs.send_each(messages, |message| {
            // The answer is read only so that the connection can be used again.
            _ = http::start_of_body(&mut self.session.send_as_own(self.request(message)?)?, 1 << 20);
            Ok(())
        }))
    }
}
