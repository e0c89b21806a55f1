//! Object stores: S3, Google Cloud Storage and Azure Blob Storage, on the `object_store` crate.

pub mod aws;
mod azure;
mod bucket;
mod gcs;
mod location;
mod named;
mod odd_names;
mod read;
mod s3;
mod selection;
mod transport;
mod write;

use weir_api::ConnectorDef;

pub use location::variable;
pub use named::{Named, NamedObjects};

pub fn connectors() -> Vec<ConnectorDef> {
    vec![s3::definition(), gcs::definition(), azure::definition()]
}
