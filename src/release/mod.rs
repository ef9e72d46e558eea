//! Judges the manifests of a Helm release. Helm stores the release before it applies anything, so
//! refusing that Secret fails the command with nothing half done.

mod crds;
mod lookup;
mod manifests;
mod packed;
mod review;
#[cfg(test)]
pub mod tests;

use crate::engine::{Finding, Interest, Lookup, Operations, Policy, Subject, cel};
use crate::object::Write;
use crate::rules::{DUPLICATE_KEY, UNKNOWN_FIELD};
pub use manifests::{each_manifest, with_manifest_of};
use packed::Release;
use review::Review;

pub const SECRET_TYPE: &str = "helm.sh/release.v1";
/// The states in which a release is judged. `pending-rollback` is not one, since the way back must stay open.
const JUDGED_STATUSES: [&str; 2] = ["pending-install", UPGRADE];
const UPGRADE: &str = "pending-upgrade";

/// The writes that the API server must send: creates of a pending release's Secret.
pub fn interest() -> Interest {
    Interest::new("", "secrets").on(Operations::Create).when(format!(
        "has(object.type) && object.type == {} && has(object.metadata.labels) \
         && 'status' in object.metadata.labels && object.metadata.labels['status'] in {}",
        cel(SECRET_TYPE),
        cel(JUDGED_STATUSES)
    ))
}

/// The packed release, if the request creates one that is to be judged.
pub fn pending_release<'a>(secret: &Subject<'a>) -> Option<&'a str> {
    let object = secret.object;
    let is_pending = secret.gvk.is("", "Secret")
        && secret.old().is_none()
        && object["type"].text() == SECRET_TYPE
        && JUDGED_STATUSES.contains(&object["metadata"]["labels"]["status"].text());
    is_pending.then(|| object["data"]["release"].text())
}

/// Whether a label on the release is enough to get past the finding. Other rules see their problem again when Helm
/// writes the object, which does not carry that label.
pub fn is_settled_by_label(finding: &Finding) -> bool {
    [UNKNOWN_FIELD, DUPLICATE_KEY].contains(&finding.rule)
}

/// The memory that judging the packed release may take. It is compressed, so its own size says little.
pub fn working_memory(packed: &str) -> usize {
    let unpacked_bytes = Release::declared_bytes(packed);
    // The text of the manifests as it grows, and one document's tree.
    3 * unpacked_bytes + manifests::tree_bytes(unpacked_bytes)
}

/// Judges the manifests in the Secret, if it holds a pending release. It stops once the call `is_over`.
pub fn judge(secret: &Subject<'_>, policy: &Policy, cluster: &dyn Lookup, is_over: &dyn Fn() -> bool) -> Vec<Finding> {
    let (Some(write), Some(_)) = (secret.write(), pending_release(secret)) else { return Vec::new() };
    if secret.is_deleting_or_restored() {
        return Vec::new();
    }
    let is_upgrade = secret.object["metadata"]["labels"]["status"].text() == UPGRADE;
    Review { secret, write, policy, cluster, is_over }.findings(is_upgrade)
}

/// What an upgrade that changes nothing would be told, given the Secret of a deployed release.
pub fn judge_deployed(secret: &Subject<'_>, policy: &Policy, cluster: &dyn Lookup) -> Vec<Finding> {
    Review { secret, write: &Write::default(), policy, cluster, is_over: &|| false }.findings(false)
}
