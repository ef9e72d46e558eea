//! A certificate, its key, and the CAs by which it is trusted.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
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
            CertifiedKey::from_der(chain, key, &super::provider()).context("the key does not match the certificate")?;
        let expires = expiry(key.end_entity_cert()?)?;
        ensure!(expires > Timestamp::now(), "the certificate expired at {expires}");
        Ok(Self { key: Arc::new(key), authorities, expires })
    }

    /// Fails if the API server would reject the certificate when it calls this host. A server with such a certificate
    /// would look healthy, while every write passed unchecked.
    pub fn verify(&self, host: &str) -> anyhow::Result<()> {
        let (leaf, intermediates) = self.key.cert.split_first().context("there is no certificate")?;
        let parsed = ParsedCertificate::try_from(leaf)?;
        verify_server_name(&parsed, &ServerName::try_from(host)?)
            .with_context(|| format!("the certificate is not for {host}"))?;
        // The API server accepts a certificate that is its own CA, which rustls would not.
        if self.authorities.contains(leaf) {
            return Ok(());
        }
        // Unlike rustls, the API server also checks the dates of a CA.
        let mut authorities = self.authorities.clone();
        authorities.retain(|authority| expiry(authority).is_ok_and(|expires| expires > Timestamp::now()));
        ensure!(!authorities.is_empty(), "the CA has expired");
        let algorithms = super::provider().signature_verification_algorithms.all;
        let roots = root_store(&authorities)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, UnixTime::now(), algorithms)
            .context("the CA has not signed the certificate")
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
