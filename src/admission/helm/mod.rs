//! Judges the manifests of a Helm release. Helm stores the release before it applies anything, so
//! refusing that Secret fails the command with nothing half done.

mod crds;
mod lookup;
mod manifests;
mod release;
mod review;
#[cfg(test)]
pub mod tests;

pub use manifests::{each_manifest, with_manifest_of};
use release::Release;
use review::Review;

use super::Request;
use crate::rules::{DUPLICATE_KEY, Finding, Interest, Lookup, Operations, Policy, Subject, UNKNOWN_FIELD, Write, cel};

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
fn pending_release<'a>(secret: &Subject<'a>) -> Option<&'a str> {
    let object = secret.object;
    let is_pending = secret.gvk.is("", "Secret")
        && secret.old().is_none()
        && object["type"].text() == SECRET_TYPE
        && JUDGED_STATUSES.contains(&object["metadata"]["labels"]["status"].text());
    is_pending.then(|| object["data"]["release"].text())
}

/// Whether the request stores a release that is to be judged.
pub fn is_pending_release(request: &Request<'_>) -> bool {
    request.gvk.is("", "Secret") && pending_release(&request.subject()).is_some()
}

/// Whether a label on the release is enough to get past the finding. Other rules see their problem again when Helm
/// writes the object, which does not carry that label.
pub(super) fn is_settled_by_label(finding: &Finding) -> bool {
    [UNKNOWN_FIELD, DUPLICATE_KEY].contains(&finding.rule)
}

/// The memory that judging the request's release may take, if it has one. A release is compressed,
/// so the size of the request says little.
pub fn working_memory(request: &Request<'_>) -> Option<usize> {
    if !request.gvk.is("", "Secret") {
        return None;
    }
    let unpacked_bytes = Release::declared_bytes(pending_release(&request.subject())?);
    // The text of the manifests as it grows, and one document's tree.
    Some(3 * unpacked_bytes + manifests::tree_bytes(unpacked_bytes))
}

/// Judges the manifests in the Secret, if it holds a pending release. It stops once the call `is_over`.
pub(super) fn judge(
    secret: &Subject<'_>,
    policy: &Policy,
    cluster: &dyn Lookup,
    is_over: &dyn Fn() -> bool,
) -> Vec<Finding> {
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
