//! A server that speaks a protocol of its own over TCP or TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Host, Url};
use weir_api::{Diagnostic, Fault, Options, Result};

use crate::location::{Location, Login};
use crate::{Tls, block_on, fault};

pub trait Connection: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Connection for T {}

/// The scheme and the usual port, without TLS and with it.
pub struct Protocol {
    pub schemes: [&'static str; 2],
    pub ports: [u16; 2],
}

#[derive(Clone, Options)]
pub struct Reaching {
    /// How long connecting may take, and how long the server may be silent, before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    /// Uses TLS, as each of the next options does too.
    tls: bool,
    #[option(flatten)]
    files: Tls,
}

#[derive(Clone)]
pub struct Server {
    /// Without its login.
    pub url: Url,
    pub host: String,
    pub port: u16,
    pub login: Option<Login>,
    pub tls: Option<Tls>,
    pub timeout: Duration,
    /// What messages call it.
    pub name: String,
}

impl Server {
    pub fn new(location: &Location, protocol: &Protocol, reaching: Reaching) -> Result<Self> {
        let (url, login) = location.parse(&protocol.schemes)?;
        let is_secure = reaching.tls || reaching.files.is_set() || url.scheme() == protocol.schemes[1];
        let port = url.port().unwrap_or(protocol.ports[usize::from(is_secure)]);
        let shown = url.host_str().unwrap_or_default();
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => shown.to_owned(),
        };
        let (name, tls) = (format!("{shown}:{port}"), is_secure.then_some(reaching.files));
        Ok(Self { url, host, port, login, tls, timeout: reaching.timeout, name })
    }

    pub fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        let config = self.tls.as_ref().map(Tls::client).transpose()?;
        let name = ServerName::try_from(self.host.clone())
            .map_err(|_| Diagnostic::error(format!("`{}` is not the name of a host", self.host)))?;
        self.exchange(async {
            let stream = TcpStream::connect((&*self.host, self.port)).await?;
            stream.set_nodelay(true)?;
            io::Result::<Box<dyn Connection>>::Ok(match config {
                Some(config) => Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?),
                None => Box::new(stream),
            })
        })
    }

    /// Runs one exchange with the server, within the timeout.
    pub fn exchange<T, E: std::error::Error + 'static>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        self.within(work)?.map_err(|error| self.fault(&error))
    }

    /// Like [`exchange`](Self::exchange), for a caller that tells the errors apart.
    pub fn within<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        block_on(async { tokio::time::timeout(self.timeout, work).await })
            .map_err(|_| self.fault(&io::Error::from(io::ErrorKind::TimedOut)))
    }

    pub fn fault(&self, error: &(dyn std::error::Error + 'static)) -> Fault {
        fault::of_transport(&self.name, error)
    }
}
