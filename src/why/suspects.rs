//! The likely causes when the deployer sees a difference and we see none, because we do not have the manifest from Git.

use super::differences::{default_in_list, unstable_render};
use super::words::has;
use crate::compare::Drift;
use crate::engine::{Cause, Diagnosis, Problem, Remedy, Subject};
use crate::gitops::{DeployedBy, LAST_APPLIED, Listing, argo_cd};
use crate::json::{Json, Path};
use crate::object::managed_fields;
use crate::schema::walk;

const MAX_DEFAULTS: usize = 100;

/// For a resource that Argo CD calls OutOfSync.
pub fn under_argo_cd(subject: &Subject<'_>, drift: &Drift<'_>) -> Vec<Diagnosis> {
    let is_puzzling = drift.exists && drift.is_out_of_sync() && !drift.listings.iter().any(Listing::is_extraneous);
    let Some(application) = drift.listings.first().filter(|_| is_puzzling).map(|it| it.application) else {
        return Vec::new();
    };
    let (name, root) = (application.name(), Path::default());
    let compare = format!("argocd app manifests {name} | prunesafe why -f -");
    if let Some(problem) = applied_by_another(drift) {
        return vec![problem];
    }
    if !drift.is_just_synced() {
        let hint = format!("Sync the Application. To preview the changes, run: {compare}");
        return vec![
            Problem::new(&root, "it has not been synced from the current revision.".into(), hint)
                .caused_by(Cause::NotApplied),
        ];
    }
    if let Some(problem) = replaced_whole(drift).or_else(|| with_foreign_record(drift, &compare)) {
        return vec![problem];
    }
    let defaults = defaults_in_lists(subject, drift);
    if !defaults.is_empty() {
        return defaults;
    }
    if drift.is_rendered()
        && !drift.is_manifest_given
        && application.status() != "Unknown"
        && has_room_for_random_values(drift)
    {
        let message = "this revision has been synced, and nobody has written the object since. So the source probably renders differently each time.";
        let path =
            if subject.gvk.is("", "Secret") { Path::of(&["data"]) } else { restart_trigger(drift).unwrap_or(root) };
        return vec![unstable_render(subject, &path, message.into())];
    }
    let evidence =
        if drift.manifest.is_null() { "the cluster has no copy of its manifest" } else { "it matches its manifest" };
    let message = format!("Argo CD sees a difference that is not explained: {evidence}.{}", writers(drift.object));
    let hint = if drift.is_manifest_given {
        format!("See: argocd app diff {name}")
    } else {
        format!("To compare with Git, run: {compare}")
    };
    vec![Problem::new(&root, message, hint).caused_by(Cause::Unexplained)]
}

/// Finds another tool that has applied the same manifest. Such an apply changes nothing, except that it removes Argo
/// CD's tracking mark.
fn applied_by_another(drift: &Drift<'_>) -> Option<Diagnosis> {
    let by_argo_cd = managed_fields::entries(drift.object).find(|entry| argo_cd::is_manager(entry.manager()))?;
    let other = drift.applier.filter(|it| !argo_cd::is_manager(it.manager()) && it.time() >= by_argo_cd.time())?;
    let message = format!(
        "{other} has applied the object after Argo CD. That apply has removed Argo CD's tracking label or annotation."
    );
    let hint = "Stop the other tool that applies these manifests, such as a CI pipeline. Then sync.";
    let is_unmarked = DeployedBy::of(drift.object, drift.gvk, drift.object.name())
        .is_none_or(|it| it.kind != DeployedBy::APPLICATION);
    is_unmarked.then(|| Problem::new(&Path::default(), message, hint).caused_by(Cause::OtherManager))
}

