//! The CA and serving certificate that the replicas share through one Secret. Any replica may
//! renew them: the API server lets one write win, and the others adopt it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::Installation;
use super::api::{Api, Collection, Object};
use super::retry::{Failures, PAUSE};
use crate::state::State;
use crate::tls::{Lifetimes, Material};

const LONGEST_PAUSE: Duration = Duration::from_mins(1);

pub struct SharedCertificate {
    pub installation: Installation,
    pub secret_name: String,
    pub lifetimes: Lifetimes,
}

impl SharedCertificate {
    pub async fn maintain(self, api: Api, state: Arc<State>) {
        let mut changes = api.changes(&self.object());
        let mut failures = Failures::new("certificate", &state);
        while !state.stopping.is_reached() {
            let pause = failures
                .note(self.reconcile(&api, &state).await)
                .map_or(PAUSE, |()| LONGEST_PAUSE.min(self.lifetimes.leaf / 24));
            _ = tokio::time::timeout(pause, changes.next()).await;
        }
    }

    async fn reconcile(&self, api: &Api, state: &State) -> anyhow::Result<()> {
        let Installation { name, namespace, replica } = &self.installation;
        let secret = api.get(&self.object()).await?;
        let found = secret.as_ref().map(read).unwrap_or_default();
        let wanted = found.renewed(&[format!("{name}.{namespace}.svc")], self.lifetimes)?;
        if wanted != found {
            let is_new = secret.is_none();
            let mut secret = secret.unwrap_or_else(|| json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": self.secret_name}}));
            secret["metadata"]["ownerReferences"] = self.installation.owner_references(api).await?;
            secret["data"] = data(&wanted);
            let written = if is_new {
                api.create(&self.object(), replica, &secret).await
            } else {
                api.put(&self.object(), &secret).await
            };
            match written {
                // The winner's write prompts the next round.
                Err(error) if error.is_conflict() => return Ok(()),
                written => written?,
            };
            tracing::info!(new_ca = wanted.ca_cert != found.ca_cert, secret = self.secret_name, "issued a certificate");
        }
        state.offer_certificate(wanted.identity()?);
        Ok(())
    }

    fn object(&self) -> Object<'_> {
        Collection::new("", "v1", "secrets").within(&self.installation.namespace).named(&self.secret_name)
    }
}

/// What cannot be decoded reads as empty, and is then replaced.
fn read(secret: &Value) -> Material {
    let pem = |key: &str| String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    let [ca_cert, ca_key, cert, key] =
        ["ca.crt", "ca.key", "tls.crt", "tls.key"].map(|key| pem(key).unwrap_or_default());
    Material { ca_cert, ca_key, cert, key }
}

fn data(material: &Material) -> Value {
    let [ca_cert, ca_key, cert, key] =
        [&material.ca_cert, &material.ca_key, &material.cert, &material.key].map(|pem| STANDARD.encode(pem));
    json!({"ca.crt": ca_cert, "ca.key": ca_key, "tls.crt": cert, "tls.key": key})
}
