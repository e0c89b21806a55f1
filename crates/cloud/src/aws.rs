//! AWS's own chain of credentials, for a client that lacks profiles and single sign-on.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::BehaviorVersion;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use crate::location::variable;
use crate::transport::Transport;

/// Credentials are renewed this long before they expire, but not more often than the second says.
const MARGIN: Duration = Duration::from_secs(300);
const LEAST_USE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Chain {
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

impl Chain {
    /// `None` if there are no credentials anywhere.
    pub async fn find(transport: &Transport, region: &str) -> object_store::Result<Option<Self>> {
        let (connector, region) =
            (SharedHttpConnector::new(transport.clone()), aws_config::Region::new(region.to_owned()));
        let config = ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(http_client_fn(move |_, _| connector.clone()));
        let chain = DefaultCredentialsChain::builder().configure(config).region(region).build().await;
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
