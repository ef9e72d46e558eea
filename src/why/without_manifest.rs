//! What can still be said when Argo CD sees a difference and we see none, as we lack the manifest in Git.

use super::attribution::{DEFAULT_HINT, manager_and_time};
use super::{Cause, Explanation, Resource};
use crate::json::{Json, Path};
use crate::object::managed_fields;
use crate::schema::{Node, walk};

const MAX_SUSPECTS: usize = 100;

/// Names the list defaults that may be the cause. If there are none, it names the writers.
pub(super) fn explain(resource: &Resource<'_>) -> Vec<Explanation> {
    let (Some(live), Some(listing)) = (resource.live, resource.listings.first()) else { return Vec::new() };
    let command = format!("argocd app manifests {} | prunesafe why -f -", listing.application.name());
    let mut suspects = Vec::new();
    if resource.manifest.is_none() && resource.compares_without_defaults() {
        suspects = defaults_in_lists(resource.schema, live);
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

/// The fields inside lists without keys whose value is their default.
fn defaults_in_lists<'a>(schema: &Node, live: &'a Json<'a>) -> Vec<Path<'a>> {
    let mut found = Vec::new();
    walk(schema, live, |path, node, value| {
        let is_default = node.is_some_and(|node| node.defaults_to(value)) && schema.is_in_list_without_keys(path);
        if is_default && found.len() < MAX_SUSPECTS {
            found.push(path.clone());
        }
        !is_default
    });
    found
}
