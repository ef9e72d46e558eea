//! Refusals that name a field of a correct manifest, because something else has an outdated schema.

use serde_json::json;

use super::Refusal;
use crate::engine::{Cause, Diagnosis, Remedy};
use crate::gitops::argo_cd::COMPARE_OPTIONS;
use crate::json::Path;
use crate::object::managed_fields;
use crate::why::words::{find, has};

const NOT_DECLARED: &str = r"(\.[^\s:]+): field not declared in schema";

pub fn explain(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    // These two errors are about the manifest itself.
    if has("failed to create typed patch object|from config resource", refusal.words) {
        return None;
    }
    in_argo_cd(refusal).or_else(|| in_managed_fields(refusal))
}

fn in_argo_cd(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let [field] = find(NOT_DECLARED, refusal.words).filter(|_| refusal.words.contains("from live resource"))?;
    let message =
        format!("a stored object has {field}, and Argo CD's own copy of the schema is too old for that field.");
    let option = format!("{COMPARE_OPTIONS}: ServerSideDiff=true");
    let remedy = Remedy::new(format!(
        "The manifest is not at fault. Upgrade Argo CD, or annotate the Application with {option}."
    ));
    let remedy = remedy.in_deployer(refusal.subject, &["metadata:", "annotations:", &option]);
    Some(refusal.problem(Cause::StaleSchema, message, remedy))
}

/// A refusal that an outdated entry of `managedFields` causes. For each server-side apply, the API server converts the
/// object to every version that `managedFields` names.
fn in_managed_fields(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let drift = refusal.drift.filter(|drift| drift.exists)?;
    let is_gone = may_be_meant(refusal.words);
    let current = drift.object["apiVersion"].text();
    let entries = managed_fields::entries(drift.object).enumerate();
    let stale: Vec<_> = entries.filter(|(_, entry)| entry.0["apiVersion"].text() != current).collect();
    let (_, first) = stale.first().filter(|_| is_gone || has(NOT_DECLARED, refusal.words))?;
    let path = Path::of(&["metadata", "managedFields"]);
    let steps = stale.iter().flat_map(|(index, entry)| {
        let version = path.index(*index).key("apiVersion").pointer();
        [
            json!({"op": "test", "path": version, "value": entry.0["apiVersion"].text()}),
            json!({"op": "replace", "path": version, "value": current}),
        ]
    });
    let message = format!(
        "the manifest is not at fault. Some entries in the stored object's {path} still refer to {}, because \"{}\" has written through that version. The API server cannot convert the object to that version.",
        first.0["apiVersion"].text(),
        first.manager()
    );
    let remedy = Remedy::new(
        "Change those entries to a version that the CRD serves now. The patch below does that, and changes nothing else.",
    );
    let patch = steps.collect::<serde_json::Value>().to_string();
    let remedy = remedy.with_kubectl("patch", refusal.subject, &["--type=json", "-p", &patch]);
    Some(refusal.problem_at(&path, Cause::StaleSchema, message, remedy))
}

/// Whether the message may mean that `managedFields` names a version which no longer exists.
pub fn may_be_meant(words: &str) -> bool {
    words.contains("request to convert CR to an invalid group/version")
}
