//! Our own CA and serving certificate.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

use super::identity::{Identity, expiry};

/// The API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, Copy)]
pub struct Lifetimes {
    pub ca: Duration,
    pub leaf: Duration,
}

/// A CA and a serving certificate with their keys, as PEM. There is no `Debug`, so that the keys cannot reach a
/// log.
#[derive(Clone, Default, PartialEq)]
pub struct Material {
    pub ca_cert: String,
    pub ca_key: String,
    pub cert: String,
    pub key: String,
}

impl Material {
    /// Replaces what is missing, broken, or in the last third of its life, and keeps the rest.
    pub fn renewed(&self, names: &[String], lifetimes: Lifetimes) -> anyhow::Result<Self> {
        if self.check(names, lifetimes).is_ok() {
            return Ok(self.clone());
        }
        match self.with_new_leaf(names, lifetimes.leaf) {
            Ok(renewed) if renewed.check(names, lifetimes).is_ok() => Ok(renewed),
            _ => Self::new_ca(lifetimes.ca)?.with_new_leaf(names, lifetimes.leaf),
        }
    }

    pub fn identity(&self) -> anyhow::Result<Identity> {
        Identity::from_pem(self.cert.as_bytes(), self.key.as_bytes(), Some(self.ca_cert.as_bytes()))
    }

    fn check(&self, names: &[String], lifetimes: Lifetimes) -> anyhow::Result<()> {
        let identity = self.identity()?;
        let ca_expires = expiry(identity.authorities.first().context("no CA")?)?;
        let now = Timestamp::now();
        ensure!(ca_expires > now.checked_add(lifetimes.ca / 3)?);
        ensure!(identity.expires > now.checked_add(lifetimes.leaf / 3)?);
        names.iter().try_for_each(|name| identity.verify(name))
    }

    fn new_ca(lifetime: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = params(&[], "prunesafe CA", lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { ca_cert: params.self_signed(&key)?.pem(), ca_key: key.serialize_pem(), ..Self::default() })
    }

    fn with_new_leaf(&self, names: &[String], lifetime: Duration) -> anyhow::Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.ca_cert, KeyPair::from_pem(&self.ca_key)?)?;
        let key = KeyPair::generate()?;
        let mut params = params(names, "prunesafe", lifetime)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // During a rotation the bundle has two CAs with the same name. The key identifier tells them apart.
        params.use_authority_key_identifier_extension = true;
        Ok(Self { cert: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem(), ..self.clone() })
    }
}

fn params(names: &[String], common_name: &str, lifetime: Duration) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = time::OffsetDateTime::now_utc();
    params.not_before = now - BACKDATING;
    params.not_after = now.checked_add(lifetime.try_into()?).context("the certificate lifetime is too long")?;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the CA and the leaf are replaced, where both were issued for 10 hours.
    fn replaced(damage: fn(&mut Material), name: &str, ca_hours: u64, leaf_hours: u64) -> (bool, bool) {
        let lifetimes = |ca, leaf| Lifetimes { ca: Duration::from_hours(ca), leaf: Duration::from_hours(leaf) };
        let issued = Material::default().renewed(&["a.svc".into()], lifetimes(10, 10)).unwrap();
        let mut found = issued.clone();
        damage(&mut found);
        let renewed = found.renewed(&[name.into()], lifetimes(ca_hours, leaf_hours)).unwrap();
        renewed.check(&[name.into()], lifetimes(ca_hours, leaf_hours)).unwrap();
        (renewed.ca_cert != issued.ca_cert, renewed.cert != issued.cert)
    }

    #[test]
    fn renews_no_more_than_it_must() {
        assert_eq!(replaced(|_| {}, "a.svc", 10, 10), (false, false));
        assert_eq!(replaced(|_| {}, "b.svc", 10, 10), (false, true));
        assert_eq!(replaced(|_| {}, "a.svc", 10, 31), (false, true));
        assert_eq!(replaced(|_| {}, "a.svc", 31, 10), (true, true));
        assert_eq!(replaced(|it| it.key = "junk".into(), "a.svc", 10, 10), (false, true));
        assert_eq!(replaced(|it| it.ca_cert = "junk".into(), "a.svc", 10, 10), (true, true));
        assert_eq!(replaced(|it| it.ca_key = it.key.clone(), "a.svc", 10, 31), (true, true));
    }

    #[test]
    fn a_certificate_needs_the_right_name_and_a_signature_from_its_ca() {
        let lifetimes = Lifetimes { ca: Duration::from_hours(1), leaf: Duration::from_hours(1) };
        let [own, other] = [(); 2].map(|()| Material::default().renewed(&["a.svc".into()], lifetimes).unwrap());
        let complaint = |material: &Material, host| material.identity().unwrap().verify(host).unwrap_err().to_string();
        assert_eq!(complaint(&own, "b.svc"), "the certificate is not for b.svc");
        let mixed = Material { ca_cert: other.ca_cert, ..own };
        assert_eq!(complaint(&mixed, "a.svc"), "the CA has not signed the certificate");

        // As `openssl req -x509` makes one.
        let (key, mut params) = (KeyPair::generate().unwrap(), params(&["a.svc".into()], "a", lifetimes.ca).unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let cert = params.self_signed(&key).unwrap().pem();
        Identity::from_pem(cert.as_bytes(), key.serialize_pem().as_bytes(), None).unwrap().verify("a.svc").unwrap();
    }
}
