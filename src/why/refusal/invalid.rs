//! Refusals that are about the object itself: its size and its fields.

use std::collections::HashSet;

use super::field_errors::{self, FieldError};
use super::{Refusal, immutable, leftover, stale_schema};
use crate::compare::Drift;
use crate::engine::{Cause, Diagnosis, Remedy};
use crate::gitops::Deployer;
use crate::json::Path;
use crate::why::words::{find, find_all, has, repeated, without_quotations};

const CORRECT_IT: &str = "Correct the manifest. prunesafe check finds many such mistakes before a commit.";

pub fn explain(refusal: &Refusal<'_>) -> Vec<Diagnosis> {
    let mut errors = field_errors::parse(refusal.words);
    // The API server reports a patch that it cannot decode as an invalid field named `patch`.
    errors.retain(|error| error.path != Path::of(&["patch"]));
    // Any other errors only follow from the immutable fields, as a Job's missing selector does.
    let immutable: Vec<_> = errors.iter().filter(|error| immutable::is_meant(error.detail)).collect();
    if !immutable.is_empty() {
        let mut problems: Vec<_> =
            immutable.into_iter().map(|error| immutable::problem(refusal, &error.path, error.detail)).collect();
        problems.dedup_by(|a, b| a.message == b.message);
        return problems;
    }
    let leftovers: Vec<_> = errors.iter().filter_map(|error| leftover::explain(refusal, error)).collect();
    if !leftovers.is_empty() {
        return leftovers;
    }
    let problems = errors.iter().map(|error| too_large(refusal, error).unwrap_or_else(|| invalid(refusal, error)));
    problems.chain(undecodable(refusal).filter(|_| errors.is_empty())).collect()
}

fn too_large(refusal: &Refusal<'_>, FieldError { path, kind, .. }: &FieldError<'_>) -> Option<Diagnosis> {
    let subject = refusal.subject;
    let is_of_annotations = *path == Path::of(&["metadata", "annotations"]);
    if *kind != "Too long" || !is_of_annotations && !path.is_empty() && !path.is_under("data") {
        return None;
    }
    let applies_client_side = matches!(subject.deployer(), Deployer::ArgoCd | Deployer::Unknown)
        && !refusal.drift.is_some_and(Drift::is_server_side);
    let (message, remedy) = if !is_of_annotations {
        ("its data is over 1 MiB.", Remedy::new(SPLIT_IT))
    } else if !applies_client_side {
        ("its annotations are over 256 KiB.", Remedy::new("Move the large annotation into a ConfigMap."))
    } else {
        let remedy = match subject.deployer() {
            Deployer::ArgoCd => Remedy::new(
                "Give the Application the sync option ServerSideApply=true, which needs no such annotation.",
            )
            .with_sync_option(subject, "ServerSideApply=true"),
            _ => Remedy::new(
                "Apply the manifest with kubectl apply --server-side, or in Argo CD with ServerSideApply=true.",
            ),
        };
        (
            "a client-side apply copies the manifest into an annotation, and an object's annotations are limited to 256 KiB.",
            remedy,
        )
    };
    Some(refusal.problem_at(path, Cause::TooLarge, message.into(), remedy))
}

pub const SPLIT_IT: &str = "Split the object, or keep its content elsewhere. If the object is a Helm release's Secret, keep files out of the \
                            chart with .helmignore. Before you remove CRDs from a chart, annotate the CRDs with helm.sh/resource-policy=keep. Otherwise Helm deletes the CRDs and all their objects.";

