//! The fields that a pod has lost from its template, as when a webhook strips them.

use super::surroundings::POD;
use super::trouble::{Part, Trouble};
use crate::compare::missing_fields;
use crate::engine::{Cause, Remedy};
use crate::json::{Path, Step};
use crate::object::labels::REVISION_HASH;
use crate::schema::builtin;

const MAX_FIELDS: usize = 10;
const REMEDY: &str = "A mutating webhook removes the field from each new pod. This happens if the webhook was built for an older Kubernetes. Upgrade that webhook, or exempt these pods from it. Then restart the pods.";

pub fn lost_fields(owner: &Part<'_>, pod: &Part<'_>) -> Vec<Trouble> {
    let schema = builtin::find(POD).and_then(|kind| kind.schema().field("spec"));
    let Some(schema) = schema.filter(|_| is_of_current_template(owner, pod)) else { return Vec::new() };
    let lost = missing_fields(schema, &owner.object["spec"]["template"]["spec"], &pod.object["spec"]);
    let lost = lost.iter().filter(|field| !field.declared.is_empty() && !is_rewritten(owner, &field.path));
    let trouble = |path: Path<'_>| {
        let remedy = Remedy::new(REMEDY).running(&["kubectl", "get", "mutatingwebhookconfigurations"]);
        let what = format!("was stored without {path}, although the pod's template has that field.");
        let in_template = Path::of(&["spec", "template"]).join(&path);
        let path = Some((in_template.to_string(), in_template.pointer()));
        Trouble { path, ..pod.trouble(Cause::ClearedField, &what, remedy) }
    };
    lost.take(MAX_FIELDS).map(|field| trouble(Path::of(&["spec"]).join(&field.path))).collect()
}

fn is_of_current_template(owner: &Part<'_>, pod: &Part<'_>) -> bool {
    let (object, labels) = (owner.object, pod.object.labels());
    match owner.gvk.kind {
        "StatefulSet" => {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && labels[REVISION_HASH] == object["status"]["updateRevision"]
        }
        "DaemonSet" => {
            labels["pod-template-generation"] == object.annotations()["deprecated.daemonset.template.generation"]
        }
        // The template of a Deployment's ReplicaSet never changes. Any other ReplicaSet's template may have changed.
        "ReplicaSet" => owner.depth > 0,
        _ => true,
    }
}

/// Whether a controller or a service mesh is meant to remove the field, or to put something else in its place.
fn is_rewritten(owner: &Part<'_>, path: &Path<'_>) -> bool {
    let is_in = |key: &str| key.ends_with("Probe") || key == "lifecycle";
    path.parent().iter().any(|step| matches!(step, Step::Key(key) if is_in(key)))
        || owner.gvk.kind == "DaemonSet" && path.starts_with(&Path::of(&["affinity", "nodeAffinity"]))
                || path.is_under("schedulingGates")
        || owner.gvk.kind == "StatefulSet" && path.is_under("volumes")
        // A DaemonSet's controller replaces tolerations. Tolerations have no key, so we cannot match them with the
        // template's.
        || path.is_under("tolerations") && path.len() > 1
}
