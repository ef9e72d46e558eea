//! Fights with Kubernetes' own controllers, which a manifest alone shows.

use super::how_to_ignore;
use crate::engine::{Context, Problem};
use crate::json::{Json, Path};

pub fn judge(context: &Context<'_>, manifest: &Json<'_>) -> Vec<Problem> {
    [autoscaled_replicas(context, manifest), aggregated_rules(context, manifest)].into_iter().flatten().collect()
}

fn autoscaled_replicas(context: &Context<'_>, manifest: &Json<'_>) -> Option<Problem> {
    if manifest["spec"]["replicas"].is_null() {
        return None;
    }
    let (subject, path) = (context.subject, Path::of(&["spec", "replicas"]));
    let autoscaler = context.lookup.autoscaler_of(subject.gvk, subject.namespace, subject.name)?;
    let message = format!("{path} is in the manifest, but {autoscaler} sets it too, so each apply undoes the scaling.");
    let hint = format!(
        "Take it out of Git; the next client-side apply then scales to 1 for a moment. Or, with the sync option \
         RespectIgnoreDifferences=true, {}",
        how_to_ignore(subject, &path)
    );
    Some(Problem::new(&path, message, hint))
}

fn aggregated_rules(context: &Context<'_>, manifest: &Json<'_>) -> Option<Problem> {
    let is_aggregated =
        context.subject.gvk.is("rbac.authorization.k8s.io", "ClusterRole") && manifest["aggregationRule"].is_object();
    if !is_aggregated || manifest["rules"].is_null() {
        return None;
    }
    let message = "rules is in the manifest, but beside aggregationRule Kubernetes overwrites it.".into();
    let hint = "Take it out of Git. Rules of your own belong in a ClusterRole that aggregationRule selects.";
    Some(Problem::new(&Path::of(&["rules"]), message, hint))
}
