//! Changes the CA without a failed handshake: publish the old and the new one, wait, and only then
//! serve the new certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use crate::tls::{Certificates, Identity, certificates_in, to_pem};

/// A CA stays published this long after we have stopped using it. Other replicas may still be
/// waiting for the kubelet to update their files.
const RETIREMENT: Duration = Duration::from_mins(10);
/// For every API server to notice a new bundle.
const SETTLING: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Trust {
    /// With when each was last needed.
    published: Vec<(CertificateDer<'static>, Instant)>,
    /// A certificate that is not served yet, and since when its CA has been seen published.
    settling: Option<(Arc<Identity>, Instant)>,
}

impl Trust {
    /// On taking over from another replica, keeps what that one had published.
    pub fn inherit(&mut self, configuration: &Value) {
        self.keep(&bundles(configuration).next().unwrap_or_default());
    }

    /// For `caBundle`.
    pub fn bundle(&mut self, identity: &Identity) -> String {
        self.keep(&identity.authorities);
        self.published.retain(|(_, needed)| needed.elapsed() < RETIREMENT);
        STANDARD.encode(to_pem(self.published.iter().map(|(authority, _)| authority)))
    }

    /// Serves the identity once these configurations have trusted it for a while. Says whether
    /// they trust it now.
    pub fn advance(
        &mut self,
        configurations: &[Option<Value>],
        identity: &Arc<Identity>,
        certificates: &Certificates,
    ) -> bool {
        let trusts = |configuration: &Value| {
            bundles(configuration).all(|bundle| identity.authorities.iter().all(|it| bundle.contains(it)))
        };
        let is_trusted = configurations.iter().all(|configuration| configuration.as_ref().is_some_and(trusts));
        self.settling.take_if(|(settling, _)| !is_trusted || settling != identity);
        if is_trusted
            && self.settling.get_or_insert_with(|| (identity.clone(), Instant::now())).1.elapsed() >= SETTLING
            && certificates.newest().as_ref() == Some(identity)
        {
            certificates.serve(identity);
        }
        is_trusted
    }

    fn keep(&mut self, authorities: &[CertificateDer<'static>]) {
        for authority in authorities {
            match self.published.iter_mut().find(|(published, _)| published == authority) {
                Some((_, needed)) => *needed = Instant::now(),
                None => self.published.push((authority.clone(), Instant::now())),
            }
        }
    }
}

fn bundles(configuration: &Value) -> impl Iterator<Item = Vec<CertificateDer<'static>>> {
    let bundle =
        |webhook: &Value| certificates_in(&STANDARD.decode(webhook["clientConfig"]["caBundle"].as_str()?).ok()?).ok();
    configuration["webhooks"].as_array().into_iter().flatten().map(move |webhook| bundle(webhook).unwrap_or_default())
}
