//! Names the person or the program that uses a field manager.

use super::foreseen::is_aggregated;
use crate::engine::Context;
use crate::json::Path;
use crate::object::managed_fields::Entry;

/// Programs that are known by their field managers.
const PROGRAMS: [(&str, &str); 6] = [
    ("cainjector", "cert-manager's CA injector"),
    ("cert-manager-cainjector", "cert-manager's CA injector"),
    ("admissionsenforcer", "AKS's admissions enforcer"),
    ("Reloader", "Stakater's Reloader"),
    ("keda", "KEDA"),
    ("pilot-discovery", "Istio's control plane"),
];

/// The writer of the field, and then its field manager with the time.
pub(super) fn actor(context: &Context<'_>, entry: Entry<'_>, path: &Path<'_>) -> String {
    let (subject, manager) = (context.subject, entry.manager());
    let program = || PROGRAMS.iter().find(|(known, _)| *known == manager).map(|(_, program)| (*program).to_owned());
    let actor = if is_person(entry) {
        Some("somebody with kubectl".into())
    } else if is_aggregated(subject, subject.object) && path.is_under("rules") {
        Some("Kubernetes' aggregation of ClusterRoles".into())
    } else {
        autoscaler(context, entry, path).or_else(program).or_else(|| controller(context))
    };
    actor.map_or_else(|| entry.to_string(), |actor| format!("{actor}, with the field manager {entry}"))
}

pub(super) fn is_person(entry: Entry<'_>) -> bool {
    entry.manager().starts_with("kubectl")
}

/// The autoscaler that has made this write.
pub(super) fn autoscaler(context: &Context<'_>, entry: Entry<'_>, path: &Path<'_>) -> Option<String> {
    let subject = context.subject;
    if is_person(entry) || entry.subresource() != "scale" && *path != Path::of(&["spec", "replicas"]) {
        return None;
    }
    context.lookup.autoscaler_of(subject.gvk, subject.namespace, subject.name)
}

/// Names the operator of the subject's owner. If another object has adopted the subject, that operator is the most
/// likely writer.
fn controller(context: &Context<'_>) -> Option<String> {
    let owners = context.subject.object["metadata"]["ownerReferences"].items();
    let owner = owners.iter().find(|owner| owner["controller"].is_true())?;
    Some(format!("an operator (probably that of its owner {} \"{}\")", owner["kind"].text(), owner["name"].text()))
}
