//! Refusals that are about the object itself: its size, its fields, and what is left of its past.

use serde_json::{Value, json};

use super::field_errors::{self, FieldError};
use super::{Refusal, immutable};
use crate::compare::Drift;
use crate::engine::{Problem, Remedy};
use crate::json::{Path, Step};
use crate::object::Deployer;
use crate::schema::builtin;
use crate::why::cause;
use crate::why::words::{find, has, without_users_values, without_values};

const CORRECT_IT: &str = "Correct the manifest. prunesafe check finds many such mistakes before a commit.";

pub fn explain(refusal: &Refusal<'_>) -> Vec<Problem> {
    let errors = field_errors::parse(refusal.words);
    // Other errors beside these only follow from them, as a Job's missing selector does.
    let immutable: Vec<_> = errors.iter().filter(|error| immutable::is_meant(error.detail)).collect();
    if !immutable.is_empty() {
        return immutable.into_iter().map(|error| immutable::problem(refusal, &error.path, error.detail)).collect();
    }
    let leftovers: Vec<_> = errors.iter().filter_map(|error| leftover(refusal, error)).collect();
    if !leftovers.is_empty() {
        return leftovers;
    }
    let problems = errors.iter().map(|error| too_large(refusal, error).unwrap_or_else(|| invalid(refusal, error)));
    problems.chain(undecodable(refusal).filter(|_| errors.is_empty())).collect()
}

fn too_large(refusal: &Refusal<'_>, FieldError { path, kind, .. }: &FieldError<'_>) -> Option<Problem> {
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
            _ => Remedy::new("Apply it with kubectl apply --server-side, or in Argo CD with ServerSideApply=true."),
        };
        ("a client-side apply copies the manifest into an annotation, and those may have 256 KiB in all.", remedy)
    };
    Some(refusal.problem_at(path, cause::TOO_LARGE, message.into(), remedy))
}

pub const SPLIT_IT: &str = "Split it, or keep its content elsewhere. If it is a Helm release's Secret, keep files out of the \
                            chart with .helmignore, or install its CRDs apart.";

fn invalid(refusal: &Refusal<'_>, FieldError { path, kind, detail }: &FieldError<'_>) -> Problem {
    let detail = detail.split(" (e.g. ").next().unwrap_or_default();
    let detail = match *kind {
        _ if detail.is_empty() => ".".into(),
        "Unsupported value" if detail.starts_with("supported values: ") => format!(": {detail}."),
        // A CRD's messages are its authors' own.
        _ if refusal.is_of_secret() || !builtin::is_group(refusal.subject.gvk.group) => {
            format!(": {}", without_values(detail))
        }
        _ => format!(": {}", without_users_values(detail)),
    };
    let place = if path.is_empty() { "it".into() } else { path.to_string() };
    let message = format!("the API server refuses {place} as \"{kind}\"{detail}");
    if *path == Path::of(&["metadata", "resourceVersion"]) {
        return refusal.problem_at(path, cause::CONFLICT, message, Remedy::new(WITHOUT_SERVER_FIELDS));
    }
    refusal.problem_at(path, cause::INVALID_VALUE, message, Remedy::new(CORRECT_IT))
}

pub const WITHOUT_SERVER_FIELDS: &str = "Take metadata.resourceVersion and metadata.uid out of Git. If they are not there, look \
                                         for them in the object's last-applied annotation, and remove that annotation.";

/// A manifest that the API server, or the deployer before it, could not even decode.
fn undecodable(refusal: &Refusal<'_>) -> Option<Problem> {
    let unknown = find(r#"(\.[^\s:]+): field not declared in schema|unknown field "([^"]+)""#, refusal.words);
    if let Some([by_apply, by_decoder]) = unknown {
        let path = field_errors::path(if by_apply.is_empty() { by_decoder } else { by_apply });
        let remedy = "Correct the field's name or place, or upgrade the CRD. prunesafe check says which.";
        return Some(refusal.problem_at(
            &path,
            cause::UNKNOWN_FIELD,
            format!("{path} is not in the schema."),
            Remedy::new(remedy),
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
    Some(refusal.problem_at(&path, cause::INVALID_VALUE, format!("{path} {words}."), Remedy::new(CORRECT_IT)))
}

/// A field that is ruled out by another, and that an apply does not remove, as its deployer has never set it.
fn leftover(refusal: &Refusal<'_>, FieldError { path, detail, .. }: &FieldError<'_>) -> Option<Problem> {
    let drift = refusal.drift.filter(|drift| drift.exists)?;
    if !has(
        "may not be (specified|used|set)|may not specify more than 1|only allowed for|may not have more than one",
        detail,
    ) {
        return None;
    }
    let parent = Path::from(path.parent());
    let rival = find(r"when `(\w+)` is not empty", detail).map(|[key]| parent.key(key));
    // Of a probe's handlers or a volume's sources, the error names the later one, which may be the new one.
    let mut siblings = drift.object.at(&parent)?.members().iter().filter(|it| it.value.is_object());
    let other_choice = siblings.next().filter(|_| detail.contains("more than")).map(|it| parent.key(&it.key));
    let path =
        [Some(path.clone()), rival, other_choice].into_iter().flatten().find(|it| drift.object.at(it).is_some())?;
    let is_the_manifests = match drift.manifest {
        manifest if drift.is_manifest_given => manifest.at(&path).is_some(),
        _ => {
            drift.others().all(|it| !it.owns(&path, drift.object))
                && drift.applier.is_some_and(|it| it.is_apply() && it.owns(&path, drift.object))
        }
    };
    if is_the_manifests {
        return None;
    }
    let message = format!(
        "{path} is left in the stored object, where applying does not remove it, and the manifest rules it out."
    );
    let remedy = match new_type(detail).filter(|_| parent.iter().all(|step| matches!(step, Step::Key(_)))) {
        // Without the new type in the same write, the API server would fill the field in again.
        Some(new_type) => {
            let change = json!({"type": new_type, path.last_key(): null});
            let patch = parent.iter().rev().fold(change, |inner, step| nested(*step, inner)).to_string();
            Remedy::new("Patch it out once, together with the new type. The next apply then passes.").with_kubectl(
                "patch",
                refusal.subject,
                &["--type=merge", "-p", &patch],
            )
        }
        None => {
            Remedy::new("Make that one change by hand: take the field out, and put in what the manifest has instead.")
                .with_kubectl("edit", refusal.subject, &[])
        }
    };
    Some(refusal.problem_at(&path, cause::LEFTOVER_FIELD, message, remedy))
}

/// The `type` that the manifest asks for, if the error tells.
fn new_type(detail: &str) -> Option<&str> {
    let by_name = find(r"strategy `type` is '(\w+)'", detail).map(|[name]| name);
    by_name.or_else(|| detail.contains("only allowed for updateStrategy").then_some("OnDelete"))
}

fn nested(step: Step<'_>, inner: Value) -> Value {
    if let Step::Key(key) = step { json!({key: inner}) } else { inner }
}
