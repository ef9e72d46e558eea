//! The webhook rules and match conditions that select the writes of objects that may need protection.

use super::protection::is_protected_in_cel;
use crate::engine::{Interest, cel};
use crate::object::{Gvk, known_writers};
use crate::schema::builtin;

/// Resources that are written too often for a webhook. Argo CD does not prune Endpoints, and an EndpointSlice has an
/// owner.
const BUSY: [&str; 2] = ["endpoints", "endpointslices"];

fn has_any_label(labels: &[&str]) -> String {
    format!("has(object.metadata.labels) && {}.exists(label, label in object.metadata.labels)", cel(labels))
}

/// Whether the webhook's registration excludes this kind.
pub fn is_left_out(gvk: Gvk<'_>) -> bool {
    builtin::find_kind(gvk.group, gvk.kind).is_some_and(|kind| left_out().any(|plural| plural == kind.plural))
}

fn left_out() -> impl Iterator<Item = &'static str> {
    builtin::unwatched().filter(|plural| *plural != "secrets").chain(BUSY)
}

/// Selects the objects of any kind that Argo CD would prune. Nearly all of them are in Git, so with `trust_deployers`
/// the webhook is not called for a known deployer's writes.
pub fn prunable(labels: &[&str], trust_deployers: bool) -> [Interest; 2] {
    let mut condition =
        format!("{} && !has(object.metadata.ownerReferences) && !({})", has_any_label(labels), is_protected_in_cel());
    if trust_deployers {
        condition = format!("{condition} && !({})", is_harmless_by_deployer());
    }
    let (groups, resources) = (cel(&*builtin::GROUPS), cel(left_out().chain(["secrets"]).collect::<Vec<_>>()));
    let others =
        format!("{condition} && !(request.resource.group in {groups} && request.resource.resource in {resources})");
    // Secrets are listed by name, so that a registration without wildcards still covers them.
    [Interest::new("", "secrets").when(condition), Interest::new("*", "*").when(others)]
        .map(|it| it.needing_one_of(labels))
}

/// CEL that selects the objects with one of the labels, for a kind whose repair may remove the label. With
/// `spare_owned`, it skips an update that adds no label to an object with an owner.
pub fn repairable(labels: &[&str], trust_deployers: bool, spare_owned: bool) -> String {
    let mut terms = vec![has_any_label(labels)];
    if trust_deployers {
        terms.push(format!("!({})", is_harmless_by_deployer()));
    }
    if spare_owned {
        terms.push(format!(
            "!(has(object.metadata.ownerReferences) && oldObject != null && has(oldObject.metadata.labels) && {}.all(label, \
             !(label in object.metadata.labels) || label in oldObject.metadata.labels \
             && oldObject.metadata.labels[label] == object.metadata.labels[label]))",
            cel(labels)
        ));
    }
    terms.join(" && ")
}

/// CEL that is true for a deployer's write, unless the old object has an owner. Removing the owner from an operator's
/// object would expose the object to pruning.
fn is_harmless_by_deployer() -> String {
    format!("{} && (oldObject == null || !has(oldObject.metadata.ownerReferences))", is_by_deployer())
}

/// CEL that is true if the field manager is a known deployer. It uses only the globs that are plain names or prefixes.
fn is_by_deployer() -> String {
    let is_plain = |text: &&str| !text.contains(['*', '?', '{']);
    let globs = || known_writers::deployers_managers().map(String::as_str);
    let names: Vec<_> = globs().filter(is_plain).collect();
    let prefixes: Vec<_> = globs().filter_map(|glob| glob.strip_suffix('*')).filter(is_plain).collect();
    let manager = "request.options.fieldManager";
    format!("has({manager}) && ({manager} in {} || {}.exists(it, {manager}.startsWith(it)))", cel(names), cel(prefixes))
}
