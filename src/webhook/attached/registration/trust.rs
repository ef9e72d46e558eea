//! Changes the CA without a failed handshake: publish the old and the new one, wait, and only then
//! serve the new certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use rustls::pki_types::CertificateDer;

use super::SETTLING;
use super::configuration::Configuration;
use crate::webhook::tls::{Certificates, Identity, certificates_in, to_pem};

/// A CA stays published this long after we have stopped using it. Other replicas may still be
/// waiting for the kubelet to update their files.
const RETIREMENT: Duration = Duration::from_mins(10);

/// The CAs that the API server is told to trust.
#[derive(Default)]
pub struct Trust {
    /// The CAs in the bundle, each with when it was last needed.
    published: Vec<(CertificateDer<'static>, Instant)>,
    /// A certificate that is not served yet, and since when its CA has been seen published.
    settling: Option<(Arc<Identity>, Instant)>,
}

impl Trust {
    /// Keeps the CAs that another replica has published. Call it when taking over from that replica.
    pub fn inherit(&mut self, configuration: &Configuration) {
        self.keep(&bundles(configuration).next().unwrap_or_default(), Instant::now());
    }

    /// The CAs to publish as `caBundle`.
    pub fn bundle<'a>(&mut self, in_use: impl IntoIterator<Item = &'a Identity>, now: Instant) -> ByteString {
        for identity in in_use {
            self.keep(&identity.authorities, now);
        }
        self.published.retain(|(_, needed)| now.saturating_duration_since(*needed) < RETIREMENT);
        ByteString(to_pem(self.published.iter().map(|(authority, _)| authority)).into_bytes())
    }

    /// Serves the identity once the configurations have trusted it for a while.
    pub fn advance(&mut self, is_trusted: bool, identity: &Arc<Identity>, certificates: &Certificates) {
        if !is_trusted {
            self.settling = None;
            return;
        }
        self.settling.take_if(|(settling, _)| settling != identity);
        let (_, trusted_since) = self.settling.get_or_insert_with(|| (identity.clone(), Instant::now()));
        if trusted_since.elapsed() >= SETTLING && certificates.newest().as_ref() == Some(identity) {
            certificates.serve(identity);
        }
    }

    fn keep(&mut self, authorities: &[CertificateDer<'static>], now: Instant) {
        for authority in authorities {
            match self.published.iter_mut().find(|(published, _)| published == authority) {
                Some((_, needed)) => *needed = now,
                None => self.published.push((authority.clone(), now)),
            }
        }
    }
}

/// Whether both configurations exist, and name the identity's CAs.
pub fn is_trusted(configurations: &[Option<Configuration>], identity: &Identity) -> bool {
    let trusts = |configuration: &Configuration| {
        bundles(configuration).all(|bundle| identity.authorities.iter().all(|it| bundle.contains(it)))
    };
    configurations.iter().all(|configuration| configuration.as_ref().is_some_and(trusts))
}

fn bundles(configuration: &Configuration) -> impl Iterator<Item = Vec<CertificateDer<'static>>> {
    let pems = configuration.webhooks.iter().map(|webhook| webhook.client_config.ca_bundle.as_ref());
    pems.map(|pem| pem.and_then(|pem| certificates_in(&pem.0).ok()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhook::tls::{Lifetimes, Material};

    #[test]
    fn a_ca_stays_published_for_ten_minutes_after_its_last_use() {
        let lifetimes = Lifetimes { ca: Duration::from_hours(1), leaf: Duration::from_hours(1) };
        let [old, new] =
            [(); 2].map(|()| Material::default().renewed(&["a.svc".into()], lifetimes).unwrap().identity().unwrap());
        let (mut trust, start) = (Trust::default(), Instant::now());
        let mut published = |in_use: &[&Identity], minute| {
            let bundle = trust.bundle(in_use.iter().copied(), start + Duration::from_mins(minute));
            certificates_in(&bundle.0).unwrap()
        };
        assert_eq!(published(&[&old], 0), old.authorities);
        assert_eq!(published(&[&old, &new], 60).len(), 2);
        assert_eq!(published(&[&new], 69).len(), 2);
        assert_eq!(published(&[&new], 70), new.authorities);
    }
}
