//! What every connector that uses the network shares. Nothing here starts before it is used.

mod auth;
mod download;
pub mod fault;
pub mod http;
pub mod location;
mod runtime;
mod server;
mod service;
mod session;
mod tls;

pub use download::{Opened, download};
pub use runtime::{block_on, runtime};
pub use server::{Connection, Protocol, Reaching, Server};
pub use service::Service;
pub use session::{Access, Encoding, Request, Session};
pub use tls::Tls;
pub use weir_api::redact;
