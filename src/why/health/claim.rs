//! Why a PersistentVolumeClaim has no volume.

use super::surroundings::{Presence, Surroundings, parsed};
use super::trouble::{Part, Trouble};
use super::{Standing, volumes};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::why::words::{remedy_for, repeated};

const STORAGE: &str = "storage.k8s.io";
const WITHOUT_CLASS: &str = "Create that StorageClass, or name a class that exists. A claim's class cannot be changed. So to use another class, delete the Pending claim, which has no data yet. If the claim comes from a StatefulSet, also delete the StatefulSet with --cascade=orphan. A volume that you provide yourself must be Available, and must have the claim's class, access modes and size.";
pub const WITH_ITS_POD: &str = "If the StorageClass uses WaitForFirstConsumer, deploy the claim in the same step as its pod. Do not make the claim a hook, and do not put it into an earlier sync wave than the pod.";
const REMEDIES: [(&str, &str); 5] = [
    (
        "(?i)not authorized|unauthorized|access ?denied|forbidden|credentials",
        "Give the provisioner's account that right, or correct its credentials.",
    ),
    (
        "(?i)access ?mode|capabilit|MULTI_NODE",
        "Ask for an access mode that this class supports, usually ReadWriteOnce. Or name a class that supports your access mode. After either change, delete the Pending claim, which has no data yet, and apply it again.",
    ),
    (
        "no storage class is set",
        "Give the cluster a default StorageClass, or create a PersistentVolume that fits the claim's access modes and size. Or set storageClassName in the claim's manifest. Then delete the Pending claim, which has no data yet, and apply it again.",
    ),
    ("(?i)waiting for a volume to be created", "Start that provisioner, or correct its name in the StorageClass."),
    (
        "no-provisioner",
        "The StorageClass does not create volumes. Create a PersistentVolume that has this class and fits the claim.",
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
