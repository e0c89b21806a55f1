//! AWS's own chain of credentials and weir's transport, for S3's client and for those of the SDK.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::identity::IdentityCache;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;
use url::Url;
use weir_api::Result;
use weir_net::Tls;

use crate::location::variable;
use crate::transport::Transport;

/// The endings of the names of AWS's own hosts.
pub const DOMAINS: &[&str] = &[".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
pub const CREDENTIALS_HINT: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// Credentials are renewed this long before they expire, but not more often than the second says.
const MARGIN: Duration = Duration::from_secs(300);
const LEAST_USE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Chain {
    chain: DefaultCredentialsChain,
    /// With the time at which to ask again.
    current: Mutex<(Arc<AwsCredential>, Option<SystemTime>)>,
}

/// The region that the environment or the profile names.
pub async fn region() -> Option<String> {
    match variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")) {
        None => ProfileFileRegionProvider::new().region().await.map(|region| region.to_string()),
        named => named,
    }
}

/// Whether it is spelled like `eu-west-1`. No such name can make a service's host that of someone's bucket.
pub fn is_region(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    name.rsplit_once('-').is_some_and(|(place, number)| {
        let is_number = matches!(number.len(), 1 | 2) && number.bytes().all(|byte| byte.is_ascii_digit());
        is_number && place.len() < 32 && place.contains('-') && place.split('-').all(is_word)
    })
}

/// The endpoint that the environment names for a service such as `S3`.
pub fn endpoint_of(service: &str) -> Option<String> {
    variable(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variable("AWS_ENDPOINT_URL"))
}

/// For clients that make one attempt. `region` is where credentials are asked for.
pub async fn sdk_config(
    tls: &Tls,
    timeout: Duration,
    endpoint: Option<&Url>,
    region: &str,
) -> Result<SdkConfig> {
    let transport = Transport::new(tls, timeout, endpoint, DOMAINS)?;
    let mut config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(SharedCredentialsProvider::new(chain(&transport, region).await))
        .identity_cache(IdentityCache::lazy().load_timeout(timeout.max(LEAST_USE)).build())
        .http_client(client(&transport))
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    config.set_endpoint_url(endpoint.map(|url| url.as_str().trim_end_matches('/').to_owned()));
    Ok(config.build())
}

fn client(transport: &Transport) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(transport.clone());
    http_client_fn(move |_, _| connector.clone())
}

async fn chain(transport: &Transport, region: &str) -> DefaultCredentialsChain {
    let config = ProviderConfig::without_region()
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_http_client(client(transport));
    let region = aws_config::Region::new(region.to_owned());
    DefaultCredentialsChain::builder().configure(config).region(region).build().await
}

impl Chain {
    /// `None` if there are no credentials anywhere.
    pub async fn find(transport: &Transport, region: &str) -> object_store::Result<Option<Self>> {
        let chain = chain(transport, region).await;
        match chain.provide_credentials().await {
            Err(CredentialsError::CredentialsNotLoaded(_)) if variable("AWS_PROFILE").is_none() => Ok(None),
            found => Ok(Some(Self { current: Mutex::new(convert(found)?), chain })),
        }
    }
}

fn convert(
    found: Result<Credentials, CredentialsError>,
) -> object_store::Result<(Arc<AwsCredential>, Option<SystemTime>)> {
    let found = found.map_err(|source| {
        let source = match crate::transport::cause::<object_store::client::HttpError>(&source) {
            Some(_) => source.into(),
            None => weir_net::fault::describe(&source).into(),
        };
        object_store::Error::Generic { store: "AWS credentials", source }
    })?;
    let credential = AwsCredential {
        key_id: found.access_key_id().to_owned(),
        secret_key: found.secret_access_key().to_owned(),
        token: found.session_token().map(str::to_owned),
    };
    Ok((
        Arc::new(credential),
        found.expiry().map(|expiry| (expiry - MARGIN).max(SystemTime::now() + LEAST_USE)),
    ))
}

#[async_trait]
impl CredentialProvider for Chain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current.1.is_some_and(|due| due <= SystemTime::now()) {
            *current = convert(self.chain.provide_credentials().await)?;
        }
        Ok(current.0.clone())
    }
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.clone();
        let exchange = async move {
            let request =
                request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec().into());
            let (head, body) = transport.exchange(request).await?.into_parts();
            Ok(HttpResponse::try_from(http::Response::from_parts(head, SdkBody::from(body.bytes().await?)))?)
        };
        HttpConnectorFuture::new(async { exchange.await.map_err(ConnectorError::io) })
    }
}