fn invalid(refusal: &Refusal<'_>, FieldError { path, kind, detail }: &FieldError<'_>) -> Diagnosis {
    let detail = detail.split(" (e.g. ").next().unwrap_or_default();
    let detail = match *kind {
        _ if detail.is_empty() => ".".into(),
        "Unsupported value" if detail.starts_with("supported values: ") => format!(": {detail}."),
        _ if refusal.is_of_secret() => format!(": {}", without_quotations(detail)),
        _ => format!(": {}", repeated(detail)),
    };
    let place = if path.is_empty() { "it".into() } else { path.to_string() };
    let message = format!("the API server refuses {place} as \"{kind}\"{detail}");
    if *path == Path::of(&["metadata", "resourceVersion"]) {
        return refusal.problem_at(path, Cause::Conflict, message, Remedy::new(WITHOUT_SERVER_FIELDS));
    }
    refusal.problem_at(path, Cause::InvalidValue, message, Remedy::new(CORRECT_IT))
}

pub const WITHOUT_SERVER_FIELDS: &str = "Remove metadata.resourceVersion and metadata.uid from Git. If those fields are only in the object's last-applied annotation, remove that annotation.";

/// The problem of a manifest that the API server or the deployer could not even decode.
fn undecodable(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    if let Some(problem) = stale_schema::explain(refusal) {
        return Some(problem);
    }
    let unknown = find(r#"(\.[^\s:]+): field not declared in schema|unknown field "([^"]+)""#, refusal.words);
    if let Some([by_apply, by_decoder]) = unknown {
        let path = field_errors::path(if by_apply.is_empty() { by_decoder } else { by_apply });
        let remedy = if refusal.words.contains("from config resource") {
            "Correct the field's name or indentation. prunesafe check suggests the fix. If the field comes with a CRD in the same \
             commit, sync that CRD alone first. If the cluster has the field already, Argo CD's own schema is too old: \
             annotate the Application with argocd.argoproj.io/compare-options: ServerSideDiff=true."
        } else {
            "Correct the field's name or indentation, or upgrade the CRD. prunesafe check suggests the fix."
        };
        return Some(refusal.problem_at(
            &path,
            Cause::UnknownField,
            format!("{path} is not in the schema."),
            Remedy::new(remedy),
        ));
    }
    if has(r"The order in patch list|\$setElementOrder", refusal.words) {
        let order = refusal.words.rsplit("$setElementOrder").next().unwrap_or_default();
        let (mut seen, keys) = (HashSet::new(), find_all(r"map\[(\w+):([\w.-]+)\]", order));
        let twice =
            keys.into_iter().find(|key| !seen.insert(*key)).map(|[key, value]| format!(" The {key} is {value}."));
        let message = format!(
            "two items of a list have the same name or port, so a client-side apply cannot merge the list.{}",
            twice.unwrap_or_default()
        );
        let remedy = "Keep one of the two items in Git. Then replace the object once, because a patch would remove both items. In Argo CD, sync only this resource, with Replace=true.";
        return Some(refusal.problem(Cause::InvalidValue, message, Remedy::new(remedy)));
    }
    if refusal.words.contains("unrecognized type: string") {
        let message = "the manifest has a number or a boolean where a string is needed, for example in an env value.";
        return Some(refusal.problem(
            Cause::InvalidValue,
            message.into(),
            Remedy::new("Quote the value. prunesafe check shows the line."),
        ));
    }
    let patterns = [
        (r"(\.[^\s:]+): expected (string|numeric|boolean|list|map)", "must be of the type"),
        (r"Go struct field \w*(\.\S+) of type (\S+)", "must be of the type"),
        (r"(\.[^\s:]+): duplicate entries for key \[(\w+)=", "has two items with the same"),
    ];
    let (path, words) = patterns.into_iter().find_map(|(pattern, words)| {
        find(pattern, refusal.words).map(|[path, what]| (field_errors::path(path), format!("{words} {what}")))
    })?;

    let remedy = if refusal.subject.deployer() == Deployer::Kustomization && words.ends_with("type string") {
        crate::gitops::substitution::HOW_TO_QUOTE
    } else {
        CORRECT_IT
    };
    Some(refusal.problem_at(&path, Cause::InvalidValue, format!("{path} {words}."), Remedy::new(remedy)))
}
