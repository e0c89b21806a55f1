//! One bucket of any provider: connecting to it, and what its failures mean.

use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};
use parking_lot::Mutex;
use url::Url;
use weir_api::{Diagnostic, Fault, Options, Result, redact};
use weir_net::fault::{self, Direction};
use weir_net::{Tls, block_on};

use crate::transport::{Refused, Transport, cause};

pub trait Store: ObjectStore + PaginatedListStore + MultipartStore {}

impl<S: ObjectStore + PaginatedListStore + MultipartStore> Store for S {}

pub struct Connection {
    pub store: Arc<dyn Store>,
    /// No credentials were found, so requests are not signed.
    pub is_anonymous: bool,
}

/// What differs between the clouds.
pub trait Provider: Send + Sync + 'static {
    /// The endings of its own hosts' names.
    fn domains(&self) -> &[&str];

    /// Where else than usual requests go.
    fn endpoint(&self) -> Option<&Url>;

    /// Finds credentials, unless told to be anonymous.
    fn connect(&self, transport: &Transport, is_anonymous: bool) -> object_store::Result<Connection>;

    /// Removes the cause of a refusal if it can, and says whether it has.
    fn mend(&self, _refused: &Refused, _way: Direction, _transport: &Transport) -> bool {
        false
    }

    /// Whether its objects may be changed in place, rather than only replaced.
    fn has_growing_objects(&self) -> bool {
        false
    }

    /// How long failures in a row are tried again, if the user has set a limit.
    fn retry_limit(&self) -> Option<Duration> {
        None
    }

    /// Where credentials come from, for messages.
    fn credentials_hint(&self) -> &str;
}

#[derive(Options)]
pub struct Access {
    /// Sends no credentials, even if there are some. With none to be found, that happens anyway.
    anonymous: bool,
    /// How long to wait for the server each time.
    #[option(default = "60s")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
}

impl Access {
    pub fn signed(timeout: Duration, tls: Tls) -> Self {
        Self { anonymous: false, timeout, tls }
    }
}

/// The engine does the retrying.
pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

pub struct Bucket {
    /// Its scheme and name, with a slash after them.
    pub root: String,
    pub provider: Box<dyn Provider>,
    access: Access,
    way: Direction,
    link: Mutex<Option<Arc<(Connection, Transport)>>>,
    failing_since: Mutex<Option<Instant>>,
}

impl Bucket {
    pub fn new(root: &str, provider: impl Provider, access: Access, way: Direction) -> Arc<Self> {
        let (link, failing_since) = Default::default();
        Arc::new(Self {
            root: root.to_owned(),
            provider: Box::new(provider),
            access,
            way,
            link,
            failing_since,
        })
    }

    fn link(&self, name: &str) -> Result<Arc<(Connection, Transport)>, Fault> {
        let mut link = self.link.lock();
        if let Some(link) = &*link {
            return Ok(link.clone());
        }
        let Access { anonymous, timeout, tls } = &self.access;
        let transport = Transport::new(tls, *timeout, self.provider.endpoint(), self.provider.domains())?;
        let connection = self
            .provider
            .connect(&transport, *anonymous)
            .map_err(|error| self.fault(&format!("cannot get credentials for {name}"), &error, false))?;
        Ok(link.insert(Arc::new((connection, transport))).clone())
    }

    /// Makes one attempt at a request about the object `name`. Gives `None` if it is refused with one of
    /// the `expected` statuses.
    pub fn attempt<T>(
        &self,
        name: &str,
        expected: &[u16],
        request: impl AsyncFn(&Arc<dyn Store>) -> object_store::Result<T>,
    ) -> Result<Option<T>, Fault> {
        let mut may_mend = true;
        loop {
            let link = self.link(name)?;
            let error = match block_on(request(&link.0.store)) {
                Err(error) => error,
                Ok(answer) => {
                    self.failing_since.lock().take();
                    return Ok(Some(answer));
                }
            };
            let refused = cause::<Refused>(&error);
            let is_mended = std::mem::take(&mut may_mend)
                && refused.is_some_and(|refused| self.provider.mend(refused, self.way, &link.1));
            let status = refused.map_or(0, |refused| refused.status.as_u16());
            // Credentials are looked for again, since they may have been renewed.
            self.link.lock().take_if(|_| is_mended || matches!(status, 401 | 403));
            match is_mended {
                true => {}
                false if expected.contains(&status) => return Ok(None),
                false => return Err(self.fault(name, &error, link.0.is_anonymous)),
            }
        }
    }

    pub fn require<T>(
        &self,
        name: &str,
        request: impl AsyncFn(&Arc<dyn Store>) -> object_store::Result<T>,
    ) -> Result<T, Fault> {
        self.attempt(name, &[], request).map(|answer| answer.expect("no refusal is expected"))
    }

    pub fn fault(&self, name: &str, error: &object_store::Error, is_anonymous: bool) -> Fault {
        let fault = match cause::<Refused>(error) {
            Some(refused) => self.of_refusal(name, refused, is_anonymous),
            None if cause::<object_store::client::HttpError>(error).is_some() => {
                fault::of_transport(name, error)
            }
            None => {
                let said =
                    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
                Diagnostic::error(redact(&format!("{name}: {said}"))).into()
            }
        };
        let (Fault::Retry { cause, .. }, Some(limit)) = (&fault, self.provider.retry_limit()) else {
            return fault;
        };
        match self.failing_since.lock().get_or_insert_with(Instant::now).elapsed() > limit {
            true => Diagnostic::error(format!("gave up at the limit of {} s: {cause}", limit.as_secs_f64()))
                .into(),
            false => fault,
        }
    }

    fn of_refusal(&self, name: &str, refused: &Refused, is_anonymous: bool) -> Fault {
        let hint = self.provider.credentials_hint();
        let help = match refused.status.as_u16() {
            401 | 403 | 404 if is_anonymous => {
                format!("check the name; no credentials were sent, so if it is not public, {hint}")
            }
            404 => "check the name; the bucket or container must exist".to_owned(),
            _ => "check the credentials, and what they are allowed to do".to_owned(),
        };
        match (
            fault::of_status(name, refused.status, &refused.headers, &refused.summary(), Direction::Reading),
            self.way,
        ) {
            (Fault::Fatal(error), Direction::Reading) => error.help(help).into(),
            // A sink holds its data until its set-up is put right.
            (Fault::Fatal(error), Direction::Writing) => {
                Fault::retry(format!("{} ({help})", error.message()))
            }
            (fault, _) => fault,
        }
    }
}
