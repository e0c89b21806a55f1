//! The HTTP client that the libraries are given, so that their failures mean what weir's own do.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use url::Url;
use weir_api::{Diagnostic, Result};
use weir_net::{Tls, fault};

/// Where a cloud's machines ask who they are.
const METADATA_HOSTS: [&str; 3] = ["169.254.169.254", "[fd00:ec2::254]", "metadata.google.internal"];
/// Any other machine waits this long for an answer that never comes.
const METADATA_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Transport {
    client: reqwest::Client,
    /// `None` if the machine's identity is not to be used.
    metadata: Option<reqwest::Client>,
}

/// An answer that is no success.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

/// The machine has no identity in this cloud.
#[derive(Debug)]
pub struct NoIdentity;

impl Transport {
    /// The machine's identity is shown only to an endpoint in one of the provider's own `domains`.
    pub fn new(tls: &Tls, timeout: Duration, endpoint: Option<&Url>, domains: &[&str]) -> Result<Self> {
        let is_providers = endpoint.is_none_or(|url| {
            domains.iter().any(|domain| url.domain().is_some_and(|host| host.ends_with(domain)))
        });
        let direct =
            reqwest::Client::builder().tls_backend_preconfigured(Tls::default().client()?).no_proxy();
        let metadata = direct.connect_timeout(METADATA_PATIENCE).timeout(10 * METADATA_PATIENCE).build();
        let metadata = metadata.map_err(|error| Diagnostic::error(fault::describe(&error)))?;
        Ok(Self { client: weir_net::http::client(tls, timeout)?, metadata: is_providers.then_some(metadata) })
    }

    pub fn may_use_identity(&self) -> bool {
        self.metadata.is_some()
    }

    /// Gives any answer, whatever its status.
    pub async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        match &self.metadata {
            _ if !is_for_metadata(&request) => self.client.call(request).await,
            Some(client) => client.call(request).await.map_err(|_| failure(NoIdentity)),
            None => Err(failure(NoIdentity)),
        }
    }
}

fn is_for_metadata(request: &HttpRequest) -> bool {
    request.uri().host().is_some_and(|host| METADATA_HOSTS.contains(&host))
}

fn failure(cause: impl Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_for_metadata = is_for_metadata(&request);
        let mut options = request.uri().query().unwrap_or_default().split('&');
        let is_listing = options.any(|option| matches!(option, "list-type=2" | "comp=list"));
        let (head, body) = self.exchange(request).await?.into_parts();
        if head.status.is_success() && is_listing {
            let listing = crate::odd_names::disguise(&String::from_utf8_lossy(&body.bytes().await?));
            return Ok(HttpResponse::from_parts(head, listing.into()));
        }
        if head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        // Another cloud's service answers at the same address.
        if is_for_metadata && head.status.is_client_error() && head.status != StatusCode::TOO_MANY_REQUESTS {
            return Err(failure(NoIdentity));
        }
        let mut said = Vec::new();
        let mut chunks = body.bytes_stream();
        while said.len() < 8 << 10
            && let Some(Ok(chunk)) = futures_util::StreamExt::next(&mut chunks).await
        {
            said.extend_from_slice(&chunk);
        }
        Err(failure(Refused {
            status: head.status,
            headers: head.headers,
            body: String::from_utf8_lossy(&said).into_owned(),
        }))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The cause of this type, among all of an error's.
pub fn cause<'e, T: Error + 'static>(error: &'e (dyn Error + 'static)) -> Option<&'e T> {
    fault::causes(error).find_map(|cause| cause.downcast_ref())
}

impl Refused {
    /// The code and first line of the message. The rest of an answer may quote the request's credentials.
    pub fn summary(&self) -> String {
        let element = |name: &str| self.body.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
        match element("Code") {
            Some(code) => format!("{code}: {}", element("Message").unwrap_or_default()),
            None => self.body.clone(),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.status.fmt(out)
    }
}

impl fmt::Display for NoIdentity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("this machine's metadata service gives no credentials")
    }
}

impl Error for Refused {}
impl Error for NoIdentity {}
