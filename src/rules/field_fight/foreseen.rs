//! Fights with Kubernetes' own controllers that can be predicted from the manifest alone.

use crate::engine::{Context, Problem, Subject, also_in_syncs, or_ignoring};
use crate::gitops::IgnoredFields;
use crate::json::{Json, Path};
use crate::object::RBAC_GROUP;

pub(super) const AGGREGATION_HINT: &str =
    "Remove the field from Git. Rules of your own belong in a ClusterRole that aggregationRule selects.";

pub fn check(context: &Context<'_>, manifest: &Json<'_>) -> Vec<Problem> {
    [autoscaled_replicas(context, manifest), aggregated_rules(context, manifest)].into_iter().flatten().collect()
}

fn autoscaled_replicas(context: &Context<'_>, manifest: &Json<'_>) -> Option<Problem> {
    if manifest["spec"]["replicas"].is_null() {
        return None;
    }
    let (subject, path) = (context.subject, Path::of(&["spec", "replicas"]));
    let autoscaler = context.lookup.autoscaler_of(subject.gvk, subject.namespace, subject.name)?;
    let message = format!("{path} is in the manifest, but {autoscaler} sets it too, so each apply undoes the scaling.");
    (!is_ignored(context, manifest, &path)).then(|| over_replicas(subject, &path, message))
}

pub(super) fn over_replicas(subject: &Subject<'_>, path: &Path<'_>, message: String) -> Problem {
    let first = "Remove the field from Git. With client-side apply, the next apply then scales the workload to 1 replica for a moment.";
    also_in_syncs(subject, or_ignoring(subject, path, message, first))
}

fn aggregated_rules(context: &Context<'_>, manifest: &Json<'_>) -> Option<Problem> {
    let path = Path::of(&["rules"]);
    if !is_aggregated(context.subject, manifest) || manifest["rules"].is_null() || is_ignored(context, manifest, &path)
    {
        return None;
    }
    let message = "rules is in the manifest, but Kubernetes overwrites it, because aggregationRule is set.".into();
    Some(Problem::new(&path, message, AGGREGATION_HINT))
}

pub(super) fn is_aggregated(subject: &Subject<'_>, manifest: &Json<'_>) -> bool {
    subject.gvk.is(RBAC_GROUP, "ClusterRole") && manifest["aggregationRule"].is_object()
}

/// Whether Argo CD has been told to ignore the field, which has ended the fight.
fn is_ignored(Context { subject, lookup, .. }: &Context<'_>, manifest: &Json<'_>, path: &Path<'_>) -> bool {
    let Some(Ok(entries)) = lookup.ignore_differences(subject.id()).map(Json::parse) else { return false };
    IgnoredFields::by_argo_cd(&entries, subject.id(), manifest, subject.object).cover(path, path, subject.object)
}
