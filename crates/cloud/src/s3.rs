//! Amazon S3, and stores that speak its protocol.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential, AwsCredentialProvider,
};
use object_store::client::HttpService;
use parking_lot::Mutex;
use url::Url;
use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result};
use weir_net::block_on;
use weir_net::fault::Direction;

use crate::aws::{self, Chain};
use crate::bucket::{Connection, Provider, no_retries};
use crate::location::{Location, variable};
use crate::read::Reading;
use crate::transport::{Refused, Transport};
use crate::write::Writing;

const SCHEMES: &[&str] = &["s3"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "s3",
        schemes: SCHEMES,
        source: Some(Part::new(|ReadS3 { reading }| {
            let location = Location::parse(&reading.location.0, SCHEMES)?;
            let provider = S3::new(&location)?;
            reading.build(location, provider)
        })),
        target: Some(Part::new(|WriteS3 { mut writing }| {
            let location = Location::of_target(&mut writing.location, SCHEMES)?;
            writing.build(&location, S3::new(&location)?)
        })),
        remote_examples: &[
            "from s3://trails/AWSLogs/**/*.json.gz --follow | import",
            "from conn.log | to s3://lake/zeek/${id.resp_p}.parquet?endpoint_override=127.0.0.1:9000&scheme=http",
        ],
        ..ConnectorDef::default()
    }
}

/// Reads objects from S3, at `s3://BUCKET/KEY`.
///
/// Credentials come from AWS's usual chain: the environment, profiles and single sign-on, a web identity, the
/// container, and the instance. The bucket's region is found by itself.
///
/// Options may follow a `?`: `region`, `endpoint_override` (or `AWS_ENDPOINT_URL`), `scheme`, `access_key` with
/// `secret_key`, and `allow_bucket_creation`. `allow_bucket_deletion` is accepted, but weir deletes no bucket.
#[derive(Options)]
struct ReadS3 {
    #[option(flatten)]
    reading: Reading,
}

/// Writes objects to S3. Locations and credentials are as for reading.
#[derive(Options)]
struct WriteS3 {
    #[option(flatten)]
    writing: Writing,
}

pub struct S3 {
    bucket: String,
    endpoint: Option<Url>,
    keys: Option<(String, String)>,
    may_create: bool,
    /// It changes if the server names another.
    region: Mutex<Option<String>>,
}

impl S3 {
    fn new(Location { bucket, query, .. }: &Location) -> Result<Self> {
        query.check(&[
            "region",
            "access_key",
            "secret_key",
            "allow_bucket_creation",
            "allow_bucket_deletion",
        ])?;
        query.flag("allow_bucket_deletion")?;
        if query.get("access_key").is_some() != query.get("secret_key").is_some() {
            return Err(Diagnostic::error("`access_key` and `secret_key` go together"));
        }
        Ok(Self {
            bucket: bucket.clone(),
            endpoint: query.endpoint(aws::endpoint_of("S3").or_else(|| variable("AWS_ENDPOINT")))?,
            keys: query.get("access_key").zip(query.get("secret_key")),
            may_create: query.flag("allow_bucket_creation")?,
            region: Mutex::new(query.get("region")),
        })
    }

    pub fn at(bucket: &str, endpoint: Option<Url>, region: &str) -> Self {
        let region = Mutex::new(Some(region.to_owned()));
        Self { bucket: bucket.to_owned(), endpoint, keys: None, may_create: false, region }
    }

    fn region(&self) -> String {
        self.region
            .lock()
            .get_or_insert_with(|| block_on(aws::region()).unwrap_or_else(|| "us-east-1".into()))
            .clone()
    }

    fn credentials(&self, transport: &Transport) -> object_store::Result<Option<AwsCredentialProvider>> {
        Ok(match self.keys.clone() {
            Some((key_id, secret_key)) => Some(Arc::new(StaticCredentialProvider::new(AwsCredential {
                key_id,
                secret_key,
                token: None,
            }))),
            None => block_on(Chain::find(transport, &self.region()))?.map(|chain| Arc::new(chain) as _),
        })
    }

    fn create(&self, transport: &Transport) -> Option<()> {
        let (region, credentials) = (self.region(), self.credentials(transport).ok()??);
        let host = self
            .endpoint
            .as_ref()
            .map_or_else(|| format!("https://s3.{region}.amazonaws.com/"), Url::to_string);
        let place = format!(
            "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
        );
        let body = if region == "us-east-1" { String::new() } else { place };
        let request = http::Request::put(format!("{}/{}", host.trim_end_matches('/'), self.bucket));
        let mut request = request.header("content-length", body.len()).body(body.into()).ok()?;
        block_on(async {
            AwsAuthorizer::new(&*credentials.get_credential().await.ok()?, "s3", &region)
                .try_authorize(&mut request, None)
                .ok()?;
            transport.call(request).await.ok().map(drop)
        })
    }
}

impl Provider for S3 {
    fn domains(&self) -> &[&str] {
        aws::DOMAINS
    }

    fn endpoint(&self) -> Option<&Url> {
        self.endpoint.as_ref()
    }

    fn connect(&self, transport: &Transport, is_anonymous: bool) -> object_store::Result<Connection> {
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(&self.bucket)
            .with_region(self.region())
            .with_http_connector(transport.clone())
            .with_retry(no_retries());
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.as_str());
        }
        let credentials = if is_anonymous { None } else { self.credentials(transport)? };
        let is_anonymous = credentials.is_none();
        let builder = credentials
            .into_iter()
            .fold(builder.with_skip_signature(is_anonymous), AmazonS3Builder::with_credentials);
        Ok(Connection { store: Arc::new(builder.build()?), is_anonymous })
    }

    fn mend(&self, refused: &Refused, way: Direction, transport: &Transport) -> bool {
        let is_region = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let named = refused
            .headers
            .get("x-amz-bucket-region")
            .and_then(|region| region.to_str().ok())
            .filter(is_region);
        if let Some(region) = named.filter(|region| *region != self.region()) {
            *self.region.lock() = Some(region.to_owned());
            return true;
        }
        let is_missing = way == Direction::Writing && refused.summary().starts_with("NoSuchBucket");
        is_missing && self.may_create && self.create(transport).is_some()
    }

    fn credentials_hint(&self) -> &str {
        aws::CREDENTIALS_HINT
    }
}