/// Finds a write that has replaced the whole object. A client-side sync leaves the last-applied annotation, and only
/// such a write removes the annotation.
fn replaced_whole(drift: &Drift<'_>) -> Option<Diagnosis> {
    let listing = drift.listings.first()?;
    let was_applied = listing.result().is_some_and(|result| has(" (configured|unchanged|created)$", result.message()));
    let is_replaced = listing.application.has_sync_option("Replace=true")
        || argo_cd::options(drift.object, argo_cd::SYNC_OPTIONS).any(|option| option == "Replace=true");
    let writer = drift
        .last_other_writer()
        .map(|entry| format!(" Apart from the deployer, the last writer was {entry}."))
        .unwrap_or_default();
    let message =
        format!("another writer has replaced the whole object since the sync, and its annotations are gone.{writer}");
    let hint = "The writer is usually an operator that installs its own copy of the object, as many operators do with their CRDs. Turn that feature off in the operator, or tell Argo CD to ignore the difference.";
    (was_applied && !is_replaced && !drift.is_server_side() && drift.object.annotations().get(LAST_APPLIED).is_none())
        .then(|| Problem::new(&Path::default(), message, hint).caused_by(Cause::OtherManager))
}

/// Finds another writer that has rewritten the last-applied annotation. The object then agrees with the annotation,
/// whatever Git has.
fn with_foreign_record(drift: &Drift<'_>, compare: &str) -> Option<Diagnosis> {
    let record = Path::annotation(LAST_APPLIED);
    let writer = managed_fields::owners(drift.object, &record).find(|entry| !argo_cd::is_manager(entry.manager()))?;
    let message =
        format!("{writer} has rewritten the object and its last-applied annotation, so the change has left no record.");
    let hint = format!(
        "To find the field, run: {compare}. Then change that field in Git to the value that the cluster stores."
    );
    (!drift.is_manifest_given && !drift.is_server_side())
        .then(|| Problem::new(&Path::default(), message, hint).caused_by(Cause::OtherManager))
}

/// The annotation that a chart uses to restart the pods in each upgrade.
fn restart_trigger<'a>(drift: &Drift<'a>) -> Option<Path<'a>> {
    let annotations = drift.object["spec"]["template"].annotations().members();
    let trigger = annotations
        .iter()
        .find(|it| has("(?i)^(rollme|timestamp|date|random|deploy(ment)?-?(time|date))$", &it.key))?;
    Some(Path::of(&["spec", "template", "metadata", "annotations", &trigger.key]))
}

/// Whether a chart's random values may explain the difference. With no manifest on record, any lost field would look
/// the same, so we then suspect only the objects in which charts usually put random values.
fn has_room_for_random_values(drift: &Drift<'_>) -> bool {
    let has_pod_annotations = !drift.object["spec"]["template"].annotations().is_empty();
    !drift.manifest.is_null()
        || drift.gvk.is("", "Secret")
        || drift.gvk.kind.ends_with("WebhookConfiguration")
        || has_pod_annotations
}

fn defaults_in_lists(subject: &Subject<'_>, drift: &Drift<'_>) -> Vec<Diagnosis> {
    let mut problems = Vec::new();
    if drift.manifest.is_null() && drift.compares_without_defaults() {
        walk(drift.schema, drift.object, |path, _, value| {
            let is_default =
                drift.has_unforeseen_default(path, value) && drift.schema.list_without_keys_around(path).is_some();
            let is_applied = || drift.applier.is_some_and(|it| it.owns(path, drift.object));
            if is_default
                && problems.len() < MAX_DEFAULTS
                && is_applied()
                && !drift.ignored.cover(path, path, drift.object)
            {
                problems.push(default_in_list(subject, path, "If Git leaves the field out,"));
            }
            !is_default
        });
    }
    problems
}

/// For an object that a Kustomization corrects again and again.
pub fn under_flux(subject: &Subject<'_>, corrections: u64) -> Diagnosis {
    let message = format!(
        "Flux has changed the object {corrections} times. The latest change did not come from a change in the manifests.{}",
        writers(subject.object)
    );
    let remedy = Remedy::new("To compare the object with Git, run why again with --repo.");
    Problem::with_remedy(&Path::default(), message, remedy).caused_by(Cause::Unexplained)
}

fn writers(object: &Json<'_>) -> String {
    let writers = managed_fields::entries(object).filter(|entry| entry.subresource() != "status");
    let writers = writers.map(|entry| entry.to_string()).collect::<Vec<_>>().join(", and by ");
    if writers.is_empty() { writers } else { format!(" The object was written by {writers}.") }
}
