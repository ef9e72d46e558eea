//! The serving certificate: issuing it, reading it, and changing it without failing a handshake.

mod identity;
mod issue;

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use prometheus_client::metrics::gauge::Gauge;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;

pub use identity::{Identity, certificates_in, root_store, to_pem};
pub use issue::{Lifetimes, Material};

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// The certificate that is served, and the newest one. A certificate under a new CA waits until the API server
/// is known to trust that CA.
#[derive(Debug)]
pub struct Certificates {
    serving: ArcSwapOption<Identity>,
    newest: ArcSwapOption<Identity>,
    expiry: Gauge,
}

impl Certificates {
    pub fn new(expiry: Gauge) -> Self {
        Self { serving: ArcSwapOption::empty(), newest: ArcSwapOption::empty(), expiry }
    }

    /// Makes this the newest certificate, and returns whether it was new. The certificate is served at once if it has
    /// the same CAs as the served certificate, or if no usable certificate is served. In both cases, the change cannot
    /// break a handshake.
    pub fn offer(&self, identity: Identity) -> bool {
        if self.newest().is_some_and(|newest| *newest == identity) {
            return false;
        }
        let identity = Arc::new(identity);
        self.newest.store(Some(identity.clone()));
        if !self.is_usable()
            || self.serving.load().as_ref().is_some_and(|serving| serving.authorities == identity.authorities)
        {
            self.serve(&identity);
        }
        true
    }

    pub fn newest(&self) -> Option<Arc<Identity>> {
        self.newest.load_full()
    }

    pub fn serving(&self) -> Option<Arc<Identity>> {
        self.serving.load_full()
    }

    pub fn is_serving(&self, identity: &Identity) -> bool {
        self.serving.load().as_deref() == Some(identity)
    }

    pub fn serve(&self, identity: &Arc<Identity>) {
        if !self.is_serving(identity) {
            self.serving.store(Some(identity.clone()));
            self.expiry.set(identity.expires.as_second());
            tracing::info!(expires = %identity.expires, "serving a new certificate");
        }
    }

    pub fn is_usable(&self) -> bool {
        self.serving.load().as_ref().is_some_and(|serving| serving.expires > jiff::Timestamp::now())
    }

    /// The TLS settings of the webhook's port. With `client_ca`, only clients with a certificate from that CA
    /// get through.
    pub fn server_config(self: &Arc<Self>, client_ca: Option<&[u8]>) -> anyhow::Result<ServerConfig> {
        let verifier = match client_ca {
            Some(pem) => {
                let roots = root_store(&certificates_in(pem).context("bad client CA")?)?;
                WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.serving.load().as_ref().map(|identity| identity.key.clone())
    }
}
