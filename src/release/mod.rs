//! Checks the manifests of a Helm release. Helm stores the release before it applies anything, so
//! refusing that Secret fails the command with nothing half done.

mod crds;
mod lookup;
mod manifests;
mod packed;
mod review;
#[cfg(test)]
pub mod tests;
mod values;

use std::sync::Arc;

use crate::engine::{Finding, Interest, Lookup, Operations, Policy, Subject, cel};
use crate::gitops::helm::is_kept;
use crate::object::Write;
use crate::rules;
use crate::schema::Crd;
pub use crds::outdated_crds;
pub use manifests::each_manifest;
use packed::UnpackedRelease;
use review::ReleaseCheck;

pub const SECRET_TYPE: &str = "helm.sh/release.v1";
/// The label of a release's Secret that has its state.
pub const STATUS_LABEL: &str = "status";
/// The states in which a release is checked. `pending-rollback` is left out, since a rollback must never be blocked.
const CHECKED_STATUSES: [&str; 2] = [INSTALL, UPGRADE];
const INSTALL: &str = "pending-install";
const UPGRADE: &str = "pending-upgrade";
/// The states after which Helm may delete a release's CRDs, although the release has not been checked.
const RETREATS: [&str; 2] = ["uninstalling", "pending-rollback"];

/// The writes that the API server must send: creates of a pending release's Secret, and the start of an uninstall or a
/// rollback.
pub fn interests() -> [Interest; 2] {
    let secrets = || Interest::new("", "secrets");
    [secrets().on(Operations::Create).when(has_status(CHECKED_STATUSES)), secrets().when(is_retreat_in_cel())]
}

/// CEL that holds for the Secret of a release that is being uninstalled or rolled back. Such a release is not checked.
/// We only record which CRDs Helm may delete.
pub fn is_retreat_in_cel() -> String {
    has_status(RETREATS)
}

fn has_status(statuses: [&str; 2]) -> String {
    let (labels, key) = ("object.metadata.labels", cel(STATUS_LABEL));
    let (of_helm, statuses) = (cel(SECRET_TYPE), cel(statuses));
    format!(
        "has(object.type) && object.type == {of_helm} && has({labels}) && {key} in {labels} && {labels}[{key}] in {statuses}"
    )
}

/// The result of checking a write to a Helm release.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// The CRDs that Helm may delete next, along with the release's own objects.
    pub expected_deletions: Vec<Arc<Crd>>,
}

/// The CRDs that Helm may delete, if the Secret says that its release is being uninstalled or rolled back.
fn deletions_of_retreat(secret: &Subject<'_>, cluster: &dyn Lookup) -> Vec<Arc<Crd>> {
    let labels = secret.object.labels();
    let is_retreat = secret.gvk.is("", "Secret")
        && secret.object["type"].text() == SECRET_TYPE
        && RETREATS.contains(&labels[STATUS_LABEL].text());
    if !is_retreat {
        return Vec::new();
    }
    // An uninstall or a rollback must never be blocked here. If the CRDs cannot be read, a later CRD deletion that would
    // lose objects is refused, with its own reason.
    let Ok(crds) = cluster.crds_of_release(labels["name"].text()) else { return Vec::new() };
    crds.into_iter().filter(|crd| !is_kept(&crd.annotations)).collect()
}

/// The packed release, if the request creates one that is to be checked.
pub fn pending_release<'a>(secret: &Subject<'a>) -> Option<&'a str> {
    let object = secret.object;
    let is_pending = secret.gvk.is("", "Secret")
        && secret.old().is_none()
        && object["type"].text() == SECRET_TYPE
        && CHECKED_STATUSES.contains(&object.labels()[STATUS_LABEL].text());
    is_pending.then(|| object["data"]["release"].text())
}

/// Whether a label on the release is enough to accept the finding. That is so only for rules that need the manifest.
/// Other rules see their problem again when Helm writes the object, and the object does not have that label.
pub fn is_settled_by_label(finding: &Finding) -> bool {
    rules::descriptor(finding.rule).is_some_and(|rule| rule.needs_manifest)
}

/// The memory that checking the packed release may take. The release is compressed, so the packed size is a poor
/// estimate.
pub fn working_memory(packed: &str) -> usize {
    let unpacked_bytes = UnpackedRelease::declared_bytes(packed);
    // Memory for the manifests' text, whose buffer grows while it is unpacked, and for one parsed document.
    3 * unpacked_bytes + manifests::tree_bytes(unpacked_bytes)
}

/// Checks the manifests in the Secret, if it holds a pending release. It stops once the call `is_over`.
pub fn check(secret: &Subject<'_>, policy: &Policy, cluster: &dyn Lookup, is_over: &dyn Fn() -> bool) -> Checked {
    let (Some(write), Some(_)) = (secret.write(), pending_release(secret)) else {
        return Checked { findings: Vec::new(), expected_deletions: deletions_of_retreat(secret, cluster) };
    };
    if secret.is_deleting_or_restored() {
        return Checked::default();
    }
    ReleaseCheck { secret, write, policy, cluster, is_over }.run()
}

/// Checks the Secret of a deployed release. Returns the findings that an upgrade without changes would get.
pub fn check_deployed(secret: &Subject<'_>, policy: &Policy, cluster: &dyn Lookup) -> Vec<Finding> {
    ReleaseCheck { secret, write: &Write::default(), policy, cluster, is_over: &|| false }.run().findings
}
