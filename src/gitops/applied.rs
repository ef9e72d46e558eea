//! Reads an object's manifest from its last-applied annotation, and finds who applied the manifest.

use super::argo_cd;
use crate::json::{Json, Path};
use crate::object::managed_fields::{self, Entry};
use crate::object::{Gvk, Write, Writer, Writers};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The manifest in an object's last-applied annotation.
pub struct Applied<'a> {
    pub manifest: Json<'a>,
    pub delivery: Delivery,
}

/// How the current write relates to the manifest in the annotation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// The write applies a new or changed manifest.
    New,
    /// The write applies the same manifest as before.
    Repeated,
    /// The write applies no manifest: the annotation is left from an earlier write.
    Carried,
}

impl Applied<'_> {
    /// Whether the current write sends this manifest's fields.
    pub fn is_sent(&self) -> bool {
        self.delivery != Delivery::Carried
    }
}

impl Delivery {
    pub fn of(object: &Json<'_>, write: &Write<'_>) -> Self {
        if write.old.map(annotation) != Some(annotation(object)) {
            return Self::New;
        }
        // These clients send the manifest again, even when the annotation does not change.
        let is_applier = write.field_manager == "kubectl-client-side-apply" || argo_cd::is_manager(write.field_manager);
        // A server-side apply does not remove the annotation from an earlier client-side apply.
        let is_server_side = || managed_fields::entries(object).any(|entry| entry.is_apply_by(write.field_manager));
        if is_applier && !is_server_side() { Self::Repeated } else { Self::Carried }
    }
}

/// The manifest in the object's annotation, if it has this kind and name. The annotation may be any text, and operators
/// copy it onto their children.
pub fn manifest_in<'a>(object: &'a Json<'a>, gvk: Gvk<'_>, namespace: &str, name: &str) -> Option<Json<'a>> {
    Json::parse(annotation(object).as_str()?).ok().filter(|manifest| is_manifest_of(manifest, gvk, namespace, name))
}

pub fn is_manifest_of(manifest: &Json<'_>, gvk: Gvk<'_>, namespace: &str, name: &str) -> bool {
    let written = manifest.namespace();
    Gvk::of(manifest).is(gvk.group, gvk.kind)
        && manifest.name() == name
        && (written.is_empty() || namespace.is_empty() || written == namespace)
}

/// The manifest in a stored object's annotation, unless a server-side apply has outdated it.
pub fn recorded_manifest<'a>(stored: &'a Json<'a>, gvk: Gvk<'_>, deployers: &Writers) -> Option<Json<'a>> {
    let manifest = manifest_in(stored, gvk, stored.namespace(), stored.name())?;
    // In a server-side apply, the API server updates the annotation only if the field manager is kubectl.
    let is_outdated = applier(stored, deployers).is_some_and(|entry| entry.is_apply() && entry.manager() != "kubectl");
    (!is_outdated).then_some(manifest)
}

/// The entry of the manager that applies the object's manifest.
pub fn applier<'a>(object: &'a Json<'a>, deployers: &Writers) -> Option<Entry<'a>> {
    let is_deployer = |entry: &Entry<'_>| Writer::of_manager(entry.manager()).is_deployer(object, deployers);
    let annotation = Path::annotation(LAST_APPLIED);
    let entries = managed_fields::entries(object).filter(|entry| entry.subresource().is_empty());
    let applies =
        entries.clone().filter(|entry| entry.is_apply() && is_deployer(entry) || entry.owns(&annotation, object));
    if let Some(latest) = applies.max_by_key(|entry| (has_taken_over(*entry), entry.time(), entry.is_apply())) {
        return Some(latest);
    }
    // Helm 3 and `kubectl create` leave no apply entry and no annotation, but they write before anyone edits the
    // object.
    let earliest =
        entries.clone().filter(is_deployer).min_by_key(|entry| (entry.manager().starts_with("kubectl"), entry.time()));
    earliest.or_else(|| entries.clone().find(|entry| entry.is_apply()))
}

/// Whether the entry records a deployer's first server-side apply, which changed no value and so has no time. Such an
/// apply by a person with kubectl does not count as a takeover.
pub fn has_taken_over(entry: Entry<'_>) -> bool {
    entry.is_apply() && entry.time().is_empty() && entry.manager() != "kubectl"
}

fn annotation<'a>(object: &'a Json<'a>) -> &'a Json<'a> {
    &object.annotations()[LAST_APPLIED]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_server_side_apply_by_a_deployer_outdates_the_annotation() {
        let configured: Writers = serde_json::from_value(json!({"managers": ["our-ci"]})).unwrap();
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
        let client_side = json!({"manager": "kubectl-client-side-apply", "operation": "Update", "time": "2",
                                 "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}}});
        for (manager, operation, time, is_current) in [
            ("kustomize-controller", "Apply", "3", false),
            ("our-ci", "Apply", "3", false),
            ("argocd-controller", "Apply", "", false),
            ("kustomize-controller", "Apply", "1", true),
            ("kustomize-controller", "Update", "3", true),
            ("kubectl", "Apply", "3", true),
            ("an-operator", "Apply", "3", true),
        ] {
            let mut stored = manifest.clone();
            stored["metadata"]["annotations"] = json!({LAST_APPLIED: manifest.to_string()});
            stored["metadata"]["managedFields"] =
                json!([client_side, {"manager": manager, "operation": operation, "time": time}]);
            let text = stored.to_string();
            let stored = Json::parse(&text).unwrap();
            let recorded = recorded_manifest(&stored, Gvk::of(&stored), &configured);
            assert_eq!(recorded.is_some(), is_current, "{operation} by {manager} at {time}");
        }
    }
}
