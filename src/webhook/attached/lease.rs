//! Picks the one replica that writes the registration, so that two replicas with different configurations do not keep
//! overwriting each other.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use super::Installation;
use crate::cluster::api::Api;

/// A holder renews about every five seconds.
const DURATION: Duration = Duration::from_secs(15);

/// This replica's part in the election.
pub struct Election {
    installation: Installation,
    /// Whether this replica has ever held the lease. Until then, it takes the lease from any holder. In a rolling
    /// upgrade, the new replica has the newer settings, and may not become ready until those settings are registered.
    has_held: bool,
    /// The lease's spec, and when we saw it change. The time is from our own clock, since the clocks of two nodes may
    /// differ.
    last_seen: Option<(Option<LeaseSpec>, Instant)>,
}

impl Election {
    pub fn new(installation: Installation) -> Self {
        Self { installation, has_held: false, last_seen: None }
    }

    /// Takes or renews the lease if it may, and says whether this replica holds it.
    pub async fn hold(&mut self, api: &Api) -> anyhow::Result<bool> {
        let metadata = match api.get::<Lease>(&self.installation.lease()).await? {
            Some(lease) if !self.may_take(&lease) => return Ok(false),
            Some(lease) => lease.metadata,
            None => ObjectMeta {
                name: Some(self.installation.name.clone()),
                owner_references: Some(self.installation.owner_references(api).await?),
                ..ObjectMeta::default()
            },
        };
        let is_new = metadata.uid.is_none();
        let spec = LeaseSpec {
            holder_identity: Some(self.installation.replica.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        // A PUT also creates a Lease. If another replica has just created it, our PUT lacks a resourceVersion and gets a
        // 422.
        match api.put(&self.installation.lease(), &Lease { metadata, spec: Some(spec) }).await {
            Ok(_) => {
                self.has_held = true;
                Ok(true)
            }
            Err(error) if error.is_conflict() || is_new && error.code() == Some(422) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes the next [`Self::hold`] take the lease from its holder.
    pub fn take_over(&mut self) {
        self.has_held = false;
    }

    /// Gives up the lease if this replica holds it, so that the next holder need not wait for the lease to expire.
    pub async fn release(&self, api: &Api) -> anyhow::Result<()> {
        if let Some(lease) = api.get::<Lease>(&self.installation.lease()).await?
            && holder(&lease) == self.installation.replica
        {
            api.put(&self.installation.lease(), &Lease { spec: Some(LeaseSpec::default()), ..lease }).await?;
        }
        Ok(())
    }

    fn may_take(&mut self, lease: &Lease) -> bool {
        self.last_seen.take_if(|(seen, _)| *seen != lease.spec);
        let (_, since) = self.last_seen.get_or_insert_with(|| (lease.spec.clone(), Instant::now()));
        let holder = holder(lease);
        holder == self.installation.replica || since.elapsed() > DURATION || !self.has_held || holder.is_empty()
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
