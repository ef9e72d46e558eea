//! How Flux marks the objects that it applies.

use crate::json::Json;

pub const KUSTOMIZE_MANAGER: &str = "kustomize-controller";
pub const HELM_MANAGER: &str = "helm-controller";
/// kustomize-controller keeps the fields that this manager owns, although it removes the fields that kubectl owns.
pub const TOLERATED_MANAGER: &str = "flux-client-side-apply";
pub const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

/// Whether the object has a label or an annotation with this key and value. Such marks tell Flux how to treat the
/// object.
pub fn is_marked(object: &Json<'_>, key: &str, value: &str) -> bool {
    [object.annotations(), object.labels()].iter().any(|marks| marks[key].text().eq_ignore_ascii_case(value))
}
