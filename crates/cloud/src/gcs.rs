//! Google Cloud Storage.

use std::sync::Arc;
use std::time::Duration;

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use url::Url;
use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result};
use weir_net::block_on;

use crate::bucket::{Connection, Provider, no_retries};
use crate::location::{Location, variable};
use crate::read::Reading;
use crate::transport::{NoIdentity, Transport, cause};
use crate::write::Writing;

const SCHEMES: &[&str] = &["gs", "gcs"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "gcs",
        schemes: SCHEMES,
        source: Some(Part::new(|ReadGcs { reading }| {
            let location = Location::parse(&reading.location.0, SCHEMES)?;
            let provider = Gcs::new(&location)?;
            reading.build(location, provider)
        })),
        target: Some(Part::new(|WriteGcs { mut writing }| {
            let location = Location::of_target(&mut writing.location, SCHEMES)?;
            writing.build(&location, Gcs::new(&location)?)
        })),
        remote_examples: &["from gs://logs/2026/*.json | to gs://lake/2026.parquet"],
        ..ConnectorDef::default()
    }
}

/// Reads objects from Google Cloud Storage, at `gs://BUCKET/KEY`.
///
/// Credentials are the application default ones: the key file in `GOOGLE_APPLICATION_CREDENTIALS`, the login of
/// `gcloud`, or the machine's service account. Files for workload identity federation are not read.
///
/// Options may follow a `?`: `endpoint_override` (or `STORAGE_EMULATOR_HOST`), `scheme`, and
/// `retry_limit_seconds`, after which a failing request is given up.
#[derive(Options)]
struct ReadGcs {
    #[option(flatten)]
    reading: Reading,
}

/// Writes objects to Google Cloud Storage. Locations and credentials are as for reading.
#[derive(Options)]
struct WriteGcs {
    #[option(flatten)]
    writing: Writing,
}

struct Gcs {
    bucket: String,
    endpoint: Option<Url>,
    retry_limit: Option<Duration>,
}

impl Gcs {
    fn new(Location { bucket, query, .. }: &Location) -> Result<Self> {
        query.check(&["retry_limit_seconds"])?;
        let seconds = |text: String| {
            let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            limit.ok_or_else(|| Diagnostic::error("`retry_limit_seconds` must be a number"))
        };
        let endpoint = query.endpoint(variable("STORAGE_EMULATOR_HOST"))?;
        Ok(Self {
            bucket: bucket.clone(),
            endpoint,
            retry_limit: query.get("retry_limit_seconds").map(seconds).transpose()?,
        })
    }
}

impl Provider for Gcs {
    fn domains(&self) -> &[&str] {
        &[".googleapis.com"]
    }

    fn endpoint(&self) -> Option<&Url> {
        self.endpoint.as_ref()
    }

    fn connect(&self, transport: &Transport, is_anonymous: bool) -> object_store::Result<Connection> {
        let mut builder = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(&self.bucket)
            .with_http_connector(transport.clone())
            .with_retry(no_retries());
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_config(GoogleConfigKey::BaseUrl, endpoint.as_str().trim_end_matches('/'));
        }
        if !is_anonymous {
            let store = builder.clone().build()?;
            match block_on(store.credentials().get_credential()) {
                Err(error) if cause::<NoIdentity>(&error).is_some() => {}
                found => return found.map(|_| Connection { store: Arc::new(store), is_anonymous: false }),
            }
        }
        Ok(Connection { store: Arc::new(builder.with_skip_signature(true).build()?), is_anonymous: true })
    }

    fn retry_limit(&self) -> Option<Duration> {
        self.retry_limit
    }

    fn credentials_hint(&self) -> &str {
        "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`"
    }
}
