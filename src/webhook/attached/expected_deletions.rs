//! The CRDs that Helm is about to delete, together with their release's own objects.
//!
//! A deletion does not name its client, so only this list can distinguish `helm uninstall` from `kubectl delete crd`.
//! Helm writes its release's Secret before it deletes the CRD, and that write may reach another replica. So the
//! replicas share the list on their Lease.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use super::Installation;
use crate::cluster::api::{Api, Error};
use crate::schema::Crd;

const ANNOTATION: &str = "prunesafe.dev/expected-deletions";
/// How long a deletion stays expected. It is twice Helm's timeout for a hook, since a hook may run between the write to
/// the release and the deletion.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// How often to try the write. It may conflict, because the Lease's holder keeps renewing the Lease.
const MAX_WRITES: usize = 5;

/// Maps each CRD's uid to the time until which its deletion is expected, in seconds since the epoch.
type Expiries = BTreeMap<String, i64>;

pub enum ExpectedDeletions {
    Shared(Installation),
    /// Outside a cluster there is one server.
    InMemory(Mutex<Expiries>),
}

impl ExpectedDeletions {
    pub fn new(installation: Option<Installation>) -> Self {
        installation.map_or_else(|| Self::InMemory(Mutex::default()), Self::Shared)
    }

    pub async fn add(&self, api: &Api, crds: &[Arc<Crd>]) -> Result<(), Error> {
        let object = match self {
            Self::Shared(installation) => installation.lease(),
            Self::InMemory(expiries) => {
                extend(&mut expiries.lock().unwrap_or_else(PoisonError::into_inner), crds);
                return Ok(());
            }
        };
        for _ in 0..MAX_WRITES {
            let Some(mut lease) = api.get::<Lease>(&object).await? else { break };
            let mut expiries = expiries_on(&lease);
            extend(&mut expiries, crds);
            let annotations = lease.metadata.annotations.get_or_insert_default();
            annotations.insert(ANNOTATION.into(), serde_json::json!(expiries).to_string());
            match api.put(&object, &lease).await {
                Err(error) if error.is_conflict() => {}
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    pub async fn include(&self, api: &Api, crd: &Crd) -> Result<bool, Error> {
        let expiry = match self {
            Self::Shared(installation) => {
                api.get(&installation.lease()).await?.and_then(|lease| expiries_on(&lease).remove(&crd.uid))
            }
            Self::InMemory(expiries) => expiries.lock().unwrap_or_else(PoisonError::into_inner).get(&crd.uid).copied(),
        };
        Ok(expiry > Some(Timestamp::now().as_second()))
    }
}

fn expiries_on(lease: &Lease) -> Expiries {
    let text = lease.metadata.annotations.as_ref().and_then(|annotations| annotations.get(ANNOTATION));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn extend(expiries: &mut Expiries, crds: &[Arc<Crd>]) {
    let now = Timestamp::now().as_second();
    expiries.retain(|_, expiry| *expiry > now);
    expiries.extend(crds.iter().map(|crd| (crd.uid.clone(), now + PATIENCE.as_secs())));
}
