//! Why a PersistentVolumeClaim has no volume.

use super::surroundings::{Presence, Surroundings, parsed};
use super::trouble::{Part, Trouble};
use super::{Standing, volumes};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::why::words::{remedy_for, repeated};

const STORAGE: &str = "storage.k8s.io";
const WITHOUT_CLASS: &str = "Create that StorageClass, or name one that exists. A claim's class cannot be changed, so a new \
                             name needs a new claim: delete the Pending claim, which has no data yet. For a claim template, \
                             also delete the StatefulSet with --cascade=orphan. If you provide the volume yourself, the volume must \
                             be Available, and have the claim's class, access modes and size.";
pub const WITH_ITS_POD: &str = "A claim that binds with its first consumer must be deployed in the same step as its pod: give the \
    claim no hook annotation, and no earlier wave.";
const REMEDIES: [(&str, &str); 5] = [
    (
        "(?i)not authorized|unauthorized|access ?denied|forbidden|credentials",
        "Give the provisioner's account that right, or correct its credentials.",
    ),
    (
        "(?i)access ?mode|capabilit|MULTI_NODE",
        "Ask for an access mode that this class has, most often ReadWriteOnce, or name a class that has the mode. For either, \
         delete the Pending claim, which has no data yet.",
    ),
    (
        "no storage class is set",
        "Give the cluster a default StorageClass, or create a PersistentVolume that fits the claim's access modes and size. To \
         name a class in the claim instead, delete the Pending claim, which has no data yet.",
    ),
    (
        "(?i)waiting for a volume to be created",
        "Get that provisioner running, or correct its name in the StorageClass.",
    ),
    (
        "no-provisioner",
        "The StorageClass makes no volumes: create a PersistentVolume of the class that fits the claim.",
    ),
];

pub async fn trouble(
    around: &Surroundings<'_>,
    claim: &Part<'_>,
    standing: Standing,
) -> Result<Option<Trouble>, Error> {
    let spec = &claim.object["spec"];
    let (class, volume) = (spec["storageClassName"].text(), spec["volumeName"].text());
    if claim.object["status"]["phase"].text() == "Bound" {
        return Ok(None);
    }
    if around.lacks("", "PersistentVolume", volume).await? {
        let remedy = "Create that volume, or correct the claim's volumeName.";
        return Ok(Some(claim.lacks("PersistentVolume", volume, remedy)));
    }
    let of_class = around.find(STORAGE, "StorageClass", class).await?;
    let is_static = match &of_class {
        Presence::Present(text) => parsed(text)?["provisioner"].text() == "kubernetes.io/no-provisioner",
        Presence::Absent => true,
        Presence::Unknown => class.is_empty(),
    };
    if (is_static || !volume.is_empty())
        && let Some(trouble) = volumes::without_fitting(around, claim).await?
    {
        return Ok(Some(trouble));
    }
    if volume.is_empty() && matches!(of_class, Presence::Absent) {
        let mut trouble = claim.lacks("StorageClass", class, WITHOUT_CLASS);
        trouble.message += &around.classes(STORAGE, "StorageClass").await?;
        return Ok(Some(trouble));
    }
    let events = around.events(claim).await?;
    let with_reason = |reasons: &[&str]| events.iter().find(|event| reasons.contains(&&*event.reason));
    let failure = events.iter().find(|event| event.is_warning);
    if let Some(event) = failure.or_else(|| with_reason(&["FailedBinding", "ExternalProvisioning"])) {
        let fallback = "Correct the claim, its StorageClass or its volume, as that error says.";
        let remedy = Remedy::new(remedy_for(&REMEDIES, &event.message).unwrap_or(fallback));
        return Ok(Some(claim.trouble(
            Cause::NoVolume,
            &format!("has no volume: {}", repeated(&event.message)),
            remedy,
        )));
    }
    let is_unused = with_reason(&["WaitForFirstConsumer"]).is_some() && standing != Standing::Healthy;
    Ok(is_unused
        .then(|| claim.trouble(Cause::Waiting, "gets its volume only once a pod uses it.", Remedy::new(WITH_ITS_POD))))
}
