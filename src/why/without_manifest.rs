//! What can still be said when Argo CD sees a difference and we see none, as we lack the manifest in Git.

use super::attribution::{DEFAULT_HINT, manager_and_time};
use super::{Cause, Explanation, Resource};
use crate::json::{Json, Path, Step};
use crate::object::managed_fields;
use crate::schema::Node;

const MAX_SUSPECTS: usize = 100;

/// Names the list defaults that may be the cause. If there are none, it names the writers.
pub(super) fn explain(resource: &Resource<'_>) -> Vec<Explanation> {
    let (Some(live), Some(listing)) = (resource.live, resource.listings.first()) else { return Vec::new() };
    let command = format!("argocd app manifests {} | prunesafe why -f -", listing.application.name());
    let mut suspects = Vec::new();
    if resource.manifest.is_none() && resource.compares_without_defaults() {
        collect_defaults(resource.schema, live, &mut Path::default(), false, &mut suspects);
        suspects.retain(|path| resource.applier().is_some_and(|entry| entry.owns(path, live)));
    }
    if !suspects.is_empty() {
        let hint = format!("{DEFAULT_HINT} To be sure, run: {command}");
        let explain = |path: &Path<'_>| {
            let message = format!(
                "{path} has the CRD's default, inside a list that is applied as a whole. If Git leaves it out, Argo CD \
                 sees a difference after every server-side apply."
            );
            Explanation::new(Cause::DefaultInList, path, message, &hint)
        };
        return suspects.iter().map(explain).collect();
    }

    let evidence = if resource.manifest.is_some() {
        "it agrees with its manifest"
    } else {
        "no manifest is recorded to compare it with"
    };
    let writers = managed_fields::entries(live).filter(|entry| entry.subresource() != "status");
    let writers: Vec<_> = writers.map(manager_and_time).collect();
    let writers =
        if writers.is_empty() { String::new() } else { format!(" It was written by {}.", writers.join(", and by ")) };
    let message = format!("Argo CD sees a difference that is not explained: {evidence}.{writers}");
    let hint = if matches!(resource.dry_run, super::DryRun::NotTried) {
        format!("Git may have changed since the last sync. To compare with Git, run: {command}")
    } else {
        format!("A field may have left Git since the last sync. See: argocd app diff {}", listing.application.name())
    };
    vec![Explanation::new(Cause::Unexplained, &Path::default(), message, hint)]
}

/// Collects the fields inside lists without keys whose value is their default.
fn collect_defaults<'a>(
    schema: &Node,
    value: &'a Json<'a>,
    path: &mut Path<'a>,
    in_keyless_list: bool,
    found: &mut Vec<Path<'a>>,
) {
    for member in value.members() {
        let Some(field) = schema.child(&member.key) else { continue };
        path.push(Step::Key(&member.key));
        if !in_keyless_list || !field.defaults_to(&member.value) {
            collect_defaults(field, &member.value, path, in_keyless_list, found);
        } else if found.len() < MAX_SUSPECTS {
            found.push(path.clone());
        }
        path.pop();
    }
    for (index, item) in value.items().iter().enumerate() {
        path.push(Step::Index(index));
        collect_defaults(schema.item(), item, path, in_keyless_list || schema.list_keys.is_empty(), found);
        path.pop();
    }
}
