//! A certificate, its key, and the CAs by which it is trusted.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

#[derive(Debug)]
pub struct Identity {
    pub key: Arc<CertifiedKey>,
    pub authorities: Vec<CertificateDer<'static>>,
    pub expires: Timestamp,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert && self.authorities == other.authorities
    }
}

impl Identity {
    /// Reads a certificate chain and its key. With no `ca`, the last certificate of the chain is the one to
    /// trust.
    pub fn from_pem(chain: &[u8], key: &[u8], ca: Option<&[u8]>) -> anyhow::Result<Self> {
        let chain = certificates_in(chain).context("bad certificate")?;
        let authorities = match ca {
            Some(pem) => certificates_in(pem).context("bad CA")?,
            None => chain.last().cloned().into_iter().collect(),
        };
        // The parser's own error may quote a line of the key.
        let key =
            PrivateKeyDer::from_pem_slice(key).map_err(|_| anyhow!("the key is not an unencrypted PEM private key"))?;
        let key =
            CertifiedKey::from_der(chain, key, &super::provider()).context("the key does not fit the certificate")?;
        let expires = expiry(key.end_entity_cert()?)?;
        ensure!(expires > Timestamp::now(), "the certificate expired at {expires}");
        Ok(Self { key: Arc::new(key), authorities, expires })
    }
}

/// The certificates in a PEM file. It is an error if there is none.
pub fn certificates_in(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| anyhow!("it is not valid PEM"))?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates)
}

pub fn to_pem<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> String {
    pem::encode_many(
        &certificates.into_iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect::<Vec<_>>(),
    )
}

pub fn root_store(authorities: &[CertificateDer<'static>]) -> anyhow::Result<Arc<RootCertStore>> {
    let mut store = RootCertStore::empty();
    for authority in authorities {
        store.add(authority.clone())?;
    }
    Ok(Arc::new(store))
}

pub(super) fn expiry(certificate: &CertificateDer<'_>) -> anyhow::Result<Timestamp> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).context("the certificate is not X.509")?;
    // "Never" is the last second of the year 9999, a little beyond what a Timestamp holds.
    Ok(Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}
