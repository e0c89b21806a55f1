//! Objects of any S3 bucket that are known by name, as from notifications.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;
use weir_api::{Fault, Inlet, Loader, Object, Stream, Supervisor};
use weir_net::Tls;
use weir_net::fault::Direction;

use crate::bucket::{Access, Bucket};
use crate::location::Location;
use crate::read::{self, CHANGED, IN_FLIGHT};
use crate::s3::S3;

/// How many buckets stay connected.
const MOST_BUCKETS: usize = 64;
/// What a refusal says if only this object is at fault: it is archived, or it is missing and S3 may not say so.
const OF_THE_OBJECT: [&str; 3] = ["InvalidObjectState", "s3:ListBucket", "InvalidBucketName"];

pub struct Named {
    pub bucket: String,
    pub key: String,
    pub size: u64,
}

pub struct NamedObjects {
    endpoint: Option<Url>,
    region: String,
    timeout: Duration,
    tls: Tls,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
}

impl NamedObjects {
    /// A bucket is first looked for in `region`.
    pub fn new(endpoint: Option<Url>, region: String, timeout: Duration, tls: Tls) -> Self {
        Self { endpoint, region, timeout, tls, buckets: Mutex::default() }
    }

    pub fn read(&self, named: &[Named], inlet: &dyn Inlet) -> Result<(), Fault> {
        inlet.fetch_named(&Listed { store: self, named })
    }

    fn bucket_of(&self, name: &str) -> Result<Arc<Bucket>, Fault> {
        let Location { root, bucket, .. } =
            Location::parse(name, &["s3"]).map_err(|error| Fault::Reject(error.message().to_owned()))?;
        let mut buckets = self.buckets.lock();
        if buckets.len() > MOST_BUCKETS {
            buckets.clear();
        }
        let connect = || {
            let provider = S3::at(&bucket, self.endpoint.clone(), &self.region);
            Bucket::new(&root, provider, Access::signed(self.timeout, self.tls.clone()), Direction::Reading)
        };
        Ok(buckets.entry(root.clone()).or_insert_with(connect).clone())
    }
}

struct Listed<'l> {
    store: &'l NamedObjects,
    named: &'l [Named],
}

impl Loader for Listed<'_> {
    fn list(&self, _: &Arc<dyn Supervisor>) -> Result<Vec<Object>, Fault> {
        let object = |Named { bucket, key, size }: &Named| {
            let name: Arc<str> = format!("s3://{bucket}/{key}").into();
            let (version, modified) = Default::default();
            Object {
                key: name.clone(),
                series: name.clone(),
                name,
                is_extra: false,
                size: *size,
                version,
                modified,
            }
        };
        Ok(self.named.iter().map(object).collect())
    }

    fn open(&self, object: &Object, offset: u64, run: &Arc<dyn Supervisor>) -> Result<Option<Stream>, Fault> {
        let bucket = self.store.bucket_of(&object.name)?;
        read::open(&bucket, object, offset, || Fault::Reject(CHANGED.into()), run).map_err(
            |fault| match fault {
                Fault::Fatal(error) if OF_THE_OBJECT.iter().any(|sign| error.message().contains(sign)) => {
                    Fault::Reject(error.message().to_owned())
                }
                fault => fault,
            },
        )
    }

    fn is_complete(&self, _: &Object) -> bool {
        true
    }

    fn in_flight(&self) -> usize {
        IN_FLIGHT
    }
}
