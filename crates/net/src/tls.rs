//! The options of TLS, for clients and listeners.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use weir_api::{Diagnostic, Options, Result};

type Chain = Vec<CertificateDer<'static>>;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| crypto::ring::default_provider().into());

/// Read at the first handshake, so that plain connections neither wait for them nor need them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> =
    LazyLock::new(|| store(rustls_native_certs::load_native_certs().certs));

#[derive(Clone, Default, Options)]
pub struct Tls {
    /// A PEM file of the certificates to trust, in place of the system's.
    pub cacert: Option<String>,
    /// A PEM file with the certificate that weir shows to its peer, and its chain.
    pub certfile: Option<String>,
    /// A PEM file with that certificate's private key, if it is not in the same file.
    pub keyfile: Option<String>,
    /// Accepts any server's certificate, so anyone on the way can read and change the data.
    pub insecure: bool,
}

impl Tls {
    pub fn is_set(&self) -> bool {
        self.cacert.is_some() || self.certfile.is_some() || self.keyfile.is_some() || self.insecure
    }

    /// The same trust, with no certificate to show.
    pub fn anonymous(&self) -> Self {
        Self { certfile: None, keyfile: None, ..self.clone() }
    }

    pub fn client(&self) -> Result<ClientConfig> {
        let own = self.cacert.as_deref().map(certificates).transpose()?;
        let verifier = Verifier { own: own.map(|own| (store(own.clone()), own)), insecure: self.insecure };
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match self.identity()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(unusable),
            None => Ok(builder.with_no_client_auth()),
        }
    }

    /// With `--cacert`, every client must show a certificate that it has signed.
    pub fn server(&self) -> Result<ServerConfig> {
        let (chain, key) = self.identity()?.ok_or_else(|| {
            Diagnostic::error("a TLS listener needs a certificate")
                .help("add `--certfile FILE --keyfile FILE`")
        })?;
        let verifier = match self.cacert.as_deref().map(certificates).transpose()? {
            Some(own) => WebPkiClientVerifier::builder_with_provider(store(own).into(), PROVIDER.clone())
                .build()
                .map_err(unusable)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(unusable)?;
        // A client that only writes would leave tickets unread, and its close would then reset the
        // connection and discard the last of its data.
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    fn identity(&self) -> Result<Option<(Chain, PrivateKeyDer<'static>)>> {
        let Some(certfile) = &self.certfile else {
            return match self.keyfile {
                Some(_) => Err(Diagnostic::error("`--keyfile` needs `--certfile`")),
                None => Ok(None),
            };
        };
        let keyfile = self.keyfile.as_ref().unwrap_or(certfile);
        let chain = certificates(certfile)?;
        let key = PrivateKeyDer::from_pem_file(keyfile).map_err(unreadable(keyfile, "private key"))?;
        Ok(Some((chain, key)))
    }
}

fn certificates(path: &str) -> Result<Chain> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .and_then(|chain: Chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(unreadable(path, "certificate"))
}

fn store(certificates: Chain) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    store
}

/// The parser's own errors may quote the file, which may be a key.
fn unreadable(path: &str, wanted: &str) -> impl Fn(pem::Error) -> Diagnostic {
    move |error| match error {
        pem::Error::Io(error) => Diagnostic::error(format!("cannot read {path}: {error}")),
        _ => Diagnostic::error(format!("there is no {wanted} in {path}"))
            .help("give a PEM file that has no passphrase"),
    }
}

fn unusable(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot set up TLS: {error}")).help(
        "check that `--certfile` and `--keyfile` belong together, and that `--cacert` holds certificates",
    )
}

#[derive(Debug)]
struct Verifier {
    own: Option<(RootCertStore, Chain)>,
    insecure: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.insecure {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            // OpenSSL marks a self-signed certificate as an authority, which no chain may end in.
            if !self.own.as_ref().is_some_and(|(_, listed)| listed.iter().any(|own| own == certificate)) {
                let roots = self.own.as_ref().map_or_else(|| &*SYSTEM_ROOTS, |(roots, _)| roots);
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms)?;
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signed,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signed,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
