//! Object stores: S3, Google Cloud Storage and Azure Blob Storage, on the `object_store` crate.

mod aws;
mod azure;
mod bucket;
mod gcs;
mod location;
mod odd_names;
mod read;
mod s3;
mod selection;
mod transport;
mod write;

use weir_api::ConnectorDef;

pub fn connectors() -> Vec<ConnectorDef> {
    vec![s3::definition(), gcs::definition(), azure::definition()]
}
