//! What every connector that uses the network shares. Nothing here starts before it is used.

mod download;
pub mod fault;
pub mod http;
mod runtime;
mod tls;

pub use download::{Opened, download};
pub use runtime::{block_on, runtime};
pub use tls::Tls;
pub use weir_api::redact;
