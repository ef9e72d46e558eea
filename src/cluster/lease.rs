//! Picks the one replica that writes the registration, so that two with different configurations
//! do not fight over it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Installation;
use super::api::{Api, Collection, Object};

/// A holder renews about every five seconds.
const DURATION: Duration = Duration::from_secs(15);

pub struct Lease {
    installation: Installation,
    /// A replica takes the lease once when it starts. In a rolling upgrade it has the newer
    /// settings, and it may not become ready until they are registered.
    has_held: bool,
    /// When the lease last changed, by our own clock: those of two nodes may differ.
    last_seen: Option<(Value, Instant)>,
}

impl Lease {
    pub fn new(installation: Installation) -> Self {
        Self { installation, has_held: false, last_seen: None }
    }

    /// Takes or renews it if it may, and says whether this replica holds it.
    pub async fn hold(&mut self, api: &Api) -> anyhow::Result<bool> {
        let mut lease = match api.get(&self.object()).await? {
            Some(lease) if !self.may_take(&lease) => return Ok(false),
            Some(lease) => lease,
            None => json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {
                "name": self.installation.name, "ownerReferences": self.installation.owner_references(api).await?,
            }}),
        };
        lease["spec"] = json!({
            "holderIdentity": self.installation.replica,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        });
        // A PUT creates a Lease. If another replica just did, ours lacks a resourceVersion: 422.
        match api.put(&self.object(), &lease).await {
            Err(error) if error.is_conflict() || error.code() == Some(422) && lease["metadata"]["uid"].is_null() => {
                Ok(false)
            }
            outcome => {
                outcome?;
                self.has_held = true;
                Ok(true)
            }
        }
    }

    /// Spares the next holder the wait.
    pub async fn release(&self, api: &Api) -> anyhow::Result<()> {
        if let Some(mut lease) =
            api.get(&self.object()).await?.filter(|lease| lease["spec"]["holderIdentity"] == self.installation.replica)
        {
            lease["spec"] = json!({});
            api.put(&self.object(), &lease).await?;
        }
        Ok(())
    }

    fn may_take(&mut self, lease: &Value) -> bool {
        let spec = &lease["spec"];
        self.last_seen.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.last_seen.get_or_insert_with(|| (spec.clone(), Instant::now()));
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        !self.has_held || holder.is_empty() || holder == self.installation.replica || since.elapsed() > DURATION
    }

    fn object(&self) -> Object<'_> {
        Collection::new("coordination.k8s.io", "v1", "leases")
            .within(&self.installation.namespace)
            .named(&self.installation.name)
    }
}
